"""The distributions that are made from other draws."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from symgrad.core.conversion import ShapeLike, TensorLike, as_tensor_variable
from symgrad.core.types import DTypeLike
from symgrad.core.variable import Variable
from symgrad.ops.arguments import integer_scalar, one_axis
from symgrad.ops.arithmetic import equal, log, maximum, minimum, sqrt, where
from symgrad.ops.elementwise import cast
from symgrad.ops.random import Draw, Drawn
from symgrad.ops.ranges import positions
from symgrad.ops.transcendental import exp
from symgrad.ops.views import Reshape, length, move_axis
from symgrad.scan import scan
from symgrad.tensor.creation import zeros_like
from symgrad.tensor.cumulative import cumsum
from symgrad.tensor.indexing import take
from symgrad.tensor.random.parameters import (
    as_counts,
    as_real,
    checked,
    float_dtype,
    integer_range,
    not_negative,
    positive,
    probability,
    tolerance,
    trials,
)
from symgrad.tensor.searching import searchsorted
from symgrad.tensor.shapes import as_lengths, broadcast_to, concatenate
from symgrad.tensor.sorting import argsort
from symgrad.tensor.special import softmax

_KEY = np.array([1, 0], "uint64")  # The part of a state that tells one sequence from another.


def _with_categories(subject: str, name: str, value: TensorLike) -> Variable:
    if not (given := as_tensor_variable(value)).ndim:
        raise TypeError(f"{subject}: {name} must have an axis of categories, but is {given.type}")
    return given


def _drawn(subject: str, value: Variable, *parameters: TensorLike) -> Variable:
    return Drawn(subject, len(parameters))(value, *map(as_tensor_variable, parameters))


class ComposedDraws:
    """The methods of `RandomStream` that have no sampler of their own."""

    def _new_state(self) -> Variable:
        raise NotImplementedError

    def _draw(
        self, sampler: str, parameters: Sequence[Variable], size: ShapeLike | None,
        subject: str | None = None,
    ) -> Variable:  # fmt: skip
        raise NotImplementedError

    def _exponentials(self, subject: str, size: ShapeLike | None, *models: Variable) -> Variable:
        """With mean 1, in the shape that a draw with those parameters has."""
        ones = sum(map(zeros_like, models), as_real(1))
        return self._draw("exponential", [ones], size, subject)

    def standard_normal(self, size: ShapeLike | None = None, dtype: DTypeLike = None) -> Variable:
        """Normal draws with mean 0 and standard deviation 1."""
        dtype = float_dtype("standard_normal", dtype)
        return self._draw("normal", [as_real(0, dtype), as_real(1, dtype)], size, "standard_normal")

    def lognormal(
        self, mean: TensorLike = 0, sigma: TensorLike = 1, size: ShapeLike | None = None, *,
        dtype: DTypeLike = None,
    ) -> Variable:  # fmt: skip
        """Draws whose logarithm is normal, with that mean and standard deviation."""
        dtype = float_dtype("lognormal", dtype, mean, sigma)
        parameters = [as_real(mean, dtype), not_negative("lognormal", "sigma", sigma, dtype)]
        return exp(self._draw("normal", parameters, size, "lognormal"))

    def laplace(
        self, loc: TensorLike = 0, scale: TensorLike = 1, size: ShapeLike | None = None, *,
        dtype: DTypeLike = None,
    ) -> Variable:  # fmt: skip
        """Laplace draws, whose mean distance from `loc` is `scale`."""
        dtype = float_dtype("laplace", dtype, loc, scale)
        loc, scale = as_real(loc), not_negative("laplace", "scale", scale)
        up, down = (self._exponentials("laplace", size, loc, scale) for _ in range(2))
        return _drawn("laplace", cast(loc + scale * (up - down), dtype), loc, scale)

    def gumbel(
        self, loc: TensorLike = 0, scale: TensorLike = 1, size: ShapeLike | None = None, *,
        dtype: DTypeLike = None,
    ) -> Variable:  # fmt: skip
        """Gumbel draws with the mode `loc`, and the long tail on the right."""
        dtype = float_dtype("gumbel", dtype, loc, scale)
        loc, scale = as_real(loc), not_negative("gumbel", "scale", scale)
        noise = log(self._exponentials("gumbel", size, loc, scale))
        return _drawn("gumbel", cast(loc - scale * noise, dtype), loc, scale)

    def standard_t(
        self, df: TensorLike, size: ShapeLike | None = None, *, dtype: DTypeLike = None
    ) -> Variable:
        """Student's t draws with `df` degrees of freedom."""
        subject = "standard_t"
        dtype, half = float_dtype(subject, dtype, df), positive(subject, "df", df) / 2
        normal = self._draw("normal", [zeros_like(half), as_real(1)], size, subject)
        gamma = self._draw("gamma", [half, as_real(1)], size, subject)
        return _drawn(subject, cast(normal * sqrt(half) / sqrt(gamma), dtype), df)

    def dirichlet(
        self, alpha: TensorLike, size: ShapeLike | None = None, *, dtype: DTypeLike = None
    ) -> Variable:
        """Vectors that sum to 1, along a last axis that follows `size`. Their mean is as alpha."""
        subject, given = "dirichlet", _with_categories("dirichlet", "alpha", alpha)
        dtype, alpha = float_dtype(subject, dtype, alpha), not_negative(subject, "alpha", alpha)
        alpha = checked(subject, "alpha must not be all 0", alpha, (alpha > 0).any(axis=-1))
        size = None if size is None else [*as_lengths(size), length(alpha, -1)]
        # A gamma draw of a small shape underflows. Its logarithm, from that of shape + 1, does not.
        larger = self._draw("gamma", [alpha + 1, as_real(1)], size, subject)
        logarithms = log(larger) - self._exponentials(subject, size, alpha) / alpha
        return _drawn(subject, cast(softmax(logarithms, -1), dtype), given)

    def negative_binomial(
        self, n: TensorLike, p: TensorLike, size: ShapeLike | None = None, *,
        dtype: DTypeLike = "int64",
    ) -> Variable:  # fmt: skip
        """The failures before `n` successes of probability `p`. n need not be whole."""
        subject, p = "negative_binomial", as_real(p)
        p = checked(subject, "p must be above 0, and at most 1", p, (p > 0) & (p <= 1))
        rate = self._draw("gamma", [positive(subject, "n", n), (1 - p) / p], size, subject)
        rate = checked(subject, "n is too large, or p too small", rate, rate <= 9e18)
        return as_counts(subject, self._draw("poisson", [rate], None, subject), dtype)

    def multinomial(
        self, n: TensorLike, pvals: TensorLike, size: ShapeLike | None = None, *,
        dtype: DTypeLike = "int64",
    ) -> Variable:  # fmt: skip
        """How many of `n` trials fall in each category, along a last axis that follows `size`.

        As in NumPy, the last category has the probability that the others leave.
        """
        subject, given = "multinomial", _with_categories("multinomial", "pvals", pvals)
        n, p = trials(subject, n), probability(subject, "pvals", pvals)
        rest = 1 - p[..., :-1].sum(axis=-1, keepdims=True)
        holds = (rest >= -tolerance(given)) & (length(p, -1) > 0)
        rest = checked(subject, "pvals must not be empty, or sum to more than 1", rest, holds)
        p = concatenate([p[..., :-1], maximum(rest, 0)], -1)
        tails = cumsum(p[..., ::-1], axis=-1)[..., ::-1]
        shares = move_axis(where(tails > 0, minimum(p / tails, 1), 1), -1, 0)
        n = n + zeros_like(rest[..., 0])
        n = n if size is None else broadcast_to(n, as_lengths(size))
        states = self._new_state() + cast(positions(length(p, -1)), "uint64")[:, None] * _KEY

        def one_category(state: Variable, share: Variable, left: Variable) -> list[Variable]:
            count = Draw(subject, 2, "binomial", sized=False)(state, left, share)
            return [count, left - count]

        (counts, _), _ = scan(one_category, [states, shares], [None, n])
        return as_counts(subject, _drawn(subject, move_axis(counts, 0, -1), n, given), dtype)

    def choice(
        self, a: TensorLike, size: ShapeLike | None = None, replace: bool = True,
        p: TensorLike | None = None, axis: int = 0, shuffle: bool = True,
    ) -> Variable:  # fmt: skip
        """Items of a along an axis, or for an integer of `range(a)`, with the probabilities p.

        Without `replace` none is taken twice, and their order is random whatever `shuffle` is.
        """
        a, shape = as_tensor_variable(a), [] if size is None else as_lengths(size)
        if a.ndim:
            count = length(a, one_axis(axis, a.ndim))
        else:
            count = cast(integer_scalar(a, "choice's a, unless it is an array,"), "int64")
        wanted = as_tensor_variable(1, dtype="int64")
        for item in shape:
            wanted = wanted * item
        count = checked("choice", "a has nothing to choose", count, count >= minimum(wanted, 1))
        weights = None if p is None else _weights(p, count)
        if not replace:
            index = Reshape()(self._distinct(count, wanted, weights), *shape)
        elif weights is None:
            bounds = integer_range(0, maximum(count, 1), False, "int64")
            index = cast(self._draw("integers", bounds, shape, "choice"), "int64")
        else:
            ends = cumsum(weights)
            point = self._draw("uniform", [as_real(0), ends[-1:].sum()], shape, "choice")
            index = searchsorted(ends[:-1], point, side="right")
        chosen = take(a, index, axis=axis) if a.ndim else index
        return _drawn("choice", chosen, a, *([] if p is None else [p]))

    def _distinct(self, count: Variable, wanted: Variable, weights: Variable | None) -> Variable:
        """Each item arrives after an exponential wait, at the rate of its weight. The first win."""
        waits = self._exponentials("choice", [maximum(count, 0)])
        if weights is not None:
            waits, count = log(waits) - log(weights), (weights > 0).sum()
        message = "without replacement, there are fewer items to choose than size asks for"
        return argsort(waits)[: checked("choice", message, wanted, wanted <= count)]


def _weights(p: TensorLike, count: Variable) -> Variable:
    if (given := as_tensor_variable(p)).ndim != 1:
        raise ValueError(f"choice: p must be a vector, but is {given.type}")
    p = checked("choice", "p must be as long as a", as_real(p), equal(length(given, 0), count))
    holds = (p >= 0).all() & (abs(p.sum() - 1) <= tolerance(given))
    return checked("choice", "p must not be negative, and must sum to 1", p, holds)
