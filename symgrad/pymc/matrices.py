"""PyTensor's linear algebra, on stacks of matrices. As there, a bad matrix gives NaN."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import symgrad.tensor as st
from symgrad.core.variable import Variable, Variables
from symgrad.pymc.arrays import Rule
from symgrad.pymc.operands import lengths
from symgrad.tensor import linalg

_MOST_UNKNOWNS = 400
# The other rules take stacks of matrices.
ONE_AT_A_TIME = "BlockDiagonal", "SolveSylvester"


def _solving(solve: Callable[[Any, Variable, Variable], Variable]) -> Rule:
    def rule(op: Any, a: Variable, b: Variable) -> Variable:
        if op.b_ndim == 2 or b.ndim == 1:
            return solve(op, a, b)
        if a.ndim == b.ndim == 2:  # One matrix for all the vectors is one solve.
            return solve(op, a, b.T).T
        return solve(op, a, b[..., None])[..., 0]

    return rule


def _solve(op: Any, a: Variable, b: Variable) -> Variable:
    kind = op.assume_a if op.assume_a in ("sym", "her", "pos") else "gen"
    return linalg.solve(a.mT if op.lower and kind != "gen" else a, b, assume_a=kind, on_error="nan")


def _triangular(op: Any, a: Variable, b: Variable) -> Variable:
    options = {"lower": op.lower, "unit_diagonal": op.unit_diagonal, "on_error": "nan"}
    return linalg.solve_triangular(a, b, **options)


def _standard(op: Any, a: Variable, b: Variable | None) -> tuple[Variable, Variable | None]:
    """A symmetric matrix with the pair's eigenvalues, and what turns its vectors into theirs."""
    if b is None:
        return a if op.lower else a.mT, None
    a, b = (x if op.lower else x.mT for x in (a, b))
    root = linalg.inv(linalg.cholesky(b, on_error="nan"), on_error="nan")
    return root @ (st.tril(a) + st.tril(a, -1).mT) @ root.mT, root.mT


def _eigh(op: Any, a: Variable, b: Variable | None = None) -> Variables:
    matrix, back = _standard(op, a, b)
    values, vectors = linalg.eigh(matrix)
    return [values, vectors if back is None else back @ vectors]


def _qr(op: Any, a: Variable) -> Any:
    modes = {"economic": "reduced", "full": "complete"}
    return None if op.pivoting or op.mode not in modes else linalg.qr(a, modes[op.mode])  # type: ignore[arg-type]


def _block_diagonal(op: Any, *blocks: Variable) -> Variable:
    rows = [
        [
            x if row == column else st.zeros((x.shape[0], y.shape[1]), x.dtype)
            for column, y in enumerate(blocks)
        ]
        for row, x in enumerate(blocks)
    ]
    return st.concatenate([st.concatenate(row, 1) for row in rows])


def _sylvester(op: Any, a: Variable, b: Variable, q: Variable) -> Variable | None:
    """A small `a @ x + x @ b = q` is one linear system in the items of x."""
    m, n = a.type.shape[-1], b.type.shape[-1]
    if m is None or n is None or m * n > _MOST_UNKNOWNS:
        return None
    system = linalg.kron(a, st.eye(n, dtype=a.dtype)) + linalg.kron(st.eye(m, dtype=b.dtype), b.T)
    return linalg.solve(system, q.ravel(), on_error="nan").reshape((m, n))


def _tensor_inverse(op: Any, a: Variable) -> Variable:
    shape, count = lengths(a), st.prod(a.shape[op.ind :])
    inverse = linalg.inv(a.reshape((count, count)), on_error="nan")
    return inverse.reshape((*shape[op.ind :], *shape[: op.ind]))


MATRICES: dict[str, Rule] = {
    "Cholesky": lambda op, a: linalg.cholesky(a, lower=op.lower, on_error="nan"),
    "Solve": _solving(_solve),
    "SolveTriangular": _solving(_triangular),
    "CholeskySolve": _solving(lambda op, a, b: linalg.cho_solve((a, op.lower), b, on_error="nan")),
    "MatrixInverse": lambda op, a: linalg.inv(a, on_error="nan"),
    "TensorInv": _tensor_inverse,
    "SolveSylvester": _sylvester,
    "MatrixPinv": lambda op, a: linalg.pinv(a, hermitian=op.hermitian),
    "Det": lambda op, a: linalg.det(a),
    "SLogDet": lambda op, a: linalg.slogdet(a),
    "Eigh": _eigh,
    "Eigvalsh": lambda op, a, b=None: linalg.eigvalsh(_standard(op, a, b)[0]),
    "SVD": lambda op, a: linalg.svd(a, op.full_matrices, op.compute_uv),
    "QR": _qr,
    "Expm": lambda op, a: linalg.expm(a),
    "BlockDiagonal": _block_diagonal,
}
