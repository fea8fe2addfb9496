"""Calls a user's derivative rule on other variables than it was written for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeGuard

from symgrad.autodiff.overrides import DerivativeRule
from symgrad.core.critical_sections import setting
from symgrad.core.nulls import gradient_dtype
from symgrad.core.replacement import replaced
from symgrad.core.types import TensorType
from symgrad.core.variable import Constant, Variable, Variables, serials
from symgrad.loops.builder import frontier
from symgrad.loops.vectorization import batched
from symgrad.ops.views import length, spread

_is_looking = ContextVar("is_looking", default=False)


def is_array(term: object) -> TypeGuard[Variable]:
    return isinstance(term, Variable) and isinstance(term.type, TensorType)


def listed(terms: Any) -> Any:
    return [terms] if isinstance(terms, Variable) else terms


def changed(terms: Any, change: Callable[[list[Variable]], Sequence[Variable]]) -> Any:
    """What a rule gave, with its arrays changed. What is wrong with it is left to be found."""
    if not isinstance(terms := listed(terms), list | tuple):
        return terms
    results = iter(change([*filter(is_array, terms)]))
    return [next(results) if is_array(x) else x for x in terms]


def following(
    rule: DerivativeRule, captured: Sequence[Variable], inputs: Variables, *groups: Any
) -> Any:
    """The rule, on what has taken the place of the variables that it closes over."""
    count = len(inputs) - len(captured)
    terms = rule(inputs[:count], *([groups[0][:count]] if len(groups) == 1 else groups))
    given = {x: x for group in (inputs, *groups) for x in group if x is not None}
    return changed(
        terms, partial(replaced, replace=given | dict(zip(captured, inputs[count:], strict=True)))
    )


def _by_rows(
    rule: DerivativeRule, flags: list[bool], groups: Sequence[Any], own: Sequence[list[bool]]
) -> Any:
    """The rule for each row, where the variables with a flag in `own` have a batch axis."""
    pairs = [[*zip(group, marks, strict=True)] for group, marks in zip(groups, own, strict=True)]
    rows = {
        x: TensorType(x.dtype, x.type.shape[1:])()
        for group in pairs
        for x, flag in group
        if flag and is_array(x)
    }
    terms = rule(*([rows.get(x, x) for x in group] for group in groups))
    size, whole = length(groups[0][flags.index(True)], 0), {row: x for x, row in rows.items()}
    return changed(
        terms, lambda arrays: [spread(*pair, size) for pair in batched(arrays, whole, size)]
    )


def reverse_by_rows(rule: DerivativeRule, flags: list[bool], *groups: Variables) -> Any:
    terms = _by_rows(rule, flags, groups, [flags, *[[True] * len(groups[1])] * 2])
    return [
        x.sum(0) if is_array(x) and not flag else x for x, flag in zip(terms, flags, strict=False)
    ]


def forward_by_rows(rule: DerivativeRule, flags: list[bool], *groups: Any) -> Any:
    return _by_rows(rule, flags, groups, [flags, flags])


def placeholders(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> list[Variables]:
    """For the inputs, the outputs, the outputs' gradients and the inputs' tangents."""
    values = [[x.type() for x in group] for group in (inputs, outputs)]
    return values + [
        [TensorType(gradient_dtype(x), x.type.shape)() for x in group]
        for group in (outputs, inputs)
    ]


def captured_by(
    rules: Sequence[DerivativeRule | None], inputs: Sequence[Variable], outputs: Sequence[Variable]
) -> list[Variable]:
    """What a reverse and a forward rule close over, found by calling them on placeholders.

    A rule that fails here fails again when it is needed. One that a rule uses is not looked into.
    """
    if _is_looking.get():
        return []
    start, terms = next(serials), list[object]()
    xs, ys, gs, ts = groups = placeholders(inputs, outputs)
    for rule, arguments in zip(rules, [(xs, ys, gs), (xs, ts)], strict=True):
        with suppress(Exception), setting(_is_looking, True):
            terms += listed(rule(*map(list, arguments))) if rule else []
    own = {x for group in groups for x in group}
    outer = frontier(
        [*filter(is_array, terms)],
        lambda x: x in own or (x.owner is not None and x.owner.serial > start),
    )
    return [x for x in outer if is_array(x) and not isinstance(x, Constant)]
