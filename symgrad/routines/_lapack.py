"""Calls into BLAS and LAPACK, which run on the calling thread alone.

OpenBLAS's own threads would compete with the pool for cores, and its results vary with their
number. Its count is process-wide, so the first caller sets it to 1, and the last puts it back.
"""

from typing import TypeAlias

from symgrad.dialect.memory import Pointer, atomic_swap, by_reference, call, pointer
from symgrad.dialect.primitives import int32, int64, uint8, where
from symgrad.dialect.source import numba_subroutine
from symgrad.dialect.value import Integer, Operand, Value, as_value
from symgrad.ir.routines import External

# The words by which callers share OpenBLAS's thread count. `THREADS` is their address.
LOCKED, USERS, USUAL_COUNT, GET_COUNT, SET_COUNT = range(5)
THREADS = External("blas.threads")
# A matrix's first item, and its steps down and across, of which one is 1.
_Strided: TypeAlias = tuple[Pointer, int, int]


class Letter:  # The options that LAPACK takes as characters.
    ALL, COLUMNS, FORWARD, LEFT, LOWER, NO, RIGHT = b"ACFLLNR"
    SOME, TRANSPOSED, UNIT, UPPER, VECTORS = b"STUUV"


def externals(library: str, dtype: str, *names: str) -> list[External]:
    return [External(f"{library}.{'s' if dtype == 'float32' else 'd'}{name}") for name in names]


def letter(code: Integer) -> Value:
    return uint8(code)


def fortran(function: Integer, *arguments: Operand | Pointer) -> None:
    """Scalars go by reference, and integers in 32 bits: the ops have checked that they fit."""

    def passed(item: Operand | Pointer) -> Pointer:
        if isinstance(item, Pointer):
            return item
        return by_reference(int32(item) if as_value(item).dtype == "int64" else item)

    call(function, *map(passed, arguments))


@numba_subroutine
def count_user(threads: int, change: int) -> int:
    """`change` is 1 before a run of calls, and -1 after it."""
    words = pointer(threads, int64)
    if words[SET_COUNT] == 0:
        return 0
    is_held = atomic_swap(words, LOCKED, 0, 1)
    while not is_held:
        is_held = atomic_swap(words, LOCKED, 0, 1)
    if words[USERS] == 0:
        words[USUAL_COUNT] = int64(int32(call(words[GET_COUNT])))
        call(words[SET_COUNT], int32(1))
    words[USERS] += change
    if words[USERS] == 0:
        call(words[SET_COUNT], int32(words[USUAL_COUNT]))
    atomic_swap(words, LOCKED, 1, 0)
    return 0


@numba_subroutine
def added_by_blas(
    c: _Strided, scale: float, a: _Strided, b: _Strided, rows: int, inner: int, columns: int,
    gemm: int, threads: int,
) -> bool:  # fmt: skip
    """c += scale * a @ b, in float64. On a GPU it does nothing, and returns False."""
    count_user(threads, 1)
    fortran(
        gemm, _form(a), _form(b), rows, columns, inner, scale, a[0], a[1] * a[2], b[0], b[1] * b[2],
        1.0, c[0], c[2],
    )  # fmt: skip
    count_user(threads, -1)
    return True


def _form(matrix: _Strided) -> Value:
    return letter(where(matrix[1] == 1, Letter.NO, Letter.TRANSPOSED))
