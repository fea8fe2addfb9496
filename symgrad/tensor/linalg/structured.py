"""Matrices with a pattern."""

from __future__ import annotations

import numpy as np

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.variable import Variable
from symgrad.ops.arguments import as_arrays
from symgrad.ops.elementwise import cast, common_dtype
from symgrad.ops.linalg.matrices import as_column
from symgrad.ops.ranges import positions
from symgrad.ops.views import broadcast_length, length, lengths, with_axes
from symgrad.tensor.creation import zeros
from symgrad.tensor.indexing import set_subtensor, take
from symgrad.tensor.shapes import broadcast_to, concatenate

__all__ = ["block_diag", "toeplitz"]


def _with_one_batch(items: tuple[TensorLike, ...], core_rank: int) -> list[Variable]:
    """In one dtype, and with the axes before their last `core_rank` broadcast together."""
    arrays = as_arrays(*items)
    rank, dtype = max(core_rank, *(x.ndim for x in arrays)), common_dtype([x.dtype for x in arrays])
    arrays = [with_axes(cast(x, dtype), range(rank - x.ndim)) for x in arrays]
    batch = [broadcast_length(arrays, axis) for axis in range(-rank, -core_rank)]
    return [broadcast_to(x, [*batch, *lengths(x)[-core_rank:]]) if batch else x for x in arrays]


@printed(no_slopes)
def block_diag(*arrs: TensorLike) -> Variable:
    """The matrices along a diagonal, with zeros elsewhere. A vector or a scalar is one row."""
    blocks = _with_one_batch(arrs or (np.zeros(0),), 2)
    corners: list[tuple[Variable | int, Variable | int]] = [(0, 0)]
    for block in blocks:
        corners.append((corners[-1][0] + length(block, -2), corners[-1][1] + length(block, -1)))
    result = zeros([*lengths(blocks[0])[:-2], *corners[-1]], blocks[0].dtype)
    for block, (top, left), (bottom, right) in zip(blocks, corners, corners[1:], strict=False):
        result = set_subtensor(result[..., top:bottom, left:right], block)
    return result


@printed(no_slopes)
def toeplitz(c: TensorLike, r: TensorLike | None = None) -> Variable:
    """The matrix with constant diagonals whose first column is c, and whose first row is r, or c.

    `r[0]` is not read.
    """
    c = as_tensor_variable(c) if r is None else c
    column, row = _with_one_batch((c, c if r is None else r), 1)
    items = concatenate([column[..., ::-1], row[..., 1:]], -1)
    starts = length(column, -1) - 1 - positions(length(column, -1))
    return take(items, as_column(starts) + positions(length(row, -1)), axis=-1)
