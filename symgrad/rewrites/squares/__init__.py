"""A diagonal, a trace or an identity makes no square array.

This runs on a graph that will not be differentiated again, so it serves values and gradients alike.

1. `lines` finds the gathers and scatters that run along a diagonal.
2. `bands` knows which arrays are zero off one diagonal, and `consumers` has their products, sums
   and factorisations read only that diagonal.
3. `reads` moves the reading of a diagonal up the graph, towards the inputs.
4. What is then needed only for its shape keeps its shape checks, and loses its work.
"""

from __future__ import annotations

from collections import Counter

from symgrad.core.laziness import is_lazy
from symgrad.core.variable import Apply, Variable, toposort
from symgrad.ops.arithmetic import identity
from symgrad.ops.diagonals import Diagonal, Eye
from symgrad.ops.gathering import Gather, Scatter
from symgrad.ops.primitive import Primitive
from symgrad.ops.products import MatMul
from symgrad.ops.shape_only import ShapeOnly
from symgrad.ops.views import Length
from symgrad.rewrites.engine import Rewriter, Rules
from symgrad.rewrites.squares import consumers, lines, reads
from symgrad.rewrites.squares.bands import BandFacts

_ForShape = Length | ShapeOnly


class _KeepingOpaque(Rewriter):
    """What stands for an opaque variable is opaque too."""

    def settle(self, variable: Variable, result: Variable) -> None:
        assert isinstance(self.facts, BandFacts)
        if variable in self.facts.opaque:
            self.facts.opaque.add(result)
        super().settle(variable, result)


def _may_have_a_diagonal(node: Apply) -> bool:
    return isinstance(node.op, Eye) or (
        isinstance(node.op, Gather | Scatter) and lines.indexes_matrices(node)
    )


def _values_read(node: Apply) -> list[Variable]:
    is_for_shape = isinstance(node.op, _ForShape)
    return [x for x in node.inputs if not (is_for_shape and x.ndim)]


def _needed_whole(outputs: list[Variable]) -> set[Variable]:
    """Their diagonals are read from them, and so agree with their other items to the last bit."""
    whole = set(outputs)
    for node in reversed(toposort(outputs)):
        if isinstance(node.op, Diagonal) or node.op is identity:
            continue
        if not reads.passes_diagonals(node) or node.outputs[0] in whole:
            whole.update(_values_read(node))
    return whole


def _without_unread_work(outputs: list[Variable]) -> list[Variable]:
    """Lengths come from stand-ins, so what only a fallback reads is computed only in its branch."""
    read, unread, nodes = set(outputs), set(), toposort(outputs)
    for node in reversed(nodes):
        is_plain = reads.passes_diagonals(node) or isinstance(node.op, MatMul)
        if is_plain and node.outputs[0].ndim > 1 and node.outputs[0] not in read:
            unread.add(node)
        elif node.op is not identity:
            read.update(_values_read(node))
    copies: dict[Variable, Variable] = {}
    stand_ins: dict[Variable, Variable] = {}
    for node in nodes:
        inputs = [copies.get(x, x) for x in node.inputs]
        for_shape = [stand_ins.get(x, y) for x, y in zip(node.inputs, inputs, strict=True)]
        copy = node.with_inputs(for_shape if isinstance(node.op, _ForShape) else inputs)
        copies.update(zip(node.outputs, copy.outputs, strict=True))
        if node in unread and isinstance(node.op, Primitive):
            op = node.op if is_lazy(node) else ShapeOnly(node.op)
            stand_ins[node.outputs[0]] = node.copied(for_shape, op).outputs[0]
    return [copies.get(x, x) for x in outputs]


def without_squares(outputs: list[Variable], fired: Counter[str]) -> list[Variable]:
    """It counts in `fired`. The graph is simplified, so `identity` is free to mark fallbacks."""
    if not any(map(_may_have_a_diagonal, toposort(outputs))):
        return outputs
    facts = BandFacts()
    first = _KeepingOpaque(Rules(lines.rules, consumers.rules), facts)
    results = first(outputs)
    if not first.fired:
        return outputs
    facts.opaque |= _needed_whole(results)
    second = _KeepingOpaque(reads.rules, facts)
    results = second(results)
    fired.update(first.fired + second.fired)
    return _without_unread_work(results)
