"""Routines that one GPU thread runs for each row. Their source is put in the calling kernel.

So they use only each other and the kernel vocabulary, which is imported here just to be named.
Each takes what the CPU's of its name takes, with flat arrays for pointers, and may leave off
scratch that it does not need. They stay in bounds whatever the data.
"""

from collections.abc import Callable
from math import inf
from typing import Any

from symgrad.backends.dialect.maths import add, logaddexp, multiply, sigmoid
from symgrad.backends.dialect.primitives import float32, float64


def named(name: str, dtype: str) -> Callable[..., Any]:
    """The routine, or its own version for the dtype of its first operand."""
    name = name.rpartition(".")[2]
    return globals().get(f"{name}_{dtype}") or globals()[name]


def needed_by(function: Callable[..., Any]) -> list[Callable[..., Any]]:
    """The routines that it calls, and then itself."""
    found = [globals().get(name) for name in function.__code__.co_names]
    callees = [item for item in found if item and getattr(item, "__module__", None) == __name__]
    return list(dict.fromkeys([*(part for item in callees for part in needed_by(item)), function]))


def recurrence(factors: Any, terms: Any, out: Any, count: int) -> int:
    if count > 0:
        carried = out[0] = terms[0]
        for at in range(1, count):
            carried = out[at] = add(multiply(factors[at], carried), terms[at])
    return 0


def recurrence_float32(factors: Any, terms: Any, out: Any, count: int) -> int:
    if count > 0:
        out[0], carried = terms[0], float64(terms[0])
        for at in range(1, count):
            carried = add(multiply(float64(factors[at]), carried), float64(terms[at]))
            out[at] = float32(carried)
    return 0


def cumsum(x: Any, out: Any, count: int) -> int:
    if count > 0:
        carried = out[0] = x[0]
        for at in range(1, count):
            carried = out[at] = add(carried, x[at])
    return 0


def cumsum_float32(x: Any, out: Any, count: int) -> int:
    if count > 0:
        out[0], carried = x[0], float64(x[0])
        for at in range(1, count):
            carried += float64(x[at])
            out[at] = float32(carried)
    return 0


def cumprod(x: Any, out: Any, count: int) -> int:
    if count > 0:
        carried = out[0] = x[0]
        for at in range(1, count):
            carried = out[at] = multiply(carried, x[at])
    return 0


def _is_less(left: Any, right: Any) -> Any:
    """NaN is the largest."""
    return (left < right) | ((left == left) & (right != right))


def place(ordered: Any, value: Any, out: Any, count: int, after_ties: int) -> int:
    low = 0
    while count > 0:
        half = count >> 1
        middle = ordered[low + half]
        if _is_less(middle, value[0]) | ((after_ties != 0) & (not _is_less(value[0], middle))):
            low += count - half
        count = half
    out[0] = low
    return 0


def _beats(x: Any, first: int, second: int, k: int) -> Any:
    """Whether one position comes before another in topk's result."""
    low, high = (x[second], x[first]) if k > 0 else (x[first], x[second])
    return _is_less(low, high) | ((first < second) & (not _is_less(high, low)))


def _sink(x: Any, heap: Any, size: int, hole: int, position: int, k: int) -> int:
    """Fills a hole in a heap of positions, in which each beats its parent."""
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        sibling = min(child + 1, size - 1)
        if _beats(x, heap[child], heap[sibling], k):
            child = sibling
        if _beats(x, heap[child], position, k):
            break
        heap[hole], hole = heap[child], child
    heap[hole] = position
    return 0


def topk(x: Any, positions: Any, count: int, k: int) -> int:
    """The best so far are a heap in `positions`, so most items cost one comparison."""
    wanted = abs(k)
    for at in range(wanted - 1, -1, -1):
        _sink(x, positions, wanted, at, at, k)
    for at in range(wanted, count):
        if _beats(x, at, positions[0], k):
            _sink(x, positions, wanted, 0, at, k)
    for size in range(wanted - 1, 0, -1):
        worst = positions[0]
        _sink(x, positions, size, 0, positions[size], k)
        positions[size] = worst
    return 0


# The CPU's module for CTC explains the states, the shares and the room.
def cost(
    scores: Any, labels: Any, length: Any, out: Any,
    steps: int, alphabet: int, width: int, symbols: Any, room: Any,
) -> int:  # fmt: skip
    count = _read_labels(labels, length[0], steps, alphabet, width, symbols)
    if count < 0:
        return -count
    out[0] = _forward(scores, length[0], alphabet, symbols, count, room, 0)
    return 0


def cost_and_posterior(
    scores: Any, labels: Any, length: Any, out: Any, posterior: Any,
    steps: int, alphabet: int, width: int, symbols: Any, room: Any,
) -> int:  # fmt: skip
    count = _read_labels(labels, length[0], steps, alphabet, width, symbols)
    if count < 0:
        return -count
    out[0] = _forward(scores, length[0], alphabet, symbols, count, room, 2 * (count + 1))
    for at in range(steps * alphabet):
        posterior[at] = 0
    return _backward(posterior, length[0], alphabet, symbols, count, room)


def _read_labels(
    labels: Any, length: int, steps: int, alphabet: int, width: int, symbols: Any
) -> int:
    if (length < 0) | (length > steps):
        return -1
    symbols[0], count = 0, 0
    for at in range(width):
        symbol = labels[at]
        if (symbol == 0) | (symbol >= alphabet):
            return -2 if symbol == 0 else -3
        if symbol > 0:
            count += 1
            symbols[count] = symbol
    return count


def _merged(left: Any, right: Any) -> Any:
    gap: Any = 0.0 if left == right else left - right
    return logaddexp(left, right), sigmoid(gap)


def _forward(
    scores: Any, length: int, alphabet: int, symbols: Any, count: int, room: Any, stride: int
) -> Any:
    size = count + 1
    blank, label, either = room, room[size:], room[2 * size :]
    for u in range(size):
        blank[u], label[u] = -inf, -inf
    blank[0] = 0.0
    for step in range(length):
        row, shares = step * alphabet, 3 * size + step * stride
        for u in range(size):
            either[u], room[shares + u] = _merged(blank[u], label[u])
        for u in range(1, size):
            entering = blank[u - 1] if symbols[u] == symbols[u - 1] else either[u - 1]
            total, room[shares + size + u] = _merged(label[u], entering)
            label[u] = total + float64(scores[row + symbols[u]])
        for u in range(size):
            blank[u] = either[u] + float64(scores[row])
    total, either[0] = _merged(blank[count], label[count])
    return 0.0 - total


def _backward(
    posterior: Any, length: int, alphabet: int, symbols: Any, count: int, room: Any
) -> int:
    size = count + 1
    blank, label, ends_in_blank = room, room[size:], room[2 * size]
    for u in range(size):
        blank[u], label[u] = 0.0, 0.0
    blank[count], label[count] = ends_in_blank, 1 - ends_in_blank
    for step in range(length - 1, -1, -1):
        row, shares = step * alphabet, (3 + 2 * step) * size
        blanks, stayed = 0.0, 0.0
        for u in range(size):
            blanks += blank[u]
            either, direct, staying = blank[u], 0.0, 0.0
            if u < count:
                chance, symbol = label[u + 1], symbols[u + 1]
                posterior[row + symbol] += chance
                staying = chance * room[shares + size + u + 1]
                direct = chance - staying if symbol == symbols[u] else 0.0
                either += chance - staying - direct
            blank[u] = either * room[shares + u] + direct
            label[u], stayed = either * (1 - room[shares + u]) + stayed, staying
        posterior[row] = blanks
    return 0
