"""Whole matrices of derivatives, as one sweep over a batch of unit directions."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Collection, Iterator, Sequence

from symgrad.autodiff.forward import pushed_forward
from symgrad.autodiff.gradients import grad, gradients_for, nulls_surfaced
from symgrad.autodiff.masks import Mask, Masks
from symgrad.autodiff.results import Mirrored, Variables, finished, mirroring, variables_of
from symgrad.autodiff.reverse import downstream
from symgrad.autodiff.terms import in_gradient
from symgrad.core import sizes
from symgrad.core.nulls import gradient_dtype
from symgrad.core.op import Op
from symgrad.core.origins import printed
from symgrad.core.traversal import ancestors
from symgrad.core.types import TensorType, is_float
from symgrad.core.variable import Variable, toposort
from symgrad.loops.scan import Scan
from symgrad.loops.vectorization import batched
from symgrad.ops.arithmetic import absolute, divide_or_zero, hypot, identity, magnitude
from symgrad.ops.choice import ForwardIsCheaper, IfElse
from symgrad.ops.diagonals import Eye
from symgrad.ops.elementwise import cast
from symgrad.ops.primitive import Primitive
from symgrad.ops.products import MatMul
from symgrad.ops.slicing import sliced
from symgrad.ops.views import Reshape, lengths, move_axis, spread
from symgrad.pipeline import tidied
from symgrad.rewrites.facts import Facts
from symgrad.transforms.custom import Custom

_KINKS = absolute, magnitude, hypot, divide_or_zero


def _size(x: Variable) -> Variable:
    first, *others = lengths(x) or [cast(1, "int64")]
    return math.prod(others, start=first)


def direction_for(x: Variable, masks: Masks, shape: Sequence[int] | None = None) -> Variable:
    """A unit direction selects one item: an infinite slope of another must not reach its row."""
    direction = TensorType(gradient_dtype(x), shape or x.type.shape)()
    masks[direction] = Mask(cast(direction, "bool"))
    return direction


def _units(x: Variable, count: Variable, size: Variable, offset: Variable | int = 0) -> Variable:
    """`count` directions for x, which has `size` items."""
    units = Eye(gradient_dtype(x))(count, size, offset)
    return units if x.ndim == 1 else Reshape()(units, count, *lengths(x))


def _by_reverse_mode(
    y: Variable, wrt: list[Variable], constant: Variables | None, disconnected_inputs: str
) -> list[Variable]:
    direction, size = direction_for(y, masks := Masks()), _size(y)
    found = gradients_for([(y, direction)], wrt, constant, disconnected_inputs, masks=masks)
    rows = [row for row in found if row is not None]
    matrices = [
        spread(*pair, size) for pair in batched(rows, {direction: _units(y, size, size)}, size)
    ]
    if y.ndim > 1:
        matrices = [Reshape()(matrix, *lengths(y), *lengths(matrix)[1:]) for matrix in matrices]
    results = [identity(matrix) for matrix in tidied(matrices, [y])]
    for result, row in zip(results, rows, strict=True):
        result.recalled = row.recalled - {direction}
    return results


def _by_forward_mode(
    y: Variable, wrt: list[Variable], constant: list[Variable]
) -> list[Variable] | None:
    """None if there is no tangent. One sweep takes the directions of all the variables."""
    masks = Masks()
    directions = [direction_for(x, masks) for x in wrt]
    found, form = pushed_forward([y], list(zip(wrt, directions, strict=True)), masks, constant)
    if not isinstance(tangent := nulls_surfaced(found)[0], Variable):
        return None
    (column,) = (item for item in finished([tangent], form, directions) if item is not None)
    counts = list(map(_size, wrt))
    *ends, count = itertools.accumulate(counts)
    spans = list(zip([cast(0, "int64"), *ends], [*ends, count], strict=True))
    units = {
        direction: _units(x, count, size, -start)
        for direction, x, size, (start, _) in zip(directions, wrt, counts, spans, strict=True)
    }
    columns, results = spread(*batched([column], units, count)[0], count), []
    for x, span in zip(wrt, spans, strict=True):
        own = move_axis(sliced(columns, [slice(*span)]) if ends else columns, 0, -1)
        own = own if x.ndim == 1 else Reshape()(own, *lengths(y), *lengths(x))
        results.append(cast(own, gradient_dtype(x)))
    return tidied(results, [y, *wrt])


def _ops_between(wrt: Collection[Variable], outputs: Sequence[Variable]) -> Iterator[Op]:
    """Those that a derivative passes, and all that are inside them."""
    reached = downstream(nodes := toposort(outputs), wrt)
    ops = [node.op for node in nodes if not reached.isdisjoint(node.outputs)]
    for op in ops:
        yield op
        if isinstance(op, Scan):
            ops += [node.op for node in toposort(op.inner_outputs)]


def modes_agree(wrt: Collection[Variable], outputs: Sequence[Variable]) -> bool:
    return all(map(_has_one_derivative, _ops_between(wrt, outputs)))


def _has_one_derivative(op: Op) -> bool:
    """A rule of its own for either mode need not be the transpose of the other."""
    if isinstance(op, Custom):
        return op.is_exact or not (op.reverse or op.forward)
    if isinstance(op, Scan):
        return op.truncation is None
    return isinstance(op, Primitive) and type(op).R_op is Op.R_op


def _may_be_costly(matrices: list[Variable], y: Variable) -> bool:
    """Whether forward mode could do much better. It cannot beat one product of given matrices."""
    ops = [node.op for node in toposort(matrices, set(ancestors([y])))]
    return ops.count(MatMul()) > len(matrices) or any(isinstance(op, Eye | Scan) for op in ops)


def _has_fewer_inputs(y: Variable, wrt: list[Variable]) -> sizes.Size:
    facts = Facts(trusting=True)
    inputs = sum(sizes.product(facts.shape(x)) for x in wrt)
    return sizes.less(inputs, sizes.product(facts.shape(y)))


@printed(is_derivative=True)
def jacobian(
    expression: Variable,
    wrt: Mirrored,
    consider_constant: Variables | None = None,
    disconnected_inputs: str = "raise",
) -> Mirrored:
    """For each of `wrt`, the derivative of every item of the expression, whose axes come first.

    It takes forward mode if `wrt` has fewer items than the expression, and else reverse mode.
    """
    if not isinstance(expression, Variable):
        raise TypeError(f"the expression must be a variable, not {expression!r:.80}")
    if not expression.ndim:
        return grad(expression, wrt, consider_constant, disconnected_inputs)
    y, variables = expression, variables_of(wrt, "wrt")
    # Reverse mode comes first, so it decides what is disconnected or undefined.
    reverse = _by_reverse_mode(y, variables, consider_constant, disconnected_inputs)
    if not all(is_float(x.dtype) for x in (y, *variables)) or not _may_be_costly(reverse, y):
        return mirroring(wrt, reverse)
    ops = list(_ops_between(variables, [y]))
    if _has_fewer_inputs(y, variables) == 0 or not all(map(_has_one_derivative, ops)):
        return mirroring(wrt, reverse)
    if isinstance(consider_constant, set | frozenset):
        consider_constant = list(consider_constant)
    constant = variables_of([] if consider_constant is None else consider_constant, "constant")
    if (forward := _by_forward_mode(y, variables, constant)) is None:
        return mirroring(wrt, reverse)
    with in_gradient(y.source):
        inputs = functools.reduce(operator.add, map(_size, variables))
        (surplus,) = tidied([_size(y) - inputs], [y, *variables])
        choice = ForwardIsCheaper(has_kinks=any(op in _KINKS for op in ops))(surplus)
        results = [IfElse()(choice, *pair) for pair in zip(forward, reverse, strict=True)]
    for result, matrix in zip(results, reverse, strict=True):
        result.recalled = matrix.recalled
    return mirroring(wrt, results)


@printed(is_derivative=True)
def hessian(
    cost: Variable,
    wrt: Mirrored,
    consider_constant: Variables | None = None,
    disconnected_inputs: str = "raise",
) -> Mirrored:
    """For each of `wrt`, the second derivatives of a scalar cost with respect to it alone."""
    variables = variables_of(wrt, "wrt")
    first = grad(cost, variables, consider_constant, disconnected_inputs)
    blocks = [
        _by_reverse_mode(g, [x], consider_constant, "ignore")[0]
        if x.ndim
        else grad(g, x, consider_constant, "ignore")
        for g, x in zip(first, variables, strict=True)
    ]
    return mirroring(wrt, blocks)
