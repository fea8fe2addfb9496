"""The forward sweep. An op needs no rule of its own for it: its gradient rule is transposed."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from symgrad.autodiff import loops
from symgrad.autodiff.infinities import Infinities
from symgrad.autodiff.masks import Masks
from symgrad.autodiff.overrides import DerivativeRule, Overrides
from symgrad.autodiff.reverse import Sweep, added, chosen, reverse_rule, stable_form
from symgrad.autodiff.rules import WithOwnDerivatives, checked_terms
from symgrad.autodiff.stable import StableForm
from symgrad.autodiff.terms import (
    Missing,
    Term,
    as_term,
    in_gradient,
    placeholder_for,
    summed,
    under_zero,
    zeros_for,
)
from symgrad.core.nulls import gradient_dtype
from symgrad.core.traversal import connections
from symgrad.core.types import is_differentiable
from symgrad.core.variable import Apply, Variable, toposort
from symgrad.loops.scan import Scan
from symgrad.ops.arithmetic import identity, isnan, magnitude, where
from symgrad.ops.choice import IfElse
from symgrad.ops.elementwise import Elementwise, cast
from symgrad.ops.gradient_control import ZeroGrad
from symgrad.ops.views import broadcast_like
from symgrad.rewrites.facts import Facts


def by_users_rule(
    rule: DerivativeRule, subject: str, node: Apply, tangents: list[Term], masks: Masks
) -> list[Term] | None:
    """What a rule in the form of `R_op` gives for the node's first inputs, if it is implemented."""
    points = [item if isinstance(item, Variable) else None for item in tangents]
    terms, outputs = rule(node.inputs[: len(points)], points), node.outputs
    if terms is NotImplemented:
        return None
    if isinstance(terms, list | tuple) and len(terms) == len(outputs):
        terms = [
            zeros_for(y) if term is None else term for y, term in zip(outputs, terms, strict=True)
        ]
    checked = list(map(as_term, checked_terms(terms, outputs, subject, "output")))
    return masks.through(checked, [x for x in tangents if isinstance(x, Variable)], node)


def transposed(node: Apply, tangents: list[Term], masks: Masks, facts: Facts) -> list[Term]:
    """The gradient rule is linear in its cotangents, so its gradient for them is the tangent."""
    dummies = [placeholder_for(y) for y in node.outputs]
    indices = [index for index, item in enumerate(tangents) if item is not None]
    terms = reverse_rule(node, dummies, indices, Masks(), Overrides())
    results: list[Term] = [None] * len(dummies)
    sweep, pattern = Sweep(facts=facts, masks=masks), connections(node)
    for index in indices:
        term, tangent = as_term(terms[index]), tangents[index]
        term = term if isinstance(tangent, Variable) else under_zero(term)
        if isinstance(term, Variable) and isinstance(tangent, Variable):
            sweep.add(term, masks.passed_on(tangent, cast(tangent, gradient_dtype(term))))
            term = 0
        results = [
            summed(item, term if flag else None)
            for item, flag in zip(results, pattern[index], strict=True)
        ]
    sweep.run(set(dummies), {*node.inputs, *node.outputs, *dummies})
    return [
        summed(item, sweep.gradient(dummy)) for item, dummy in zip(results, dummies, strict=True)
    ]


def _forward_rule(node: Apply, tangents: list[Term], masks: Masks, facts: Facts) -> list[Term]:
    """A term for each output. A tangent is a variable, 0 or None."""
    if isinstance(op := node.op, WithOwnDerivatives):
        return op.push_forward(node, tangents, masks, facts)
    if isinstance(op, Scan):
        return loops.push_forward(op, node, tangents, masks, pushed_forward)
    if isinstance(op, IfElse):
        return [chosen(node.inputs[0], tangents[1:], node.inputs[1:], masks)]
    if any(isinstance(item, Variable) for item in tangents):
        terms = by_users_rule(op.R_op, f"R_op of {op}", node, tangents, masks)
        if terms is not None:
            return terms
    return transposed(node, tangents, masks, facts)


def _elementwise(node: Apply, tangents: list[Term], masks: Masks, infinities: Infinities) -> Term:
    total: Term = 0
    (y,) = node.outputs
    for index, tangent in enumerate(tangents):
        if isinstance(tangent, Variable):
            seed = identity.make_node(cast(tangent, gradient_dtype(y))).outputs[0]
            terms = node.op.L_op(node.inputs, node.outputs, [masks.passed_on(tangent, seed)])
            term = as_term(masks.through([terms[index]], [seed], node)[0])
            if isinstance(term, Variable):
                if node.op is magnitude:  # Its rule gives 0 at 0, which must not hide a NaN.
                    term = masks.passed_on(term, where(isnan(seed), seed, term))
                masks.let_nan_win(term, node.inputs[index], seed, node)
                term = masks.passed_on(term, infinities.spared(term, node, index, seed, True))
            total = added(total, term, masks)
    if not isinstance(total, Variable) or len(tangents) == 1:
        return total
    return masks.passed_on(total, broadcast_like(total, y))


def _step(
    node: Apply, given: list[Term], masks: Masks, facts: Facts, infinities: Infinities
) -> list[Term]:
    pattern = connections(node)
    given = [item if any(row) else None for item, row in zip(given, pattern, strict=True)]
    usable: list[Term] = [None if isinstance(item, Missing) else item for item in given]
    results: list[Term] = [None] * len(node.outputs)
    if isinstance(node.op, Elementwise):
        results = [_elementwise(node, usable, masks, infinities)]
    elif any(item is not None for item in usable):
        results = _forward_rule(node, usable, masks, facts)
    for y in node.outputs:
        linked = [item for item, row in zip(given, pattern, strict=True) if row[y.index]]
        missing: list[Term] = [item for item in linked if isinstance(item, Missing)]
        term = functools.reduce(summed, missing, results[y.index])
        if all(item is None for item in linked):
            term = None
        elif isinstance(term, Missing):
            term = 0 if isinstance(node.op, ZeroGrad) else term.through(node)
        elif isinstance(term, Variable):
            term = masks.passed_on(term, cast(term, y.dtype)) if is_differentiable(y.dtype) else 0
        results[y.index] = term
    return results


def pushed_forward(
    outputs: Sequence[Variable],
    seeds: Sequence[tuple[Variable, Term]],
    masks: Masks,
    constant: Sequence[Variable] = (),
) -> tuple[list[Term], StableForm]:
    """The tangent of each output, in the stable graph. None flows into a `constant` variable."""
    form, facts = stable_form(outputs, [*(x for x, _ in seeds), *constant]), Facts()
    tangents: dict[Variable, Term] = {}
    for x, seed in seeds:
        tangents[form.final[x]] = added(tangents.get(form.final[x]), as_term(seed), masks)
    infinities = Infinities(nodes := toposort(form.outputs, {form.final[x] for x in constant}))
    for node in nodes:
        given = [tangents.get(x) for x in node.inputs]
        if any(item is not None for item in given):
            with in_gradient(node.source):
                terms = _step(node, given, masks, facts, infinities)
                for y, term in zip(node.outputs, terms, strict=True):
                    tangents[y] = added(tangents.get(y), term, masks)
    return [tangents.get(y) for y in form.outputs], form
