"""Matrix products."""

from __future__ import annotations

import math
from types import ModuleType

import numpy as np

from symgrad.core import sizes
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ops.elementwise import common_dtype
from symgrad.ops.labels import Label, Labels, trailing
from symgrad.ops.links import MOST_LINKS, Items, Links
from symgrad.ops.operands import ROWS
from symgrad.ops.primitive import BatchResult, Primitive
from symgrad.ops.views import Reshape, lengths, lined_up, reshaped, shuffle, sum_like, with_axes
from symgrad.routines.products import matmul

_LONGEST_SUM = 512  # The most float32 terms that the evaluator lets NumPy add up.
_MOST_PARTIALS = 2**22  # How many items of partial products are held at once.


def product_in_blocks(xp: ModuleType, a: np.ndarray, b: np.ndarray, block: int) -> np.ndarray:
    """a @ b in float64, from the products of blocks of the inner axis. `xp` is NumPy or CuPy.

    A library's float32 product may add all its terms in one chain, which loses digits.
    """
    whole = a.shape[-1] // block * block
    total = xp.matmul(a[..., whole:], b[..., whole:, :]).astype("float64")
    span = block * max(_MOST_PARTIALS // max(total.size, 1), 1)
    for start in range(0, whole, span):
        stop = min(start + span, whole)
        blocks = (stop - start) // block, block
        left = a[..., start:stop].reshape(*a.shape[:-1], *blocks).swapaxes(-2, -3)
        right = b[..., start:stop, :].reshape(*b.shape[:-2], *blocks, b.shape[-1])
        total += xp.matmul(left, right).sum(-3, "float64")
    return total


@value_record
class MatMul(Primitive):
    """NumPy's `matmul`."""

    stored_name = "matmul"
    operands = ROWS, ROWS
    printed_name = "matmul"

    def dtypes(self, a: Variable, b: Variable) -> str:
        if not a.ndim or not b.ndim:
            raise TypeError("matmul needs operands with at least one axis: use * for a scalar")
        return common_dtype([a.dtype, b.dtype])

    def shapes(self, shapes: Shapes, a: Variable, b: Variable) -> Shape:
        left, right = shapes.of(a), shapes.of(b)
        template = "shapes {} and {} do not line up"
        shapes.same(left[-1], right[-min(b.ndim, 2)], template, left, right)
        return (*shapes.broadcast(left[:-2], right[:-2]), *left[-2:-1], *right[1:][-1:])

    def compute(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if a.shape[-1] <= _LONGEST_SUM or np.result_type(a, b) != "float32":
            return a @ b
        rows, columns = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
        total = product_in_blocks(np, rows, columns, _LONGEST_SUM)
        return total.squeeze(tuple(axis for axis, x in ((-2, a), (-1, b)) if x.ndim == 1))

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        (a, b), (g,) = inputs, output_grads
        if a.ndim == b.ndim == 1:
            return [g * b, g * a]
        if b.ndim == 1:
            by_b = _rows(a).T @ (g if g.ndim == 1 else g.flatten())
            return [with_axes(g, [g.ndim]) * b, by_b]
        if a.ndim == 1:
            g = with_axes(g, [g.ndim - 1])
            by_a = b @ shuffle(g, [1]) if b.ndim == 2 else sum_like(g @ b.mT, a)
            return [by_a, with_axes(a, [1]) * g]
        by_a = g @ b.mT
        if b.ndim == 2:
            return [by_a, _rows(a).T @ _rows(g)]
        return [sum_like(by_a, a), sum_like(a.mT @ g, b)]

    def axis_labels(self, node: Apply) -> Labels:
        a, b = node.inputs
        batch: list[Label] = [*range(max(a.ndim, b.ndim) - 2)]
        (left,) = trailing([*batch, "row", "inner"], [a])
        (right,) = trailing([*batch, "inner", "column"] if b.ndim > 1 else ["inner"], [b])
        own = [label for label, x in (("row", a), ("column", b)) if x.ndim > 1]
        return Labels([left, right], [[*batch, *own]], "add")

    def links(self, items: Items) -> Links | None:
        """The zeros of one matrix or vector leave items of the other operand out."""
        (a, b), result = items.operands, items.result
        place = int(a.any())
        if (
            (a.any() and b.any())
            or (a, b)[place].ndim > 2
            or (support := items.support(place)).all()
        ):
            return None
        if np.count_nonzero(support) * (b, a)[place].size > MOST_LINKS * a.shape[-1]:
            return None
        if b.ndim == 1:
            b, result, support = (
                b[:, None],
                result[..., None],
                support[:, None] if place else support,
            )
        if a.ndim == 1:
            a, result, support = a[None], result[..., None, :], support if place else support[None]
        rows, columns = support.nonzero()
        return [
            (result[..., columns], a[..., rows])
            if place
            else (result[..., rows, :], b[..., columns, :])
        ]

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        (a, b), ranks = inputs, [x.ndim - flag for x, flag in zip(inputs, flags, strict=True)]
        if flags == [True, False] and ranks[1] <= 2:
            return a @ b
        if flags == [False, True] and ranks[1] == 1 and ranks[0] <= 2:
            return b @ a.T
        a = with_axes(a, [a.ndim - 1]) if ranks[0] == 1 else a
        b = with_axes(b, [b.ndim]) if ranks[1] == 1 else b
        rank = max(2, *ranks)
        result = lined_up(a, flags[0], rank) @ lined_up(b, flags[1], rank)
        added = [axis for axis, own in zip((rank - 1, rank), ranks, strict=True) if own == 1]
        return shuffle(result, [axis for axis in range(rank + 1) if axis not in added])

    def lower(self, emit: Emitter, a: Array, b: Array) -> Array:
        batch = emit.shape[: max(a.rank, b.rank, 2) - 2]
        inner = a.shape[-1]
        rows, columns = (1, *a.shape[:-1])[-1], (1, *b.shape[1:])[-1]
        a, b = a.astype(emit.dtype), b.astype(emit.dtype)
        a = reshaped(emit, a, (*_padded(a.shape[:-2], batch), rows, inner))
        b = reshaped(emit, b, (*_padded(b.shape[:-2], batch), inner, columns))
        if batch and a.buffer and all(item == 1 for item in b.shape[:-2]) and columns != 1:
            # One tall product is quicker than many short ones.
            batch, rows = (), sizes.product(a.shape[:-1])
            a, b = reshaped(emit, a, (rows, inner)), reshaped(emit, b, (inner, columns))
        work = rows * inner * columns
        is_tiny = isinstance(work, int) and work <= emit.thresholds.tiny_product
        if is_float(emit.dtype) and 1 not in (rows, inner, columns) and not is_tiny:
            return reshaped(emit, emit.product(matmul, a, b, batch), emit.shape)
        shape = (*batch, rows, inner, columns)
        *outer, row, step, column = axes_of(shape)
        left = a.broadcast((*batch, rows, inner), (*outer, row, step))
        right = b.broadcast((*batch, inner, columns), (*outer, step, column))
        terms = Array(shape, ir.call("multiply", left, right))
        return reshaped(emit, emit.reduce("add", terms, (*batch, rows, 1, columns)), emit.shape)


def _padded(shape: Shape, batch: Shape) -> Shape:
    return (1,) * (len(batch) - len(shape)) + shape


def _rows(x: Variable) -> Variable:
    """x as a matrix that keeps its last axis."""
    *leading, last = lengths(x)
    return x if x.ndim == 2 else Reshape()(x, math.prod(leading), last)
