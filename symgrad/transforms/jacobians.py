"""Whole matrices of derivatives, as one backward sweep over a batch of unit directions."""

from __future__ import annotations

import math

from symgrad.autodiff.gradients import grad, gradients_for
from symgrad.autodiff.masks import Mask, Masks
from symgrad.autodiff.results import Mirrored, Variables, mirroring, variables_of
from symgrad.core.nulls import gradient_dtype
from symgrad.core.types import TensorType
from symgrad.core.variable import Variable
from symgrad.loops.vectorization import batched
from symgrad.ops.arithmetic import identity
from symgrad.ops.diagonals import Eye
from symgrad.ops.elementwise import cast
from symgrad.ops.views import Reshape, lengths, spread
from symgrad.pipeline import tidied


def jacobian(
    expression: Variable,
    wrt: Mirrored,
    consider_constant: Variables | None = None,
    disconnected_inputs: str = "raise",
) -> Mirrored:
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
    masks = Masks({direction: Mask(cast(direction, "bool"))})
    seeds, variables = [(expression, direction)], variables_of(wrt, "wrt")
    rows = [
        row for row in gradients_for(seeds, variables, *policies, masks=masks) if row is not None
    ]
    units = Eye(dtype)(size, size, 0)
    units = units if len(shape) == 1 else Reshape()(units, size, *shape)
    matrices = [spread(*pair, size) for pair in batched(rows, {direction: units}, size)]
    if len(shape) > 1:
        matrices = [Reshape()(matrix, *shape, *lengths(matrix)[1:]) for matrix in matrices]
    results = [identity(matrix) for matrix in tidied(matrices, [expression])]
    for result, row in zip(results, rows, strict=True):
        result.recalled = row.recalled - {direction}
    return mirroring(wrt, results)


def hessian(
    cost: Variable,
    wrt: Mirrored,
    consider_constant: Variables | None = None,
    disconnected_inputs: str = "raise",
) -> Mirrored:
    """For each of `wrt`, the second derivatives of a scalar cost with respect to it alone."""
    variables = variables_of(wrt, "wrt")
    first = grad(cost, variables, consider_constant, disconnected_inputs)
    pairs = zip(first, variables, strict=True)
    return mirroring(wrt, [jacobian(*pair, consider_constant, "ignore") for pair in pairs])
