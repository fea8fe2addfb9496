"""From what users pass to variables and to arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from symgrad.core.binding import functions
from symgrad.core.casting import cast_array
from symgrad.core.configuration import config
from symgrad.core.foreign import MissingItemsError, to_numpy
from symgrad.core.records import value_record
from symgrad.core.types import DTypeLike, Type, dtype_name, is_float
from symgrad.core.variable import Constant, Variable

# What can stand for a variable: also a number, an array, or nested sequences of any of these.
TensorLike: TypeAlias = Variable | ArrayLike | Sequence["TensorLike"]
# A length, a count or an offset, which may be symbolic.
IntegerLike: TypeAlias = int | np.integer | Variable
# One length, a sequence of them, or an integer vector.
ShapeLike: TypeAlias = IntegerLike | Sequence[IntegerLike] | np.ndarray
# An axis is known when the graph is built. A negative one counts from the end.
Axis: TypeAlias = int | np.integer
Axes: TypeAlias = Axis | Sequence[Axis] | np.ndarray


def _holds_variable(value: object) -> bool:
    return isinstance(value, Variable) or (
        isinstance(value, list | tuple) and any(map(_holds_variable, value))
    )


def as_array(value: object, dtype: DTypeLike = None) -> np.ndarray:
    """A numeric array. Python floats become floatX."""
    if hasattr(type(value), "nnz"):
        raise TypeError(
            "a sparse matrix is no dense array: use its operators, such as @, its todense(), or "
            "the functions of symgrad.sparse"
        )
    array = to_numpy(value, "the value", None if dtype is None else dtype_name(dtype))
    if array.dtype.kind in "OUS":
        raise TypeError(f"cannot make a numeric array of {value!r:.80}")
    if dtype is None and array.dtype.kind == "f" and type(value) is float:
        return array.astype(config.floatX)
    return array.astype(dtype_name(array.dtype), copy=False)


def constant(value: TensorLike, name: str | None = None, dtype: DTypeLike = None) -> Constant:
    """A variable that holds a copy of `value`."""
    result = Constant.of(as_array(value, dtype))
    result.name = name
    return result


def as_tensor_variable(
    value: TensorLike, name: str | None = None, dtype: DTypeLike = None
) -> Variable:
    """A variable as it is, a list of variables stacked, or anything else as a constant."""
    if dtype is None and isinstance(value, Variable):
        return value
    if isinstance(value, bool) and Variable.__eq__ is object.__eq__:  # As it is under compat.
        raise TypeError(
            f"got the Python bool {value}. On variables, == and != compare identity: "
            "write eq(a, b) or neq(a, b) to compare values, or np.True_ for a constant"
        )
    if not _holds_variable(value):
        return constant(value, name, dtype)
    variable = value if isinstance(value, Variable) else functions.stack(value)
    return variable if dtype is None else functions.cast(variable, dtype)


@value_record
class Outline:
    """Stands for an array in another memory. `conform` checks it, and returns it as it is."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)


def conform(value: Any, kind: Type, subject: str, allow_downcast: bool | None = None) -> np.ndarray:
    """`value` as an aligned, C-ordered array of that type. It may share memory with `value`.

    `allow_downcast` is the user's `allow_input_downcast`, or None where there is no such option.
    """
    try:
        array: Any = value if isinstance(value, Outline) else to_numpy(value, subject)
    except MissingItemsError:
        raise
    except (TypeError, ValueError) as error:
        raise TypeError(f"{subject} is not an array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{subject} must hold {kind.dtype} numbers, not {array.dtype}")
    if array.ndim != kind.ndim:
        raise TypeError(
            f"{subject} must have {kind.ndim} axes, not {array.ndim}: its shape is {array.shape}"
        )
    for declared, length in zip(kind.shape, array.shape, strict=True):
        if declared is not None and declared != length:
            raise ValueError(
                f"{subject} is declared with shape {kind.shape}, but has {array.shape}"
            )
    dtype = np.dtype(kind.dtype)
    if (
        array.dtype != dtype
        and not allow_downcast
        and not _converts_safely(value, array, kind.dtype)
    ):
        option = ", or pass allow_input_downcast=True to symgrad.function"
        raise TypeError(
            f"{subject} must be {kind.dtype}, and converting it from {array.dtype.name} would lose "
            f"precision: convert it with astype{'' if allow_downcast is None else option}"
        )
    if isinstance(array, Outline):
        return value
    if array.dtype is dtype and array.flags.c_contiguous and array.flags.aligned:
        return array
    if array.dtype.kind == "f" and dtype.kind != "f":
        array = cast_array(array, kind.dtype)
    # The view gives it the one dtype object that compiled code recognises.
    return np.array(array, dtype, order="C").view(dtype)


def _converts_safely(value: object, array: np.ndarray, dtype: str) -> bool:
    if np.can_cast(array.dtype, dtype):
        return True
    if type(value) not in (int, float, list, tuple, range):
        return False
    # Python numbers have no precision of their own, so they only have to fit.
    converted = cast_array(array, dtype)
    if is_float(dtype):
        return bool(np.all(np.isfinite(converted) == np.isfinite(array)))
    return bool(np.all(converted == array))
