"""Ops on a factor's panels. They appear only after gradients have been taken.

Their floats are float64, and their last operand is the table from the analysis. The references
take one column at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np

from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.variable import Apply, Variable
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ir.routines import Routine
from symgrad.ops.labels import Labels, broadcasting, mapping
from symgrad.ops.linalg.matrices import with_rank
from symgrad.ops.operands import FLOATS, INDICES, Operands
from symgrad.ops.primitive import Primitive
from symgrad.ops.sparse.analysis import Panels
from symgrad.routines import supernodal


def _columns(panels: Panels) -> Iterator[tuple[int, int, np.ndarray, slice]]:
    """Each column, the slot of its pivot, and the rows and the slots below that."""
    for column, own in enumerate(panels.owners):
        rows, at = (
            panels.rows[panels.starts[own] : panels.starts[own + 1]],
            column - panels.firsts[own],
        )
        pivot = panels.offsets[own] + at * (len(rows) + 1)
        yield column, pivot, rows[at + 1 :], slice(pivot + 1, pivot + len(rows) - at)


def _times(
    a: np.ndarray, b: np.ndarray, product: Callable[..., np.ndarray] = np.multiply
) -> np.ndarray:
    """Of two jets, whose parts lie along the first axis."""
    wholes = range(len(a))
    return np.array([sum(product(a[x], b[y - x]) for x in wholes if x & y == x) for y in wholes])


def _reciprocal(jet: np.ndarray) -> np.ndarray:
    result = np.zeros_like(jet)
    result[0] = 1 / jet[0]
    for whole in range(1, len(jet)):
        result[whole] = -_times(result, jet)[whole] * result[0]
    return result


class _OnPanels(Primitive):
    stored_name = None
    differentiable_inputs = 0
    folds = False  # The references are slow.


@value_record
class _OnJets(_OnPanels):
    """Its operand's last two axes are the parts of a jet, and the slots."""

    tallest: int
    operands: ClassVar[Operands] = FLOATS, INDICES
    routine: ClassVar[Routine]

    def axis_labels(self, node: Apply) -> Labels:
        return mapping(node, count=1, core_rank=2)

    def compute(self, jets: np.ndarray, table: np.ndarray) -> np.ndarray:
        result = jets.copy()
        for index in np.ndindex(jets.shape[:-2]):
            self.overwrite(result[index], Panels.of(table))
        return result

    def overwrite(self, jets: np.ndarray, panels: Panels) -> None:
        raise NotImplementedError

    def lower(self, emit: Emitter, jets: Array, table: Array) -> Array:
        batch, (count, size) = jets.shape[:-2], jets.shape[-2:]
        inputs, integers = [jets, with_rank(table, jets.rank - 1)], [size, count, self.tallest]
        return emit.call(self.routine, batch, inputs, [("float64", (count, size))], integers)[0]


class Factorise(_OnJets):
    routine, printed_name = supernodal.factorise, "sparse_cholesky"

    def overwrite(self, jets: np.ndarray, panels: Panels) -> None:
        keys = panels.keys()
        for _, pivot, rows, below in _columns(panels):
            unscaled, jets[:, pivot] = jets[:, below].copy(), _reciprocal(jets[:, pivot])
            jets[:, below] = scaled = _times(unscaled, jets[:, pivot])
            i, j = np.tril_indices(len(rows))
            jets[:, panels.slots(keys, rows[i], rows[j])] -= _times(scaled[:, i], unscaled[:, j])


class SelectedInverse(_OnJets):
    """The inverse, where the factor has entries. Like the routine, it mirrors each panel's top."""

    routine = supernodal.selected_inverse

    def overwrite(self, jets: np.ndarray, panels: Panels) -> None:
        keys = panels.keys()
        for column, pivot, rows, below in reversed([*_columns(panels)]):
            factor, known = jets[:, below].copy(), jets[:, panels.slots(keys, rows[:, None], rows)]
            jets[:, below] = own = -_times(known, factor, np.matmul)
            jets[:, pivot] -= _times(own, factor, np.matmul)
            height = np.diff(panels.starts[panels.owners[column] :][:2])
            later = np.arange(1, panels.firsts[panels.owners[column] + 1] - column)
            jets[:, pivot + later * height] = jets[:, pivot + later]


@value_record
class Substitute(_OnPanels):
    """Takes a factor, and right-hand sides along the last axis, in the order of elimination."""

    operands = FLOATS, FLOATS, INDICES

    def shapes(self, shapes: Shapes, factor: Variable, b: Variable, _: Variable) -> Shape:
        return (*shapes.broadcast(shapes.of(factor)[:-1], shapes.of(b)[:-1]), shapes.of(b)[-1])

    def axis_labels(self, node: Apply) -> Labels:
        return broadcasting(node, (1, 1))

    def compute(self, factor: np.ndarray, b: np.ndarray, table: np.ndarray) -> np.ndarray:
        x, columns = b * np.ones((*factor.shape[:-1], 1)), [*_columns(Panels.of(table))]
        for column, _, rows, below in columns:
            x[..., rows] -= factor[..., below] * x[..., column, None]
        for column, pivot, rows, below in reversed(columns):
            known = (factor[..., below] * x[..., rows]).sum(-1)
            x[..., column] = x[..., column] * factor[..., pivot] - known
        return x

    def lower(self, emit: Emitter, *inputs: Array) -> Array:
        arrays, shape = [with_rank(x, len(emit.shape)) for x in inputs], emit.shape
        outputs, size = [("float64", shape[-1:])], inputs[0].shape[-1]
        return emit.call(supernodal.substitute, shape[:-1], arrays, outputs, [size])[0]
