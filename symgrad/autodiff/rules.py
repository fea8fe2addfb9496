"""Calls one op's gradient rule, and checks and completes what it returns."""

from __future__ import annotations

from collections.abc import Sequence

from symgrad.autodiff.masks import Masks
from symgrad.autodiff.overrides import DerivativeRule, Overrides
from symgrad.autodiff.terms import Term
from symgrad.core.conversion import TensorLike, as_tensor_variable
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
    ) -> list[Term]:
        """A term for each input."""
        raise NotImplementedError

    def push_forward(
        self, node: Apply, tangents: list[Term], masks: Masks, facts: Facts
    ) -> list[Term]:
        """A term for each output."""
        raise NotImplementedError


def terms_of(
    node: Apply, cotangents: list[Variable], override: DerivativeRule | None = None
) -> list[Term]:
    """For each input: a variable, which may be null or disconnected, or the number 0."""
    op, arguments = node.op, (list(node.inputs), list(node.outputs), cotangents)
    if isinstance(op, Primitive) and not override:
        return list(op.L_op(*arguments))
    name = "the L_op override" if override else "grad" if type(op).L_op is Op.L_op else "L_op"
    return checked_terms((override or op.L_op)(*arguments), node.inputs, f"{name} of {op}", "input")


def checked_terms(terms: object, models: Sequence[Variable], subject: str, noun: str) -> list[Term]:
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


def _checked_term(term: TensorLike | None, model: Variable, subject: str) -> Term:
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
