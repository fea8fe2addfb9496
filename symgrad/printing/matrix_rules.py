"""The textbook's rules for products, extremes and factorisations, where no two values are equal."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from symgrad.core.nulls import is_disconnected
from symgrad.core.types import disconnected_type, is_float
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ops.arithmetic import equal, where
from symgrad.ops.diagonals import Tri
from symgrad.ops.linalg.inverses import Det, Inv
from symgrad.ops.linalg.matrices import as_column, as_factor, as_row, flip, identity_like
from symgrad.ops.linalg.orthogonal import SVD, Eigh
from symgrad.ops.linalg.triangular import Cholesky, CholeskySlope
from symgrad.ops.reductions import Reduce
from symgrad.ops.views import lengths
from symgrad.printing.forms import Call, Form
from symgrad.printing.spoken import Rule, Spoken

Copier: TypeAlias = Callable[[Sequence[Variable]], Variables]


class Half(Tri):
    """1 below the diagonal, and a half on it."""

    stored_name = None  # type: ignore[assignment]


def _lower_half(s: Variable) -> Variable:
    """For a symmetric matrix whose gradient is s / 2, that of the triangle it was read from."""
    return Half(s.dtype)(*lengths(s)[-2:], 0) * s


def _of_cholesky(inputs: Variables, outputs: Variables, seeds: Variables) -> Variables:
    return [_lower_half(CholeskySlope()(outputs[0], seeds[0]))]


def _of_determinant(inputs: Variables, outputs: Variables, seeds: Variables) -> Variables:
    return [as_factor(seeds[0] * outputs[0]) * flip(Inv()(inputs[0]))]


def _of_eigh(copier: Copier) -> Rule:
    def rule(inputs: Variables, outputs: Variables, seeds: Variables) -> Variables:
        values, vectors = outputs if outputs[1:] else copier(Eigh()(inputs[0]))
        eye, terms = identity_like(vectors), []
        if not is_disconnected(seeds[0]):
            terms.append(2 * as_row(seeds[0]) * eye)
        if seeds[1:] and not is_disconnected(seeds[1]):
            turn = flip(vectors) @ seeds[1]
            terms.append((turn - flip(turn)) / (as_row(values) - as_column(values) + eye))
        return [_lower_half(vectors @ sum(terms[1:], terms[0]) @ flip(vectors))]

    return rule


def _of_svd(copier: Copier) -> Rule:
    def rule(inputs: Variables, outputs: Variables, seeds: Variables) -> list[Variable | None]:
        if outputs[1:] and not (is_disconnected(seeds[0]) and is_disconnected(seeds[2])):
            return [None]
        left, _, right = copier(SVD()(inputs[0]))
        return [(left * as_row(seeds[len(seeds) // 2])) @ right]

    return rule


def _of_extreme(op: Reduce) -> Rule:
    def rule(inputs: Variables, outputs: Variables, seeds: Variables) -> Variables:
        return [where(equal(inputs[0], op.restored(outputs[0])), op.restored(seeds[0]), 0)]

    return rule


def _of_product(op: Reduce, keywords: dict[str, Form]) -> Rule:
    def through_quotient(inputs: Variables, _: Variables, seeds: Variables) -> Variables:
        return [disconnected_type(), seeds[0]]

    def rule(inputs: Variables, outputs: Variables, seeds: Variables) -> Variables:
        name, (x,) = "prod_of_others", inputs
        others = Spoken(name, lambda x, _: Call(name, [x], keywords), through_quotient, (name, op))
        return [op.restored(seeds[0]) * others.applied([x, op.restored(outputs[0]) / x], [x])[0]]

    return rule


def spoken_matrix_op(node: Apply, inputs: Variables, copier: Copier) -> Variables | None:
    op, keywords = node.op, dict[str, Form]()
    rule: Rule
    if isinstance(op, Cholesky):
        name, rule = "cholesky", _of_cholesky
    elif isinstance(op, Det):
        name, rule = "det", _of_determinant
    elif isinstance(op, Eigh):
        name, rule = "eigh" if op.vectors else "eigvalsh", _of_eigh(copier)
    elif isinstance(op, SVD):
        name, rule = "svd", _of_svd(copier)
        keywords = {} if op.complete else {"full_matrices" if op.vectors else "compute_uv": False}
    elif isinstance(op, Reduce) and op.combine != "add" and is_float(inputs[0].dtype):
        if len(op.axes) < inputs[0].ndim:
            keywords = {"axis": op.axes[0] if len(op.axes) == 1 else op.axes}
        name, rule = str(op), _of_extreme(op) if op.selects else _of_product(op, keywords)
    else:
        return None
    spoken = Spoken(name, lambda x: Call(name, [x], keywords), rule, op)
    return spoken.applied(inputs, op.make_node(*inputs).outputs)
