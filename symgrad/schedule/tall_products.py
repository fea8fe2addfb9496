"""Writes a tall matrix product as a statement over its rows, so that it fuses with its neighbours.

A tile of `tanh(X @ W + b)` is then finished while it is in the cache, and `X.T @ g` adds each
tile's share to its result. Neither the product nor `g` is ever whole in memory.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from symgrad.core import sizes
from symgrad.core.sizes import Atom, Size
from symgrad.ir.expressions import AXES, Buffer, Load, Storage, load
from symgrad.ir.statements import Computation, Product, RowProduct

_FEWEST_ROWS = 1536  # Enough for the threads, though a tile must repay copying the other operand.
_LARGEST_OPERAND = 2**16  # The other operand stays in the cache.
_ROWS_A_SIDE = 32  # Each task has a copy of a sum, which must be small beside what the task reads.


def _in_row(item: Load, rows: Size, step: Size) -> Load:
    """The address, moved to the row under way."""
    if item.shape[:1] == (rows,) and item.indices[0] == 0 and sizes.product(item.shape[1:]) == step:
        return load(item.buffer, (AXES[0], *item.indices[1:]), item.shape)
    return load(item.buffer, (item.offset + AXES[0] * step,), (item.buffer.size,))


def by_rows(product: Computation) -> RowProduct | None:
    """If it is a lone product, whose operands lie by rows and may be tall."""
    if not isinstance(product, Product) or product.extents:
        return None
    x = product.named
    if x.left_inner_step == 1:
        rows, adds, others = x.rows, False, (x.inner, x.columns)
        left, result = _in_row(x.left, rows, x.left_row_step), _in_row(x.result, rows, x.columns)
        arguments = x._replace(left=left, result=result, rows=1)
    elif x.left_row_step == x.right_column_step == 1:
        rows, adds, others = x.inner, True, (x.rows, x.columns)
        left, right = (
            _in_row(x.left, rows, x.left_inner_step),
            _in_row(x.right, rows, x.right_inner_step),
        )
        arguments = x._replace(left=left, right=right, inner=1)
    else:
        return None
    work, least = sizes.product(others), _FEWEST_ROWS + adds * _ROWS_A_SIDE * sum(others)
    is_tall = sizes.at_most(least, rows) * sizes.at_most(work, _LARGEST_OPERAND)
    if is_tall == 0 or rows in others:
        return None
    parts = product.routine, tuple(arguments), product.outputs, work, product.nodes
    return RowProduct((rows,), *parts, adds=adds, is_tall=is_tall)


def saves_a_pass(group: Sequence[Computation]) -> bool:
    """Whether a product in the group reads what the group makes, or makes what it reads."""
    written = {x.buffer for item in group for x in item.writes}
    read = {x.buffer for item in group for x in item.reads}
    return any(
        item.writes[0].buffer in read or not written.isdisjoint(x.buffer for x in item.reads)
        for item in group
        if isinstance(item, RowProduct)
    )


def with_own_buffers(group: Sequence[Computation], own: Collection[Buffer]) -> list[Computation]:
    """A copy that shares none of these temporaries with the original."""
    copies = {x: Buffer(x.dtype, x.shape) for x in own if x.storage is Storage.TEMPORARY}

    def renamed(atom: Atom) -> Atom:
        if isinstance(atom, Load) and atom.buffer in copies:
            return Load(atom.dtype, copies[atom.buffer], *atom.operands[2:])
        return atom

    return [item.changed(lambda x: sizes.transform(x, renamed, {})) for item in group]
