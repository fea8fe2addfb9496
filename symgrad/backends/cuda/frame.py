"""The device memory of one call at a time, and the host's loop over an executable's steps."""

from __future__ import annotations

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
_JUMPS = When, Loop, End


class Frame:
    def __init__(self, executable: Executable) -> None:
        self.executable, self.device, self.xp = executable, executable.device, executable.device.xp
        self.errors = self.xp.zeros(len(executable.failures) + 1, "int64")
        self.workspace: dict[Block, DeviceArray] = {}  # The bytes of each block.
        # Converting an array for a launch is slow, so the last handle is kept with its array.
        self.handles: dict[Buffer | str, tuple[DeviceArray, object]] = {}
        self.values: dict[Atom, int] = defaultdict(int)  # A branch not taken sets none of its own.
        self.arrays: dict[Buffer, DeviceArray] = {}  # What is given and what is returned, flat.
        self.is_unchecked = False

    def sizes(self, *items: Size) -> tuple[int, ...]:
        return self.executable.function_for(items)(self.values)

    def run(self, arrays: Sequence[DeviceArray]) -> list[DeviceArray] | None:
        """The results, or None if a guess that it was compiled on does not hold."""
        program, steps, index = self.executable.program, self.executable.steps, 0
        try:
            for buffer, array in zip(program.arguments, arrays, strict=True):
                self._give(buffer, array)
            while index < len(steps):
                step = steps[index]
                if isinstance(step, statements.Check) and self.sizes(step.condition) == (0,):
                    if step.failure is None:
                        return None
                    self._raise_any_error()
                    raise self._exception(step.failure)
                if isinstance(step, _JUMPS):
                    index = self._jump(step, index)
                else:
                    self._do(step)
                    index += 1
            self._raise_any_error()
            return [self._shaped(*result) for result in program.results]
        finally:
            self.arrays.clear()
            if self.is_unchecked:
                self.errors.fill(0)
                self.is_unchecked = False

    def _give(self, buffer: Buffer, array: DeviceArray) -> None:
        self.arrays[buffer] = array.reshape(-1)
        for length, value in zip(buffer.shape, array.shape, strict=True):
            if isinstance(length, Polynomial):
                self.values[length.atom] = value

    def _jump(self, step: When | Loop | End, index: int) -> int:
        """The index of the step that runs next."""
        block = step.begin if isinstance(step, End) else step
        partner = self.executable.partners[index]
        if isinstance(block, When):
            return index + 1 if step is not block or self.sizes(block.condition)[0] else partner + 1
        counter = block.counter.atom
        iteration = self.values[counter] + 1 if isinstance(step, End) else 0
        if isinstance(step, End) and self.sizes(step.stop)[0]:
            assert isinstance(block.limit, Polynomial)
            self.values[block.limit.atom] = iteration
        self.values[counter] = iteration
        return (min if iteration < self.sizes(block.limit)[0] else max)(index, partner) + 1

    def _do(self, step: HostStep) -> None:
        if isinstance(step, Launch):
            self._launch(step)
        elif isinstance(step, Product):
            self._multiply(step)
        elif isinstance(step, statements.Let):
            (self.values[step.symbol.atom],) = self.sizes(step.size)
        elif isinstance(step, statements.Grow):
            self._grow(step.buffer, *self.sizes(step.count))
        elif isinstance(step, statements.Read):
            self._raise_any_error()
            self.values[step.symbol.atom] = clamped(self.device.download(self.flat(step.buffer))[0])
        elif isinstance(step, LibraryStep | PythonStep):
            self._raise_any_error()
            self._hand_over(step, [self._shaped(*item) for item in step.inputs])

    def _hand_over(self, step: LibraryStep | PythonStep, inputs: list[DeviceArray]) -> None:
        node, device = step.node, self.device
        if isinstance(step, PythonStep):
            on_host = run_node(node, [device.download(array) for array in inputs])
            for buffer, result in zip(step.outputs, on_host, strict=True):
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
            if earlier is not None:
                self.arrays[buffer][: earlier.size] = earlier

    def _owner(self, buffer: Buffer) -> DeviceArray:
        """The array behind a buffer that is no window. A block's holds bytes."""
        if isinstance(block := self.executable.blocks.get(buffer), Block):
            (count,) = self.sizes(block.byte_count)
            if block not in self.workspace or self.workspace[block].size != count:
                self.workspace[block] = self._allocated(count, "uint8")
            return self.workspace[block]
        if buffer.storage is Storage.CONSTANT:
            return self.executable.constants[buffer]
        if buffer not in self.arrays:
            count = 0 if buffer.storage is Storage.GROWING else self.sizes(buffer.size)[0]
            self.arrays[buffer] = self._allocated(count, buffer.dtype)
        return self.arrays[buffer]

    def flat(self, buffer: Buffer) -> DeviceArray:
        start, count = self.sizes(buffer.offset, buffer.size)
        return self._owner(buffer.base or buffer).view(buffer.dtype)[start : start + count]

    def _shaped(self, buffer: Buffer, shape: Shape) -> DeviceArray:
        return self.flat(buffer).reshape(self.sizes(*shape))

    def _handle(self, key: Buffer | str, owner: DeviceArray, dtype: str) -> object:
        if key in self.arrays:
            return self.device.handle(owner)
        if key not in self.handles or self.handles[key][0] is not owner:
            self.handles[key] = owner, self.device.handle(owner.view(dtype))
        return self.handles[key][1]

    def _launch(self, step: Launch) -> None:
        symbolic = (item for item in step.arguments if isinstance(item, Polynomial))
        blocks, *numbers = self.sizes(step.blocks, *symbolic)
        remaining, arguments = iter(numbers), []
        for item in step.arguments:
            if isinstance(item, Buffer):
                arguments.append(self._handle(item, self._owner(item), item.dtype))
            elif item == ERRORS:
                arguments.append(self._handle(ERRORS, self.errors, "int64"))
            elif item == FIRST_ERROR:
                arguments.append(step.first_error)
            else:
                arguments.append(clamped(next(remaining)))
        self.is_unchecked |= bool(step.failures)
        self.device.launcher(step.source)(blocks, *arguments)

    def _matrices(self, address: Load, shape: tuple[int, ...], *last: Size) -> DeviceArray:
        """`last` are the steps of the last two axes. The address gives those of the batch."""
        rank = len(shape) - 2
        parts = filter(None, (linear_part(address.offset, axis) for axis in AXES[:rank]))
        start, *steps = self.sizes(at(address.offset, (0,) * rank), *(x for x, _ in parts), *last)
        return _strided(self.xp, self.flat(address.buffer), start, shape, steps)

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
            else:
                self.xp.matmul(a, b, out=out)

    def _raise_any_error(self) -> None:
        if not self.is_unchecked:
            return
        errors = self.device.download(self.errors)
        if number := errors[0]:
            failure, bits = self.executable.failures[number - 1], errors.view("uint64")[number]
            raise self._exception(failure, culprit=errors[number], unsigned_culprit=bits)
        self.is_unchecked = False

    def _exception(self, failure: Failure, **culprits: object) -> Exception:
        return failure.exception(lambda item: sizes.substitute(item, self.values), **culprits)


def _strided(
    xp: ModuleType, flat: DeviceArray, start: int, shape: Sequence[int], steps: Sequence[int]
) -> DeviceArray:
    """A view, made with positive steps and then flipped."""
    lowest = start + sum(step * (n - 1) for step, n in zip(steps, shape, strict=True) if step < 0)
    strides = tuple(abs(step) * flat.dtype.itemsize for step in steps)
    view = xp.lib.stride_tricks.as_strided(flat[lowest:], tuple(shape), strides)
    return view[tuple(slice(None, None, -1 if step < 0 else 1) for step in steps)]
