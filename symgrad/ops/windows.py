"""Windows that slide over the last two axes, which pooling and patches are made of."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, Literal, SupportsInt, TypeAlias, TypeVar, get_args

import numpy as np

from symgrad.core import sizes
from symgrad.core.nulls import grad_undefined
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape, Size
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ir import expressions as ir
from symgrad.ir.accumulation import is_short, scatter_add
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ir.statements import as_accumulator, identity_of
from symgrad.ops.arithmetic import maximum
from symgrad.ops.elementwise import applied
from symgrad.ops.labels import Labels, mapping, unlabelled
from symgrad.ops.links import Items, Links, moved
from symgrad.ops.operands import ARRAY, INTEGER
from symgrad.ops.primitive import BatchResult, Primitive
from symgrad.ops.views import BroadcastTo, Reshape, disconnected, lengths, merge_axes, reshaped

Edge: TypeAlias = Literal["zero", "lowest", "cyclic", "none"]
PatchMode: TypeAlias = Literal["valid", "ignore_borders", "half", "full", "wrap_centered"]
_Item = TypeVar("_Item")


def _pairs(items: Sequence[_Item]) -> list[tuple[_Item, _Item]]:
    return list(zip(items[::2], items[1::2], strict=True))


def _reach(count: Size, step: Size, size: Size) -> Size:
    """How many items the windows of one axis span."""
    return sizes.maximum((count - 1) * step + size, 0) * sizes.less(0, count)


@value_record
class _Sliding(Primitive):
    """`edge` is what lies outside the array, and is "none" if no window reaches there."""

    edge: Edge
    differentiable_inputs = 1

    def _require_fit(self, shapes: Shapes, *pairs: Sequence[Size]) -> None:
        for total, count, size, step, pad in zip(*pairs, strict=True):
            if self.edge == "none":
                fits = sizes.equal(pad, 0) * sizes.at_most(_reach(count, step, size), total)
            else:
                fits = sizes.at_most(count, count * total) if self.edge == "cyclic" else 1
            template = "windows of length {} and step {} do not fit an axis of length {}"
            is_valid = fits * sizes.less(0, step) * sizes.less(-1, pad)
            shapes.require(is_valid, template, size, step, total)

    def _numpy_indices(self, *pairs: Sequence[int]) -> tuple[Any, ...]:
        """The index of the windows' items. All that is outside is one past the end."""
        indices = []
        for total, count, size, step, pad in zip(*pairs, strict=True):
            index = np.arange(count)[:, None] * step + np.arange(size) - pad
            inside = (index >= 0) & (index < total)
            index = index % total if self.edge == "cyclic" else np.where(inside, index, total)
            indices.append(index)
        return ..., indices[0][:, None, :, None], indices[1][None, :, None, :]


@value_record
class Windows(_Sliding):
    """Takes x, then pairs of counts, sizes, steps and pads.

    Item [y, x, i, j] is x's at [y * step + i - pad, x * step + j - pad].
    """

    is_view = selects = True
    stored_name = "windows"
    links = moved
    operands = ARRAY, *[INTEGER] * 8
    passes_items = "counted"

    def shapes(self, shapes: Shapes, x: Variable, *integers: Variable) -> Shape:
        counts, window = _pairs(shapes.lengths(integers[:4]))
        steps, pads = _pairs([shapes.value(item) for item in integers[4:]])
        self._require_fit(shapes, shapes.of(x)[-2:], counts, window, steps, pads)
        return (*shapes.of(x)[:-2], *counts, *window)

    def _outside(self, dtype: str) -> ir.Literal:
        return identity_of("maximum" if self.edge == "lowest" else "add", dtype)

    def compute(self, x: np.ndarray, *integers: SupportsInt) -> np.ndarray:
        widths = [(0, 0)] * (x.ndim - 2) + [(0, 1)] * 2
        padded = np.pad(x, widths, constant_values=self._outside(x.dtype.name).value)
        return padded[self._numpy_indices(x.shape[-2:], *_pairs([*map(int, integers)]))]

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        x, *integers = inputs
        adjoint = Overlay("zero" if self.edge == "lowest" else self.edge)
        return [adjoint(output_grads[0], *lengths(x)[-2:], *integers[4:]), *disconnected(integers)]

    def accepts(self, x: Variable, *_: Variable) -> bool:
        return x.ndim >= 2

    def axis_labels(self, node: Apply) -> Labels:
        return mapping(node, count=1, core_rank=2)

    def lower(self, emit: Emitter, x: Array, *_: Array) -> Array:
        return self.view(x, emit.shape, *_pairs([emit.value(index) for index in range(5, 9)]))

    def view(self, x: Array, shape: Shape, steps: Shape, pads: Shape) -> Array:
        axes, indices = axes_of(shape), []
        inside: Size = 1
        for side, total in enumerate(x.shape[-2:]):
            index = axes[side - 4] * steps[side] + axes[side - 2] - pads[side]
            indices.append(sizes.remainder(index, total) if self.edge == "cyclic" else index)
            if self.edge in ("zero", "lowest"):
                inside *= ir.within(index, 0, total)
        item = ir.masked(x.at(*axes[:-4], *indices), inside)
        return Array(shape, ir.where(ir.holds(inside), item, self._outside(x.dtype)))


def real_items(x: Variable) -> Variable | None:
    """If x holds windows that are padded for a maximum, the mask of their items in the image."""
    node = applied(x, Windows)
    if not node or node.op != Windows("lowest"):
        return None
    image, *integers = node.inputs
    return Windows("zero")(BroadcastTo()(np.True_, *lengths(image)[-2:]), *integers)


@value_record
class Overlay(_Sliding):
    """Adds each window in where `Windows` reads it. Takes them, then lengths, steps and pads."""

    stored_name = "overlay"
    operands = ARRAY, *[INTEGER] * 6
    passes_items = "counted"

    def shapes(self, shapes: Shapes, windows: Variable, *integers: Variable) -> Shape:
        totals, shape = shapes.lengths(integers[:2]), shapes.of(windows)
        steps, pads = _pairs([shapes.value(item) for item in integers[2:]])
        self._require_fit(shapes, totals, *_pairs(shape[-4:]), steps, pads)
        if windows.dtype == "float32":
            shapes.suppose(is_short(self._overlaps(shape, totals, steps)), 1)
        return (*shape[:-4], *totals)

    def _overlaps(self, shape: Shape, totals: Sequence[Size], steps: Sequence[Size]) -> Size:
        """A bound on how many items of the windows fall on one item of the result."""
        overlaps: Size = 1
        for count, size, total, step in zip(*_pairs(shape[-4:]), totals, steps, strict=True):
            overlaps *= sizes.ceiling_divide(size, step)
            if self.edge == "cyclic":
                overlaps *= sizes.ceiling_divide(_reach(count, step, size), total)
        return overlaps

    def compute(self, windows: np.ndarray, *integers: np.ndarray) -> np.ndarray:
        totals, steps, pads = _pairs([*map(int, integers)])
        windows = as_accumulator(windows)
        result = np.zeros((*windows.shape[:-4], totals[0] + 1, totals[1] + 1), windows.dtype)
        indices = self._numpy_indices(totals, *_pairs(windows.shape[-4:]), steps, pads)
        np.add.at(result, indices, windows)
        return result[..., :-1, :-1]

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        windows, *integers = inputs
        taken = Windows(self.edge)(output_grads[0], *lengths(windows)[-4:], *integers[2:])
        return [taken, *disconnected(integers)]

    def links(self, items: Items) -> Links:
        windows, *integers = items.operands
        return [
            (Windows(self.edge).compute(items.result, *windows.shape[-4:], *integers[2:]), windows)
        ]

    def accepts(self, x: Variable, *_: Variable) -> bool:
        return x.ndim >= 4

    def axis_labels(self, node: Apply) -> Labels:
        return mapping(node, count=1, core_rank=4)

    def lower(self, emit: Emitter, windows: Array, *_: Array) -> Array:
        batch, (counts, window) = windows.shape[:-4], _pairs(windows.shape[-4:])
        is_narrow = isinstance(window[1], int) and window[1] <= emit.thresholds.narrow_row
        order = (0, 2, 3, 1) if is_narrow else (0, 2, 1, 3)
        shape = (*batch, *(windows.shape[axis - 4] for axis in order))
        leading = axes_of(shape)[:-4]
        own = [axes_of(shape)[order.index(axis) - 4] for axis in range(4)]
        indices, totals, shifts = [], [], []
        for side, total in enumerate(emit.shape[-2:]):
            step, pad = emit.value(3 + side), emit.value(5 + side)
            index = own[side] * step + own[side + 2]
            indices.append(sizes.remainder(index - pad, total) if self.edge == "cyclic" else index)
            shifts.append(pad if self.edge == "zero" else 0)
            reach = _reach(counts[side], step, window[side])
            totals.append(sizes.maximum(total + pad, reach) if self.edge == "zero" else total)
        zeros = Array((*batch, *totals), identity_of("add", windows.dtype))
        values = Array(shape, windows.at(*leading, *own))
        terms = self._overlaps(windows.shape, emit.shape[-2:], (emit.value(3), emit.value(4)))
        padded = scatter_add(emit, zeros, (*leading, *indices), values, terms)
        *outer, row, column = axes_of(emit.shape)
        return Array(emit.shape, padded.at(*outer, row + shifts[0], column + shifts[1]))


PATCH_MODES = get_args(PatchMode)


@value_record
class Images2Neibs(Primitive):
    """Takes images, then a pair of patch lengths and a pair of steps."""

    mode: PatchMode
    selects = True
    stored_name = "images2neibs"
    links = moved
    operands = ARRAY, *[INTEGER] * 4
    axis_labels = unlabelled

    @property
    def _edge(self) -> Edge:
        edges: dict[str, Edge] = {"half": "zero", "full": "zero", "wrap_centered": "cyclic"}
        return edges.get(self.mode, "none")

    def _pads_and_counts(self, shape: Any, window: Any, steps: Any, divide: Any) -> list[Any]:
        """For numbers, sizes or variables, by the matching division. A count may be negative."""
        sides = []
        for total, size, step in zip(shape[2:], window, steps, strict=True):
            pad = (
                0 if self._edge == "none" else size - 1 if self.mode == "full" else divide(size, 2)
            )
            slack = total - 1 if self._edge == "cyclic" else total + 2 * pad - size
            sides.append((pad, divide(slack, step) + 1))
        return list(zip(*sides, strict=True))

    def shapes(self, shapes: Shapes, x: Variable, *integers: Variable) -> Shape:
        images, channels, *totals = shapes.of(x)
        window, steps = _pairs([shapes.value(item) for item in integers])
        rows = images * channels
        placing = self._pads_and_counts(shapes.of(x), window, steps, sizes.floor_divide)
        for total, size, step, pad, count in zip(totals, window, steps, *placing, strict=True):
            positive = sizes.less(0, size) * sizes.less(0, step)
            shapes.require(positive, "the shape {} and step {} must be positive", window, steps)
            details = window, steps, tuple(totals)
            if self.mode == "wrap_centered":
                fits = sizes.remainder(size, 2) * sizes.at_most(size, total)
                template = "patches {} with step {} must be odd, and no larger than the image, {}"
                shapes.require(fits, template, *details, error=TypeError)
            elif self.mode != "ignore_borders":
                exact = sizes.equal(sizes.remainder(total + 2 * pad - size, step), 0)
                template = 'patches {} with step {} do not tile an image {}; see "ignore_borders"'
                shapes.require(exact * sizes.less(0, count), template, *details, error=TypeError)
            rows *= sizes.maximum(count, 0)
        return rows, sizes.product(sizes.maximum(size, 0) for size in window)

    def compute(self, x: np.ndarray, *integers: np.ndarray) -> np.ndarray:
        window, steps = _pairs([*map(int, integers)])
        pads, counts = self._pads_and_counts(x.shape, window, steps, operator.floordiv)
        patches = Windows(self._edge).compute(x, *np.maximum(counts, 0), *window, *steps, *pads)
        return patches.reshape(-1, window[0] * window[1])

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        shape, (window, steps) = lengths(inputs[0]), _pairs(inputs[1:])
        pads, counts = self._pads_and_counts(shape, window, steps, operator.floordiv)
        patches = Reshape()(output_grads[0], *shape[:2], *(maximum(n, 0) for n in counts), *window)
        reason = "a patch's shape and step are whole numbers, which cannot change by a small amount"
        undefined = [grad_undefined(self, *pair, reason) for pair in enumerate(inputs)]
        return [Overlay(self._edge)(patches, *shape[2:], *steps, *pads), *undefined[1:]]

    def accepts(self, x: Variable, *_: Variable) -> bool:
        return x.ndim == 4

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        if any(flags[1:]):
            return None
        x, *integers = inputs
        of_one_row = self(BroadcastTo()(0, *lengths(x)[1:]), *integers)
        return Reshape()(self(merge_axes(x, 0), *integers), size, *lengths(of_one_row))

    def lower(self, emit: Emitter, x: Array, *_: Array) -> Array:
        window, steps = _pairs([emit.value(index) for index in range(1, 5)])
        pads, counts = self._pads_and_counts(x.shape, window, steps, sizes.floor_divide)
        shape = (*x.shape[:2], *(sizes.maximum(count, 0) for count in (*counts, *window)))
        return reshaped(emit, Windows(self._edge).view(x, shape, steps, pads), emit.shape)
