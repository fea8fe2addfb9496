"""Sparse matrices: a pattern that is fixed when the graph is built, and a variable of values."""

from symgrad.sparse.definite import logdet, solve
from symgrad.sparse.matrix import SparseMatrix, as_sparse, diags

__all__ = ["SparseMatrix", "as_sparse", "diags", "logdet", "solve"]
