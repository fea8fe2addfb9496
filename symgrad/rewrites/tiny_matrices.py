"""A batch of matrices takes the routines for tiny ones, if its order turns out to be small."""

from __future__ import annotations

from symgrad.core.source_line import inheriting
from symgrad.core.variable import Apply, Variable, toposort
from symgrad.ops.choice import IfElse, Truth
from symgrad.ops.linalg.matrices import MatrixOp
from symgrad.ops.linalg.tiny import ROUTINES, InLanes
from symgrad.ops.views import length
from symgrad.routines.tiny_matrices import LARGEST_ORDER


def _may_be_tiny(node: Apply) -> bool:
    if type(node.op) not in ROUTINES:
        return False
    *batch, rows, columns = node.inputs[0].type.shape
    return any(count != 1 for count in batch) and (rows or columns or 0) <= LARGEST_ORDER


def _either(node: Apply) -> list[Variable]:
    assert isinstance(node.op, MatrixOp)
    a, tiny = node.inputs[0], node.copied(node.inputs, InLanes(node.op)).outputs
    if a.type.shape[-2:] != (None, None):
        return tiny
    # All that use one matrix get one condition, so the large ones still share their factors.
    is_tiny = Truth()(length(a, -1) <= LARGEST_ORDER)
    return [IfElse()(is_tiny, *pair) for pair in zip(tiny, node.outputs, strict=True)]


def in_lanes(outputs: list[Variable]) -> list[Variable]:
    """It is no rule, since the other side of its branch is the node itself."""
    if not any(map(_may_be_tiny, nodes := toposort(outputs))):
        return outputs
    copies: dict[Variable, Variable] = {}
    for node in nodes:
        copy = node.with_inputs([copies.get(x, x) for x in node.inputs])
        with inheriting(node.source):
            results = _either(copy) if _may_be_tiny(copy) else copy.outputs
        copies.update(zip(node.outputs, results, strict=True))
    return [copies.get(x, x) for x in outputs]
