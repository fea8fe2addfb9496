"""Functions that follow `scipy.special`."""

from __future__ import annotations

import math

from symgrad.core.conversion import Axes, TensorLike, as_tensor_variable
from symgrad.core.origins import printed
from symgrad.core.source_line import warn
from symgrad.core.types import is_integer
from symgrad.core.variable import Variable
from symgrad.ops import incomplete, special, statistical
from symgrad.ops.arithmetic import equal, floor, log, masked_multiply, where
from symgrad.ops.checks import Asserted
from symgrad.ops.elementwise import cast
from symgrad.ops.incomplete import *  # noqa: F403
from symgrad.ops.softmax import LogSoftmax, Softmax
from symgrad.ops.special import *  # noqa: F403
from symgrad.ops.statistical import *  # noqa: F403
from symgrad.ops.transcendental import exp, log1p
from symgrad.tensor import bessel
from symgrad.tensor.bessel import *  # noqa: F403
from symgrad.tensor.creation import arange
from symgrad.tensor.reductions import as_float, logsumexp, sorted_axes

__all__ = ["betaln", "log_softmax", "logsumexp", "softmax"]
__all__ += special.__all__
__all__ += ["beta", "multigammaln"]
__all__ += statistical.__all__
__all__ += bessel.__all__
__all__ += incomplete.__all__

# Stirling's series, whose next term is negligible from 10 on.
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)


class _Omitted:
    def __repr__(self) -> str:
        return "None"


_OMITTED = _Omitted()


def _normalised(
    kind: type[Softmax | LogSoftmax], x: TensorLike, axis: Axes | _Omitted | None
) -> Variable:
    x = as_float(x)
    if axis is _OMITTED and x.ndim > 1:
        warn(
            f"without an axis, {kind(())} normalises over all {x.ndim} axes together, as in SciPy: "
            "pass axis=-1 for rows, or axis=None if you mean that"
        )
    return kind(sorted_axes(x, None if isinstance(axis, _Omitted) else axis))(x)


def softmax(x: TensorLike, axis: Axes | _Omitted | None = _OMITTED) -> Variable:
    """exp(x) / sum(exp(x)), without overflow. By default the sum is over all axes."""
    return _normalised(Softmax, x, axis)


def log_softmax(x: TensorLike, axis: Axes | _Omitted | None = _OMITTED) -> Variable:
    """x - logsumexp(x). By default the sum is over all axes."""
    return _normalised(LogSoftmax, x, axis)


@printed(
    lambda g, out, at: {
        name: g * (special.digamma(x) - special.digamma(at.a + at.b))
        for name, x in vars(at).items()
    }
)
def betaln(a: TensorLike, b: TensorLike) -> Variable:
    """log |gamma(a) gamma(b) / gamma(a + b)|, which stays accurate where one of the two is large.

    It is computed in float64. The error is several units in the last place of the greatest of the
    result, gammaln(10), and gammaln of the lesser operand or of any negative one.
    """
    dtype = special.xlogy(a, b).dtype
    a, b = cast(a, "float64"), cast(b, "float64")
    large, small = where(a > b, a, b), where(a > b, b, a)
    is_pole = (small <= 0) & equal(small, floor(small))
    # A pole of gamma(a + b) can cancel that of an operand.
    cancels = is_pole & equal(large, floor(large)) & (large > 0) & (large + small <= 0)
    small = where(cancels, 1 - large - small, small)
    large, small = where(large > small, large, small), where(large > small, small, large)
    value = special.gammaln(small) + _log_gamma_ratio(large, small)
    return cast(where(is_pole & ~cancels & equal(a, a) & equal(b, b), math.inf, value), dtype)


@printed(
    lambda g, out, at: {
        name: g * out * (special.digamma(x) - special.digamma(at.a + at.b))
        for name, x in vars(at).items()
    }
)
def beta(a: TensorLike, b: TensorLike) -> Variable:
    """gamma(a) gamma(b) / gamma(a + b), from `betaln`. `log(beta(a, b))` does not underflow."""
    dtype = special.xlogy(a, b).dtype
    a, b = cast(a, "float64"), cast(b, "float64")
    logarithm = betaln(a, b)
    flips = [(x < 0) & equal(floor(x) % 2, 1) for x in (a, b, a + b)]
    first, second = ((x <= 0) & equal(x, floor(x)) for x in (a, b))
    is_pole = (first | second) & equal(logarithm, math.inf)
    # A pole has no sign of its own. This is SciPy's.
    is_negative = where(is_pole, first & second & flips[1], flips[0] ^ flips[1] ^ flips[2])
    return where(is_negative, -1, cast(1, dtype)) * exp(cast(logarithm, dtype))


@printed()
def multigammaln(a: TensorLike, d: TensorLike) -> Variable:
    """The logarithm of the multivariate gamma function of dimension d, which may be symbolic.

    As in SciPy, it is a ValueError if any a is at most (d - 1) / 2.
    """
    d = as_tensor_variable(int(d) if isinstance(d, float) and d.is_integer() else d)
    if d.ndim or not is_integer(d.dtype):
        raise ValueError(f"the dimension of multigammaln must be one integer, but {d} is {d.type}")
    dtype, wide, count = special.gammaln(a).dtype, cast(a, "float64"), cast(d, "float64")
    wide = Asserted("multigammaln", "a must exceed (d - 1) / 2")(wide, ~(wide <= (count - 1) / 2))
    terms = special.gammaln(wide[..., None] - 0.5 * cast(arange(d), "float64"))
    return cast(terms.sum(-1) + count * (count - 1) * (math.log(math.pi) / 4), dtype)


def _log_gamma_ratio(x: Variable, step: Variable) -> Variable:
    """gammaln(x) - gammaln(x + step)."""
    total = x + step
    leading = step - masked_multiply(x - 0.5, log1p(step / x)) - step * log(total)
    far = leading + (_stirling_series(x) - _stirling_series(total))
    return where((x >= 10) & (total >= 10), far, special.gammaln(x) - special.gammaln(total))


def _stirling_series(x: Variable) -> Variable:
    inverse = 1 / x
    total: Variable | float = _STIRLING[-1]
    for term in reversed(_STIRLING[:-1]):
        total = total * (inverse * inverse) + term
    return total * inverse
