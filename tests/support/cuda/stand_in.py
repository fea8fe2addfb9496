"""Devices that run the printed kernels on the CPU, with each thread a generator.

A barrier is a `yield`, so a block is stepped from barrier to barrier. `Interpreted` runs the source
as Python and watches every access. `Compiled` runs it under Numba, whose typing the GPU's shares.
"""

import ast
import contextlib
import functools
import re
import types

import numpy as np

from symgrad.backends.cuda import devices, vocabulary
from symgrad.backends.cuda.compiler import MOST_PARAMETERS, defined
from tests.support.cuda.memory import Library, OnDevice, junk

_SHARED = re.compile(r"    (\w+) = cuda\.shared\.array\((\d+), numpy\.(\w+)\)\n")


class KernelFault(Exception):
    pass


def shared_bytes(source):
    return sum(int(count) * np.dtype(kind).itemsize for _, count, kind in _SHARED.findall(source))


def _as_generator(source):
    """It takes its thread, its block and the shared arrays before the kernel's own arguments."""
    names = "".join(f"{name}, " for name, _, _ in _SHARED.findall(source))
    for old, new in {
        "def kernel(": f"def kernel(thread_number, block_number, {names}",
        "cuda.threadIdx.x": "thread_number",
        "cuda.blockIdx.x": "block_number",
        "cuda.atomic.add": "atomic_add",
        "cuda.atomic.exch": "atomic_exchange",
    }.items():
        source = source.replace(old, new)
    lines = enumerate(_SHARED.sub("", source).splitlines(), 1)
    source = "\n".join(line.replace("cuda.syncthreads()", f"yield {at}") for at, line in lines)
    return source + "\n    yield 0\n"


class StandIn(devices.Device):
    """`order` is 1 or -1, for threads and blocks alike."""

    def __init__(self, threads):
        super().__init__()
        self.xp, self.threads, self.order = Library(), threads, 1
        self.uploads, self.downloads, self.most_blocks = [], [], 0
        self.launches = []  # The blocks of each.

    def upload(self, array):
        self.uploads.append(array.shape)
        return super().upload(array)

    def download(self, array):
        self.downloads.append(array.shape)
        return array.hidden.copy()

    def compile(self, source, dtypes):
        assert len(dtypes) <= MOST_PARAMETERS
        assert shared_bytes(source) <= 48 * 1024
        kernel = self.generator(_as_generator(source))
        declarations = [(int(count), kind) for _, count, kind in _SHARED.findall(source)]
        names = re.search(r"def kernel\((.*)\):", source)[1].split(", ")

        def launch(blocks, _, arguments):
            assert 1 <= blocks < 2**31
            assert tuple(x.dtype if isinstance(x, OnDevice) else None for x in arguments) == dtypes
            self.launches.append(blocks)
            self.most_blocks = max(self.most_blocks, blocks)
            now = types.SimpleNamespace(block=0, thread=0, phase=0, reads={}, writes={})
            arguments = [
                self.seen(item.hidden, now, name) if isinstance(item, OnDevice) else np.int64(item)
                for name, item in zip(names, arguments, strict=False)
            ]
            kept = [[junk(*declared) for declared in declarations] for _ in range(blocks)]
            try:
                with np.errstate(all="ignore"):
                    for now.block in range(blocks)[:: self.order]:
                        shared = [self.seen(array, now, "shared") for array in kept[now.block]]
                        self._run_block(kernel, now, [*shared, *arguments])
            except IndexError as error:
                raise KernelFault(f"out of bounds: {error}, in\n{source}") from error
            except KernelFault as error:
                raise KernelFault(f"{error}, in\n{source}") from error

        return launch

    def _run_block(self, kernel, now, arguments):
        order = range(self.threads)[:: self.order]
        threads = {thread: kernel(thread, now.block, *arguments) for thread in order}
        while True:
            now.phase += 1
            barriers = {next(threads[now.thread], 0) for now.thread in order}
            if len(barriers) > 1:
                raise KernelFault(f"a divergent barrier: threads wait at {sorted(barriers)}")
            if barriers == {0}:
                return


class _Watched:
    """Two threads race if one writes an item that the other uses, with no barrier between them."""

    def __init__(self, array, now, may_race):
        self.array, self.now, self.may_race = array, now, may_race
        self.start, self.step, self.size = array.ctypes.data, array.itemsize, array.size

    def _note(self, index, kind):
        if not 0 <= index < self.size or isinstance(index, float | np.floating):
            raise IndexError(f"item {index} of {self.size}")
        if self.may_race:
            return
        now, address = self.now, self.start + self.step * int(index)
        earlier = now.writes.get(address, {}).items()
        if kind != "read":
            earlier = [*earlier, *now.reads.get(address, {}).items()]
        for (block, thread), (phase, other) in earlier:
            is_unordered = block != now.block or (phase == now.phase and thread != now.thread)
            if is_unordered and not kind == other == "atomic":
                raise KernelFault(f"a race: {other} and {kind} of item {index}")
        uses = now.reads if kind == "read" else now.writes
        uses.setdefault(address, {})[now.block, now.thread] = now.phase, kind

    def __getitem__(self, index):
        if isinstance(index, slice):
            if index.start < 0:
                raise IndexError(f"from item {index.start}")
            return _Watched(self.array[index], self.now, self.may_race)
        self._note(index, "read")
        return self.array[index]

    def __setitem__(self, index, value):
        # Any of the threads that fail a check may raise the block's flag.
        is_flag = self.size == 1 and type(value) is int and value == 1
        self._note(index, "atomic" if is_flag else "write")
        self.array[index] = np.asarray(value).astype(self.array.dtype)

    def add(self, index, value):
        self._note(index, "atomic")
        self.array[index] += value

    def exchange(self, index, value):
        self._note(index, "atomic")
        self.array[index] = value


class Interpreted(StandIn):
    scope = vocabulary.for_simulator(contextlib.nullcontext()) | {
        "atomic_add": _Watched.add,
        "atomic_exchange": _Watched.exchange,
        "device_function": lambda function: function,
    }

    def generator(self, source):
        return defined(source, self.scope)["kernel"]

    def seen(self, array, now, name):
        return _Watched(array, now, may_race=name == "errors")


class _RefusingNegatives(ast.NodeTransformer):
    """Numba's bounds check lets them count from the end."""

    def visit_Subscript(self, node):
        self.generic_visit(node)
        holder, field = (node.slice, "lower") if type(node.slice) is ast.Slice else (node, "slice")
        setattr(holder, field, ast.Call(ast.Name("not_negative"), [getattr(holder, field)], []))
        return node


@functools.cache
def _numba_scope():
    import numba
    from numba.extending import intrinsic

    jit = numba.njit(boundscheck=True, error_model="numpy")

    @jit
    def not_negative(index):
        if index < 0:
            raise IndexError("a negative offset")
        return index

    @jit
    def atomic_add(array, index, value):
        array[not_negative(index)] += value

    @jit
    def atomic_exchange(array, index, value):
        array[not_negative(index)] = value

    names = {"not_negative": not_negative, "atomic_add": atomic_add, "device_function": jit}
    names["atomic_exchange"] = atomic_exchange
    return vocabulary.for_numba(intrinsic, numba.types, on_gpu=False) | names


class Compiled(StandIn):
    def generator(self, source):
        source, scope = ast.unparse(_RefusingNegatives().visit(ast.parse(source))), _numba_scope()
        return scope["device_function"](defined(source, scope)["kernel"])

    def seen(self, array, now, name):
        return array
