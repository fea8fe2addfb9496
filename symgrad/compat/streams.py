"""The old random streams. They have the old distributions, and other numbers."""

from __future__ import annotations

import math
from collections.abc import Callable

import symgrad.tensor as st
from symgrad.compat.standing import either, refuse
from symgrad.core.conversion import IntegerLike, ShapeLike, TensorLike
from symgrad.core.shared import SharedVariable
from symgrad.core.types import DTypeLike, dtype_name
from symgrad.graph import Variable
from symgrad.tensor.random.stream import Seed
from symgrad.tensor.shapes import as_lengths


class RandomStream(st.random.RandomStream):
    """Aesara's stream, whose arguments are NumPy's but for the rate of `gamma`."""

    def updates(self) -> list[tuple[SharedVariable, Variable | None]]:
        return [(state, state.default_update) for state in self._states]

    state_updates = property(updates)

    def gamma(  # type: ignore[override]
        self, shape: TensorLike, rate: TensorLike, size: ShapeLike | None = None, *,
        dtype: DTypeLike = None,
    ) -> Variable:  # fmt: skip
        return super().gamma(shape, st.true_divide(1, rate), size, dtype=dtype)

    def multinomial(  # type: ignore[override]
        self, n: IntegerLike, p: TensorLike, size: ShapeLike | None = None, *,
        dtype: DTypeLike = "int64",
    ) -> Variable:  # fmt: skip
        p = st.as_tensor_variable(p)
        batch = as_lengths(p.shape[:-1] if size is None else size)
        picks = self.categorical(p, [n, *batch])
        return st.cast(st.eq(picks[..., None], st.arange(p.shape[-1])).sum(axis=0), dtype)

    def choice(  # type: ignore[override]
        self, a: TensorLike, size: ShapeLike | None = None, replace: bool = True,
        p: TensorLike | None = None,
    ) -> Variable:  # fmt: skip
        refuse("a choice without replacement", p=p is not None and not replace)
        a = st.as_tensor_variable(a)
        a = a if a.ndim else st.arange(a)
        if replace:
            return a[
                self.integers(a.shape[0], size=size) if p is None else self.categorical(p, size)
            ]
        lengths = as_lengths(() if size is None else size)
        return a[self.permutation(a.shape[0])[: st.mul(1, *lengths)].reshape(lengths)]


def lone_draw(
    distribution: str, /, *arguments: object, rng: object = None, name: str | None = None,
    **keywords: object,
) -> Variable:  # fmt: skip
    """A draw outside any stream had an unseeded state that nothing updated, so calls repeat it."""
    refuse(f"{distribution} (use a RandomStream)", rng=rng is not None)
    stream = RandomStream()
    result = getattr(stream, distribution)(*arguments, **keywords)
    for state in stream._states:
        state.default_update = None
    result.name = name
    return result


def _lengths(size: ShapeLike | None, ndim: int | None) -> list[Variable] | None:
    return None if size is None else as_lengths(size, ndim)


class RandomStreams:
    """Theano's streams, which take the size first."""

    def __init__(self, seed: Seed | None = None, use_cuda: object = None) -> None:
        self.stream = RandomStream(seed)

    def seed(self, seed: Seed | None = None) -> None:
        self.stream.seed(seed)

    def updates(self) -> list[tuple[SharedVariable, Variable | None]]:
        return self.stream.updates()

    state_updates = property(updates)

    def _noise(
        self, draw: Callable[..., Variable], size: ShapeLike | None, ndim: int | None,
        dtype: DTypeLike, *parameters: TensorLike,
    ) -> list[Variable]:  # fmt: skip
        """Standard draws, and the parameters in their dtype, so that gradients reach those."""
        dtype = dtype_name(dtype)
        variables = [st.as_tensor_variable(item, dtype=dtype) for item in parameters]
        size = st.add(*variables).shape if size is None else size
        return [draw(size=as_lengths(size, ndim), dtype=dtype), *variables]

    def uniform(
        self, size: ShapeLike | None = None, low: TensorLike = 0, high: TensorLike = 1,
        ndim: int | None = None, dtype: DTypeLike = None, nstreams: object = None,
    ) -> Variable:  # fmt: skip
        noise, low, high = self._noise(self.stream.uniform, size, ndim, dtype, low, high)
        return low + (high - low) * noise

    def normal(
        self, size: ShapeLike | None = None, avg: TensorLike = 0, std: TensorLike = 1,
        ndim: int | None = None, dtype: DTypeLike = None, nstreams: object = None,
        truncate: bool = False,
    ) -> Variable:  # fmt: skip
        draw = self._within_two_deviations if truncate else self.stream.normal
        noise, avg, std = self._noise(draw, size, ndim, dtype, avg, std)
        return avg + std * noise

    def _within_two_deviations(self, size: ShapeLike, dtype: str) -> Variable:
        mass = math.erf(math.sqrt(2))
        return math.sqrt(2) * st.erfinv(self.stream.uniform(-mass, mass, size, dtype=dtype))

    def binomial(
        self, size: ShapeLike | None = None, n: TensorLike = 1, p: TensorLike | None = None,
        ndim: int | None = None, dtype: DTypeLike = "int64", nstreams: object = None, *,
        prob: TensorLike | None = None,
    ) -> Variable:  # fmt: skip
        p = either(p, prob, 0.5)
        if isinstance(n, int) and n == 1:  # A comparison, whose gradient is zero and not undefined.
            noise, p = self._noise(self.stream.uniform, size, ndim, None, p)
            return st.cast(noise < p, dtype)
        return self.stream.binomial(n, p, _lengths(size, ndim), dtype=dtype)

    def multinomial(
        self, size: ShapeLike | None = None, n: IntegerLike = 1, pvals: TensorLike = (0.5, 0.5),
        ndim: int | None = None, dtype: DTypeLike = "int64", nstreams: object = None,
    ) -> Variable:  # fmt: skip
        return self.stream.multinomial(n, pvals, _lengths(size, ndim), dtype=dtype)

    def random_integers(
        self, size: ShapeLike | None = None, low: TensorLike = 0, high: TensorLike = 1,
        ndim: int | None = None, dtype: DTypeLike = "int64",
    ) -> Variable:  # fmt: skip
        return self.stream.integers(low, high, _lengths(size, ndim), dtype, endpoint=True)

    def poisson(
        self, size: ShapeLike | None = None, lam: TensorLike = 1, ndim: int | None = None,
        dtype: DTypeLike = "int64",
    ) -> Variable:  # fmt: skip
        return self.stream.poisson(lam, _lengths(size, ndim), dtype=dtype)

    def choice(
        self, size: ShapeLike | None = None, a: TensorLike = 2, replace: bool = True,
        p: TensorLike | None = None, ndim: int | None = None, dtype: DTypeLike = "int64",
    ) -> Variable:  # fmt: skip
        return st.cast(self.stream.choice(a, _lengths(size, ndim), replace, p), dtype)

    def permutation(
        self, size: ShapeLike | None = None, n: IntegerLike = 1, ndim: int | None = None,
        dtype: DTypeLike = "int64",
    ) -> Variable:  # fmt: skip
        keys = self.stream.uniform(size=[*(_lengths(size, ndim) or ()), n], dtype="float64")
        return st.cast(st.argsort(keys), dtype)

    def shuffle_row_elements(self, input: Variable) -> Variable:
        return st.take_along_axis(input, self.permutation(input.shape[:-1], input.shape[-1]))


class MRG_RandomStreams(RandomStreams):
    """Its seed is fixed by default."""

    def __init__(self, seed: Seed = 12345, use_cuda: object = None) -> None:
        super().__init__(seed)
