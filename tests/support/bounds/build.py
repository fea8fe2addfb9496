"""`with checked():` compiles functions with checks, and raises if one of their accesses strays.

SYMGRAD_TEST_BOUNDS=1 puts all of the op table's kernels and all the random programs under it.
"""

import contextlib
import copy
import functools
import importlib
import os
from dataclasses import dataclass
from unittest import mock

from symgrad.backends.cpu import runner
from symgrad.backends.cpu.codegen.launches import Launch
from symgrad.backends.cpu.codegen.names import Callee
from symgrad.backends.cpu.runtime import linking
from symgrad.backends.cpu.vm import compiler
from symgrad.backends.cpu.vm.bytecode import Opcode
from symgrad.core import sizes
from symgrad.dialect.frontend import to_llvm
from symgrad.dialect.vocabulary import defined
from symgrad.ir.expressions import Buffer
from symgrad.ir.routines import External
from symgrad.ir.statements import Grow
from tests.support.bounds import monitor
from tests.support.bounds.rewriting import checked_kernel, checked_routine

CHECKS_ALL = os.environ.get("SYMGRAD_TEST_BOUNDS") == "1"
_sources = []  # Of the kernels, by their numbers.


class OutOfBounds(AssertionError):
    pass


@functools.cache
def _kernel_address(source, count):
    def llvm_source():
        return checked_kernel(to_llvm(defined(source), linking.KERNEL_PARAMETERS), count)

    return monitor.loaded((source, count), llvm_source)


@functools.cache
def _routine_address(name, parameters):
    module, _, function = name.rpartition(".")
    routine = getattr(importlib.import_module(module), function)
    return monitor.loaded((name, parameters), lambda: checked_routine(to_llvm(routine, parameters)))


@dataclass(frozen=True)
class _Register:
    number: int


class _Compilation(compiler.Compilation):
    """Passes each kernel the extents of its arguments, after the arguments themselves."""

    def __init__(self, *arguments):
        self._grown = {}  # For each buffer that grows, the register of the bytes last asked for.
        super().__init__(*arguments)

    def _word(self, item):
        if isinstance(item, Callee):
            return self._new(_routine_address(item.name, item.parameters))
        return item.number if isinstance(item, _Register) else super()._word(item)

    def _kernel(self, step):
        return _kernel_address(step.shared_source, step.own_count)

    def _step(self, step, section):
        if isinstance(step, Launch):
            return self._checked_launch(step, section)
        super()._step(step, section)
        if isinstance(step, Grow):
            wanted = self.register(step.count * step.buffer.item_bytes)
            grown = self._grown.setdefault(step.buffer, self._new())
            self._arithmetic(section, Opcode.MAXIMUM, grown, wanted, wanted)

    def _checked_launch(self, step, section):
        extents = [word for item in step.arguments for word in self._extent(item, step, section)]
        longer = copy.copy(step)
        longer.arguments = [*step.arguments, *extents, len(_sources)]
        _sources.append(step.source)
        longer.own_count = len(step.arguments)
        super()._step(longer, section)

    def _extent(self, item, step, section):
        """In bytes: the whole, the part that one call owns, and its steps by thread and task."""
        if not isinstance(item, Buffer):
            size = 40 if isinstance(item, External) and item.name == "blas.threads" else -1
            return size, size, 0, 0
        whole = _Register(self._allocated(item, section))
        for mapping in step.mappings:
            for buffer, copies in mapping.scratch.items():
                if copies is item and not (mapping.is_lone_product and buffer in mapping.partials):
                    own = mapping.tile_items(buffer) if buffer in mapping.tiles else buffer.size
                    apart = copies.shape[1] * (mapping.owns_tiles if buffer in mapping.tiles else 1)
                    steps = (0, apart) if buffer in mapping.partials else (apart, 0)
                    return whole, *(count * item.item_bytes for count in (own, *steps))
        return whole, whole, 0, 0

    def _allocated(self, buffer, section):
        """A block may have room to spare from an earlier call, which is not the buffer's."""
        self.address(buffer)
        if buffer.data is not None:
            return self.register(buffer.data.nbytes)
        shape = self._results[buffer][1] if buffer in self._results else buffer.shape
        size = self._grown.get(buffer) or self.register(sizes.product(shape) * buffer.item_bytes)
        held = self._held.get(self._blocks.get(buffer, buffer), size)
        self._arithmetic(section, Opcode.MINIMUM, least := self._new(), size, held)
        return least


def _fault():
    kernel, tag, start, stop, size = monitor.words[monitor.FAULT :][:5].tolist()
    if tag == 0:
        owner = "no buffer"
    elif tag <= monitor.OUTBOX_TAG:
        owner = "the arguments" if tag == monitor.OUTBOX_TAG else f"arguments[{tag}]"
    else:
        owner = (
            f"a stack array of {'a routine' if tag >= monitor.ROUTINE_STACK_TAGS else 'its own'}"
        )
    return f"a kernel reached bytes {start}:{stop} of {owner}, which has {size}\n{_sources[kernel]}"


@contextlib.contextmanager
def checked():
    """A stray access is turned aside, and is reported in place of whatever else went wrong."""
    monitor.start()
    monitor.words[monitor.FAULTS] = 0
    try:
        with (
            mock.patch.object(compiler, "Compilation", _Compilation),
            mock.patch.object(runner, "cached", lambda _, build: build()),
        ):
            yield
    finally:
        if monitor.words[monitor.FAULTS]:
            raise OutOfBounds(_fault())


def checked_if(is_wanted):
    return checked() if is_wanted or CHECKS_ALL else contextlib.nullcontext()
