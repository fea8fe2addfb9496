"""The address of a kernel or routine: from this process, from the disk, or by compiling it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from symgrad.backends.cpu.runtime.loader import load
from symgrad.core import disk_cache
from symgrad.core.critical_sections import critical_section
from symgrad.dialect.source import Compiled, Parameters

KERNEL_PARAMETERS = ("int64*", "int64", "int64")


class Piece(NamedTuple):
    """Native code, by its source, in the dialect or LLVM's, or by a function's dotted name."""

    text: str
    parameters: Parameters = KERNEL_PARAMETERS


_addresses: dict[Piece, int] = {}


def _is_found(piece: Piece) -> bool:
    if piece not in _addresses and (code := disk_cache.fetch(repr(piece))) is not None:
        _addresses[piece] = load(code)
    return piece in _addresses


def link(pieces: Iterable[Piece]) -> None:
    """Loads them all. Those that must be compiled are compiled together, on several cores."""
    missing = list(dict.fromkeys(pieces))
    while missing:  # Again, if the handler of an interruption raised nothing.
        with critical_section() as interruptions:
            if missing := [piece for piece in missing if not _is_found(piece)]:
                from symgrad.backends.cpu.runtime.batches import compiled

                for piece, code in compiled(missing, interruptions):
                    _addresses[piece] = load(disk_cache.keep(repr(piece), code))


def address_of(piece: Piece) -> int:
    if piece not in _addresses:
        link([piece])
    return _addresses[piece]


def path_of(code: Compiled) -> str:
    """The dotted name by which a cached executable finds the function again."""
    return f"{code.function.__module__}.{code.function.__name__}"
