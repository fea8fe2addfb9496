"""Layers in which each example uses a few blocks of a large weight matrix."""

from __future__ import annotations

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.variable import Variable
from symgrad.ops.elementwise import cast, common_dtype
from symgrad.ops.sparse_blocks import SparseBlockDot, SparseBlockGemv, SparseBlockOuter


@printed(no_slopes)
def sparse_block_gemv(
    o: TensorLike, W: TensorLike, h: TensorLike, inputIdx: TensorLike, outputIdx: TensorLike
) -> Variable:
    """`o[b, j]` plus the sum over i of `h[b, i] @ W[inputIdx[b, i], outputIdx[b, j]]`.

    o is (B, oWin, oSize), W is (iBlocks, oBlocks, iSize, oSize) and h is (B, iWin, iSize). The
    chosen blocks are never copied. Indices work as NumPy's do, and their gradient is undefined.
    """
    return SparseBlockGemv()(o, W, h, inputIdx, outputIdx)


@printed(no_slopes)
def sparse_block_outer(
    o: TensorLike, x: TensorLike, y: TensorLike, xIdx: TensorLike, yIdx: TensorLike,
    alpha: float | Variable = 1,
) -> Variable:  # fmt: skip
    """o with `alpha * outer(x[b, i], y[b, j])` added to each block `[xIdx[b, i], yIdx[b, j]]`.

    o is (xBlocks, yBlocks, xSize, ySize), x is (B, xWin, xSize), y is (B, yWin, ySize) and alpha
    is a scalar. Repeated indices accumulate. The gradient for the indices is undefined.
    """
    if as_tensor_variable(alpha).ndim:
        raise TypeError(f"sparse_block_outer's alpha must be a scalar, but it is {alpha}")
    o, x, y = map(as_tensor_variable, (o, x, y))
    if type(alpha) is not int or alpha != 1:  # In its own dtype, the product could wrap or round.
        x = alpha * cast(x, common_dtype([o.dtype, x.dtype, y.dtype]))
    return SparseBlockOuter()(o, x, y, xIdx, yIdx)


@printed(no_slopes)
def sparse_block_dot(
    W: TensorLike, h: TensorLike, inputIdx: TensorLike, b: TensorLike, outputIdx: TensorLike
) -> Variable:
    """`sparse_block_gemv` that starts from the biases `b[outputIdx]`. b is (oBlocks, oSize)."""
    return SparseBlockDot()(W, h, inputIdx, b, outputIdx)
