"""What a row of the table is, and sample inputs for rows."""

import functools
import operator
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import symgrad.tensor as st


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    function: Callable
    reference: Callable
    arguments: tuple
    keywords: dict
    smooth: bool

    @property
    def inputs(self):
        """The distinct arrays among the arguments."""
        found = {}
        _mapped([self.arguments, self.keywords], lambda array: found.setdefault(id(array), array))
        return list(found.values())

    def build(self, variables):
        """The symbolic outputs, with `variables` in the places of `inputs`."""
        return self._call(self.function, variables)

    def expected(self, arrays=None):
        with np.errstate(all="ignore"):
            return [np.asarray(item) for item in self._call(self.reference, arrays or self.inputs)]

    def _call(self, function, values):
        given = dict(zip(map(id, self.inputs), values, strict=True))
        arguments, keywords = _mapped([self.arguments, self.keywords], lambda item: given[id(item)])
        result = function(*arguments, **keywords)
        return list(result) if isinstance(result, tuple) else [result]

    def __str__(self):
        described = _mapped([self.arguments, self.keywords], lambda x: f"{x.dtype}{list(x.shape)}")
        parts = [*map(str, described[0]), *(f"{key}={item}" for key, item in described[1].items())]
        return f"{self.name}({', '.join(parts)})".replace("'", "")


def _mapped(item, change):
    if isinstance(item, list | tuple):
        return type(item)(_mapped(part, change) for part in item)
    if isinstance(item, dict):
        return {key: _mapped(part, change) for key, part in item.items()}
    if isinstance(item, slice):
        return slice(*_mapped((item.start, item.stop, item.step), change))
    return change(item) if isinstance(item, np.ndarray) else item


def case(name, *arguments, build=None, reference=None, smooth=True, **keywords):
    """A row: `st.<name>` must do what `np.<name>` does on these arguments.

    Each ndarray among them, at any depth, becomes a symbolic input. `build` and `reference` stand
    in for the two functions. `smooth=False` marks a point where finite differences say nothing.
    """
    function = build or operator.attrgetter(name)(st)
    return Case(name, function, reference or getattr(np, name), arguments, keywords, smooth)


def _sample(draw):
    """Equal requests give one array, which rows then share as one input."""

    @functools.cache
    @functools.wraps(draw)
    def sample(*shape, seed=0, **settings):
        generator = np.random.default_rng(zlib.crc32(repr((shape, seed, settings)).encode()))
        array = np.array(draw(generator, shape, **settings))
        array.flags.writeable = False
        return array

    return sample


@_sample
def real(generator, shape, low=-2.0, high=2.0, dtype="float64"):
    return generator.uniform(low, high, shape).astype(dtype)


@_sample
def whole(generator, shape, low=-9, high=9, dtype="int64"):
    return generator.integers(low, high, shape, dtype, endpoint=True)


@_sample
def truth(generator, shape):
    return generator.random(shape) < 0.5


def positive(*shape, **settings):
    return real(*shape, low=0.5, high=3.0, **settings)


def single(*shape, **settings):
    return real(*shape, dtype="float32", **settings)


def given(values, dtype=None):
    """An input with exactly these values."""
    return np.array(values, dtype)
