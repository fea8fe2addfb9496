"""Convolution, as one matrix product for each image and group."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from symgrad.core import sizes
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape, Size
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ir import expressions as ir
from symgrad.ir.accumulation import is_short, scatter_add
from symgrad.ir.arrays import Array, axes_of
from symgrad.ir.emitter import Emitter
from symgrad.ir.statements import as_accumulator, identity_of
from symgrad.ops.labels import Label, Labels
from symgrad.ops.operands import ARRAY, INTEGER, SAME_DTYPE_AND_RANK
from symgrad.ops.primitive import Primitive
from symgrad.ops.views import disconnected, lengths, reshaped
from symgrad.routines.products import matmul

IMAGES, FILTERS, MAPS = range(3)


@value_record
class Convolution(Primitive):
    """Images, filters and the maps that correlating them gives are three operands of one sum.

    The op takes two of them, the two pads, and the last two lengths of the `wanted` third, unless
    that is the maps. So it is also both of its own gradients.
    """

    wanted: int
    steps: tuple[int, int]
    dilations: tuple[int, int]
    groups: int
    differentiable_inputs = 2
    stored_name = "convolution"
    operands = ARRAY, SAME_DTYPE_AND_RANK, INTEGER, ...

    def __str__(self) -> str:
        return ("conv2d_transpose", "conv2d_filter_gradient", "conv2d")[self.wanted]

    def _three(self, first: Any, second: Any, third: Any) -> list[Any]:
        operands = [first, second]
        operands.insert(self.wanted, third)
        return operands

    def shapes(
        self, shapes: Shapes, first: Variable, second: Variable, *integers: Variable
    ) -> Shape:
        for pad in map(shapes.value, integers[:2]):
            shapes.require(sizes.less(-1, pad), "the padding cannot be negative, but is {}", pad)
        pads, given = shapes.lengths(integers[:2]), shapes.lengths(integers[2:])
        images, filters, maps = self._three(shapes.of(first), shapes.of(second), None)
        images = images or (maps[0], filters[1] * self.groups, *given)
        filters = filters or (maps[1], sizes.floor_divide(images[1], self.groups), *given)
        template = "the images have {} channels, but the filters take {} in each of {} groups"
        channels, taken = images[1], filters[1]
        shapes.same(channels, taken * self.groups, template, channels, taken, self.groups)
        even = sizes.equal(sizes.remainder(filters[0], self.groups), 0)
        shapes.require(even, "{} filters cannot be split into {} groups", filters[0], self.groups)
        counts = []
        for side, pad in enumerate(pads):
            size, total = filters[2 + side], images[2 + side] + 2 * pad
            slack = total - (size - 1) * self.dilations[side] - 1
            template = "a filter {} does not fit images {} with padding {} and dilation {}"
            details = filters[2:], images[2:], pads, self.dilations
            shapes.require(sizes.less(-1, slack) * sizes.less(0, size), template, *details)
            counts.append(sizes.floor_divide(sizes.maximum(slack, 0), self.steps[side]) + 1)
        result = (images[0], filters[0], *counts)
        for pair in zip(maps or (), result, strict=False):
            shapes.same(*pair, "the maps have shape {}, but these images give {}", maps, result)
        if self.steps == (1, 1):
            shapes.suppose(_wastes_little(images[3] + 2 * pads[1], counts[1]), 1)
        if self.wanted == IMAGES and first.dtype == "float32":
            shapes.suppose(is_short(sizes.product(filters[2:])), 1)
        return (images, filters, result)[self.wanted]

    def compute(self, first: np.ndarray, second: np.ndarray, *integers: np.ndarray) -> np.ndarray:
        (top, left), given = map(int, integers[:2]), [*map(int, integers[2:])]
        first, second = as_accumulator(first), as_accumulator(second)
        images, filters, maps = self._three(first, second, None)
        if images is None:
            images = np.zeros((len(maps), filters.shape[1] * self.groups, *given), first.dtype)
        if filters is None:
            filters = np.zeros((maps.shape[1], images.shape[1] // self.groups, *given), first.dtype)
        padded = np.pad(images, [(0, 0), (0, 0), (top, top), (left, left)])
        if maps is None:
            sides = zip(
                padded.shape[2:], filters.shape[2:], self.dilations, self.steps, strict=True
            )
            counts = [
                (total - (size - 1) * gap - 1) // step + 1 for total, size, gap, step in sides
            ]
            maps = np.zeros((len(images), len(filters), *counts), first.dtype)
        for group, *tap in itertools.product(range(self.groups), *map(range, filters.shape[2:])):
            sides = zip(tap, self.dilations, self.steps, maps.shape[2:], strict=True)
            rows, columns = [
                slice(at * gap, at * gap + count * step, step) for at, gap, step, count in sides
            ]
            x = np.split(padded, self.groups, 1)[group][..., rows, columns]
            w = np.split(filters, self.groups)[group][..., tap[0], tap[1]]
            y = np.split(maps, self.groups, 1)[group]
            target, *operands = [(x, w, y), (w, x, y), (y, x, w)][self.wanted]
            subscripts = ("fc,bfyx->bcyx", "bcyx,bfyx->fc", "bcyx,fc->bfyx")[self.wanted]
            target += np.einsum(subscripts, *operands, optimize=True)
        cropped = padded[:, :, top : top + images.shape[2], left : left + images.shape[3]]
        return (cropped, filters, maps)[self.wanted]

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        operands, terms = self._three(inputs[0], inputs[1], output_grads[0]), []
        for role, operand in enumerate(operands):
            if role != self.wanted:
                given = [] if role == MAPS else lengths(operand)[2:]
                others = operands[:role] + operands[role + 1 :]
                terms.append(replace(self, wanted=role)(*others, *inputs[2:4], *given))
        return [*terms, *disconnected(inputs[2:])]

    def accepts(self, first: Variable, second: Variable, *integers: Variable) -> bool:
        is_valid = self.wanted <= MAPS and min(*self.steps, *self.dilations, self.groups) > 0
        return is_valid and (first.ndim, len(integers)) == (4, 2 if self.wanted == MAPS else 4)

    def axis_labels(self, node: Apply) -> Labels:
        by_image: list[Label] = ["image", None, None, None]
        operands: list[Sequence[Label]] = [by_image, [None] * 4, by_image]
        result = operands.pop(self.wanted)
        return Labels(operands, [result], "add")

    def lower(self, emit: Emitter, first: Array, second: Array, *_: Array) -> Array:
        unknown = Array(emit.shape, identity_of("add", emit.dtype))
        images, filters, maps = self._three(first, second, unknown)
        layout = _Layout(self, emit, images.shape, filters.shape, maps.shape)
        if self.wanted == MAPS:
            return layout.maps_of(layout.product(layout.rows(filters), layout.columns(images)))
        if self.wanted == IMAGES:
            columns = layout.product(layout.rows(filters).swapped(), layout.lines(maps))
            return layout.images_of(columns)
        each = layout.product(layout.lines(maps), layout.columns(images).swapped())
        return reshaped(emit, emit.reduce("add", each, each.shape[1:]), emit.shape)


def _wastes_little(width: Size, count: Size) -> Size:
    return sizes.at_most(width, 2 * count)


class _Layout:
    """Each operand as a matrix for each image and group. A column holds what one window sees.

    With steps of 1 the windows also run across the ends of rows, which makes each row of that
    matrix contiguous in the image. The surplus columns are dropped, or meet zeros. Fusion keeps
    the matrices of one image at a time, so the workspace does not grow with the batch.
    """

    def __init__(
        self, op: Convolution, emit: Emitter, images: Shape, filters: Shape, maps: Shape
    ) -> None:
        self.op, self.emit, self.images, self.maps = op, emit, images, maps
        self.pads = [sizes.maximum(emit.value(index), 0) for index in (2, 3)]
        self.padded = (*images[:2], images[2] + 2 * self.pads[0], images[3] + 2 * self.pads[1])
        self.batch, self.taps = (images[0], op.groups), filters[1:]
        self.outputs = sizes.floor_divide(filters[0], op.groups)
        is_cheap = emit.simplest(_wastes_little(self.padded[3], maps[3])) == 1
        self.is_wide = op.steps == (1, 1) and is_cheap
        self.width = self.padded[3] if self.is_wide else maps[3]
        self.grid = ((maps[2] - 1) * self.width + maps[3],) if self.is_wide else maps[2:]

    def product(self, left: Array, right: Array) -> Array:
        return self.emit.product(matmul, left, right, self.batch)

    def rows(self, filters: Array) -> Array:
        shape = 1, self.op.groups, self.outputs, sizes.product(self.taps)
        return reshaped(self.emit, filters, shape)

    def _patches(self) -> tuple[Shape, Shape, Shape]:
        """The shapes of the patches and of the padded images, flattened, and the map between."""
        shape = (*self.batch, *self.taps, *self.grid)
        image, group, channel, down, across, *index = axes_of(shape)
        (gap_down, gap_across), (step_down, step_across) = self.op.dilations, self.op.steps
        width = self.padded[3]
        start = index[0] if self.is_wide else index[0] * step_down * width + index[1] * step_across
        offset = start + down * gap_down * width + across * gap_across
        indices = image, group * self.taps[0] + channel, offset
        return shape, (*self.images[:2], self.padded[2] * width), indices

    def _framed(self, array: Array, shape: Shape, pads: Sequence[Size]) -> Array:
        """The array, moved by the pads, among zeros. It is never shared with another op's copy."""
        if shape == array.shape and array.buffer:
            return array
        *outer, row, column = axes_of(shape)
        inside: Size = 1
        sides = zip((row, column), pads, array.shape[2:], shape[2:], strict=True)
        for index, pad, total, frame in sides:
            inside *= 1 if total == frame else ir.within(index, pad, pad + total)
        item = ir.masked(array.at(*outer, row - pads[0], column - pads[1]), inside)
        element = ir.where(ir.holds(inside), item, ir.literal(0, array.dtype))
        return self.emit.copy(Array(shape, element))

    def columns(self, images: Array) -> Array:
        shape, flat, indices = self._patches()
        planes = reshaped(self.emit, self._framed(images, self.padded, self.pads), flat)
        patches = self.emit.copy(Array(shape, planes.at(*indices)))
        matrix = sizes.product(self.taps), sizes.product(self.grid)
        return reshaped(self.emit, patches, (*self.batch, *matrix))

    def images_of(self, columns: Array) -> Array:
        shape, flat, indices = self._patches()
        zeros = Array(flat, identity_of("add", columns.dtype))
        patches = reshaped(self.emit, columns, shape)
        planes = scatter_add(self.emit, zeros, indices, patches, sizes.product(self.taps[1:]))
        *outer, row, column = axes_of(self.images)
        padded = reshaped(self.emit, planes, self.padded)
        return Array(self.images, padded.at(*outer, row + self.pads[0], column + self.pads[1]))

    def lines(self, maps: Array) -> Array:
        framed = self._framed(maps, (*self.maps[:3], self.width), (0, 0))
        whole = reshaped(self.emit, framed, (*self.batch, self.outputs, self.maps[2] * self.width))
        return Array((*whole.shape[:3], sizes.product(self.grid)), whole.element)

    def maps_of(self, lines: Array) -> Array:
        flat = reshaped(self.emit, lines, (*self.maps[:2], sizes.product(self.grid)))
        image, output, row, column = axes_of(self.maps)
        return Array(self.maps, flat.at(image, output, row * self.width + column))
