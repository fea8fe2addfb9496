"""Makes the functions of `scipy.special` that are no ufuncs, such as `logsumexp`, reach ours.

SciPy has no hook for them. A program has often imported them by name before it imports symgrad, so
each function is changed in place. Without a variable among its arguments it stays as it was.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from symgrad.core.conversion import Axes, TensorLike
from symgrad.core.variable import Variable
from symgrad.ops.arithmetic import isfinite, log, masked_multiply, not_equal, sign, where
from symgrad.ops.transcendental import exp
from symgrad.tensor import special, special_elementwise
from symgrad.tensor.import_hooks import after_import
from symgrad.tensor.reductions import as_float


def _logsumexp(
    a: TensorLike, axis: Axes | None = None, b: TensorLike | None = None, keepdims: bool = False,
    return_sign: bool = False,
) -> Any:  # fmt: skip
    if b is None and not return_sign:
        return special.logsumexp(a, axis, keepdims=keepdims)
    a, b = as_float(a), 1 if b is None else b
    peak = where(not_equal(b, 0), a, -np.inf).max(axis, keepdims=True)
    peak = where(isfinite(peak), peak, 0)
    total = masked_multiply(b, exp(a - peak)).sum(axis, keepdims=keepdims)
    result = log(abs(total) if return_sign else total) + peak.sum(axis, keepdims=keepdims)
    return (result, sign(total)) if return_sign else result


_OURS: dict[str, Callable[..., Any]] = {
    "log_softmax": lambda x, axis=None: special.log_softmax(x, axis),
    "logsumexp": _logsumexp,
    "multigammaln": special.multigammaln,
    "polygamma": special_elementwise.polygamma,
    "softmax": lambda x, axis=None: special.softmax(x, axis),
}


def _is_symbolic(item: object) -> bool:
    if isinstance(item, list | tuple):
        return any(isinstance(part, Variable) for part in item)
    return isinstance(item, Variable)


def _forwarding(*arguments: object, _symgrad_choose: Any, **keywords: object) -> object:
    """Its code runs among SciPy's globals, so it gets all that it needs as a default."""
    return _symgrad_choose(arguments, keywords)(*arguments, **keywords)


def _redirect(theirs: FunctionType, ours: Callable[..., Any]) -> None:
    original = FunctionType(theirs.__code__, theirs.__globals__, None, theirs.__defaults__)
    original.__kwdefaults__ = theirs.__kwdefaults__

    def choose(arguments: tuple[object, ...], keywords: dict[str, object]) -> Callable[..., Any]:
        return ours if any(map(_is_symbolic, (*arguments, *keywords.values()))) else original

    theirs.__wrapped__ = original  # type: ignore[attr-defined]  # For `help` and `inspect`.
    theirs.__kwdefaults__ = {**(theirs.__kwdefaults__ or {}), "_symgrad_choose": choose}
    theirs.__code__ = _forwarding.__code__


def _patch(module: ModuleType) -> None:
    for name, ours in _OURS.items():
        theirs = inspect.unwrap(getattr(module, name))  # Only code with no closure can be swapped.
        if isinstance(theirs, FunctionType) and not theirs.__closure__:
            _redirect(theirs, ours)


def install() -> None:
    after_import("scipy.special", _patch)
