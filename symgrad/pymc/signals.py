"""PyTensor's convolutions, and the spline of `pm.Interpolated`."""

from __future__ import annotations

from typing import Any

import symgrad.tensor as st
from symgrad.core.variable import Constant, Variable
from symgrad.pymc.arrays import Rule
from symgrad.pymc.operands import lengths


def _convolved(op: Any, x: Variable, kernel: Variable, is_full: Variable) -> Variable:
    """Either operand may be the longer, also in a valid convolution."""
    first, second = x.type.shape[0], kernel.type.shape[0]
    if first is not None and second is not None and first < second:
        x, kernel = kernel, x
    margins: list[Any] = []
    for n, k in zip(lengths(x), lengths(kernel), strict=True):
        excess = max(k - n, 0) if isinstance(k - n, int) else st.maximum(k - n, 0)
        if isinstance(is_full, Constant):
            margins.append(k - 1 if is_full.data else excess)
        else:
            margins.append(st.where(is_full, k - 1, excess))
    if not all(isinstance(margin, int) and not margin for margin in margins):
        x = st.pad(x, [(margin, margin) for margin in margins])
    windows = [
        st.arange(n - k + 1)[:, None] + st.arange(k)[::-1]
        for n, k in zip(lengths(x), lengths(kernel), strict=True)
    ]
    if x.ndim == 1:
        return x[windows[0]] @ kernel
    return st.tensordot(x[windows[0][:, None, :, None], windows[1][:, None]], kernel, 2)


def _spline(op: Any, x: Variable) -> Variable | None:
    """Only straight pieces, or the constant pieces of their derivative, with 0 beyond the ends."""
    knots, heights = op.spline.get_knots(), op.spline.get_coeffs()
    if op.spline.ext != 1 or len(heights) > len(knots):
        return None
    if len(heights) == len(knots):
        return st.interp(x, knots, heights, 0.0, 0.0)
    inside = st.constant(heights)[st.searchsorted(knots[1:-1], x, "right")]
    return st.where((x < knots[0]) | (x > knots[-1]), 0.0, inside)


SIGNALS: dict[str, Rule] = {
    "Convolve1d": _convolved,
    "Convolve2d": _convolved,
    "SplineWrapper": _spline,
}
