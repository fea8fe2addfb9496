"""A traced function's loops and branches do what Python's do."""

import ctypes

import pytest

from symgrad.backends.cpu.runtime import loader, machine_code
from symgrad.dialect.runtime_functions import RuntimeFunction


def digest(start, stop, step):
    total = 0
    for item in range(start, stop, step):
        if item > 2 and not (item == 5 or item == 7):
            total = 3 * total + item
        elif item == -4:
            return -total
    for item in range(3, -1, -1):
        total = 2 * total + item
    while total > 1000:
        total -= 999
    return total


@pytest.mark.parametrize("bounds", [(0, 9, 1), (9, 0, -2), (4, 4, 1), (0, 9, -1), (8, -9, -3)])
def test_control_flow(bounds):
    source = RuntimeFunction(digest, may_inline=True).to_llvm(["int64"] * 3)
    address = loader.load(machine_code.object_code(source))
    assert ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)(address)(*bounds) == digest(*bounds)
