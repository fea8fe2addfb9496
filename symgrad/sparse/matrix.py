"""The sparse matrix. Its arithmetic is gathers and scatters of its values, at constant indices."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.critical_sections import imported
from symgrad.core.trees import Wrapper
from symgrad.core.variable import Constant, Variable
from symgrad.ops.checks import if_equal
from symgrad.ops.elementwise import cast
from symgrad.ops.gathering import Gather, Scatter
from symgrad.ops.slicing import Concatenate, picked
from symgrad.ops.views import BroadcastTo, SpecifyShape, length, lengths, with_axes
from symgrad.sparse.pattern import Pattern, pattern_of

if TYPE_CHECKING:
    from scipy.sparse import sparray, spmatrix


def declared_shape(x: Variable, subject: str) -> tuple[int, ...]:
    if None in x.type.shape:
        raise ValueError(
            f"{subject} needs the shape of {x} to be declared, but it is {x.type.shape}: give "
            f"shape= where it is made, or use specify_shape\n  made at {x.source}"
        )
    return x.type.shape  # type: ignore[return-value]


def items_at(values: Variable, places: np.ndarray) -> Variable:
    """One past the last value stands for an entry that the pattern lacks, and gives 0."""
    if places.max(initial=0) == values.type.shape[0]:
        values = Concatenate(0)(values, np.zeros(1, values.dtype))
    return picked(values, places)


def _summed_into(count: int, places: np.ndarray, terms: Variable, axis: int = 0) -> Variable:
    shape: list[Any] = lengths(terms)
    shape[axis] = count
    zeros = BroadcastTo()(np.zeros((), terms.dtype), *shape)
    return Scatter(axis, adds=True)(zeros, terms, places)


def from_entries(
    shape: Any, rows: np.ndarray, columns: np.ndarray, values: Variable
) -> SparseMatrix:
    """The entries may be in any order, and those that occur twice are added."""
    pattern, places = pattern_of(shape, rows, columns)
    if places is not None and len(places) == len(pattern):
        values = values[np.argsort(places)]
    elif places is not None:
        values = _summed_into(len(pattern), places, values)
    return SparseMatrix(pattern, values)


def _is_sparse(item: object) -> bool:
    return hasattr(type(item), "nnz")


class SparseMatrix(Wrapper):
    """A matrix with a fixed pattern. `values` is a vector of its entries, in the order of CSR.

    Its operators are those of `scipy.sparse.csr_array`, which is what a function returns for it.
    """

    ndim = 2
    __array_ufunc__ = None  # So that an ndarray leaves its operators to this class.

    def __init__(self, pattern: Pattern, values: Variable) -> None:
        if isinstance(values, Variable) and values.type.shape != (len(pattern),):
            values = SpecifyShape((0,))(values, len(pattern))
        self.pattern, self.values = pattern, values

    @classmethod
    def around(cls, pattern: Pattern, values: Any) -> Any:
        if getattr(values, "ndim", 1) != 1:
            raise TypeError("sparse matrices cannot be stacked: take .values, and stack those")
        return pattern.in_scipy(values) if isinstance(values, np.ndarray) else cls(pattern, values)

    def __repr__(self) -> str:
        return f"<sparse matrix of shape {self.shape} with {self.nnz} entries>"

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns, as Python integers."""
        return self.pattern.shape

    @property
    def nnz(self) -> int:
        """The number of entries in the pattern."""
        return len(self.pattern)

    @property
    def dtype(self) -> str:
        """That of the values."""
        return self.values.dtype

    @property
    def T(self) -> SparseMatrix:
        """The transpose."""
        return from_entries(self.shape[::-1], self.pattern.columns, self.pattern.rows, self.values)

    def diagonal(self, k: int = 0) -> Variable:
        """The items of the diagonal that is k above the main one, as a dense vector."""
        rows = np.arange(max(-k, 0), min(self.shape[0], self.shape[1] - k))
        return items_at(self.values, self.pattern.find(rows, rows + k))

    def todense(self) -> Variable:
        """The matrix with all its zeros."""
        zeros = BroadcastTo()(np.zeros((), self.dtype), *self.shape)
        return Scatter(0, adds=False)(zeros, self.values, self.pattern.rows, self.pattern.columns)

    toarray = todense

    def sum(self, axis: int | None = None) -> Variable:
        """Of all the items, or along one axis."""
        if axis is None:
            return self.values.sum()
        (axis,) = np.lib.array_utils.normalize_axis_tuple(axis, 2)
        places = self.pattern.rows if axis else self.pattern.columns
        return _summed_into(
            self.shape[1 - axis], places, cast(self.values, self.values.sum().dtype)
        )

    def eval(self, inputs_to_values: Any = None) -> Any:
        """The matrix in SciPy, given the values of the inputs. It compiles nothing."""
        return self.pattern.in_scipy(self.values.eval(inputs_to_values))

    def _alike(self, other: object, sign: str) -> SparseMatrix:
        if (matrix := as_sparse(other)).shape != self.shape:
            raise ValueError(f"{sign} needs equal shapes, not {self.shape} and {matrix.shape}")
        return matrix

    def __add__(self, other: Any) -> Any:
        if not _is_sparse(other):
            if type(other) in (int, float) and other == 0:  # As `sum` starts with.
                return self
            if not as_tensor_variable(other).ndim:
                raise TypeError(
                    "adding a scalar would fill a sparse matrix: add diags(...) or use todense"
                )
            return self.todense() + other
        left, right = self.pattern, (other := self._alike(other, "+ or -")).pattern
        if left is right:
            return SparseMatrix(left, self.values + other.values)
        both, _ = pattern_of(
            self.shape, np.r_[left.rows, right.rows], np.r_[left.columns, right.columns]
        )
        return SparseMatrix(both, self._at(both) + other._at(both))

    __radd__ = __add__

    def _at(self, pattern: Pattern) -> Variable:
        """Its items at the entries of another pattern."""
        if pattern is self.pattern:
            return self.values
        return items_at(self.values, self.pattern.find(pattern.rows, pattern.columns))

    def __neg__(self) -> SparseMatrix:
        return SparseMatrix(self.pattern, -self.values)

    def __sub__(self, other: Any) -> Any:
        return self + (
            -other if _is_sparse(other) or np.isscalar(other) else -as_tensor_variable(other)
        )

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def _scaled(self, combine: Callable[..., Variable], factor: TensorLike) -> SparseMatrix:
        """By a scalar, or by an array that is broadcast to the matrix's shape."""
        if (array := as_tensor_variable(factor)).ndim:
            factor = Gather(0)(
                BroadcastTo()(array, *self.shape), self.pattern.rows, self.pattern.columns
            )
        return SparseMatrix(self.pattern, combine(self.values, factor))

    def __mul__(self, other: Any) -> SparseMatrix:
        if not _is_sparse(other):
            return self._scaled(operator.mul, other)
        if imported("scipy.sparse").isspmatrix(other):
            raise TypeError(
                f"* is elementwise here, but a product for a {type(other).__name__}: write @, or "
                "convert it with scipy.sparse.csr_array"
            )
        own, other = self.pattern, self._alike(other, "*")
        is_shared = other.pattern.find(own.rows, own.columns) < other.nnz
        both, _ = pattern_of(self.shape, own.rows[is_shared], own.columns[is_shared])
        return SparseMatrix(both, self._at(both) * other._at(both))

    __rmul__ = __mul__

    def __truediv__(self, other: TensorLike) -> SparseMatrix:
        return self._scaled(operator.truediv, other)

    @staticmethod
    def _times_sparse(left: SparseMatrix, right: SparseMatrix) -> SparseMatrix:
        if left.shape[1] != right.shape[0]:
            raise ValueError(f"matmul: shapes {left.shape} and {right.shape} do not line up")
        starts, inner = right.pattern.marks.indptr.astype("int64"), left.pattern.columns
        counts = np.diff(starts)[inner]
        first = np.repeat(np.arange(left.nnz), counts)
        second = np.arange(len(first)) + np.repeat(starts[inner] + counts - counts.cumsum(), counts)
        rows, columns = left.pattern.rows[first], right.pattern.columns[second]
        terms = left.values[first] * right.values[second]
        return from_entries((left.shape[0], right.shape[1]), rows, columns, terms)

    def _times_dense(self, dense: TensorLike, is_left: bool) -> Variable:
        if not (x := as_tensor_variable(dense)).ndim:
            raise TypeError("matmul needs operands with at least one axis: use * for a scalar")
        axis = max(x.ndim - 2, 0) if is_left else x.ndim - 1
        read, written = (self.pattern.columns, self.pattern.rows)[:: 1 if is_left else -1]
        count, inner = self.shape[:: 1 if is_left else -1]
        template = f"a sparse matrix of shape {self.shape} cannot take an axis of length {{}}"
        x = if_equal(x, length(x, axis), as_tensor_variable(inner), "matmul", template)
        factors = with_axes(self.values, range(1, x.ndim - axis))
        return _summed_into(count, written, factors * Gather(axis)(x, read), axis)

    def __matmul__(self, other: Any) -> Any:
        if _is_sparse(other):
            return self._times_sparse(self, as_sparse(other))
        return self._times_dense(other, is_left=True)

    def __rmatmul__(self, other: Any) -> Any:
        if _is_sparse(other):
            return self._times_sparse(as_sparse(other), self)
        return self._times_dense(other, is_left=False)

    dot = __matmul__


def as_sparse(
    matrix: sparray | spmatrix | SparseMatrix, values: TensorLike | None = None
) -> SparseMatrix:
    """A SciPy matrix of any format. Its duplicate entries add up, and its explicit zeros are kept.

    `values` is a vector that takes the place of `matrix.tocoo().data`.
    """
    if isinstance(matrix, SparseMatrix):
        if values is None:
            return matrix
        matrix = matrix.pattern.marks
    if not imported("scipy.sparse").issparse(matrix) or matrix.ndim != 2:
        raise TypeError(
            f"a sparse matrix of two axes is needed, not {matrix!r:.80}: convert a dense constant "
            "with scipy.sparse.csr_array"
        )
    entries = matrix.tocoo()
    if values is None:
        constant = from_entries(entries.shape, entries.row, entries.col, Constant.of(entries.data))
        data = constant.values if isinstance(constant.values, Constant) else constant.values.eval()
        return SparseMatrix(constant.pattern, as_tensor_variable(data))
    vector = as_tensor_variable(values)
    if vector.ndim != 1 or vector.type.shape[0] not in (None, entries.nnz):
        error = ValueError if vector.ndim == 1 else TypeError
        raise error(
            f"the matrix has {entries.nnz} stored entries, but the values are {vector.type}"
        )
    vector = vector if vector.type.shape[0] is not None else SpecifyShape((0,))(vector, entries.nnz)
    return from_entries(entries.shape, entries.row, entries.col, vector)


def diags(vector: TensorLike) -> SparseMatrix:
    """The diagonal matrix of a vector whose length is declared."""
    if (values := as_tensor_variable(vector)).ndim != 1:
        raise TypeError(f"diags takes a vector, but {values} is {values.type}")
    diagonal = np.arange(*declared_shape(values, "diags"))
    return from_entries([len(diagonal)] * 2, diagonal, diagonal, values)
