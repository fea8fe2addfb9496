"""The device memory of one call at a time, and the host's loop over an executable's steps."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from types import ModuleType

import numpy as np

from symgrad.backends.cuda.codegen import ERRORS, FIRST_ERROR
from symgrad.backends.cuda.executable import Executable, HostStep, Launch
from symgrad.core import sizes
from symgrad.core.evaluator import run_node
from symgrad.core.shapes import ActualShapes, Failure, clamped
from symgrad.core.sizes import Atom, Polynomial, Shape, Size
from symgrad.ir import statements
from symgrad.ir.expressions import AXES, Buffer, Load, Storage, at, linear_part
from symgrad.ir.routines import DeviceArray
from symgrad.ir.statements import End, LibraryStep, Loop, Product, PythonStep, When
from symgrad.ops.products import product_in_blocks
from symgrad.schedule.memory import Block

_LONGEST_SUM = 4096  # The most float32 terms that CuPy adds up. Shorter blocks would slow it.
_MOST_ITEMS = 2**48
_JUMPS = When, Loop, End


class _Parameters:
    """A launch's arguments, which are kept so that the next launch changes only a few."""

    def __init__(self, step: Launch, executable: Executable) -> None:
        items, self.launcher = step.arguments, executable.device.launcher(step.source, step.dtypes)
        self.words: list[object] = [step.first_error if x == FIRST_ERROR else x for x in items]
        self.places = [at for at, item in enumerate(items) if isinstance(item, Polynomial)]
        buffers = [(at, item) for at, item in enumerate(items) if isinstance(item, Buffer)]
        homes = {
            x: block for _, x in buffers if isinstance(block := executable.blocks.get(x), Block)
        }
        self.kept = [(at, x) for at, x in buffers if x in homes or x.storage is Storage.CONSTANT]
        self.moving = [pair for pair in buffers if pair not in self.kept]
        counts = (block.byte_count for block in homes.values())
        self.sizes = executable.function_for(
            (step.blocks, *(items[at] for at in self.places), *counts)
        )
        self.numbers: tuple[int, ...] = ()  # What `sizes` gave last.
        self.version = -1  # Of the workspace that the `kept` arrays were found in.
        self.epoch = -1


class Frame:
    def __init__(self, executable: Executable) -> None:
        self.executable, self.device, self.xp = executable, executable.device, executable.device.xp
        self.errors = self.xp.zeros(len(executable.reports) + 1, "int64")
        self.workspace: dict[Block, DeviceArray] = {}  # The bytes of each block.
        self.version = 0  # It counts the blocks that have been allocated.
        self.parameters: dict[Launch, _Parameters] = {}
        self.values: dict[Atom, int] = defaultdict(int)  # A branch not taken sets none of its own.
        self.arrays: dict[Buffer, DeviceArray] = {}  # What is given and what is returned.
        self.handles: dict[Buffer, object] = {}  # Of those.
        # It counts changes of the symbols and the workspace. Between them, nothing is worked out.
        self.epoch, self._known = 0, dict[tuple[Size, ...], tuple[int, ...]]()
        self._shapes: dict[Buffer, tuple[int, ...]] = {}
        self.is_unchecked = False
        self.stream: object = None

    def sizes(self, *items: Size) -> tuple[int, ...]:
        if (numbers := self._known.get(items)) is None:
            numbers = self._known[items] = self.executable.function_for(items)(self.values)
        return numbers

    def _set(self, symbol: Atom, value: int) -> None:
        if self.values[symbol] != value:
            self.epoch += 1
            self._known.clear()
            self.values[symbol] = value

    def run(self, arrays: Sequence[DeviceArray]) -> list[DeviceArray] | None:
        """The results, or None if a guess that it was compiled on does not hold."""
        program, steps, index = self.executable.program, self.executable.steps, 0
        self.stream = self.device.stream()
        try:
            for buffer, array in zip(program.arguments, arrays, strict=True):
                self._give(buffer, array)
            while index < len(steps):
                if type(step := steps[index]) is Launch:
                    self._launch(step)
                elif isinstance(step, _JUMPS):
                    index = self._jump(step, index) - 1
                elif not isinstance(step, statements.Check):
                    self._do(step)
                elif self.sizes(step.condition) == (0,):
                    if step.failure is None:
                        return None
                    self._raise_any_error()
                    raise self._exception(step.failure)
                index += 1
            self._raise_any_error()
            return [self._shaped(*result) for result in program.results]
        finally:
            self.arrays.clear()
            self.handles.clear()
            if self.is_unchecked:
                self.errors.fill(0)
                self.is_unchecked = False

    def _give(self, buffer: Buffer, array: DeviceArray) -> None:
        self.arrays[buffer] = array
        if self._shapes.get(buffer) != array.shape:
            self._shapes.pop(buffer, None)  # Until all its symbols are set.
            for length, value in zip(buffer.shape, array.shape, strict=True):
                if isinstance(length, Polynomial):
                    self._set(length.atom, value)
            self._shapes[buffer] = array.shape

    def _jump(self, step: When | Loop | End, index: int) -> int:
        """The index of the step that runs next."""
        block = step.begin if isinstance(step, End) else step
        partner = self.executable.partners[index]
        if isinstance(block, When):
            return index + 1 if step is not block or self.sizes(block.condition)[0] else partner + 1
        counter = block.counter.atom
        iteration = self.values[counter] + block.step if isinstance(step, End) else 0
        if isinstance(step, End) and self.sizes(step.stop)[0]:
            assert isinstance(block.limit, Polynomial)
            self._set(block.limit.atom, iteration)
        self._set(counter, iteration)
        return (min if iteration < self.sizes(block.limit)[0] else max)(index, partner) + 1

    def _do(self, step: HostStep) -> None:
        if isinstance(step, Product):
            self._multiply(step)
        elif isinstance(step, statements.Let):
            self._set(step.symbol.atom, *self.sizes(step.size))
        elif isinstance(step, statements.Grow):
            self._grow(step.buffer, *self.sizes(step.count))
        elif isinstance(step, statements.Read):
            self._raise_any_error()
            self._set(step.symbol.atom, clamped(self.device.download(self.flat(step.buffer))[0]))
        elif isinstance(step, LibraryStep | PythonStep):
            self._raise_any_error()
            self._hand_over(step, [self._shaped(*item) for item in step.inputs])

    def _hand_over(self, step: LibraryStep | PythonStep, inputs: list[DeviceArray]) -> None:
        node, device = step.node, self.device
        if isinstance(step, PythonStep):
            on_host = run_node(node, [device.download(array) for array in inputs])
            for buffer, result in zip(step.outputs, on_host, strict=True):
                self.handles.pop(buffer, None)
                self._give(buffer, device.upload(np.array(result, order="C")))
            return
        try:
            with np.errstate(all="ignore"):
                results = step.call(device, *inputs, *self.sizes(*step.integers))
        except np.linalg.LinAlgError as error:
            shapes = ActualShapes(node.inputs, inputs)
            shapes.op, shapes.inputs, shapes.source = node.op, node.inputs, node.source
            raise shapes.failure(type(error), "{}", str(error)).exception() from None
        for buffer, result in zip(step.outputs, results, strict=True):
            self.flat(buffer).reshape(result.shape)[...] = result

    def _allocated(self, count: int, dtype: str) -> DeviceArray:
        try:
            if count > _MOST_ITEMS:  # CuPy would let its count of bytes wrap.
                raise OverflowError
            return self.xp.empty(count, dtype)
        except (MemoryError, OverflowError, ValueError) as error:
            size = count * np.dtype(dtype).itemsize
            raise MemoryError(
                f"the GPU has too little free memory for an array of {size} bytes"
            ) from error

    def _grow(self, buffer: Buffer, count: int) -> None:
        earlier = self.arrays.get(buffer)
        if earlier is None or earlier.size < count:
            self.arrays[buffer] = self._allocated(2 * count, buffer.dtype)
            self.handles.pop(buffer, None)
            if earlier is not None:
                self.arrays[buffer][: earlier.size] = earlier

    def _owner(self, buffer: Buffer) -> DeviceArray:
        """The array behind a buffer that is no window. A block's holds bytes."""
        if buffer in self.arrays:
            return self.arrays[buffer]
        if isinstance(block := self.executable.blocks.get(buffer), Block):
            (count,) = self.sizes(block.byte_count)
            if block not in self.workspace or self.workspace[block].size != count:
                self.version, self.epoch = self.version + 1, self.epoch + 1
                self.workspace[block] = self._allocated(count, "uint8")
            return self.workspace[block]
        if buffer.storage is Storage.CONSTANT:
            return self.executable.constants[buffer]
        return self._new(buffer)

    def _new(self, buffer: Buffer) -> DeviceArray:
        count = 0 if buffer.storage is Storage.GROWING else math.prod(self.sizes(*buffer.shape))
        self.arrays[buffer] = array = self._allocated(count, buffer.dtype)
        return array

    def flat(self, buffer: Buffer) -> DeviceArray:
        start, count = self.sizes(buffer.offset, buffer.size)
        owner = self._owner(buffer.base or buffer).reshape(-1)
        return owner.view(buffer.dtype)[start : start + count]

    def _shaped(self, buffer: Buffer, shape: Shape) -> DeviceArray:
        is_whole = buffer in self.arrays and buffer.storage is not Storage.GROWING
        array, lengths = self.arrays[buffer] if is_whole else self.flat(buffer), self.sizes(*shape)
        return array if array.shape == lengths else array.reshape(lengths)

    def _launch(self, step: Launch) -> None:
        if (own := self.parameters.get(step)) is None:
            self.parameters[step] = own = _Parameters(step, self.executable)
            if ERRORS in step.arguments:
                own.words[step.arguments.index(ERRORS)] = self.device.handle(self.errors, "int64")
        words, handles = own.words, self.handles
        if own.epoch != self.epoch:
            self._update(own, own.sizes(self.values))
        for place, buffer in own.moving:
            if buffer not in handles:
                array = self.arrays[buffer] if buffer in self.arrays else self._new(buffer)
                handles[buffer] = self.device.handle(array, buffer.dtype)
            words[place] = handles[buffer]
        if step.reports:
            self.is_unchecked = True
        own.launcher(own.numbers[0], self.stream, words)

    def _update(self, own: _Parameters, numbers: tuple[int, ...]) -> None:
        first, before, own.numbers = 1 + len(own.places), own.numbers, ()
        for place, number in zip(own.places, numbers[1:], strict=False):
            own.words[place] = clamped(number)
        if own.version != self.version or not before or numbers[first:] != before[first:]:
            for place, buffer in own.kept:
                own.words[place] = self.device.handle(self._owner(buffer), buffer.dtype)
        own.numbers, own.version, own.epoch = numbers, self.version, self.epoch

    def _matrices(self, address: Load, shape: tuple[int, ...], *last: Size) -> DeviceArray:
        """`last` are the steps of the last two axes. The address gives those of the batch."""
        rank = len(shape) - 2
        parts = filter(None, (linear_part(address.offset, axis) for axis in AXES[:rank]))
        start, *steps = self.sizes(at(address.offset, (0,) * rank), *(x for x, _ in parts), *last)
        # CuPy would copy a matrix for each index of an axis that it is broadcast along.
        batch = [n if step else 1 for n, step in zip(shape[:rank], steps, strict=False)]
        return _strided(self.xp, self.flat(address.buffer), start, (*batch, *shape[rank:]), steps)

    def _multiply(self, step: Product) -> None:
        x, result = step.named, step.named.result
        *batch, rows, columns, inner = self.sizes(*step.extents, x.rows, x.columns, x.inner)
        out = self.flat(result.buffer).reshape(*batch, rows, columns)
        if math.prod(out.shape) * inner == 0:
            out.fill(0)
            return
        left_steps = x.left_row_step, x.left_inner_step
        right_steps = x.right_inner_step, x.right_column_step
        a = self._matrices(x.left, (*batch, rows, inner), *left_steps)
        b = self._matrices(x.right, (*batch, inner, columns), *right_steps)
        with np.errstate(all="ignore"):
            if result.dtype == "float32" and inner > _LONGEST_SUM:
                out[...] = product_in_blocks(self.xp, a, b, _LONGEST_SUM)
            elif np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) != out.shape[:-2]:
                out[...] = self.xp.matmul(a, b)
            else:
                self.xp.matmul(a, b, out=out)

    def _raise_any_error(self) -> None:
        if not self.is_unchecked:
            return
        errors = self.device.download(self.errors)
        if number := errors[0]:
            failure, *later = self.executable.reports[number - 1 :]
            symbols = itertools.takewhile(lambda item: isinstance(item, Atom), later)
            for symbol, value in zip(symbols, errors[number + 1 :].tolist(), strict=False):
                self._set(symbol, value)  # type: ignore[arg-type]
            assert isinstance(failure, Failure)
            raise self._exception(failure, errors[number])
        self.is_unchecked = False

    def _exception(self, failure: Failure, culprit: int = 0) -> Exception:
        return failure.exception(lambda item: sizes.substitute(item, self.values), culprit)


def _strided(
    xp: ModuleType, flat: DeviceArray, start: int, shape: Sequence[int], steps: Sequence[int]
) -> DeviceArray:
    """A view, made with positive steps and then flipped."""
    lowest = start + sum(step * (n - 1) for step, n in zip(steps, shape, strict=True) if step < 0)
    strides = tuple(abs(step) * flat.dtype.itemsize for step in steps)
    view = xp.lib.stride_tricks.as_strided(flat[lowest:], tuple(shape), strides)
    return view[tuple(slice(None, None, -1 if step < 0 else 1) for step in steps)]
