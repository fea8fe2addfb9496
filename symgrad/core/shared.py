"""Variables that keep a value between calls."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symgrad.core.conversion import as_array, conform
from symgrad.core.locks import UpdateLock, with_priority
from symgrad.core.types import TensorType
from symgrad.core.variable import Variable

# Mapped over variables it runs no bytecode, so another thread's update cannot come between two.
storage_of = operator.attrgetter("storage")


class SharedVariable(Variable):
    """Every function that uses it reads its current value, and may update it.

    `default_update`, if set, is applied by functions that give it no other update.
    """

    default_update: Variable | None = None

    def __init__(self, type: TensorType, value: ArrayLike, name: str | None, borrow: bool) -> None:
        super().__init__(type, name=name)
        self.storage: Any = None
        self.lock = UpdateLock()
        self.set_value(value, borrow)

    def get_value(self, borrow: bool = False) -> np.ndarray:
        """A copy of the value, or with `borrow` the array itself."""
        return np.asarray(self.storage) if borrow else np.array(self.storage)

    def set_value(self, value: ArrayLike, borrow: bool = False) -> None:
        """Store a copy of `value`, or with `borrow` the array itself where its layout allows.

        It waits for any call in another thread that is updating this variable.
        """
        array = conform(value, self.type, f"the value of the shared variable {self}")
        store = functools.partial(setattr, self, "storage", array if borrow else array.copy())
        with_priority(store, [self.lock])


def shared(
    value: ArrayLike, name: str | None = None, *, borrow: bool = False,
    shape: Iterable[int | None] | None = None,
) -> SharedVariable:  # fmt: skip
    """A variable with a stored value. Later values may have other lengths unless `shape` is set."""
    if isinstance(value, Variable):
        raise TypeError(f"a shared variable holds numbers, not the symbolic variable {value}")
    array = as_array(value)
    kind = TensorType(array.dtype, (None,) * array.ndim if shape is None else shape)
    return SharedVariable(kind, array, name, borrow)
