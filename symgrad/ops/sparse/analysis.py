"""Orders a sparse symmetric matrix, and finds where its factor has entries."""

from __future__ import annotations

import math
import os
import resource
import weakref
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from symgrad.core.critical_sections import imported
from symgrad.core.gc_pause import with_gc_paused
from symgrad.core.variable import Constant, Variable
from symgrad.routines.supernodal import WIDEST

_COPIES = 3  # The matrix in its panels, the factor, and the selected inverse.


class Panels(NamedTuple):
    """The supernodes of a factor. Each of the first three arrays has an extra item, for the end."""

    firsts: np.ndarray  # The first column of each.
    starts: np.ndarray  # Where its rows start in `rows`. They begin with its own columns.
    offsets: np.ndarray  # Where its panel starts in the factor.
    owners: np.ndarray  # The supernode of each column.
    rows: np.ndarray

    def table(self) -> np.ndarray:
        """The two counts, three numbers for each supernode, the owners and the rows."""
        head = [len(self.firsts) - 1, len(self.owners)]
        starts = self.starts + 2 + 3 * len(self.firsts) + len(self.owners)
        triples = np.column_stack([self.firsts, starts, self.offsets]).ravel()
        return np.concatenate([head, triples, self.owners, self.rows])

    @classmethod
    def of(cls, table: np.ndarray) -> Panels:
        end = 5 + 3 * table[0]
        firsts, starts, offsets = table[2:end].reshape(-1, 3).T
        return cls(firsts, starts - starts[0], offsets, *np.split(table[end:], [table[1]]))

    def keys(self) -> np.ndarray:
        """A number for each of `rows`, in order."""
        numbers = np.repeat(np.arange(len(self.firsts) - 1), np.diff(self.starts))
        return numbers * len(self.owners) + self.rows

    def slots(self, keys: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where the factor holds these entries, or their mirror images."""
        rows, columns = np.maximum(rows, columns), np.minimum(rows, columns)
        own = self.owners[columns]
        down = keys.searchsorted(own * len(self.owners) + rows) - self.starts[own]
        height = self.starts[own + 1] - self.starts[own]
        return self.offsets[own] + (columns - self.firsts[own]) * height + down


class Analysis(NamedTuple):
    table: Constant
    order: np.ndarray  # The rows of the matrix, in the order in which they are eliminated.
    places: np.ndarray  # The inverse of that.
    slots: np.ndarray  # Where each entry of the lower triangle goes among the panels.
    size: int  # Of all the panels.
    tallest: int


def _ordering(rows: np.ndarray, columns: np.ndarray, count: int) -> np.ndarray:
    """Each row's place by SuperLU's minimum degree, which would be slow on the dense rows."""
    sparse = imported("scipy.sparse")
    degrees = np.bincount(np.r_[rows, columns], minlength=count)
    is_dense = degrees > max(10 * degrees.mean(), 2 * math.sqrt(count))
    kept = ~(is_dense[rows] | is_dense[columns])
    lower = sparse.csc_matrix((np.ones(kept.sum()), (rows[kept], columns[kept])), (count, count))
    dominant = lower + lower.T + sparse.diags(degrees + 1.0)
    # SciPy gives an ordering only with a factor, so it is asked for one that drops everything.
    places = imported("scipy.sparse.linalg").spilu(
        dominant.tocsc(), drop_tol=1, fill_factor=1, permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0, options={"SymmetricMode": True},
    ).perm_c  # fmt: skip
    return np.argsort(np.lexsort((places * (degrees > 0), is_dense)))


def _elimination_tree(rows: np.ndarray, columns: np.ndarray, count: int) -> list[int]:
    """Each column's parent, by Liu's algorithm. That of a root is `count`."""
    parents, ancestors = [count] * count, [count] * count
    order = np.argsort(later := np.maximum(rows, columns), kind="stable")
    pairs = zip(later[order].tolist(), np.minimum(rows, columns)[order].tolist(), strict=True)
    for row, at in pairs:
        while (above := ancestors[at]) < row:
            ancestors[at], at = row, above
        if above == count:
            parents[at] = ancestors[at] = row
    return parents


def _postorder(parents: list[int]) -> np.ndarray:
    count = len(parents)
    sizes, places = [1] * (count + 1), [0] * count
    for child, parent in enumerate(parents):
        sizes[parent] += sizes[child]
    free = [count - 1] * (count + 1)
    for child in reversed(range(count)):
        places[child] = place = free[parents[child]]
        free[parents[child]], free[child] = place - sizes[child], place - 1
    return np.array(places, "int64")


def _rows_below(own: list[list[int]], parents: list[int]) -> Iterator[set[int]]:
    """For each column of the factor: its own rows, and its children's. The sets are reused."""
    waiting: dict[int, set[int]] = {}
    for column, parent in enumerate(parents):
        below = waiting.pop(column, None) or set()
        below.update(own[column])
        below.discard(column)
        yield below
        if len(other := waiting.setdefault(parent, below)) < len(below):
            waiting[parent], other, below = below, below, other
        if other is not below:
            other |= below


def _first_columns(counts: list[int], parents: list[int]) -> list[int]:
    """A column joins its last child's supernode, if that adds few zeros."""
    firsts = [0]
    for column in range(1, len(counts)):
        width, below = column - firsts[-1], counts[column]
        zeros = width * (below + 1 - counts[column - 1])
        if parents[column - 1] != column or width == WIDEST or zeros > 4 + width * below // 32:
            firsts.append(column)
    return [*firsts, len(counts)]


def _memory() -> int:
    bounds = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    bounds.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    with suppress(OSError, ValueError):  # A container's limit, which may be "max".
        bounds.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(bound for bound in bounds if bound > 0)


def _panels(rows: np.ndarray, columns: np.ndarray, parents: list[int]) -> Panels:
    count = len(parents)
    own: list[list[int]] = [[] for _ in parents]
    pairs = np.maximum(rows, columns).tolist(), np.minimum(rows, columns).tolist()
    for row, column in zip(*pairs, strict=True):
        own[column].append(row)
    counts = [*map(len, _rows_below(own, parents))]
    firsts = np.array(_first_columns(counts, parents))
    widths = np.diff(firsts)
    heights = widths + np.array(counts)[firsts[1:] - 1]
    offsets = np.r_[0, np.cumsum(widths * heights)]
    if (needed := 8 * _COPIES * int(offsets[-1])) > _memory():
        raise MemoryError(
            f"the Cholesky factor of this matrix of order {count:,} has {offsets[-1]:,} entries "
            f"with its fill. That needs {needed / 1e9:.1f} GB, of {_memory() / 1e9:.1f} GB in all"
        )
    lasts, found = set((firsts[1:] - 1).tolist()), []
    for column, below in enumerate(_rows_below(own, parents)):
        found.append(column)
        if column in lasts:
            found += sorted(below)
    owners = np.repeat(np.arange(len(widths)), widths)
    return Panels(firsts, np.r_[0, np.cumsum(heights)], offsets, owners, np.array(found))


@with_gc_paused
def _analysed(entries: np.ndarray, count: int) -> Analysis:
    rows, columns = entries[:, count:]
    places = _ordering(rows, columns, count)
    parents = _elimination_tree(places[rows], places[columns], count)
    renumbered = np.r_[_postorder(parents), count]
    parents = renumbered[parents][np.argsort(renumbered[:-1])].tolist()
    places = renumbered[places]
    panels = _panels(places[rows], places[columns], parents)
    slots, tallest = panels.slots(panels.keys(), *places[entries]), np.diff(panels.starts).max()
    sizes = int(panels.offsets[-1]), int(tallest)
    return Analysis(Constant.of(panels.table()), np.argsort(places), places, slots, *sizes)


_ANALYSES: weakref.WeakKeyDictionary[Variable, Analysis] = weakref.WeakKeyDictionary()


def analysis_of(entries: Variable, count: int) -> Analysis:
    """`entries` has rows and columns: the diagonal's, in order, and then those below it."""
    assert isinstance(entries, Constant)
    if entries not in _ANALYSES:
        _ANALYSES[entries] = _analysed(entries.data, count)
    return _ANALYSES[entries]
