"""Matrix products."""

from typing import Any

from symgrad.backends.dialect.memory import dtype_of
from symgrad.backends.dialect.primitives import float64
from symgrad.backends.dialect.source import numba_function


@numba_function
def matmul(
    a: Any, b: Any, out: Any, rows: int, columns: int, inner: int,
    a_row_step: int, a_inner_step: int, b_inner_step: int, b_column_step: int,
    part: int, parts: int,
) -> int:  # fmt: skip
    """Write share `part` of `parts` of a @ b to the contiguous `out`."""
    for row in range(rows * part // parts, rows * (part + 1) // parts):
        for column in range(columns):
            total = float64(0)
            for at in range(inner):
                left = a[row * a_row_step + at * a_inner_step]
                total += float64(left * b[at * b_inner_step + column * b_column_step])
            out[row * columns + column] = dtype_of(out)(total)
    return 0
