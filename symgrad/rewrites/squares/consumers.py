"""Products, sums and factorisations of a diagonal matrix read only its diagonal.

As written, its zeros would turn a NaN or an infinity that they meet into NaN. The new forms keep
that, except in a derivative, where an item that is left out adds exactly 0.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Variable
from symgrad.ops.arithmetic import equal, isfinite, isnan, where
from symgrad.ops.elementwise import applied, cast
from symgrad.ops.linalg.inverses import (
    Cofactors,
    Det,
    Inv,
    Slogdet,
    Solve,
    determinant,
    sign_and_logarithm,
)
from symgrad.ops.linalg.matrices import (
    as_column,
    as_factor,
    as_row,
    flip,
    grid,
    nan_if_any,
    unless_zero,
)
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import Reduce, product_of_others, total
from symgrad.ops.shape_only import shape_only
from symgrad.ops.views import (
    BroadcastTo,
    DimShuffle,
    Reshape,
    SumTo,
    length,
    lengths,
    move_axis,
    shuffle,
)
from symgrad.rewrites.engine import Replacement, Rules, keeps_shape
from symgrad.rewrites.facts import ApplyOf, Facts
from symgrad.rewrites.squares.bands import Band, BandFacts, provided, unless_finite
from symgrad.rewrites.squares.lines import ZERO, Line

rules = Rules()


def _band(x: Variable, facts: Facts) -> Band | None:
    assert isinstance(facts, BandFacts)
    return facts.band(x)


def _matrix_band(x: Variable, facts: Facts) -> Band | None:
    band = _band(x, facts)
    return band if band and band.axes == (-2, -1) else None


def _is_diagonal(x: Variable, facts: Facts) -> bool:
    band = _matrix_band(x, facts)
    return band is not None and facts.integer(band.offset) == 0


def _if_banded(
    node: Apply, facts: Facts, *quick: Variable, faults: Sequence[Variable] = ()
) -> list[Variable]:
    """The node's outputs, from forms that hold if the provisos of its operands' bands do."""
    assert isinstance(facts, BandFacts)
    bands = [band for x in node.inputs if (band := facts.band(x))]
    written = node.with_inputs([*map(facts.hidden, node.inputs)])
    misfits = [item for band in bands for item in band.misfits]
    faults = [*faults, *(item for band in bands for item in band.faults)]
    pairs = zip(quick, written.outputs, strict=True)
    return [provided(x, y, misfits, faults) for x, y in pairs]


@rules.rule(MatMul)
@keeps_shape
def product_of_diagonals(node: Apply, facts: Facts) -> Replacement:
    """diag(x) @ diag(y) -> diag(x * y), in a form that is still seen to be diagonal."""
    (a, b), dtype = node.inputs, node.outputs[0].dtype
    is_square = all(len(set(facts.shape(x)[-2:])) == 1 for x in node.inputs)
    if not (_is_diagonal(a, facts) and _is_diagonal(b, facts) and is_square):
        return None
    order = length(shape_only(node), -1)
    line = Line(order, order, ZERO, ZERO, order)
    x, y = (cast(line.read(item), dtype) for item in (a, b))
    ones = line.written(BroadcastTo()(cast(1, dtype), order), facts)
    spoilt = as_column(x) * ones + ones * as_row(y)
    return _if_banded(node, facts, where(cast(ones, "bool"), as_column(x * y), spoilt))


@rules.rule(MatMul)
@keeps_shape
def product_with_a_diagonal(node: Apply, facts: Facts) -> Replacement:
    """diag(x) @ a -> x[:, None] * a, and a @ diag(x) -> a * x."""
    is_left = _matrix_band(node.inputs[0], facts) is not None
    d, a = node.inputs if is_left else node.inputs[::-1]
    if not (band := _matrix_band(d, facts)):
        return None
    rows, columns = lengths(shape_only(node, like=0 if is_left else 1))[-2:]
    line = Line.at(band.offset, rows, columns, facts)
    axis = -2 if is_left and a.ndim > 1 else -1
    source, target = (line.across, line.down) if is_left else (line.down, line.across)
    x = line.read(d)
    x = x if a.ndim == 1 else as_column(x) if is_left else as_row(x)
    result = target.placed(x * source.taken(a, axis, facts), axis, facts)
    if not is_float(a.dtype) or node.source.in_gradient:
        return _if_banded(node, facts, result)
    if a.ndim > 1 and applied(a, MatMul):  # Perhaps only its diagonal is needed, as in a trace.
        return _if_banded(node, facts, result, faults=unless_finite(a))
    faults = cast(~isfinite(a), a.dtype)
    own = target.placed(source.taken(faults, axis, facts), axis, facts)
    is_spoilt = total(faults, [a.ndim + axis], keepdims=True) > own
    return _if_banded(node, facts, where(is_spoilt, math.nan, result))


def _stack_behind(tall: Variable, facts: Facts) -> Variable | None:
    """The batch of banded matrices whose rows it is."""
    d = next(iter(facts.operands(tall, Reshape)), tall)
    is_stack = tall.ndim == 2 and d.ndim > 2 and _matrix_band(d, facts)
    return d if is_stack and facts.shape(d)[-1] == facts.shape(tall)[-1] else None


@rules.rule(MatMul)
@keeps_shape
def stacked_diagonals_part(node: Apply, facts: Facts) -> Replacement:
    """The gradient of a matrix that a batch shares takes the whole batch as one tall matrix."""
    if not node.source.in_gradient or max(x.ndim for x in node.inputs) != 2:
        return None
    if not (view := facts.node(node.inputs[0], DimShuffle)) or view.op.pattern != (1, 0):
        return None
    talls = [view.inputs[0], node.inputs[1]]
    stacks = {x: d for x in talls if (d := _stack_behind(x, facts)) is not None}
    if len(stacks) != 1:
        return None
    *batch, rows, _ = lengths(*stacks.values())
    a, b = (
        stacks[x] if x in stacks else Reshape()(x, *batch, rows, length(x, 1) if x.ndim > 1 else 1)
        for x in talls
    )
    result = total(flip(a) @ b, range(len(batch)))
    return result if talls[1].ndim == 2 else shuffle(result, [0])


@rules.rule(Reduce)
@keeps_shape
def sum_of_a_diagonal(node: ApplyOf[Reduce], facts: Facts) -> Replacement:
    """sum(diag(x)) -> sum(x), and sum(diag(x), axis=0) -> x."""
    (d,), summed = node.inputs, node.op.axes
    # As written, a sum such as that of a * eye(n) is one pass too, and stores nothing.
    if node.op.combine != "add" or not (band := _band(d, facts)) or band.reads_all:
        return None
    axes = [axis + d.ndim for axis in band.axes]
    if len(kept := [axis for axis in axes if axis not in summed]) == 2:
        return None
    others = [axis for axis in range(d.ndim) if axis not in axes]
    line = Line.at(band.offset, length(d, axes[0]), length(d, axes[1]), facts)
    x = line.read(shuffle(d, [*others, *axes]))
    leading = [at for at, axis in enumerate(others) if axis in summed]
    if not kept:
        return _if_banded(node, facts, total(x, [*leading, x.ndim - 1]))
    x = (line.down if kept[0] == axes[0] else line.across).placed(total(x, leading), -1, facts)
    return _if_banded(node, facts, move_axis(x, -1, kept[0] - sum(at < kept[0] for at in summed)))


@rules.rule(SumTo)
@keeps_shape
def gradient_sum_of_a_diagonal(node: Apply, facts: Facts) -> Replacement:
    """An axis of the band that is certainly summed is summed first, by the rule above."""
    (d, *shape), kept = node.inputs, node.outputs[0].type.shape
    if not (band := _band(d, facts)):
        return None
    summed = [
        at for at in band.axes if d.type.shape[at] != 1 and (-at > len(kept) or kept[at] == 1)
    ]
    return (
        node.op(total(d, [at + d.ndim for at in summed], keepdims=True), *shape) if summed else None
    )


def _pivots(node: Apply) -> tuple[Line, Variable]:
    """The diagonal of the node's first operand, after the node's shape checks."""
    order = length(shape_only(node, like=0), -1)
    line = Line(order, order, ZERO, ZERO, order)
    return line, line.read(node.inputs[0])


@rules.rule(Det, Slogdet)
@keeps_shape
def determinant_of_a_diagonal(node: Apply, facts: Facts) -> Replacement:
    """det(diag(x)) -> prod(x)."""
    if not _is_diagonal(node.inputs[0], facts):
        return None
    _, x = _pivots(node)
    return _if_banded(
        node, facts, *([determinant(x)] if node.op == Det() else sign_and_logarithm(x))
    )


@rules.rule(Cofactors)
@keeps_shape
def cofactors_of_a_diagonal(node: Apply, facts: Facts) -> Replacement:
    if not _is_diagonal(node.inputs[0], facts):
        return None
    line, x = _pivots(node)
    return _if_banded(node, facts, line.written(product_of_others(x, (x.ndim - 1,)), facts))


def _checked(op: Inv | Solve, pivots: Variable) -> Variable:
    if op.gives_nan:
        return pivots * as_column(nan_if_any(equal(pivots, 0), pivots.dtype))
    return unless_zero(pivots, pivots, str(op))


@rules.rule(Inv)
@keeps_shape
def inverse_of_a_diagonal(node: ApplyOf[Inv], facts: Facts) -> Replacement:
    """inv(diag(x)) -> diag(1 / x)."""
    if not _is_diagonal(node.inputs[0], facts):
        return None
    line, x = _pivots(node)
    result = line.written(1 / (x := _checked(node.op, x) if node.op.checked else x), facts)
    if not node.source.in_gradient:
        result *= as_factor(nan_if_any(isnan(x), x.dtype))
    return _if_banded(node, facts, result)


@rules.rule(Solve)
@keeps_shape
def solve_with_a_diagonal(node: ApplyOf[Solve], facts: Facts) -> Replacement:
    """solve(diag(x), b) -> b / x[:, None]."""
    if not _is_diagonal(node.inputs[0], facts):
        return None
    line, x = _pivots(node)
    b = node.inputs[1]
    result = b / as_column(_checked(node.op, x))
    if node.source.in_gradient or b.source.in_gradient:
        return _if_banded(node, facts, result)
    if _is_diagonal(b, facts):  # A search of all its columns would take n ** 2 steps.
        items = Line.at(ZERO, line.rows, length(b, -1), facts).read(result)
        return _if_banded(node, facts, result, faults=unless_finite(items))
    # Substitution goes down and then up, so only the last row can keep its own infinity.
    faults = cast(~isfinite(result), x.dtype)
    own = where(equal(grid(result)[0], line.count - 1), faults, 0)
    is_spoilt = total(faults, [result.ndim - 2], keepdims=True) > own
    return _if_banded(node, facts, where(is_spoilt, math.nan, result))
