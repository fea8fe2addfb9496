"""Takes the masks of derivatives into a loop, from one iteration to the next, and out again."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from symgrad.autodiff.masks import Mask, Masks, filled
from symgrad.autodiff.terms import Term
from symgrad.core.laziness import is_lazy
from symgrad.core.variable import Variable
from symgrad.loops.builder import MASK, LoopBuilder, Results
from symgrad.loops.scan import Scan
from symgrad.ops.arithmetic import bitwise_or, where
from symgrad.ops.elementwise import Cast, applied, cast
from symgrad.ops.gathering import Scatter
from symgrad.ops.slicing import UpdateSlice
from symgrad.ops.views import filled_like

_MOST_TERMS = 64


class LoopMasks:
    """`inner` has the masks in the body of the loop being built, which is the derivative of `op`.

    A loop that no selection reaches gets none. Those that nothing reads are dropped before it runs.
    """

    def __init__(self, builder: LoopBuilder, op: Scan, outer: Masks, given: Sequence[Term]) -> None:
        self.builder, self.outer, self.inner = builder, outer, Masks()
        masks = [outer[x] for x in given if isinstance(x, Variable) and x in outer]
        self._is_needed = bool(masks) or op.selects
        self._shields = any(mask.shields for mask in masks) or _has_choice(op)
        self._carries: dict[Variable, Variable] = {}
        self.stacked: dict[Variable, Variable] = {}

    def carry(self, given: Term, zeros: Variable) -> Variable:
        """A derivative that starts as `given`, or if that is no array, as deselected zeros."""
        initial = given if isinstance(given, Variable) else zeros
        carry = self.builder.carry(initial)
        if self._is_needed:
            self._carries[carry] = self.builder.carry(filled(self.outer.live(given), initial), MASK)
            self.inner[carry] = Mask(self._carries[carry], self._shields)
        return carry

    def entered(self, given: Variable, stand_in: Callable[[Variable], Variable]) -> Variable:
        """What stands in the body for a derivative from outside, by `stand_in(array)`."""
        inner = stand_in(given)
        if given in self.outer:
            mask = self.outer[given]
            self.inner[inner] = mask._replace(live=stand_in(filled(mask.live, given)))
        return inner

    def update(self, carry: Variable, term: Term) -> None:
        self.builder.updated[carry] = term if isinstance(term, Variable) else filled_like(0, carry)
        if carry in self._carries:
            self.builder.updated[self._carries[carry]] = filled(self.inner.live(term), carry)

    def total(self, term: Variable, model: Variable) -> Variable:
        """A carry that sums a term. It is float64, so that a long sum stays accurate."""
        carry = self.builder.carry(filled_like(0, model, "float64"))
        self.builder.updated[carry] = carry + term
        if term in self.inner:
            count = self._carries[carry] = self.builder.carry(filled_like(0, model, "int64"), MASK)
            self.builder.updated[count] = count + _counted(self.inner[term].live)
        return carry

    def stack(self, term: Variable) -> None:
        """Asks for the history of a term's mask, which is then among `stacked`."""
        if term in self.inner:
            self.stacked[term] = filled(self.inner[term].live, term)

    def final(self, results: Results, carry: Variable) -> Variable:
        if carry in self._carries:
            live = cast(results.finals[self._carries[carry]], "bool")
            self.outer[results.finals[carry]] = Mask(live, self._shields)
        return results.finals[carry]

    def history(self, results: Results, term: Variable) -> Variable:
        if term in self.stacked:
            live = results.histories[self.stacked[term]]
            self.outer[results.histories[term]] = Mask(live, self._shields)
        return results.histories[term]


def _has_choice(op: Scan) -> bool:
    return any(
        node.op is where or is_lazy(node) or (isinstance(node.op, Scan) and _has_choice(node.op))
        for node in op.nodes
    )


def _counted(live: Variable) -> Variable:
    """A mask as a sum of increments, which can leave the loop as those of the derivative do."""
    pending, terms = [live], []
    for item in pending:
        if (either := applied(item, bitwise_or)) and len(pending) < _MOST_TERMS:
            pending += either.inputs
        elif (counts := applied(item, Cast)) and applied(counts.inputs[0], Scatter):
            terms.append(counts.inputs[0])
        elif update := applied(item, UpdateSlice):
            arrays = [cast(x, "int32") for x in update.inputs[:2]]
            terms.append(update.op(*arrays, *update.inputs[2:]))
        else:
            terms.append(cast(item, "int32"))
    return sum(terms[1:], terms[0])
