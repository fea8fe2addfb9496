"""`x.shape`: an integer vector that joins and compares as NumPy's tuple does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from symgrad.core.conversion import IntegerLike, TensorLike, constant
from symgrad.core.shapes import known_integer
from symgrad.core.types import TensorType, is_integer
from symgrad.core.variable import Apply, Constant, TracedNumber, Variable
from symgrad.ops.arithmetic import equal, less
from symgrad.ops.elementwise import applied, cast
from symgrad.ops.slicing import Concatenate, key_of, split_key, stacked_scalars
from symgrad.ops.views import Length, length, with_axes
from symgrad.tensor.equality import all_equal


class ShapeVector(Variable):
    """Beside a tuple or another shape, `+` joins and `==` gives one bool. Its items are weak."""

    __hash__ = TracedNumber.__hash__

    def __len__(self) -> int:
        return self.type.shape[0] or 0

    def __bool__(self) -> bool:
        return len(self) > 0

    def __add__(self, other: Any) -> Any:  # type: ignore[override]
        return _joined(*self, *other) if _is_shape(other) else super().__add__(other)

    def __radd__(self, other: Any) -> Any:  # type: ignore[override]
        return _joined(*other, *self) if _is_shape(other) else super().__radd__(other)

    def __eq__(self, other: Any) -> Any:
        is_shape = _is_shape(other) or isinstance(other, list)
        return all_equal(self, other) if is_shape else super().__eq__(other)

    def __ne__(self, other: Any) -> Any:
        if not _is_shape(other) and not isinstance(other, list):
            return super().__ne__(other)
        same = all_equal(self, other)
        return not same if isinstance(same, bool) else ~same

    def __lt__(self, other: object) -> Variable:  # type: ignore[override]
        return _precedes(self, other, False) if _is_shape(other) else super().__lt__(other)

    def __le__(self, other: object) -> Variable:  # type: ignore[override]
        return _precedes(self, other, True) if _is_shape(other) else super().__le__(other)

    def __gt__(self, other: object) -> Variable:  # type: ignore[override]
        return _precedes(other, self, False) if _is_shape(other) else super().__gt__(other)

    def __ge__(self, other: object) -> Variable:  # type: ignore[override]
        return _precedes(other, self, True) if _is_shape(other) else super().__ge__(other)


_Shape: TypeAlias = tuple[IntegerLike, ...] | ShapeVector


def _precedes(left: _Shape, right: _Shape, or_equal: bool) -> Variable:
    """The order of tuples: the first lengths that differ decide, and then the ranks."""
    result: Variable = constant(np.bool_(len(left) < len(right) + or_equal))
    for first, second in reversed(list(zip(left, right, strict=False))):
        result = less(first, second) | (equal(first, second) & result)
    return result


def _is_shape(value: object) -> TypeGuard[_Shape]:
    return isinstance(value, tuple | ShapeVector)


def _is_length(item: object) -> bool:
    if isinstance(item, Variable):
        return not item.ndim and is_integer(item.dtype)
    return isinstance(item, int | np.integer)


def _joined(*items: Any) -> Variable | tuple[Any, ...]:
    """With an item such as None, which no vector can hold, it is a plain tuple."""
    return shape_vector(items) if all(map(_is_length, items)) else items


def shape_vector(items: Sequence[TensorLike]) -> Variable:
    scalars = [item if _is_int64(item) else cast(item, "int64") for item in items]
    parts = [with_axes(item, [0]) for item in scalars] or [constant([], dtype="int64")]
    return Apply(Concatenate(0), parts, [ShapeVector(TensorType("int64", [len(items)]))]).outputs[0]


def _is_int64(item: object) -> TypeGuard[Variable]:
    return isinstance(item, Variable) and item.dtype == "int64"


def part_of_shape(x: Variable, entry: Variable | slice) -> Variable | None:
    """`x[entry]` for a shape and a fixed integer or slice, made of the lengths themselves."""
    items = stacked_scalars(x) or []
    if not isinstance(x, ShapeVector) and not (items and all(applied(n, Length) for n in items)):
        return None
    layout, bounds = split_key([entry])
    fixed = [known_integer(bound) for bound in bounds]
    if None in fixed:
        return None
    picked = items[key_of(layout, fixed)[0]]
    return shape_vector(picked) if isinstance(picked, list) else _new_weak(picked)


def _new_weak(item: Variable) -> Variable:
    if item.owner and isinstance(item.owner.op, Length):
        return length(item.owner.inputs[0], item.owner.op.axis)
    result = Constant.of(item.data) if isinstance(item, Constant) else item + 0
    result.weak = True
    return result
