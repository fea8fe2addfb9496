"""Conversions, selection, lane operations and control flow for traced functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from symgrad.core.types import is_float
from symgrad.dialect.building import builder, call_symbol, ir, is_on_gpu, llvm_type, type_suffix
from symgrad.dialect.machine import has_masks
from symgrad.dialect.value import Integer, Operand, Value, as_value, constant, splat, unify


def convert(operand: Operand, dtype: str) -> Value:
    """NumPy's `astype`."""
    if not isinstance(operand, Value) and (is_float(dtype) or not isinstance(operand, float)):
        return constant(operand, dtype)
    value = as_value(operand)
    if value.dtype == dtype:
        return value
    if dtype == "bool":
        return value != 0
    kind, write = llvm_type(dtype, value.lanes), builder()
    if is_float(dtype):
        if value.is_float:
            instruction = write.fpext if dtype == "float64" else write.fptrunc
        else:
            instruction = write.sitofp if value.is_signed else write.uitofp
    elif value.is_float:
        return _truncate(value, dtype)
    elif llvm_type(dtype).width < llvm_type(value.dtype).width:
        instruction = write.trunc
    else:
        instruction = write.sext if value.is_signed else write.zext
    return Value(instruction(value.raw, kind), dtype, value.lanes)


def _truncate(value: Value, dtype: str) -> Value:
    # LLVM leaves a float that does not fit undefined. This is the rule of `core.casting`.
    wide = "int64" if dtype in ("int64", "uint64", "uint32") else "int32"
    limit = 2 ** (llvm_type(wide).width - 1)
    if dtype == "uint64":
        top = value >= float(limit)
        low = convert(_truncate(where(top, value - float(limit), value), wide), dtype)
        return where(top, low ^ limit, low)
    fits = where(intrinsic("fabs", value) < float(limit), value, -float(limit))
    raw = builder().fptosi(fits.raw, llvm_type(wide, value.lanes))
    return convert(Value(raw, wide, value.lanes), dtype)


@dataclass(frozen=True)
class Dtype:
    """Names a dtype in kernel source. Calling it converts to that dtype."""

    name: str

    def __call__(self, operand: Operand) -> Any:
        return convert(operand, self.name)


boolean, float32, float64 = Dtype("bool"), Dtype("float32"), Dtype("float64")
int8, int16, int32, int64 = (Dtype(f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (Dtype(f"uint{bits}") for bits in (8, 16, 32, 64))


def reinterpret(value: Value, dtype: Dtype) -> Value:
    """The same bits, read as another dtype of the same width."""
    raw = builder().bitcast(value.raw, llvm_type(dtype.name, value.lanes))
    return Value(raw, dtype.name, value.lanes)


def intrinsic(name: str, *operands: Operand) -> Value:
    """An LLVM intrinsic whose operands and result have one type, such as `sqrt` or `fma`."""
    values = unify(*operands)
    if is_on_gpu():
        return c_function(name.replace("fmuladd", "fma"), *values)
    kind = values[0].raw.type
    symbol = f"llvm.{name}.{type_suffix(kind)}"
    return values[0].like(call_symbol(symbol, kind, *(value.raw for value in values)))


def multiply_add(left: Operand, right: Operand, addend: Operand) -> Value:
    """left * right + addend, rounded once where the processor can."""
    return intrinsic("fmuladd", left, right, addend)


def where(condition: Operand, if_true: Operand, if_false: Operand) -> Any:
    condition = as_value(condition)
    chosen, other = unify(if_true, if_false)
    if condition.lanes:
        chosen, other = splat(chosen, condition.lanes), splat(other, condition.lanes)
    return chosen.like(builder().select(condition.raw, chosen.raw, other.raw))


def lane_numbers(lanes: int) -> Value:
    return Value(ir.Constant(llvm_type("int64", lanes), list(range(lanes))), "int64", lanes)


class FirstLanes(Value):
    """A mask that remembers how many lanes it has set, which is quicker to test than they are."""

    __slots__ = ("count",)

    def __init__(self, mask: Value, count: Value) -> None:
        super().__init__(mask.raw, mask.dtype, mask.lanes)
        self.count = count


def live_count(mask: Value) -> Value:
    return mask.count if isinstance(mask, FirstLanes) else intrinsic("ctpop", lane_bits(mask))


def has_dead_lanes(mask: Value) -> Value:
    return mask.count < mask.lanes if isinstance(mask, FirstLanes) else any_lane(~mask)


def first_lanes(count: Integer, lanes: int) -> Value:
    """A mask of the first `count` lanes, for any count that is not negative."""
    count = as_value(count)
    shift = where(count < lanes, count, lanes)
    if not has_masks():  # Without mask registers, LLVM would move the bits over one at a time.
        return FirstLanes(int32(lane_numbers(lanes)) < int32(shift), shift)
    bits = builder().trunc(((1 << shift) - 1).raw, ir.IntType(lanes))
    if lanes == 64:
        bits = builder().select((count < 64).raw, bits, ir.IntType(64)(-1))
    return FirstLanes(
        Value(builder().bitcast(bits, llvm_type("bool", lanes)), "bool", lanes), shift
    )


def lane_bits(mask: Value) -> Value:
    """A mask as an integer, with the first lane in the lowest bit."""
    bits = builder().bitcast(mask.raw, ir.IntType(mask.lanes or 1))
    return Value(builder().zext(bits, ir.IntType(64)), "int64")


def any_lane(mask: Value) -> Value:
    return lane_bits(mask) != 0


def shuffle(first: Value, second: Value, order: Sequence[int]) -> Value:
    """Lanes of two vectors laid end to end, in an order known at compile time."""
    picks = ir.Constant(llvm_type("int32", len(order)), list(order))
    return Value(builder().shuffle_vector(first.raw, second.raw, picks), first.dtype, len(order))


def across_lanes(combine: Callable[[Value, Value], Value], vector: Value) -> Value:
    """Reduce a vector to a scalar, by halves."""
    if surplus := vector.lanes and vector.lanes - (1 << vector.lanes.bit_length() - 1):
        parts = range(vector.lanes - surplus), range(vector.lanes - surplus, vector.lanes)
        return combine(*(across_lanes(combine, shuffle(vector, vector, part)) for part in parts))
    while vector.lanes > 1:
        half = vector.lanes // 2
        low, high = range(half), range(half, 2 * half)
        vector = combine(shuffle(vector, vector, low), shuffle(vector, vector, high))
    return vector[0] if vector.lanes else vector


def with_lane(vector: Value, lane: Integer, item: Value) -> Value:
    return vector.like(builder().insert_element(vector.raw, item.raw, as_value(lane).raw))


def lane_by_lane(function: Callable[..., Value], *operands: Value) -> Value:
    """Apply a function of scalars that has no vector form. The result is like the last operand."""
    lanes = max(operand.lanes for operand in operands)
    if not lanes:
        return function(*operands)

    def step(lane: Value, result: Value) -> list[Value]:
        items = [operand[lane] if operand.lanes else operand for operand in operands]
        return [with_lane(result, lane, function(*items))]

    return repeat(lanes, step, [splat(operands[-1], lanes)])[0]


def c_function(name: str, *operands: Operand) -> Value:
    """A function of the C maths library, such as `tan`, on floats."""
    values = unify(*operands)
    symbol = f"{name}f" if values[0].dtype == "float32" else name
    symbol = f"__nv_{symbol}" if is_on_gpu() else symbol

    def call(*items: Value) -> Value:
        raws = [item.raw for item in items]
        return items[0].like(call_symbol(symbol, raws[0].type, *raws))

    return lane_by_lane(call, *values)


def repeat(
    count: Integer, step: Callable[..., Sequence[Value]], state: Sequence[Value]
) -> list[Value]:
    """A loop that replaces `state` by `step(iteration, *state)`, `count` times."""
    return loop_while(
        lambda iteration, *_: iteration < count,
        lambda iteration, *state: [iteration + 1, *step(iteration, *state)],
        [as_value(0), *state],
    )[1:]


def loop_while(
    condition: Callable[..., Value], step: Callable[..., Sequence[Value]], state: Sequence[Value]
) -> list[Value]:
    write = builder()
    before = write.block
    head, body, after = (write.append_basic_block() for _ in range(3))
    write.branch(head)
    write.position_at_end(head)
    current = [value.like(write.phi(value.raw.type)) for value in state]
    write.cbranch(condition(*current).raw, body, after)
    write.position_at_end(body)
    for merged, first, following in zip(current, state, step(*current), strict=True):
        merged.raw.add_incoming(first.raw, before)
        merged.raw.add_incoming(following.raw, write.block)
    write.branch(head)
    write.position_at_end(after)
    return current


def branch(
    condition: Value | bool,
    if_true: Callable[[], Value | None],
    if_false: Callable[[], Value | None],
) -> Any:
    """Run one side, by a scalar condition. Each side returns a value, or both return None."""
    write, sides = builder(), []
    with write.if_else(as_value(condition).raw) as blocks:
        for block, side in zip(blocks, (if_true, if_false), strict=True):
            with block:
                sides.append((side(), write.block))
    values = [(value, block) for value, block in sides if value is not None]
    if not values:
        return None
    merged = write.phi(values[0][0].raw.type)
    for value, block in values:
        merged.add_incoming(value.raw, block)
    return values[0][0].like(merged)


def widened(value: Value) -> Value:
    """A float as float64, in which long sums keep their digits. An integer stays as it is."""
    return convert(value, "float64") if value.is_float else value
