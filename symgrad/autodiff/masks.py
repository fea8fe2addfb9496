"""Tracks which items of a derivative a selection has left out.

Such an item is 0, and must stay 0 whatever it is multiplied by. An item that only happens to be 0
must not, or it would hide a NaN. So a derivative that has passed a selection has a *mask*: a bool
array, which broadcasts to it and is false where it was left out. A gradient rule is linear in its
cotangents, so the mask of a term follows from the nodes that the rule built.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symgrad.autodiff.terms import Term
from symgrad.core.traversal import connections
from symgrad.core.types import TensorType, is_differentiable
from symgrad.core.variable import Apply, Constant, Variable, toposort
from symgrad.loops.scan import Scan
from symgrad.ops import arithmetic
from symgrad.ops.arithmetic import divide, isnan, masked_multiply, multiply, selected, where
from symgrad.ops.convolution import FILTERS, IMAGES, MAPS, Convolution
from symgrad.ops.cumulative import Cumulative
from symgrad.ops.elementwise import Cast, Elementwise, applied, cast
from symgrad.ops.linalg.matrices import MatrixOp
from symgrad.ops.primitive import Primitive
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import Recurrence, Reduce, total
from symgrad.ops.views import DimShuffle, broadcast_like, fill_value, with_axes
from symgrad.ops.windows import Overlay

_QUOTIENTS = divide, arithmetic.divide_or_zero
_EXTREMES = arithmetic.maximum, arithmetic.minimum, arithmetic.clip, arithmetic.relu


class Mask(NamedTuple):
    """It `shields` if it comes from `where` or a branch, whose other side may well hold NaN."""

    live: Variable
    shields: bool = False


def filled(live: Variable | bool, model: Variable) -> Variable:
    """A mask in the whole shape of its derivative."""
    return broadcast_like(cast(_as_array(live), "bool"), model)


def _as_array(live: Variable | bool) -> Variable:
    """`compat` refuses Python's bools, which there come from comparing identities by mistake."""
    return Constant.of(np.bool_(live)) if isinstance(live, bool) else live


def _passing(step: Apply) -> str | None:
    return step.op.passes_items if isinstance(step.op, Primitive) else None


def _either(lives: Sequence[Variable]) -> Variable:
    return functools.reduce(operator.or_, dict.fromkeys(lives))


def _padded(live: Variable, rank: int) -> Variable:
    return with_axes(live, range(rank - live.ndim))


def _any(live: Variable, rank: int, axes: Sequence[int], keepdims: bool = False) -> Variable:
    return total(_padded(live, rank), [axis % rank for axis in axes], keepdims)


def _is_finite(x: Variable) -> bool:
    """Whether that is certain: it is such a number, or a count of true items."""
    if (number := fill_value(x)) is not None:
        return math.isfinite(number)
    summed = x.owner.inputs[0] if x.owner and isinstance(x.owner.op, Reduce) else x
    converted = applied(summed, Cast)
    return converted is not None and converted.inputs[0].dtype == "bool"


class Masks(dict[Variable, Mask]):
    """The masks of the derivatives in one sweep. One that is absent is true throughout."""

    def passed_on(self, old: Variable, new: Variable) -> Variable:
        """`new`, which has the items of `old` at the same indices."""
        if old in self:
            self[new] = self[old]
        return new

    def live(self, term: Term) -> Variable | bool:
        """Where a term is not left out. One that is no array is left out everywhere."""
        return isinstance(term, Variable) and (self[term].live if term in self else True)

    def joined(self, result: Variable, terms: Sequence[Variable]) -> None:
        """An item of a sum is live if it is in any term."""
        if all(term in self for term in terms):
            masks = [self[term] for term in terms]
            live = _either([mask.live for mask in masks])
            self[result] = Mask(live, any(mask.shields for mask in masks))

    def through(self, terms: Sequence[Term], seeds: Sequence[Variable], node: Apply) -> list[Term]:
        """What the node's rule gave for the seeds, made to keep the zeros of selections."""
        if self.keys().isdisjoint(seeds) and not getattr(node.op, "selects", False):
            return list(terms)
        copies = {seed: seed for seed in seeds}
        arrays = [x for x in terms if isinstance(x, Variable) and isinstance(x.type, TensorType)]
        for step in toposort(arrays, {*seeds, *node.inputs, *node.outputs}):
            indices = [index for index, x in enumerate(step.inputs) if x in copies]
            if indices and any(is_differentiable(y.dtype) for y in step.outputs):
                copy = step.with_inputs([copies.get(x, x) for x in step.inputs])
                results = self._step(copy, indices, node.op in (where, selected))
                copies.update(zip(step.outputs, results, strict=True))
        for x in arrays if isinstance(node.op, MatrixOp) else ():
            if (term := copies.get(x, x)) in self:  # The factors of an unread matrix may be NaN.
                copies[x] = self.passed_on(term, selected(term, self[term].live))
        return [copies.get(x, x) if isinstance(x, Variable) else x for x in terms]

    def let_nan_win(self, term: Variable, x: Variable, seed: Term, node: Apply) -> None:
        """A maximum takes a NaN, though no comparison in its rule says so."""
        op = node.op
        if term not in self or not (op.selects if isinstance(op, Reduce) else op in _EXTREMES):
            return
        wins = isnan(x)
        if isinstance(seed, Variable) and seed in self:
            live = self[seed].live
            wins &= op.restored(_padded(live, seed.ndim)) if isinstance(op, Reduce) else live
        self[term] = self[term]._replace(live=self[term].live | wins)

    def _step(self, step: Apply, indices: list[int], shields: bool) -> list[Variable]:
        """The step's outputs, with their masks noted. Its inputs at `indices` are derivatives."""
        op, out = step.op, step.outputs[0]
        given = [step.inputs[index] for index in indices]
        masks = [self[x] for x in given if x in self]
        shields = shields or any(mask.shields for mask in masks)
        if isinstance(op, Scan):
            return self._looped(step, op, indices, shields)
        if op is where or op is selected:
            live = self._chosen(step, indices)
        elif _passing(step) in ("moved", "counted"):
            live = self._moved(step, indices)
        elif len(masks) < len(given):
            live = None
        elif op is multiply or op is masked_multiply or (op in _QUOTIENTS and indices == [0]):
            out, live = self._scaled(step, indices[0]), masks[0].live
        elif isinstance(op, MatMul | Convolution) and len(indices) == 1:
            contracted = _matrix_product if isinstance(op, MatMul) else _convolution
            out, live = contracted(step, indices[0], masks[0])
        else:
            out, live = _mixed(step, given, masks)
        if live is None:
            return [out, *step.outputs[1:]]
        outputs = [out, *(selected(y, live) for y in step.outputs[1:])]
        self.update(dict.fromkeys(outputs, Mask(live, shields)))
        return outputs

    def _looped(self, step: Apply, op: Scan, indices: list[int], shields: bool) -> list[Variable]:
        """A loop in a rule leaves out the rows of a map, and otherwise everything or nothing."""
        given, outputs = [step.inputs[index] for index in indices], list(step.outputs)
        if not all(x in self for x in given):
            return outputs
        by_rows = not op.carries and all(op.inner_inputs[at - 1] in op.items for at in indices)
        lives = [total(filled(self[x].live, x), range(by_rows, x.ndim)) for x in given]
        live = _either([x[: outputs[0]] for x in lives] if by_rows else lives)
        links = connections(step)
        for at, y in enumerate(outputs):
            if is_differentiable(y.dtype) and any(links[index][at] for index in indices):
                own = with_axes(live, range(1, y.ndim)) if by_rows else live
                outputs[at] = selected(y, own)
                self[outputs[at]] = Mask(own, shields)
        return outputs

    def _live(self, step: Apply, index: int, indices: list[int]) -> Variable | bool:
        x = step.inputs[index]
        return self[x].live if x in self else index in indices or fill_value(x) != 0

    def _chosen(self, step: Apply, indices: list[int]) -> Variable | None:
        second: Variable | bool
        if step.op is selected:
            condition, first, second = step.inputs[1], self._live(step, 0, indices), False
        else:
            condition = cast(step.inputs[0], "bool")
            first, second = (self._live(step, index, indices) for index in (1, 2))
        if first is False:
            condition, first, second = ~condition, second, first
        if second is False:
            return condition if first is True else condition & first
        return (
            None if first is second is True else where(condition, *map(_as_array, (first, second)))
        )

    def _moved(self, step: Apply, indices: list[int]) -> Variable | None:
        lives = {
            index: self._live(step, index, indices)
            for index, x in enumerate(step.inputs)
            if is_differentiable(x.dtype)
        }
        if all(live is True for live in lives.values()) and not isinstance(step.op, Overlay):
            return None
        dtype = "int32" if _passing(step) == "counted" else "bool"
        inputs = [
            broadcast_like(cast(_as_array(lives[index]), dtype), x) if index in lives else x
            for index, x in enumerate(step.inputs)
        ]
        return cast(step.op.make_node(*inputs).outputs[0], "bool")

    def _scaled(self, step: Apply, index: int) -> Variable:
        x, factor = step.inputs[index], step.inputs[1 - index]
        if _is_finite(factor) and (step.op is not divide or fill_value(factor)):
            return step.outputs[0]
        live, inputs = self[x].live, list(step.inputs)
        if (inner := applied(x, selected)) and inner.inputs[1] is live:
            inputs[index] = inner.inputs[0]  # One selection at the end of a chain is enough.
        return selected(step.with_inputs(inputs).outputs[0], live)


def _mixed(step: Apply, given: list[Variable], masks: list[Mask]) -> tuple[Variable, Variable]:
    """The output and its mask, for an op all of whose derivative operands have masks."""
    op, out, rank = step.op, step.outputs[0], given[0].ndim
    lives = [mask.live for mask in masks]
    if isinstance(op, MatrixOp) and out.ndim >= rank > 1:  # The operands' matrices may differ.
        lives = [
            _any(x, max(rank, x.ndim), [-2, -1], keepdims=True) if x.ndim else x for x in lives
        ]
        return selected(out, live := _either(lives)), live
    live = _either(lives)
    if _passing(step) == "kept" or op in (
        arithmetic.add, arithmetic.subtract, arithmetic.negative, arithmetic.identity
    ):  # fmt: skip
        return out, live
    if isinstance(op, Elementwise):  # Such as a clipped gradient, whose zeros may not stay.
        return out, live | arithmetic.not_equal(out, 0)
    if not live.ndim:
        return selected(out, live), live
    if isinstance(op, DimShuffle):
        return out, op(_padded(live, rank))
    if isinstance(op, Reduce):
        return out, _any(live, rank, op.axes)
    if isinstance(op, Recurrence):
        live = cast(Cumulative("add")(cast(filled(live, out), "int32")), "bool")
    else:
        live = total(live, range(live.ndim))
    return selected(out, live), live


def _matrix_product(step: Apply, index: int, mask: Mask) -> tuple[Variable, Variable]:
    g, other = step.inputs[index], step.inputs[1 - index]
    live, out = _padded(mask.live, g.ndim), step.outputs[0]
    inner, outer = (-2, -1) if index and g.ndim > 1 else (-1, -2)
    if mask.shields and live.type.shape[inner] != 1:
        # What meets only zeros is cleared, since one NaN would reach all of its row or column.
        met = _any(live, g.ndim, [outer]) if g.ndim > 1 else live
        if other.ndim > 1:
            met = with_axes(met, [met.ndim - index])
        inputs = [g, selected(other, met)]
        out = step.op(*(inputs[::-1] if index else inputs))
    live = _any(live, g.ndim, [inner], keepdims=other.ndim > 1 and g.ndim > 1)
    return _cleared(out, live, mask), live


def _cleared(product: Variable, live: Variable, mask: Mask) -> Variable:
    """Items of a product that are left out are 0 already, unless its other operand is not finite.

    Only a shielding mask clears those. Any other is then never computed for a weight's gradient.
    """
    return selected(product, live) if mask.shields else product


def _convolution(step: Apply, index: int, mask: Mask) -> tuple[Variable, Variable]:
    """Images are left out whole, or not at all."""
    op, inputs = step.op, list(step.inputs)
    assert isinstance(op, Convolution)
    live = _any(mask.live, 4, [1, 2, 3], keepdims=True)
    roles = [role for role in (IMAGES, FILTERS, MAPS) if role != op.wanted]
    if FILTERS not in (op.wanted, roles[index]):
        return _cleared(step.outputs[0], live, mask), live
    if op.wanted == FILTERS and mask.shields:
        inputs[1 - index] = selected(inputs[1 - index], live)
    live = total(live, range(4))
    return _cleared(step.with_inputs(inputs).outputs[0], live, mask), live
