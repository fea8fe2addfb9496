"""Philox4x32-10 (Salmon and others, 2011): 128 random bits as a function of a key and a counter.

Only operators are used, so the same code serves NumPy's arrays and a back end's traced values.
"""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from symgrad.dialect.value import Value

Items = TypeVar("Items", np.ndarray, Value)
LOW_HALF = 2**32 - 1


def philox(key: Items, low: Items, high: Items) -> tuple[Items, Items]:
    """The low and high words of the block at the counter (low, high). All are uint64."""
    # Each 32-bit word is in the low half of a uint64, under bits that are never read. A product of
    # two such halves is one instruction in every vector unit, which a 64-bit product is not.
    keys, words = (key, key >> 32), (low, low >> 32, high, high >> 32)
    for _ in range(10):
        first, second = (words[0] & LOW_HALF) * 0xD2511F53, (words[2] & LOW_HALF) * 0xCD9E8D57
        mixed = (second >> 32) ^ (words[1] ^ keys[0]), (first >> 32) ^ (words[3] ^ keys[1])
        words = mixed[0], second, mixed[1], first
        keys = (keys[0] + 0x9E3779B9, keys[1] + 0xBB67AE85)
    return (words[0] & LOW_HALF) | (words[1] << 32), (words[2] & LOW_HALF) | (words[3] << 32)
