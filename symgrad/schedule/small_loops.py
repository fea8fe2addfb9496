"""Makes one kernel of a loop whose body is certain to be small, so that a step costs no launch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from symgrad.core import sizes
from symgrad.core.sizes import Size
from symgrad.ir.statements import Check, End, Grow, Let, Loop, Read, When
from symgrad.schedule.fusion import Kernel, Step

_MOST_KERNELS = 32
_STRIP_IF_UNKNOWN = 256

# The work of a kernel that the target can run as one task inside another kernel, and else None.
Measure: TypeAlias = Callable[[Kernel], Size | None]


class Strip(NamedTuple):
    """Runs `loop.step` iterations from the loop's counter on, unless `end` stops it earlier."""

    loop: Loop
    body: Sequence[Step]
    end: End


def local_symbols(body: Sequence[Step]) -> list[sizes.Atom]:
    return [step.symbol.atom for step in body if isinstance(step, Read | Let)]


def _work(body: Sequence[Step | Strip], measure: Measure) -> Size | None:
    """Of an iteration, if it needs no threads, no host, and no memory that it sizes itself."""
    steps = [x for x in body if isinstance(x, Kernel | Check | Let | Read | Grow | When | End)]
    kernels = [step for step in steps if isinstance(step, Kernel)]
    if len(steps) < len(body) or len(kernels) > _MOST_KERNELS:
        return None
    works = [work for kernel in kernels if (work := measure(kernel)) is not None]
    amounts = [*works, *(step.count for step in steps if isinstance(step, Grow))]
    amounts += [item.buffer.size for kernel in kernels for item, _ in kernel.accesses()]
    is_settled = sizes.symbols_in(tuple(amounts)).isdisjoint(local_symbols(steps))
    return sum(works) if is_settled and len(works) == len(kernels) else None


def _strip_mined(loop: Loop, body: Sequence[Step | Strip], end: End) -> list[Step | Strip]:
    last = {loop.counter.atom: sizes.minimum(loop.counter + loop.step, loop.limit) - 1}
    growth = [Grow(x.buffer, sizes.substitute(x.count, last)) for x in body if isinstance(x, Grow)]
    inside = [step for step in body if not isinstance(step, Grow | Strip)]
    return [loop, *growth, Strip(loop, inside, end), End(loop)]


def with_strips(steps: Sequence[Step], measure: Measure, strip_work: int) -> list[Step | Strip]:
    """Between strips of about that much work, signals are seen and histories grow."""
    result: list[Step | Strip] = []
    starts: dict[Loop, int] = {}
    for step in steps:
        if isinstance(step, Loop):
            starts[step] = len(result)
        if isinstance(step, End) and isinstance(loop := step.begin, Loop):
            body = result[starts[loop] + 1 :]
            if (work := _work(body, measure)) is not None:
                count = strip_work // (work + 1) if isinstance(work, int) else _STRIP_IF_UNKNOWN
                result[starts[loop] :] = _strip_mined(replace(loop, step=max(count, 1)), body, step)
                continue
        result.append(step)
    return result
