"""Inverses become solves, and a matrix is factorised once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from symgrad.core.source_line import inheriting
from symgrad.core.variable import Apply, Variable
from symgrad.ops.elementwise import cast
from symgrad.ops.linalg.functions import MatrixFunction
from symgrad.ops.linalg.inverses import Cofactors, Det, Inv, Slogdet, Solve, SolveOrNan
from symgrad.ops.linalg.matrices import Composite, as_column, flip, split_columns
from symgrad.ops.linalg.orthogonal import SVD, Eigh, Pinv
from symgrad.ops.products import MatMul
from symgrad.ops.views import DimShuffle, length, shuffle
from symgrad.rewrites.engine import Replacement, Rules, keeps_shape
from symgrad.rewrites.facts import ApplyOf, Facts

# `grad` runs the stable ones too. The others wait until the graph has settled.
stable, factorising = Rules(), Rules()


def _unflipped(variable: Variable, facts: Facts) -> Variable | None:
    """x, if `variable` is x.mT."""
    if not (node := facts.node(variable, DimShuffle)) or (rank := node.inputs[0].ndim) < 2:
        return None
    return node.inputs[0] if node.op.pattern == (*range(rank - 2), rank - 1, rank - 2) else None


@stable.rule(MatMul)
@keeps_shape
def inverse_to_solve(node: Apply, facts: Facts) -> Replacement:
    """inv(a) @ b -> solve(a, b), and b @ inv(a) -> solve(a.mT, b.mT).mT."""
    for index, operand in enumerate(node.inputs):
        unflipped, b = _unflipped(operand, facts), node.inputs[1 - index]
        inverse = facts.node(operand if unflipped is None else unflipped, Inv)
        if not inverse or not inverse.op.checked or operand.dtype != node.outputs[0].dtype:
            continue
        kind = SolveOrNan if inverse.op.gives_nan else Solve
        b, solve = cast(b, operand.dtype), kind(bool(index) == (unflipped is None))
        with inheriting(inverse.source):  # A singular matrix is still reported at its `inv`.
            x = solve(*inverse.inputs, as_column(b) if b.ndim == 1 else flip(b) if index else b)
        return shuffle(x, range(x.ndim - 1)) if b.ndim == 1 else flip(x) if index else x
    return None


@stable.rule(Solve, Inv, Pinv, Cofactors, Det, Slogdet, SVD(vectors=False))
@keeps_shape
def transpose_moves_out(node: Apply, facts: Facts) -> Replacement:
    """inv(a.mT) -> inv(a).mT, and the like, so that a and its transpose share their factors."""
    op, (first, *others) = node.op, node.inputs
    if (a := _unflipped(first, facts)) is None:
        return None
    if isinstance(op, Solve):
        return replace(op, transposed=not op.transposed)(a, *others)
    return flip(op(a, *others)) if isinstance(op, Inv | Pinv | Cofactors) else op(a)


def implied(nodes: Sequence[Apply]) -> list[Apply]:
    """The factorisations that matrix functions will expand into, for the rules below to share."""
    return [
        (Eigh() if node.op.symmetric else SVD()).make_node(node.inputs[0])
        for node in nodes
        if isinstance(node.op, MatrixFunction) and node.op.slots
    ]


@factorising.rule(Composite)
@keeps_shape
def by_factors(node: ApplyOf[Composite], facts: Facts) -> Replacement:
    return node.op.parts(*node.inputs)


@factorising.rule(Eigh(vectors=False))
def eigenvalues_once(node: Apply, facts: Facts) -> Replacement:
    whole = facts.present.get((Eigh(), *node.inputs))
    return whole.outputs[0] if whole else None


@factorising.rule(SVD())
@keeps_shape
def singular_vectors_once(node: Apply, facts: Facts) -> Replacement:
    if (SVD(complete=True), *node.inputs) not in facts.present:
        return None
    u, s, vh = SVD(complete=True)(*node.inputs)
    u, v = (split_columns(basis, length(s, -1))[0] for basis in (u, flip(vh)))
    return [u, s, flip(v)]


@factorising.rule(SVD(vectors=False))
def singular_values_once(node: Apply, facts: Facts) -> Replacement:
    for op in (SVD(), SVD(complete=True)):
        if (op, *node.inputs) in facts.present:
            return op(*node.inputs)[1]
    return None
