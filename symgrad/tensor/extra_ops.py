"""Running sums, counts and diagonals, under the Theano family's module name."""

from symgrad.tensor.counting import bincount, to_one_hot, unique
from symgrad.tensor.diagonals import fill_diagonal, fill_diagonal_offset
from symgrad.tensor.running import cumprod, cumsum, diff

__all__ = [
    "bincount", "cumprod", "cumsum", "diff", "fill_diagonal", "fill_diagonal_offset", "to_one_hot",
    "unique",
]  # fmt: skip
