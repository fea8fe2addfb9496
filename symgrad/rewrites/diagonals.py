"""A Jacobian starts from the identity matrix. These rules spare it the product with that."""

from __future__ import annotations

import numpy as np

from symgrad.core.op import Op
from symgrad.core.variable import Apply, Variable, are_same
from symgrad.ops.arithmetic import (
    add,
    bitwise_and,
    bitwise_or,
    divide,
    multiply,
    negative,
    selected,
    subtract,
    where,
)
from symgrad.ops.diagonals import Eye
from symgrad.ops.elementwise import Elementwise, cast, named
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import Reduce
from symgrad.ops.views import BroadcastTo, shuffle, with_axes
from symgrad.rewrites.engine import Replacement, Rules, keeps_shape
from symgrad.rewrites.facts import Facts

# For each op, the sets of operands whose zeros are zeros of its result.
_ZERO_IF: dict[Op, list[set[int]]] = {
    **{op: [{0}, {1}] for op in (multiply, selected, bitwise_and)},
    **{op: [{0}] for op in (divide, negative, named("to_bool"))},
    **{op: [{0, 1}] for op in (add, subtract, bitwise_or)},
    where: [{1, 2}],
}
_MOST_STEPS = 6  # So that the search from each product takes constant time.

rules = Rules()


def _identity_size(matrix: Variable, facts: Facts) -> Variable | None:
    """n, if the matrix is eye(n)."""
    sizes = facts.operands(matrix, Eye)
    return sizes[0] if sizes and sizes[0] is sizes[1] and facts.fill(sizes[2]) == 0 else None


def _diagonal(matrix: Variable, facts: Facts, steps: int = _MOST_STEPS) -> Variable | None:
    """What broadcasts to the diagonal as a row, if all else in the square matrix is zero."""
    if _identity_size(matrix, facts) is not None:
        return cast(1, matrix.dtype)
    node = facts.node(matrix, Elementwise)
    if not node or node.op not in _ZERO_IF or not steps:
        return None
    operands, zeros = [], set()
    for index, x in enumerate(node.inputs):
        is_whole = facts.shape(x) == facts.shape(matrix)
        diagonal = _diagonal(x, facts, steps - 1) if is_whole else None
        if diagonal is None and x.ndim == 2 and x.type.shape[0] != 1:
            return None
        operands.append(x if diagonal is None else diagonal)
        if diagonal is not None or facts.fill(x) == 0:
            zeros.add(index)
    is_diagonal = not are_same(operands, node.inputs) and any(
        map(zeros.issuperset, _ZERO_IF[node.op])
    )
    return node.op(*operands) if is_diagonal else None


@rules.equation(
    lambda a: Reduce("add", (0,))(cast(a, "bool")),
    lambda a: Reduce("add", (1,))(cast(a, "bool")),
    when=lambda a, facts: _identity_size(a, facts) is not None,
)
@keeps_shape
def every_row_has_a_one(a: Variable, facts: Facts) -> Variable:
    """any(eye(n), axis) is all true. The mask of a Jacobian's rows then needs no computing."""
    return BroadcastTo()(np.True_, _identity_size(a, facts))


@rules.rule(MatMul)
@keeps_shape
def diagonal_scales_rows(node: Apply, facts: Facts) -> Replacement:
    """(eye(n) * d) @ a -> d[:, None] * a."""
    left, a = node.inputs
    if left.ndim != 2 or a.ndim != 2 or (diagonal := _diagonal(left, facts)) is None:
        return None
    if diagonal.ndim:
        diagonal = with_axes(diagonal, [1]) if diagonal.ndim == 1 else shuffle(diagonal, [1, 0])
    return diagonal * a
