"""The names that generated source may use."""

from __future__ import annotations

import math
import operator
import re
from collections import Counter
from typing import Any

from symgrad.dialect import memory, primitives, scattered
from symgrad.dialect.bodies import with_traced_bodies
from symgrad.dialect.maths.arithmetic import minimum
from symgrad.dialect.outlining import outlined
from symgrad.dialect.primitives import Dtype, across_lanes, lane_numbers, where
from symgrad.dialect.source import SCALAR_FUNCTIONS, Compiled
from symgrad.dialect.value import Value, splat

_MOST_INLINED = 12  # With more copies of a long function, a call costs less than their compiling.


def first_where(mask: Value, values: Value) -> Value:
    """The value in the first lane that the mask holds."""
    if not values.lanes:
        return values
    return values[across_lanes(minimum, where(mask, lane_numbers(values.lanes), 64))]


_MEMORY = "pointer address_of on_stack call reverse prefetch load masked_load store masked_store"
_SCATTERED = "spaced_load strided_load strided_store gather scatter"
_PRIMITIVES = "where lane_numbers first_lanes any_lane across_lanes reinterpret"

VOCABULARY: dict[str, Any] = {
    **{name: getattr(memory, name) for name in _MEMORY.split()},
    **{name: getattr(scattered, name) for name in _SCATTERED.split()},
    **{name: getattr(primitives, name) for name in _PRIMITIVES.split()},
    **{name: item for name, item in vars(primitives).items() if isinstance(item, Dtype)},
    "divide": operator.truediv,
    "first_where": first_where,
    "splat": splat,
    "inf": math.inf,
    "nan": math.nan,
}


def defined(source: str) -> Compiled:
    """The function `kernel` of generated source."""
    calls = Counter(re.findall(r"(\w+)\(", source))
    frequent = {
        name: outlined(function)
        for name, function in SCALAR_FUNCTIONS.items()
        if calls[name] > _MOST_INLINED
    }
    scope = {"__name__": "generated", **VOCABULARY, **SCALAR_FUNCTIONS, **frequent}
    return Compiled(with_traced_bodies(source, scope), may_inline=False)
