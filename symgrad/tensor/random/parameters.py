"""The dtypes and domains of the distributions' parameters and results."""

from __future__ import annotations

import numpy as np

from symgrad.core.configuration import config
from symgrad.core.conversion import IntegerLike, TensorLike, as_tensor_variable
from symgrad.core.critical_sections import imported
from symgrad.core.evaluator import Evaluator
from symgrad.core.types import DTypeLike, dtype_name, is_float
from symgrad.core.variable import Constant, Variable
from symgrad.ops.arithmetic import equal, floor, isfinite, maximum, sqrt
from symgrad.ops.checks import Asserted, AtMost
from symgrad.ops.elementwise import cast
from symgrad.ops.primitive import Primitive
from symgrad.ops.views import length
from symgrad.tensor.elementwise import where
from symgrad.tensor.shapes import swapaxes

_LARGEST_CONSTANT_GRAPH = 100


def as_real(value: TensorLike, dtype: str = "float64") -> Variable:
    """A parameter in the dtype that it is sampled in."""
    with np.errstate(over="ignore"):
        return cast(as_tensor_variable(value, dtype=dtype), dtype)


def float_dtype(subject: str, dtype: DTypeLike, *parameters: TensorLike) -> str:
    """The dtype that is asked for, or float32 if the float parameters are, or floatX."""
    if dtype is None:
        typed = [as_tensor_variable(item) for item in parameters if hasattr(item, "dtype")]
        floats = {item.dtype for item in typed if is_float(item.dtype) and not item.weak}
        return "float32" if floats == {"float32"} else config.floatX
    if not is_float(name := dtype_name(dtype)):
        raise TypeError(f"{subject} draws floats, so its dtype cannot be {name}")
    return name


def checked(subject: str, message: str, x: Variable, holds: Variable) -> Variable:
    """x, if `holds` is true throughout. It is tried at once if it follows from constants."""
    result = Asserted(subject, message)(x, holds)
    if not _is_constant(result):
        return result
    Evaluator([], [result])([])
    return x


def _is_constant(variable: Variable) -> bool:
    """The search is bounded, since a parameter may have a whole model behind it."""
    found = [variable]
    for item in found:
        is_pure = isinstance(item.owner.op, Primitive) if item.owner else isinstance(item, Constant)
        if not is_pure or len(found) > _LARGEST_CONSTANT_GRAPH:
            return False
        seen = set(found)
        found += [x for x in (item.owner.inputs if item.owner else ()) if x not in seen]
    return True


def not_negative(subject: str, name: str, value: TensorLike, dtype: str = "float64") -> Variable:
    x = as_real(value, dtype)
    return checked(subject, f"{name} must be finite and not negative", x, (x >= 0) & (x < np.inf))


def positive(subject: str, name: str, value: TensorLike) -> Variable:
    x = as_real(value)
    return checked(subject, f"{name} must be finite and positive", x, (x > 0) & (x < np.inf))


def probability(subject: str, name: str, value: TensorLike) -> Variable:
    x = as_real(value)
    return checked(subject, f"{name} must be from 0 to 1", x, (x >= 0) & (x <= 1))


def trials(subject: str, value: TensorLike) -> Variable:
    n = as_real(value)
    holds = (n >= 0) & (n <= 2.0**53) & equal(n, floor(n))
    return checked(subject, "n must be a whole number from 0 to 2**53", n, holds)


def integer_limits(dtype: str) -> tuple[int, int]:
    return (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def integer_range(low: TensorLike, high: TensorLike, endpoint: bool, dtype: str) -> list[Variable]:
    """The first and last choices of `integers`, as the uint64 numbers with the same bits."""
    if type(high) is int and not endpoint:  # One past the greatest uint64 has no dtype.
        high, endpoint = high - 1, True
    least, greatest = integer_limits(dtype)
    low, high = _bound("low", low), _bound("high", high)
    order = low <= high if endpoint else low < high
    first = checked("integers", f"low is out of bounds for {dtype}", low, low >= least)
    first = checked("integers", "low must be less than high", first, order)
    fits = high <= min(greatest + (not endpoint), 2**64 - 1)
    last = cast(checked("integers", f"high is out of bounds for {dtype}", high, fits), "uint64")
    return [cast(first, "uint64"), last if endpoint else last - 1]


def _bound(name: str, value: TensorLike) -> Variable:
    if type(value) is int and not -(2**63) <= value < 2**64:
        raise ValueError(f"integers: {name} is out of bounds for every dtype")
    bound = as_tensor_variable(value)
    if is_float(bound.dtype):
        raise TypeError(f"integers: {name} must be an integer, but {bound} is {bound.type}")
    return cast(bound, bound.dtype)


def tolerance(x: Variable) -> float:
    """How far rounding may have moved the sums and eigenvalues of x, relative to their size."""
    return float(np.finfo(x.dtype if is_float(x.dtype) else "float64").eps) ** 0.5


def covariance_root(given: Variable, count: IntegerLike) -> Variable:
    """The symmetric square root, which is unique, and exists also for a singular matrix."""
    subject, cov = "multivariate_normal", as_real(given)
    rows, columns = length(cov, -2), length(cov, -1)
    misfit = abs(rows - count) + abs(columns - count)
    template = "cov must be {} by {} to suit mean, but is {} by {}"
    square = AtMost(subject, template)(cov, misfit, 0, count, count, rows, columns)
    slack = tolerance(given) * abs(square).sum(axis=(-2, -1), keepdims=True) / maximum(count, 1)
    is_symmetric = abs(square - swapaxes(square, -1, -2)) <= slack
    # The factorisation may run before the check, and must not be the one to fail.
    is_usable = is_symmetric & isfinite(square)
    values, vectors = imported("symgrad.tensor.linalg").eigh(where(is_usable, square, 0))
    root = (vectors * sqrt(maximum(values, 0))[..., None, :]) @ swapaxes(vectors, -1, -2)
    holds = is_usable & (values[..., None, :] >= -slack)
    message = "cov must be finite, symmetric and positive semidefinite"
    return checked(subject, message, root, holds)


def count_dtype(dtype: DTypeLike) -> str:
    return "int64" if dtype is None else dtype_name(dtype)


def _is_narrow(dtype: str) -> bool:
    return not is_float(dtype) and np.dtype(dtype).itemsize < 8


def as_counts(subject: str, draws: Variable, dtype: DTypeLike) -> Variable:
    """The draws in a dtype. One that would wrap is an OverflowError."""
    dtype = count_dtype(dtype)
    if _is_narrow(dtype):
        check = Asserted(subject, f"a draw is out of bounds for {dtype}", OverflowError)
        draws = check(draws, draws <= integer_limits(dtype)[1])
    return cast(draws, dtype)


def as_indices(subject: str, draws: Variable, count: Variable, dtype: DTypeLike) -> Variable:
    """Draws from `range(count)` in a dtype, which must hold all that could come up."""
    if _is_narrow(dtype := count_dtype(dtype)):
        check = AtMost(subject, f"{dtype} cannot index {{}} items", OverflowError)
        draws = check(draws, count, integer_limits(dtype)[1] + 1, count)
    return cast(draws, dtype)
