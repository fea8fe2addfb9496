"""The samplers as traced functions of a key, a counter, a flat position and their parameters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import SimpleNamespace

from symgrad.dialect import samplers
from symgrad.dialect.maths.arithmetic import absolute, floor, minimum, sqrt
from symgrad.dialect.maths.exponential import exp
from symgrad.dialect.maths.floats import from_bits
from symgrad.dialect.maths.logarithmic import log, log1p
from symgrad.dialect.maths.trigonometric import cos
from symgrad.dialect.primitives import any_lane, convert, loop_while, where
from symgrad.dialect.source import scalar_function
from symgrad.dialect.value import Value, constant, splat


def _settle(step: Callable[..., Sequence[Value]], pending: Value, *state: Value) -> list[Value]:
    def goes_on(attempt: Value, pending: Value, *_: Value) -> Value:
        return any_lane(pending) & (attempt < samplers.MOST_ATTEMPTS)

    def advance(attempt: Value, pending: Value, *state: Value) -> list[Value]:
        still, *following = step(attempt, *state)
        kept = (where(pending, *pair) for pair in zip(following, state, strict=True))
        return [attempt + 1, pending & still, *kept]

    return loop_while(goes_on, advance, [constant(0, "uint64"), pending, *state])[2:]


_TOOLS = SimpleNamespace(
    **{item.__name__: item for item in (absolute, cos, exp, floor, log, log1p, minimum, sqrt)},
    where=where,
    as_float=from_bits,
    like=lambda x, model: convert(x, model.dtype),
    settle=_settle,
)


def _traced(sampler: samplers.Sampler) -> Callable[..., Value]:
    def draw(key: Value, counter: Value, *operands: Value) -> Value:
        lanes = max(item.lanes for item in (key, counter, *operands))
        index, *parameters = (splat(item, lanes) for item in operands)
        return sampler.function(_TOOLS, samplers.Source(key, counter, index), *parameters)

    draw.__name__ = draw.__qualname__ = f"draw_{sampler.function.__name__}"
    draw.arity = sampler.count + 3  # type: ignore[attr-defined]
    return scalar_function(draw)


KERNELS = {name: _traced(sampler) for name, sampler in samplers.SAMPLERS.items()}
