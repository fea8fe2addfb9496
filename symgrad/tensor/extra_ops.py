"""Cumulative sums, counts and diagonals, under the Theano family's module name."""

from symgrad.tensor.counting import bincount, to_one_hot, unique
from symgrad.tensor.cumulative import cumprod, cumsum, diff
from symgrad.tensor.diagonals import fill_diagonal, fill_diagonal_offset

__all__ = [
    "bincount", "cumprod", "cumsum", "diff", "fill_diagonal", "fill_diagonal_offset", "to_one_hot",
    "unique",
]  # fmt: skip
