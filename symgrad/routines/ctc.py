"""The CTC cost of one sequence, from its log probabilities. It works in float64, on scalars.

A path that has spelt u labels ends in a blank, `blank[u]`, or in the last of them, `label[u]`.
Each step merges paths two at a time, and notes the share that each side had. The posterior then
flows back along those shares, which needs neither an exponential nor any scaling.

`symbols` holds width + 1 words, and `scratch` 5 rows of that length, and for the
posterior, 2 more a step. The result is 1 for a bad length, 2 for a blank label, and 3 for a label
beyond the alphabet.
"""

import functools
from math import inf

from symgrad.core.sizes import Size
from symgrad.dialect.maths.exponential import logaddexp, sigmoid
from symgrad.dialect.memory import Pointer, advanced, narrowed
from symgrad.dialect.primitives import float64, int64, where
from symgrad.dialect.source import numba_function, numba_subroutine
from symgrad.dialect.value import Value
from symgrad.ir.routines import Needs, routine


def _needs(dtype: str, steps: Size, alphabet: Size, width: Size, kept_rows: int = 0) -> Needs:
    scratch = [("int64", width + 1), ("float64", (width + 1) * (5 + kept_rows * steps))]
    return Needs(100 * steps * (width + 1), scratch)


@routine(_needs)
def cost(
    scores: Pointer, labels: Pointer, length: Pointer, out: Pointer,
    steps: int, alphabet: int, width: int, symbols: Pointer, scratch: Pointer,
) -> int:  # fmt: skip
    count = _read_labels(labels, length[0], steps, alphabet, width, symbols)
    if count < 0:
        return -count
    out[0] = narrowed(_forward(scores, length[0], alphabet, symbols, count, scratch, int64(0)), out)
    return 0


@routine(functools.partial(_needs, kept_rows=2))
def cost_and_posterior(
    scores: Pointer, labels: Pointer, length: Pointer, out: Pointer, posterior: Pointer,
    steps: int, alphabet: int, width: int, symbols: Pointer, scratch: Pointer,
) -> int:  # fmt: skip
    count = _read_labels(labels, length[0], steps, alphabet, width, symbols)
    if count < 0:
        return -count
    stride = 2 * (count + 1)
    out[0] = narrowed(_forward(scores, length[0], alphabet, symbols, count, scratch, stride), out)
    for at in range(steps * alphabet):
        posterior[at] = 0
    return _backward(posterior, length[0], alphabet, symbols, count, scratch)


@numba_function
def _read_labels(
    labels: Pointer, length: int, steps: int, alphabet: int, width: int, symbols: Pointer
) -> int:
    """Puts the labels from `symbols[1]` on. Returns their count, or minus a failure's number."""
    if (length < 0) | (length > steps):
        return -1
    symbols[0], count = 0, 0
    for at in range(width):
        symbol = labels[at]
        if (symbol == 0) | (symbol >= alphabet):
            return where(symbol == 0, -2, -3)
        if symbol > 0:
            count += 1
            symbols[count] = symbol
    return count


def _merged(left: Value, right: Value) -> tuple[Value, Value]:
    """The log of a sum, and the share of it that comes from the left."""
    return logaddexp(left, right), sigmoid(where(left == right, 0.0, left - right))


@numba_subroutine
def _forward(
    scores: Pointer, length: int, alphabet: int, symbols: Pointer, count: int, scratch: Pointer,
    stride: int,
) -> Value:  # fmt: skip
    """Each step's shares lie `stride` after the last's. With 0, they are not kept."""
    size = count + 1
    blank, label, either = scratch, advanced(scratch, size), advanced(scratch, 2 * size)
    for u in range(size):
        blank[u], label[u] = where(u == 0, 0.0, -inf), -inf
    for step in range(length):
        row, shares = advanced(scores, step * alphabet), advanced(scratch, 3 * size + step * stride)
        for u in range(size):
            either[u], shares[u] = _merged(blank[u], label[u])
        for u in range(1, size):
            # Only a blank can part two equal labels.
            entering = where(symbols[u] == symbols[u - 1], blank[u - 1], either[u - 1])
            total, shares[size + u] = _merged(label[u], entering)
            label[u] = total + float64(row[symbols[u]])
        for u in range(size):
            blank[u] = either[u] + float64(row[0])
    total, either[0] = _merged(blank[count], label[count])
    return 0.0 - total


@numba_function
def _backward(
    posterior: Pointer, length: int, alphabet: int, symbols: Pointer, count: int, scratch: Pointer
) -> int:
    """`blank` and `label` now hold the chance that the path is in each state."""
    size = count + 1
    blank, label, ends_in_blank = scratch, advanced(scratch, size), scratch[2 * size]
    for u in range(size):
        blank[u], label[u] = 0.0, 0.0
    blank[count], label[count] = ends_in_blank, 1 - ends_in_blank
    for step in range(length - 1, -1, -1):
        row, shares = advanced(posterior, step * alphabet), advanced(scratch, (3 + 2 * step) * size)
        blanks, stayed = 0.0, 0.0
        for u in range(size):
            blanks += blank[u]
            either, direct, staying = blank[u], 0.0, 0.0
            if u < count:
                chance, symbol = label[u + 1], symbols[u + 1]
                row[symbol] += narrowed(chance, row)
                staying = chance * shares[size + u + 1]
                direct = where(symbol == symbols[u], chance - staying, 0.0)
                either += chance - staying - direct
            blank[u] = either * shares[u] + direct
            label[u], stayed = either * (1 - shares[u]) + stayed, staying
        row[0] = narrowed(blanks, row)
    return 0
