"""The derivatives of a matrix function that divided differences do not give, such as the third.

They come from the factorisation's own rule, so they are NaN at a tie.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.autodiff.reverse import Sweep, reverse_rule
from symgrad.core.variable import Apply, Variable
from symgrad.ops.arithmetic import identity, where
from symgrad.ops.linalg.functions import HIGHEST_ORDER, MatrixFunction
from symgrad.ops.linalg.matrices import flip
from symgrad.ops.linalg.ties import has_tie
from symgrad.ops.views import BroadcastTo, length, lengths, sum_like


def _pulled(y: Any, seed: Variable, x: Variable, given: set[Variable]) -> Any:
    if not isinstance(y, Variable):
        return y
    sweep = Sweep()
    sweep.add(y, seed)
    sweep.run({x}, given)
    return sweep.gradient(x)


def _through_factors(op: MatrixFunction, node: Apply, g: Variable, place: int) -> Any:
    batch = lengths(node.outputs[0])[: g.ndim - 2 if op.slots else g.ndim]

    def spread(x: Variable, rank: int) -> Variable:
        """A variable of its own, with the whole batch."""
        core = [length(x, axis) for axis in range(-rank, 0)]
        return identity.make_node(BroadcastTo()(x, *batch, *core)).outputs[0]

    inputs = list(node.inputs)
    for at in {0, place, *range(1, 1 + op.order)}:
        inputs[at] = spread(inputs[at], op.core_ranks[at])
    a, parameters = inputs[0], inputs[1 + op.order :]
    # The function's own slot is the first to be contracted, and then each derivative's.
    pairs = zip(op.slots or [op.own_slot], [g, *inputs[1 : 1 + op.order]], strict=True)
    seeds = [seed for slot, seed in sorted(pairs, key=lambda pair: pair[0] == op.own_slot)]
    if op.symmetric and op.slots:
        seeds = [(seed + flip(seed)) / 2 for seed in seeds]
    y, given = op.as_written(a, parameters), {*inputs, g}
    for seed in seeds[:-1]:
        y = _pulled(y, seed, a, given)
    term = _pulled(y, seeds[-1], inputs[place], given)
    if not isinstance(term, Variable):
        return 0
    if place:  # Which of two equal eigenvalues has which parameter is a free choice.
        term = where(has_tie(op.factors(a)[0]), np.nan, term)
    return sum_like(term, node.inputs[place])


@reverse_rule.register(MatrixFunction)
def _reverse(
    op: MatrixFunction, node: Apply, cotangents: list[Variable], places: list[int], *others: Any
) -> list[Any]:
    terms = reverse_rule.dispatch(object)(op, node, cotangents, places, *others)
    for place in places:
        is_parameter = place > op.order
        if (is_parameter and op.core_ranks[place]) or (not place and op.order == HIGHEST_ORDER):
            terms[place] = _through_factors(op, node, cotangents[0], place)
    return terms
