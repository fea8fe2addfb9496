"""The one op behind every elementwise function."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from symgrad.core import sizes
from symgrad.core.casting import cast_array
from symgrad.core.configuration import config
from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.nulls import is_null
from symgrad.core.op import Op, Terms
from symgrad.core.shapes import Shapes, known_integer
from symgrad.core.sizes import Shape, Size
from symgrad.core.types import (
    DTYPES,
    DTypeLike,
    NullType,
    Type,
    dtype_name,
    is_differentiable,
    is_float,
    is_integer,
)
from symgrad.core.variable import Apply, Constant, Variable, Variables
from symgrad.dialect.value import Value
from symgrad.ir import expressions
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ir.expressions import Expression
from symgrad.ops.checks import AtMost
from symgrad.ops.labels import Labels, broadcasting
from symgrad.ops.operands import ARRAY
from symgrad.ops.primitive import Primitive

# An operand's dtype by name, or the type `int` or `float` for a weak scalar.
OperandKind: TypeAlias = str | type[float]
Kinds: TypeAlias = tuple[OperandKind, ...]
Loop: TypeAlias = Callable[[Kinds], tuple[str, ...]]
Partials: TypeAlias = Callable[..., Variable | Terms]

BY_NAME: dict[str, Elementwise] = {}
_RESULT_TYPES: dict[tuple[object, ...], Type] = {}


def loop_of(ufunc: np.ufunc) -> Loop:
    """The dtypes that NumPy converts a ufunc's operands to, and then that of the result."""

    def loop(kinds: Kinds) -> tuple[str, ...]:
        given = (np.dtype(kind) if isinstance(kind, str) else kind for kind in kinds)
        dtypes = ufunc.resolve_dtypes((*given, None))
        return tuple("float32" if dtype.name == "float16" else dtype.name for dtype in dtypes)

    return loop


def common_dtype(kinds: Sequence[OperandKind]) -> str:
    return np.result_type(*(kind if isinstance(kind, str) else kind() for kind in kinds)).name


def floating(kinds: Kinds) -> tuple[str, ...]:
    return (np.result_type(common_dtype(kinds), "float32").name,) * (len(kinds) + 1)


def same_dtype(kinds: Kinds) -> tuple[str, ...]:
    return (common_dtype(kinds),) * (len(kinds) + 1)


class Limits(enum.Flag):
    """How a function behaves at infinities, which decides what an infinite bound adds."""

    NONE = 0
    FLAT = enum.auto()  # Its slope tends to 0 at an infinite operand.
    FINITE = enum.auto()  # Its value is finite there.
    STEEP = enum.auto()  # Its slope tends to an infinity there.
    POLES = enum.auto()  # It is infinite at some finite operand.
    BOUNDED = FLAT | FINITE


class Elementwise(Primitive):
    """A row of the scalar table, applied with broadcasting.

    `function` is the NumPy reference. `partials(g, out, *inputs)` gives g times each partial
    derivative, and is None for a step function. The native code is either a `kernel`, which is a
    scalar function of the dialect, or a `formula` that builds an expression from other such
    functions. `integer` is the same function of sizes, and `notation` is the operator or the name
    that it is printed with.
    """

    operands = ARRAY, ...

    def __init__(
        self, name: str, function: Callable[..., Any], partials: Partials | None = None, *,
        kernel: Callable[..., Value] | None = None,
        formula: Callable[..., Expression] | None = None, doc: str = "", arity: int | None = None,
        loop: Loop | None = None, integer: Callable[..., Size] | None = None,
        limits: Limits = Limits.NONE, notation: str = "", selects: bool = False,
    ) -> None:  # fmt: skip
        self.name, self.function, self.partials = name, function, partials
        self.kernel, self.formula, self.integer = kernel, formula, integer
        self.limits, self.notation = limits, notation or name
        self.stored_name, self.selects = name, selects  # type: ignore[misc]
        self.arity: int = arity or getattr(function, "nin", 1)
        self.loop: Callable[..., tuple[str, ...]] = functools.cache(
            loop or (loop_of(function) if isinstance(function, np.ufunc) else floating)
        )
        self.__name__, self.__doc__ = name, doc or f"NumPy's `{name}`, with broadcasting."
        BY_NAME[name] = self

    @classmethod
    def stored_fields(cls) -> list[str]:
        return []

    @property
    def __signature__(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Signature([inspect.Parameter(name, kind) for name in "xyz"[: self.arity]])

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__

    def __reduce__(self) -> tuple[object, ...]:
        return named, (self.name,)

    def __call__(self, *operands: TensorLike, **named: TensorLike) -> Variable:
        if named:
            operands = self.__signature__.bind(*operands, **named).args
        if len(operands) != self.arity:
            raise TypeError(f"{self} takes {self.arity} operands, not {len(operands)}")
        items = [
            x if type(x) is int or type(x) is float else as_tensor_variable(x) for x in operands
        ]
        result = self._result(items)
        for at, item in enumerate(items):
            if isinstance(item, Variable) and item.as_float is not None and is_float(result.dtype):
                items[at] = item.as_float if result.weak else cast(item, result.dtype)
                result = self._result(items)
            elif isinstance(item, Variable) and isinstance(item.type, NullType):
                return dataclasses.replace(item.type, dtype=result.dtype, shape=result.type.shape)()
        return result

    def make_node(self, *inputs: TensorLike) -> Apply:
        """Most nodes are elementwise, and their types follow from a few combinations of types."""
        variables = [as_tensor_variable(item) for item in inputs]
        key = self, *[(x.type.dtype, x.type.shape) for x in variables]
        if kind := _RESULT_TYPES.get(key):
            return Apply(self, variables, [Variable(kind)])
        if len(_RESULT_TYPES) > 4096:
            _RESULT_TYPES.clear()
        node = super().make_node(*variables)
        _RESULT_TYPES[key] = node.outputs[0].type
        return node

    def _result(self, items: Sequence[Variable | float]) -> Variable:
        kinds = tuple(map(_kind, items))
        if all(isinstance(kind, str) for kind in kinds):
            return self.make_node(*items).outputs[0]
        if not any(isinstance(kind, str) for kind in kinds):
            result = self.make_node(*items).outputs[0]
            result.weak = result.dtype == "int64" or is_float(result.dtype)
            return result
        loop = self._loop(kinds)
        if float in kinds and not any(isinstance(kind, str) and is_float(kind) for kind in kinds):
            # With no float array to follow, a Python float is floatX.
            loop = self._loop(tuple(config.floatX if kind is float else kind for kind in kinds))
        adapted = [
            item if isinstance(kind, str) else _adapted(item, dtype, loop[-1] == "bool")
            for item, kind, dtype in zip(items, kinds, loop, strict=False)
        ]
        return self.make_node(*adapted).outputs[0]

    def _loop(self, kinds: Kinds) -> tuple[str, ...]:
        try:
            return self.loop(kinds)
        except TypeError:
            names = " and ".join(kind if isinstance(kind, str) else kind.__name__ for kind in kinds)
            raise TypeError(f"{self} does not apply to {names}: cast with astype first") from None

    def operand_dtypes(self, inputs: Sequence[Variable | Array]) -> tuple[str, ...]:
        return self._loop(tuple(item.dtype for item in inputs))[:-1]

    def dtypes(self, *inputs: Variable) -> str:
        return self._loop(tuple(item.dtype for item in inputs))[-1]

    def shapes(self, shapes: Shapes, *inputs: Variable) -> Shape:
        return shapes.broadcast(*map(shapes.of, inputs))

    def compute(self, *inputs: np.ndarray) -> np.ndarray:
        dtypes = self.loop(tuple([dtype_name(array.dtype) for array in inputs]))
        return self.function(*(np.asarray(*pair) for pair in zip(inputs, dtypes, strict=False)))

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Terms:
        """Each term has the output's shape, or is 0: the driver undoes the broadcasting."""
        if self.partials is None or not is_differentiable(outputs[0].dtype):
            return [0] * len(inputs)
        operands = map(cast, inputs, self.operand_dtypes(inputs))
        terms = self.partials(output_grads[0], outputs[0], *operands)
        return [terms] if isinstance(terms, Variable) else list(terms)

    def _integer_value(self, shapes: Shapes, *inputs: Variable) -> Size | None:
        if self.integer is None or self.dtypes(*inputs) != "int64":
            return None
        if not all(is_integer(item.dtype) for item in inputs):
            return None
        operands = tuple(map(shapes.value, inputs))
        result = self.integer(*operands)
        divides = self.integer in (sizes.floor_divide, sizes.remainder)
        is_exact = operands == (result,) or shapes.is_exact(result, operands, divides)
        return result if is_exact else None

    def accepts(self, *inputs: Variable) -> bool:
        return len(inputs) == self.arity

    def axis_labels(self, node: Apply) -> Labels:
        return broadcasting(node, [0] * self.arity)

    def lower(self, emit: Emitter, *inputs: Array) -> Array:
        pairs = zip(inputs, self.operand_dtypes(inputs), strict=True)
        operands = [array.astype(dtype).broadcast(emit.shape) for array, dtype in pairs]
        return emit.store_as_laid(Array(emit.shape, self.scalar(*operands)))

    def scalar(self, *operands: Expression) -> Expression:
        """The function in the loop language."""
        if self.formula:
            return self.formula(*operands)
        assert self.kernel is not None
        dtype = self.loop(tuple(x.dtype for x in operands))[-1]
        return expressions.call(self.kernel.__name__, *operands, dtype=dtype)


def from_ufunc(
    ufunc: np.ufunc, kernel: Callable[..., Value], partials: Partials | None = None, **settings: Any
) -> Elementwise:
    """The row that has a NumPy ufunc's name, values and dtypes."""
    return Elementwise(ufunc.__name__, ufunc, partials, kernel=kernel, **settings)


def named(name: str) -> Elementwise:
    return BY_NAME[name]


def _kind(item: Variable | float) -> OperandKind:
    if not isinstance(item, Variable):
        return type(item)
    return item.dtype if not item.weak else float if is_float(item.dtype) else int


def _adapted(item: Variable | float, dtype: str, is_comparison: bool) -> Variable:
    """A weak scalar in the dtype that it takes."""
    if is_comparison and is_integer(dtype):  # 300 is more than any int8, and must not wrap.
        fits = type(item) is int and np.iinfo(dtype).min <= item <= np.iinfo(dtype).max
        if not fits:
            return as_tensor_variable(item)
    if isinstance(item, Variable):
        return cast(item, dtype)
    with np.errstate(over="ignore"):
        return Constant.of(np.array(item, dtype))


class Cast(Elementwise):
    passes_items = "kept"

    def __init__(self, dtype: str) -> None:
        super().__init__(
            f"to_{dtype}",
            lambda x: cast_array(x, dtype),
            lambda g, out, x: g,
            loop=lambda kinds: (common_dtype(kinds), dtype),
            formula=lambda x: expressions.cast(x, dtype),
            doc=f"x converted to {dtype}.",
            integer=lambda size: size,
        )
        self.dtype = dtype


_CASTS = {dtype: Cast(dtype) for dtype in DTYPES}


def cast(x: TensorLike, dtype: DTypeLike) -> Variable:
    """x converted to a dtype, as by NumPy's `astype`.

    A Python integer or a length that the dtype cannot hold is an OverflowError.
    """
    dtype = dtype_name(dtype)
    if type(x) is int:
        return Constant.of(np.array(x, dtype))
    x = as_tensor_variable(x, dtype="float64" if type(x) is float else None)
    x = x.as_float if x.as_float is not None and is_float(dtype) else x
    if x.dtype == dtype and not x.weak:
        return x
    if is_null(x):
        return _CASTS[dtype](x)
    if x.weak and is_integer(x.dtype) and is_integer(dtype) and dtype != x.dtype:
        x = _within_range(x, dtype)
    if isinstance(x, Constant) and not x.ndim and x.name is None:
        return Constant.of(cast_array(x.data, dtype))
    return _CASTS[dtype].make_node(x).outputs[0]


def _within_range(x: Variable, dtype: str) -> Variable:
    """A weak integer, once it is known to fit the dtype."""
    low, high, number = np.iinfo(dtype).min, np.iinfo(dtype).max, known_integer(x)
    if number is not None and low <= number <= high:
        return x
    template = f"the length or Python integer {{}} is out of bounds for {dtype}: widen the array"
    check = AtMost("cast", template, OverflowError)
    checked = x if sizes.never_negative(Shapes().value(x)) else check(x, low, x, x)
    return checked if dtype == "uint64" else check(checked, x, high, x)


def applied(variable: Variable, op: Op | type[Op]) -> Apply | None:
    """The node that computes `variable`, if it applies that op, or an op of that class."""
    node = variable.owner
    matches = node and (isinstance(node.op, op) if isinstance(op, type) else node.op is op)
    return node if matches else None
