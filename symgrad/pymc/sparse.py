"""PyTensor's sparse ops, for matrices whose pattern is constant."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

import symgrad.tensor as st
from symgrad.core.variable import Constant, Variable
from symgrad.pymc import their_graphs as their
from symgrad.pymc.their_graphs import Node
from symgrad.sparse import SparseMatrix, as_sparse


def is_sparse(x: object) -> bool:
    return isinstance(x, SparseMatrix) or scipy.sparse.issparse(x)


def _assembled(op: Any, values: Variable, *structure: Variable) -> SparseMatrix | None:
    known = [x.data for x in structure if isinstance(x, Constant)]
    if len(known) < len(structure):
        return None
    indices, starts, shape = known
    kind = scipy.sparse.csr_array if op.format == "csr" else scipy.sparse.csc_array
    marks = kind((np.ones(len(indices)), indices, starts), shape=tuple(shape))
    # Another order, or a repeated entry, would show in the matrix's fields.
    return as_sparse(marks, values) if marks.has_canonical_format else None


def _fields(matrix: SparseMatrix, format: str) -> list[Variable]:
    """The values, indices, starts and shape."""
    own = matrix if format == "csr" else matrix.T
    marks = own.pattern.marks
    structure = marks.indices, marks.indptr, matrix.shape
    return [own.values, *(st.constant(np.asarray(x, "int32")) for x in structure)]


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda op, *operands: function(*operands)


_RULES: dict[str, Callable[..., Any]] = {
    "CSM": _assembled,
    "Cast": lambda op, a: a,
    "DenseFromSparse": lambda op, a: a.todense(),
    "Transpose": lambda op, a: a.T,
    "Diag": lambda op, a: a.diagonal(),
    "SpSum": lambda op, a: a.sum(op.axis),
    "RowScaleCSC": lambda op, a, scales: a * scales[:, None],
    **dict.fromkeys(["AddSparseSparse", "AddSparseDense"], _plain(operator.add)),
    **dict.fromkeys(
        ["MultiplySparseSparse", "MultiplySparseDense", "MultiplySparseDenseVector", "ColScaleCSC"],
        _plain(operator.mul),
    ),
    **dict.fromkeys(["Dot", "StructuredDot", "TrueDot"], _plain(operator.matmul)),
}


def translated_sparse(node: Node, operands: list[Any]) -> Any:
    """None, unless it is a sparse op that has a translation."""
    op, result = getattr(node.op, "core_op", node.op), node.outputs[0]
    name, is_dense = next(their.names_of(op), ""), their.is_array(result)
    if not (name == "CSM" or any(map(is_sparse, operands))) or result.ndim > 2:
        return None
    given = [x for x in operands if scipy.sparse.issparse(x)]
    if not is_dense and not all(x.has_canonical_format for x in given):
        return None
    operands = [as_sparse(x) if is_sparse(x) else x for x in operands]
    if name == "CSMProperties":
        return _fields(operands[0], node.inputs[0].type.format)
    made: Any = _RULES[name](op, *operands) if name in _RULES else None
    if not is_sparse(made):
        return made if is_dense else None
    values = st.cast(made.values, result.type.dtype)
    return made.todense() if is_dense else SparseMatrix(made.pattern, values)
