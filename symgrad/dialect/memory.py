"""Raw pointers, and the loads, stores and calls that go through them."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from symgrad.dialect.building import builder, call_symbol, ir, llvm_type, type_suffix, writing_to
from symgrad.dialect.machine import has_masks
from symgrad.dialect.primitives import (
    Dtype,
    FirstLanes,
    branch,
    convert,
    has_dead_lanes,
    lane_bits,
    shuffle,
    where,
)
from symgrad.dialect.value import Integer, Operand, Value, as_value, constant, splat


class Pointer:
    """The address of items of one dtype. Indexing reads or writes one; adding moves by items.

    A scalar is a `Value` in a traced function, and a plain number in a compiled one. So what both
    kinds call, such as indexing, `where` and `call`, is declared to return `Any`.
    """

    __slots__ = ("dtype", "raw")

    def __init__(self, raw: ir.Value, dtype: str) -> None:
        self.raw, self.dtype = raw, dtype

    @property
    def stored(self) -> str:
        return stored_dtype(self.dtype)

    def like(self, raw: ir.Value) -> Pointer:
        return Pointer(raw, self.dtype)

    def __add__(self, offset: Integer) -> Pointer:
        return Pointer(builder().gep(self.raw, [convert(offset, "int64").raw]), self.dtype)

    def __getitem__(self, offset: Integer) -> Any:
        return convert(Value(builder().load((self + offset).raw), self.stored), self.dtype)

    def __setitem__(self, offset: Integer, item: Operand) -> None:
        builder().store(_for_storing(self, item, 0).raw, (self + offset).raw)


def stored_dtype(dtype: str) -> str:
    return "uint8" if dtype == "bool" else dtype


def _for_storing(target: Pointer, item: Operand, lanes: int) -> Value:
    value = item if isinstance(item, Value) else constant(item, target.dtype)
    if value.dtype != target.dtype:
        raise TypeError(f"a {value.dtype} cannot be stored among {target.dtype} items")
    return splat(convert(value, target.stored), lanes)


def advanced(items: Pointer, count: Integer) -> Pointer:
    """`items + count`, for routines that a GPU runs too, where it is a slice of an array."""
    return items + count


def narrowed(value: Operand, items: Pointer) -> Value:
    """The value, ready to be stored among the items. On a GPU the store itself converts it."""
    return convert(value, items.dtype)


def pointer(address: Integer | Pointer, dtype: Dtype) -> Pointer:
    """A pointer from an integer address, or from a pointer to another dtype."""
    kind = llvm_type(stored_dtype(dtype.name)).as_pointer()
    if isinstance(address, Pointer):
        return Pointer(builder().bitcast(address.raw, kind), dtype.name)
    return Pointer(builder().inttoptr(as_value(address).raw, kind), dtype.name)


def words(address: Integer | Pointer) -> Pointer:
    return pointer(address, Dtype("int64"))


def address_of(items: Pointer) -> Value:
    return Value(builder().ptrtoint(items.raw, llvm_type("int64")), "int64")


def dtype_of(operand: Value | Pointer) -> Dtype:
    return Dtype(operand.dtype)


def on_stack(dtype: Dtype, count: int) -> Pointer:
    """Memory for `count` items, until the compiled function returns."""
    with builder().goto_entry_block():
        raw = builder().alloca(llvm_type(stored_dtype(dtype.name)), count)
    raw.align = 64
    return Pointer(raw, dtype.name)


def range_state(*bounds: Integer) -> Pointer:
    """What `range` gives in the dialect: its next item, its stop and its step."""
    state = on_stack(Dtype("int64"), 3)
    for index, bound in enumerate((0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]):
        state[index] = bound
    return state


def alignment_of(items: Pointer) -> int:
    return np.dtype(items.dtype).itemsize


def _vector_address(items: Pointer, offset: Integer, lanes: int) -> ir.Value:
    return builder().bitcast((items + offset).raw, llvm_type(items.stored, lanes).as_pointer())


def masked_access(
    name: str, kind: ir.Type, address: ir.Value, result: ir.Type, *arguments: ir.Value
) -> ir.Value:
    symbol = f"llvm.masked.{name}.{type_suffix(kind)}.{type_suffix(address.type)}"
    return call_symbol(symbol, result, *arguments)


def _widened(items: Pointer, live: Value) -> Value | None:
    """Eight bytes are accessed as sixteen, and LLVM 22 fails to clear the extra lanes of a mask
    that it spills. So they are cleared here, behind an empty instruction that hides how."""
    if not (has_masks() and live.lanes == 8 and alignment_of(items) == 1):
        return None
    word = llvm_type("int64")
    bits = builder().asm(ir.FunctionType(word, [word]), "", "=r,0", [lane_bits(live).raw], False)
    mask = builder().bitcast(builder().trunc(bits, ir.IntType(16)), llvm_type("bool", 16))
    return Value(mask, "bool", 16)


def masked_load(items: Pointer, offset: Integer, live: Value) -> Value:
    """Consecutive items, with 0 in the lanes that are not live."""
    if (wide := _widened(items, live)) is not None:
        vector = masked_load(items, offset, wide)
        return shuffle(vector, vector, range(8))
    kind, address = llvm_type(items.stored, live.lanes), _vector_address(items, offset, live.lanes)
    alignment = ir.IntType(32)(alignment_of(items))
    loaded = masked_access("load", kind, address, kind, address, alignment, live.raw, kind(None))
    # Otherwise LLVM 22 makes the zeros of unused lanes poison, and with AVX2 then loads dead lanes.
    return convert(Value(_frozen(loaded), items.stored, live.lanes), items.dtype)


def load(items: Pointer, offset: Integer, live: Integer) -> Value:
    """Consecutive items. `live` is a count of lanes, or a mask that is usually full."""
    if isinstance(live, int):
        raw = builder().load(_vector_address(items, offset, live), align=alignment_of(items))
        return convert(Value(raw, items.stored, live), items.dtype)
    if not live.lanes:
        return branch(live, lambda: items[offset], lambda: constant(0, items.dtype))
    partly = partial(masked_load, items, offset, live)
    if has_masks():
        return partly()
    return branch(has_dead_lanes(live), partly, partial(load, items, offset, live.lanes))


def _frozen(raw: ir.Value) -> ir.Value:
    frozen = ir.Instruction(builder().block, raw.type, "freeze", [raw])
    builder()._insert(frozen)
    return frozen


def _store_by_halves(items: Pointer, count: Value, vector: Value) -> None:
    """The first `count` lanes, by a plain store for each of its bits."""
    width = 1 << vector.lanes.bit_length() - 1
    vector = shuffle(vector, vector, [lane % vector.lanes for lane in range(2 * width)])
    while width:
        low, high = (shuffle(vector, vector, range(at, at + width)) for at in (0, width))
        is_set = count & width != 0
        branch(is_set, partial(store, items, 0, width, low), lambda: None)
        items, vector, width = items + (count & width), where(is_set, high, low), width // 2


def _partial_store(vector: Value) -> ir.Function:
    """`_store_by_halves`, traced once for each module."""
    module, name = builder().module, f"partial_store.{vector.dtype}.{vector.lanes}"
    if name not in module.globals:
        kinds = llvm_type(vector.dtype).as_pointer(), llvm_type("int64"), vector.raw.type
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), kinds), name)
        function.linkage, (items, count, raw) = "internal", function.args
        with writing_to(ir.IRBuilder(function.append_basic_block())):
            _store_by_halves(Pointer(items, vector.dtype), Value(count, "int64"), vector.like(raw))
            builder().ret_void()
    return module.globals[name]


def masked_store(items: Pointer, offset: Integer, live: Value, item: Operand) -> None:
    vector = _for_storing(items, item, live.lanes)
    if isinstance(live, FirstLanes) and not has_masks():  # AMD's masked store is very slow.
        builder().call(_partial_store(vector), [(items + offset).raw, live.count.raw, vector.raw])
        return
    if (wide := _widened(items, live)) is not None:
        vector, live = shuffle(vector, vector, range(16)), wide
    raw, address = vector.raw, _vector_address(items, offset, live.lanes)
    alignment = ir.IntType(32)(alignment_of(items))
    masked_access("store", raw.type, address, ir.VoidType(), raw, address, alignment, live.raw)


def store(items: Pointer, offset: Integer, live: Integer, item: Operand) -> None:
    """Write consecutive items. `live` is a count of lanes, or a mask that is usually full."""
    if isinstance(live, int) and live == 3 and alignment_of(items) == 1:
        # For ARM, LLVM 22 aborts on one store of three bytes that were narrowed from 64 bits.
        vector = _for_storing(items, item, live)
        start = Pointer((items + offset).raw, vector.dtype)
        store(start, 0, 2, shuffle(vector, vector, [0, 1]))
        store(start, 2, 1, shuffle(vector, vector, [2]))
    elif isinstance(live, int):
        raw, address = _for_storing(items, item, live).raw, _vector_address(items, offset, live)
        # Otherwise LLVM makes `store(where(c, x, load()))` a masked store, which may be far slower.
        is_choice = isinstance(raw, ir.SelectInstr) and not has_masks()
        builder().store(_frozen(raw) if is_choice else raw, address, align=alignment_of(items))
    elif has_masks():
        masked_store(items, offset, live, item)
    else:
        partly = partial(masked_store, items, offset, live, item)
        branch(has_dead_lanes(live), partly, partial(store, items, offset, live.lanes, item))


def prefetch(items: Pointer, offset: Integer, lanes: int) -> None:
    """Start fetching consecutive items into the cache. It never faults, whatever the address."""
    for first in range(0, lanes, 64 // alignment_of(items)):
        address = builder().bitcast((items + (offset + first)).raw, ir.IntType(8).as_pointer())
        call_symbol("llvm.prefetch.p0", ir.VoidType(), address, *map(ir.IntType(32), (0, 2, 1)))


def reverse(vector: Value) -> Value:
    return shuffle(vector, vector, range(vector.lanes - 1, -1, -1))


def by_reference(operand: Operand) -> Pointer:
    """The address of a copy of a scalar, which is how Fortran takes its arguments."""
    value = as_value(operand)
    cell = on_stack(Dtype(value.dtype), 1)
    cell[0] = value
    return cell


def call(address: Integer, *arguments: Operand | Pointer) -> Any:
    """Call a C function that returns a word, or nothing. Its address is data, and is not cached."""
    raws = [(item if isinstance(item, Pointer) else as_value(item)).raw for item in arguments]
    kind = ir.FunctionType(llvm_type("int64"), [raw.type for raw in raws]).as_pointer()
    return Value(builder().call(builder().inttoptr(as_value(address).raw, kind), raws), "int64")


def atomic_read(words: Pointer, offset: Integer) -> Any:
    return Value(builder().load_atomic((words + offset).raw, "seq_cst", 8), "int64")


def atomic_add(words: Pointer, offset: Integer, amount: Integer) -> Value:
    """Returns the word as it was."""
    raw = builder().atomic_rmw("add", (words + offset).raw, as_value(amount).raw, "seq_cst")
    return Value(raw, "int64")


def atomic_swap(words: Pointer, offset: Integer, old: Integer, new: Integer) -> Value:
    """Replace the word if it is `old`, and say whether it was."""
    pair = builder().cmpxchg((words + offset).raw, as_value(old).raw, as_value(new).raw, "seq_cst")
    return Value(builder().extract_value(pair, 1), "bool")
