"""A program as plain data, which the cache can keep, and its linking into this process."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from symgrad.backends.cpu.runtime.linking import function_address, kernel_address
from symgrad.core.critical_sections import imported

# The kinds of `Link`.
DTYPE, CONSTANT, KERNEL, ROUTINE, EXTERNAL = range(5)
_SILENT_SECONDS = 2
# Whether it grows, and the registers of the bytes wanted, the bytes held and the address.
Reservation: TypeAlias = tuple[bool, int, int, int]


class Executable(NamedTuple):
    """`code` and `registers` are lists of `Word`s, and arrays once linked.

    Each dict is keyed by the program counter at an instruction that may ask for Python.
    """

    code: Any
    registers: Any
    reservations: dict[int, Reservation]
    subjects: dict[int, int]  # Indices into the compilation's `subjects`.
    symbols: list[int]  # The register of each of the compilation's `symbols`.
    counts: tuple[int, int]  # Of arguments and of results.
    outbox_words: int


def _address(link: tuple[Any, ...], constants: Sequence[np.ndarray]) -> int:
    kind, name, *parameters = link
    if kind == KERNEL:
        return kernel_address(name)
    if kind == ROUTINE:
        return function_address(name, *parameters)
    if kind == EXTERNAL:
        return imported("symgrad.backends.cpu.runtime.externals").external_address(name)
    return id(np.dtype(name)) if kind == DTYPE else constants[name].ctypes.data


def linked(executable: Executable, constants: Sequence[np.ndarray]) -> Executable:
    """With arrays of words. It compiles what the cache lacks, and a terminal sees how far it is."""
    links = dict.fromkeys(
        word for word in (*executable.code, *executable.registers) if type(word) is tuple
    )
    pieces = sum(link[0] in (KERNEL, ROUTINE) for link in links)
    began, done, line = time.monotonic(), 0, ""
    try:
        for link in links:
            if link[0] in (KERNEL, ROUTINE):
                done += 1
                if time.monotonic() - began > _SILENT_SECONDS and _has_terminal():
                    line = f"symgrad: compiling kernel {done} of {pieces}"
                    print(f"\r{line}", end="", file=sys.stderr, flush=True)
            links[link] = _address(link, constants)
    finally:
        if line:
            print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)
    code, registers = (
        np.array([*map(links.get, words, words)], "int64")
        for words in (executable.code, executable.registers)
    )
    return executable._replace(code=code, registers=registers)


def _has_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()
