"""The stream that owns the states of random variables, and its distributions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from symgrad.core.conversion import ShapeLike, TensorLike, as_tensor_variable
from symgrad.core.locks import with_priority
from symgrad.core.shared import SharedVariable, shared
from symgrad.core.types import DTypeLike, dtype_name, is_float
from symgrad.core.variable import Variable
from symgrad.ops.arguments import integer_scalar, one_axis
from symgrad.ops.arithmetic import maximum
from symgrad.ops.elementwise import cast
from symgrad.ops.random import Draw, Drawn, following
from symgrad.ops.views import length
from symgrad.tensor.creation import zeros_like
from symgrad.tensor.cumulative import cumsum
from symgrad.tensor.indexing import take
from symgrad.tensor.random.composed import ComposedDraws
from symgrad.tensor.random.parameters import (
    as_counts,
    as_indices,
    as_real,
    checked,
    count_dtype,
    covariance_root,
    float_dtype,
    integer_range,
    not_negative,
    positive,
    probability,
    tolerance,
    trials,
)
from symgrad.tensor.searching import searchsorted
from symgrad.tensor.shapes import as_lengths
from symgrad.tensor.sorting import argsort

Seed: TypeAlias = int | np.integer | Sequence[int] | np.ndarray


class RandomStream(ComposedDraws):
    """A source of random variables, with the methods of NumPy's Generator but other numbers.

    A variable is drawn anew at each call of a function, and has one value in all its uses there.
    Its values depend only on the seed, on how many variables the stream made before it, and on
    how often it has been drawn: not on the number of threads.

    `size` is None for the shape that the parameters broadcast to, or a length, a tuple of lengths
    or a shape vector, which may be symbolic. Floats are float32 if the float parameters are, and
    otherwise floatX. A parameter outside its domain, or NaN, is a ValueError. The gradient with
    respect to every parameter is undefined.
    """

    def __init__(self, seed: Seed | None = None) -> None:
        self._states: list[SharedVariable] = []
        self.seed(seed)

    def __repr__(self) -> str:
        return "<RandomStream>"

    def seed(self, seed: Seed | None = None) -> None:
        """Start all the stream's variables again, as in a new stream with this seed."""
        self._entropy = np.random.SeedSequence(seed).entropy
        # All at once, or a call in another thread could leave some states a draw ahead.
        with_priority(self._restart, [state.lock for state in self._states])

    def _restart(self) -> None:
        for index, state in enumerate(self._states):
            state.set_value(self._first_state(index))

    def _first_state(self, index: int) -> np.ndarray:
        sequence = np.random.SeedSequence(self._entropy, spawn_key=(index,))
        return sequence.generate_state(2, np.uint64)

    def _next_state(self) -> SharedVariable:
        state = shared(self._first_state(len(self._states)), "random_state", shape=(2,))
        state.default_update = following(state)
        return state

    def _new_state(self) -> Variable:
        self._states.append(state := self._next_state())
        return state

    def _draw(
        self, sampler: str, parameters: Sequence[Variable], size: ShapeLike | None,
        subject: str | None = None,
    ) -> Variable:  # fmt: skip
        state = self._next_state()
        op = Draw(subject or sampler, len(parameters), sampler, sized=size is not None)
        result = op(state, *parameters, *([] if size is None else as_lengths(size)))
        self._states.append(state)
        return result

    def normal(
        self, loc: TensorLike = 0, scale: TensorLike = 1, size: ShapeLike | None = None, *,
        dtype: DTypeLike = None,
    ) -> Variable:  # fmt: skip
        """Normal draws with mean `loc` and standard deviation `scale`."""
        dtype = float_dtype("normal", dtype, loc, scale)
        scale = not_negative("normal", "scale", scale, dtype)
        return self._draw("normal", [as_real(loc, dtype), scale], size)

    def uniform(
        self, low: TensorLike = 0, high: TensorLike = 1, size: ShapeLike | None = None, *,
        dtype: DTypeLike = None,
    ) -> Variable:  # fmt: skip
        """Uniform draws from `low` up to, but without, `high`."""
        dtype = float_dtype("uniform", dtype, low, high)
        low, high = as_real(low, dtype), as_real(high, dtype)
        holds = (high >= low) & (high - low < np.inf)
        high = checked("uniform", "high - low must be finite and not negative", high, holds)
        return self._draw("uniform", [low, high], size)

    def exponential(
        self, scale: TensorLike = 1, size: ShapeLike | None = None, *, dtype: DTypeLike = None
    ) -> Variable:
        """Exponential draws with mean `scale`."""
        dtype = float_dtype("exponential", dtype, scale)
        return self._draw("exponential", [not_negative("exponential", "scale", scale, dtype)], size)

    def gamma(
        self, shape: TensorLike, scale: TensorLike = 1, size: ShapeLike | None = None, *,
        dtype: DTypeLike = None,
    ) -> Variable:  # fmt: skip
        """Gamma draws with mean `shape * scale`."""
        dtype = float_dtype("gamma", dtype, shape, scale)
        parameters = [not_negative("gamma", "shape", shape), not_negative("gamma", "scale", scale)]
        return cast(self._draw("gamma", parameters, size), dtype)

    def beta(
        self, a: TensorLike, b: TensorLike, size: ShapeLike | None = None, *,
        dtype: DTypeLike = None,
    ) -> Variable:  # fmt: skip
        """Beta draws with mean `a / (a + b)`."""
        dtype = float_dtype("beta", dtype, a, b)
        parameters = [positive("beta", "a", a), positive("beta", "b", b)]
        return cast(self._draw("beta", parameters, size), dtype)

    def bernoulli(
        self, p: TensorLike = 0.5, size: ShapeLike | None = None, *, dtype: DTypeLike = "int64"
    ) -> Variable:
        """Draws that are 1 with probability `p`, and otherwise 0."""
        draws = self._draw("bernoulli", [probability("bernoulli", "p", p)], size)
        return cast(draws, count_dtype(dtype))

    def binomial(
        self, n: TensorLike, p: TensorLike, size: ShapeLike | None = None, *,
        dtype: DTypeLike = "int64",
    ) -> Variable:  # fmt: skip
        """The successes in `n` trials, at most 2**53, that each succeed with probability `p`."""
        n = trials("binomial", n)
        draws = self._draw("binomial", [n, probability("binomial", "p", p)], size)
        return as_counts("binomial", draws, dtype)

    def poisson(
        self, lam: TensorLike = 1, size: ShapeLike | None = None, *, dtype: DTypeLike = "int64"
    ) -> Variable:
        """Poisson draws with mean `lam`."""
        lam = as_real(lam)
        lam = checked("poisson", "lam must be from 0 to 9e18", lam, (lam >= 0) & (lam <= 9e18))
        return as_counts("poisson", self._draw("poisson", [lam], size), dtype)

    def integers(
        self, low: TensorLike, high: TensorLike | None = None, size: ShapeLike | None = None,
        dtype: DTypeLike = "int64", endpoint: bool = False,
    ) -> Variable:  # fmt: skip
        """Uniform integers from `low` up to `high`, or from 0 up to `low`.

        `high` is among them only with `endpoint`. Their chances differ by less than 1 in 2**64.
        """
        if is_float(dtype := dtype_name("int64" if dtype is None else dtype)):
            raise TypeError(f"integers draws integers, so its dtype cannot be {dtype}")
        low, high = (0, low) if high is None else (low, high)
        return cast(self._draw("integers", integer_range(low, high, endpoint, dtype), size), dtype)

    def categorical(
        self, p: TensorLike, size: ShapeLike | None = None, *, dtype: DTypeLike = "int64"
    ) -> Variable:
        """Indices into the last axis of `p`, which holds their probabilities."""
        given = as_tensor_variable(p)
        if not given.ndim:
            raise TypeError(f"categorical: p must have an axis of categories, but is {given.type}")
        p = as_real(given)
        holds = (p >= 0).all(axis=-1) & (abs(p.sum(axis=-1) - 1) <= tolerance(given))
        p = checked("categorical", "p must not be negative, and must sum to 1", p, holds)
        ends = cumsum(p, axis=-1)
        bounds = [as_real(0), ends[..., -1:].sum(axis=-1)]
        point = self._draw("uniform", bounds, size, "categorical")
        if p.ndim == 1:
            index = searchsorted(ends[:-1], point, side="right")
        else:
            index = (ends[..., :-1] <= point[..., None]).sum(axis=-1)
        return as_indices(
            "categorical", Drawn("categorical", 1)(index, given), length(p, -1), dtype
        )

    def permutation(self, x: TensorLike, axis: int = 0, *, dtype: DTypeLike = None) -> Variable:
        """x in a random order along an axis, or for an integer the numbers of `range(x)`."""
        x = as_tensor_variable(x)
        if x.ndim:
            count = length(x, one_axis(axis, x.ndim))
        else:
            count = integer_scalar(x, "permutation's x, unless it is an array,")
            count = checked("permutation", "x must not be negative", count, count >= 0)
        everything = integer_range(-(2**63), 2**63, False, "int64")
        order = argsort(self._draw("integers", everything, maximum(count, 0), "permutation"))
        result = Drawn("permutation", 1)(take(x, order, axis=axis) if x.ndim else order, x)
        if not x.ndim:
            return as_indices("permutation", result, count, dtype)
        return result if dtype is None else cast(result, dtype)

    def multivariate_normal(
        self, mean: TensorLike, cov: TensorLike, size: ShapeLike | None = None, *,
        dtype: DTypeLike = None,
    ) -> Variable:  # fmt: skip
        """Normal vectors along a last axis, which follows `size`.

        `mean` and `cov` may have leading axes, which broadcast. `cov` may be singular, and one
        that is not symmetric and positive semidefinite is always an error.
        """
        subject = "multivariate_normal"
        dtype = float_dtype(subject, dtype, mean, cov)
        mean, cov = as_tensor_variable(mean), as_tensor_variable(cov)
        if mean.ndim < 1 or cov.ndim < 2:
            raise TypeError(
                f"{subject}: mean must hold vectors and cov matrices, not {mean.type}, {cov.type}"
            )
        root = cast(covariance_root(cov, mean.type.shape[-1] or length(mean, -1)), dtype)
        zeros = zeros_like(mean, dtype) + zeros_like(root.sum(axis=-1))
        size = None if size is None else [*as_lengths(size), length(mean, -1)]
        noise = self._draw("normal", [zeros, as_real(1, dtype)], size, subject)
        spread = noise @ root if root.ndim == 2 else (root @ noise[..., None])[..., 0]
        return Drawn(subject, 2)(cast(mean, dtype) + spread, mean, cov)
