"""The kinds of operand that an op can declare. Each tests an operand, given the op's first."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import TypeAlias

from symgrad.core.types import is_float, is_integer
from symgrad.core.variable import Variable

Kind: TypeAlias = Callable[[Variable, Variable], bool]
# One kind for each operand. A final `...` stands for zero or more of the kind before it.
Operands: TypeAlias = tuple[Kind | EllipsisType, ...]

ARRAY: Kind = lambda x, first: True
ROWS: Kind = lambda x, first: x.ndim > 0
FLOATS: Kind = lambda x, first: is_float(x.dtype)
BOOLS: Kind = lambda x, first: x.dtype == "bool"
INDICES: Kind = lambda x, first: is_integer(x.dtype)
INTEGER: Kind = lambda x, first: is_integer(x.dtype) and not x.ndim
TRUTH: Kind = lambda x, first: x.dtype == "bool" and not x.ndim
SAME_DTYPE: Kind = lambda x, first: x.dtype == first.dtype
SAME_DTYPE_AND_RANK: Kind = lambda x, first: (x.dtype, x.ndim) == (first.dtype, first.ndim)
MATRICES: Kind = lambda x, first: is_float(x.dtype) and x.dtype == first.dtype and x.ndim > 1


def kinds_of(operands: Operands, count: int) -> list[Kind]:
    kinds = [kind for kind in operands if not isinstance(kind, EllipsisType)]
    if operands[-1] is ...:
        repeated = kinds.pop()
        kinds += [repeated] * (count - len(kinds))
    return kinds


def are_of_kinds(inputs: Sequence[Variable], operands: Operands) -> bool:
    kinds = kinds_of(operands, len(inputs))
    pairs = zip(kinds, inputs, strict=False)
    return len(kinds) == len(inputs) and all(kind(x, inputs[0]) for kind, x in pairs)


def are_axes_of(axes: Sequence[int], x: Variable) -> bool:
    return len(set(axes)) == len(axes) and all(axis < x.ndim for axis in axes)
