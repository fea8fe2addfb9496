"""Random draws, as pure functions of a state: a uint64 key and counter."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from symgrad.core.nulls import grad_undefined
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.dialect import samplers
from symgrad.dialect.maths import draws
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ops.checks import is_subject
from symgrad.ops.labels import unlabelled
from symgrad.ops.operands import ARRAY, INTEGER
from symgrad.ops.primitive import Batched, BatchResult, Primitive
from symgrad.ops.views import disconnected, lined_up

_SMOOTH_FORMS = {
    "normal": "loc + scale * rng.normal(size=size)",
    "uniform": "low + (high - low) * rng.uniform(size=size)",
    "exponential": "scale * rng.exponential(size=size)",
    "gamma": "scale * rng.gamma(shape, size=size), for a fixed shape",
    "multivariate_normal": "mean + cholesky(cov) @ rng.normal(size=length)",
    "lognormal": "exp(mean + sigma * rng.normal(size=size))",
    "laplace": "loc + scale * rng.laplace(size=size)",
    "gumbel": "loc + scale * rng.gumbel(size=size)",
    "choice": "a[rng.choice(a.shape[0], size)]",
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
    axis_labels = unlabelled

    def __str__(self) -> str:
        return self.subject

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[1 <= index <= self.count] for index in range(len(node.inputs))]

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        form = _SMOOTH_FORMS.get(self.subject, "a smooth function of them and of a fixed draw")
        reason = f"a random draw has no derivative by its parameters. Reparameterise it as {form}"
        terms = disconnected(inputs)
        for index in range(1, 1 + self.count):
            terms[index] = grad_undefined(self, index, inputs[index], reason)
        return terms


@value_record
class Draw(Random):
    """Takes a state, the sampler's parameters in one dtype, and if `sized` the result's lengths.

    Along the first `batch_rank` axes, every row is made from the same random bits.
    """

    sampler: str
    sized: bool
    batch_rank: int = 0
    stored_name = "draw"
    operands = ARRAY, ARRAY, ARRAY, ...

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
        indices = np.broadcast_to(np.arange(math.prod(row), dtype="uint64").reshape(row), shape)
        source = samplers.Source(state[0], state[1], indices)
        spread = (np.broadcast_to(item, shape) for item in parameters)
        return samplers.SAMPLERS[self.sampler].function(_TOOLS, source, *spread)

    def accepts(self, state: Variable, *rest: Variable) -> bool:
        sampler, dtype = samplers.SAMPLERS.get(self.sampler), rest[0].dtype
        return (
            sampler is not None
            and is_subject(self.subject)
            and (state.dtype, state.ndim, self.count) == ("uint64", 1, sampler.count)
            and dtype in sampler.dtypes
            and [x.dtype for x in rest[: self.count]] == [dtype] * self.count
            and all(self.sized and INTEGER(x, state) for x in rest[self.count :])
        )

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        """A row gets the draw that it would get alone, so the rows share their random bits."""
        state, *rest = inputs
        pairs, shape = list(zip(rest[: self.count], flags[1:], strict=False)), rest[self.count :]
        if flags[0] or any(flags[1 + self.count :]):
            return None
        rank = len(shape) if self.sized else max(x.ndim - flag for x, flag in pairs)
        parameters = [lined_up(x, flag, rank) for x, flag in pairs]
        wide = replace(self, batch_rank=self.batch_rank + 1)
        return wide(state, *parameters, *([size, *shape] if self.sized else []))

    def lower(self, emit: Emitter, state: Array, *rest: Array) -> Array:
        axes, row = axes_of(emit.shape)[self.batch_rank :], emit.shape[self.batch_rank :]
        index = ir.cast(ir.position(ir.flat_index(axes, row)), "uint64")
        parameters = (array.broadcast(emit.shape) for array in rest[: self.count])
        operands = (state.at(0), state.at(1), index, *parameters)
        element = ir.call(draws.KERNELS[self.sampler].__name__, *operands, dtype=emit.dtype)
        return emit.store(Array(emit.shape, element))


@value_record
class Drawn(Random):
    """Takes a draw that was built from other ops, which it returns, and then its parameters."""

    is_view = True
    stored_name = "drawn"
    operands = ARRAY, ARRAY, ...

    def compute(self, value: np.ndarray, *_: np.ndarray) -> np.ndarray:
        return value

    def expand(self, value: Variable, *_: Variable) -> Variable:
        return value

    def accepts(self, value: Variable, *parameters: Variable) -> bool:
        return is_subject(self.subject) and self.count == len(parameters)

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        return [Batched(self(*inputs), flags[0])]


def _settle(
    step: Callable[..., Sequence[np.ndarray]], pending: np.ndarray, *state: np.ndarray
) -> Sequence[np.ndarray]:
    for attempt in range(samplers.MOST_ATTEMPTS):
        if not pending.any():
            break
        still, *changed = step(attempt, *state)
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
