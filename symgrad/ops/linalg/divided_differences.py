"""The derivatives of f(A) in the basis of A's eigenvectors: the formulas of Daleckii and Krein.

With f[x, y] = (f(x) - f(y)) / (x - y) and f[x, y, z] = (f[x, y] - f[y, z]) / (x - z),

    Df[E][i, j]     = f[x_i, x_j] E[i, j]
    D²f[E, H][i, j] = the sum over k of f[x_i, x_k, x_j] (E[i, k] H[k, j] + H[i, k] E[k, j]).

Where points meet, these quotients become derivatives of f.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from symgrad.core.variable import Variable
from symgrad.ops.arithmetic import absolute, equal, isfinite, logical_or, minimum, where
from symgrad.ops.elementwise import cast
from symgrad.ops.linalg.matrices import as_column, as_row, flip
from symgrad.ops.linalg.ties import any_of, are_tied, gaps

# Error bounds suppose that each op is within an ulp, and some are only within four.
_MARGIN = 4


class Jet(NamedTuple):
    """f and its derivatives at some points, and bounds on their rounding errors."""

    points: Variable
    derivatives: list[Variable]
    errors: list[Variable]


def _sums(x: Variable) -> Variable:
    return as_column(x) + as_row(x)


def _quotient(rise: Variable, gap: Variable, error: Variable, estimate: Variable) -> Variable:
    """rise / gap, or an estimate from derivatives if the rounding of `rise` can explain the rest.

    The size of the gap alone cannot decide: log needs the quotient between 1e-10 and 2e-10.
    """
    is_explained = absolute(estimate * gap - rise) <= _MARGIN * error
    return where(is_explained | equal(gap, 0), estimate, rise / gap)


def _first_differences(jet: Jet) -> tuple[Variable, Variable]:
    """f[x_i, x_j], and a bound on its error."""
    (value, slope, curvature), gap = jet.derivatives[:3], gaps(jet.points)
    # The trapezoidal rule for the mean of f', with the first term of Euler and Maclaurin.
    correction = gap * gaps(curvature) / 12
    correction = where(isfinite(correction), correction, 0)
    estimate, error = _sums(slope) / 2 - correction, _sums(jet.errors[0])
    table = _quotient(gaps(value), gap, error, estimate)
    of_estimate = absolute(correction) + _sums(jet.errors[1])
    of_quotient = where(equal(gap, 0), np.inf, error / absolute(gap))
    is_estimate = equal(table, estimate)
    return table, where(is_estimate, minimum(of_estimate, of_quotient), of_quotient)


def first_derivative(jet: Jet, e: Variable) -> Variable:
    return cast(_first_differences(jet)[0], e.dtype) * e


def second_derivative(jet: Jet, e: Variable, h: Variable) -> Variable:
    """For symmetric directions. Matrix products make the sum over k, so no array has three axes."""
    (_, slope, curvature), gap = jet.derivatives[:3], gaps(jet.points)
    first, error = _first_differences(jet)
    confluent = _quotient(  # f[x_i, x_i, x_j]
        as_column(slope) - first,
        gap,
        as_column(jet.errors[1]) + error,
        (2 * as_column(curvature) + as_row(curvature)) / 6,
    )

    def summed(table: Variable, e: Variable, h: Variable) -> Variable:
        table = cast(table, e.dtype)
        return (table * e) @ h + (table * h) @ e

    rise, limit = summed(first, e, h), summed(confluent, e, h)
    error = summed(error + float(np.finfo(e.dtype).eps) * absolute(first), absolute(e), absolute(h))
    estimate = (limit + flip(limit)) / 2
    return _quotient(rise - flip(rise), cast(gap, e.dtype), error + flip(error), estimate)


def splits_a_tie(jet: Jet, values: Variable, order: int) -> Variable:
    """Whether f, or a derivative up to this order, jumps between points that are tied.

    `values` are the sorted eigenvalues or singular values, which say what rounding is.
    """
    gap = gaps(jet.points)
    jumps = [
        absolute(gaps(item)) > _MARGIN * _sums(error) + 2 * absolute(gap) * _sums(absolute(slope))
        for item, error, slope in zip(
            jet.derivatives[: order + 1], jet.errors, jet.derivatives[1:], strict=False
        )
    ]
    return any_of(are_tied(gap, values) & functools.reduce(logical_or, jumps), -2, -1)
