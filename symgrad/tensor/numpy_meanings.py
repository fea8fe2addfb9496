"""Functions of NumPy's whose name in `symgrad.tensor` is another, or means something else.

The tables hold NumPy's names, and their functions have NumPy's parameters.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from symgrad.core.conversion import Axes, IntegerLike, ShapeLike, TensorLike, as_tensor_variable
from symgrad.core.critical_sections import LazyModule
from symgrad.core.types import DTypeLike, is_several
from symgrad.core.variable import Variable
from symgrad.ops import arithmetic
from symgrad.ops.arguments import as_arrays, fixed_integer, integer_scalar, one_axis
from symgrad.ops.arithmetic import equal, isnan, maximum, minimum, where
from symgrad.ops.checks import AtMost
from symgrad.ops.elementwise import cast, common_dtype
from symgrad.ops.ranges import positions
from symgrad.ops.transcendental import softplus
from symgrad.ops.views import SpecifyShape, length, lengths, with_axes
from symgrad.tensor import array_api, composites, diagonals, joining, numerics, reductions
from symgrad.tensor.contractions import tensordot
from symgrad.tensor.creation import ones
from symgrad.tensor.elementwise import round
from symgrad.tensor.products import matmul, outer
from symgrad.tensor.rearranging import atleast_3d, flip
from symgrad.tensor.searching import as_vector, compress
from symgrad.tensor.shapes import as_lengths, concatenate, flatten, reshape, shape_padleft, stack

linalg: Any = LazyModule("symgrad.tensor.linalg")


def _split(ary: Variable, indices_or_sections: ShapeLike, axis: int = 0) -> list[Variable]:
    x = as_tensor_variable(ary)
    if not is_several(indices_or_sections):
        count = fixed_integer(indices_or_sections, "the number of parts")
        total = length(x, one_axis(axis, x.ndim))
        template = f"an axis of length {{}} cannot be cut into {count} equal parts"
        x = AtMost("split", template)(x, total % max(count, 1), 0, total)
    return joining.array_split(x, indices_or_sections, axis)


def _reshape(a: Variable, shape: ShapeLike, order: str = "C") -> Variable:
    if joining.is_fortran(order):
        return reshape(a.T, as_lengths(shape)[::-1]).T
    return reshape(a, shape)


def _dstack(tup: Iterable[TensorLike]) -> Variable:
    return concatenate(map(atleast_3d, joining.parts_of(tup)), 2)


def _kron(a: TensorLike, b: TensorLike) -> Variable:
    """That of `linalg` takes leading axes for a batch."""
    a, b = as_arrays(a, b)
    if (rank := max(a.ndim, b.ndim)) <= 2:
        return linalg.kron(a, b)
    a, b = (shape_padleft(x, rank - x.ndim) for x in (a, b))
    blocks = with_axes(a, range(1, 2 * rank, 2)) * with_axes(b, range(0, 2 * rank, 2))
    return reshape(blocks, [m * n for m, n in zip(lengths(a), lengths(b), strict=True)])


def _delete(arr: TensorLike, obj: TensorLike | slice, axis: int | None = None) -> Variable:
    x, axis = (flatten(arr), 0) if axis is None else (as_tensor_variable(arr), axis)
    kept = ones(length(x, one_axis(axis, x.ndim)), "bool")[obj].set(np.False_)
    if type(obj) is not int or x.type.shape[axis] is None:
        return compress(kept, x, axis)
    return SpecifyShape((axis % x.ndim,))(compress(kept, x, axis), length(x, axis) - 1)


def _vander(x: TensorLike, N: IntegerLike | None = None, increasing: bool = False) -> Variable:
    x = as_vector(x, "x")
    x = cast(x, common_dtype([x.dtype, "int64"]))
    exponents = positions(length(x, 0) if N is None else integer_scalar(N, "N"))
    return x[:, None] ** (exponents if increasing else exponents[::-1])


def _heaviside(x: TensorLike, at_zero: TensorLike) -> Variable:
    x, at_zero = composites.as_floats(x, at_zero)
    return where(equal(x, 0), at_zero, maximum(arithmetic.sign(x), 0))


def _skipping_nan(extreme: Callable[..., Variable]) -> Callable[..., Variable]:
    return lambda x, y: where(isnan(x), y, where(isnan(y), x, extreme(x, y)))


def _vector_norm(
    x: Variable, axis: Axes | None = None, keepdims: bool = False, ord: float = 2
) -> Variable:
    axes = reductions.sorted_axes(x, axis)
    kept = [index for index in range(x.ndim) if index not in axes]
    result = linalg.norm(flatten(x.dimshuffle(*kept, *axes, "x"), len(kept) + 1), ord, -1)
    return with_axes(result, axes) if keepdims else result


def _trace(x: Variable, offset: int = 0, dtype: DTypeLike = None) -> Variable:
    return diagonals.trace(x, offset, -2, -1, dtype)


def _multi_dot(arrays: Sequence[TensorLike]) -> Variable:
    return as_tensor_variable(functools.reduce(matmul, arrays))


def _indices_from(indices: Callable[..., Any]) -> Callable[..., Any]:
    def of_matrix(arr: Variable, k: int = 0) -> Any:
        if arr.ndim != 2:
            raise ValueError(f"the array must be a matrix, but {arr} has {arr.ndim} axes")
        return indices(length(arr, 0), k, length(arr, 1))

    return of_matrix


NUMPY: dict[str, Callable[..., Any]] = {
    "amax": reductions.max,
    "amin": reductions.min,
    "around": round,
    "argwhere": lambda a: stack(a.nonzero(), 1),
    "conjugate": array_api.conj,
    "degrees": composites.rad2deg,
    "delete": _delete,
    "divmod": lambda x, y: (arithmetic.floor_divide(x, y), arithmetic.remainder(x, y)),
    "dstack": _dstack,
    "fabs": lambda x: abs(composites.as_floats(x)[0]),
    "fix": arithmetic.trunc,
    "fliplr": lambda m: flip(m, 1),
    "flipud": lambda m: flip(m, 0),
    "float_power": lambda x, y: cast(x, "float64") ** cast(y, "float64"),
    "fmax": _skipping_nan(maximum),
    "fmin": _skipping_nan(minimum),
    "heaviside": _heaviside,
    "hsplit": lambda ary, cuts: _split(ary, cuts, 1 if ary.ndim > 1 else 0),
    "iscomplexobj": lambda x: False,
    "isneginf": lambda x: equal(x, -np.inf),
    "isposinf": lambda x: equal(x, np.inf),
    "isrealobj": lambda x: True,
    "kron": _kron,
    "radians": composites.deg2rad,
    "reshape": _reshape,
    "split": _split,
    "tril_indices_from": _indices_from(diagonals.tril_indices),
    "triu_indices_from": _indices_from(diagonals.triu_indices),
    "vander": _vander,
    "vdot": lambda a, b: matmul(flatten(a), flatten(b)),
    "vsplit": lambda ary, cuts: _split(ary, cuts),
}
SPECIAL: dict[str, Callable[..., Any]] = {"log_expit": lambda x: -softplus(-x)}
LINALG: dict[str, Callable[..., Any]] = {
    "cholesky": lambda a, upper=False: linalg.cholesky(a, not upper),
    "cross": lambda a, b, axis=-1: numerics.cross(a, b, axis=axis),
    "diagonal": lambda x, offset=0: diagonals.diagonal(x, offset, -2, -1),
    "matmul": matmul,
    "matrix_norm": lambda x, keepdims=False, ord="fro": linalg.norm(x, ord, (-2, -1), keepdims),
    "matrix_transpose": array_api.matrix_transpose,
    "multi_dot": _multi_dot,
    "outer": lambda a, b: outer(as_vector(a, "an operand"), as_vector(b, "an operand")),
    "tensordot": tensordot,
    "trace": _trace,
    "vecdot": numerics.vecdot,
    "vector_norm": _vector_norm,
}
