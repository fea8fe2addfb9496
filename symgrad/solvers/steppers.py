"""One step of an ODE, with an estimate of its error."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import symgrad.tensor as st
from symgrad.autodiff.gradients import Rop
from symgrad.core.variable import Variable
from symgrad.solvers.problems import Problem
from symgrad.solvers.roots import by_division, linearised

# Dormand and Prince's pair of orders 5 and 4. Its last stage is at the result.
_NODES = 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1
_WEIGHTS = (
    [1 / 5],
    [3 / 40, 9 / 40],
    [44 / 45, -56 / 15, 32 / 9],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
)
_ERRORS = 71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40

# Hairer and Wanner's Rodas, an L-stable Rosenbrock pair of orders 4 and 3.
_GAMMA = 0.25
_STIFF_NODES = 0, 0.386, 0.21, 0.63, 1, 1
_DRIFTS = 0.25, -0.1043, 0.1035, -0.0362, 0, 0
_FIFTH = 1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950
_POINTS = (
    (),
    (1.544,),
    (0.9466785280815826, 0.2557011698983284),
    (3.314825187068521, 2.896124015972201, 0.9986419139977817),
    _FIFTH,
    (*_FIFTH, 1),
)
_COUPLINGS = (
    (),
    (-5.6688,),
    (-2.430093356833875, -0.2063599157091915),
    (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
    (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160),
    (8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136,
     -6.058818238834054),
)  # fmt: skip


def _sum(weights: Sequence[float], terms: Sequence[Variable]) -> Variable:
    return functools.reduce(operator.add, (w * x for w, x in zip(weights, terms, strict=True) if w))


def _runge_kutta(field: Problem, h: Variable) -> list[Variable]:
    (t, y), slopes = field.unknowns, field.results[:1]
    for node, weights in zip(_NODES, _WEIGHTS, strict=True):
        point = y + h * _sum(weights, slopes)
        slopes += field.at(t + node * h, point)
    return [point, h * _sum(_ERRORS, slopes)]


def _rosenbrock(field: Problem, h: Variable) -> list[Variable]:
    """Its stages are slopes, and not increments, so that a step of length 0 divides by nothing."""
    (t, y), (slope,) = field.unknowns, field.results
    matrix, solve = linearised(slope, y)
    matrix = (1 if solve is by_division else st.eye(y.size, dtype=y.dtype)) - _GAMMA * h * matrix
    drift = Rop(slope, t, st.ones_like(t), "ignore", "none")
    stages: list[Variable] = []
    for node, rate, weights, couplings in zip(
        _STIFF_NODES, _DRIFTS, _POINTS, _COUPLINGS, strict=True
    ):
        point = y + h * _sum(weights, stages) if stages else y
        given = field.at(t + node * h, point)[0] + _sum(couplings, stages) if stages else slope
        given = given + rate * h * drift if rate and drift is not None else given
        stages.append(solve(matrix, _GAMMA * given, False))
    return [point + h * stages[-1], h * stages[-1]]


class Stepper(NamedTuple):
    step: Callable[[Problem, Variable], list[Variable]]  # Gives the next state, and its error.
    order: int  # The power of the step's length that the error goes with.

    def of(self, field: Problem) -> Problem:
        """From a time, a state and a step's length."""
        h = field.unknowns[0].type("h")
        return Problem.of([*field.unknowns, h], self.step(field, h))


STEPPERS = {"nonstiff": Stepper(_runge_kutta, 5), "stiff": Stepper(_rosenbrock, 4)}
