"""Routines that carry a value along a row."""

from typing import Any

from symgrad.backends.dialect.memory import dtype_of
from symgrad.backends.dialect.primitives import float64
from symgrad.backends.dialect.source import numba_function
from symgrad.backends.dialect.value import Value


def _widened(item: Value) -> Any:
    return float64(item) if item.is_float else item


@numba_function
def recurrence(factors: Any, terms: Any, out: Any, count: Any) -> Any:
    if count > 0:
        out[0] = terms[0]
        carried = _widened(terms[0])
        for place in range(1, count):
            carried = _widened(factors[place]) * carried + _widened(terms[place])
            out[place] = dtype_of(out)(carried)
    return 0


@numba_function
def cumsum(x: Any, out: Any, count: Any) -> Any:
    if count > 0:
        out[0] = x[0]
        carried = _widened(x[0])
        for place in range(1, count):
            carried = carried + _widened(x[place])
            out[place] = dtype_of(out)(carried)
    return 0


@numba_function
def cumprod(x: Any, out: Any, count: Any) -> Any:
    if count > 0:
        carried = out[0] = x[0]
        for place in range(1, count):
            carried = out[place] = carried * x[place]
    return 0
