"""The functions of `nnet`, `signal` and the linear algebra modules that have changed."""

from __future__ import annotations

import functools
from typing import Any

import symgrad.tensor as st
from symgrad.compat.operations import Solve
from symgrad.compat.standing import either, refuse
from symgrad.graph import Variable


def _rows(x: Any) -> Variable:
    x = st.as_tensor_variable(x)
    return st.shape_padleft(x) if x.ndim == 1 else x


def softmax(c: Any, axis: Any = NotImplemented) -> Variable:
    """A vector becomes a row, unless the axis is given: that argument came with the change."""
    return st.nnet.softmax(_rows(c)) if axis is NotImplemented else st.nnet.softmax(c, axis)


def logsoftmax(c: Any, axis: Any = NotImplemented) -> Variable:
    return st.nnet.log_softmax(_rows(c)) if axis is NotImplemented else st.nnet.log_softmax(c, axis)


def hard_sigmoid(x: Any) -> Variable:
    return st.clip(st.mul(x, 0.2) + 0.5, 0, 1)


def softsign(x: Any) -> Variable:
    return x / (1 + st.abs(x))


def categorical_crossentropy(coding_dist: Any, true_dist: Any) -> Variable:
    return st.nnet.categorical_crossentropy(coding_dist, true_dist)


def crossentropy_softmax_1hot(x: Any, y_idx: Any) -> list[Variable]:
    probabilities = st.nnet.softmax(x)
    return [st.nnet.categorical_crossentropy(probabilities, y_idx), probabilities]


def sigmoid_binary_crossentropy(output: Any, target: Any) -> Variable:
    return st.nnet.binary_crossentropy(st.sigmoid(output), target)


def batch_normalization(
    inputs: Any, gamma: Any, beta: Any, mean: Any, std: Any, mode: str = "low_mem"
) -> Variable:
    return st.sub(inputs, mean) * st.true_divide(gamma, std) + beta


def conv2d(
    input: Any, filters: Any, input_shape: Any = None, filter_shape: Any = None,
    border_mode: Any = "valid", subsample: Any = (1, 1), filter_flip: bool = True,
    image_shape: Any = None, filter_dilation: Any = (1, 1), num_groups: int = 1,
    unshared: bool = False, *, unroll_batch: Any = None, unroll_kern: Any = None,
    unroll_patch: Any = None,
) -> Variable:  # fmt: skip
    refuse("conv2d", unshared=unshared)
    hint = either(input_shape, image_shape)
    if isinstance(hint, list | tuple):  # It was a hint, so programs run other batch sizes too.
        hint = None, *hint[1:]
    options = border_mode, subsample, filter_flip, filter_dilation, num_groups
    return st.nnet.conv2d(input, filters, hint, filter_shape, *options)


def conv2d_grad_wrt_inputs(
    output_grad: Any, filters: Any, input_shape: Any, filter_shape: Any = None,
    border_mode: Any = "valid", subsample: Any = (1, 1), *options: Any, **more: Any,
) -> Variable:  # fmt: skip
    given = output_grad, filters, input_shape, filter_shape, border_mode, subsample
    return st.nnet.conv2d_transpose(*given, *options, **more)


def signal_conv2d(
    input: Any, filters: Any, image_shape: Any = None, filter_shape: Any = None,
    border_mode: str = "valid", subsample: Any = (1, 1),
) -> Variable:  # fmt: skip
    """Each image with each filter. Either may be one matrix, or a stack of them."""
    x, w = st.as_tensor_variable(input), st.as_tensor_variable(filters)
    if not {x.ndim, w.ndim} <= {2, 3}:
        raise TypeError(f"signal.conv2d takes 2 or 3 axes, not {x.type} and {w.type}")
    images, kernels = (st.shape_padleft(item, 3 - item.ndim)[:, None] for item in (x, w))
    maps = st.nnet.conv2d(images, kernels, border_mode=border_mode, subsample=subsample)
    return st.squeeze(maps, [axis for axis, item in enumerate((x, w)) if item.ndim == 2])


def pool_2d(
    input: Any, ws: Any = None, ignore_border: Any = None, stride: Any = None, pad: Any = None,
    mode: str = "max", ds: Any = None, st: Any = None, padding: Any = None,
) -> Variable:  # fmt: skip
    window, steps, margins = either(ws, ds), either(stride, st), either(pad, padding, (0, 0))
    return _pool_2d(input, window, bool(ignore_border), steps, margins, mode)


_pool_2d = st.nnet.pool_2d  # There, `st` is the stride.


def matrix_dot(*matrices: Any) -> Variable:
    return functools.reduce(st.dot, matrices)


def solve(
    a: Any, b: Any, assume_a: str = "gen", lower: bool = False, check_finite: bool = True
) -> Variable:
    return Solve(assume_a=assume_a, lower=lower)(a, b)


def solve_triangular(
    a: Any, b: Any, trans: Any = 0, lower: bool = False, unit_diagonal: bool = False,
    check_finite: bool = True,
) -> Variable:  # fmt: skip
    return st.linalg.solve_triangular(a, b, lower=lower, trans=trans, unit_diagonal=unit_diagonal)
