"""A merge sort of integers, or of floats with no NaN, that moves several vectors at each step.

Blocks are sorted and merged in registers by bitonic networks. No branch depends on the keys, so
every input takes the same O(n log n) steps.
"""

import math
from collections.abc import Sequence

from symgrad.core.types import is_float
from symgrad.dialect.machine import vector_registers
from symgrad.dialect.memory import Pointer, load, reverse, store
from symgrad.dialect.primitives import shuffle, where
from symgrad.dialect.source import numba_subroutine
from symgrad.dialect.value import Value, constant
from symgrad.routines._keys import key_lanes, last_key
from symgrad.routines._lanes import greater, interleave, lesser, transpose


def _block_vectors() -> int:
    """A merge holds two blocks, and needs as many registers again to work in."""
    return vector_registers() // 4


def block_length(keys: Pointer) -> int:
    return _block_vectors() * key_lanes(keys)


def _padding(keys: Pointer) -> Value:
    return constant(math.inf if is_float(keys.dtype) else last_key(keys), keys.dtype)


def _load_block(keys: Pointer) -> list[Value]:
    lanes = key_lanes(keys)
    return [load(keys, at, lanes) for at in range(0, block_length(keys), lanes)]


def _store_block(keys: Pointer, block: Sequence[Value]) -> None:
    for at, vector in enumerate(block):
        store(keys, at * vector.lanes, vector.lanes, vector)


def _order_vectors(block: list[Value], flip: int) -> None:
    """Put each lane of vector i in order with the same lane of vector i ^ flip."""
    for low in range(_block_vectors()):
        if low < (high := low ^ flip):
            pair = block[low], block[high]
            block[low], block[high] = lesser(*pair), greater(*pair)


def _order_lanes(vector: Value, other: Value, flip: int) -> Value:
    """What is left in `vector` once each lane i is put in order with lane i ^ flip of `other`."""
    lanes = range(vector.lanes)
    other = shuffle(other, other, [lane ^ flip for lane in lanes])
    picks = [lane + vector.lanes * (lane > lane ^ flip) for lane in lanes]
    return shuffle(lesser(vector, other), greater(vector, other), picks)


def _halves(length: int) -> list[int]:
    return [length >> shift for shift in range(1, length.bit_length())]


def _sort_block(keys: Pointer) -> None:
    # Neighbours in the order share a lane until the end, so most stages need no shuffle.
    block = _load_block(keys)
    for run in reversed(_halves(2 * block_length(keys))[:-1]):
        if run <= _block_vectors():
            _order_vectors(block, run - 1)
        else:
            pairs = zip(block, reversed(block), strict=True)
            block = [_order_lanes(*pair, run // _block_vectors() - 1) for pair in pairs]
        for distance in _halves(run // 2):
            if distance < _block_vectors():
                _order_vectors(block, distance)
            else:
                block = [_order_lanes(x, x, distance // _block_vectors()) for x in block]
    _store_block(keys, transpose(block))


def _sort_bitonic(block: list[Value]) -> list[Value]:
    for distance in _halves(_block_vectors()):
        _order_vectors(block, distance)
    for at in range(0, _block_vectors(), 2):
        # Each interleaving brings the next stage's partners into the same lane of two vectors.
        pair = interleave(block[at], block[at + 1])
        for _ in _halves(block[at].lanes):
            pair = interleave(lesser(*pair), greater(*pair))
        block[at : at + 2] = pair
    return block


def _merge_blocks(held: Sequence[Value], keys: Pointer, out: Pointer) -> list[Value]:
    """Write the lower half of two sorted blocks, and return the upper."""
    backward = [reverse(vector) for vector in reversed(_load_block(keys))]
    _store_block(out, _sort_bitonic(list(map(lesser, held, backward))))
    return _sort_bitonic(list(map(greater, held, backward)))


@numba_subroutine
def _merge(keys: Pointer, out: Pointer, start: int, middle: int, stop: int) -> int:
    block = block_length(keys)
    held, left, right = _load_block(keys + start), start + block, middle
    for at in range(start, stop - block, block):
        left_is_less = keys[lesser(left, stop - 1)] <= keys[lesser(right, stop - 1)]
        from_left = (left < middle) & (left_is_less | (right == stop))
        held = _merge_blocks(held, keys + where(from_left, left, right), out + at)
        left += where(from_left, block, 0)
        right += where(from_left, 0, block)
    _store_block(out + (stop - block), held)
    return 0


@numba_subroutine
def sort_keys(keys: Pointer, count: int) -> Pointer:
    """Returns where the sorted keys are. `keys` must hold twice `count` and two blocks."""
    block, lanes = block_length(keys), key_lanes(keys)
    padded = (count + block - 1) & -block
    for at in range(count, padded, lanes):
        store(keys, at, lanes, _padding(keys))
    source = keys
    for stop in range(block, padded + 1, block):
        _sort_block(keys + (stop - block))
        # Runs merge as soon as they have a partner, while they are still in the cache.
        source, target, run = keys, keys + padded, block
        while (run < padded) & ((stop & run == 0) | (stop == padded)):
            start = (stop - 1) & (-2 * run)
            _merge(source, target, start, lesser(start + run, stop), stop)
            source, target, run = target, source, 2 * run
    return source
