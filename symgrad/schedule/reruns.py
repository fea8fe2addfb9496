"""What a kernel must leave as it found it, so that it can be run again after a failure.

Threads meet failures in any order, so the first is found by running the tasks again, in order.
That run's results are dropped, but its checks and indices must be those of the first.
"""

from __future__ import annotations

from symgrad.ir.expressions import Buffer, Load, loads_in
from symgrad.ir.statements import Computation, Stage, accesses
from symgrad.schedule.fusion import Kernel


def _deciding_loads(statement: Computation) -> list[Load]:
    if not isinstance(statement, Stage) and statement.can_fail:
        return statement.reads
    indices = tuple((item.indices, item.mask) for item in accesses(statement))
    return loads_in((indices, statement.guarded if isinstance(statement, Stage) else ()))


def steering(kernel: Kernel) -> set[Buffer]:
    """The buffers that its checks and indices depend on. There are none if it cannot fail."""
    statements = list(kernel.statements)
    found: set[Buffer] = set()
    if any(statement.can_fail for statement in statements):
        for statement in reversed(statements):
            is_needed = any(item.buffer in found for item in statement.writes)
            loads = statement.reads if is_needed else _deciding_loads(statement)
            found.update(item.buffer for item in loads)
    return found


def can_rerun(kernel: Kernel) -> bool:
    """Not if it updates in place what an earlier kernel made, and is steered by that."""
    made: set[Buffer] = set()
    read: set[Buffer] = set()
    spoiled: set[Buffer] = set()
    for statement in kernel.statements:
        read.update(item.buffer for item in statement.reads)
        for buffer in (item.buffer for item in statement.writes):
            if not isinstance(statement, Stage) or statement.fresh:
                made.add(buffer)
            elif buffer not in made and (statement.combine or buffer in read):
                spoiled.add(buffer)
    return not spoiled or spoiled.isdisjoint(steering(kernel))
