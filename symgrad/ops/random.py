"""Random draws, as pure functions of a state: a uint64 key and counter."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from symgrad.core.nulls import grad_undefined
from symgrad.core.primitive import Primitive
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.variable import Apply, Variable
from symgrad.ir import expressions as ir
from symgrad.ir import samplers
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ops.views import disconnected

_SMOOTH_FORMS = {
    "normal": "loc + scale * rng.normal(size=size)",
    "uniform": "low + (high - low) * rng.uniform(size=size)",
    "exponential": "scale * rng.exponential(size=size)",
    "gamma": "scale * rng.gamma(shape, size=size), for a fixed shape",
    "multivariate_normal": "mean + cholesky(cov) @ rng.normal(size=length)",
    "permutation": "x[rng.permutation(x.shape[0])]",
}


def following(state: Variable) -> Variable:
    """The next state. Draws from the two read no block in common."""
    return state + np.array([0, samplers.BLOCKS_PER_DRAW], "uint64")


@value_record
class Random(Primitive):
    """Its parameters are the `count` inputs after the first. `subject` names it in errors."""

    subject: str
    count: int

    def __str__(self) -> str:
        return self.subject

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[1 <= place <= self.count] for place in range(len(node.inputs))]

    def grad(self, inputs: list[Variable], output_grads: list[Variable]) -> list[Variable]:
        form = _SMOOTH_FORMS.get(self.subject, "a smooth function of them and of a fixed draw")
        reason = f"a random draw has no derivative by its parameters. Reparameterise it as {form}"
        terms = disconnected(inputs)
        for place in range(1, 1 + self.count):
            terms[place] = grad_undefined(self, place, inputs[place], reason)
        return terms


@value_record
class Draw(Random):
    """Takes a state, the sampler's parameters in one dtype, and if `sized` the result's lengths.

    Along the first `batch_rank` axes, every row is made from the same random bits.
    """

    sampler: str
    sized: bool
    batch_rank: int = 0

    def dtypes(self, state: Variable, first: Variable, *_: Variable) -> str:
        return "bool" if self.sampler == "bernoulli" else first.dtype

    def shapes(self, shapes: Shapes, state: Variable, *rest: Variable) -> Shape:
        shapes.same(shapes.of(state)[0], 2, "a state has {} items instead of {}")
        given = [shapes.of(parameter) for parameter in rest[: self.count]]
        if not self.sized:
            return shapes.broadcast(*given)
        size = shapes.lengths(rest[self.count :])
        for shape in given:
            shapes.broadcast_to(shape, size)
        return size

    def compute(self, state: np.ndarray, *rest: np.ndarray) -> np.ndarray:
        parameters, size = rest[: self.count], tuple(map(int, rest[self.count :]))
        shape = size if self.sized else np.broadcast_shapes(*(item.shape for item in parameters))
        row = shape[self.batch_rank :]
        places = np.broadcast_to(np.arange(math.prod(row), dtype="uint64").reshape(row), shape)
        source = samplers.Source(state[0], state[1], places)
        spread = (np.broadcast_to(item, shape) for item in parameters)
        return getattr(samplers, self.sampler)(_TOOLS, source, *spread)

    def lower(self, emit: Emitter, state: Array, *rest: Array) -> Array:
        axes, row = axes_of(emit.shape)[self.batch_rank :], emit.shape[self.batch_rank :]
        place = ir.cast(ir.position(ir.flat_index(axes, row)), "uint64")
        parameters = (array.broadcast(emit.shape) for array in rest[: self.count])
        operands = (state.at(0), state.at(1), place, *parameters)
        element = ir.call(f"draw_{self.sampler}", *operands, dtype=emit.dtype)
        return emit.store(Array(emit.shape, element))


@value_record
class Drawn(Random):
    """Takes a draw that was built from other ops, which it returns, and then its parameters."""

    is_view = True

    def compute(self, value: np.ndarray, *_: np.ndarray) -> np.ndarray:
        return value

    def expand(self, value: Variable, *_: Variable) -> Variable:
        return value


def _settle(step: Callable[..., Sequence[Any]], pending: Any, *state: Any) -> Sequence[Any]:
    for turn in range(samplers.MOST_TURNS):
        if not pending.any():
            break
        still, *changed = step(turn, *state)
        state = tuple(np.where(pending, *pair) for pair in zip(changed, state, strict=True))
        pending = pending & still
    return state


_TOOLS = SimpleNamespace(
    **{name: getattr(np, name) for name in "absolute cos exp floor log log1p minimum sqrt".split()},
    where=np.where,
    as_float=lambda bits: bits.view("float64"),
    like=lambda x, model: np.asarray(x, model.dtype),
    settle=_settle,
)
