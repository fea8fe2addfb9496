"""Scalars and vectors whose operators write LLVM instructions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from symgrad.core.types import is_float, is_signed_integer
from symgrad.dialect.building import builder, call_symbol, ir, is_on_gpu, llvm_type


def _operator(instructions: str, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    for_floats, for_signed, for_unsigned = instructions.split()

    def method(self: Value, other: Operand) -> Value:
        left, right = unify(other, self) if reflected else unify(self, other)
        name = for_floats if left.is_float else for_signed if left.is_signed else for_unsigned
        if name == "-":
            raise TypeError(f"{instructions!r} does not apply to {left.dtype}")
        if name == "fmul" and is_on_gpu():  # NVVM would fuse a plain one with the next sum.
            symbol = "__nv_fmul_rn" if left.dtype == "float32" else "__nv_dmul_rn"
            return left.like(call_symbol(symbol, left.raw.type, left.raw, right.raw))
        return left.like(getattr(builder(), name)(left.raw, right.raw))

    return method


def _comparison(symbol: str) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        left, right = unify(self, other)
        if left.is_float:
            compare = builder().fcmp_unordered if symbol == "!=" else builder().fcmp_ordered
        else:
            compare = builder().icmp_signed if left.is_signed else builder().icmp_unsigned
        return Value(compare(symbol, left.raw, right.raw), "bool", left.lanes)

    return method


class Value:
    """A scalar (`lanes` is 0) or a vector.

    Operands must share a dtype: a Python number takes the other's, and a scalar is repeated to
    meet a vector. Integers wrap. Floats round as IEEE 754 says, and are never contracted.
    """

    __slots__ = ("dtype", "lanes", "raw")

    def __init__(self, raw: ir.Value, dtype: str, lanes: int = 0) -> None:
        self.raw, self.dtype, self.lanes = raw, dtype, lanes

    @property
    def is_float(self) -> bool:
        return is_float(self.dtype)

    @property
    def is_signed(self) -> bool:
        return is_signed_integer(self.dtype)

    def like(self, raw: ir.Value) -> Value:
        return Value(raw, self.dtype, self.lanes)

    def __bool__(self) -> bool:
        raise TypeError("a traced value is unknown until the kernel runs: use where or branch")

    __add__, __radd__ = _operator("fadd add add"), _operator("fadd add add", True)
    __sub__, __rsub__ = _operator("fsub sub sub"), _operator("fsub sub sub", True)
    __mul__, __rmul__ = _operator("fmul mul mul"), _operator("fmul mul mul", True)
    __truediv__, __rtruediv__ = _operator("fdiv - -"), _operator("fdiv - -", True)
    __and__, __rand__ = _operator("- and_ and_"), _operator("- and_ and_", True)
    __or__, __ror__ = _operator("- or_ or_"), _operator("- or_ or_", True)
    __xor__, __rxor__ = _operator("- xor xor"), _operator("- xor xor", True)
    # The count of a shift must be less than the width.
    __lshift__, __rlshift__ = _operator("- shl shl"), _operator("- shl shl", True)
    __rshift__, __rrshift__ = _operator("- ashr lshr"), _operator("- ashr lshr", True)
    # These two are for lengths and positions: they truncate, and the divisor must be positive.
    __floordiv__, __rfloordiv__ = _operator("- sdiv udiv"), _operator("- sdiv udiv", True)
    __mod__, __rmod__ = _operator("- srem urem"), _operator("- srem urem", True)
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _comparison("=="), _comparison("!=")  # type: ignore[assignment]

    def __neg__(self) -> Value:
        if self.is_float and is_on_gpu():  # NVVM's version of LLVM has no `fneg`.
            return -0.0 - self
        return self.like(builder().fneg(self.raw)) if self.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ (True if self.dtype == "bool" else -1)

    def __getitem__(self, lane: Integer) -> Value:
        return Value(builder().extract_element(self.raw, as_value(lane).raw), self.dtype)


Operand: TypeAlias = Value | float  # A Python number takes the dtype of the value that it meets.
Integer: TypeAlias = Value | int


def constant(number: float, dtype: str, lanes: int = 0) -> Value:
    return _constant(repr(number), number, dtype, lanes)  # The text tells 0.0 from -0.0.


@functools.lru_cache(maxsize=4096)
def _constant(_: str, number: float, dtype: str, lanes: int) -> Value:
    if is_float(dtype):
        with np.errstate(over="ignore"):
            number = float(np.dtype(dtype).type(number))
    elif isinstance(number, float):
        raise TypeError(f"{number} is no {dtype}")
    else:
        number = int(number)
    item = ir.Constant(llvm_type(dtype), number)
    raw = ir.Constant(llvm_type(dtype, lanes), [item] * lanes) if lanes else item
    return Value(raw, dtype, lanes)


def as_value(operand: Operand) -> Value:
    if isinstance(operand, Value):
        return operand
    dtype = {bool: "bool", int: "int64"}.get(type(operand), "float64")
    return constant(operand, dtype)


def splat(operand: Operand, lanes: int) -> Value:
    """`operand` in every lane."""
    scalar = as_value(operand)
    if scalar.lanes == lanes:
        return scalar
    if scalar.lanes:
        raise TypeError(f"a vector of {scalar.lanes} lanes meets one of {lanes}")
    blank = ir.Constant(llvm_type(scalar.dtype, lanes), ir.Undefined)
    first = builder().insert_element(blank, scalar.raw, ir.IntType(32)(0))
    zeros = ir.Constant(llvm_type("int32", lanes), None)
    return Value(builder().shuffle_vector(first, blank, zeros), scalar.dtype, lanes)


def unify(*operands: Operand) -> list[Value]:
    """The operands with one dtype and one width."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    values = values or [as_value(operands[0])]
    dtype, lanes = values[0].dtype, max(value.lanes for value in values)
    if any(value.dtype != dtype for value in values):
        raise TypeError(f"operands mix dtypes: {', '.join(value.dtype for value in values)}")
    return [
        splat(operand, lanes) if isinstance(operand, Value) else constant(operand, dtype, lanes)
        for operand in operands
    ]
