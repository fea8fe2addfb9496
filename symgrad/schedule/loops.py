"""Lowers a scan. Each iteration reads and writes windows of a buffer, so no state is copied."""

from __future__ import annotations

from symgrad.core import sizes
from symgrad.core.sizes import Polynomial, Shape, Size
from symgrad.core.variable import Apply, Variable
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.expressions import Buffer, Storage
from symgrad.ir.statements import Check, End, Grow, Let, Loop
from symgrad.loops.scan import Scan
from symgrad.loops.versions import is_write
from symgrad.schedule.emitting import GraphEmitter


def _window(base: Buffer, row: Size, shape: Shape) -> Buffer:
    return Buffer(base.dtype, shape, Storage.WINDOW, base=base, offset=row * sizes.product(shape))


def _row(array: Array, row: Size) -> Array:
    return Array(array.shape[1:], array.at(row, *axes_of(array.shape[1:])))


class LoopLowering:
    """A carry has a row for each iteration if its history is read, and else two that alternate.

    One that is updated in place has a single row.
    """

    def __init__(self, emit: GraphEmitter, node: Apply, op: Scan) -> None:
        self.emit, self.node, self.op = emit, node, op
        self._stacked = {x for x in op.stacked if x not in op.tails}
        self.body = body = emit.specialisation.bodies[node]
        self.iteration = sizes.symbol("iteration")
        # Not the simplest count, which is true only once the checks after the loop have passed.
        self.count = emit.specialisation.values[node.outputs[0]]
        if op.stop is None:
            self.count = emit.simplest(self.count)
        initials, sequences, _ = op.split([emit.array(item) for item in node.inputs[1:]])
        if op.stop is not None:
            assert isinstance(self.count, Polynomial)
            emit.statements.append(Let(self.count, sizes.maximum(emit.value(0), 0)))
        self.histories: dict[Variable, tuple[Buffer, int]] = {}
        self.in_place: dict[Variable, Buffer] = {}  # By the body's carry.
        pairs = list(map(self._carry, body.inputs, op.carries, op.updated, initials))
        carried, finals = [windows for windows, _ in pairs], [last for _, last in pairs]
        emit.overwritten = ()
        stacks = node.outputs[1 + len(initials) :]
        for output in stacks:
            emit.statements += [Let(item.symbol, 0) for item in self._late_lengths(output)]

        moving = tuple((old, new) for old, new in carried if old is not new)
        emit.statements.append(loop := Loop(self.iteration, self.count, moving))
        arrays = [Array.of(old) for old, _ in carried]
        arrays += [_row(sequence, self.iteration) for sequence in sequences]
        emit.arrays.update(zip(body.inputs, arrays, strict=True))
        start = len(emit.statements)  # Histories grow here, before the iteration reads its windows.
        if self.in_place:
            emit.forget()
        emit.run(body.steps, body.level, self._lower if self.in_place else emit.lower)
        emit.node, values = node, [emit.array(item) for item in body.outputs]
        self.growth = [self._growth(new, self.iteration + 2) for _, new in carried]
        for (old, new), value in zip(carried, values, strict=False):
            if old is not new:
                self._write(new, value)
        stacked = list(map(self._stack, op.stacked, stacks, values[len(initials) :]))
        emit.statements[start:start] = [item for items in self.growth for item in items]
        stop = 0 if op.stop is None else sizes.less(0, emit.value_of(body.outputs[-1]))
        emit.statements.append(End(loop, stop))
        self.results = [Array((), ir.position(self.count)), *finals, *stacked]

    def _lower(self, node: Apply, guard: Size) -> None:
        """Lowers a node of a body in which some carries are updated in place."""
        emit, carries = self.emit, self.body.overwrites.carries
        own = {y: self.in_place[carries[y]] for y in node.outputs if y in carries}
        if own and not any(map(is_write, own)):
            emit.statements += self._late_lengths(node.outputs[0])
            emit.arrays.update({y: Array.of(x, emit.shape_of(y)) for y, x in own.items()})
            return
        emit.overwritten = list(own.values())
        emit.lower(node, guard)
        emit.node, emit.overwritten = node, ()
        for y in node.outputs:
            if y not in own:
                emit.arrays[y] = self._kept(y)
            elif emit.arrays[y].buffer is not own[y]:
                self._write(own[y], emit.arrays[y], may_move=False)
                emit.arrays[y] = Array.of(own[y], emit.shape_of(y))
        if own:
            emit.forget()

    def _kept(self, x: Variable) -> Array:
        """A view of a carry is copied if the carry changes before the view's last reader."""
        array = self.emit.arrays[x]
        read = {item.buffer for item in ir.loads_in(array.element)}
        viewed = (carry for carry, window in self.in_place.items() if window in read)
        is_spoiled = any(self.body.overwrites.outlives(x, carry) for carry in viewed)
        return self.emit.copy(array) if is_spoiled else array

    def _late_lengths(self, output: Variable) -> list[Let]:
        return self.emit.specialisation.late_lengths.get(output, [])

    def _growth(self, window: Buffer, rows: Size) -> list[Grow]:
        base = window.base
        return [Grow(base, rows * window.size)] if base and base.storage is Storage.GROWING else []

    def _write(self, window: Buffer, value: Array, may_move: bool = True) -> None:
        """Unless `may_move`, the value's own stage cannot take the write over."""
        target = ir.load(window, axes_of(window.shape))
        self.emit.stage(window.shape, target, value.at(*axes_of(window.shape)), fresh=may_move)

    def _carry(
        self, own: Variable, before: Variable, after: Variable, initial: Array
    ) -> tuple[tuple[Buffer, Buffer], Array]:
        """The windows that an iteration reads and writes, and the last value."""
        shape, rows = initial.shape, [self.iteration, self.iteration + 1, self.count]
        if own in self.body.overwrites.carries:
            if self.emit.may_overwrite(initial):  # It is a carry of the loop around this one.
                self.in_place[own] = window = self.emit.buffer(initial)
                return (window, window), initial
            self.in_place[own] = window = _window(base := Buffer(initial.dtype, shape), 0, shape)
            self._write(window, initial, may_move=False)
            return (window, window), Array.of(base)
        if before in self._stacked or (after in self._stacked and after not in self.histories):
            storage = Storage.TEMPORARY if self.op.stop is None else Storage.GROWING
            base = Buffer(initial.dtype, (self.count + 1, *shape), storage)
            self.histories = {after: (base, 1)} | self.histories | {before: (base, 0)}
        else:
            base = Buffer(initial.dtype, (2, *shape))
            rows = [sizes.remainder(row, 2) for row in rows]
        first, old, new = (_window(base, row, shape) for row in (0, *rows[:2]))
        self.emit.statements += self._growth(first, 1)
        self._write(first, initial, may_move=False)
        return (old, new), _row(Array.of(base), rows[2])

    def _stack(self, inner: Variable, output: Variable, value: Array) -> Array:
        emit, shape = self.emit, self.emit.shape_of(output)
        tail, (index, *others) = self.op.tails.get(inner), axes_of(shape)
        index += sizes.maximum(self.count - tail, 0) if tail else 0
        if inner in self.histories:
            base, shift = self.histories[inner]
            return Array(shape, Array.of(base).at(index + shift, *others))
        late = self._late_lengths(output)
        is_growing = late or self.op.stop is not None
        base = Buffer(value.dtype, shape, Storage.GROWING if is_growing else Storage.TEMPORARY)
        row = sizes.remainder(self.iteration, tail) if tail else self.iteration  # A tail is a ring.
        rows = sizes.minimum(self.iteration + 1, tail) if tail else self.iteration + 1
        window = _window(base, row, value.shape)
        for item in late:
            is_first = sizes.equal(self.iteration, 0)
            steady = sizes.maximum(is_first, sizes.equal(item.symbol, item.size))
            failure = emit.failure(ValueError, Scan.UNSTEADY_OUTPUT, item.symbol, item.size)
            emit.statements += [Check(steady, failure), item]
        if late:
            emit.statements += self._growth(window, rows)
        else:
            self.growth.append(self._growth(window, rows))
        self._write(window, value, may_move=not late)
        rows_kept = Array.of(base)
        return (
            Array(shape, rows_kept.at(sizes.remainder(index, tail), *others)) if tail else rows_kept
        )
