"""Adds the sparse terms of a loop's derivative to its carries in place.

The gradient of `x[t]` is `zeros[t].inc(g)`, and adding that to a carry would touch all its items at
each step. So `total + zeros[t].inc(g)` becomes `total[t].inc(g)`. Masks are treated alike.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from symgrad.core.laziness import is_lazy
from symgrad.core.replacement import replaced
from symgrad.core.traversal import ancestors
from symgrad.core.variable import Apply, Variable, toposort
from symgrad.loops.scan import Scan
from symgrad.loops.versions import bases, is_write, only_adds, uses_in
from symgrad.ops.arithmetic import add, bitwise_or, identity
from symgrad.ops.elementwise import Cast, applied, cast
from symgrad.ops.gathering import Scatter
from symgrad.ops.slicing import UpdateSlice
from symgrad.ops.views import BroadcastTo, SumTo, fill_value
from symgrad.rewrites.algebra import changes_nothing
from symgrad.rewrites.engine import Replacement, Rewriter, Rules, keeps_shape
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.shapes import same_shape

_MOST_TERMS = 64


def _addends(x: Variable) -> list[Variable]:
    node = applied(x, add) or applied(x, bitwise_or)
    return node.inputs if node else []


def _on_bools(node: Apply, facts: Facts) -> Replacement:
    """The mask of a scatter is made on counts, and its casts would touch all the items."""
    scatter = applied(node.inputs[0], Scatter)
    if not scatter or not (widening := applied(scatter.inputs[0], Cast)):
        return None
    if not node.outputs[0].dtype == widening.inputs[0].dtype == "bool":
        return None
    return scatter.op(widening.inputs[0], cast(scatter.inputs[1], "bool"), *scatter.inputs[2:])


class _Sums(Rewriter):
    def __init__(self, models: Mapping[Variable, Variable], fixed: Collection[Variable]) -> None:
        rules, self.carries = Rules(), models.keys()
        rules.rule(BroadcastTo, SumTo)(same_shape)
        rules.rule(identity, Cast)(changes_nothing)
        rules.rule(Cast)(_on_bools)
        rules.rule(add, bitwise_or)(self.added_in_place)
        super().__init__(rules, Facts(trusting=True), fixed)
        self.facts.known.update({x: self.facts.shape(model) for x, model in models.items()})

    def _holds_carry(self, x: Variable) -> bool:
        while x not in self.carries:
            if not (earlier := bases(x) or _addends(x)):
                return False
            x = earlier[0]
        return True

    def continued(self, outputs: list[Variable]) -> list[Variable]:
        """An inner loop adds to this loop's totals, and not to zeros that are added to them."""
        loops = sum(isinstance(node.op, Scan) for node in toposort(outputs))
        for position in range(loops):
            nodes = toposort(outputs)
            loop = [node for node in nodes if isinstance(node.op, Scan)][position:][:1]
            if loop and (swaps := self._started_from_totals(loop[0], nodes, uses_in(outputs))):
                outputs = replaced(outputs, swaps)
        return outputs

    def _started_from_totals(
        self, loop: Apply, nodes: list[Apply], uses: Counter[Variable]
    ) -> dict[Variable, Variable]:
        op, inputs, sums = loop.op, list(loop.inputs), {}
        assert isinstance(op, Scan)
        inner_uses = uses_in(op.inner_outputs)
        for node in (node for node in nodes if node.op is add):
            total, term = node.inputs
            final = narrowing.inputs[0] if (narrowing := applied(term, Cast)) else term
            if final.owner is not loop or not 0 < (at := final.index) <= len(op.carries):
                continue
            if (
                uses[term] == uses[final] == 1
                and fill_value(inputs[at]) == 0
                and only_adds(op.carries[at - 1], op.updated[at - 1], inner_uses)
                and (total.dtype, self.facts.shape(total)) == (final.dtype, self.facts.shape(final))
                and self._holds_carry(total)
                and loop not in toposort([total])
            ):
                inputs[at], sums[node.outputs[0]] = total, final
        if not sums:
            return {}
        swaps = dict(zip(loop.outputs, loop.with_inputs(inputs).outputs, strict=True))
        return swaps | {x: swaps[final] for x, final in sums.items()}

    def _is_sparse(self, term: Variable) -> bool:
        """Whether it is zeros with some items added to. No part may occur twice."""
        pending, seen, shape = [term], set(), self.facts.shape(term)
        for x in pending:
            if fill_value(x) == 0:
                continue
            if x in seen or self.facts.shape(x) != shape or not (node := x.owner):
                return False
            if is_write(x) and not getattr(node.op, "adds", False):
                return False
            if not (parts := node.inputs if isinstance(node.op, Cast) else bases(x) or _addends(x)):
                return False
            seen.add(x)
            pending += parts
        return True

    @keeps_shape
    def added_in_place(self, node: Apply, facts: Facts) -> Replacement:
        """Dense terms come last, where hoisting looks for the products among them."""
        pending, terms = list(node.inputs), []
        for x in pending:
            parts = _addends(x) if len(pending) < _MOST_TERMS else []
            pending += parts
            terms += [] if parts else [x]
        if (total := next(filter(self._holds_carry, terms), None)) is None:
            return None
        terms.remove(total)
        sparse = [x for x in terms if facts.shape(x) == facts.shape(total) and self._is_sparse(x)]
        if not sparse:
            return None
        total = functools.reduce(_increased, sparse, total)
        dense = [x for x in terms if x not in sparse]
        return total + functools.reduce(add, dense) if dense else total


def _increased(total: Variable, term: Variable) -> Variable:
    """Moves `total` inside the sparse term's last op. The sums that this makes are done in turn."""
    while node := applied(term, Cast):
        term = node.inputs[0]
    if fill_value(term) == 0 or not (node := term.owner):
        return total
    inner = [total + cast(x, total.dtype) for x in bases(term)]
    if is_lazy(node):
        return node.op(node.inputs[0], *inner)
    if is_write(term):
        return node.op(inner[0], cast(node.inputs[1], total.dtype), *node.inputs[2:])
    if inner:
        return node.op(inner[0], *node.inputs[1:])
    return functools.reduce(add, [cast(x, total.dtype) for x in node.inputs], total)


def summed_in_place(
    outputs: Sequence[Variable], models: Mapping[Variable, Variable], original: Sequence[Variable]
) -> list[Variable]:
    """The outputs of a body whose added carries have the shapes of their `models`.

    The models are among the variables of the `original` body, which stays as it is.
    """
    ops = (node.op for node in toposort([*outputs, *original]))
    if not any(isinstance(op, UpdateSlice | Scatter | Scan) for op in ops):
        return list(outputs)
    sums = _Sums(models, fixed := set(ancestors(original)))
    # A term that has a mask is a variable of its own, and must stay one.
    return [
        identity.make_node(y).outputs[0] if applied(x, identity) and x not in fixed else y
        for x, y in zip(outputs, sums.continued(sums(outputs)), strict=True)
    ]
