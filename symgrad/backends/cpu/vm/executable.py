"""A program as plain data, which the cache can keep, and its linking into this process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from symgrad.backends.cpu.runtime import linking, system
from symgrad.backends.cpu.runtime.quotas import thread_count
from symgrad.core.critical_sections import imported

# The kinds of `Link`.
DTYPE, CONSTANT, CODE, EXTERNAL = range(4)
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
    has_tasks: bool  # Whether some kernel may have several.


def _address(link: tuple[Any, ...], constants: Sequence[np.ndarray]) -> int:
    kind, name = link[:2]
    if kind == CODE:
        return linking.address_of(linking.Piece(*link[1:]))
    if kind == EXTERNAL:
        return imported("symgrad.backends.cpu.runtime.externals").external_address(name)
    return id(np.dtype(name)) if kind == DTYPE else constants[name].ctypes.data


def linked(executable: Executable, constants: Sequence[np.ndarray]) -> Executable:
    """With arrays of words. It compiles what the cache lacks."""
    links = dict.fromkeys(
        word for word in (*executable.code, *executable.registers) if type(word) is tuple
    )
    pieces = [system.INTERPRETER, *(linking.Piece(*x[1:]) for x in links if x[0] == CODE)]
    needs_pool = executable.has_tasks and thread_count() > 1
    linking.link(pieces + [system.THREAD_POOL] * needs_pool)
    addresses = {link: _address(link, constants) for link in links}
    code, registers = (
        np.array([*map(addresses.get, words, words)], "int64")
        for words in (executable.code, executable.registers)
    )
    return executable._replace(code=code, registers=registers)
