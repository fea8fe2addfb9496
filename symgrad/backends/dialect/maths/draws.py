"""The samplers as traced functions of a key, a counter, a flat position and their parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from symgrad.backends.dialect.maths.arithmetic import absolute, floor, minimum, sqrt
from symgrad.backends.dialect.maths.exponential import exp
from symgrad.backends.dialect.maths.floats import from_bits
from symgrad.backends.dialect.maths.logarithmic import log, log1p
from symgrad.backends.dialect.maths.trigonometric import cos
from symgrad.backends.dialect.primitives import any_lane, convert, loop_while, where
from symgrad.backends.dialect.value import Value, constant, splat
from symgrad.ir import samplers


def _settle(step: Callable[..., Sequence[Value]], pending: Value, *state: Value) -> list[Value]:
    def goes_on(turn: Value, pending: Value, *_: Value) -> Value:
        return any_lane(pending) & (turn < samplers.MOST_TURNS)

    def advance(turn: Value, pending: Value, *state: Value) -> list[Value]:
        still, *following = step(turn, *state)
        kept = (where(pending, *pair) for pair in zip(following, state, strict=True))
        return [turn + 1, pending & still, *kept]

    return loop_while(goes_on, advance, [constant(0, "uint64"), pending, *state])[2:]


_TOOLS = SimpleNamespace(
    **{item.__name__: item for item in (absolute, cos, exp, floor, log, log1p, minimum, sqrt)},
    where=where,
    as_float=from_bits,
    like=lambda x, model: convert(x, model.dtype),
    settle=_settle,
)


def _traced(sampler: Callable[..., Any]) -> Callable[..., Value]:
    def draw(key: Value, counter: Value, *operands: Value) -> Value:
        lanes = max(item.lanes for item in (key, counter, *operands))
        place, *parameters = (splat(item, lanes) for item in operands)
        return sampler(_TOOLS, samplers.Source(key, counter, place), *parameters)

    draw.__name__ = draw.__qualname__ = f"draw_{sampler.__name__}"
    draw.arity = sampler.__code__.co_argcount + 1  # type: ignore[attr-defined]
    return draw


draw_bernoulli = _traced(samplers.bernoulli)
draw_beta = _traced(samplers.beta)
draw_binomial = _traced(samplers.binomial)
draw_exponential = _traced(samplers.exponential)
draw_gamma = _traced(samplers.gamma)
draw_integers = _traced(samplers.integers)
draw_normal = _traced(samplers.normal)
draw_poisson = _traced(samplers.poisson)
draw_uniform = _traced(samplers.uniform)
