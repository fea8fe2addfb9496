"""Products with chosen blocks of a grid of matrices. The blocks are read where they lie."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from symgrad.core import sizes
from symgrad.core.nulls import grad_undefined
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape, Size
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ir import expressions as ir
from symgrad.ir.accumulation import scatter_add_rows
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ir.statements import as_accumulator
from symgrad.ops.arguments import check_array
from symgrad.ops.elementwise import cast, common_dtype
from symgrad.ops.gathering import Scatter, check_constant_index, checked_index, numpy_key
from symgrad.ops.labels import Labels
from symgrad.ops.operands import ARRAY, INDICES
from symgrad.ops.primitive import Primitive, always
from symgrad.ops.views import filled_like, reshaped, shuffle


class _OnBlocks(Primitive):
    """`parameters` gives each input's name and axes. Axes of one name must have one length."""

    parameters: ClassVar[dict[str, str]]
    checks_data = always

    def dtypes(self, *inputs: Variable) -> str:
        numbers = []
        for x, (name, axes) in zip(inputs, self.parameters.items(), strict=True):
            check_array(x, f"{self}'s {name}", axes, of_integers=name.endswith("Idx"))
            numbers += [] if name.endswith("Idx") else [x.dtype]
        return common_dtype(numbers)

    def shapes(self, shapes: Shapes, *inputs: Variable) -> Shape:
        lengths: dict[str, Size] = {}
        owners: dict[str, str] = {}
        for x, (name, axes) in zip(inputs, self.parameters.items(), strict=True):
            for axis, length in zip(axes.split(", "), shapes.of(x), strict=True):
                template = f"{axis} is {{}} in {owners.setdefault(axis, name)}, but {{}} in {name}"
                lengths[axis] = shapes.same(lengths.get(axis, length), length, template)
        for side, (index, name) in enumerate(self._indices()):
            # inputIdx chooses among iBlocks, xIdx among xBlocks, and so on.
            check_constant_index(shapes, inputs[index], side, lengths[f"{name[0]}Blocks"])
        axes = self.parameters.get("o", "B, oWin, oSize")
        return tuple(lengths[axis] for axis in axes.split(", "))

    def _indices(self) -> list[tuple[int, str]]:
        return [pair for pair in enumerate(self.parameters) if pair[1].endswith("Idx")]

    def _undefined(self, inputs: list[Variable]) -> list[Variable]:
        reason = "it chooses blocks, and there is no block between two neighbours"
        return [grad_undefined(self, index, inputs[index], reason) for index, _ in self._indices()]

    def axis_labels(self, node: Apply) -> Labels:
        inputs = [
            [name if name == "B" else None for name in names.split(", ")]
            for names in self.parameters.values()
        ]
        return Labels(inputs, [["B", None, None]])


def _pairs(grid: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> Iterator[tuple]:
    """Each example, two positions in its windows, and a view of the block that they choose."""
    numpy_key(0, grid.shape, [rows, columns])
    for b, i, j in np.ndindex(*rows.shape, columns.shape[1]):
        yield b, i, j, grid[rows[b, i], columns[b, j]]


def _loops(emit: Emitter, grid: Array, rows: Array, columns: Array) -> tuple[Shape, Shape]:
    """Extents by example, column window, row window and a block's two axes; the grid's item."""
    extents = (*columns.shape, rows.shape[1], *grid.shape[2:])
    b, j, i, *inside = axes_of(extents)
    row = checked_index(emit, rows, grid.shape[0], 0, trusted=False).at(b, i)
    column = checked_index(emit, columns, grid.shape[1], 1, trusted=False).at(b, j)
    return extents, (ir.as_index(row), ir.as_index(column), *inside)


def _times(
    h: Variable, grid: Variable, rows: Variable, columns: Variable, like: Variable
) -> Variable:
    return SparseBlockGemv()(filled_like(0, like, h.dtype), grid, h, rows, columns)


def _transposed(grid: Variable) -> Variable:
    return shuffle(grid, (1, 0, 3, 2))


def _product_terms(
    g: Variable, grid: Variable, h: Variable, rows: Variable, columns: Variable
) -> list[Variable]:
    by_grid = SparseBlockOuter()(filled_like(0, grid, g.dtype), h, g, rows, columns)
    return [by_grid, _times(g, _transposed(grid), columns, rows, like=h)]


_PRODUCT = {"W": "iBlocks, oBlocks, iSize, oSize", "h": "B, iWin, iSize", "inputIdx": "B, iWin"}


@value_record
class SparseBlockGemv(_OnBlocks):
    parameters: ClassVar = {"o": "B, oWin, oSize", **_PRODUCT, "outputIdx": "B, oWin"}
    stored_name = "sparse_block_gemv"
    operands = ARRAY, ARRAY, ARRAY, INDICES, INDICES

    def compute(
        self, o: np.ndarray, grid: np.ndarray, h: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        result = as_accumulator(o.astype(np.result_type(o, grid, h)))
        for b, i, j, block in _pairs(grid, rows, columns):
            result[b, j] += h[b, i].astype(result.dtype) @ block
        return result

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        (g,) = output_grads
        return [g, *_product_terms(g, *inputs[1:]), *self._undefined(inputs)]

    def lower(
        self, emit: Emitter, o: Array, grid: Array, h: Array, rows: Array, columns: Array
    ) -> Array:
        o, grid, h = (array.astype(emit.dtype) for array in (o, grid, h))
        extents, item = _loops(emit, grid, rows, columns)
        b, _, i, k, _ = axes_of(extents)
        terms = Array(extents, ir.call("multiply", h.at(b, i, k), grid.at(*item)))
        sums = reshaped(emit, emit.reduce("add", terms, (*extents[:2], 1, 1, extents[4])), o.shape)
        return emit.store(Array(o.shape, ir.call("add", o.element, sums.element)))


@value_record
class SparseBlockOuter(_OnBlocks):
    parameters: ClassVar = {
        "o": "xBlocks, yBlocks, xSize, ySize",
        "x": "B, xWin, xSize",
        "y": "B, yWin, ySize",
        "xIdx": "B, xWin",
        "yIdx": "B, yWin",
    }
    stored_name = "sparse_block_outer"
    operands = ARRAY, ARRAY, ARRAY, INDICES, INDICES

    def compute(
        self, o: np.ndarray, x: np.ndarray, y: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        result = as_accumulator(o.astype(np.result_type(o, x, y)))
        for b, i, j, block in _pairs(result, rows, columns):
            block += np.outer(x[b, i].astype(result.dtype), y[b, j])
        return result

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        (_, x, y, rows, columns), (g,) = inputs, output_grads
        by_x = _times(cast(y, g.dtype), _transposed(g), columns, rows, like=x)
        by_y = _times(cast(x, g.dtype), g, rows, columns, like=y)
        return [g, by_x, by_y, *self._undefined(inputs)]

    def axis_labels(self, node: Apply) -> Labels:
        inputs = super().axis_labels(node).inputs
        return Labels(inputs, inputs[:1], "add", has_base=True)

    def lower(
        self, emit: Emitter, o: Array, x: Array, y: Array, rows: Array, columns: Array
    ) -> Array:
        o, x, y = (array.astype(emit.dtype) for array in (o, x, y))
        extents, item = _loops(emit, o, rows, columns)
        b, j, i, k, m = axes_of(extents)
        terms = Array(extents, ir.call("multiply", x.at(b, i, k), y.at(b, j, m)))
        pairs = sizes.product(extents[:3])
        return scatter_add_rows(emit, o, slice(0, 2), item, terms, pairs, outermost=1)


@value_record
class SparseBlockDot(_OnBlocks):
    parameters: ClassVar = {**_PRODUCT, "b": "oBlocks, oSize", "outputIdx": "B, oWin"}
    stored_name = "sparse_block_dot"
    operands = ARRAY, ARRAY, INDICES, ARRAY, INDICES

    def compute(
        self, grid: np.ndarray, h: np.ndarray, rows: np.ndarray, b: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        numpy_key(0, grid.shape, [rows, columns])
        return SparseBlockGemv().compute(b[columns], grid, h, rows, columns)

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        (grid, h, rows, b, columns), (g,) = inputs, output_grads
        by_b = Scatter(0, adds=True)(filled_like(0, b, g.dtype), g, columns)
        by_rows, by_columns = self._undefined(inputs)
        return [*_product_terms(g, grid, h, rows, columns), by_rows, by_b, by_columns]

    def lower(
        self, emit: Emitter, grid: Array, h: Array, rows: Array, b: Array, columns: Array
    ) -> Array:
        example, j, m = axes_of(emit.shape)
        column = checked_index(emit, columns, grid.shape[1], 1, trusted=False).at(example, j)
        o = Array(emit.shape, b.at(ir.as_index(column), m))
        return SparseBlockGemv().lower(emit, o, grid, h, rows, columns)
