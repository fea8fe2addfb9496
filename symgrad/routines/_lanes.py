"""Small traced helpers that the routines share."""

from collections.abc import Sequence
from typing import Any

from symgrad.dialect.building import call_symbol
from symgrad.dialect.primitives import intrinsic, shuffle, where
from symgrad.dialect.value import Integer, Value, as_value


def lesser(left: Integer, right: Integer) -> Any:
    """Of two signed integers, or two floats that are not NaN."""
    if isinstance(left, Value) and left.is_float:
        return where(left < right, left, right)
    return intrinsic("smin", left, right)


def greater(left: Integer, right: Integer) -> Any:
    if isinstance(left, Value) and left.is_float:
        return where(right > left, right, left)
    return intrinsic("smax", left, right)


def interleave(first: Value, second: Value) -> list[Value]:
    """Two vectors that take lanes from the operands in turn."""
    lanes = first.lanes
    order = [lane + side for lane in range(lanes) for side in (0, lanes)]
    return [shuffle(first, second, order[:lanes]), shuffle(first, second, order[lanes:])]


def transpose(rows: Sequence[Value]) -> list[Value]:
    """The same lanes, read down the columns. The number of rows is a power of two."""
    half = len(rows) // 2
    for _ in range(half.bit_length()):
        rows = [row for at in range(half) for row in interleave(rows[at], rows[at + half])]
    return list(rows)


def bit_length(word: Value) -> Any:
    """Of a word read as unsigned."""
    zeros = call_symbol("llvm.ctlz.i64", word.raw.type, word.raw, as_value(False).raw)
    return 64 - word.like(zeros)
