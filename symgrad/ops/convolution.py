"""Convolution, and its two adjoints."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from symgrad.core import sizes
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ir.accumulation import is_short
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ir.expressions import Buffer
from symgrad.ir.routines import DeviceArray, LibraryCall
from symgrad.ir.statements import as_accumulator
from symgrad.ops.labels import Label, Labels
from symgrad.ops.links import MOST_LINKS, Items, Links
from symgrad.ops.operands import ARRAY, INTEGER, SAME_DTYPE_AND_RANK
from symgrad.ops.primitive import Primitive
from symgrad.ops.products import product_in_blocks
from symgrad.ops.views import disconnected, lengths
from symgrad.routines import convolution
from symgrad.routines._library import ArrayLibrary

IMAGES, FILTERS, MAPS = range(3)
_LONGEST_SUM = 4096  # The most terms that a library adds up in their own dtype.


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
        if self.wanted == IMAGES and first.dtype == "float32":
            shapes.suppose(is_short(sizes.product(filters[2:])), 1)
        return (images, filters, result)[self.wanted]

    def compute(self, first: np.ndarray, second: np.ndarray, *integers: np.ndarray) -> np.ndarray:
        return self._by_taps(
            np, as_accumulator(first), as_accumulator(second), [*map(int, integers)]
        )

    def _by_taps(
        self, xp: ModuleType, first: np.ndarray, second: np.ndarray, integers: Sequence[int]
    ) -> np.ndarray:
        """A matrix product for each tap, so nothing is larger than an operand. `xp` may be CuPy.

        CuPy copies a strided operand before it broadcasts it, so a filter is given no batch axis.
        """
        (top, left, *given), groups, dtype = integers, self.groups, first.dtype
        images, filters, maps = self._three(first, second, None)
        shape = (len(maps), filters.shape[1] * groups, *given) if images is None else images.shape
        padded = xp.zeros((*shape[:2], shape[2] + 2 * top, shape[3] + 2 * left), dtype)
        cropped = padded[:, :, top : top + shape[2], left : left + shape[3]]
        if images is not None:
            cropped[...] = images
        if filters is None:
            filters = xp.zeros((maps.shape[1], shape[1] // groups, *given), dtype)
        sides = zip(padded.shape[2:], filters.shape[2:], self.dilations, self.steps, strict=True)
        counts = [(total - (size - 1) * gap - 1) // step + 1 for total, size, gap, step in sides]
        if maps is None:
            maps = xp.zeros((shape[0], len(filters), *counts), dtype)
        batch, outputs, area = (shape[0], groups), len(filters) // groups, math.prod(counts)
        y = maps.reshape(*batch, outputs, area)
        for tap in itertools.product(*map(range, filters.shape[2:])):
            ends = zip(tap, self.dilations, self.steps, counts, strict=True)
            rows, columns = [
                slice(at * gap, at * gap + n * step, step) for at, gap, step, n in ends
            ]
            seen, own = padded[..., rows, columns], filters[..., tap[0], tap[1]]
            w = own.reshape(groups, outputs, filters.shape[1])
            if self.wanted == IMAGES:
                seen += xp.matmul(w.swapaxes(1, 2), y).reshape(seen.shape)
                continue
            x = seen.reshape(*batch, filters.shape[1], area)
            if self.wanted == MAPS:
                y += xp.matmul(w, x)
            else:
                lines, windows = (_by_group(item) for item in (y, x))
                total = product_in_blocks(xp, lines, windows.swapaxes(1, 2), _LONGEST_SUM)
                own[...] = total.reshape(own.shape)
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

    def links(self, items: Items) -> Links | None:
        """Images meet maps at each item of the filters that may be other than 0."""
        first, second, top, left, *_ = items.operands
        images, filters, maps = self._three(first, second, items.result)
        if self.wanted == FILTERS or filters.any() or maps.size * filters[0].size > MOST_LINKS:
            return None
        padded = np.pad(images, [(int(pad),) * 2 for pad in (0, 0, top, left)])
        output, channel, *taps = items.support(int(self.wanted == MAPS)).nonzero()
        channel = channel + output // (len(filters) // self.groups) * filters.shape[1]
        sides = zip(taps, self.dilations, self.steps, maps.shape[2:], strict=True)
        rows, columns = (at[:, None] * gap + np.arange(n) * step for at, gap, step, n in sides)
        pair = maps[:, output], padded[:, channel[:, None, None], rows[..., None], columns[:, None]]
        return [pair if self.wanted == MAPS else pair[::-1]]

    def library_call(self, node: Apply) -> LibraryCall:
        def call(
            library: ArrayLibrary, first: DeviceArray, second: DeviceArray, *integers: int
        ) -> list[DeviceArray]:
            filters = self._three(first, second, None)[FILTERS]
            if filters is not None and not is_short(math.prod(filters.shape[2:])):
                first, second = first.astype("float64"), second.astype("float64")
            return [self._by_taps(library.xp, first, second, integers)]

        return call

    def lower(self, emit: Emitter, first: Array, second: Array, *_: Array) -> Array:
        if self.wanted == IMAGES and emit.simplest(is_short(sizes.product(first.shape[2:]))) != 1:
            first, second = first.astype("float64"), second.astype("float64")
        return self._lowered(emit, first, second).astype(emit.dtype)

    def _lowered(self, emit: Emitter, first: Array, second: Array) -> Array:
        result = Array.of(Buffer(first.dtype, emit.shape))
        images, filters, maps = self._three(first, second, result)
        source, target = (maps, images) if self.wanted == IMAGES else (images, maps)
        channels = (sizes.floor_divide(x.shape[1], self.groups) for x in (source, target))
        sides = *source.shape[2:], *target.shape[2:], *filters.shape[2:]
        pads = (sizes.maximum(emit.value(index), 0) for index in (2, 3))
        counts = images.shape[0], self.groups, *channels
        shape = convolution.Geometry._make((*counts, *sides, *self.steps, *self.dilations, *pads))
        if self.wanted != FILTERS:
            jobs, *cuts = convolution.correlation_cuts(shape, self.wanted == IMAGES)
            integers = *shape, int(self.wanted == IMAGES), *cuts
            emit.call_in_jobs(convolution.correlate, jobs, [source, filters], [result], integers)
            return result
        (jobs, strips), size = convolution.gradient_cuts(shape), shape.filter_items
        later = Array.of(Buffer(emit.dtype, ((strips - 1) * size,)))
        routine = convolution.filter_gradient
        emit.call_in_jobs(routine, jobs, [images, maps], [result, later], [*shape, strips])
        if strips != 1:
            jobs = sizes.ceiling_divide(size, convolution.SLICE) * sizes.less(1, strips)
            emit.call_in_jobs(convolution.add_strips, jobs, [later], [result], [size, strips])
        return result


def _by_group(lines: np.ndarray) -> np.ndarray:
    """A matrix for each group, in which those of the images are side by side."""
    batch, groups, rows, area = lines.shape
    return lines.transpose(1, 2, 0, 3).reshape(groups, rows, batch * area)
