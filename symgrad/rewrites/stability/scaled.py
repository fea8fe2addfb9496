"""Arithmetic on values whose magnitude is held as a logarithm, so that it cannot overflow."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from symgrad.core.variable import Constant, Variable
from symgrad.ops.arithmetic import (
    add,
    divide,
    equal,
    isfinite,
    log,
    maximum,
    multiply,
    subtract,
    where,
)
from symgrad.ops.elementwise import applied
from symgrad.ops.log_domain import exponent_shift, finite_sign, log_abs, weighted_exp
from symgrad.ops.reductions import total
from symgrad.ops.softmax import LogSumExp
from symgrad.ops.transcendental import logaddexp
from symgrad.ops.views import fill_value, with_axes


class Scaled(NamedTuple):
    """weight * exp(exponent + offset). Parts may be absent, and broadcast to the value's shape.

    The weight carries the signs, zeros and NaN of ordinary factors. The exponent holds the
    arguments of `exp`, which may be huge and are exact. The offset holds computed logarithms, such
    as log(2), which would be rounded away if they were added to an exponent of 1e9.
    """

    weight: Variable | None = None
    exponent: Variable | None = None
    offset: Variable | None = None
    has_sum: bool = False

    @property
    def parts(self) -> list[Variable]:
        return [part for part in self[:3] if isinstance(part, Variable)]

    def mapped(self, function: Callable[[Variable], Variable]) -> Scaled:
        parts = (self.weight, self.exponent, self.offset)
        weight, exponent, offset = (None if part is None else function(part) for part in parts)
        return Scaled(weight, exponent, offset, self.has_sum)

    def logarithm(self) -> Variable:
        """NaN where the weight is negative."""
        return _sum_of(
            self.exponent, self.offset, None if self.weight is None else log(self.weight)
        )

    def log_magnitude(self) -> Variable:
        size = None if self.weight is None else log_abs(self.weight)
        return _sum_of(self.exponent, self.offset, size)

    def with_sign_as_weight(self) -> Scaled:
        """Signs can be multiplied without overflow. At a weight of 0 the derivative is lost."""
        if self.weight is None or applied(self.weight, finite_sign):
            return self
        offset = _sum_of(self.offset, log_abs(self.weight))
        return self._replace(weight=finite_sign(self.weight), offset=offset)

    def log_scale(self, shift: Variable | None) -> Variable:
        """exponent + offset - shift, in the order that rounds least."""
        return _sum_of(_difference(self.exponent, shift), self.offset)

    def shifted(self, shift: Variable | None) -> Variable:
        """The value over exp(shift)."""
        return weighted_exp(1 if self.weight is None else self.weight, self.log_scale(shift))

    def times(self, other: Scaled) -> Scaled:
        return Scaled(
            _joined(multiply, self.weight, other.weight),
            _joined(add, self.exponent, other.exponent),
            _joined(add, self.offset, other.offset),
            self.has_sum or other.has_sum,
        )

    def over(self, other: Scaled) -> Scaled:
        above = 1 if self.weight is None else self.weight
        return Scaled(
            self.weight if other.weight is None else divide(above, other.weight),
            _difference(self.exponent, other.exponent),
            _difference(self.offset, other.offset),
            self.has_sum or other.has_sum,
        )


def number(value: float, dtype: str) -> Variable:
    return Constant.of(np.array(value, dtype))


def _joined(
    op: Callable[[Variable, Variable], Variable], x: Variable | None, y: Variable | None
) -> Variable | None:
    return y if x is None else x if y is None else op(x, y)


def _difference(x: Variable | None, y: Variable | None) -> Variable | None:
    return x if y is None else -y if x is None else subtract(x, y)


def _sum_of(*terms: Variable | None) -> Variable:
    return functools.reduce(add, [term for term in terms if term is not None])


def log_of_power(exponent: Variable, logarithm: Variable) -> Variable:
    """exponent * logarithm, given that anything to the power 0 is 1."""
    if fill_value(exponent):
        return exponent * logarithm
    return exponent * where(equal(exponent, 0) & ~isfinite(logarithm), 0, logarithm)


def sum_of(terms: Sequence[Scaled], axes: tuple[int, ...], by_logs: bool, exact: bool) -> Scaled:
    """The sum of two terms, or of one over some axes.

    With `by_logs`, terms without weights are added by logaddexp, whose derivatives do not cancel.
    With `exact`, the result's exponent is not rounded, as it will be compared with others.
    """

    def log_sum(logs: list[Variable]) -> Variable:
        return LogSumExp(axes)(*logs) if axes else logaddexp(*logs)

    by_logs = by_logs and all(term.weight is None for term in terms)
    exponents = [term.exponent for term in terms if term.exponent is not None]
    # Offsets decide between terms whose exponents are equal, so they must not be rounded into them.
    have_ties = len(exponents) == len(terms) and any(term.offset is not None for term in terms)
    if by_logs and not (exponents and (exact or have_ties)):
        result = log_sum([term.log_scale(None) for term in terms])
        return Scaled(None, result, None, True) if exponents else Scaled(None, None, result, True)
    sizes = [term.log_magnitude() for term in terms]
    # Unlike the maximum, LogSumExp allows an empty axis.
    shift = exponent_shift(log_sum(sizes) if axes else maximum(*sizes))
    aligned = with_axes(shift, axes) if axes else shift
    if by_logs:
        return Scaled(None, shift, log_sum([term.log_scale(aligned) for term in terms]), True)
    values = [term.shifted(aligned) for term in terms]
    weight = total(values[0], axes) if axes else add(*values)
    return Scaled(weight, shift, None, True) if exponents else Scaled(weight, None, shift, True)
