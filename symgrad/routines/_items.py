"""Passes over consecutive floats."""

import numpy as np

from symgrad.dialect.machine import vector_bytes
from symgrad.dialect.maths.arithmetic import isfinite
from symgrad.dialect.memory import Pointer, load, store
from symgrad.dialect.source import numba_function
from symgrad.dialect.value import Operand


def lanes_of(items: Pointer) -> int:
    return vector_bytes() // np.dtype(items.dtype).itemsize


@numba_function
def copy(source: Pointer, target: Pointer, count: int) -> int:
    lanes = lanes_of(source)
    for at in range(0, count & -lanes, lanes):
        store(target, at, lanes, load(source, at, lanes))
    for at in range(count & -lanes, count):
        target[at] = source[at]
    return 0


@numba_function
def fill(target: Pointer, count: int, value: Operand) -> int:
    for at in range(count):
        target[at] = value
    return 0


@numba_function
def are_finite(items: Pointer, count: int) -> bool:
    others = 0
    for at in range(count):
        if not isfinite(items[at]):
            others += 1
    return others == 0
