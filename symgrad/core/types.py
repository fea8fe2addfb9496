"""The types of variables."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

import numpy as np
import numpy.typing as npt

from symgrad.core import binding
from symgrad.core.configuration import config
from symgrad.core.errors import GradUndefinedError, NullTypeGradError

if TYPE_CHECKING:
    from symgrad.core.variable import Variable

# None asks for the default, which is usually floatX.
DTypeLike: TypeAlias = npt.DTypeLike | None
_SIGNED, _FLOATS = ("int8", "int16", "int32", "int64"), ("float32", "float64")
_INTEGERS = (*_SIGNED, "uint8", "uint16", "uint32", "uint64")
DTYPES = ("bool", *_INTEGERS, *_FLOATS)
MAX_RANK = 32
_NAMES: dict[object, str] = {key: name for name in DTYPES for key in (name, np.dtype(name))}


def dtype_name(dtype: DTypeLike) -> str:
    """The name of a supported dtype. None and "floatX" mean `config.floatX`."""
    if dtype is None or (isinstance(dtype, str) and dtype == "floatX"):
        return config.floatX
    name = _NAMES.get(dtype) or np.dtype(dtype).name
    if name not in DTYPES:
        raise TypeError(f"dtype {name} is not supported; use one of {', '.join(DTYPES)}")
    return name


# Three questions that have one answer today, and would not if there were complex numbers.
def is_float(dtype: str) -> bool:
    """Whether it is float32 or float64: real, ordered, and with NaN and infinities."""
    return dtype in _FLOATS


def is_inexact(dtype: str) -> bool:
    """Whether its arithmetic rounds and does not wrap, so that identities of analysis apply."""
    return dtype in _FLOATS


def is_differentiable(dtype: str) -> bool:
    """Whether a value can change by a small amount. Any other result is a step function."""
    return dtype in _FLOATS


def is_integer(dtype: str) -> bool:
    return dtype in _INTEGERS


def is_signed_integer(dtype: str) -> bool:
    return dtype in _SIGNED


def is_several(value: object) -> TypeGuard[Sequence[Any]]:
    """Whether an argument, such as a shape or an axis, is a sequence rather than one item."""
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


class Type:
    """What is known of a variable before anything runs. Calling a type makes a variable."""

    dtype: str
    shape: tuple[int | None, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def admits(self, shape: tuple[int | None, ...]) -> bool:
        """Whether an array of this type can have that shape."""
        return len(shape) == self.ndim and all(
            ours is None or theirs is None or ours == theirs
            for ours, theirs in zip(self.shape, shape, strict=True)
        )

    def __call__(self, name: str | None = None) -> Variable:
        return binding.functions.Variable(self, name=name)


@dataclass(frozen=True, init=False, repr=False)
class TensorType(Type):
    """An array of one dtype and rank. A length is an integer, or None if any will do."""

    dtype: str
    shape: tuple[int | None, ...]

    def __init__(self, dtype: DTypeLike, shape: Iterable[int | None]) -> None:
        if not isinstance(shape, Iterable):
            raise TypeError(f"a declared shape is a tuple of integers and Nones, not {shape!r}")
        object.__setattr__(self, "dtype", dtype_name(dtype))
        object.__setattr__(self, "shape", tuple(map(_declared_length, shape)))
        if self.ndim > MAX_RANK:
            raise ValueError(f"an array has at most {MAX_RANK} axes, not {self.ndim}")

    def __call__(
        self, name: str | None = None, *, shape: Iterable[int | None] | None = None
    ) -> Variable:
        """A new variable. `shape` declares lengths that this type leaves open."""
        if shape is None:
            return super().__call__(name)
        wanted = TensorType(self.dtype, shape).shape
        if not self.admits(wanted):
            raise ValueError(f"a variable of type {self} cannot have the shape {wanted}")
        pairs = zip(self.shape, wanted, strict=True)
        return TensorType(self.dtype, [new if old is None else old for old, new in pairs])(name)

    @property
    def broadcastable(self) -> tuple[bool, ...]:
        return tuple(length == 1 for length in self.shape)

    def __repr__(self) -> str:
        lengths = ("?" if length is None else str(length) for length in self.shape)
        return f"{self.dtype}[{', '.join(lengths)}]"


def _declared_length(length: int | None) -> int | None:
    if length is None:
        return None
    is_symbolic = isinstance(getattr(length, "type", None), Type)
    if isinstance(length, bool) or is_symbolic or not hasattr(length, "__index__"):
        raise TypeError(f"a declared length is an integer or None, not {length!r}")
    if length < 0:
        raise ValueError(f"a length cannot be negative, but it is {length}")
    return operator.index(length)


@dataclass(frozen=True)
class DisconnectedType(Type):
    """The gradient for a variable that the cost does not depend on."""

    @property
    def dtype(self) -> str:  # type: ignore[override]
        raise TypeError("a disconnected gradient has no value: test its type for DisconnectedType")

    shape = dtype  # type: ignore[assignment]


@dataclass(frozen=True)
class NullType(Type):
    """A gradient that does not exist. `why_null` says why.

    It has the dtype and shape that the gradient would have, so that a graph can be built on it.
    """

    why_null: str = "(no reason given)"
    error: type[NullTypeGradError] = GradUndefinedError
    dtype: str = "float64"
    shape: tuple[int | None, ...] = ()

    def __repr__(self) -> str:
        return "NullType"


disconnected_type = DisconnectedType()
