"""The choices that shape a program. Failures shrink towards the first option of each."""

import numpy as np


class Choices:
    """`source` is a seed, the `made` of an earlier program, or a function like `below`."""

    def __init__(self, source):
        self.made = []
        if isinstance(source, int):
            self._source = np.random.default_rng(source).integers
        elif isinstance(source, list):
            earlier = iter(source)
            self._source = lambda count: next(earlier, 0) % count
        else:
            self._source = source

    def below(self, count):
        self.made.append(int(self._source(count)) if count > 1 else 0)
        return self.made[-1] if count > 1 else self.made.pop()

    def choice(self, items):
        return items[self.below(len(items))]

    def chance(self, probability):
        return self.below(20) >= 20 - round(20 * probability)

    def shuffled(self, count):
        rest = list(range(count))
        return [rest.pop(self.below(len(rest))) for _ in range(count)]
