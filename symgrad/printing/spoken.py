"""An op that only stands for a word, in a copy of a graph that is printed and never run."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from symgrad.core.nulls import is_disconnected
from symgrad.core.origins import PublicCall
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.types import disconnected_type, is_float
from symgrad.core.variable import Apply, Constant, Variable, Variables
from symgrad.ops.labels import unlabelled
from symgrad.ops.operands import ARRAY
from symgrad.ops.primitive import BatchResult, Primitive
from symgrad.ops.views import lengths
from symgrad.printing.forms import Call, Form

# From the operands, the results and their gradients, to a term for each operand. Where it gives
# None, the term is an `Lop`.
Rule: TypeAlias = Callable[[Variables, Variables, Variables], Sequence[Variable | None]]
_BOUNDS = "stop", "step"  # They have defaults, but nobody writes their names.


class Unspeakable(Exception):
    """A derivative has no rule in words, so the graph that computes it must be shown."""


def unspeakable(*_: object) -> NoReturn:
    raise Unspeakable


class Spoken(Primitive):
    """Takes `count` operands, which `form` writes it from, and then its results' lengths."""

    stored_name = None
    operands = ARRAY, ...
    folds = is_native = False
    axis_labels = unlabelled
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(
        self, name: str, form: Callable[..., Form], rule: Rule | None = None, detail: Any = None
    ) -> None:
        self.name, self.form, self.rule, self.detail = name, form, rule, detail

    def applied(self, operands: Sequence[Variable], models: Sequence[Variable]) -> Variables:
        """Results that have the types and shapes of the models."""
        self.count, self.types = len(operands), [model.type for model in models]
        return self.make_node(*operands, *(n for model in models for n in lengths(model))).outputs

    @property
    def differentiable_inputs(self) -> int:  # type: ignore[override]
        return self.count

    def __str__(self) -> str:
        return self.name

    def dtypes(self, *_: Variable) -> list[str]:
        return [kind.dtype for kind in self.types]

    def shapes(self, shapes: Shapes, *inputs: Variable) -> list[Shape]:
        given = iter(shapes.lengths(inputs[self.count :]))
        return [tuple(next(given) for _ in kind.shape) for kind in self.types]

    compute = unspeakable

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        """A word in a loop over the rows of a Jacobian would read worse than the real graph."""
        return super().batch(inputs, flags, size) if self.name == "scan" else unspeakable()

    def R_op(self, inputs: Variables, eval_points: list[Any]) -> Sequence[Any]:
        """Having this method keeps a Jacobian in reverse mode."""
        return NotImplemented

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Variables:
        operands = inputs[: self.count]
        terms = self.rule(operands, outputs, output_grads) if self.rule else [None] * self.count
        return [
            term if term is not None
            else disconnected_type() if not is_float(inputs[place].dtype)
            else pulled_back(operands, place, outputs, output_grads)
            for place, term in enumerate(terms)
        ] + [disconnected_type() for _ in inputs[self.count :]]  # fmt: skip


def pulled_back(operands: Variables, place: int, outputs: Variables, seeds: Variables) -> Variable:
    pairs = [pair for pair in zip(outputs, seeds, strict=True) if not is_disconnected(pair[1])]
    x = operands[place]
    others = [item for item in operands if item is not x and item.owner and is_float(item.dtype)]

    def form(x: Form, *forms: Form) -> Form:
        results, given, held = (
            forms[: len(pairs)],
            forms[len(pairs) : 2 * len(pairs)],
            forms[2 * len(pairs) :],
        )
        arguments = [results[0], x, given[0]] if len(pairs) == 1 else [[*results], x, [*given]]
        return Call("Lop", arguments, {"consider_constant": [*held]} if held else {})

    # Its text means the same only if x and the others are each one variable throughout.
    named = [0, *range(1 + 2 * len(pairs), 1 + 2 * len(pairs) + len(others))]
    every = [x, *(y for y, _ in pairs), *(g for _, g in pairs), *others]
    return Spoken("Lop", form, unspeakable, named).applied(every, [x])[0]


def is_derivative(variable: Variable) -> bool:
    """Whether `grad`, one of its kin, or a gradient rule made it."""
    if variable.origin and variable.origin.call.reading.is_derivative:
        return True
    return variable.owner is not None and variable.owner.source.in_gradient


def bound_arguments(call: PublicCall) -> inspect.BoundArguments:
    return inspect.signature(call.function).bind(*call.arguments, **call.keywords)


def call_form(call: PublicCall) -> Call:
    """Settings are keywords, and those that have their default values are left out."""
    bound, arguments, keywords = bound_arguments(call), list[Form](), {}
    for name, value in bound.arguments.items():
        parameter = bound.signature.parameters[name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            arguments += map(_as_form, value)
        elif parameter.default is parameter.empty or (
            name in _BOUNDS and len(call.arguments) > len(arguments)
        ):
            arguments.append(_as_form(value))
        elif repr(value) != repr(parameter.default):
            keywords[name] = _as_form(value)
    return Call(call.function.__name__, arguments, keywords)


def _as_form(value: Any) -> Form:
    if isinstance(value, list | tuple):
        return type(value)(map(_as_form, value))
    if isinstance(value, type | np.dtype):
        return np.dtype(value).name
    if (
        isinstance(value, Variable | Apply | str | int | float | np.generic | None)
        or value is Ellipsis
    ):
        return value
    return Constant.of(value) if hasattr(value, "__array__") else repr(value)
