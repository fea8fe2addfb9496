"""Cuts a graph at each reduction over rows, into work on one chunk and work on what is combined.

A value that has the rows along an axis gets a *local* form, which is its part for one chunk. Any
other value stays whole, and is sliced where it meets a local one.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from symgrad.core import sizes
from symgrad.core.laziness import Path, paths_to
from symgrad.core.replacement import rebuilt, replaced
from symgrad.core.sizes import Size
from symgrad.core.source_line import inheriting
from symgrad.core.traversal import graph_inputs
from symgrad.core.types import TensorType
from symgrad.core.variable import Apply, Constant, Variable, toposort
from symgrad.distributed.forms import cuttable, from_reductions
from symgrad.distributed.rows import (
    Local,
    Rows,
    Value,
    apart,
    labels_of,
    local_or_whole,
    refusal,
    with_item,
)
from symgrad.ops.arithmetic import equal, minimum
from symgrad.ops.checks import Asserted, AtMost, if_equal
from symgrad.ops.choice import IfElse
from symgrad.ops.elementwise import applied, cast
from symgrad.ops.gathering import Gather, Scatter
from symgrad.ops.labels import Labels
from symgrad.ops.random import Draw
from symgrad.ops.ranges import Arange, positions
from symgrad.ops.reductions import ArgExtreme, total
from symgrad.ops.softmax import LogSoftmax, Softmax
from symgrad.ops.views import (
    BroadcastTo,
    DimShuffle,
    Length,
    Reshape,
    SpecifyShape,
    SumTo,
    fill_value,
    filled_like,
    length,
    lengths,
    merge_axes,
    with_axes,
)
from symgrad.ops.windows import Images2Neibs
from symgrad.rewrites.facts import Facts


class Cut(NamedTuple):
    """`whole` stands for each chunk's `partial`, joined by a ufunc or else along an axis."""

    whole: Variable
    partial: Variable
    combine: str | int


class Cutter:
    """`chunks` stand for one chunk of each array.

    A length is often known without its array, whose operands must be checked all the same.
    `checks` are whole values that nothing reads, and computing them makes those checks.
    """

    def __init__(self, shapes: Mapping[Variable, tuple[int, ...]]) -> None:
        self.cuts: list[Cut] = []
        self.checks: list[Variable] = []
        self._data = {x: TensorType(x.dtype, shape)(x.name) for x, shape in shapes.items()}
        self.chunks = [TensorType(x.dtype, (None, *at[1:]))(x.name) for x, at in shapes.items()]
        self.rows = Rows(next(iter(shapes.values()))[0], self.chunks[0])
        self.facts, self._strict_facts = Facts(trusting=True), Facts()
        self._lengths: dict[Size, Variable] = {}  # Those of the arguments, by their sizes.
        self._found: dict[Variable, Value] = {
            # A single row broadcasts, and so could not be told from other axes. It is gathered.
            x: Local(chunk, 0) if self.rows.total > 1 else self.cut(chunk, 0)
            for x, chunk in zip(self._data.values(), self.chunks, strict=True)
        }

    def wholes(self, outputs: Sequence[Variable]) -> list[Variable]:
        """The outputs, from the cuts. They read `chunks` only for the lengths of other axes."""
        outputs = cuttable(replaced(outputs, self._data), self.rows.total)
        for x in (x for x in graph_inputs(outputs) if x not in self._found):
            self._lengths.update(zip(self.facts.shape(x), lengths(x), strict=True))
        nodes = toposort(outputs)
        paths = paths_to(nodes, outputs)
        for node in nodes:
            cut_count, check_count = len(self.cuts), len(self.checks)
            self._convert(node)
            self.cuts[cut_count:] = [
                cut._replace(partial=self._only_on(paths[node], cut.partial))
                for cut in self.cuts[cut_count:]
            ]
            self.checks[check_count:] = [
                self._only_on(paths[node], check) for check in self.checks[check_count:]
            ]
        return [self._gathered(x) if isinstance(x, Local) else x for x in self.converted(outputs)]

    def within(self, found: Mapping[Variable, Local]) -> Self:
        """A cutter for an inner graph, with these inputs."""
        inner = copy.copy(self)
        inner.cuts, inner.checks, inner._found = [], [], dict(found)
        return inner

    def converted(self, outputs: Sequence[Variable]) -> list[Value]:
        for node in toposort(outputs, self._found):
            self._convert(node)
        return [self._found.get(item, item) for item in outputs]

    def cut(self, partial: Variable, combine: str | int) -> Variable:
        shape = [None if axis == combine else n for axis, n in enumerate(partial.type.shape)]
        self.cuts.append(Cut(whole := TensorType(partial.dtype, shape)(), partial, combine))
        return whole

    def _gathered(self, x: Local) -> Variable:
        if x.blocks == 1:
            return self.cut(x.variable, x.axis)
        return merge_axes(self.cut(apart(x.variable, x.axis, x.blocks), x.axis + 1), x.axis)

    def _only_on(self, paths: list[Path], x: Variable) -> Variable:
        """The side of an `ifelse` that is not taken must raise nothing, so there x is zeros."""
        result: Variable = Constant.of(np.zeros([n or 0 for n in x.type.shape], x.dtype))
        for path in paths:
            otherwise, result = result, x
            for condition, side in reversed(path):
                sides = (result, otherwise) if side else (otherwise, result)
                result = IfElse()(self._found.get(condition, condition), *sides)
        return result

    def _convert(self, node: Apply) -> None:
        operands = [self._found.get(item, item) for item in node.inputs]
        with inheriting(node.source):
            if any(isinstance(item, Local) for item in operands):
                results = self._on_rows(node, operands)
            elif isinstance(node.op, Length) and (known := self._known(node)) is not None:
                results = [known]
                self._keep_checks(node, operands[0])
            else:
                results = [*rebuilt(node, list(map(local_or_whole, operands))).outputs]
        self._found.update(zip(node.outputs, results, strict=True))

    def _known(self, node: Apply) -> Variable | None:
        """Without this, a Hessian would wait a round for the gradient, only for its length."""
        size = self.facts.integer(node.outputs[0])
        return Constant.of(np.int64(size)) if isinstance(size, int) else self._lengths.get(size)

    def _keep_checks(self, node: Apply, x: Value) -> None:
        """x is the operand of a Length that does not read it. An ordinary Length will."""
        if not self._strict_facts.may_drop(node.inputs[0]):
            measured = node.op(local_or_whole(x))
            self.checks.append(self.cut(measured, "add") if isinstance(x, Local) else measured)

    def _on_rows(self, node: Apply, operands: list[Value]) -> list[Value]:
        op, x, rest = node.op, operands[0], list(map(local_or_whole, operands[1:]))
        if isinstance(op, Draw):
            return [self._drawn(node, operands)]
        if isinstance(op, Asserted):
            if isinstance(x, Local):
                return [x.like(op(x.variable, *rest), x.axis)]
            failures = cast(equal(node.inputs[1], 0), "int64")
            holds = equal(total(failures, range(failures.ndim)), 0)
            return self.converted([op(node.inputs[0], holds)])
        if not isinstance(x, Local):
            return self._by_labels(node, operands, labels_of(node))
        if isinstance(op, Length):
            self._keep_checks(node, x)
            return [self.rows.lengths(x)[op.axis]]
        if isinstance(op, Softmax | LogSoftmax | ArgExtreme) and x.axis in op.axes:
            return self.converted([from_reductions(op, node.inputs[0])])
        if isinstance(op, BroadcastTo | SpecifyShape):
            return [self._with_lengths(op, x, rest)]
        if isinstance(op, Reshape):
            return [self._reshaped(node, x, rest)]
        if isinstance(op, SumTo):
            return [self._summed(node, x, rest)]
        if isinstance(op, Images2Neibs) and x.axis == 0:
            patches = length(op(self._outline(x), *rest), 0)
            repeats = self._repeats(node, 0, patches, x.blocks)
            return [x._replace(variable=op(x.variable, *rest), repeats=repeats)]
        return self._by_labels(node, operands, labels_of(node))

    def _by_labels(self, node: Apply, operands: list[Value], axes: Labels) -> list[Value]:
        own = self._own_rows(node, operands, axes)
        labels = [*axes.inputs, *([None] * x.ndim for x in node.inputs[len(axes.inputs) :])]
        pairs = list(zip(operands, labels, strict=False))
        cut = {(at[x.axis], x.blocks): x for x, at in pairs if isinstance(x, Local)}
        ((label, _), model), *others = cut.items()
        if label is None or others:
            raise refusal(node)
        parts = []
        for index, (x, at) in enumerate(pairs):
            if isinstance(x, Local):
                x = self.rows.alike(x, model)
            elif label in at and index == own:
                flat = [axis for axis, item in enumerate(at) if item != label]
                x = with_axes(positions(self.rows.held(model)), flat)
            elif label in at:
                broadcasts = isinstance(label, int) and bool(index or not axes.has_base)
                x = self.rows.part(x, at.index(label), model, broadcasts)
            parts.append(x)
        if label in axes.outputs[0]:
            results = zip(node.op.make_node(*parts).outputs, axes.outputs, strict=False)
            return [model.like(y, at.index(label)) for y, at in results]
        if axes.combine is None:
            raise refusal(node)
        if not axes.has_base:
            return [self.cut(node.op(*parts), axes.combine)]
        return [parts[0] + self.cut(node.op(filled_like(0, parts[0]), *parts[1:]), axes.combine)]

    def _own_rows(self, node: Apply, operands: list[Value], axes: Labels) -> int | None:
        """In x[arange(n), labels] each row reads itself.

        This relabels x, and returns the position of that index among the operands.
        """
        if not isinstance(op := node.op, Gather | Scatter):
            return None
        pairs = zip(operands, axes.inputs, strict=True)
        cut = {at[x.axis] for x, at in pairs if isinstance(x, Local)}
        for axis, index in enumerate(node.inputs[op.differentiable_inputs :], op.axis):
            position = op.differentiable_inputs + axis - op.axis
            size = self.facts.shape(node.inputs[0])[axis]
            if size == 1 or not self._counts_to(index, size):
                continue
            label = axes.inputs[position][self.facts.shape(index).index(size)]
            if operands[0].axis == axis if isinstance(operands[0], Local) else label in cut:
                axes.inputs[0][axis] = label  # type: ignore[index]
                return position
        return None

    def _counts_to(self, index: Variable, size: Size) -> bool:
        shape = self.facts.shape(index)
        if size not in shape or sizes.product(shape) != size:
            return False
        if view := applied(index, DimShuffle):
            index = view.inputs[0]
        if isinstance(index, Constant):
            return np.array_equal(index.data.ravel(), np.arange(index.data.size))
        node = applied(index, Arange)
        return node is not None and [*map(fill_value, node.inputs[::2])] == [0, 1]

    def _with_lengths(
        self, op: BroadcastTo | SpecifyShape, x: Local, given: list[Variable]
    ) -> Local:
        axis = x.axis + (len(given) - x.variable.ndim if isinstance(op, BroadcastTo) else 0)
        axes, variable = getattr(op, "axes", range(len(given))), x.variable
        if axis in axes:
            index, count = axes.index(axis), self.rows.lengths(x)[x.axis]
            variable = if_equal(variable, count, given[index], str(op), "{} rows cannot be {}")
            given = with_item(given, index, length(variable, x.axis))
        return x.like(op(variable, *given), axis)

    def _outline(self, x: Local) -> Variable:
        """An array of the whole shape, which takes no memory."""
        return BroadcastTo()(np.zeros((), x.variable.dtype), *self.rows.lengths(x))

    def _repeats(self, node: Apply, axis: int, given: Variable, blocks: int) -> int | Variable:
        """The items for each row along an axis of the output, whose whole length is `given`."""
        size, rows = self.facts.shape(node.outputs[0])[axis], self.rows.total * blocks
        if not isinstance(size, int):
            template = "an axis of length {} cannot be shared among {} rows"
            return AtMost(str(node.op), template)(given // rows, given % rows, 0, given, rows)
        if size % rows:
            raise refusal(node)
        return size // rows

    def _reshaped(self, node: Apply, x: Local, given: list[Variable]) -> Local:
        """What came before the rows must still do so, in earlier axes or as blocks."""
        before, after = map(self.facts.shape, (node.inputs[0], node.outputs[0]))
        outer, fits = sizes.product(before[: x.axis]) * x.blocks, {}
        for axis, size in enumerate(after):
            if (earlier := sizes.product(after[:axis])) == outer:
                fits[axis] = 1
            elif all(isinstance(n, int) and n for n in (outer, earlier, size)):
                fits |= {} if outer % earlier else {axis: outer // earlier}  # type: ignore[operator]
        if not fits:
            raise refusal(node)
        axis, blocks = fits.popitem()
        shape = lengths(node.op(self._outline(x), *given))
        result = Local(x.variable, axis, self._repeats(node, axis, shape[axis], blocks), blocks)
        shape[axis] = self.rows.held(result)
        return result.like(node.op(x.variable, *shape), axis)

    def _summed(self, node: Apply, x: Local, given: list[Variable]) -> Value:
        axis = x.axis + len(given) - x.variable.ndim
        before, after = map(self.facts.shape, (node.inputs[0], node.outputs[0]))
        if axis < 0 or after[axis] == 1:
            return self.cut(node.op(x.variable, *given), "add")
        held = length(x.variable, x.axis)
        is_kept = after[axis] == before[x.axis]
        # Where only a call can tell, a chunk gives either its rows or their sum.
        count = held if is_kept or x.blocks > 1 else minimum(given[axis], held)
        kept = x.like(node.op(x.variable, *with_item(given, axis, count)), axis)
        return kept if is_kept else node.op(self._gathered(kept), *given)

    def _drawn(self, node: Apply, operands: list[Value]) -> Local:
        """An item's random bits follow from its index in the whole. 1 suits any parameter."""
        cut = {(x.axis - x.variable.ndim, x.blocks): x for x in operands if isinstance(x, Local)}
        ((axis, _), model), *others = cut.items()
        if others:
            raise refusal(node)
        whole = node.op(*(self.rows.placed(x, 1) if isinstance(x, Local) else x for x in operands))
        axis %= whole.ndim
        return model.like(self.rows.part(whole, axis, model), axis)
