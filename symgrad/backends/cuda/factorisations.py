"""The factorisations on the device's arrays, with the CPU's errors and its treatment of NaN."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from symgrad.backends.cuda.devices import Device
from symgrad.ops.linalg.exponential import Expm
from symgrad.ops.linalg.orthogonal import NO_CONVERGENCE, QR, SVD, Eigh
from symgrad.ops.linalg.triangular import INDEFINITE, LU, Cholesky, SolveTriangular

# The Padé approximant of degree 13, and the norm up to which it is exact in float64.
_PADE = [math.comb(13, k) / math.perm(26, k) for k in range(14)]
_PADE_REACH = 4.25


def _stacked(a: Any) -> Any:
    return a.reshape(math.prod(a.shape[:-2]), *a.shape[-2:])


def _plain(a: Any) -> Any:
    """One matrix without its batch axes, since cuSOLVER's batched calls suit only small ones."""
    stack = _stacked(a)
    return stack[0] if len(stack) == 1 else stack


def _checked(device: Device, message: str, function: Callable[[Any], Any], a: Any) -> Any:
    try:
        with device.raising_linalg_errors():
            return function(a)
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(message) from None


def _nan_unless_finite(device: Device, function: Callable[[Any], Any], a: Any) -> list[Any]:
    xp, a = device.xp, _stacked(a)
    is_finite = xp.isfinite(a).all(axis=(1, 2))
    results = _checked(
        device, NO_CONVERGENCE, function, _plain(xp.where(is_finite[:, None, None], a, 0))
    )
    return [
        xp.where(is_finite[:, None], item.reshape(len(a), item.size // max(len(a), 1)), math.nan)
        for item in (results if isinstance(results, tuple) else [results])
    ]


def _solve_triangular(device: Device, op: SolveTriangular, a: Any, b: Any) -> list[Any]:
    xp, batch = device.xp, np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    b = _stacked(xp.broadcast_to(b, (*batch, *b.shape[-2:])))
    if not b.size:
        return [b]
    flags = op.lower_triangle, op.unit_diagonal
    if math.prod(a.shape[:-2]) > 1:
        a = _stacked(xp.broadcast_to(a, (*batch, *a.shape[-2:])))
        return [device.solve_triangular(a, b, *flags)]
    count, order, columns = b.shape  # One matrix serves them all, so it is not copied.
    x = device.solve_triangular(_plain(a), b.transpose(1, 0, 2).reshape(order, -1), *flags)
    return [x.reshape(order, count, columns).transpose(1, 0, 2)]


def _cholesky(device: Device, op: Cholesky, a: Any) -> list[Any]:
    xp = device.xp
    if not a.size:
        return [a]
    a = xp.tril(_stacked(a))
    if device.download(xp.isfinite(a).all()):
        return [_checked(device, INDEFINITE, xp.linalg.cholesky, _plain(a))]
    for at in range(a.shape[-1]):  # NaN is no failure: it spreads to what depends on it.
        column = a[:, at:, at] - (a[:, at:, :at] * a[:, at : at + 1, :at]).sum(axis=2)
        if device.download((column[:, 0] <= 0).any()):
            raise np.linalg.LinAlgError(INDEFINITE)
        root = xp.sqrt(column[:, :1])
        a[:, at : at + 1, at], a[:, at + 1 :, at] = root, column[:, 1:] / root
    return [a]


def _eliminated(xp: Any, a: Any) -> tuple[Any, Any]:
    """The factors and the swaps of all the matrices at once, in a step for each column."""
    a, each, swaps = a.copy(), xp.arange(len(a)), xp.empty(a.shape[:2], "int64")
    for at in range(a.shape[-1]):
        best = xp.abs(a[:, at:, at]).argmax(axis=1) + at
        swaps[:, at], chosen = best, a[each, best]
        a[each, best] = a[:, at].copy()
        a[:, at], pivot = chosen, chosen[:, at : at + 1]
        a[:, at + 1 :, at] = a[:, at + 1 :, at] / xp.where(pivot == 0, 1, pivot)
        a[:, at + 1 :, at + 1 :] -= a[:, at + 1 :, at : at + 1] * chosen[:, None, at + 1 :]
    return a, swaps


def _factored(device: Device, a: Any) -> tuple[Any, Any]:
    xp = device.xp
    if not 0 < len(a) <= a.shape[-1]:  # The library takes one matrix a call.
        return _eliminated(xp, a)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Of a zero pivot.
        factors, swaps = zip(*(device.lu_factor(a[at]) for at in range(len(a))), strict=True)
    stack = xp.stack(factors)
    # cuSOLVER may divide by a zero pivot, which would hide that the matrix is singular.
    is_sound = device.download(xp.isfinite(stack).all())
    return (stack, xp.stack(swaps)) if is_sound else _eliminated(xp, a)


def _lu(device: Device, op: LU, a: Any) -> list[Any]:
    factors, swaps = _factored(device, _stacked(a))
    swaps = device.download(swaps)  # Each depends on the last, which suits the host.
    each, rows = np.arange(len(swaps)), np.arange(a.shape[-1])
    sources = np.tile(rows, (len(swaps), 1))
    for row, other in enumerate(swaps.T):
        sources[each, row], sources[each, other] = sources[each, other], sources[each, row]
    sign = 1 - 2 * ((swaps != rows).sum(axis=1) % 2)
    return [factors, *map(device.upload, (sources, sources.argsort(), sign))]


def _qr(device: Device, op: QR, a: Any) -> list[Any]:
    return list(device.xp.linalg.qr(_plain(a), "complete" if op.complete else "reduced"))


def _eigh(device: Device, op: Eigh, a: Any) -> list[Any]:
    linalg = device.xp.linalg
    function = linalg.eigh if op.vectors else linalg.eigvalsh
    return _nan_unless_finite(device, function, device.xp.tril(a))


def _svd(device: Device, op: SVD, a: Any) -> list[Any]:
    svd = functools.partial(device.xp.linalg.svd, full_matrices=op.complete, compute_uv=op.vectors)
    return _nan_unless_finite(device, svd, a)


def _exponential(device: Device, a: Any) -> Any:
    """Scaling and squaring. CuPy's own takes no batch, and overflows on a stiff matrix."""
    xp, a = device.xp, _stacked(a)
    # High powers grow no faster than this, which can be far below the norm of a itself.
    magnitudes = xp.abs(a)
    largest = xp.maximum(magnitudes.max(axis=(1, 2), keepdims=True), 1)
    sums = xp.ones((*a.shape[:2], 1))
    for _ in range(4):
        sums = (magnitudes / largest) @ sums
    growth = sums.max(axis=1, keepdims=True) ** 0.25 * largest
    squarings = xp.ceil(xp.log2(xp.clip(growth / _PADE_REACH, 1, 1e308)))
    # The solver must see a triangle as an upper one, or pivoting would fill it.
    is_turned = xp.tril(magnitudes - magnitudes.swapaxes(1, 2)).sum(axis=(1, 2), keepdims=True) > 0
    a = xp.where(is_turned, a.swapaxes(1, 2), a) * xp.exp2(-squarings)
    square, identity = a @ a, xp.eye(a.shape[-1])
    even, odd = _PADE[12] * identity, _PADE[13] * identity
    for degree in range(10, -1, -2):
        even = square @ even + _PADE[degree] * identity
        odd = square @ odd + _PADE[degree + 1] * identity
    odd = a @ odd
    result = xp.linalg.solve(even - odd, even + odd)
    for turn in range(int(device.download(squarings.max()))):
        result = xp.where(turn < squarings, result @ result, result)
    return xp.where(is_turned, result.swapaxes(1, 2), result)


def _expm(device: Device, op: Expm, a: Any) -> list[Any]:
    exponential = functools.partial(_exponential, device)
    return _nan_unless_finite(device, exponential, a.astype("float64")) if a.size else [a]


FACTORISATIONS: dict[type, Callable[..., list[Any]]] = {
    SolveTriangular: _solve_triangular,
    Cholesky: _cholesky,
    LU: _lu,
    QR: _qr,
    Eigh: _eigh,
    SVD: _svd,
    Expm: _expm,
}
