"""Converts between an order of rows and LAPACK's form of it, a list of exchanges."""

from symgrad.dialect.memory import Pointer
from symgrad.ir.routines import Needs, routine


@routine(lambda dtype, count: Needs(16 * count))
def order_from_swaps(swaps: Pointer, sources: Pointer, targets: Pointer, count: int) -> int:
    for row in range(count):
        sources[row] = row
    for row in range(count):
        other = swaps[row]
        if 0 <= other < count:
            sources[row], sources[other] = sources[other], sources[row]
    for row in range(count):
        targets[sources[row]] = row
    return 0


@routine(lambda dtype, count: Needs(16 * count))
def swaps_from_order(sources: Pointer, swaps: Pointer, count: int) -> int:
    """Follows each row through the earlier exchanges, every one of which moved it down."""
    for row in range(count):
        at = sources[row]
        while at < row:
            at = swaps[at]
        swaps[row] = at
    return 0
