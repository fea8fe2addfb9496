"""Products of vectors, convolutions, polynomials, and the calculus of sampled functions."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias, get_args

from symgrad.core.conversion import Axes, IntegerLike, TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.types import DTypeLike
from symgrad.core.variable import Variable
from symgrad.ops.arguments import as_arrays, one_axis, some_axes
from symgrad.ops.arithmetic import maximum, minimum, power, where
from symgrad.ops.checks import AtMost, if_equal
from symgrad.ops.elementwise import cast
from symgrad.ops.ranges import positions
from symgrad.ops.views import SpecifyShape, length, move_axis
from symgrad.tensor.contractions import tensordot
from symgrad.tensor.creation import linspace, zeros_like
from symgrad.tensor.cumulative import diff
from symgrad.tensor.rearranging import atleast_1d, broadcast_arrays
from symgrad.tensor.reductions import as_float
from symgrad.tensor.searching import as_vector
from symgrad.tensor.shapes import concatenate, expand_dims, shape_padleft, stack

__all__ = [
    "convolve", "correlate", "cross", "gradient", "inner", "logspace", "polyval", "trapezoid",
    "vecdot",
]  # fmt: skip

ConvolutionMode: TypeAlias = Literal["full", "same", "valid"]


def _last(x: Variable, axis: int) -> Variable:
    return move_axis(x, one_axis(axis, x.ndim), -1)


@printed(no_slopes)
def vecdot(x1: TensorLike, x2: TensorLike, *, axis: int = -1) -> Variable:
    """The dot products of the vectors along an axis. The other axes broadcast."""
    a, b = (_last(x, axis) for x in as_arrays(x1, x2))
    a = if_equal(a, length(a, -1), length(b, -1), "vecdot", "the vectors have lengths {} and {}")
    products = a * b
    return products.sum(-1, products.dtype)


@printed(no_slopes)
def inner(a: TensorLike, b: TensorLike) -> Variable:
    """The sum of products over the last axes, for each pair of vectors."""
    a, b = as_arrays(a, b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@printed(no_slopes)
def cross(
    a: TensorLike, b: TensorLike, axisa: int = -1, axisb: int = -1, axisc: int = -1,
    axis: int | None = None,
) -> Variable:  # fmt: skip
    """The cross products of vectors of length 3. `axis` stands for all three of the other axes."""
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = (
        SpecifyShape((x.ndim - 1,))(_last(x, own), 3)
        for x, own in zip(as_arrays(a, b), (axisa, axisb), strict=True)
    )
    pairs = (1, 2), (2, 0), (0, 1)
    return stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in pairs], axisc)


def _convolved(a: TensorLike, v: TensorLike, mode: str, name: str) -> Variable:
    if mode not in get_args(ConvolutionMode):
        raise ValueError(f"mode must be one of {get_args(ConvolutionMode)}, not {mode!r}")
    a, v = (as_vector(atleast_1d(x), f"an operand of {name}") for x in as_arrays(a, v))
    n, m = length(a, 0), length(v, 0)
    short, long = minimum(n, m), maximum(n, m)
    a = AtMost(name, "an operand is empty")(a, 1, short)
    middle = (short - 1) // 2
    if name == "correlate":  # NumPy centres the other way if v is the longer.
        v, middle = v[::-1], (short - 1 + minimum(maximum(m - n, 0), 1)) // 2
    spans = {"full": (0, n + m - 1), "same": (middle, long), "valid": (short - 1, long - short + 1)}
    start, count = spans[mode]
    # Item k is the sum of a[k - j] * v[j], over no more j than the shorter operand has items.
    k = (positions(count) + start)[:, None]
    j, last = maximum(k - n + 1, 0) + positions(short), minimum(k, m - 1)
    terms = a[k - minimum(j, last)] * v[minimum(j, last)]
    return where(j <= last, terms, cast(0, terms.dtype)).sum(-1, terms.dtype)


@printed(no_slopes)
def convolve(a: TensorLike, v: TensorLike, mode: ConvolutionMode = "full") -> Variable:
    """The discrete convolution of two vectors."""
    return _convolved(a, v, mode, "convolve")


@printed(no_slopes)
def correlate(a: TensorLike, v: TensorLike, mode: ConvolutionMode = "valid") -> Variable:
    """The dot products of v with a, as v slides along it."""
    return _convolved(a, v, mode, "correlate")


def _parabola_slope(f: list[Variable], first: Variable, second: Variable, at: int) -> Variable:
    """The slope at one of three points, from their values and the two gaps between them."""
    left, right = (f[1] - f[0]) / first, (f[2] - f[1]) / second
    bend = (right - left) / (first + second)
    return (left - bend * first, left + bend * first, right + bend * second)[at]


def _slopes(f: Variable, spacing: TensorLike, edge_order: int) -> Variable:
    """Along the last axis."""
    template = f"an axis needs at least {edge_order + 1} items, but has {{}}"
    count = length(f, -1)
    f = AtMost("gradient", template)(f, edge_order + 1, count, count)
    step = cast(spacing, f.dtype) if type(spacing) in (int, float) else as_float(spacing)
    if step.ndim:
        step = as_vector(step, "the coordinates")
        template = "an axis has {} items, but {} coordinates"
        step = diff(if_equal(step, count, length(step, 0), "gradient", template))

    def gaps(start: int | None, stop: int | None) -> Variable:
        return step[start:stop] if step.ndim else step

    if step.ndim:
        inside = _parabola_slope([f[..., :-2], f[..., 1:-1], f[..., 2:]], step[:-1], step[1:], 1)
    else:
        inside = (f[..., 2:] - f[..., :-2]) / (2 * step)
    head, tail = [f[..., n : n + 1] for n in range(3)], [f[..., -3:-2], f[..., -2:-1], f[..., -1:]]
    if edge_order == 1:
        first, last = (head[1] - head[0]) / gaps(0, 1), (tail[2] - tail[1]) / gaps(-1, None)
    else:
        first = _parabola_slope(head, gaps(0, 1), gaps(1, 2), 0)
        last = _parabola_slope(tail, gaps(-2, -1), gaps(-1, None), 2)
    return SpecifyShape((f.ndim - 1,))(concatenate([first, inside, last], -1, dtype=f.dtype), count)


@printed(no_slopes)
def gradient(
    f: TensorLike, *varargs: TensorLike, axis: Axes | None = None, edge_order: Literal[1, 2] = 1
) -> Any:
    """The slopes of sampled values by central differences: a tuple, if there are several axes.

    Each axis may have a spacing or a vector of coordinates. For a true derivative, use `grad`.
    """
    f = as_float(f)
    axes, spacings = some_axes(axis, f.ndim), varargs or (1.0,)
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order must be 1 or 2, not {edge_order!r}")
    if len(spacings) == 1 and not as_tensor_variable(spacings[0]).ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient has {len(spacings)} spacings for {len(axes)} axes")
    results = tuple(
        move_axis(_slopes(_last(f, own), spacing, edge_order), -1, own)
        for own, spacing in zip(axes, spacings, strict=True)
    )
    return results[0] if len(results) == 1 else results


@printed(no_slopes)
def trapezoid(
    y: TensorLike, x: TensorLike | None = None, dx: TensorLike = 1.0, axis: int = -1
) -> Variable:
    """The integral of samples by the trapezoid rule, at the points x or else `dx` apart."""
    y = as_tensor_variable(y)
    later = y.ndim - 1 - one_axis(axis, y.ndim)
    if x is not None:
        x = as_tensor_variable(x)
        dx = expand_dims(diff(x), range(1, later + 1)) if x.ndim == 1 else diff(x, axis=axis)
    after = (slice(None),) * later
    return ((y[..., 1:, *after] + y[..., :-1, *after]) * dx / 2.0).sum(axis)


@printed(no_slopes)
def polyval(p: TensorLike, x: TensorLike) -> Variable:
    """The polynomial with the coefficients p, highest power first, at x.

    It uses Horner's rule if the length of p is declared, and otherwise a sum of powers.
    """
    p, x = as_arrays(p, x)
    if not p.ndim:
        raise TypeError(f"the coefficients must have an axis, but {p} is a scalar")
    if p.type.shape[0] is not None:
        result = zeros_like(x)
        for coefficient in p:
            result = result * x + coefficient
        return result
    p, dtype = move_axis(p, 0, -1), (p.sum(dtype=p.dtype) * x).dtype
    exponents = cast(positions(length(p, -1))[::-1], dtype)
    return (p * power(cast(x, dtype)[..., None], exponents)).sum(-1, dtype)


@printed(no_slopes)
def logspace(
    start: TensorLike, stop: TensorLike, num: IntegerLike = 50, endpoint: bool = True,
    base: TensorLike = 10.0, dtype: DTypeLike = None, axis: int = 0,
) -> Variable:  # fmt: skip
    """`base` to the powers that `linspace` gives."""
    if rank := as_tensor_variable(base).ndim:
        start, stop, base = broadcast_arrays(start, stop, base)
        rank = base.ndim
    exponents = linspace(start, stop, num, endpoint)
    result = power(shape_padleft(base) if rank else base, exponents)
    result = move_axis(result, 0, one_axis(axis, result.ndim))
    return result if dtype is None else cast(result, dtype)
