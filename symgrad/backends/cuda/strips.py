"""Generates a strip of a small loop as one kernel, which one block of threads runs."""

from __future__ import annotations

from symgrad.backends.codegen import indented
from symgrad.backends.cuda.codegen import (
    BARRIER,
    ERRORS,
    Generated,
    KernelGenerator,
    Names,
    Values,
    halting,
)
from symgrad.backends.cuda.mapping import Sharing, mapped
from symgrad.core import sizes
from symgrad.core.sizes import Size
from symgrad.ir import expressions as ir
from symgrad.ir.expressions import AXES, Buffer, Load
from symgrad.ir.statements import Check, End, Let, Product, Read, RoutineCall, Stage, When, whole
from symgrad.schedule.fusion import Kernel, Step
from symgrad.schedule.small_loops import Strip, local_symbols

# In items for each thread. One block does about so much in the time of a launch.
_MOST_WORK, _LEAST_WORK = 256, 4
WORK_OF_A_STRIP = 2**22


def work_in_one_block(kernel: Kernel, threads: int) -> int | None:
    first, work = kernel.nests[0][0], sum(sizes.product(nest[0].extents) for nest in kernel.nests)
    if isinstance(first, Product) and not first.extents:
        work = first.named.rows * first.named.columns * first.named.inner
    elif isinstance(first, RoutineCall):
        return None
    if not isinstance(work, int) or work > threads * _MOST_WORK:
        return None
    return max(work, threads * _LEAST_WORK)


def _as_stages(kernel: Kernel) -> Kernel:
    """A product becomes a reduction, since a kernel cannot call the library."""
    if not isinstance(product := kernel.nests[0][0], Product):
        return kernel
    x, (row, column, inner) = product.named, AXES[:3]

    def item(start: Load, offset: Size) -> Load:
        return Load(start.dtype, start.buffer, (start.buffer.size,), (start.offset + offset,), 1)

    left = item(x.left, row * x.left_row_step + inner * x.left_inner_step)
    right = item(x.right, inner * x.right_inner_step + column * x.right_column_step)
    target = Load(x.result.dtype, x.result.buffer, (x.rows, x.columns), (row, column), 1)
    extents, term = (x.rows, x.columns, x.inner), ir.call("multiply", left, right)
    return Kernel(x.rows, [[Stage(extents, target, term, product.nodes, "add", distinct=False)]])


class StripGenerator:
    """If the loop may stop early, the kernel leaves the loop's limit in the buffer `limit`."""

    def __init__(self, strip: Strip, threads: int, heeds_errors: bool) -> None:
        self.strip, self.threads, self.heeds_errors = strip, threads, heeds_errors
        self.names, self.limit = Names({}), Buffer("int64", ())

    def _with(self, size: Size, *templates: str) -> list[str]:
        values = Values(self.names)
        text = values.integer(size)
        return [*values.lines[0], *(template.format(text) for template in templates)]

    def _halting(self) -> list[str]:
        return halting(f"{self.names.argument(ERRORS)}[0]")

    def generated(self) -> Generated:
        (loop, body, end), names = self.strip, self.names
        last = sizes.minimum(loop.counter + loop.step, loop.limit)
        head = "for iteration in range({}, {}):".format(
            *map(Values(names).size, (loop.counter, last))
        )
        before, after = self._halting() if self.heeds_errors else [], []
        names.symbols[loop.counter.atom] = "iteration"
        names.local = [loop.counter.atom, *local_symbols(body)]
        for symbol in names.local[1:]:
            names.symbols[symbol] = name = names.new("k")
            names.header.append(f"{name} = int64(0)")
        blocks: list[list[str]] = [[]]
        for step in body:
            if isinstance(step, End):
                inner = blocks.pop()
                blocks[-1] += indented(inner)
            else:
                blocks[-1] += self._step(step)
                blocks += [[]] if isinstance(step, When) else []
        if end.stop != 0:
            limit = f"if thread == 0: {names.argument(self.limit)}[0]"
            before += self._with(loop.limit, f"{limit} = {{}}")
            after = self._with(
                end.stop, "if {} != 0:", f"    {limit} = iteration + 1", "    return"
            )
        return names.generated([*before, head, *indented(blocks[0] + after)], 1)

    def _step(self, step: Step) -> list[str]:
        """Every thread works out each size, so all take the same branches."""
        names = self.names
        if isinstance(step, Kernel):
            return self._kernel(step)
        if isinstance(step, When):
            return self._with(step.condition, "if {} != 0:")
        if isinstance(step, Let):
            return self._with(step.size, f"{names.symbols[step.symbol.atom]} = {{}}")
        if isinstance(step, Read):
            values, name = Values(names), names.symbols[step.symbol.atom]
            value = f"min(int64({values.item(whole(step.buffer))}), {sizes.LIMIT})"
            return [*values.lines[0], f"{name} = int64(max({value}, {-sizes.LIMIT}))", BARRIER]
        assert isinstance(step, Check) and step.failure
        report = [*names.reporting(step.failure), "return"]
        return self._with(step.condition, "if {} == 0:", *indented(report))

    def _kernel(self, kernel: Kernel) -> list[str]:
        lines = []
        for mapping in mapped(_as_stages(kernel), self.threads, Sharing.ONE_BLOCK):
            lines += KernelGenerator(mapping, self.threads, self.heeds_errors, self.names).lines()
            has_guard = any(x.guard for phase in mapping.phases for x in phase.stored)
            lines += self._halting() if has_guard and mapping.is_flat else [BARRIER]
        self.names.locations = {}
        return lines
