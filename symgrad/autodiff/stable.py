"""A graph is differentiated in its stable form, and the result uses the user's variables."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence

from symgrad.autodiff.spectral.tracking import with_matrix_functions
from symgrad.core.replacement import replaced
from symgrad.core.source_line import inheriting
from symgrad.core.traversal import ancestors
from symgrad.core.variable import Apply, Constant, Variable, toposort
from symgrad.loops.scan import Scan
from symgrad.ops.arithmetic import divide_or_zero
from symgrad.ops.elementwise import applied
from symgrad.ops.gradient_control import DisconnectedGrad, GradientMark
from symgrad.pipeline import DIFFERENTIABLE
from symgrad.rewrites.engine import Rewriter
from symgrad.rewrites.kink_tangents import KinkFacts, Pushforward


class Boundary(GradientMark):
    """Hides a variable from rules and from merging, so that its own gradient can be told."""

    __eq__, __hash__ = object.__eq__, object.__hash__
    stored_name = None

    def grad(self, inputs: list[Variable], output_grads: list[Variable]) -> list[Variable]:
        return output_grads


def _hiding_loops(outputs: Sequence[Variable]) -> set[Variable]:
    """The results of `disconnected_grad` behind which lies a loop that nothing else reads.

    A solver's iterations are such. To stabilise them would take long, and change no derivative.
    """
    nodes = toposort(outputs)
    barriers = {node.outputs[0] for node in nodes if isinstance(node.op, DisconnectedGrad)}
    if not barriers:
        return barriers
    seen, found = set(toposort(outputs, barriers)), set[Variable]()
    for node in nodes:
        if node not in seen and (isinstance(node.op, Scan) or not found.isdisjoint(node.inputs)):
            found.update(node.outputs)
    return found & barriers


class StableForm(Rewriter):
    """`final` maps the user's variables into the stable graph. No rule crosses `kept` ones.

    The rules for kinks need `pushforward`, which comes from the sweeps that import this module.
    """

    def __init__(
        self, outputs: Sequence[Variable], kept: Collection[Variable], pushforward: Pushforward
    ) -> None:
        super().__init__(DIFFERENTIABLE)
        self.facts = KinkFacts(pushforward, self.final, kept)
        self.kept = {item for item in kept if item.owner or isinstance(item, Constant)}
        hidden = _hiding_loops([*outputs, *kept]) - self.kept
        self.final.update({x: x for x in hidden})
        self.originals = list(ancestors([*outputs, *kept], hidden))
        self.written = list(outputs)
        stable = self([*outputs, *kept])
        if copies := with_matrix_functions(stable, [self.final[x] for x in kept], self.facts):
            self.final = {x: copies.get(y, y) for x, y in self.final.items()}
        self.outputs = [self.final[y] for y in outputs]

    def settle(self, variable: Variable, result: Variable) -> None:
        if variable in self.kept:
            with inheriting(variable.source):
                result = Boundary()(result)
            result.name = variable.name
            self.final[result] = result
        super().settle(variable, result)

    def _settle_node(self, node: Apply, key: Hashable, results: Sequence[Variable]) -> None:
        super()._settle_node(node, key, results)
        if not self.kept.isdisjoint(node.outputs):  # An equal node is another variable.
            del self._common[key]

    def _common_root(self, root: Variable) -> Variable:
        return root if root in self.kept else super()._common_root(root)

    def _with_limits(self) -> set[Variable]:
        """Those that have other values in the stable graph, where a quotient takes its limit."""
        found = {x for x in self.originals if applied(x, divide_or_zero)}
        found = {x for x in found if not applied(self.final[x], divide_or_zero)}
        for node in toposort(self.originals) if found else ():
            if not found.isdisjoint(node.inputs):
                found.update(node.outputs)
        return found

    def restored(self, results: Sequence[Variable]) -> list[Variable]:
        """So that a derivative can itself be differentiated at any of the user's variables."""
        known = set(self.originals)
        others = self.kept | self._with_limits()
        back = {self.final[item]: item for item in self.originals if item not in others}
        for item in self.kept:
            back[self.final[item]] = item
            if boundary := self.final[item].owner:
                back.setdefault(boundary.inputs[0], item)
        back = {copy: item for copy, item in back.items() if copy not in known}
        return replaced(results, back) if back else list(results)
