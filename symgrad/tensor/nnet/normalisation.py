"""Layers that bring their input to mean 0 and variance 1."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.core.conversion import Axes, IntegerLike, TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.types import is_float
from symgrad.core.variable import Variable
from symgrad.ops.arguments import one_axis, signed_scalar
from symgrad.ops.arithmetic import sqrt
from symgrad.ops.checks import AtMost
from symgrad.ops.elementwise import cast
from symgrad.ops.views import Reshape, lengths, sum_like, with_axes
from symgrad.tensor import reductions
from symgrad.tensor.reductions import as_float, sorted_axes


def _along(axes: tuple[int, ...], x: Variable, parameter: TensorLike) -> Any:
    """A parameter with one axis for each of `axes` is lined up with those axes of x."""
    array = as_tensor_variable(parameter)
    if not axes or array.ndim != len(axes):
        return parameter  # As it was given, so that a Python number stays weak.
    return with_axes(array, [at - axes[0] for at in range(axes[0], x.ndim) if at not in axes])


def _standardised(x: Variable, axes: tuple[int, ...], eps: float | Variable) -> Variable:
    centred = x - reductions.mean(x, axes, keepdims=True)
    return centred * (1 / sqrt(reductions.mean(centred**2, axes, keepdims=True) + eps))


def _rescaled(
    x: Variable, axes: tuple[int, ...], scale: TensorLike | None, bias: TensorLike | None
) -> Variable:
    x = x if scale is None else x * _along(axes, x, scale)
    return x if bias is None else x + _along(axes, x, bias)


def _of_layer_norm(g: Variable, out: Variable, at: Any) -> dict[str, Variable]:
    x = as_float(at.x)
    axes, y = sorted_axes(x, at.axis), layer_norm(x, axis=at.axis, eps=at.eps)
    inner = _rescaled(g, axes, at.scale, None)
    first, second = (reductions.mean(item, axes, keepdims=True) for item in (inner, inner * y))
    spread = sqrt(reductions.var(x, at.axis if x.ndim > 1 else None, keepdims=x.ndim > 1) + at.eps)
    slopes = {"x": (inner - first - y * second) / spread}
    for name, term in (("scale", g * y), ("bias", g)):
        if isinstance(parameter := getattr(at, name), Variable):
            lined_up = _along(axes, x, parameter)
            slopes[name] = Reshape()(sum_like(term, lined_up), *lengths(parameter))
    return slopes


@printed(_of_layer_norm)
def layer_norm(
    x: TensorLike, scale: TensorLike | None = None, bias: TensorLike | None = None, axis: Axes = -1,
    eps: float | Variable = 1e-5,
) -> Variable:  # fmt: skip
    """`(x - mean) / sqrt(variance + eps) * scale + bias`, over one axis or a tuple of them.

    A scale or bias with as many axes as are normalised lies along those axes, in x's order. One
    of any other rank is broadcast against x.
    """
    x = as_float(x)
    axes = sorted_axes(x, axis)
    return _rescaled(_standardised(x, axes, eps), axes, scale, bias)


def _of_rms_norm(g: Variable, out: Variable, at: Any) -> dict[str, Variable]:
    x = as_float(at.x)
    axes, y = sorted_axes(x, at.axis), rms_norm(x, axis=at.axis, eps=at.eps)
    inner = _rescaled(g, axes, at.scale, None)
    along = reductions.mean(inner * y, axes, keepdims=True)
    slopes = {"x": (inner - y * along) / _root_mean_square(x, axes, at.eps)}
    if isinstance(at.scale, Variable):
        slopes["scale"] = Reshape()(sum_like(g * y, _along(axes, x, at.scale)), *lengths(at.scale))
    return slopes


def _root_mean_square(x: Variable, axes: tuple[int, ...], eps: float | Variable | None) -> Variable:
    eps = float(np.finfo(x.dtype).eps) if eps is None else eps
    return sqrt(reductions.mean(x**2, axes, keepdims=True) + eps)


@printed(_of_rms_norm)
def rms_norm(
    x: TensorLike, scale: TensorLike | None = None, axis: Axes = -1,
    eps: float | Variable | None = None,
) -> Variable:  # fmt: skip
    """`x / sqrt(mean(x ** 2) + eps) * scale`, with the axes and the scale of `layer_norm`.

    As in PyTorch, `eps` is by default the precision of x's dtype.
    """
    x = as_float(x)
    axes = sorted_axes(x, axis)
    return _rescaled(x * (1 / _root_mean_square(x, axes, eps)), axes, scale, None)


@printed(no_slopes)
def group_norm(
    x: TensorLike, num_groups: IntegerLike, scale: TensorLike | None = None,
    bias: TensorLike | None = None, eps: float | Variable = 1e-5,
) -> Variable:  # fmt: skip
    """Standardises each example's groups of channels, for x of shape (batch, channels, ...).

    The scale and the bias have an entry for each channel. One of another rank is broadcast.
    """
    x, groups = as_float(x), signed_scalar(num_groups, "num_groups")
    if x.ndim < 2:
        raise TypeError(f"group_norm needs a batch and channels, but {x} is {x.type}")
    batch, channels, *rest = shape = lengths(x)
    x = AtMost("group_norm", "num_groups must be positive, not {}")(x, 1, groups, groups)
    is_even = AtMost("group_norm", "{} channels do not make {} equal groups")
    x = is_even(x, channels % groups, 0, channels, groups)
    grouped = Reshape()(x, batch, groups, channels // groups, *rest)
    result = _standardised(grouped, tuple(range(2, grouped.ndim)), eps)
    return _rescaled(Reshape()(result, *shape), (1,), scale, bias)


def _plain_batch_norm(
    x: Variable, scale: Any = None, bias: Any = None, mean: Any = None, variance: Any = None,
    axis: int = 1, eps: Any = 1e-5,
) -> Variable:  # fmt: skip
    channel = (one_axis(axis, x.ndim),)
    if mean is None:
        result = layer_norm(x, axis=tuple(at for at in range(x.ndim) if at not in channel), eps=eps)
    else:
        result = (x - _along(channel, x, mean)) / sqrt(_along(channel, x, variance) + eps)
    return _rescaled(result, channel, scale, bias)


@printed(meaning=_plain_batch_norm)
def batch_norm(
    x: TensorLike, scale: TensorLike | None = None, bias: TensorLike | None = None,
    mean: TensorLike | None = None, variance: TensorLike | None = None, axis: int = 1,
    eps: float | Variable = 1e-5,
) -> Variable:  # fmt: skip
    """`(x - mean) / sqrt(variance + eps) * scale + bias`, for each channel along `axis`.

    Unless both are given, the mean and the (biased) variance are the batch's own, over all other
    axes. A vector has an entry for each channel. A parameter of any other rank is broadcast.
    """
    x = as_float(x)
    channel = (one_axis(axis, x.ndim),)
    if (mean is None) != (variance is None):
        raise TypeError("batch_norm needs both mean and variance, or neither")
    if mean is None or variance is None:
        result = _standardised(x, tuple(at for at in range(x.ndim) if at not in channel), eps)
    else:
        # The root of a Python number would be rounded to floatX, and that of an int8 to float32.
        if type(variance) is float or not is_float(as_tensor_variable(variance).dtype):
            variance = cast(variance, x.dtype)
        result = (x - _along(channel, x, mean)) / sqrt(_along(channel, x, variance) + eps)
    return _rescaled(result, channel, scale, bias)
