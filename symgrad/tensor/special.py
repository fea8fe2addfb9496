"""Functions that follow `scipy.special`."""

from __future__ import annotations

import warnings
from typing import Any

from symgrad.core.variable import Variable
from symgrad.ops.softmax import LogSoftmax, Softmax
from symgrad.tensor.reductions import as_float, logsumexp, sorted_axes

__all__ = ["log_softmax", "logsumexp", "softmax"]


class _Omitted:
    def __repr__(self) -> str:
        return "None"


_OMITTED = _Omitted()


def _normalised(kind: type[Softmax | LogSoftmax], x: Any, axis: Any) -> Variable:
    x = as_float(x)
    if axis is _OMITTED and x.ndim > 1:
        warnings.warn(
            f"without an axis, {kind(())} normalises over all {x.ndim} axes together, as in SciPy: "
            "pass axis=-1 for rows, or axis=None if you mean that",
            stacklevel=3,
        )
    return kind(sorted_axes(x, None if axis is _OMITTED else axis))(x)


def softmax(x: Any, axis: Any = _OMITTED) -> Variable:
    """exp(x) / sum(exp(x)), without overflow. By default the sum is over all axes."""
    return _normalised(Softmax, x, axis)


def log_softmax(x: Any, axis: Any = _OMITTED) -> Variable:
    """x - logsumexp(x). By default the sum is over all axes."""
    return _normalised(LogSoftmax, x, axis)
