"""Passes numbers as arguments, so that kernels that differ only in those are compiled once.

The generators mark each number whose value LLVM could make no use of. A marked float is always
passed. A marked integer is passed if it differs among the kernels of one program.
"""

from __future__ import annotations

import math
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from symgrad.core.types import is_float
from symgrad.ir.expressions import Call, Literal

_MARKED = re.compile("«(.*?)»")
_COMMONEST = (0, 0.5, 1, 2)
_BY_SECOND_OPERAND = ("floor_divide", "remainder", "power", "left_shift", "right_shift")


class Bits(NamedTuple):
    """A kernel's argument that is this very word."""

    word: int


def marked(number: float) -> str:
    return f"«{number!r}»"


def unmarked(source: str) -> str:
    return source.replace("«", "").replace("»", "")


def may_be_passed(item: Literal, user: Call | None = None) -> bool:
    """Not if it may make an operation cheaper, as a divisor of 4 or an exponent of 1.5 does."""
    name = user.name if user and user.arguments[-1] is item else ""
    if not is_float(item.dtype):
        return item.dtype == "int64" and name not in _BY_SECOND_OPERAND
    size = abs(item.value)
    if not math.isfinite(size) or size in _COMMONEST:
        return False
    is_exact_divisor = name.endswith("divide") and math.frexp(size)[0] == 0.5
    return not (is_exact_divisor or (name == "power" and size % 0.5 == 0))


def _is_integer(number: str) -> bool:
    return number.lstrip("-").isdigit()


def _word(number: str) -> Bits:
    packed = None if _is_integer(number) else struct.pack("d", float(number))
    return Bits(struct.unpack("q", packed)[0] if packed else int(number))


def _generalised(
    texts: Sequence[str], rows: Sequence[Sequence[str]], first_word: int
) -> Iterator[tuple[str, list[Bits]]]:
    """`rows` holds each kernel's numbers, which stand between the `texts`."""
    names: dict[tuple[str, ...], str] = {}
    header, parts = [], [texts[0]]
    for column, text in zip(zip(*rows, strict=True), texts[1:], strict=True):
        is_integer = _is_integer(column[0])
        if column not in names and not (is_integer and len(set(column)) == 1):
            word = f"arguments[{first_word + len(names)}]"
            names[column] = name = f"number{len(names)}"
            header.append(
                f"    {name} = {word if is_integer else f'reinterpret({word}, float64)'}\n"
            )
        parts += names.get(column, column[0]), text
    signature, body = "".join(parts).split("\n", 1)
    source = f"{signature}\n{''.join(header)}{body}"
    return ((source, [_word(column[at]) for column in names]) for at in range(len(rows)))


def shared(kernels: Sequence[tuple[str, int]]) -> list[tuple[str, list[Bits]]]:
    """For each marked source with its count of arguments, what to compile, and more arguments."""
    alike: dict[tuple[tuple[str, ...], int], dict[tuple[str, int], list[str]]] = defaultdict(dict)
    for source, count in dict.fromkeys(kernels):
        parts = _MARKED.split(source)
        alike[tuple(parts[::2]), count][source, count] = parts[1::2]
    results: dict[tuple[str, int], tuple[str, list[Bits]]] = {}
    for (texts, count), rows in alike.items():
        results.update(zip(rows, _generalised(texts, [*rows.values()], count + 1), strict=True))
    return [results[kernel] for kernel in kernels]
