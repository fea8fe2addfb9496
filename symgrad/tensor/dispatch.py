"""Turns a call of NumPy's or SciPy's on variables into a call of ours that means the same."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from symgrad.core.binding import functions
from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.critical_sections import imported
from symgrad.core.types import dtype_name, is_float
from symgrad.core.variable import Variable
from symgrad.ops import arithmetic
from symgrad.ops.arguments import as_arrays
from symgrad.ops.elementwise import cast
from symgrad.tensor import numpy_meanings
from symgrad.tensor.shapes import broadcast_to, shape_padright

_UFUNC_HOMES = {"numpy._core.umath": "numpy", "scipy.special": "scipy.special"}
_UFUNC_METHODS = {
    "reduce": {
        "add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min", "fmax": "nanmax",
        "fmin": "nanmin", "logical_and": "all", "logical_or": "any", "logaddexp": "logsumexp",
    },
    "accumulate": {"add": "cumsum", "multiply": "cumprod"},
}  # fmt: skip
# How a reduction joins two items, and the item that has no effect.
_STARTS: dict[str, tuple[Callable[..., Variable], int]] = {
    "sum": (arithmetic.add, 0),
    "prod": (arithmetic.multiply, 1),
}
_RENAMED = {"a_min": "min", "a_max": "max", "correction": "ddof", "newshape": "shape"}
# These choose how NumPy computes or stores a result, and change no value.
_HINTS = {"subok", "overwrite_input", "stable", "sorted"}
_HINTS_OF = {
    **dict.fromkeys(["astype", "meshgrid", "reshape"], "copy"),
    **dict.fromkeys(["copy", "empty_like", "full_like", "ones_like", "zeros_like"], "order"),
}
_IN_PLACE = {
    "add.at": "x[i].inc(y)", "maximum.at": "x[i].max(y)", "minimum.at": "x[i].min(y)",
    "fill_diagonal": "symgrad.tensor.fill_diagonal(x, y)", "put": "x[i].set(y)",
    "copyto": "where(condition, y, x)", "putmask": "where(condition, y, x)",
}  # fmt: skip


def _missing(home: str, name: str) -> TypeError:
    if name in _IN_PLACE:
        reason = f"a variable cannot be changed, so use the result of {_IN_PLACE[name]}"
    elif home == "numpy.fft":
        reason = "symgrad has no complex numbers and no FFTs"
    else:
        reason = "symgrad lacks it. Build it from other functions, or wrap it with symgrad.as_op"
    return TypeError(f"{home}.{name} has no implementation for symbolic variables: {reason}")


def _ours(home: str, name: str) -> Callable[..., Any]:
    found = None
    if home == "numpy.linalg":
        linalg = imported("symgrad.tensor.linalg")
        found = getattr(linalg, name) if name in linalg.__all__ else None
        found = numpy_meanings.LINALG.get(name, found)
    elif home in ("numpy", "scipy.special"):
        others = numpy_meanings.NUMPY if home == "numpy" else numpy_meanings.SPECIAL
        found = others.get(name, getattr(functions, name, None))
    if found is None:
        raise _missing(home, name)
    return found


@functools.cache
def _parameters(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    """Older versions of NumPy do not list the parameters of built-in functions."""
    try:
        return inspect.signature(function).parameters
    except ValueError:
        return {}


def _keywords(
    label: str, ours: Callable[..., object], given: Mapping[str, object],
    defaults: Mapping[str, object],
) -> dict[str, object]:  # fmt: skip
    """NumPy's keywords as ours. One that we lack is an error, unless it has no effect."""
    result = {}
    for name, value in given.items():
        own = name if name in _parameters(ours) else _RENAMED.get(name, name)
        default = defaults.get(name, np._NoValue)  # type: ignore[attr-defined]
        if value is np._NoValue:  # type: ignore[attr-defined]
            continue
        if own in _parameters(ours):
            if own in result:
                raise TypeError(f"{label} got `{own}` under two names")
            result[own] = value
        elif name == "out" and value is not None:
            raise TypeError(
                f"{label} of a variable cannot write to `out`: use what it returns. For an "
                "ndarray a, write `a = a + x` in place of `a += x`"
            )
        elif not (
            value is None
            or (isinstance(value, str | bool) and value == default)
            or (name == "device" and value == "cpu")
            or (name == "where" and value is True)
            or name in (*_HINTS, _HINTS_OF.get(label.rpartition(".")[2]))
        ):
            raise TypeError(f"{label} of a variable does not take `{name}`")
    return result


def call_ufunc(
    ufunc: np.ufunc, method: str, operands: Sequence[Any], keywords: Mapping[str, Any]
) -> object:
    """Another library's ufunc, or a user's, may have one of our names and another meaning."""
    name = ufunc.__name__
    homes = (
        home for module, home in _UFUNC_HOMES.items()
        if getattr(sys.modules.get(module), name, None) is ufunc
    )  # fmt: skip
    if (home := next(homes, None)) is None:
        return NotImplemented
    if method not in ("__call__", "outer"):
        if name not in _UFUNC_METHODS.get(method, {}):
            raise _missing(home, f"{name}.{method}")
        ours = getattr(functions, _UFUNC_METHODS[method][name])
        given = {"axis": 0 if operands[0].ndim else None, **keywords}
        return ours(*operands, **_keywords(f"{home}.{name}.{method}", ours, given, {}))
    ours = _ours(home, name)
    if method == "outer":
        left, right = as_arrays(*operands)
        operands = shape_padright(left, right.ndim), right
    if not keywords:
        return ours(*operands)
    named = dict(keywords)
    if (dtype := named.pop("dtype", None)) is not None:
        if not is_float(dtype_name(dtype)) or ours(*operands).dtype == "bool":
            raise TypeError(f"{home}.{name} of a variable cannot give {dtype_name(dtype)}")
        operands = [cast(x, dtype) for x in operands]
    return ours(*operands, **_keywords(f"{home}.{name}", ours, named, {"order": "K"}))


def _masked(
    function: Callable[..., Any], a: TensorLike, where: TensorLike = True,
    initial: TensorLike | None = None, **keywords: object,
) -> Variable:  # fmt: skip
    """A reduction over the items that `where` picks, and over `initial`."""
    a, (combine, start) = as_tensor_variable(a), _STARTS[function.__name__]
    if where is not True:
        a = arithmetic.where(broadcast_to(cast(where, "bool"), a.shape), a, cast(start, a.dtype))
    result = function(a, **keywords)
    return result if initial is None else combine(result, cast(initial, result.dtype))


def call_numpy_function(
    function: Callable[..., object], arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> object:
    """NumPy's required arguments are passed by position, and the others by name."""
    home, name, theirs = function.__module__, function.__name__, _parameters(function)
    ours, named = _ours(home, name), dict(keywords)
    listed = [item for item in theirs.values() if item.kind <= item.VAR_POSITIONAL]
    if listed and listed[-1].kind != listed[-1].VAR_POSITIONAL:
        named |= {item.name: value for item, value in zip(listed, arguments, strict=False)}
        leading = (x for x in listed if x.default is x.empty or x.kind == x.POSITIONAL_ONLY)
        arguments = [named.pop(item.name) for item in leading if item.name in named]
    if home == "numpy" and name in _STARTS and not named.keys().isdisjoint(("where", "initial")):
        return _masked(function, *arguments, **named)
    defaults = {key: item.default for key, item in theirs.items()}
    return ours(*arguments, **_keywords(f"{home}.{name}", ours, named, defaults))
