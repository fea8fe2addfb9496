"""An executable as a C function, which needs neither Python nor the GIL."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from symgrad.backends.cpu.runtime import layout, system
from symgrad.backends.cpu.runtime.layout import Slot
from symgrad.backends.cpu.runtime.linking import Piece, address_of
from symgrad.backends.cpu.vm.bytecode import LENGTH, OPCODE, Argument, Opcode, Register
from symgrad.backends.cpu.vm.executable import Executable
from symgrad.core.critical_sections import imported
from symgrad.core.types import TensorType, Type

_INTERPRETER = Piece(f"{__package__}.vm.native_interpreter.interpret", ("int64*",) * 2)
_C_LIBRARY = ctypes.CDLL(None)
_C_TYPES = {"float64": "double", "float32": "float", "bool": "bool"}


def instructions(executable: Executable, opcode: int) -> Iterator[np.ndarray]:
    code = executable.code
    while code.size:
        if code[OPCODE] == opcode:
            yield code[: code[LENGTH]]
        code = code[code[LENGTH] :]


def _calling(pointers: Sequence[str]) -> str:
    """LLVM source that lists the pointers, and has the interpreter give `%status`."""
    lines = [f"%list = alloca ptr, i64 {len(pointers) + 1}"]
    for at, name in enumerate(pointers):
        lines += [
            f"%at{at} = getelementptr ptr, ptr %list, i64 {at}",
            f"store ptr {name}, ptr %at{at}",
        ]
    lines += ["%run = load ptr, ptr %state", "%status = call i64 %run(ptr %state, ptr %list)"]
    return "\n".join(lines)


def entry_address(count: int, ignored: int = 0) -> int:
    """Of a function of so many pointers and then the state, after some integers that it ignores."""
    names = [f"%p{at}" for at in range(count)]
    parameters = ", ".join([*["i64"] * ignored, *(f"ptr {name}" for name in [*names, "%state"])])
    source = f"define i64 @entry({parameters}) {{\n{_calling(names)}\nret i64 %status\n}}"
    return address_of(Piece(source, ()))


def _integrand_address(count: int) -> int:
    """It gives NaN for a failure, or for another count of numbers."""
    names = [f"%p{at}" for at in range(count)]
    items = "\n".join(
        f"{x} = getelementptr double, ptr %xs, i64 {at}" for at, x in enumerate(names)
    )
    source = f"""define double @entry(i32 %count, ptr %xs, ptr %state) {{
        %result = alloca double
        %fits = icmp eq i32 %count, {count}
        br i1 %fits, label %work, label %failed
        work:
        {items}
        {_calling([*names, "%result"])}
        %is_done = icmp eq i64 %status, 0
        br i1 %is_done, label %done, label %failed
        done:
        %value = load double, ptr %result
        ret double %value
        failed:
        ret double 0x7FF8000000000000
    }}"""
    return address_of(Piece(source, ()))


def _free_frames(state: np.ndarray, addresses: Sequence[int]) -> None:
    free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(("free", _C_LIBRARY))
    for frame in filter(None, state[layout.Native.SLOTS + Slot.FRAME :: Slot.WORDS].tolist()):
        for register in addresses:
            free(ctypes.c_int64.from_address(frame + 8 * register).value)
        free(frame)


class NativeFunction:
    """A C function that takes a pointer to each input, then one to each output, and then `state`.

    The arrays are contiguous, have the types in `inputs` and `outputs`, and do not overlap. It
    returns 0, or 1 if a check failed, or 2 if memory ran out. Any number of threads may call it.
    `address` and `state` are integers, and are valid for as long as this object lives.
    """

    def __init__(
        self, executable: Executable, inputs: Sequence[Type], outputs: Sequence[Type],
        shared: Sequence[np.ndarray], constants: object,
    ) -> None:  # fmt: skip
        self.inputs, self.outputs = list(inputs), list(outputs)
        registers = executable.registers.copy()
        registers[[Register.CODE, Register.THREAD_COUNT]] = executable.code.ctypes.data, 1
        registers[Register.STALE] = 1
        for words in instructions(executable, Opcode.ARGUMENT):
            if (place := words[Argument.INDEX] - len(inputs)) >= 0:
                registers[words[Argument.ADDRESS]] = shared[place].ctypes.data
        state = system.aligned(layout.Native.SLOTS + Slot.WORDS * Slot.COUNT, "int64")
        library = (_C_LIBRARY[name] for name in ("posix_memalign", "free", "memcpy"))
        own = [address_of(_INTERPRETER), len(inputs), registers.ctypes.data, registers.nbytes]
        own += [
            8 * executable.outbox_words,
            *(ctypes.cast(x, ctypes.c_void_p).value or 0 for x in library),
        ]
        state[:] = 0
        state[: len(own)] = own
        self._held = executable, registers, shared, constants
        self.address, self.state = entry_address(len(inputs) + len(outputs)), state.ctypes.data
        workspace = list({address for *_, address in executable.reservations.values()})
        weakref.finalize(self, _free_frames, state, workspace).atexit = False

    @property
    def signature(self) -> str:
        """As in C."""
        kinds = [_C_TYPES.get(x.dtype, f"{x.dtype}_t") for x in (*self.inputs, *self.outputs)]
        return f"int64_t ({', '.join(f'{kind} *' for kind in [*kinds, 'void'])})"

    def _keeping_alive(self, item: Any) -> Any:
        item.owner = self
        return item

    @property
    def ctypes(self) -> Callable[..., int]:
        """For Python and for `numba.njit` code. Pass each array as `array.ctypes.data`."""
        pointers = [ctypes.c_void_p] * (len(self.inputs) + len(self.outputs) + 1)
        return self._keeping_alive(ctypes.CFUNCTYPE(ctypes.c_int64, *pointers)(self.address))

    def low_level_callable(self) -> Any:
        """For `scipy.integrate.quad` and its kin. A call that fails gives NaN."""
        scalar = TensorType("float64", ())
        if self.outputs != [scalar] or {*self.inputs} != {scalar}:
            raise TypeError(
                "a LowLevelCallable takes float64 scalars and gives one, but this function takes "
                f"{self.inputs} and gives {self.outputs}"
            )
        double = ctypes.c_double
        kind = ctypes.CFUNCTYPE(double, ctypes.c_int, ctypes.POINTER(double), ctypes.c_void_p)
        function = self._keeping_alive(kind(_integrand_address(len(self.inputs))))
        return imported("scipy").LowLevelCallable(function, ctypes.c_void_p(self.state))
