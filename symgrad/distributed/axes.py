"""Which axes of an op's operands and results go together, named as `einsum` would name them."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from symgrad.core.variable import Apply, Variable
from symgrad.ops.checks import AtMost
from symgrad.ops.choice import IfElse
from symgrad.ops.convolution import Convolution
from symgrad.ops.ctc import CTC
from symgrad.ops.display import Print
from symgrad.ops.elementwise import Elementwise
from symgrad.ops.gathering import Gather, Scatter
from symgrad.ops.linalg.matrices import MatrixOp
from symgrad.ops.linalg.triangular import PermuteRows, SolveTriangular
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import ArgExtreme, Recurrence, Reduce
from symgrad.ops.running import Running
from symgrad.ops.searching import SearchSorted
from symgrad.ops.slicing import WHOLE, Concatenate, Slice, UpdateSlice
from symgrad.ops.softmax import LogSoftmax, LogSumExp, Softmax
from symgrad.ops.sorting import ArgSort, Permute, Sort, TopK
from symgrad.ops.sparse_blocks import SparseBlockDot, SparseBlockGemv, SparseBlockOuter
from symgrad.ops.views import DimShuffle, fill_value
from symgrad.ops.windows import Overlay, Windows

# An axis that is labelled None cannot be cut. One with a number broadcasts, unlike one with a word.
Labels = Sequence[Any]


class Axes(NamedTuple):
    """Along a label that the results lack, the ufunc `combine` joins the results of the pieces.

    Operands past the end of `inputs` have no axis that can be cut. A `based` op reads or changes
    its first operand, which never broadcasts and counts once however many pieces there are.
    """

    inputs: Sequence[Labels]
    outputs: Sequence[Labels]
    combine: str | None = None
    based: bool = False


def _ending(labels: Labels, operands: Iterable[Variable]) -> list[Labels]:
    return [labels[len(labels) - item.ndim :] for item in operands]


def _words(x: Variable, but: Iterable[int] = ()) -> list[Any]:
    return [None if axis in but else str(axis) for axis in range(x.ndim)]


@functools.singledispatch
def axes_of(op: Any, node: Apply) -> Axes:
    return Axes([], [])


@axes_of.register(Elementwise)
def _(op: Any, node: Apply) -> Axes:
    labels = range(node.outputs[0].ndim)
    return Axes(_ending(labels, node.inputs), [labels])


@axes_of.register(AtMost | Print | IfElse)
def _(op: Any, node: Apply) -> Axes:
    labels = _words(node.outputs[0])
    return Axes(_ending(labels, node.inputs), [labels])


@axes_of.register(DimShuffle)
def _(op: Any, node: Apply) -> Axes:
    return Axes([range(node.inputs[0].ndim)], [op.pattern])


@axes_of.register(Reduce | ArgExtreme | LogSumExp)
def _(op: Any, node: Apply) -> Axes:
    labels = range(node.inputs[0].ndim)
    combine = "logaddexp" if isinstance(op, LogSumExp) else op.combine
    return Axes([labels], [[axis for axis in labels if axis not in op.axes]], combine)


@axes_of.register(Softmax | LogSoftmax)
def _(op: Any, node: Apply) -> Axes:
    labels = _words(node.inputs[0], op.axes)
    return Axes([labels], [labels])


@axes_of.register(Concatenate)
def _(op: Any, node: Apply) -> Axes:
    labels = _words(node.outputs[0], [op.axis])
    return Axes([labels] * len(node.inputs), [labels])


@axes_of.register(Sort | ArgSort | Permute)
def _(op: Any, node: Apply) -> Axes:
    x, axis = node.inputs[0], fill_value(node.inputs[-1])
    labels = _words(x, range(x.ndim) if axis is None else [axis % x.ndim])
    return Axes(_ending(labels, node.inputs), [labels])


@axes_of.register(SearchSorted)
def _(op: Any, node: Apply) -> Axes:
    ordered, values = node.inputs
    return Axes([_words(ordered, [ordered.ndim - 1]), _words(values)], [_words(values)])


@axes_of.register(MatMul)
def _(op: Any, node: Apply) -> Axes:
    a, b = node.inputs
    batch = [*range(max(a.ndim, b.ndim) - 2)]
    (left,) = _ending([*batch, "row", "inner"], [a])
    (right,) = _ending([*batch, "inner", "column"] if b.ndim > 1 else ["inner"], [b])
    return Axes([left, right], [batch + ["row"] * (a.ndim > 1) + ["column"] * (b.ndim > 1)], "add")


def _leading(node: Apply, cores: Sequence[int]) -> Axes:
    counts = [max(x.ndim - core, 0) for x, core in zip(node.inputs, cores, strict=False)]
    rank = max(counts)
    labels = [
        [*range(rank - count, rank), *[None] * (x.ndim - count)]
        for x, count in zip(node.inputs, counts, strict=False)
    ]
    return Axes(labels, [range(rank)] * len(node.outputs))


@axes_of.register(MatrixOp)
def _(op: Any, node: Apply) -> Axes:
    return _leading(node, op.core_ranks or [2] * len(node.inputs))


@axes_of.register(SolveTriangular | PermuteRows)
def _(op: Any, node: Apply) -> Axes:
    """Each right-hand side is worked on by itself."""
    inputs, (batch,), *_ = _leading(node, op.core_ranks)
    sides = int(isinstance(op, SolveTriangular))
    inputs[sides][-1] = "column"  # type: ignore[index]
    return Axes(inputs, [[*batch, None, "column"]])


@axes_of.register(TopK | Running | Recurrence | Windows | Overlay)
def _(op: Any, node: Apply) -> Axes:
    return _leading(node, [{Windows: 2, Overlay: 4}.get(type(op), 1)] * len(node.inputs))


@axes_of.register(Slice | UpdateSlice)
def _(op: Any, node: Apply) -> Axes:
    layout = [*op.layout, *[WHOLE] * (node.inputs[0].ndim - len(op.layout))]
    whole = [axis if entry == WHOLE else None for axis, entry in enumerate(layout)]
    part = [label for label, entry in zip(whole, layout, strict=True) if entry is not None]
    if isinstance(op, Slice):
        return Axes([whole], [part])
    return Axes([whole, *_ending(part, node.inputs[1:2])], [whole], based=True)


@axes_of.register(Gather | Scatter)
def _(op: Any, node: Apply) -> Axes:
    """The axes that the indices broadcast to have negative labels."""
    x, indices = node.inputs[0], node.inputs[op.differentiable_inputs :]
    picked = range(-max(item.ndim for item in indices), 0)
    before, after = range(op.axis), range(op.axis + len(indices), x.ndim)
    whole, part = [*before, *[None] * len(indices), *after], [*before, *picked, *after]
    if isinstance(op, Gather):
        return Axes([whole, *_ending(picked, indices)], [part], based=True)
    inputs = [whole, *_ending(part, node.inputs[1:2]), *_ending(picked, indices)]
    return Axes(inputs, [whole], "add" if op.adds else None, based=True)


@axes_of.register(Convolution)
def _(op: Any, node: Apply) -> Axes:
    operands: list[Labels] = [["image", None, None, None], [None] * 4, ["image", None, None, None]]
    result = operands.pop(op.wanted)
    return Axes(operands, [result], "add")


@axes_of.register(CTC)
def _(op: Any, node: Apply) -> Axes:
    steps = [None, "sequence", None]
    return Axes([steps, ["sequence", None], ["sequence"]], [["sequence"], steps])


@axes_of.register(SparseBlockGemv | SparseBlockDot | SparseBlockOuter)
def _(op: Any, node: Apply) -> Axes:
    inputs = [
        [name if name == "B" else None for name in names.split(", ")]
        for names in op.parameters.values()
    ]
    if isinstance(op, SparseBlockOuter):
        return Axes(inputs, inputs[:1], "add", based=True)
    return Axes(inputs, [["B"]])
