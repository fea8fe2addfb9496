"""The diagonal of a result is computed from the diagonals, rows or columns of its operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from symgrad.core.op import Op
from symgrad.core.variable import Apply, Variable
from symgrad.ops.arithmetic import equal
from symgrad.ops.checks import AtMost
from symgrad.ops.choice import IfElse
from symgrad.ops.diagonals import Diagonal, Eye
from symgrad.ops.elementwise import Elementwise, cast
from symgrad.ops.linalg.matrices import as_column, flip
from symgrad.ops.primitive import Primitive
from symgrad.ops.products import MatMul
from symgrad.ops.ranges import positions
from symgrad.ops.reductions import Reduce, total
from symgrad.ops.views import (
    BroadcastTo,
    DimShuffle,
    SpecifyShape,
    SumTo,
    length,
    lengths,
    shuffle,
)
from symgrad.rewrites.engine import Replacement, Rules, keeps_shape
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.squares.bands import BandFacts, provided
from symgrad.rewrites.squares.lines import Line

rules = Rules()
_Pattern = Sequence[int | str]
_Views = AtMost | SpecifyShape | BroadcastTo


def passes_diagonals(node: Apply) -> bool:
    """Whether the diagonal of its result needs only the diagonals of its operands."""
    kinds = Elementwise | DimShuffle | _Views | SumTo | Reduce | Eye | IfElse
    return isinstance(node.op, kinds) and not node.op.checks_data(node)


class _Read(NamedTuple):
    """A line through the last two axes of `shuffle(source.outputs[0], pattern)`.

    The line's lengths come from the whole array, so they keep its shape checks.
    """

    source: Apply
    pattern: _Pattern
    line: Line

    def arranged(self, x: Variable) -> Variable:
        """An operand that broadcasts against the result, with its axes moved as the result's."""
        lacking = self.source.outputs[0].ndim - x.ndim
        own = [axis - lacking if isinstance(axis, int) else -1 for axis in self.pattern]
        return shuffle(x, [axis if axis >= 0 else "x" for axis in own])

    def of(self, x: Variable) -> Variable:
        return self.line.read(self.arranged(x)) if x.ndim else x

    @property
    def shape(self) -> list[Variable]:
        y = self.source.outputs[0]
        batch = [length(y, axis) if isinstance(axis, int) else 1 for axis in self.pattern[:-2]]
        return [*(cast(item, "int64") for item in batch), self.line.count]


def _read(node: Apply, facts: Facts, kind: type[Op] | object) -> _Read | None:
    """The reading that a `Diagonal` does, if it is from an op of that kind that is not opaque."""
    x, *line = node.inputs
    pattern: _Pattern = range(x.ndim)
    while view := facts.node(x, DimShuffle):
        (x,), inner = view.inputs, view.op.pattern
        pattern = [inner[axis] if isinstance(axis, int) else axis for axis in pattern]
    source = x.owner
    if not source or x in facts.opaque or not isinstance(source.op, kind):  # type: ignore[arg-type]
        return None
    assert isinstance(source.op, Primitive)
    is_whole = all(axis in pattern for axis in range(x.ndim)) and "x" not in pattern[-2:]
    return (
        _Read(source, pattern, Line(*line))
        if is_whole and not source.op.checks_data(source)
        else None
    )


@rules.rule(Diagonal)
@keeps_shape
def diagonal_of_a_map(node: Apply, facts: Facts) -> Replacement:
    """diag(f(a, b)) -> f(diag(a), diag(b))."""
    if not (read := _read(node, facts, Elementwise)):
        return None
    return read.source.op.make_node(*map(read.of, read.source.inputs)).outputs


@rules.rule(Diagonal)
@keeps_shape
def diagonal_of_a_view(node: Apply, facts: Facts) -> Replacement:
    read = _read(node, facts, _Views)
    return read and BroadcastTo()(read.of(read.source.inputs[0]), *read.shape)


@rules.rule(Diagonal)
@keeps_shape
def diagonal_of_a_branch(node: Apply, facts: Facts) -> Replacement:
    read = _read(node, facts, IfElse)
    return read and IfElse()(read.source.inputs[0], *map(read.of, read.source.inputs[1:]))


@rules.rule(Diagonal)
@keeps_shape
def diagonal_of_an_identity(node: Apply, facts: Facts) -> Replacement:
    if not (read := _read(node, facts, Eye)):
        return None
    eye, offset = read.source.outputs[0], read.source.inputs[2]
    row, column = as_column(positions(length(eye, 0))), positions(length(eye, 1))
    return cast(equal(read.of(column) - read.of(row), offset), eye.dtype)


@rules.rule(Diagonal)
@keeps_shape
def diagonal_of_a_reduction(node: Apply, facts: Facts) -> Replacement:
    """As in that of a kernel matrix, `((x[:, None] - x) ** 2).sum(-1)`."""
    if not (read := _read(node, facts, Reduce)):
        return None
    op, (x,) = read.source.op, read.source.inputs
    assert isinstance(op, Reduce)
    kept = [axis for axis in range(x.ndim) if axis not in op.axes]
    *batch, row, column = (kept[axis] if isinstance(axis, int) else axis for axis in read.pattern)
    items = read.line.read(shuffle(x, [*batch, *op.axes, row, column]))
    return Reduce(op.combine, tuple(range(len(batch), items.ndim - 1)))(items)


@rules.rule(Diagonal)
@keeps_shape
def diagonal_of_a_gradient_sum(node: Apply, facts: Facts) -> Replacement:
    """It passes a sum that undoes broadcasting, provided that its own axes were not broadcast."""
    assert isinstance(facts, BandFacts)
    if not (read := _read(node, facts, SumTo)):
        return None
    x, y = read.source.inputs[0], read.source.outputs[0]
    added = x.ndim - y.ndim
    own = [axis + added if isinstance(axis, int) else axis for axis in read.pattern]
    quick = SumTo()(read.line.read(shuffle(x, [*range(added), *own])), *read.shape)
    misfits = facts.misfits(x, y, [int(axis) - y.ndim for axis in read.pattern[-2:]])
    return provided(quick, read.line.read(facts.hidden(node.inputs[0])), misfits)


@rules.rule(Diagonal)
@keeps_shape
def diagonal_of_a_product(node: Apply, facts: Facts) -> Replacement:
    """diag(a @ b) -> sum(a * b.T, axis=1)."""
    if not (read := _read(node, facts, MatMul)):
        return None
    (a, b), (y,), line = read.source.inputs, read.source.outputs, read.line
    if min(a.ndim, b.ndim) < 2 or {*read.pattern[-2:]} != {y.ndim - 2, y.ndim - 1}:
        return None
    a, b = (read.arranged(x) for x in (a, b))
    a, b = (a, flip(b)) if read.pattern[-1] == y.ndim - 1 else (b, flip(a))
    rows, columns = (
        span.taken(BroadcastTo()(x, *lengths(x)[:-2], span.total, length(x, -1)), -2, facts)
        for x, span in ((a, line.down), (b, line.across))
    )
    return total(rows * columns, [rows.ndim - 1])
