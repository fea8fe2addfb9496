"""Calls one op's gradient rule, and checks and completes what it returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from symgrad.autodiff.masks import Masks
from symgrad.autodiff.overrides import Overrides
from symgrad.core.conversion import as_tensor_variable
from symgrad.core.nulls import gradient_dtype, is_disconnected, is_null
from symgrad.core.op import Op
from symgrad.core.types import is_differentiable
from symgrad.core.variable import Apply, Variable
from symgrad.ops.elementwise import Elementwise, cast
from symgrad.ops.primitive import Primitive
from symgrad.ops.views import fill_value, sum_like
from symgrad.rewrites.facts import Facts


class WithOwnDerivatives(Primitive):
    """An op whose derivatives need more of the sweeps than `L_op` and `R_op` are given."""

    def pull_back(
        self, node: Apply, cotangents: list[Variable], masks: Masks, overrides: Overrides
    ) -> list[Any]:
        """A term for each input."""
        raise NotImplementedError

    def push_forward(
        self, node: Apply, tangents: list[Any], masks: Masks, facts: Facts
    ) -> list[Any]:
        """A term for each output."""
        raise NotImplementedError


def rule_name(op: Op) -> str:
    return "grad" if type(op).L_op is Op.L_op else "L_op"


def terms_of(
    node: Apply, cotangents: list[Variable], override: Callable[..., Any] | None = None
) -> list[Any]:
    """For each input: a variable, which may be null or disconnected, or the number 0."""
    terms = (override or node.op.L_op)(list(node.inputs), list(node.outputs), cotangents)
    if isinstance(node.op, Primitive) and not override:
        return list(terms)
    subject = f"{'the L_op override' if override else rule_name(node.op)} of {node.op}"
    return checked_terms(terms, node.inputs, subject, "input")


def checked_terms(terms: Any, models: Sequence[Variable], subject: str, noun: str) -> list[Any]:
    """What a user's rule gave for each of the models."""
    terms = [terms] if isinstance(terms, Variable) else terms
    if not isinstance(terms, list | tuple) or len(terms) != len(models):
        count = len(terms) if isinstance(terms, list | tuple) else repr(terms)
        raise ValueError(
            f"{subject} must return {len(models)} terms, one for each {noun}, but returned {count}"
        )
    return [
        _checked_term(term, model, f"{subject} gave, for {noun} {index} ({model}),")
        for index, (term, model) in enumerate(zip(terms, models, strict=True))
    ]


def _checked_term(term: Any, model: Variable, subject: str) -> Any:
    if term is None:
        raise TypeError(f"{subject} None: return disconnected_type(), grad_undefined(...) or zeros")
    term = as_tensor_variable(term)
    if is_disconnected(term) or is_null(term):
        return term
    if not model.type.admits(term.type.shape):
        raise ValueError(
            f"{subject} a term of rank {term.ndim} and shape {term.type.shape}, "
            f"but it must have rank {model.ndim} and shape {model.type.shape}"
        )
    if fill_value(term) == 0:
        return 0
    if not is_differentiable(term.dtype):
        raise TypeError(f"{subject} a term of dtype {term.dtype}, but a derivative is a float")
    return term


def fitted(term: Variable, node: Apply, x: Variable, facts: Facts) -> Variable:
    """A term in the shape and dtype of the input's gradient."""
    may_broadcast = isinstance(node.op, Elementwise) and len(node.inputs) > 1
    if may_broadcast and facts.shape(node.outputs[0]) != facts.shape(x):
        term = sum_like(term, x)
    return cast(term, gradient_dtype(x))
