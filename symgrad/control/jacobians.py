"""Whole matrices of derivatives, as one backward sweep over a batch of unit directions."""

from __future__ import annotations

import math
from typing import Any

from symgrad.autodiff.gradients import grad, gradients_for
from symgrad.autodiff.results import mirroring, variables_of
from symgrad.control.batching import batched
from symgrad.control.batching_rules import spread
from symgrad.core.nulls import gradient_dtype
from symgrad.core.types import TensorType
from symgrad.core.variable import Variable
from symgrad.ops.arithmetic import equal, identity
from symgrad.ops.elementwise import cast
from symgrad.ops.views import Reshape, lengths, positions, with_axes


def jacobian(
    expression: Variable,
    wrt: Any,
    consider_constant: Any = None,
    disconnected_inputs: str = "raise",
) -> Any:
    """For each of `wrt`, the derivative of every item of the expression, whose axes come first."""
    if not isinstance(expression, Variable):
        raise TypeError(f"the expression must be a variable, not {expression!r:.80}")
    if not expression.ndim:
        return grad(expression, wrt, consider_constant, disconnected_inputs)
    shape, dtype = lengths(expression), gradient_dtype(expression)
    size = math.prod(shape[1:], start=shape[0])
    direction = TensorType(dtype, expression.type.shape)()
    # A unit direction selects one item: an infinite slope of another must not reach its row.
    policies = consider_constant, disconnected_inputs
    rows = gradients_for(
        [(expression, direction)], variables_of(wrt, "wrt"), *policies, marked=True
    )
    units = cast(equal(with_axes(positions(size), [1]), positions(size)), dtype)
    results = []
    for row, pair in zip(
        rows, batched(rows, {direction: Reshape()(units, size, *shape)}, size), strict=True
    ):
        matrix = spread(*pair, size)
        results.append(
            identity(matrix if len(shape) == 1 else Reshape()(matrix, *shape, *lengths(matrix)[1:]))
        )
        results[-1].recalled = row.recalled - {direction}
    return mirroring(wrt, results)


def hessian(
    cost: Variable, wrt: Any, consider_constant: Any = None, disconnected_inputs: str = "raise"
) -> Any:
    """For each of `wrt`, the second derivatives of a scalar cost with respect to it alone."""
    variables = variables_of(wrt, "wrt")
    first = grad(cost, variables, consider_constant, disconnected_inputs)
    pairs = zip(first, variables, strict=True)
    return mirroring(wrt, [jacobian(*pair, consider_constant, "ignore") for pair in pairs])
