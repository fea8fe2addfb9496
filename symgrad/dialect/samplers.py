"""One item of each distribution, written once for the evaluator and for every back end.

A sampler takes `tools`, a `Source` and its parameters. It ends, with some value, for any
parameters. Besides functions named as NumPy's, the tools have:

- `as_float(bits)`: a uint64 read as a float64;
- `like(x, model)`: x in the dtype of the model;
- `settle(step, pending, *state)`: the state, after `pending, *state = step(attempt, *state)` has
  been repeated for each item while it is pending, at most `MOST_ATTEMPTS` times.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from symgrad.core.records import record
from symgrad.dialect.philox import LOW_HALF, Items, philox

_Function = TypeVar("_Function", bound=Callable[..., object])

Tools: TypeAlias = SimpleNamespace

MOST_ATTEMPTS = 256
# No sampler reads this many blocks for one item, so states this far apart share none.
BLOCKS_PER_DRAW = 16 * MOST_ATTEMPTS
# Below this mean, counts are found by a search. The rejection methods hold from it on.
_LARGE_MEAN = 10
_LONGEST_SEARCH = 80
_STIRLING = (1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


@record
class Source(Generic[Items]):
    """The random bits of the item at a flat position."""

    key: Items
    counter: Items
    position: Items

    def skip(self, blocks: Items | int) -> Source[Items]:
        return Source(self.key, self.counter + blocks, self.position)

    def bits(self) -> tuple[Items, Items]:
        return philox(self.key, self.position, self.counter)

    def units(self, tools: Tools) -> list[Items]:
        """Two uniform float64 numbers, strictly between 0 and 1."""
        return [tools.as_float((word >> 12) | (1023 << 52)) - (1 - 2**-53) for word in self.bits()]


class Sampler(NamedTuple):
    """The function takes `count` parameters, which share one of the `dtypes`."""

    function: Callable[..., Any]
    count: int  # type: ignore[assignment]
    dtypes: tuple[str, ...]


SAMPLERS: dict[str, Sampler] = {}


def _sampler(*dtypes: str) -> Callable[[_Function], _Function]:
    def listed(function: _Function) -> _Function:
        SAMPLERS[function.__name__] = Sampler(function, function.__code__.co_argcount - 2, dtypes)
        return function

    return listed


@_sampler("float32", "float64")
def uniform(tools: Tools, source: Source[Items], low: Items, high: Items) -> Items:
    value = low + (high - low) * tools.like(source.units(tools)[0], low)
    return tools.where(value < high, value, low)  # Rounding can reach the open end.


@_sampler("float64")
def bernoulli(tools: Tools, source: Source[Items], p: Items) -> Items:
    return source.units(tools)[0] < p


@_sampler("uint64")
def integers(tools: Tools, source: Source[Items], first: Items, last: Items) -> Items:
    """The count of choices times a fraction of 128 bits, by long multiplication in uint64."""
    span = last - first
    carry: Items | int = 0
    for word in source.bits():
        for digit in (word & LOW_HALF, word >> 32):
            lower = digit * (span & LOW_HALF) + digit + (carry & LOW_HALF)
            carry = digit * (span >> 32) + (carry >> 32) + (lower >> 32)
    return first + carry


@_sampler("float32", "float64")
def normal(tools: Tools, source: Source[Items], loc: Items, scale: Items) -> Items:
    return loc + scale * _standard_normal(tools, source, loc)


def _standard_normal(tools: Tools, source: Source[Items], model: Items) -> Items:
    """By Box and Muller's method."""
    radial, angular = (tools.like(unit, model) for unit in source.units(tools))
    return tools.sqrt(-2 * tools.log(radial)) * tools.cos(math.pi * angular)


@_sampler("float32", "float64")
def exponential(tools: Tools, source: Source[Items], scale: Items) -> Items:
    return scale * -tools.like(tools.log(source.units(tools)[0]), scale)


@_sampler("float64")
def gamma(tools: Tools, source: Source[Items], shape: Items, scale: Items) -> Items:
    factor, exponent = _gamma_parts(tools, source, shape)
    return scale * factor * tools.exp(exponent)


@_sampler("float64")
def beta(tools: Tools, source: Source[Items], a: Items, b: Items) -> Items:
    """x / (x + y) for two gamma draws, in a form that holds where both would underflow."""
    x, x_exponent = _gamma_parts(tools, source, a)
    y, y_exponent = _gamma_parts(tools, source.skip(BLOCKS_PER_DRAW // 2), b)
    return x / (x + y * tools.exp(y_exponent - x_exponent))


def _gamma_parts(tools: Tools, source: Source[Items], shape: Items) -> tuple[Items, Items]:
    """A gamma draw as factor * exp(exponent), by Marsaglia and Tsang's method (2000)."""
    centre = tools.where(shape < 1, shape + 1, shape) - 1 / 3
    spread = 1 / (3 * tools.sqrt(centre))

    def attempt(number: Items, *_: Items) -> tuple[Items, ...]:
        deviate = _standard_normal(tools, source.skip(2 * number), shape)
        height, spare = source.skip(2 * number + 1).units(tools)
        step = spread * deviate
        excess = step * (3 + step * (3 + step))  # (1 + step)^3 - 1, which must not cancel.
        limit = 0.5 * deviate * deviate + centre * (3 * tools.log1p(step) - excess)
        root = 1 + step
        return (root <= 0) | (tools.log(height) > limit), centre * (root * root * root), spare

    factor, spare = tools.settle(attempt, shape >= 0, shape, shape)
    return factor, tools.where(shape < 1, tools.log(spare) / tools.absolute(shape), 0)


@_sampler("float64")
def poisson(tools: Tools, source: Source[Items], lam: Items) -> Items:
    """For a large mean, by Hörmann's PTRS (1993)."""
    is_small = lam < _LARGE_MEAN
    count = _search(tools, source, is_small, tools.exp(-lam), lambda k: lam / k, _LONGEST_SEARCH)
    width = 0.931 + 2.53 * tools.sqrt(lam)
    hat = _Hat(lam + 0.43, width, 0.02483 * width - 0.059, 1.1239 + 1.1328 / (width - 3.4))
    pending = (lam >= _LARGE_MEAN) & (lam < math.inf)
    return _reject(tools, source, pending, count, hat, lambda k: _log_poisson(tools, k, lam))


@_sampler("float64")
def binomial(tools: Tools, source: Source[Items], n: Items, p: Items) -> Items:
    """For a large mean, by Hörmann's BTRS (1993). It counts the rarer outcome."""
    rare = tools.minimum(p, 1 - p)
    mean, odds, none = n * rare, rare / (1 - rare), tools.exp(n * tools.log1p(-rare))
    most = tools.minimum(n, tools.like(_LONGEST_SEARCH, n))
    count = _search(tools, source, mean < _LARGE_MEAN, none, lambda k: odds * (n - k + 1) / k, most)

    def log_mass(k: Items) -> Items:
        """Up to a constant: of two Poisson counts with a given sum, each is binomial."""
        both = _log_poisson(tools, k, mean) + _log_poisson(tools, n - k, n - mean)
        return tools.where(k > n, -math.inf, both)

    deviation = tools.sqrt(mean * (1 - rare))
    width = 1.15 + 2.53 * deviation
    height = (2.83 + 5.1 / width) * deviation * tools.exp(log_mass(tools.floor(mean + rare)))
    hat = _Hat(mean + 0.5, width, 0.0248 * width + 0.01 * rare - 0.0873, height)
    count = _reject(tools, source, (mean >= _LARGE_MEAN) & (n > 0), count, hat, log_mass)
    return tools.where(p > 0.5, n - count, count)


def _search(
    tools: Tools,
    source: Source[Items],
    pending: Items,
    mass: Items,
    ratio: Callable[[Items], Items],
    most: Items | int,
) -> Items:
    """Inverts a distribution from 0 up, given its mass there and mass(k) / mass(k - 1)."""

    def step(attempt: Items, count: Items, rest: Items, mass: Items) -> tuple[Items, ...]:
        count, rest = count + 1, rest - mass
        mass = mass * ratio(count)
        return (rest > mass) & (count < most), count, rest, mass

    unit = source.units(tools)[0]
    return tools.settle(step, pending & (unit > mass), tools.floor(unit), unit, mass)[0]


class _Hat(NamedTuple, Generic[Items]):
    """A curve above a distribution's masses, whose integral is easily inverted."""

    centre: Items
    width: Items
    tail: Items
    height: Items


def _reject(
    tools: Tools,
    source: Source[Items],
    pending: Items,
    count: Items,
    hat: _Hat[Items],
    log_mass: Callable[[Items], Items],
) -> Items:
    """`count`, with a draw by transformed rejection where it is pending."""

    def attempt(number: Items, _: Items) -> tuple[Items, ...]:
        across, up = source.skip(number).units(tools)
        offset = across - 0.5
        nearness = 1 / (0.5 - tools.absolute(offset))
        k = tools.floor((2 * hat.tail * nearness + hat.width) * offset + hat.centre)
        level = up * hat.height / (hat.tail * nearness * nearness + hat.width)
        return (k < 0) | (tools.log(level) > log_mass(k)), k

    return tools.settle(attempt, pending, count)[0]


def _log_poisson(tools: Tools, k: Items, mean: Items) -> Items:
    """k log(mean) - mean - log(k!), whose terms are too large to subtract for a large mean."""
    # Stirling's series gives (k + 8)!, and the eight extra factors are divided out.
    shifted = k + 9
    inverse = 1 / shifted
    series: Items | int = 0
    factors = tools.sqrt(inverse * (0.5 / math.pi))
    for term in _STIRLING:
        series = series * (inverse * inverse) + term
    for extra in range(1, 9):
        factors = factors * ((k + extra) * inverse)
    gap = mean - shifted
    return (k * tools.log1p(gap * inverse) - gap) + (tools.log(factors) - series * inverse)
