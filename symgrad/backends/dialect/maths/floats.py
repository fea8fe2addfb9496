"""The anatomy of a float, and the tools that the other modules share."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.backends.dialect.primitives import any_lane, branch, c_function, intrinsic, where
from symgrad.backends.dialect.value import Value


def fraction_bits(x: Value) -> int:
    return np.finfo(x.dtype).nmant


def copysign(magnitude: Any, source: Value) -> Value:
    return intrinsic("copysign", magnitude, source)


def patch_rare(is_rare: Value, usual: Value, name: str, *operands: Value) -> Value:
    """`usual`, with the C library's answer in the lanes where it does not hold."""
    return branch(
        any_lane(is_rare), lambda: where(is_rare, c_function(name, *operands), usual), lambda: usual
    )
