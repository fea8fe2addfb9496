"""The operators and ndarray-like methods of a variable."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from symgrad.core.binding import functions
from symgrad.core.foreign import refuse_masked_caller
from symgrad.core.source_line import is_users, users_line
from symgrad.core.types import DTypeLike, Type, is_several

if TYPE_CHECKING:
    from symgrad.core.variable import Variable

_Operator: TypeAlias = Callable[["ArrayMethods", object], "Variable"]
DELEGATES: list[Callable[..., Variable]] = []  # They get their functions' help when those exist.


# Set while `symgrad.func` calls a plain function, in which variables must act as NumPy's arrays.
trace: ContextVar[Any] = ContextVar("trace", default=None)


def is_traced_by_user() -> bool:
    """Whether the calling method was itself called by a plain function's own code."""
    return trace.get() is not None and is_users(sys._getframe(2))


def as_traced(x: Any) -> Any:
    if trace.get() and type(x) is functions.Variable and x.weak:
        x.__class__ = functions.TracedNumber
    return x


class NotConcreteError(TypeError):
    """Python or NumPy asked a variable for a value."""


def refuse(message: str) -> NoReturn:
    raise NotConcreteError(f"{message}\n  at {users_line()}")


def _operated(name: str, left: Any, right: Any) -> Variable:
    if hasattr(type(left), "nnz") or hasattr(type(right), "nnz"):
        return functions.with_sparse(name, left, right)
    result = getattr(functions, name)(left, right)
    if not result.type.shape and is_users(sys._getframe(2)):
        return as_traced(functions.as_in_python(name, left, right, result))
    return result


def _binary(name: str) -> tuple[_Operator, _Operator, _Operator]:
    def forward(self: ArrayMethods, other: object) -> Variable:
        return _operated(name, self, other)

    def reflected(self: ArrayMethods, other: object) -> Variable:
        return _operated(name, other, self)

    def augmented(self: ArrayMethods, other: object) -> Variable:
        result = _operated(name, self, other)
        return trace.get().assigned(self, result) if is_traced_by_user() and self.ndim else result

    return forward, reflected, augmented


def _method(name: str, reduces: bool = False) -> Callable[..., Variable]:
    def method(self: ArrayMethods, *arguments: object, **keywords: object) -> Variable:
        # After the axis, ndarray's reductions have `out` where ours have `keepdims` or `ddof`.
        if reduces and any(isinstance(item, np.ndarray) for item in arguments[1:]):
            raise TypeError(f"{name} of a variable cannot write to `out`: use what it returns")
        return getattr(functions, name)(self, *arguments, **keywords)

    method.__name__ = name
    DELEGATES.append(method)
    return method


def _reduction(name: str) -> Callable[..., Variable]:
    return _method(name, reduces=True)


def _extreme(name: str) -> Callable[..., Variable]:
    reduction = _reduction(name)

    def method(self: ArrayMethods, *arguments: object, **keywords: object) -> Variable:
        if not keywords and functions.is_update(self, arguments):
            return functions.extreme_update(self, arguments[0], name)
        return reduction(self, *arguments, **keywords)

    method.__name__ = name
    DELEGATES.append(method)
    return method


def _spread(arguments: tuple[object, ...]) -> object:
    """ndarray's methods take a shape as one sequence or as separate numbers."""
    return arguments[0] if len(arguments) == 1 and is_several(arguments[0]) else arguments


class ArrayMethods:
    """`==` is elementwise. Variables hash by identity, and that is also the truth of `a == b`."""

    type: Type
    truth: bool | None = None  # What `bool` gives for the result of `==` or `!=` on two variables.

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> Any:
        return functions.compared(self, other, True)

    def __ne__(self, other: object) -> Any:
        return functions.compared(self, other, False)

    __add__, __radd__, __iadd__ = _binary("add")
    __sub__, __rsub__, __isub__ = _binary("subtract")
    __mul__, __rmul__, __imul__ = _binary("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _binary("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _binary("floor_divide")
    __mod__, __rmod__, __imod__ = _binary("mod")
    __pow__, __rpow__, __ipow__ = _binary("power")
    __matmul__, __rmatmul__, __imatmul__ = _binary("matmul")
    __and__, __rand__, __iand__ = _binary("bitwise_and")
    __or__, __ror__, __ior__ = _binary("bitwise_or")
    __xor__, __rxor__, __ixor__ = _binary("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _binary("left_shift")
    __rshift__, __rrshift__, __irshift__ = _binary("right_shift")
    __lt__, __gt__ = _method("less"), _method("greater")
    __le__, __ge__ = _method("less_equal"), _method("greater_equal")
    __neg__, __abs__, __invert__ = _method("negative"), _method("abs"), _method("bitwise_not")
    __round__ = round = _method("round")

    sum, prod, mean = _reduction("sum"), _reduction("prod"), _reduction("mean")
    var, std = _reduction("var"), _reduction("std")
    max, min = _extreme("max"), _extreme("min")
    argmax, argmin = _reduction("argmax"), _reduction("argmin")
    all, any = _reduction("all"), _reduction("any")
    clip, dot, ravel = _method("clip"), _method("dot"), _method("ravel")
    squeeze, swapaxes = _method("squeeze"), _method("swapaxes")
    take, argsort = _method("take"), _method("argsort")
    cumsum, cumprod, repeat = _method("cumsum"), _method("cumprod"), _method("repeat")
    nonzero, searchsorted = _method("nonzero"), _method("searchsorted")
    diagonal, trace = _method("diagonal"), _method("trace")
    zeros_like, ones_like = _method("zeros_like"), _method("ones_like")

    @property
    def dtype(self) -> str:
        """The name of the items' type, such as "float64"."""
        return self.type.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.type.shape)

    @property
    def broadcastable(self) -> tuple[bool, ...]:
        """For each axis, whether its length is declared to be 1."""
        return tuple(length == 1 for length in self.type.shape)

    @property
    def shape(self) -> Variable:
        """The lengths: a symbolic vector that acts as a tuple. Declared ones are in `type`."""
        is_fixed = is_traced_by_user() and None not in self.type.shape
        return self.type.shape if is_fixed else functions.shape(self)  # type: ignore[return-value]

    @property
    def size(self) -> Variable:
        """The number of items, as a symbolic scalar."""
        is_fixed = is_traced_by_user() and None not in self.type.shape
        return math.prod(self.type.shape) if is_fixed else as_traced(functions.size(self))  # type: ignore[arg-type,return-value]

    @property
    def itemsize(self) -> int:
        """The bytes of one item."""
        return np.dtype(self.dtype).itemsize

    @property
    def nbytes(self) -> Variable:
        """The bytes of all the items, as a symbolic scalar."""
        return self.size * self.itemsize

    @property
    def real(self) -> Any:
        """The variable itself, since no dtype is complex."""
        return self

    @property
    def imag(self) -> Variable:
        """Zeros, since no dtype is complex."""
        return self.zeros_like()

    def conjugate(self) -> Any:
        """The variable itself, since no dtype is complex."""
        return self

    conj = conjugate

    def compress(self, condition: object, axis: int | None = None) -> Variable:
        """The slices along an axis, or the items, for which a vector is true."""
        return functions.compress(condition, self, axis)

    @property
    def T(self) -> Variable:
        """The variable with its axes reversed."""
        return functions.transpose(self)

    @property
    def mT(self) -> Variable:
        """The variable with its last two axes swapped."""
        return functions.swapaxes(self, -1, -2)

    @property
    def flat(self) -> Variable:
        """The items as a vector, in C order."""
        return functions.flatten(self)

    def item(self) -> Variable:
        """The only item, as a symbolic scalar."""
        return functions.reshape(self, ()) if self.ndim else functions.copy(self)

    def flatten(self, ndim: int | str = 1, *, order: str = "C") -> Variable:
        """The items as a vector, in the order "C" or "F", or with `ndim` axes left."""
        if is_traced_by_user():  # NumPy's is a copy.
            return self.copy().flatten(ndim, order=order)
        if isinstance(ndim, str):
            return functions.ravel(self, ndim)
        if order != "C" and ndim != 1:
            raise ValueError("flatten takes ndim or order, but not both")
        return functions.flatten(self, ndim) if order == "C" else functions.ravel(self, order)

    def reshape(self, *shape: object, ndim: int | None = None, order: str = "C") -> Variable:
        """The items in a new shape, given as one sequence or as separate lengths."""
        if order != "C":
            return functions.call_numpy_function(np.reshape, (self, _spread(shape), order), {})
        return functions.reshape(self, _spread(shape), ndim=ndim)

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Variable:
        """The variable in another dtype. `copy` matters only to `+=` in a traced function."""
        result = functions.cast(self, dtype)
        return self.copy() if result is self and copy and is_traced_by_user() else result

    def transpose(self, *axes: int | Sequence[int] | None) -> Variable:
        """The variable with its axes in the given order, or reversed."""
        return functions.transpose(self, None if axes in ((), (None,)) else _spread(axes))

    def dimshuffle(self, *pattern: int | str | Sequence[int | str]) -> Variable:
        """Reorder the axes. "x" adds one of length 1, and one left out must have length 1."""
        return functions.dimshuffle(self, _spread(pattern))

    def copy(self, name: str | None = None) -> Variable:
        """A new variable with the same value, which can have its own name."""
        result = functions.copy(self)
        result.name = name
        return result

    def set(self, value: object) -> Variable:
        """`x[i].set(y)` is x with `x[i]` replaced by y."""
        return functions.set_subtensor(self, value)

    def inc(self, value: object) -> Variable:
        """`x[i].inc(y)` is x with y added to `x[i]`, once for each time an index occurs."""
        return functions.inc_subtensor(self, value)

    def eval(self, inputs_to_values: Mapping[Any, object] | None = None) -> np.ndarray:
        """The value, given those of the inputs, by variable or by name. It compiles nothing."""
        return functions.evaluate_variable(self, inputs_to_values or {})

    def dprint(self, **keywords: object) -> str | None:
        """Prints the graph as a tree."""
        return functions.dprint(self, **keywords)

    def _repr_latex_(self) -> str | None:
        return functions.notebook_latex(self)

    def __pos__(self) -> Any:
        return self

    def __divmod__(self, other: object) -> tuple[Variable, Variable]:
        return self // other, self % other

    def __getitem__(self, key: object) -> Variable:
        return as_traced(functions.getitem(self, key))

    def __setitem__(self, key: object, value: object) -> NoReturn:
        refuse("a variable cannot be changed: write x = x[i].set(value) or x[i].inc(value)")

    def __len__(self) -> int:
        if not self.ndim or (length := self.type.shape[0]) is None:
            refuse(f"{self} has no declared first length: use x.shape[0], or declare its shape")
        return length

    def __iter__(self) -> Iterator[Variable]:
        if self.ndim and trace.get():  # The error waits, or `np.iterable` would give False.
            return (array[index] for array in [self] for index in range(len(array)))
        if not self.ndim or self.type.shape[0] is None:
            refuse(f"cannot iterate over {self}: its first length is not declared")
        return (self[index] for index in range(self.type.shape[0]))

    def _number(self) -> Any:
        if (value := functions.settled_value(self)) is None:
            refuse(
                f"{self} is symbolic, and cannot become a Python number. Use NumPy's functions in "
                "place of math's, stack items in place of assigning them to an ndarray, and loop "
                "with scan. To fix a traced function's argument, name it in jit's static_argnames"
            )
        return value

    def __index__(self) -> int:
        return operator.index(self._number())

    def __float__(self) -> float:
        return float(self._number())

    def __int__(self) -> int:
        return int(self._number())

    def __bool__(self) -> bool:
        # In a traced function, `if x == y` is meant to compare values.
        has_own = self.truth is not None and not is_traced_by_user()
        if (truth := self.truth if has_own else functions.settled_truth(self)) is None:
            refuse(
                "a symbolic variable has no truth value until the function runs: choose with "
                "where(condition, a, b), which is also named switch, or ifelse(condition, a, b), "
                "and combine with & and |"
            )
        return truth

    def __array__(self, *_: object, **__: object) -> NoReturn:
        refuse_masked_caller(f"what meets {self}")
        refuse(
            f"{self} is symbolic, and cannot become a NumPy array: use it as it is with NumPy's "
            "functions or symgrad.tensor's, join variables with np.stack, or get its value with "
            "eval or function"
        )

    __pandas_priority__ = 5000  # Or `column * x` would try to make an array of x.

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: object, **keywords: object
    ) -> object:
        return functions.call_ufunc(ufunc, method, operands, keywords)

    def __array_function__(
        self, function: Callable[..., object], _: object, arguments: Sequence[object],
        keywords: Mapping[str, object],
    ) -> object:  # fmt: skip
        return functions.call_numpy_function(function, arguments, keywords)
