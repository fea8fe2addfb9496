"""The backward sweep. Zero, disconnected, undefined and not implemented stay four answers."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from symgrad.autodiff import loops
from symgrad.autodiff.infinities import Infinities
from symgrad.autodiff.masks import Mask, Masks, filled
from symgrad.autodiff.overrides import Overrides
from symgrad.autodiff.rules import WithOwnDerivatives, fitted, terms_of
from symgrad.autodiff.spectral import higher_orders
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
from symgrad.core.gc_pause import with_gc_paused
from symgrad.core.laziness import Path, is_lazy, leads_to, onward, paths_to
from symgrad.core.traversal import connections
from symgrad.core.types import disconnected_type, is_differentiable
from symgrad.core.variable import Apply, Variable, toposort
from symgrad.loops.scan import Scan
from symgrad.ops.choice import IfElse
from symgrad.ops.elementwise import Elementwise
from symgrad.ops.gradient_control import ZeroGrad
from symgrad.ops.linalg.functions import MatrixFunction
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.kink_tangents import Tangents


def reverse_rule(
    node: Apply, cotangents: list[Variable], indices: list[int], masks: Masks, overrides: Overrides
) -> list[Term]:
    """A term for each input. Those at `indices` are wanted."""
    op = node.op
    if isinstance(op, WithOwnDerivatives):
        return op.pull_back(node, cotangents, masks, overrides)
    if isinstance(op, Scan):
        inner = functools.partial(pulled_back, overrides=overrides)
        return loops.pull_back(op, node, cotangents, indices, masks, inner)
    terms = masks.through(terms_of(node, cotangents, overrides.get(op)), cotangents, node)
    if isinstance(op, MatrixFunction):
        return higher_orders.completed(op, node, cotangents[0], indices, terms, _pulled)
    return terms


def _pulled(y: Variable, seed: Variable, x: Variable, given: Collection[Variable]) -> Term:
    sweep = Sweep()
    sweep.add(y, seed)
    sweep.run({x}, given)
    return sweep.gradient(x)


def downstream(nodes: Sequence[Apply], sources: Collection[Variable]) -> set[Variable]:
    """The variables whose elements depend on those of `sources`."""
    reached = set(sources)
    for node in nodes:
        if not reached.isdisjoint(node.inputs):
            for x, row in zip(node.inputs, connections(node), strict=True):
                if x in reached:
                    reached.update(y for y, linked in zip(node.outputs, row, strict=True) if linked)
    return reached


def added(first: Term, second: Term, masks: Masks) -> Term:
    if not (isinstance(first, Variable) and isinstance(second, Variable)):
        return summed(first, second)
    masks.joined(result := first + second, [first, second])
    return result


def chosen(
    condition: Variable, sides: Sequence[Term], models: Sequence[Variable], masks: Masks
) -> Term:
    """The lazy choice between two terms, which are derivatives for the two models."""
    given = [side for side in sides if isinstance(side, Variable)]
    if not given or any(isinstance(side, Missing) for side in sides):
        return summed(*sides)
    pairs = list(zip(sides, models, strict=True))
    result = IfElse()(
        condition, *(g if isinstance(g, Variable) else zeros_for(x) for g, x in pairs)
    )
    if not masks.keys().isdisjoint(given):
        lives = [filled(masks.live(g), x) for g, x in pairs]
        masks[result] = Mask(IfElse()(condition, *lives), shields=True)
    elif len(given) == 1:
        masks[result] = Mask(condition if given[0] is sides[0] else ~condition, shields=True)
    return result


def _as_cotangent(term: Term, y: Variable) -> Variable:
    if term is None:
        return disconnected_type()
    return term if isinstance(term, Variable) else zeros_for(y)


class Sweep:
    """Keeps each variable's terms apart by the lazy choices that they arise under.

    So the gradient of a branch is computed inside a branch.
    """

    def __init__(
        self,
        overrides: Overrides | None = None,
        facts: Facts | None = None,
        masks: Masks | None = None,
    ) -> None:
        self.overrides, self.facts = overrides or Overrides(), facts or Facts()
        self.masks = Masks() if masks is None else masks
        self.terms: dict[Variable, dict[Path, Term]] = defaultdict(dict)

    def add(self, x: Variable, term: Term, path: Path = ()) -> None:
        self.terms[x][path] = added(self.terms[x].get(path), as_term(term), self.masks)

    def gradient(self, x: Variable, base: Path = ()) -> Term:
        """The sum of x's terms, given that the choices of `base` are made."""
        terms = self.terms.get(x, {})
        while deeper := [path for path in terms if len(path) > len(base) and leads_to(base, path)]:
            *parent, (condition, _) = max(deeper, key=len)
            sides = [terms.pop((*parent, (condition, side)), None) for side in (True, False)]
            self.add(x, chosen(condition, sides, [x, x], self.masks), tuple(parent))
        return terms.get(base)

    @with_gc_paused
    def run(
        self,
        wrt: Collection[Variable],
        constant: Collection[Variable] = (),
        settled: Collection[Variable] = (),
    ) -> None:
        """Carry the gradients back to `wrt`. Those of `settled` variables are complete already."""
        nodes = toposort(list(self.terms), constant)
        needed, paths = downstream(nodes, wrt), paths_to(nodes, self.terms)
        self._infinities = Infinities(nodes)
        for node in reversed(nodes):
            wanted = [x in needed and x not in settled for x in node.inputs]
            for path in paths[node] if any(wanted) else ():
                with in_gradient(node.source):
                    given = [
                        None if y in constant else self.gradient(y, path) for y in node.outputs
                    ]
                    if any(item is not None for item in given):
                        self._step(node, given, wanted, path)

    def _step(self, node: Apply, given: list[Term], wanted: list[bool], path: Path) -> None:
        # An integer result is a step function.
        given = [
            0 if isinstance(item, Variable) and not is_differentiable(y.dtype) else item
            for y, item in zip(node.outputs, given, strict=True)
        ]
        indices = []
        for index, row in enumerate(connections(node)):
            linked = [
                item for item, flag in zip(given, row, strict=True) if flag and item is not None
            ]
            missing = [item for item in linked if isinstance(item, Missing)]
            if wanted[index] and missing:
                term: Term = 0 if isinstance(node.op, ZeroGrad) else missing[0].through(node)
                self.add(node.inputs[index], term, onward(path, node, index))
            elif wanted[index] and linked:
                indices.append(index)
        if not indices:
            return
        terms = self._terms(node, given, indices)
        for index in indices:
            x, term = node.inputs[index], terms[index]
            if isinstance(term, Missing):
                term = term.through(node)
            elif isinstance(term, Variable):
                self.masks.let_nan_win(term, x, given[0], node)
                term = self.masks.passed_on(
                    term, self._infinities.spared(term, node, index, given[0])
                )
                (term,) = self.masks.through([fitted(term, node, x, self.facts)], [term], node)
            self.add(x, term, onward(path, node, index))

    def _terms(self, node: Apply, given: list[Term], indices: list[int]) -> list[Term]:
        is_zero = not any(isinstance(item, Variable) for item in given)
        if is_lazy(node) or (is_zero and isinstance(node.op, Elementwise)):
            return given * len(node.inputs)
        cotangents = list(map(_as_cotangent, given, node.outputs))
        terms = map(as_term, reverse_rule(node, cotangents, indices, self.masks, self.overrides))
        # Under zeros, the rule is asked only to learn what is undefined.
        return list(map(under_zero, terms) if is_zero else terms)


def _tangents_by_transposition(node: Apply, tangents: Tangents, facts: Facts) -> Tangents:
    """The node's gradient is linear in its cotangents, so its gradient for them is the tangent."""
    dummies = {y: placeholder_for(y) for y in node.outputs if is_differentiable(y.dtype)}
    first, second = Sweep(facts=facts), Sweep(facts=facts)
    for y, dummy in dummies.items():
        first.add(y, dummy)
    first.run(tangents, set(node.inputs))
    for x, tangent in tangents.items():
        if isinstance(term := first.gradient(x), Variable):
            second.add(term, tangent)
    second.run(dummies.values(), {*node.inputs, *node.outputs, *dummies.values()})
    return {y: t for y, x in dummies.items() if isinstance(t := second.gradient(x), Variable)}


def stable_form(outputs: Sequence[Variable], kept: Collection[Variable]) -> StableForm:
    return StableForm(outputs, kept, _tangents_by_transposition)


def pulled_back(
    seeds: Sequence[tuple[Variable, Variable]],
    wrt: Sequence[Variable],
    constant: Iterable[Variable] = (),
    settled: Iterable[Variable] = (),
    overrides: Overrides | None = None,
    masks: Masks | None = None,
) -> tuple[list[Term], StableForm]:
    """For each of `wrt`, in the stable graph: a variable, 0, a Missing, or None if disconnected."""
    constant, settled = list(constant), list(settled)
    outputs, kept = [y for y, _ in seeds], [*wrt, *constant, *settled]
    if overrides and overrides.rules:
        for node in toposort(outputs):
            if overrides.get(node.op):  # A stable form would have a rule of its own.
                kept += [*node.inputs, *node.outputs]
    form = stable_form(outputs, kept)
    sweep = Sweep(overrides, masks=masks)
    for y, (original, seed) in zip(form.outputs, seeds, strict=True):
        with in_gradient(original.source):
            sweep.add(y, seed)
    sweep.run(*({form.final[x] for x in group} for group in (wrt, constant, settled)))
    return [sweep.gradient(form.final[x]) for x in wrt], form
