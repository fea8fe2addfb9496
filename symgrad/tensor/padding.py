"""Extending an array at the ends of its axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.shapes import known_integer
from symgrad.core.types import is_float, is_several
from symgrad.core.variable import Constant, Variable
from symgrad.ops.arguments import signed_scalar
from symgrad.ops.arithmetic import clip, maximum, minimum, rint
from symgrad.ops.checks import AtMost
from symgrad.ops.elementwise import cast
from symgrad.ops.gathering import Gather
from symgrad.ops.ranges import positions
from symgrad.ops.slicing import Concatenate
from symgrad.ops.views import length
from symgrad.tensor import reductions
from symgrad.tensor.rearranging import resized_axis

__all__ = ["pad"]

PadMode: TypeAlias = Literal[
    "constant", "edge", "reflect", "symmetric", "wrap", "maximum", "minimum", "mean", "median"
]


def _folded(indices: Variable, period: Variable, mirror: Variable) -> Variable:
    return minimum(indices % period, mirror - indices % period)


# For indices outside an axis of some length, the indices inside that they copy.
_SOURCES = {
    "edge": lambda indices, count: clip(indices, 0, count - 1),
    "wrap": lambda indices, count: indices % count,
    "reflect": lambda indices, count: _folded(indices, maximum(2 * count - 2, 1), 2 * count - 2),
    "symmetric": lambda indices, count: _folded(indices, 2 * count, 2 * count - 1),
}
_STATISTICS: dict[str, Callable[..., Variable]] = {
    "maximum": reductions.max,
    "minimum": reductions.min,
    "mean": reductions.mean,
    "median": reductions.median,
}


def _pairs(value: TensorLike, rank: int, subject: str) -> list[tuple[TensorLike, TensorLike]]:
    """One item, one pair, or either for each axis, as a pair of scalars for each axis."""

    def nested(item: TensorLike) -> int | list:
        item = item.data if isinstance(item, Constant) else item
        if is_several(item):
            return [nested(part) for part in item]
        scalars.append(item)
        return len(scalars) - 1

    scalars: list[TensorLike] = []
    try:
        indices = np.broadcast_to(nested(value), (rank, 2))
    except ValueError:
        message = f"{subject} must be a number, a pair, or a pair for each of {rank} axes"
        raise ValueError(f"{message}, not {value!s}") from None
    return [(scalars[before], scalars[after]) for before, after in indices]


@printed(no_slopes)
def pad(
    x: TensorLike, pad_width: TensorLike, mode: PadMode = "constant", *,
    constant_values: TensorLike | None = None,
) -> Variable:  # fmt: skip
    """x with items added before and after each axis. The widths may be symbolic.

    The modes are constant, edge, reflect, symmetric, wrap, maximum, minimum, mean and median.
    NumPy's linear_ramp, empty, `stat_length` and `reflect_type` are not offered.
    """
    x, modes = as_tensor_variable(x), ["constant", *_SOURCES, *_STATISTICS]
    if mode not in modes:
        raise ValueError(f"mode must be one of {', '.join(modes)}, not {mode!r}")
    if mode != "constant" and constant_values is not None:
        raise ValueError(f'constant_values goes with the mode "constant", not {mode!r}')
    values = _pairs(0 if constant_values is None else constant_values, x.ndim, "constant_values")
    for axis, pair in enumerate(_pairs(pad_width, x.ndim, "pad_width")):
        before, after = (signed_scalar(item, "a width") for item in pair)
        if known_integer(before) == known_integer(after) == 0:
            continue
        least, count = minimum(before, after), length(x, axis)
        x = AtMost("pad", "a width cannot be negative, but one is {}")(x, 0, least, least)
        if mode != "constant":
            template = f"the mode {mode} cannot extend axis {axis}, which is empty"
            x = AtMost("pad", template)(x, minimum(before + after, 1), count)
        if mode in _SOURCES:
            ends = positions(before) - before, positions(after) + count
            first, last = (Gather(axis)(x, _SOURCES[mode](end, count)) for end in ends)
            x = Concatenate(axis)(first, x, last)
            continue
        if mode == "constant":
            first, last = (cast(item, x.dtype) for item in values[axis])
        else:
            value = _STATISTICS[mode](x, axis, keepdims=True)
            rounds = is_float(value.dtype) and not is_float(x.dtype)
            first = last = cast(rint(value) if rounds else value, x.dtype)
        first, last = resized_axis(first, x, axis, before), resized_axis(last, x, axis, after)
        x = Concatenate(axis)(first, x, last)
    return x
