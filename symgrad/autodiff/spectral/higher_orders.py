"""The derivatives of a matrix function that divided differences do not give, such as the third.

They come from the factorisation's own rule, so they are NaN at a tie.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TypeAlias

import numpy as np

from symgrad.autodiff.terms import Term
from symgrad.core.variable import Apply, Variable
from symgrad.ops.arithmetic import identity, where
from symgrad.ops.linalg.functions import HIGHEST_ORDER, MatrixFunction
from symgrad.ops.linalg.matrices import flip
from symgrad.ops.linalg.ties import has_tie
from symgrad.ops.views import BroadcastTo, length, lengths, sum_like

# The gradient of y for x, from a seed for y. It stops at the given variables.
Pull: TypeAlias = Callable[[Variable, Variable, Variable, Collection[Variable]], Term]


def _through_factors(op: MatrixFunction, node: Apply, g: Variable, index: int, pull: Pull) -> Term:
    batch = lengths(node.outputs[0])[: g.ndim - 2 if op.slots else g.ndim]

    def spread(x: Variable, rank: int) -> Variable:
        """A variable of its own, with the whole batch."""
        core = [length(x, axis) for axis in range(-rank, 0)]
        return identity.make_node(BroadcastTo()(x, *batch, *core)).outputs[0]

    inputs = list(node.inputs)
    for at in {0, index, *range(1, 1 + op.order)}:
        inputs[at] = spread(inputs[at], op.core_ranks[at])
    a, parameters = inputs[0], inputs[1 + op.order :]
    # The function's own slot is the first to be contracted, and then each derivative's.
    pairs = zip(op.slots or [op.own_slot], [g, *inputs[1 : 1 + op.order]], strict=True)
    seeds = [seed for slot, seed in sorted(pairs, key=lambda pair: pair[0] == op.own_slot)]
    if op.symmetric and op.slots:
        seeds = [(seed + flip(seed)) / 2 for seed in seeds]
    y, given = op.as_written(a, parameters), {*inputs, g}
    for seed, x in zip(seeds, [*[a] * (len(seeds) - 1), inputs[index]], strict=True):
        if not isinstance(term := pull(y, seed, x, given), Variable):
            return 0
        y = term
    if index:  # Which of two equal eigenvalues has which parameter is a free choice.
        y = where(has_tie(op.factors(a)[0]), np.nan, y)
    return sum_like(y, node.inputs[index])


def completed(
    op: MatrixFunction, node: Apply, g: Variable, indices: list[int], terms: list[Term], pull: Pull
) -> list[Term]:
    """The terms of the op's own rule, with those at `indices` that it leaves out."""
    for index in indices:
        is_parameter = index > op.order
        if (is_parameter and op.core_ranks[index]) or (not index and op.order == HIGHEST_ORDER):
            terms[index] = _through_factors(op, node, g, index, pull)
    return terms
