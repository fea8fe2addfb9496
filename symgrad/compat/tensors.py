"""The functions of `tensor` whose names or arguments have changed. Each name here is an old one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

import symgrad.tensor as st
from symgrad.compat.operations import ArgSortOp, SortOp
from symgrad.compat.standing import StandIn, either, refuse
from symgrad.core.configuration import config
from symgrad.core.conversion import Axes, IntegerLike, ShapeLike, TensorLike
from symgrad.core.evaluator import Evaluator
from symgrad.core.shared import SharedVariable
from symgrad.core.types import DTypeLike
from symgrad.graph import Constant, Variable, graph_inputs
from symgrad.pipeline import simplify
from symgrad.tensor.indexing import TakeMode
from symgrad.tensor.sorting import SortKind

__all__ = [
    "NotScalarConstantError", "TensorType", "TensorVariable", "addbroadcast", "alloc", "argsort",
    "as_tensor", "as_tensor_variable", "batched_tensordot", "ceil_intdiv", "choose", "compress",
    "concatenate", "constant", "cov", "deg2rad", "eye", "fill", "flatnonzero", "flatten",
    "get_scalar_constant_value", "get_vector_length", "horizontal_stack", "identity_like",
    "inc_subtensor", "iround", "join", "mgrid", "nonzero", "nonzero_values", "ogrid", "ones_like",
    "patternbroadcast", "rad2deg", "reshape", "round", "set_subtensor", "shape_padaxis", "sort",
    "specify_broadcastable", "squeeze", "stack", "stacklists", "switch", "tensor", "tile",
    "unbroadcast", "vertical_stack", "zeros_like",
]  # fmt: skip


def declared(pattern: Iterable[int | None]) -> list[int | None]:
    """A shape in which True stands for 1, and False for any length."""
    return [(1 if n else None) if isinstance(n, bool | np.bool_) else n for n in pattern]


def narrowed(x: TensorLike) -> TensorLike:
    """Under floatX=float32, a number in its old dtype, which does not widen a float32 array."""
    if config.floatX != "float32" or not (type(x) is int or isinstance(x, float)):
        return x
    if isinstance(x, float):
        return np.float32(x)
    return np.int8(x) if abs(x) < 2**7 else np.int16(x) if abs(x) < 2**15 else x


class TensorType(metaclass=StandIn):
    stands_for = st.TensorType

    def __new__(
        cls, dtype: DTypeLike, shape: Iterable[int | None] | None = None, name: str | None = None,
        broadcastable: Iterable[int | None] | None = None,
    ) -> Any:  # fmt: skip
        return st.TensorType(dtype, declared(either(shape, broadcastable)))


class TensorVariable(metaclass=StandIn):
    """Programs test for it to tell an expression from a parameter."""

    stands_for, but_not_for = Variable, SharedVariable

    def __new__(
        cls, type: Any, owner: object = None, index: object = None, name: str | None = None
    ) -> Any:
        refuse("TensorVariable", owner=owner)
        return type(name)


def tensor(*arguments: Any, name: str | None = None, **keywords: Any) -> Variable:
    return TensorType(*arguments, **keywords)(name)  # type: ignore[operator]


def constant(
    x: TensorLike, name: str | None = None, ndim: int | None = None, dtype: DTypeLike = None
) -> Variable:
    return as_tensor_variable(x, name, ndim, dtype)


def as_tensor_variable(
    x: TensorLike, name: str | None = None, ndim: int | None = None, dtype: DTypeLike = None
) -> Variable:
    result = st.as_tensor_variable(np.bool_(x) if isinstance(x, bool) else x, name, dtype)
    if type(x) is int and dtype is None:  # It had the least dtype that could hold it.
        result.weak = True
    if ndim is not None and ndim < result.ndim:
        return st.squeeze(result, range(result.ndim - ndim))
    return st.shape_padleft(result, ndim - result.ndim) if ndim else result


as_tensor = as_tensor_variable


class NotScalarConstantError(Exception):
    pass


def get_scalar_constant_value(x: TensorLike) -> np.generic:
    x = simplify(as_tensor_variable(x))
    if all(isinstance(root, Constant) for root in graph_inputs([x])):
        values = np.unique(Evaluator([], [x])([])[0])
        if values.size == 1:
            return values[0]
    raise NotScalarConstantError(f"{x} is not one constant number")


def get_vector_length(x: TensorLike) -> int:
    shape = as_tensor_variable(x).type.shape
    if len(shape) != 1 or shape[0] is None:
        raise ValueError(f"{x!s} is no vector of a declared length")
    return shape[0]


def addbroadcast(x: TensorLike, *axes: int) -> Variable:
    x = as_tensor_variable(x)
    lengths: list[int | None] = [None] * x.ndim
    for axis in axes:
        lengths[axis] = 1
    return st.specify_shape(x, lengths)


specify_broadcastable = addbroadcast


def patternbroadcast(x: TensorLike, broadcastable: Iterable[int | None]) -> Variable:
    return st.specify_shape(x, [1 if is_one else None for is_one in broadcastable])


def unbroadcast(x: TensorLike, *axes: int) -> Variable:
    """A declared length of 1 is accepted wherever an open one is, so it need not be forgotten."""
    return as_tensor_variable(x)


def round(a: TensorLike, mode: str | None = None) -> Variable:
    refuse("round", mode=mode not in (None, "half_to_even", "half_away_from_zero"))
    if mode != "half_away_from_zero":
        return st.round(a)
    return st.switch(st.eq(abs(a - st.trunc(a)), 0.5), st.trunc(a) + st.sign(a), st.round(a))


def iround(a: TensorLike, mode: str | None = None) -> Variable:
    return st.cast(round(a, mode), "int64")


def ceil_intdiv(a: TensorLike, b: TensorLike) -> Variable:
    return st.floor_divide(a, b) + st.neq(st.mod(a, b), 0)


def cov(
    m: TensorLike, *, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Variable:
    rows = st.atleast_2d(m if rowvar else st.transpose(m))
    rows = rows - rows.mean(1, keepdims=True)
    return squeeze(rows @ rows.T / (rows.shape[1] - (int(not bias) if ddof is None else ddof)))


def batched_tensordot(x: TensorLike, y: TensorLike, axes: Any = 2) -> Variable:
    """A `tensordot` for each index of the first axis, which the lists of `axes` count too."""
    x, y = as_tensor_variable(x), as_tensor_variable(y)
    left, right = list(range(x.ndim)), [0, *range(x.ndim, x.ndim + y.ndim - 1)]
    of_x, of_y = axes if np.iterable(axes) else (range(-axes, 0), range(1, axes + 1))
    for first, second in zip(np.atleast_1d(of_x), np.atleast_1d(of_y), strict=True):
        if not (left[first] and right[second]):
            raise ValueError("batched_tensordot cannot sum over the first axis")
        right[second] = left[first]
    kept = [label for label in left + right if (label in left) != (label in right)]
    return st.einsum(x, left, y, right, [0, *kept])


def deg2rad(x: TensorLike) -> Variable:
    return st.mul(x, np.pi / 180)


def rad2deg(x: TensorLike) -> Variable:
    return st.mul(x, 180 / np.pi)


def switch(cond: TensorLike, ift: TensorLike, iff: TensorLike) -> Variable:
    is_wide = "float64" in (str(x.dtype) for x in (ift, iff) if isinstance(x, Variable))
    sides = (ift, iff) if is_wide else map(narrowed, (ift, iff))
    return st.switch(as_tensor_variable(cond), *sides)


def alloc(value: TensorLike, *shape: IntegerLike) -> Variable:
    return st.alloc(narrowed(value), *shape)


def eye(
    n: IntegerLike, m: IntegerLike | None = None, k: IntegerLike = 0, dtype: DTypeLike = None
) -> Variable:
    return st.eye(n, m, k, dtype)


@dataclass
class _Grid:
    """Indexed by slices, it gives the coordinates along each axis."""

    is_dense: bool

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Variable | list[Variable]:
        parts = key if isinstance(key, tuple) else [key]
        refuse("a grid", step=any(isinstance(part.step, complex) for part in parts))
        lines = []
        for axis, part in enumerate(parts):
            start, step = (0 if part.start is None else part.start), part.step or 1
            others = [other for other in range(len(parts)) if other != axis]
            lines.append(st.expand_dims(st.arange(start, part.stop, step), others))
        lines = list(st.broadcast_arrays(*lines)) if self.is_dense else lines
        return lines if isinstance(key, tuple) else lines[0]


mgrid, ogrid = _Grid(True), _Grid(False)


def identity_like(x: Variable, dtype: DTypeLike = None) -> Variable:
    return st.eye(x.shape[0], x.shape[1], dtype=dtype or x.dtype)


def zeros_like(model: TensorLike, dtype: DTypeLike = None, opt: bool = False) -> Variable:
    return st.zeros_like(model, dtype)


def ones_like(model: TensorLike, dtype: DTypeLike = None, opt: bool = False) -> Variable:
    return st.ones_like(model, dtype)


def fill(model: TensorLike, value: TensorLike) -> Variable:
    """`value`, broadcast against the model."""
    return st.broadcast_arrays(model, value)[1]


def flatten(x: TensorLike, ndim: int | None = None, outdim: int | None = None) -> Variable:
    return st.flatten(x, either(ndim, outdim, 1))


def reshape(
    x: TensorLike, newshape: ShapeLike, ndim: int | None = None, name: str | None = None
) -> Variable:
    return st.reshape(x, newshape, ndim=ndim)


def squeeze(x: TensorLike, axis: Axes | None = None) -> Variable:
    """By default it drops the broadcastable axes, even if there are none."""
    x = as_tensor_variable(x)
    return st.squeeze(x, np.flatnonzero(x.broadcastable) if axis is None else axis)


def shape_padaxis(t: TensorLike, axis: int) -> Variable:
    return st.expand_dims(t, axis)


def tile(x: TensorLike, reps: ShapeLike, ndim: int | None = None) -> Variable:
    if isinstance(reps, Variable) and reps.ndim and ndim:
        reps = st.specify_shape(reps, [ndim])
    return st.tile(x, reps)


def stack(*arrays: Any, axis: Any = 0, tensors: Any = None) -> Variable:
    """It takes a list and an axis, or the arrays themselves."""
    if tensors is None and arrays and isinstance(arrays[0], list | tuple):
        tensors, axis = (*arrays, axis)[:2]
    return st.stack(arrays if tensors is None else tensors, axis)


def stacklists(arg: TensorLike) -> Variable:
    return st.as_tensor_variable(arg)


def concatenate(tensor_list: Iterable[TensorLike], axis: int | None = 0) -> Variable:
    return st.concatenate(tensor_list, axis)


def join(axis: int | None, *arrays: TensorLike) -> Variable:
    return st.concatenate(arrays, axis)


def horizontal_stack(*arrays: TensorLike) -> Variable:
    return st.concatenate(arrays, 1)


def vertical_stack(*arrays: TensorLike) -> Variable:
    return st.concatenate(arrays, 0)


def nonzero(a: TensorLike, return_matrix: bool = False) -> Variable | tuple[Variable, ...]:
    return st.stack(st.nonzero(a)) if return_matrix else st.nonzero(a)


def choose(
    a: TensorLike, choices: TensorLike, out: object = None, mode: TakeMode = "raise"
) -> Variable:
    refuse("choose", out=out is not None, mode=mode not in ("raise", "wrap", "clip"))
    if isinstance(choices, list | tuple):
        choices = st.stack(st.broadcast_arrays(*choices))
    choices = st.moveaxis(choices, 0, -1)
    a, count = as_tensor_variable(a), choices.shape[-1]
    if mode == "raise" and a.dtype.startswith("int"):  # A negative index is out of range.
        a = st.switch(a < 0, a - count, a)
    indices = st.take(st.arange(count), a, mode=mode)[..., None]  # `take` applies the mode.
    rank = max(indices.ndim, choices.ndim)
    choices, indices = (st.shape_padleft(item, rank - item.ndim) for item in (choices, indices))
    return st.take_along_axis(choices, indices)[..., 0]


def compress(condition: TensorLike, x: TensorLike, axis: int | None = None) -> Variable:
    return as_tensor_variable(x).compress(condition, axis)


def flatnonzero(a: TensorLike) -> Variable:
    return st.nonzero(st.flatten(a))[0]


def nonzero_values(a: TensorLike) -> Variable:
    return st.flatten(a)[flatnonzero(a)]


def set_subtensor(
    x: Variable, y: TensorLike, inplace: bool = False, tolerate_inplace_aliasing: bool = False
) -> Variable:
    return st.set_subtensor(x, st.as_tensor_variable(y, dtype=x.dtype))


def inc_subtensor(
    x: Variable, y: TensorLike, inplace: bool = False, set_instead_of_inc: bool = False,
    tolerate_inplace_aliasing: bool = False, ignore_duplicates: bool = False,
) -> Variable:  # fmt: skip
    if set_instead_of_inc or ignore_duplicates:
        return set_subtensor(x, y if set_instead_of_inc else x + y)
    return st.inc_subtensor(x, st.cast(y, x.dtype) if x.dtype[0] == "f" else y)


def sort(
    a: TensorLike, axis: IntegerLike | None = -1, kind: SortKind = "quicksort", order: object = None
) -> Variable:
    return SortOp(kind, order)(a, axis)


def argsort(
    a: TensorLike, axis: IntegerLike | None = -1, kind: SortKind = "quicksort", order: object = None
) -> Variable:
    return ArgSortOp(kind, order)(a, axis)
