"""Takes the masks of derivatives into a loop, from one iteration to the next, and out again."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from symgrad.autodiff.loop_sums import summed_in_place
from symgrad.autodiff.masks import Mask, Masks, filled
from symgrad.autodiff.terms import Term, zeros_for
from symgrad.core.laziness import is_lazy
from symgrad.core.variable import Variable
from symgrad.loops.builder import MASK, LoopBuilder, Results
from symgrad.loops.scan import Scan
from symgrad.ops.arithmetic import where
from symgrad.ops.views import filled_like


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
        self._original = [*op.inner_inputs, *op.inner_outputs]
        self._models: dict[Variable, Variable] = {}  # For each carry, the input of op's body.
        self._stacked: dict[Variable, list[Variable]] = {}  # A term, and its mask if it has one.

    def carry(self, given: Term, x: Variable, outer: Variable) -> Variable:
        """A derivative for the body's x, which starts as `given`, or else as deselected zeros."""
        initial = given if isinstance(given, Variable) else zeros_for(outer)
        self._models[carry := self.builder.carry(initial)] = x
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

    def total(self, term: Variable, x: Variable, outer: Variable) -> Variable:
        """A carry that sums a term for x. It is float64, so that a long sum stays accurate."""
        self._models[carry := self.builder.carry(filled_like(0, outer, "float64"))] = x
        self.builder.updated[carry] = carry + term
        if term in self.inner:
            live = self._carries[carry] = self.builder.carry(filled(False, outer), MASK)
            self.builder.updated[live] = live + self.inner[term].live
        return carry

    def stack(self, term: Variable) -> None:
        """Asks for the history of a term, and of its mask."""
        masks = [filled(self.inner[term].live, term)] if term in self.inner else []
        self._stacked[term] = [term, *masks]

    def finished(self) -> list[Variable]:
        """Makes the sums in the body sparse where they can be, and returns what is stacked."""
        updated = self.builder.updated
        models = self._models | {live: self._models[x] for x, live in self._carries.items()}
        outputs = [*updated.values(), *(x for group in self._stacked.values() for x in group)]
        new = dict(zip(outputs, summed_in_place(outputs, models, self._original), strict=True))
        updated.update({carry: new[x] for carry, x in updated.items()})
        self._stacked = {term: [new[x] for x in group] for term, group in self._stacked.items()}
        return [x for group in self._stacked.values() for x in group]

    def final(self, results: Results, carry: Variable) -> Variable:
        if carry in self._carries:
            live = results.finals[self._carries[carry]]
            self.outer[results.finals[carry]] = Mask(live, self._shields)
        return results.finals[carry]

    def history(self, results: Results, term: Variable) -> Variable:
        history, *lives = (results.histories[x] for x in self._stacked[term])
        if lives:
            self.outer[history] = Mask(lives[0], self._shields)
        return history


def _has_choice(op: Scan) -> bool:
    return any(
        node.op is where or is_lazy(node) or (isinstance(node.op, Scan) and _has_choice(node.op))
        for node in op.nodes
    )
