"""The one op behind every elementwise function."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from symgrad.core import sizes
from symgrad.core.casting import cast_array
from symgrad.core.configuration import config
from symgrad.core.conversion import as_tensor_variable
from symgrad.core.nulls import is_null
from symgrad.core.primitive import Primitive
from symgrad.core.shapes import Shapes, known_integer
from symgrad.core.sizes import Shape, Size
from symgrad.core.types import DTYPES, NullType, Type, dtype_name, is_float, is_integer
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ir import expressions
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ir.expressions import Expression
from symgrad.ops.checks import AtMost

# An operand's dtype by name, or the type `int` or `float` for a weak scalar.
Kinds = tuple[Any, ...]
Loop = Callable[[Kinds], tuple[str, ...]]

_BY_NAME: dict[str, Elementwise] = {}
_RESULT_TYPES: dict[tuple[Any, ...], Type] = {}


def loop_of(ufunc: np.ufunc) -> Loop:
    """The dtypes that NumPy converts a ufunc's operands to, and then that of the result."""

    def loop(kinds: Kinds) -> tuple[str, ...]:
        given = (np.dtype(kind) if isinstance(kind, str) else kind for kind in kinds)
        dtypes = ufunc.resolve_dtypes((*given, None))
        return tuple("float32" if dtype.name == "float16" else dtype.name for dtype in dtypes)

    return loop


def common_dtype(kinds: Sequence[Any]) -> str:
    return np.result_type(*(kind if isinstance(kind, str) else kind() for kind in kinds)).name


def floating(kinds: Kinds) -> tuple[str, ...]:
    return (np.result_type(common_dtype(kinds), "float32").name,) * (len(kinds) + 1)


def same_dtype(kinds: Kinds) -> tuple[str, ...]:
    return (common_dtype(kinds),) * (len(kinds) + 1)


class Elementwise(Primitive):
    """A row of the scalar table, applied with broadcasting.

    `function` is the NumPy reference. `partials(g, out, *inputs)` gives g times each partial
    derivative; it is None for a step function. `kernel` builds the scalar expression, and by
    default calls the back end's function of the same name. `integer` is the same function of sizes.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        partials: Callable[..., Any] | None = None,
        *,
        arity: int | None = None,
        loop: Loop | None = None,
        kernel: Callable[..., Expression] | None = None,
        integer: Callable[..., Size] | None = None,
        selects: bool = False,
    ) -> None:
        self.name, self.function, self.partials = name, function, partials
        self.kernel, self.integer = kernel, integer
        self.selects = selects  # type: ignore[misc]
        self.arity: int = arity or getattr(function, "nin", 1)
        self.loop = functools.cache(
            loop or (loop_of(function) if isinstance(function, np.ufunc) else floating)
        )
        self.__name__, self.__doc__ = name, f"The elementwise function `{name}`, with broadcasting."
        _BY_NAME[name] = self

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.name,)

    def __call__(self, *operands: Any) -> Variable:  # type: ignore[override]
        if len(operands) != self.arity:
            raise TypeError(f"{self} takes {self.arity} operands, not {len(operands)}")
        items = [
            item if type(item) in (int, float) else as_tensor_variable(item) for item in operands
        ]
        result = self._result(items)
        for item in items:
            if isinstance(item, Variable) and isinstance(item.type, NullType):
                return dataclasses.replace(item.type, dtype=result.dtype, shape=result.type.shape)()
        return result

    def make_node(self, *inputs: Any) -> Apply:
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

    def _result(self, items: list[Any]) -> Variable:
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

    def compute(self, *inputs: np.ndarray) -> Any:
        dtypes = self.loop(tuple([dtype_name(array.dtype) for array in inputs]))
        return self.function(*(np.asarray(*pair) for pair in zip(inputs, dtypes, strict=False)))

    def L_op(
        self, inputs: list[Variable], outputs: list[Variable], output_grads: list[Variable]
    ) -> list[Any]:
        """Each term has the output's shape, or is 0: the driver undoes the broadcasting."""
        if self.partials is None or not is_float(outputs[0].dtype):
            return [0] * len(inputs)
        operands = map(cast, inputs, self.operand_dtypes(inputs))
        terms = self.partials(output_grads[0], outputs[0], *operands)
        return list(terms) if isinstance(terms, tuple) else [terms]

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

    def lower(self, emit: Emitter, *inputs: Array) -> Array:
        pairs = zip(inputs, self.operand_dtypes(inputs), strict=True)
        operands = [array.astype(dtype).broadcast(emit.shape) for array, dtype in pairs]
        if self.kernel is None:
            element = expressions.call(self.name, *operands, dtype=emit.dtype)
        else:
            element = self.kernel(*operands)
        return emit.store_as_laid(Array(emit.shape, element))


def named(name: str) -> Elementwise:
    return _BY_NAME[name]


def _kind(item: Any) -> Any:
    if not isinstance(item, Variable):
        return type(item)
    return item.dtype if not item.weak else float if is_float(item.dtype) else int


def _adapted(item: Any, dtype: str, is_comparison: bool) -> Variable:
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
    def __init__(self, dtype: str) -> None:
        super().__init__(
            f"to_{dtype}",
            lambda x: cast_array(x, dtype),
            lambda g, out, x: g,
            loop=lambda kinds: (common_dtype(kinds), dtype),
            kernel=lambda x: expressions.cast(x, dtype),
            integer=lambda size: size,
        )
        self.dtype = dtype


_CASTS = {dtype: Cast(dtype) for dtype in DTYPES}


def cast(x: Any, dtype: Any) -> Variable:
    """x converted to a dtype, as by NumPy's `astype`.

    A Python integer or a length that the dtype cannot hold is an OverflowError.
    """
    dtype = dtype_name(dtype)
    if type(x) is int:
        return Constant.of(np.array(x, dtype))
    x = as_tensor_variable(x, dtype="float64" if type(x) is float else None)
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


def applied(variable: Variable, op: Any) -> Apply | None:
    """The node that computes `variable`, if it applies that op, or an op of that class."""
    node = variable.owner
    matches = node and (isinstance(node.op, op) if isinstance(op, type) else node.op is op)
    return node if matches else None
