"""Products of vectors and matrices."""

from __future__ import annotations

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.origins import printed
from symgrad.core.types import is_float
from symgrad.core.variable import Variable
from symgrad.ops.arguments import as_arrays
from symgrad.ops.arithmetic import multiply
from symgrad.ops.elementwise import cast
from symgrad.ops.products import MatMul
from symgrad.ops.views import Reshape, lengths, move_axis, with_axes
from symgrad.tensor.shapes import flatten

__all__ = ["dot", "matmul", "outer"]


def matmul(a: TensorLike, b: TensorLike) -> Variable:
    """The matrix product `a @ b`. Leading axes are a batch, and broadcast."""
    return MatMul()(a, b)


def dot(a: TensorLike, b: TensorLike) -> Variable:
    """The sum of products over the last axis of a and the second-to-last, or only, axis of b."""
    left, right = as_tensor_variable(a), as_tensor_variable(b)
    if not left.ndim or not right.ndim:
        # NumPy makes an int64 array of a Python integer here, so that the product does not wrap.
        if is_float(left.dtype) or is_float(right.dtype):
            return multiply(a, b)
        return multiply(cast(left, left.dtype), cast(right, right.dtype))
    if left.ndim == 1 or right.ndim <= 2:
        return matmul(left, right)
    right = move_axis(right, -2, 0)
    return Reshape()(matmul(left, flatten(right, 2)), *lengths(left)[:-1], *lengths(right)[1:])


@printed()
def outer(a: TensorLike, b: TensorLike) -> Variable:
    """The matrix of the products of each item of a with each item of b."""
    a, b = as_arrays(a, b)
    return with_axes(flatten(a), [1]) * flatten(b)
