"""Sparse Jacobians and Hessians: a pattern from the graph, a colouring, and a batch of sweeps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symgrad.autodiff.forward import pushed_forward
from symgrad.autodiff.gradients import grad, gradients_for, nulls_surfaced
from symgrad.autodiff.masks import Masks
from symgrad.autodiff.results import Variables, finished, variables_of
from symgrad.autodiff.reverse import downstream
from symgrad.autodiff.terms import Missing, in_gradient, zeros_for
from symgrad.core.critical_sections import imported
from symgrad.core.errors import DisconnectedInputError
from symgrad.core.gc_pause import with_gc_paused
from symgrad.core.nulls import gradient_dtype, refuse_nulls
from symgrad.core.traversal import graph_inputs
from symgrad.core.variable import Constant, Variable, toposort
from symgrad.loops.vectorization import batched
from symgrad.ops.arithmetic import equal, identity
from symgrad.ops.elementwise import cast, common_dtype
from symgrad.ops.slicing import Concatenate, picked
from symgrad.ops.views import Reshape, spread
from symgrad.sparse import colouring
from symgrad.sparse.knowledge import Knowledge
from symgrad.sparse.matrix import SparseMatrix, declared_shape
from symgrad.sparse.pattern import Pattern, pattern_of
from symgrad.transforms.jacobians import direction_for, modes_agree

_Shapes = list[tuple[int, ...]]


class _Sweep(NamedTuple):
    """A linear map from the directions to the results."""

    directions: list[Variable]
    results: list[Variable]
    shapes: _Shapes  # Of the results.

    def pattern(self) -> Pattern:
        sizes = [*map(math.prod, self.shapes)]
        marks = imported("symgrad.sparse.dependence").dependence(
            self.results, self.directions, sizes
        )
        return pattern_of(marks.shape, *marks.nonzero())[0]

    def entries(
        self, colours: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> list[tuple[np.ndarray, Variable]]:
        """From each result: which of the entries it holds, and their values."""
        count, seeds, first = int(colours.max(initial=-1)) + 1, {}, 0
        for x in self.directions:
            shape = declared_shape(x, "a sweep")
            own, first = (
                colours[first:][: math.prod(shape)].reshape(shape),
                first + math.prod(shape),
            )
            seeds[x] = cast(equal(own, np.arange(count).reshape(count, *[1] * x.ndim)), x.dtype)
        size, found, first = Constant.of(count), [], 0
        for pair, shape in zip(batched(self.results, seeds, size), self.shapes, strict=True):
            items = math.prod(shape)
            if len(held := np.flatnonzero((rows >= first) & (rows < first + items))):
                flat = Reshape()(spread(*pair, size), count * items)
                found.append(
                    (held, picked(flat, colours[columns[held]] * items + rows[held] - first))
                )
            first += items
        return found


def _shape(x: Variable, subject: str) -> tuple[int, ...]:
    """The error names an input that the shape could have come from."""
    if (shape := Knowledge().shape(x)) is not None:
        return shape
    return declared_shape(next((y for y in graph_inputs([x]) if None in y.type.shape), x), subject)


def _directions(models: Sequence[Variable], shapes: _Shapes, masks: Masks) -> list[Variable]:
    return [direction_for(x, masks, shape) for x, shape in zip(models, shapes, strict=True)]


def _forward(ys: list[Variable], xs: list[Variable], of_ys: _Shapes, of_xs: _Shapes) -> _Sweep:
    directions = _directions(xs, of_xs, masks := Masks())
    found, form = pushed_forward(ys, list(zip(xs, directions, strict=True)), masks)
    tangents: list[Variable | None] = []
    for y, term in zip(ys, nulls_surfaced(found), strict=True):
        refuse_nulls([term.as_variable(y, is_forward=True)] if isinstance(term, Missing) else [])
        tangents.append(term if isinstance(term, Variable) else zeros_for(y))
    return _Sweep(
        directions, [x for x in finished(tangents, form, directions) if x is not None], of_ys
    )


def _reverse(ys: list[Variable], xs: list[Variable], of_ys: _Shapes, of_xs: _Shapes) -> _Sweep:
    directions = _directions(ys, of_ys, masks := Masks())
    found = gradients_for(list(zip(ys, directions, strict=True)), xs, None, "ignore", masks=masks)
    return _Sweep(directions, [x for x in found if x is not None], of_xs)


def _matrix(
    pattern: Pattern, parts: list[tuple[np.ndarray, Variable]], sweep: _Sweep, wrt: list[Variable]
) -> SparseMatrix:
    dtype = common_dtype([*map(gradient_dtype, wrt)])
    values = (
        Concatenate(0)(np.zeros(0, dtype), *(x for _, x in parts))
        if len(parts) != 1
        else parts[0][1]
    )
    order = np.concatenate([np.zeros(0, int), *(held for held, _ in parts)])
    values = values[np.argsort(order)] if (np.diff(order) < 0).any() else values
    values = identity(cast(values, dtype))
    values.recalled = sweep.results[0].recalled - {*sweep.directions}
    return SparseMatrix(pattern, values)


def _listed(container: Variables, name: str, subject: str) -> tuple[list[Variable], _Shapes]:
    if not (variables := variables_of(container, name)):
        raise ValueError(f"{subject} needs at least one variable in {name}")
    refuse_nulls(variables)
    return variables, [_shape(x, subject) for x in variables]


@with_gc_paused
def sparse_jacobian(expression: Variables, wrt: Variables) -> SparseMatrix:
    """The matrix with a row for each item of the expression, and a column for each item of `wrt`.

    Items are counted in C order, and through the variables of a container one after another.
    """
    xs, of_xs = _listed(wrt, "wrt", "sparse_jacobian")
    ys, of_ys = _listed(expression, "the expression", "sparse_jacobian")
    if downstream(toposort(ys), xs).isdisjoint(ys):
        raise DisconnectedInputError(f"the expression does not depend on {', '.join(map(str, xs))}")
    with in_gradient(ys[0].source):
        forward = _forward(ys, xs, of_ys, of_xs) if modes_agree(xs, ys) else None
        sweep = forward or _reverse(ys, xs, of_ys, of_xs)
        pattern = sweep.pattern()
        if not forward:
            pattern, _ = pattern_of(pattern.shape[::-1], pattern.columns, pattern.rows)
        is_dense = colouring.by_reverse_mode(pattern) if forward else np.ones(len(pattern), bool)
        parts = []
        for is_reverse in {*is_dense[is_dense][:1], *is_dense[~is_dense][:1]}:
            chosen, way = np.flatnonzero(is_dense == is_reverse), -1 if is_reverse else 1
            rows, columns = (pattern.rows[chosen], pattern.columns[chosen])[::way]
            own = _reverse(ys, xs, of_ys, of_xs) if is_reverse and forward else sweep
            colours = colouring.colours(rows, columns, *pattern.shape[::way])
            parts += [(chosen[held], x) for held, x in own.entries(colours, rows, columns)]
        return _matrix(pattern, parts, sweep, xs)


@with_gc_paused
def sparse_hessian(cost: Variable, wrt: Variables) -> SparseMatrix:
    """The symmetric matrix of a scalar's second derivatives, for the items of `wrt` in C order.

    The variables of a container lie one after another, with the blocks between them.
    """
    xs, shapes = _listed(wrt, "wrt", "sparse_hessian")
    slopes = grad(cost, xs)
    with in_gradient(cost.source):
        sweep = (_forward if modes_agree(xs, slopes) else _reverse)(slopes, xs, shapes, shapes)
        half = sweep.pattern()
        both = np.r_[half.rows, half.columns], np.r_[half.columns, half.rows]
        pattern, _ = pattern_of(half.shape, *both)
        return _matrix(pattern, sweep.entries(*colouring.symmetric_colours(pattern)), sweep, xs)
