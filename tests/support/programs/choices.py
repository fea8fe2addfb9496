"""The choices that shape a program. Failures shrink towards the first option of each.

They come in blocks: one for the start, one for the end, and one for each step. So a step can be cut
out, or simplified, and leave the choices of the others as they were.
"""

import numpy as np
from hypothesis import strategies

_BYTES, _MOST_STEPS = 128, 9
BLOCKS = strategies.lists(
    strategies.binary(min_size=_BYTES, max_size=_BYTES), min_size=3, max_size=2 + _MOST_STEPS
)


class Choices:
    """`source` is drawn from BLOCKS, or is a seed, or the `made` of an earlier program."""

    def __init__(self, source):
        if isinstance(source, int):
            rng = np.random.default_rng(source)
            source = [rng.bytes(_BYTES) for _ in range(3 + rng.integers(_MOST_STEPS))]
        self._blocks, self.made = source, [[] for _ in source]

    def turn_to(self, block):
        self._block, self._made = self._blocks[block], self.made[block]

    def below(self, count):
        at = len(self._made)
        if isinstance(self._block, bytes):
            self._made.append(int.from_bytes(self._block[2 * at : 2 * at + 2]) * count >> 16)
        else:
            self._made.append(sum(self._block[at : at + 1]) % count)
        return self._made[-1]

    def choice(self, items):
        return items[self.below(len(items))]

    def chance(self, probability):
        return self.below(20) >= 20 - round(20 * probability)

    def shuffled(self, count):
        rest = list(range(count))
        return [rest.pop(self.below(len(rest))) for _ in range(count)]
