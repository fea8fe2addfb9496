"""Sparse matrices of bools, which say what each item of an array depends on."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy import sparse

Marks: TypeAlias = sparse.csr_array
MOST_ENTRIES = 100_000_000


class TooDenseError(ValueError):
    """A pattern would have more than `MOST_ENTRIES` entries."""


class UnknownError(Exception):
    """An op's own rule needs a value or a shape that is not known."""


def marks_at(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> Marks:
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


def numbered(shape: Sequence[int], first: int = 0) -> np.ndarray:
    return np.arange(first, first + math.prod(shape)).reshape(shape)


def stacked(parts: Sequence[Marks]) -> Marks:
    return parts[0] if len(parts) == 1 else sparse.vstack(parts, "csr")


def joined(parts: Sequence[Marks]) -> Marks | None:
    distinct = {id(part): part for part in parts}.values()
    return functools.reduce(operator.add, distinct) if parts else None


def _refuse_dense(marks: Marks, rows: np.ndarray) -> None:
    if (count := np.diff(marks.indptr)[rows].sum()) > MOST_ENTRIES:
        raise TooDenseError(f"{count:,} entries")


def rows_of(marks: Marks, rows: np.ndarray) -> Marks:
    _refuse_dense(marks, rows)
    return marks[rows]


def product(reads: Marks, marks: Marks) -> Marks:
    _refuse_dense(marks, reads.indices)
    return reads @ marks


def by_axes(
    marks: Marks, shape: Sequence[int], result: Sequence[int], pairs: Sequence[tuple[int, int]]
) -> Marks:
    """Each item of the result reads all those whose indices match along the pairs of axes."""
    pairs = [(own, other) for own, other in pairs if shape[own] == result[other] != 1]
    count = math.prod(shape[own] for own, _ in pairs)

    def groups(lengths: Sequence[int], axes: list[int]) -> np.ndarray:
        numbers = numbered([*(lengths[at] for at in axes), *[1] * (len(lengths) - len(axes))])
        return np.broadcast_to(np.moveaxis(numbers, range(len(axes)), axes), lengths).ravel()

    read, written = groups(shape, [at for at, _ in pairs]), groups(result, [at for _, at in pairs])
    if len(read) == len(written) == count and np.array_equal(read, written):
        return marks
    if len(read) != count or (np.diff(read) != 1).any():
        marks = marks_at(read, np.arange(len(read)), (count, len(read))) @ marks
    return rows_of(marks, written)
