"""Routines that carry a value along a row."""

from typing import Any

from symgrad.backends.dialect.source import numba_function


@numba_function
def recurrence(factors: Any, terms: Any, out: Any, count: Any) -> Any:
    if count > 0:
        carried = terms[0]
        out[0] = carried
        for place in range(1, count):
            carried = factors[place] * carried + terms[place]
            out[place] = carried
    return 0
