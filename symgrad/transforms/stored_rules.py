"""A custom rule as a graph, which is the form that a file can hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from symgrad.autodiff.rules import checked_terms
from symgrad.autodiff.terms import Term, zeros_for
from symgrad.core.nulls import grad_not_implemented
from symgrad.core.replacement import replaced
from symgrad.core.traversal import graph_inputs
from symgrad.core.variable import Apply, Constant, Variable, Variables
from symgrad.ops.primitive import InnerGraph
from symgrad.transforms.custom import Custom
from symgrad.transforms.rule_calls import changed, is_array, listed, placeholders


class StoredRules(Custom):
    """`inner` stand for its arguments, its outputs, their gradients and the arguments' tangents.

    `terms` and `tangents` are what the two rules make of those, or empty where there is no rule.
    """

    captured: int
    hides_all: bool
    is_exact: bool
    inner: tuple[Variable, ...]
    terms: tuple[Variable, ...]
    tangents: tuple[Variable, ...]
    stored_name = "group_with_rules"

    def __init__(self, name: str, count: int, **fields: Any) -> None:
        super().__init__(name, count)
        vars(self).update(fields)
        self.reverse = self._reverse if self.terms else None
        self.forward = self._forward if self.tangents else None

    @classmethod
    def stored_fields(cls) -> list[str]:
        return "name count captured hides_all is_exact inner terms tangents".split()

    @property
    def inner_graph(self) -> InnerGraph:
        return InnerGraph(self.inner, [*self.terms, *self.tangents])

    def accepts(self, *inputs: Variable) -> bool:
        return (
            0 < self.count <= len(inputs) - self.captured
            and len(self.inner) == 2 * len(inputs)
            and all(type(x) is Variable and x.owner is None for x in self.inner)
            and all(
                (x.dtype, x.ndim) == (y.dtype, y.ndim)
                for x, y in zip(inputs, self.inner, strict=False)
            )
        )

    def _given(self, results: Sequence[Variable], pairs: Any) -> Any:
        return changed(list(results), lambda arrays: replaced(arrays, dict(pairs)))

    def _reverse(self, inputs: Variables, outputs: Variables, cotangents: Variables) -> Any:
        filled = [
            g if is_array(g) else zeros_for(y) for g, y in zip(cotangents, outputs, strict=True)
        ]
        return self._given(self.terms, zip(self.inner, [*inputs, *outputs, *filled], strict=False))

    def _forward(self, inputs: Variables, points: list[Variable | None]) -> Any:
        filled = [t if is_array(t) else zeros_for(x) for t, x in zip(points, inputs, strict=True)]
        own = [*self.inner[: len(inputs)], *self.inner[-len(inputs) :]]
        return self._given(self.tangents, zip(own, [*inputs, *filled], strict=True))


def _variables(terms: object, models: Variables, subject: str) -> tuple[Variable, ...]:
    found: list[Term] = checked_terms(terms, models, subject, "variable")
    return tuple(
        x if isinstance(x, Variable) else zeros_for(y) for x, y in zip(found, models, strict=True)
    )


def stored_rules(op: Custom, node: Apply, is_cut: bool) -> StoredRules:
    """A rule that uses its own function has no end. One that `is_cut` is left unimplemented."""
    xs, ys, gs, ts = groups = placeholders(node.inputs[: -op.count], node.outputs)
    own = xs[: len(xs) - op.captured]
    terms: tuple[Variable, ...] = ()
    tangents: tuple[Variable, ...] = ()
    if is_cut:
        reason = "its rule uses the function itself, so a file holds only three derivatives"
        terms = tuple(grad_not_implemented(op, at, x, reason) for at, x in enumerate(own))
    elif op.reverse:
        terms = _variables(op.reverse(list(xs), list(ys), list(gs)), own, f"the L_op of {op}")
    if op.forward and not is_cut:
        given = zip(listed(op.forward(list(xs), list(ts))), ys, strict=True)
        tangents = _variables(
            [zeros_for(y) if t is None else t for t, y in given], ys, f"the R_op of {op}"
        )
    inner = tuple(x for group in groups for x in group)
    for root in graph_inputs([*terms, *tangents]):
        if is_array(root) and not isinstance(root, Constant) and root not in inner:
            raise ValueError(
                f"cannot save {op}: its rule reads {root}, which it did not read when the function "
                f"was applied. Pass that as an argument\n  at {node.source}"
            )
    flags = {"captured": op.captured, "hides_all": op.hides_all, "is_exact": op.is_exact}
    return StoredRules(op.name, op.count, inner=inner, terms=terms, tangents=tangents, **flags)
