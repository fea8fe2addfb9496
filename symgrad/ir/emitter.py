"""What an op's `lower` method writes statements with."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Hashable, Iterator, MutableMapping, Sequence
from typing import Any, NamedTuple, TypeVar

from symgrad.core import sizes
from symgrad.core.shapes import Failure
from symgrad.core.sizes import Shape, Size
from symgrad.core.variable import Apply, Variable
from symgrad.ir import expressions as ir
from symgrad.ir import statements
from symgrad.ir.arrays import Array, axes_of, stretched
from symgrad.ir.expressions import AXES, Buffer, Expression, Load, Storage, load
from symgrad.ir.routines import LibraryCall, Routine
from symgrad.ir.statements import Guard, Product, RoutineCall, Stage, Statement

Sizes = TypeVar("Sizes")  # A size, or nested tuples of sizes.


class Thresholds(NamedTuple):
    """The sizes at which an op chooses between two lowerings. The scheduler sets them."""

    unrolled_items: int  # A reduction over no more items is written out, with no loop.
    narrow_row: int  # A loop so short is not made the innermost.
    tiny_product: int  # A matrix product of no more multiplications is plain loops, which fuse.
    chosen_parts: int  # So few arrays are joined by a choice at each item, which fuses.


class Emitter:
    """Ops store freely: the scheduler later decides which values really go to memory."""

    node: Apply
    thresholds: Thresholds
    has_library = False  # Whether the target has CuPy's functions, and routines on scalars only.
    overwritten: Sequence[Buffer] = ()  # The carries that the node updates in place.

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self._stored: MutableMapping[Hashable, Array] = {}

    def simplest(self, item: Sizes) -> Sizes:
        """Sizes, with lengths that are known to be equal written alike."""
        raise NotImplementedError

    def shape_of(self, variable: Variable) -> Shape:
        raise NotImplementedError

    def value_of(self, variable: Variable) -> Size:
        raise NotImplementedError

    @property
    def shape(self) -> Shape:
        """The shape of the node's first output."""
        return self.shape_of(self.node.outputs[0])

    @property
    def dtype(self) -> str:
        return self.node.outputs[0].dtype

    def value(self, index: int) -> Size:
        """The node's input at `index`, an integer scalar whose value the shape rule asked for."""
        return self.value_of(self.node.inputs[index])

    def failure(self, error: type[Exception], template: str, *details: object) -> Failure:
        operands = [(variable, self.shape_of(variable)) for variable in self.node.inputs]
        return Failure(error, template, details, self.node.op, operands, self.node.source)

    def stage(self, extents: Shape, target: Load, value: Expression, **options: Any) -> None:
        self.statements.append(Stage(extents, target, value, (self.node,), **options))

    def may_overwrite(self, array: Array) -> bool:
        return bool(self.overwritten) and array.buffer in self.overwritten

    def copy(self, array: Array, guard: Guard | None = None) -> Array:
        """The array in a buffer that later stages may change."""
        if self.may_overwrite(array):
            return array
        result = Array.of(buffer := Buffer(array.dtype, array.shape))
        self.stage(array.shape, load(buffer, axes_of(array.shape)), array.element, guard=guard)
        return result

    def store(self, array: Array) -> Array:
        """The array as all of some buffer."""
        if array.buffer is not None:
            return array
        if array not in self._stored:
            self._stored[array] = self.copy(array)
        return self._stored[array]

    def store_as_laid(self, array: Array) -> Array:
        """Stored by columns if all the matrices that it reads are, so that no access is strided."""
        if array.rank < 2 or 1 in array.shape[-2:]:
            return self.store(array)
        steps = [Array(array.shape, item).steps() or (2, 1) for item in ir.loads_in(array.element)]
        downs = {down for *_, down, across in steps if 0 not in (down, across)}
        return self.store(array.swapped()).swapped() if downs == {1} else self.store(array)

    def guarded(
        self,
        array: Array,
        condition: Expression,
        failure: Failure,
        culprit: Expression | None = None,
    ) -> Array:
        """The array, once `condition` has held at each of its indices. The check always runs."""
        if (key := (array, condition)) not in self._stored:
            culprit = ir.literal(0, "int64") if culprit is None else ir.cast(culprit, "int64")
            self._stored[key] = self.copy(array, Guard(condition, culprit, failure))
        return self._stored[key]

    def reduce(self, combine: str, array: Array, shape: Shape) -> Array:
        """Combine the items that broadcasting `shape` to the array's would fill from one item."""
        first = array.rank - len(shape)
        if shape == array.shape[first:] and all(length == 1 for length in array.shape[:first]):
            return Array(shape, array.at(*[0] * first, *AXES[: len(shape)]))
        padded = (1,) * first + shape
        items = _few_items(array, padded, self.thresholds.unrolled_items)
        if items and any(length != 1 for length in shape):
            # Loops this short would leave vectors empty. Written out, the other axes fill them.
            element = functools.reduce(functools.partial(ir.call, combine), items)
            return self.store(Array(shape, ir.at(element, (0,) * first + AXES[: len(shape)])))
        if (key := (combine, array, shape)) not in self._stored:
            wide = statements.accumulator_of(combine, array.dtype)
            buffer = Buffer(wide, shape)
            indices = tuple(map(stretched, AXES[first:], shape, array.shape[first:]))
            value = ir.cast(array.element, wide)
            self.stage(array.shape, load(buffer, indices), value, combine=combine, distinct=False)
            self._stored[key] = Array.of(buffer).astype(array.dtype)
        return self._stored[key]

    def scatter(
        self,
        base: Array,
        indices: Shape,
        values: Array,
        combine: str | None,
        distinct: bool = False,
    ) -> Array:
        """`base` with each of `values` written or combined at `indices`, in C order."""
        fresh = combine is not None and base.element is statements.identity_of(combine, base.dtype)
        fresh = fresh and not distinct  # Threads would each need a copy of a fresh target.
        buffer = Buffer(base.dtype, base.shape) if fresh else self.copy(base).buffer
        assert buffer is not None
        options = {"combine": combine, "fresh": fresh, "distinct": distinct}
        self.stage(values.shape, load(buffer, indices), values.element, **options)
        return Array.of(buffer)

    def call(
        self,
        routine: Routine,
        batch: Shape,
        inputs: Sequence[Array],
        outputs: Sequence[tuple[str, Shape]],
        integers: Sequence[Size],
        failures: Sequence[Failure] = (),
    ) -> list[Array]:
        """Call the routine at each index of the batch.

        Each input has as many leading axes as the batch, and is broadcast along them. An output is
        given by its dtype and the shape of one call's share. The routine gets the address of its
        own contiguous part of each.
        """
        work, counts, externals = routine.needs(inputs[0].dtype, *integers)
        results = [Array.of(Buffer(dtype, (*batch, *shape))) for dtype, shape in outputs]
        arrays = [_first_item(array, batch) for array in (*map(self.store, inputs), *results)]
        scratch = _scratch(counts)
        arguments = (*arrays, *integers, *externals, *scratch)
        first_scratch = len(arguments) - len(scratch)
        written = *range(len(inputs), len(arrays)), *range(first_scratch, len(arguments))
        call = RoutineCall(batch, routine, arguments, written, work, (self.node,), tuple(failures))
        self.statements.append(call)
        return results

    def call_in_jobs(
        self,
        routine: Routine,
        jobs: Size,
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        integers: Sequence[Size],
    ) -> None:
        """Call the routine on whole arrays, with each job's number before the integers.

        The outputs are buffers, of which the jobs write different items.
        """
        work, counts, _ = routine.needs(inputs[0].dtype, *integers)
        arrays = [_first_item(array, ()) for array in (*map(self.store, inputs), *outputs)]
        arguments = (*arrays, *axes_of((jobs,)), *integers, *_scratch(counts))
        scratch = range(len(arguments) - len(counts), len(arguments))
        written = *range(len(inputs), len(arrays)), *scratch
        self.statements.append(
            RoutineCall((jobs,), routine, arguments, written, work, (self.node,))
        )

    def call_by_columns(
        self,
        routine: Routine,
        batch: Shape,
        matrix: Array,
        columns: Array,
        width: Size,
        integers: Sequence[Size],
        dtype: str | None = None,
    ) -> Array:
        """Call `routine(matrix, columns, result, count, *integers)` for each strip of the columns.

        A strip has `count` of them, at most `width`. The routine gets the address of its first
        item, and of that item in the result, whose matrices have the shape of the columns'.
        """
        work, _, externals = routine.needs(matrix.dtype, *integers)
        matrix, columns, total = self.store(matrix), self.store(columns), columns.shape[-1]
        result = Array.of(Buffer(dtype or columns.dtype, (*batch, *columns.shape[-2:])))
        extents = (*batch, sizes.ceiling_divide(total, width))
        first = axes_of(extents)[-1] * width
        strips = [x.address(*_in_batch(x, batch), 0, first) for x in (columns, result)]
        count = sizes.minimum(total - first, width)
        arguments = (_first_item(matrix, batch), *strips, count, *integers, *externals)
        self.statements.append(RoutineCall(extents, routine, arguments, (2,), work, (self.node,)))
        return result

    def call_library(
        self,
        call: LibraryCall,
        inputs: Sequence[Array],
        outputs: Sequence[tuple[str, Shape]],
        integers: Sequence[Size] = (),
    ) -> list[Array]:
        """For a target that `has_library`. An output is given by its dtype and its shape."""
        raise NotImplementedError

    def product(self, routine: Routine, left: Array, right: Array, batch: Shape) -> Array:
        """Matrix products of floats. Both operands have the batch's rank and two axes more."""
        left, right = (array if array.steps() else self.store(array) for array in (left, right))
        (rows, inner), columns = left.shape[-2:], right.shape[-1]
        result = Array.of(Buffer(left.dtype, (*batch, rows, columns)))
        addresses = [_first_item(array, batch) for array in (left, right, result)]
        steps = [step for array in (left, right) for step in (array.steps() or ())[-2:]]
        arguments = (*addresses, rows, columns, inner, *steps)
        work = routine.needs(left.dtype, rows, columns, inner).work
        self.statements.append(Product(batch, routine, arguments, (2,), work, (self.node,)))
        return result


def _scratch(counts: Sequence[tuple[str, Size]]) -> list[Load]:
    return [load(Buffer(dtype, (count,), Storage.SCRATCH), (0,)) for dtype, count in counts]


def _in_batch(array: Array, batch: Shape) -> Iterator[Size]:
    return map(stretched, AXES, array.shape, batch)


def _first_item(array: Array, batch: Shape) -> Load:
    return array.address(*_in_batch(array, batch), *[0] * (array.rank - len(batch)))


def _few_items(array: Array, shape: Shape, most: int) -> list[Expression] | None:
    """The items that each of `shape` is reduced from, if they are certainly few."""
    choices: list[Sequence[Size]] = []
    for axis, length, kept in zip(AXES, array.shape, shape, strict=False):
        if length == kept:
            choices.append([axis])
        elif kept == 1 and isinstance(length, int) and length <= most:
            choices.append(range(length))
        else:
            return None
    if math.prod(map(len, choices)) > most:
        return None
    return [array.at(*indices) for indices in itertools.product(*choices)]
