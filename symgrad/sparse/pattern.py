"""Where a sparse matrix has entries."""

from __future__ import annotations

import functools
import hashlib
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from symgrad.core.critical_sections import imported
from symgrad.core.variable import Constant

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Triangle(NamedTuple):
    """The whole diagonal, and then the entries below it that a matrix or its transpose has."""

    entries: Constant
    below: np.ndarray  # Where the matrix holds each, or one past its last value if it does not.
    above: np.ndarray  # The same, for their mirror images.


class Pattern:
    """The entries are in the order of CSR, with none twice. Equal patterns are one object."""

    def __init__(self, shape: tuple[int, int], keys: np.ndarray) -> None:
        self.shape, self.keys = shape, keys
        self.rows, self.columns = np.divmod(keys, max(shape[1], 1))

    def __len__(self) -> int:
        return len(self.keys)

    def __reduce__(self) -> tuple[object, ...]:
        return _interned, (self.shape, self.keys)

    def find(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The place of each of these entries, or one past the last where there is none."""
        places = self.keys.searchsorted(keys := rows * self.shape[1] + columns)
        return np.where(np.r_[self.keys, -1][places] == keys, places, len(self))

    @functools.cached_property
    def marks(self) -> csr_array:
        """True at each entry."""
        starts = self.rows.searchsorted(np.arange(self.shape[0] + 1))
        kind = "int32" if max(*self.shape, len(self)) < 2**31 else "int64"
        parts = np.ones(len(self), bool), self.columns.astype(kind), starts.astype(kind)
        return imported("scipy.sparse").csr_array(parts, self.shape)

    def in_scipy(self, values: np.ndarray) -> csr_array:
        """SciPy's constructor would check the pattern again at every call."""
        result, marks = object.__new__(type(self.marks)), self.marks
        own = {"data": values, "indices": marks.indices.copy(), "indptr": marks.indptr.copy()}
        vars(result).update(vars(marks), **own)
        return result

    @functools.cached_property
    def triangle(self) -> Triangle:
        rows, columns = np.maximum(self.rows, self.columns), np.minimum(self.rows, self.columns)
        lower, _ = pattern_of(self.shape, rows[rows > columns], columns[rows > columns])
        diagonal = np.arange(self.shape[0])
        rows, columns = np.r_[diagonal, lower.rows], np.r_[diagonal, lower.columns]
        entries = Constant.of(np.stack([rows, columns]))
        return Triangle(entries, self.find(rows, columns), self.find(columns, rows))


_KNOWN: weakref.WeakValueDictionary[object, Pattern] = weakref.WeakValueDictionary()


def _interned(shape: tuple[int, int], keys: np.ndarray) -> Pattern:
    key = shape, hashlib.sha256(keys.tobytes()).digest()
    return _KNOWN.get(key) if key in _KNOWN else _KNOWN.setdefault(key, Pattern(shape, keys))  # type: ignore[return-value]


def pattern_of(
    shape: Any, rows: np.ndarray, columns: np.ndarray
) -> tuple[Pattern, np.ndarray | None]:
    """The pattern of some entries, and the place of each in it, unless they are in order."""
    height, width = map(int, shape)
    if height * width >= 2**63:
        raise ValueError(f"a sparse matrix must have fewer than 2 ** 63 items, not {shape}")
    keys, places = rows.astype("int64") * width + columns, None
    if (np.diff(keys) <= 0).any():
        keys, places = np.unique(keys, return_inverse=True)
    return _interned((height, width), keys), places
