"""Which arrays are zero off one diagonal."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from symgrad.core.op import Op
from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Variable
from symgrad.ops import arithmetic
from symgrad.ops.arithmetic import identity, isfinite
from symgrad.ops.checks import AtMost
from symgrad.ops.choice import HasSteps, IfElse, Truth
from symgrad.ops.diagonals import Eye
from symgrad.ops.elementwise import Cast, Elementwise, cast, named
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import Reduce, total
from symgrad.ops.views import BroadcastTo, DimShuffle, SpecifyShape, SumTo, fill_value, length
from symgrad.rewrites.facts import Facts

# For each op, the sets of operands whose zeros are zeros of its result.
_ZERO_IF: dict[Op, list[set[int]]] = {
    **{named(name): [{1}, {0}, {0, 1}] for name in ("multiply", "masked_multiply", "selected")},
    **{named(name): [{0}] for name in ("divide", "negative", "absolute", "square", "sqrt")},
    **{named(name): [{0, 1}] for name in ("add", "subtract", "bitwise_or", "not_equal")},
    arithmetic.bitwise_and: [{0}, {1}],
    arithmetic.where: [{0, 2}, {1, 2}],
}
_RING = arithmetic.add, arithmetic.subtract, arithmetic.negative, arithmetic.multiply, MatMul()
_MOST_PROVISOS = 16


class Band(NamedTuple):
    """The diagonal of two axes, which are negative and in order. All else is zero, provided that
    each of the `misfits` is 0, and none of the `faults` is true.

    A misfit is a difference of lengths, since an identity that is broadcast is not diagonal. A
    fault is an operand that would turn a zero into NaN.
    """

    axes: tuple[int, int]
    offset: Variable
    misfits: tuple[Variable, ...] = ()
    faults: tuple[Variable, ...] = ()
    reads_all: bool = False  # Whether the search for faults takes a pass over a whole matrix.

    def moved(self, first: int, second: int) -> Band:
        if first < second:
            return self._replace(axes=(first, second))
        return self._replace(axes=(second, first), offset=-self.offset)

    def joined(self, other: Band) -> Band:
        misfits = tuple(dict.fromkeys(self.misfits + other.misfits))
        faults = tuple(dict.fromkeys(self.faults + other.faults))
        return Band(self.axes, self.offset, misfits, faults, self.reads_all or other.reads_all)


def _any(x: Variable) -> Variable:
    return total(x, range(x.ndim))


def _doubtful_parts(x: Variable) -> dict[Variable, bool]:
    """x is finite if these are, but for overflow. Each has whether it is smaller than x."""
    parts, leaves = [(x, False)], {}
    for part, is_small in parts:
        op = part.owner.op if part.owner and len(parts) < _MOST_PROVISOS else None
        if part.owner and op in _RING:
            parts += [(item, is_small or op == MatMul()) for item in part.owner.inputs]
        elif part.owner and isinstance(op, DimShuffle | BroadcastTo | SumTo):
            (inner, *_) = part.owner.inputs
            parts.append((inner, is_small or inner.ndim < part.ndim))
        elif is_float(part.dtype) and not isinstance(op, Eye):
            number = fill_value(part)
            if number is None or not math.isfinite(number):
                leaves[part] = is_small
    return leaves


def unless_finite(x: Variable) -> list[Variable]:
    """Faults, which need no sum or product to be computed."""
    return [_any(~isfinite(part)) for part in _doubtful_parts(x)]


class BandFacts(Facts):
    opaque: set[Variable]

    def __init__(self) -> None:
        super().__init__(set())
        self._bands: dict[Variable, Band] = {}

    def band(self, x: Variable) -> Band | None:
        self.shape(x)
        return self._bands.get(x)

    def hidden(self, x: Variable) -> Variable:
        """x, in a form that no rule looks into."""
        self.opaque.add(result := identity.make_node(x).outputs[0])
        return result

    def misfits(self, x: Variable, y: Variable, axes: Iterable[int]) -> tuple[Variable, ...]:
        doubtful = [axis for axis in axes if self.shape(x)[axis] != self.shape(y)[axis]]
        return tuple(abs(length(x, axis) - length(y, axis)) for axis in doubtful)

    def _learn(self, node: Apply) -> None:
        super()._learn(node)
        if isinstance(node.op, Eye) and node.inputs[2].dtype != "uint64":
            self._bands[node.outputs[0]] = Band((-2, -1), cast(node.inputs[2], "int64"))
        elif any(x in self._bands for x in node.inputs):
            band = self._passed_on(node)
            if band and len(band.misfits + band.faults) <= _MOST_PROVISOS:
                self._bands[node.outputs[0]] = band

    def _passed_on(self, node: Apply) -> Band | None:
        op, x, y = node.op, node.inputs[0], node.outputs[0]
        if isinstance(op, Elementwise):
            is_power = op is arithmetic.power and (fill_value(node.inputs[1]) or 0) > 0
            options = [{0}] if is_power or isinstance(op, Cast) else _ZERO_IF.get(op, [])
            bands = [band for zeros in options if (band := self._elementwise(node, zeros))]
            return min(bands, key=lambda band: (band.reads_all, len(band.faults)), default=None)
        if (band := self._bands.get(x)) is None:
            return None
        if isinstance(op, AtMost | SpecifyShape | BroadcastTo | SumTo):
            return self._fitted(band, x, y)
        if isinstance(op, DimShuffle):
            kept: Sequence[int | str] = op.pattern
        elif isinstance(op, Reduce) and op.combine == "add":
            kept = [axis for axis in range(x.ndim) if axis not in op.axes]
        else:
            return None
        axes = [axis + x.ndim for axis in band.axes]
        is_kept = all(axis in kept for axis in axes)
        return band.moved(*(kept.index(axis) - y.ndim for axis in axes)) if is_kept else None

    def _fitted(self, band: Band, x: Variable, y: Variable) -> Band | None:
        if y.ndim < -band.axes[0]:
            return None
        return band._replace(misfits=band.misfits + self.misfits(x, y, band.axes))

    def _elementwise(self, node: Apply, zeros: set[int]) -> Band | None:
        """The band, if the operands at those indices are zero off one and the same."""
        bands = []
        for x in (node.inputs[index] for index in sorted(zeros)):
            if (band := self._bands.get(x)) and (band := self._fitted(band, x, node.outputs[0])):
                bands.append(band)
            elif fill_value(x) != 0:
                return None
        if len({(band.axes, self.integer(band.offset)) for band in bands}) != 1:
            return None
        band = functools.reduce(Band.joined, bands)
        if node.op is arithmetic.multiply and len(zeros) == 1:
            parts = _doubtful_parts(other := node.inputs[1 - min(zeros)])
            reads_all = any(x.ndim > 1 and not is_small for x, is_small in parts.items())
            return band.joined(Band(*band[:2], (), tuple(unless_finite(other)), reads_all))
        if node.op is arithmetic.divide and not abs(fill_value(node.inputs[1]) or 0) > 0:
            return band._replace(faults=(*band.faults, _any(~(abs(node.inputs[1]) > 0))))
        return band


def provided(
    quick: Variable,
    written: Variable,
    misfits: Sequence[Variable],
    faults: Sequence[Variable] = (),
) -> Variable:
    """`quick`, or else the `written` form. Lengths are guessed to fit, so they cost no branch."""
    if faults:
        quick = IfElse()(Truth()(functools.reduce(operator.or_, faults)), written, quick)
    if misfits:
        quick = IfElse()(HasSteps()(1 - functools.reduce(operator.add, misfits)), quick, written)
    return quick
