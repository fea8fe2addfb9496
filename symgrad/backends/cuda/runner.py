"""Runs a graph on the device, and moves across only what has to move."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from symgrad.backends.cuda import devices
from symgrad.backends.cuda.executable import Executable, Launch
from symgrad.backends.cuda.frame import Frame
from symgrad.backends.description import Described
from symgrad.backends.runner import Convert
from symgrad.backends.variants import Variants
from symgrad.core.casting import cast_array
from symgrad.core.conversion import Outline
from symgrad.core.shared import SharedVariable
from symgrad.core.variable import Variable
from symgrad.ir.routines import DeviceArray
from symgrad.ir.statements import RoutineCall
from symgrad.schedule.fusion import scheduled
from symgrad.schedule.lowering import lower


class Resident:
    """A shared variable's value while it is on the device. NumPy sees a copy of it."""

    def __init__(self, array: DeviceArray, device: devices.Device) -> None:
        self.array, self.device = array, device

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self.device.download(self.array), dtype)

    def __reduce__(self) -> str | tuple[object, ...]:
        return np.asarray(self).__reduce__()


class _Variant:
    def __init__(self, executable: Executable) -> None:
        self.executable = executable
        self.idle: list[Frame] = []

    def run(self, arrays: Sequence[DeviceArray]) -> list[DeviceArray] | None:
        try:
            frame = self.idle.pop()
        except IndexError:
            frame = Frame(self.executable)
        try:
            return frame.run(arrays)
        finally:
            self.idle.append(frame)


class DeviceRunner(Variants[_Variant]):
    """The first `count` outputs go to the caller, and the others to shared variables."""

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], convert: Convert, count: int
    ) -> None:
        self.device, self.convert, self.count = devices.current(), convert, count
        # The dtype and shape of each input's last device array, which needed no conversion.
        self._accepted: dict[int, object] = {}
        super().__init__(inputs, outputs)

    def compile(self, example: Sequence[DeviceArray] | None, guesses: bool) -> _Variant:
        if example is not None:  # The lowering reads scalars, and the shapes of the rest.
            example = [array if array.ndim else self.device.download(array) for array in example]
        program = lower(self.inputs, self.outputs, example, guesses, has_library=True)
        steps = scheduled(program, lambda item: isinstance(item, RoutineCall))
        return _Variant(Executable(steps, self.device))

    def _on_device(self, index: int, value: object) -> DeviceArray:
        variable, xp = self.inputs[index], self.device.xp
        if isinstance(value, Resident):
            return value.array
        if (is_own := type(value) is self.device.array_type) or self.device.holds(value):
            array: Any = value if is_own else xp.asarray(value)
            if self._accepted.get(index) != (outline := (array.shape, array.dtype)):
                self.convert(index, Outline(*outline))
                if array.dtype != variable.dtype:
                    return xp.asarray(cast_array(array, variable.dtype, xp), order="C")
                self._accepted[index] = outline
            return array if array.flags.c_contiguous else xp.asarray(array, order="C")
        array = self.device.upload(self.convert(index, value))
        resident = Resident(array, self.device)  # Made first, or an update might come in between.
        if isinstance(variable, SharedVariable) and variable.storage is value:
            variable.storage = resident
        return array

    def run(self, *values: object) -> list[Any]:
        arrays = [*map(self._on_device, itertools.count(), values)]
        results = self.current.run(arrays) if self.current else None
        results = self.run_a_variant(arrays) if results is None else results
        given, stored = results[: self.count], results[self.count :]
        if not (
            self.device.array_type in {*map(type, values)} or any(map(self.device.holds, values))
        ):
            given = [*map(self.device.download, given)]
        return given + [Resident(array, self.device) for array in stored] if stored else given

    def kernel_sources(self, variant: _Variant) -> list[str]:
        return [step.source for step in variant.executable.steps if isinstance(step, Launch)]

    def steps(self) -> Iterator[Described]:
        yield Described("transfer to the device the arguments that are not there")
        if self.shown and self.current:
            yield from self.current.executable.described()
            if self.current.executable.reports:
                yield Described("wait, and transfer the flags of the kernels' checks")
        yield Described("wait, and transfer the results, unless an argument was on the device")
