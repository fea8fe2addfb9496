"""What a task of work is, and how one matrix product is shared out among tasks."""

from __future__ import annotations

from symgrad.backends.cpu.runtime.layout import LONE_TASK_WORK, TASKS_A_ROUND
from symgrad.core import sizes
from symgrad.core.sizes import Size
from symgrad.ir.expressions import load
from symgrad.ir.statements import Argument, Product

THREADS = sizes.symbol("threads")
TASK, THREAD = sizes.symbol("task"), sizes.symbol("thread")  # A kernel's own parameters.

TASK_WORK = 65536  # About ten microseconds, which is worth handing to another thread.
MOST_TASKS = 2**24
_SHORTEST_SUM = 256


class Partition:
    """Each of the `groups` takes a strip of the inner axis, and cuts the result into `parts`.

    Groups spare the threads from all reading the same items. Their number changes the order of
    summing, so it depends on shapes alone. The number of parts changes no bit.
    """

    def __init__(self, product: Product, work: Size) -> None:
        self.product = product
        rows, columns, inner = product.named.rows, product.named.columns, product.named.inner
        wanted = sizes.floor_divide(work, TASK_WORK)
        # Each group has a copy of the result, which must be small beside what the group reads.
        deep = sizes.floor_divide(inner, _SHORTEST_SUM + 4 * (rows + columns))
        eights = sizes.floor_divide(sizes.minimum(deep, wanted), 8)
        self.groups = sizes.clamp(8 * eights, 1, TASKS_A_ROUND)
        rounds = sizes.floor_divide(work, 4 * LONE_TASK_WORK * THREADS)
        most = THREADS * sizes.clamp(rounds, 1, MOST_TASKS // TASKS_A_ROUND)
        tasks = 1 if wanted in (0, 1) else sizes.clamp(wanted, 1, most)
        self.parts = sizes.ceiling_divide(tasks, self.groups)
        self.group = 0 if self.groups == 1 else sizes.floor_divide(TASK, self.parts)

    def arguments(self) -> tuple[Argument, ...]:
        """Those of the product for one task, and then its part and the number of parts."""
        whole, groups = self.product.named, self.groups
        start, stop = (sizes.floor_divide(whole.inner * (self.group + k), groups) for k in (0, 1))
        sides = (whole.left, whole.left_inner_step), (whole.right, whole.right_inner_step)
        left, right = (load(x.buffer, (x.offset + start * n,), (x.buffer.size,)) for x, n in sides)
        part = 0 if self.parts == 1 else TASK - self.group * self.parts
        return *whole._replace(left=left, right=right, inner=stop - start), 0, part, self.parts
