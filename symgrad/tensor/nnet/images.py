"""Convolution, pooling and patches, on arrays whose last two axes are images."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from symgrad.core.configuration import config
from symgrad.core.conversion import IntegerLike, ShapeLike, TensorLike, as_tensor_variable
from symgrad.core.origins import no_slopes, printed
from symgrad.core.shapes import known_integer
from symgrad.core.types import is_float, is_several
from symgrad.core.variable import Variable
from symgrad.ops.arguments import check_array, fixed_integer, signed_scalar
from symgrad.ops.arithmetic import maximum, minimum
from symgrad.ops.checks import AtMost, if_equal
from symgrad.ops.convolution import IMAGES, MAPS, Convolution
from symgrad.ops.elementwise import cast, common_dtype
from symgrad.ops.gradient_control import disconnected_grad
from symgrad.ops.reductions import Combine, Reduce
from symgrad.ops.views import (
    BroadcastTo,
    Reshape,
    SpecifyShape,
    length,
    lengths,
    shuffle,
    with_axes,
)
from symgrad.ops.windows import PATCH_MODES, Edge, Images2Neibs, Overlay, PatchMode, Windows
from symgrad.tensor.shapes import PartialShape, specify_shape

BorderMode: TypeAlias = Literal["valid", "full", "half"] | ShapeLike
PoolMode: TypeAlias = Literal["max", "sum", "average_inc_pad", "average_exc_pad"]
_POOL_MODES = get_args(PoolMode)


def _several(value: ShapeLike, count: int, subject: str) -> list[Variable]:
    """Integers from a sequence, a symbolic vector, or one integer that stands for them all."""
    if isinstance(value, Variable) and value.ndim == 1:
        vector = SpecifyShape((0,))(value, count)
        value = [vector[index] for index in range(count)]
    items = list(value) if is_several(value) else [value] * count
    if len(items) != count:
        raise ValueError(f"{subject} must hold {count} integers, not {len(items)}")
    return [signed_scalar(item, subject) for item in items]


def _positive_pair(value: ShapeLike, subject: str) -> tuple[int, int]:
    first, second = (fixed_integer(item, subject) for item in _several(value, 2, subject))
    if first < 1 or second < 1:
        raise ValueError(f"{subject} must be positive, not {(first, second)}")
    return first, second


def _four_axes(x: TensorLike, subject: str, shape: PartialShape | None = None) -> Variable:
    x = as_tensor_variable(x)
    if x.ndim != 4:
        raise TypeError(f"{subject} must have 4 axes, but {x} is {x.type}")
    return x if shape is None else specify_shape(x, shape)


def _convolved(
    wanted: int, x: Variable, filters: Variable, given: list[Variable], border_mode: BorderMode,
    steps: ShapeLike, flip: bool, dilation: ShapeLike, groups: int,
) -> Variable:  # fmt: skip
    steps, dilation = _positive_pair(steps, "the step"), _positive_pair(dilation, "filter_dilation")
    op = Convolution(wanted, steps, dilation, _positive_pair(groups, "num_groups")[0])
    spans = [(size - 1) * gap + 1 for size, gap in zip(lengths(filters)[2:], dilation, strict=True)]
    if not isinstance(border_mode, str):
        pads: Sequence[IntegerLike] = _several(border_mode, 2, "border_mode")
    elif border_mode in ("valid", "full", "half"):
        pads = [{"full": span - 1, "half": span // 2}.get(border_mode, 0) for span in spans]
    else:
        raise ValueError(f'border_mode is "valid", "full", "half" or integers, not {border_mode!r}')
    dtype = common_dtype([x.dtype, filters.dtype])
    working = dtype if is_float(dtype) else "float64"
    x, filters = cast(x, working), cast(filters[:, :, ::-1, ::-1] if flip else filters, working)
    result = op(*((x, filters) if wanted == MAPS else (filters, x)), *pads, *given)
    # An integer wraps to a narrower one as a sum in that dtype would, but a float need not.
    return cast(result if dtype in (working, "uint64") else cast(result, "int64"), dtype)


def _settings(at: Any) -> dict[str, Any]:
    names = "border_mode", "filter_flip", "filter_dilation", "num_groups"
    return {name: getattr(at, name) for name in names}


def _of_convolution(g: Variable, out: Variable, at: Any) -> dict[str, Variable]:
    if not isinstance(at.input, Variable):
        return {}
    options = _settings(at) | {"input_dilation": at.subsample}
    return {"input": conv2d_transpose(g, at.filters, lengths(at.input)[2:], **options)}


def _of_transpose(g: Variable, out: Variable, at: Any) -> dict[str, Variable]:
    return {"input": conv2d(g, at.filters, subsample=at.input_dilation, **_settings(at))}


@printed(_of_convolution)
def conv2d(
    input: TensorLike, filters: TensorLike, input_shape: PartialShape | None = None,
    filter_shape: PartialShape | None = None, border_mode: BorderMode = "valid",
    subsample: ShapeLike = (1, 1), filter_flip: bool = True, filter_dilation: ShapeLike = (1, 1),
    num_groups: int = 1,
) -> Variable:  # fmt: skip
    """Convolve images (batch, channels, H, W) with filters (count, channels / groups, h, w).

    `border_mode` is "valid", "full", "half", or the zero padding. `filter_flip=False` correlates,
    as PyTorch does. Integers are summed in float64, which is exact up to 2**53.
    """
    x = _four_axes(input, "the input", input_shape)
    w = _four_axes(filters, "the filters", filter_shape)
    options = border_mode, subsample, filter_flip, filter_dilation, num_groups
    return _convolved(MAPS, x, w, [], *options)


@printed(no_slopes)
def conv1d(
    input: TensorLike, filters: TensorLike, border_mode: BorderMode = "valid", subsample: int = 1,
    filter_flip: bool = True, filter_dilation: int = 1, num_groups: int = 1,
) -> Variable:  # fmt: skip
    """Convolve signals (batch, channels, T) with filters (count, channels / groups, t).

    The other arguments are those of `conv2d`. `filter_flip=False` correlates, as PyTorch does.
    """
    x, w = as_tensor_variable(input), as_tensor_variable(filters)
    check_array(x, "the input", "batch, channels, T")
    check_array(w, "the filters", "count, channels / groups, t")
    if not isinstance(border_mode, str):
        border_mode = [0, *_several(border_mode, 1, "border_mode")]
    steps: list[IntegerLike] = [1, *_several(subsample, 1, "subsample")]
    dilation: list[IntegerLike] = [1, *_several(filter_dilation, 1, "filter_dilation")]
    options = border_mode, steps, filter_flip, dilation, num_groups
    return shuffle(_convolved(MAPS, with_axes(x, [2]), with_axes(w, [2]), [], *options), [0, 1, 3])


@printed(_of_transpose)
def conv2d_transpose(
    input: TensorLike, filters: TensorLike, output_shape: Variable | Sequence[Any],
    filter_shape: PartialShape | None = None, border_mode: BorderMode = "valid",
    input_dilation: ShapeLike = (1, 1), filter_flip: bool = True,
    filter_dilation: ShapeLike = (1, 1), num_groups: int = 1,
) -> Variable:  # fmt: skip
    """The adjoint of `conv2d` on images of `output_shape`, with `input_dilation` as its subsample.

    The filters are (input channels, output channels / groups, h, w). The first two entries of
    `output_shape` may be None, or left out.
    """
    x, w = _four_axes(input, "the input"), _four_axes(filters, "the filters", filter_shape)
    if isinstance(output_shape, Variable):
        output_shape = _several(output_shape, output_shape.type.shape[0] or 4, "output_shape")
    if len(output_shape) not in (2, 4):
        raise ValueError(f"output_shape must hold 2 or 4 lengths, not {len(output_shape)}")
    given = _several(list(output_shape[-2:]), 2, "output_shape")
    options = border_mode, input_dilation, filter_flip, filter_dilation, num_groups
    result = _convolved(IMAGES, x, w, given, *options)
    leading = output_shape[:-2]
    return specify_shape(result, [*leading, None, None]) if len(leading) else result


@printed(no_slopes)
def pool_2d(
    input: TensorLike, ws: ShapeLike, ignore_border: bool = False, stride: ShapeLike | None = None,
    pad: ShapeLike = (0, 0), mode: PoolMode = "max",
) -> Variable:  # fmt: skip
    """The max, sum, average_inc_pad or average_exc_pad of windows `ws` of the last two axes.

    Windows that the edge cuts short are kept, unless `ignore_border`, which `pad` needs.
    """
    x = as_tensor_variable(input)
    if x.ndim < 2:
        raise TypeError(f"pool_2d needs at least 2 axes, but {x} is {x.type}")
    if mode not in _POOL_MODES:
        raise ValueError(f"mode must be one of {', '.join(_POOL_MODES)}, not {mode!r}")
    window = _several(ws, 2, "ws")
    steps = window if stride is None else _several(stride, 2, "stride")
    pads = [fixed_integer(item, "pad") for item in _several(pad, 2, "pad")]
    if min(pads) < 0:
        raise ValueError(f"the pad of pool_2d cannot be negative, but is {tuple(pads)}")
    if any(pads) and not ignore_border:
        raise ValueError("pool_2d with a pad needs ignore_border=True")
    counts, is_whole = [], not any(pads)
    for total, size, step, margin in zip(lengths(x)[-2:], window, steps, pads, strict=True):
        positive = AtMost("pool_2d", "the window {} and the stride {} must be positive")
        x = positive(x, 1, minimum(size, step), size, step)
        covered = AtMost("pool_2d", "the pad {} must be less than the window, {}")
        x = covered(x, margin + 1, size, margin, size)
        if ignore_border:
            counts.append(maximum((total + 2 * margin - size) // step + 1, 0))
        else:  # Windows go on until one reaches the edge, and each starts inside.
            to_the_edge = maximum(total - size + step - 1, 0) // step + 1
            counts.append(minimum(to_the_edge, (total + step - 1) // step))
            is_whole &= known_integer((counts[-1] - 1) * step + size - total) == 0

    def pooled(array: Variable, combine: Combine) -> Variable:
        edge: Edge = "none" if is_whole else "lowest" if combine == "maximum" else "zero"
        windows = Windows(edge)(array, *counts, *window, *steps, *pads)
        return Reduce(combine, (array.ndim, array.ndim + 1))(windows)

    if mode == "max":
        return pooled(x, "maximum")
    if not is_float(x.dtype):
        x = cast(x, np.zeros(0, x.dtype).sum().dtype if mode == "sum" else config.floatX)
    if mode == "sum":
        return pooled(x, "add")
    if is_whole or (mode == "average_inc_pad" and ignore_border):
        return pooled(x, "add") / cast(disconnected_grad(window[0] * window[1]), x.dtype)
    return pooled(x, "add") / pooled(BroadcastTo()(np.ones((), x.dtype), *lengths(x)[-2:]), "add")


@printed(no_slopes)
def images2neibs(
    ten4: TensorLike, neib_shape: ShapeLike, neib_step: ShapeLike | None = None,
    mode: PatchMode = "valid",
) -> Variable:  # fmt: skip
    """The patches of images (batch, channels, H, W), one to a row, in that order of axes.

    The step defaults to the shape. "valid" patches must tile the image, and "ignore_borders" drops
    the rest. "half" and "full" pad with zeros first. "wrap_centered" patches are cyclic.
    """
    if mode not in PATCH_MODES:
        raise ValueError(f"mode must be one of {', '.join(PATCH_MODES)}, not {mode!r}")
    window = _several(neib_shape, 2, "neib_shape")
    steps = window if neib_step is None else _several(neib_step, 2, "neib_step")
    return Images2Neibs(mode)(_four_axes(ten4, "the images"), *window, *steps)


@printed(no_slopes)
def neibs2images(
    neibs: TensorLike, neib_shape: ShapeLike, original_shape: ShapeLike,
    mode: Literal["valid", "ignore_borders"] = "valid",
) -> Variable:  # fmt: skip
    """The images that `images2neibs` cut into disjoint patches, with zeros for ignored borders."""
    if mode not in PATCH_MODES[:2]:
        raise ValueError(f'neibs2images has the modes "valid" and "ignore_borders", not {mode!r}')
    window = _several(neib_shape, 2, "neib_shape")
    shape = _several(original_shape, 4, "original_shape")
    patches = Images2Neibs("ignore_borders")(BroadcastTo()(0, *shape), *window, *window)
    neibs = as_tensor_variable(neibs)
    check_array(neibs, "the patches", "patches, items")
    for total, size in zip(shape[2:], window, strict=True) if mode == "valid" else ():
        tiled = AtMost("neibs2images", 'patches {} long do not tile {}; see "ignore_borders"')
        neibs = tiled(neibs, total % size, 0, size, total)
    for axis, name in enumerate(["patches", "items in a patch"]):
        template = f"these images have {{}} {name}, but {{}} are given"
        pair = length(patches, axis), length(neibs, axis)
        neibs = if_equal(neibs, *pair, "neibs2images", template)
    counts = [total // size for total, size in zip(shape[2:], window, strict=True)]
    windows = Reshape()(neibs, *shape[:2], *counts, *window)
    return Overlay("none")(windows, *shape[2:], *window, 0, 0)
