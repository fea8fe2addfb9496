"""Routines that carry a value along a row."""

from symgrad.dialect.maths.arithmetic import add, multiply
from symgrad.dialect.memory import Pointer, narrowed
from symgrad.dialect.primitives import widened
from symgrad.ir.routines import DeviceArray, Needs, routine
from symgrad.routines._library import ArrayLibrary


@routine(lambda dtype, count: Needs(8 * count))
def recurrence(factors: Pointer, terms: Pointer, out: Pointer, count: int) -> int:
    if count > 0:
        out[0], carried = terms[0], widened(terms[0])
        for at in range(1, count):
            carried = add(multiply(widened(factors[at]), carried), widened(terms[at]))
            out[at] = narrowed(carried, out)
    return 0


@routine(lambda dtype, count: Needs(4 * count))
def cumsum(x: Pointer, out: Pointer, count: int) -> int:
    if count > 0:
        out[0], carried = x[0], widened(x[0])
        for at in range(1, count):
            carried = add(carried, widened(x[at]))
            out[at] = narrowed(carried, out)
    return 0


@routine(lambda dtype, count: Needs(4 * count))
def cumprod(x: Pointer, out: Pointer, count: int) -> int:
    if count > 0:
        carried = out[0] = x[0]
        for at in range(1, count):
            carried = out[at] = multiply(carried, x[at])
    return 0


def cumsum_by_library(library: ArrayLibrary, x: DeviceArray) -> list[DeviceArray]:
    """In 64 bits. Storing the result rounds it, or wraps it."""
    return [library.xp.cumsum(x, dtype=f"{x.dtype.kind}8") if x.size else x]
