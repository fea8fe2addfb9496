"""The functions of `nnet`, `signal` and the linear algebra modules that have changed."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import symgrad.tensor as st
from symgrad.compat.operations import Solve
from symgrad.compat.standing import either, refuse
from symgrad.core.conversion import Axes, IntegerLike, ShapeLike, TensorLike
from symgrad.graph import Variable
from symgrad.tensor.nnet.images import BorderMode, PoolMode
from symgrad.tensor.shapes import PartialShape


def _rows(x: TensorLike) -> Variable:
    x = st.as_tensor_variable(x)
    return st.shape_padleft(x) if x.ndim == 1 else x


def softmax(c: TensorLike, axis: Axes | None = NotImplemented) -> Variable:
    """A vector becomes a row, unless the axis is given: that argument came with the change."""
    return st.nnet.softmax(_rows(c)) if axis is NotImplemented else st.nnet.softmax(c, axis)


def logsoftmax(c: TensorLike, axis: Axes | None = NotImplemented) -> Variable:
    return st.nnet.log_softmax(_rows(c)) if axis is NotImplemented else st.nnet.log_softmax(c, axis)


def hard_sigmoid(x: TensorLike) -> Variable:
    return st.clip(st.mul(x, 0.2) + 0.5, 0, 1)


def softsign(x: Variable) -> Variable:
    return x / (1 + st.abs(x))


def categorical_crossentropy(coding_dist: TensorLike, true_dist: TensorLike) -> Variable:
    return st.nnet.categorical_crossentropy(coding_dist, true_dist)


def crossentropy_softmax_1hot(x: TensorLike, y_idx: TensorLike) -> list[Variable]:
    probabilities = st.nnet.softmax(x)
    return [st.nnet.categorical_crossentropy(probabilities, y_idx), probabilities]


def h_softmax(
    x: TensorLike, batch_size: object, n_outputs: IntegerLike, n_classes: object,
    n_outputs_per_class: IntegerLike, W1: TensorLike, b1: TensorLike, W2: TensorLike,
    b2: TensorLike, target: TensorLike | None = None,
) -> Variable:  # fmt: skip
    """The chance of a class times that of an output within it: of all, or of each row's target."""
    x, W2 = st.as_tensor_variable(x), st.as_tensor_variable(W2)
    of_class = st.nnet.softmax(st.dot(x, W1) + b1)
    if target is None:
        within = st.nnet.softmax(st.einsum("bf,cfo->bco", x, W2) + b2)
        return st.flatten(of_class[:, :, None] * within, 2)[:, :n_outputs]
    target = st.flatten(target)[:, None]
    group, member = target // n_outputs_per_class, target % n_outputs_per_class
    scores = st.nnet.sparse_block_dot(W2[None], x[:, None], st.zeros_like(group), b2, group)
    within = st.nnet.softmax(scores[:, 0])
    return (st.take_along_axis(of_class, group) * st.take_along_axis(within, member))[:, 0]


def sigmoid_binary_crossentropy(output: TensorLike, target: TensorLike) -> Variable:
    return st.nnet.binary_crossentropy(st.sigmoid(output), target)


def batch_normalization(
    inputs: TensorLike, gamma: TensorLike, beta: TensorLike, mean: TensorLike, std: TensorLike,
    mode: str = "low_mem",
) -> Variable:  # fmt: skip
    return st.sub(inputs, mean) * st.true_divide(gamma, std) + beta


def _batch_axes(x: Variable, axes: str | Iterable[int]) -> tuple[int, ...]:
    if isinstance(axes, str):
        if axes not in ("per-activation", "spatial"):
            raise ValueError(f'axes is "per-activation", "spatial" or a list, not {axes!r}')
        return (0, *range(2, x.ndim)) if axes == "spatial" else (0,)
    return tuple(axes)


def _normalised(x: Variable, axes: tuple[int, ...], *parameters: TensorLike) -> Variable:
    """Each parameter has length 1 on `axes`, or lacks them."""
    given = map(st.as_tensor_variable, parameters)
    gamma, beta, mean, factor = (p if p.ndim == x.ndim else st.expand_dims(p, axes) for p in given)
    return (x - mean) * (gamma * factor) + beta


def batch_normalization_test(
    inputs: TensorLike, gamma: TensorLike, beta: TensorLike, mean: TensorLike, var: TensorLike,
    axes: str | Iterable[int] = "per-activation", epsilon: float = 1e-4,
) -> Variable:  # fmt: skip
    x, factor = st.as_tensor_variable(inputs), 1 / st.sqrt(st.add(var, float(epsilon)))
    return _normalised(x, _batch_axes(x, axes), gamma, beta, mean, factor)


def batch_normalization_train(
    inputs: TensorLike, gamma: TensorLike, beta: TensorLike,
    axes: str | Iterable[int] = "per-activation", epsilon: float = 1e-4,
    running_average_factor: float | Variable = 0.1, running_mean: Variable | None = None,
    running_var: Variable | None = None,
) -> tuple[Variable, ...]:  # fmt: skip
    """The result, the mean and 1 / deviation, and then the new running averages, if any."""
    if (running_mean is None) != (running_var is None):
        raise ValueError("give both running_mean and running_var, or neither")
    x = st.as_tensor_variable(inputs)
    axes, keeps = _batch_axes(x, axes), st.as_tensor_variable(gamma).ndim == x.ndim
    mean, variance = st.mean(x, axes, keepdims=keeps), st.var(x, axes, keepdims=keeps)
    factor = 1 / st.sqrt(variance + float(epsilon))
    results = _normalised(x, axes, gamma, beta, mean, factor), mean, factor
    if running_mean is None:
        return results
    count = st.cast(st.mul(1, *(x.shape[axis] for axis in axes)), variance.dtype)
    pairs = (running_mean, mean), (running_var, variance * count / (count - 1))
    return *results, *(old + (new - old) * running_average_factor for old, new in pairs)


def conv2d(
    input: TensorLike, filters: TensorLike, input_shape: PartialShape | None = None,
    filter_shape: PartialShape | None = None, border_mode: BorderMode = "valid",
    subsample: ShapeLike = (1, 1), filter_flip: bool = True,
    image_shape: PartialShape | None = None, filter_dilation: ShapeLike = (1, 1),
    num_groups: int = 1, unshared: bool = False, *, unroll_batch: object = None,
    unroll_kern: object = None, unroll_patch: object = None,
) -> Variable:  # fmt: skip
    refuse("conv2d", unshared=unshared)
    hint = either(input_shape, image_shape)
    if isinstance(hint, list | tuple):  # It was a hint, so programs run other batch sizes too.
        hint = None, *hint[1:]
    options = border_mode, subsample, filter_flip, filter_dilation, num_groups
    return st.nnet.conv2d(input, filters, hint, filter_shape, *options)


def conv2d_grad_wrt_inputs(
    output_grad: TensorLike, filters: TensorLike, input_shape: Variable | Sequence[IntegerLike],
    filter_shape: PartialShape | None = None, border_mode: BorderMode = "valid",
    subsample: ShapeLike = (1, 1), *options: Any, **more: Any,
) -> Variable:  # fmt: skip
    given = output_grad, filters, input_shape, filter_shape, border_mode, subsample
    return st.nnet.conv2d_transpose(*given, *options, **more)


@dataclass
class AbstractConv2d_gradInputs:
    """Libraries built their transposed convolutions from it."""

    imshp: object = None
    kshp: object = None
    border_mode: BorderMode = "valid"
    subsample: ShapeLike = (1, 1)
    filter_flip: bool = True
    filter_dilation: ShapeLike = (1, 1)
    num_groups: int = 1

    def __call__(
        self, kern: TensorLike, topgrad: TensorLike, shape: Variable | Sequence[IntegerLike]
    ) -> Variable:
        return st.nnet.conv2d_transpose(
            topgrad, kern, [shape[0], shape[1]], None, self.border_mode, self.subsample,
            self.filter_flip, self.filter_dilation, self.num_groups,
        )  # fmt: skip


def bilinear_upsampling(
    input: TensorLike, ratio: IntegerLike | None = None, frac_ratio: object = None,
    batch_size: object = None, num_input_channels: object = None, use_1D_kernel: bool = True,
) -> Variable:  # fmt: skip
    """Pixel k lands at `k * ratio + (ratio - 1) // 2`, and those at the edges are repeated."""
    refuse("bilinear_upsampling", frac_ratio=frac_ratio is not None)
    if not ratio:
        raise ValueError(f"bilinear_upsampling needs a ratio of at least 1, not {ratio}")
    x = st.as_tensor_variable(input)
    for _ in range(2):
        indices = st.arange(x.shape[3] * ratio) - (ratio - 1) // 2
        before, after = (st.take(x, indices // ratio + k, 3, mode="clip") for k in (0, 1))
        x = st.swapaxes(before + (after - before) * st.cast(indices % ratio, x.dtype) / ratio, 2, 3)
    return x


def signal_conv2d(
    input: TensorLike, filters: TensorLike, image_shape: PartialShape | None = None,
    filter_shape: PartialShape | None = None, border_mode: BorderMode = "valid",
    subsample: ShapeLike = (1, 1),
) -> Variable:  # fmt: skip
    """Each image with each filter. Either may be one matrix, or a stack of them."""
    x, w = st.as_tensor_variable(input), st.as_tensor_variable(filters)
    if not {x.ndim, w.ndim} <= {2, 3}:
        raise TypeError(f"signal.conv2d takes 2 or 3 axes, not {x.type} and {w.type}")
    images, kernels = (st.shape_padleft(item, 3 - item.ndim)[:, None] for item in (x, w))
    maps = st.nnet.conv2d(images, kernels, border_mode=border_mode, subsample=subsample)
    return st.squeeze(maps, [axis for axis, item in enumerate((x, w)) if item.ndim == 2])


def pool_2d(
    input: TensorLike, ws: ShapeLike | None = None, ignore_border: object = None,
    stride: ShapeLike | None = None, pad: ShapeLike | None = None, mode: PoolMode = "max",
    ds: ShapeLike | None = None, st: ShapeLike | None = None, padding: ShapeLike | None = None,
) -> Variable:  # fmt: skip
    window, steps, margins = either(ws, ds), either(stride, st), either(pad, padding, (0, 0))
    return _pool_2d(input, window, bool(ignore_border), steps, margins, mode)


_pool_2d = st.nnet.pool_2d  # There, `st` is the stride.


def matrix_dot(*matrices: Variable) -> Variable:
    return functools.reduce(st.dot, matrices)


def solve(
    a: TensorLike, b: TensorLike, assume_a: str = "gen", lower: bool = False,
    check_finite: bool = True,
) -> Variable:  # fmt: skip
    return Solve(assume_a=assume_a, lower=lower)(a, b)


def solve_triangular(
    a: TensorLike, b: TensorLike, trans: Literal[0, 1, 2, "N", "T", "C"] = 0, lower: bool = False,
    unit_diagonal: bool = False, check_finite: bool = True,
) -> Variable:  # fmt: skip
    return st.linalg.solve_triangular(a, b, lower=lower, trans=trans, unit_diagonal=unit_diagonal)
