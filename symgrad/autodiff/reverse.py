"""The backward sweep. Zero, disconnected, undefined and not implemented stay four answers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from symgrad.autodiff.rules import connections, fitted, keeping_zeros, terms_of
from symgrad.autodiff.stable import Boundary
from symgrad.core.errors import GradNotImplementedError
from symgrad.core.nulls import gradient_dtype, is_disconnected, is_null, null_like
from symgrad.core.source_line import SourceLine, inheriting
from symgrad.core.types import NullType, disconnected_type, is_float
from symgrad.core.variable import Apply, Variable, toposort
from symgrad.ops.elementwise import Elementwise
from symgrad.ops.gradient_control import ZeroGrad
from symgrad.ops.views import filled_like
from symgrad.rewrites.facts import Facts

_LONGEST_PATH = 12


@dataclass(frozen=True, eq=False)
class Missing:
    """A gradient that does not exist. `node` is the next on the way to the rule that said so."""

    kind: NullType
    node: Apply | None = None
    onward: Missing | None = None

    def path(self) -> list[Apply]:
        nodes, step = [], self
        while step is not None:
            if step.node and not isinstance(step.node.op, Boundary):
                nodes.append(step.node)
            step = step.onward  # type: ignore[assignment]
        return nodes

    def as_variable(self, x: Variable) -> Variable:
        if not (nodes := self.path()):
            return null_like(x, self.kind.why_null, self.kind.error)
        steps = [str(node.op) for node in nodes]
        if len(steps) > _LONGEST_PATH:
            steps[_LONGEST_PATH // 2 : -_LONGEST_PATH // 2] = ["..."]
        lines = [
            f"cannot differentiate with respect to {x}: {self.kind.why_null}",
            f"  path: {' -> '.join([str(x), *steps])}",
            f"  at {nodes[-1].source}",
            f"  To go on, leave {x} out of wrt, or wrap that argument in disconnected_grad.",
        ]
        return null_like(x, "\n".join(lines), self.kind.error)


def zeros_for(variable: Variable) -> Variable:
    return filled_like(0, variable, gradient_dtype(variable))


def in_gradient(line: SourceLine) -> Any:
    return inheriting(line._replace(in_gradient=True))


def downstream(nodes: Sequence[Apply], sources: Collection[Variable]) -> set[Variable]:
    """The variables whose elements depend on those of `sources`."""
    reached = set(sources)
    for node in nodes:
        if not reached.isdisjoint(node.inputs):
            for x, row in zip(node.inputs, connections(node), strict=True):
                if x in reached:
                    reached.update(y for y, linked in zip(node.outputs, row, strict=True) if linked)
    return reached


class Sweep:
    """`gradients` holds a variable, the number 0 or a Missing, and nothing where disconnected.

    A `marked` gradient comes from a selection. Its zeros must stay zeros, whatever they multiply.
    """

    def __init__(self, overrides: Mapping[Any, Callable[..., Any]] | None = None) -> None:
        # A public function that builds one op names it as `op`.
        self.overrides = {getattr(key, "op", key): rule for key, rule in (overrides or {}).items()}
        self.gradients: dict[Variable, Any] = {}
        self.marked: set[Variable] = set()
        self.facts = Facts()

    def add(self, x: Variable, term: Any) -> None:
        if isinstance(term, Variable) and isinstance(term.type, NullType):
            term = Missing(term.type)
        elif isinstance(term, Variable) and is_disconnected(term):
            return
        before = self.gradients.get(x, 0)
        if isinstance(before, Missing):
            is_softer = before.kind.error is GradNotImplementedError and isinstance(term, Missing)
            self.gradients[x] = term if is_softer else before
        elif isinstance(before, int) or isinstance(term, Missing):
            self.gradients[x] = term
        elif not isinstance(term, int):
            self.gradients[x] = before + term

    def run(
        self,
        wrt: Collection[Variable],
        constant: Collection[Variable] = (),
        settled: Collection[Variable] = (),
    ) -> None:
        """Carry the gradients back to `wrt`. Those of `settled` variables are complete already."""
        nodes = toposort(list(self.gradients), constant)
        needed = downstream(nodes, wrt)
        for node in reversed(nodes):
            wanted = [x in needed and x not in settled for x in node.inputs]
            given = [None if y in constant else self.gradients.get(y) for y in node.outputs]
            if any(wanted) and any(item is not None for item in given):
                with in_gradient(node.source):
                    self._step(node, given, wanted)

    def _step(self, node: Apply, given: list[Any], wanted: list[bool]) -> None:
        # An integer result is a step function.
        given = [
            0 if isinstance(item, Variable) and not is_float(y.dtype) else item
            for y, item in zip(node.outputs, given, strict=True)
        ]
        open_places = []
        for place, row in enumerate(connections(node)):
            linked = [
                item for item, flag in zip(given, row, strict=True) if flag and item is not None
            ]
            missing = [item for item in linked if isinstance(item, Missing)]
            if wanted[place] and missing:
                term: Any = Missing(missing[0].kind, node, missing[0])
                self.add(node.inputs[place], 0 if isinstance(node.op, ZeroGrad) else term)
            elif wanted[place] and linked:
                open_places.append(place)
        if not open_places:
            return
        terms = self._terms(node, given, open_places)
        is_marked = getattr(node.op, "selects", False) or not self.marked.isdisjoint(node.outputs)
        for place in open_places:
            x, term = node.inputs[place], terms[place]
            if isinstance(term, Variable) and isinstance(term.type, NullType):
                term = Missing(term.type, node)
            elif isinstance(term, Variable) and not is_disconnected(term):
                term = fitted(term, node, x, self.facts)
                if is_marked:
                    self.marked.add(x)
            self.add(x, term)

    def _terms(self, node: Apply, given: list[Any], places: list[int]) -> list[Any]:
        seeds = [item for item in given if isinstance(item, Variable)]
        if not seeds and isinstance(node.op, Elementwise):
            return [0] * len(node.inputs)
        cotangents = [
            disconnected_type() if item is None else item if item in seeds else zeros_for(y)
            for y, item in zip(node.outputs, given, strict=True)
        ]
        is_marked = not self.marked.isdisjoint(node.outputs)
        override = self.overrides.get(node.op)
        if not override and hasattr(node.op, "sweep_inside"):
            terms = node.op.sweep_inside(node, cotangents, places, is_marked, self.overrides)
        else:
            terms = terms_of(node, cotangents, override)
        if not seeds:
            # The rule was asked only to learn what is undefined: no rule is needed to give zero.
            return [term if _survives_zero(term) else 0 for term in terms]
        return keeping_zeros(terms, seeds, node) if is_marked else terms


def _survives_zero(term: Any) -> bool:
    if isinstance(term, int):
        return False
    return is_disconnected(term) or (
        is_null(term) and term.type.error is not GradNotImplementedError
    )
