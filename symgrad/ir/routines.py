"""Routines: algorithms that are no map, reduction or scatter, and that kernels call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from symgrad.core.records import record, value_record
from symgrad.core.sizes import Size
from symgrad.dialect.source import Compiled

DeviceArray: TypeAlias = np.ndarray  # A device's arrays have the same interface.


@value_record
class External:
    """A function of a library, by a dotted name. A routine gets its address as an integer."""

    name: str


class Needs(NamedTuple):
    """What one call takes. `work` is roughly its number of simple operations.

    Each buffer of `scratch` is given by its dtype and its count of items.
    """

    work: Size
    scratch: Sequence[tuple[str, Size]] = ()
    externals: Sequence[External] = ()


@record
class Routine(Compiled):
    """A function of the inputs, the outputs, some integers, the externals and the scratch.

    It returns 0, or 1 for its op's first failure, and so on. `needs` takes the dtype of the first
    input, and the integers. A routine on scalars runs on every target as it is. One in vectors has
    a `scalar_version`, which may leave off the scratch, unless a `LibraryCall` replaces it.
    """

    needs: Callable[..., Needs] = lambda *_: Needs(1)
    scalar_version: Callable[..., int] | None = None

    @property
    def name(self) -> str:
        return self.function.__name__


def routine(
    needs: Callable[..., Needs], scalar_version: Callable[..., int] | None = None
) -> Callable[[Callable[..., int]], Routine]:
    return lambda function: Routine(function, needs=needs, scalar_version=scalar_version)


# From a target's array library and an op's inputs to its outputs. Scalar inputs come last, as ints.
# An output may have any shape and dtype that can be copied into the op's, item by item.
LibraryCall: TypeAlias = Callable[..., Sequence[DeviceArray]]
