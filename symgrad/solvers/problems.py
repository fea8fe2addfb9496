"""What the solvers share: a user's function as a graph, its parameters, and a failure's error."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import symgrad.tensor as st
from symgrad.autodiff.gradients import gradients_for
from symgrad.autodiff.overrides import DerivativeRule
from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.errors import ConvergenceError
from symgrad.core.nulls import refuse_nulls
from symgrad.core.replacement import replaced
from symgrad.core.types import TensorType, disconnected_type, is_float
from symgrad.core.variable import Constant, Variable, Variables, toposort
from symgrad.loops.builder import frontier
from symgrad.ops.arguments import fixed_integer
from symgrad.ops.checks import Converged, if_equal
from symgrad.ops.elementwise import common_dtype
from symgrad.ops.gradient_control import disconnected_grad
from symgrad.tensor.reductions import as_float
from symgrad.transforms.custom import Custom


def traced(
    fn: Callable[..., Any], start: TensorLike, name: str
) -> tuple[Variable, Variable, Variable]:
    """The start, a placeholder for it, and `fn`'s result on that, in the wider of their dtypes."""
    if not callable(fn):
        raise TypeError(f"{name} must be a function of variables, not {fn!r:.80}")
    first = as_float(start)
    while True:
        u = TensorType(first.dtype, first.type.shape)("u")
        refuse_nulls([result := as_tensor_variable(fn(u))])
        if (dtype := common_dtype([first.dtype, as_float(result).dtype])) == first.dtype:
            return st.cast(first, dtype), u, st.cast(result, dtype)
        first = st.cast(first, dtype)


def shaped_like(result: Variable, u: Variable, subject: str, name: str) -> Variable:
    if not u.type.admits(result.type.shape):
        raise ValueError(
            f"{subject} needs {name} to have the shape of the start, {u.type.shape}, but it has "
            f"{result.type.shape}"
        )
    for axis, length in enumerate(u.type.shape):
        if None in (length, result.type.shape[axis]):
            template = f"{name} has length {{}} along axis {axis}, but the start has {{}}"
            result = if_equal(result, result.shape[axis], u.shape[axis], subject, template)
    return st.specify_shape(result, u.type.shape)


def step_limit(max_steps: int) -> int:
    if (count := fixed_integer(max_steps, "max_steps")) < 1:
        raise ValueError(f"max_steps must be positive, not {count}")
    return count


def tolerance(value: object, name: str) -> float:
    if not isinstance(value, int | float | np.number) or not 0 <= value < math.inf:  # type: ignore[operator]
        raise ValueError(f"{name} must be a number that is not negative, not {value!r}")
    return float(value)  # type: ignore[arg-type]


def scattered(model: Variable) -> Variable:
    """Numbers between 1/2 and 3/2 in the model's shape, in which no problem has a symmetry."""
    numbers = st.arange(model.size, dtype=model.dtype).reshape(model.shape)
    return 0.5 + (0.618034 * numbers + 0.3) % 1


class Problem(NamedTuple):
    """Some `results` of the `unknowns`, and of `parameters`, which are all else that they read."""

    unknowns: Variables
    parameters: Variables
    results: Variables

    @classmethod
    def of(cls, unknowns: Variables, results: Variables) -> Problem:
        inside = set(unknowns)
        for node in toposort(results, set(unknowns)):
            if not inside.isdisjoint(node.inputs):
                inside.update(node.outputs)
        outer = [x for x in frontier(results, inside.__contains__) if not isinstance(x, Constant)]
        # A loop would draw anew at each iteration, if it met the random state itself.
        held = {x: x.copy() for x in outer if getattr(x, "default_update", None) is not None}
        return cls(unknowns, [held.get(x, x) for x in outer], replaced(results, held))

    def at(self, *values: Variable) -> Variables:
        kept = {x: x for x in self.parameters}
        return replaced(self.results, kept | dict(zip(self.unknowns, values, strict=True)))

    def given(self, parameters: Sequence[Variable]) -> Problem:
        pairs = dict(zip(self.parameters, parameters, strict=True))
        return Problem(self.unknowns, list(parameters), replaced(self.results, pairs))


def free_copies(variables: Sequence[Variable]) -> Variables:
    """A placeholder for each float, so that derivatives for them are partial ones."""
    return [x.type(x.name) if is_float(x.dtype) else x for x in variables]


def pulled_back(
    y: Variable, cotangent: Variable, free: Variables, actual: dict[Variable, Variable]
) -> Variables:
    """A term for each of `free`. Then the placeholders in them are replaced."""
    found = gradients_for(
        [(y, seed := cotangent.type())], free, None, "ignore", "disconnected", "return"
    )
    return replaced(
        [disconnected_type() if x is None else x for x in found], {**actual, seed: cotangent}
    )


def with_rules(
    name: str, value: Variable, arguments: Variables, reverse: DerivativeRule,
    forward: DerivativeRule | None = None, captured: int = 0,
) -> Variable:  # fmt: skip
    """A value whose derivatives come from the rules alone, which only read the `captured` last."""
    op = Custom(name, 1, reverse, forward)
    op.is_exact, op.captured = True, captured
    return op(*arguments, disconnected_grad(value))


def checked(
    value: Variable, is_solved: Variable, shown: Variable, subject: str, template: str | None
) -> Variable:
    """An error that shows a number, or with no template NaN, unless it is solved."""
    if template is None:
        return st.where(is_solved, value, math.nan)
    faults = st.where(is_solved, -math.inf, st.cast(shown, "float64"))
    return Converged(subject, template, ConvergenceError)(value, faults)
