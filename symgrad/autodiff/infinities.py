"""An infinite bound adds nothing to a derivative.

In `ndtr(upper / s)` with an infinite `upper`, the chain rule multiplies the slope of `ndtr`, which
is 0, by that of the quotient, which is infinite. But the quotient is infinite for every s nearby,
so the cost does not move. An infinite slope at a finite point, as that of `sqrt` at 0, is another
matter, and still gives NaN.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import numpy as np

from symgrad.autodiff.terms import Term
from symgrad.core.types import is_differentiable
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ops import arithmetic
from symgrad.ops.arithmetic import equal, isfinite, isinf, selected
from symgrad.ops.elementwise import Elementwise, Limits
from symgrad.ops.gathering import Gather, Scatter
from symgrad.ops.slicing import Concatenate, UpdateSlice
from symgrad.ops.softmax import LogSoftmax, LogSumExp, Softmax


def _has(node: Apply, limits: Limits) -> bool:
    return isinstance(node.op, Elementwise) and limits in node.op.limits


def _passes_items_on(node: Apply) -> bool:
    moves = isinstance(node.op, Elementwise | Gather | Scatter | UpdateSlice | Concatenate)
    return moves or getattr(node.op, "is_view", False)


def _flattened(node: Apply) -> Sequence[Variable]:
    """The operands at whose infinity the node is flat."""
    if _has(node, Limits.FLAT) or isinstance(node.op, Softmax | LogSoftmax | LogSumExp):
        return node.inputs
    if node.op is arithmetic.power:
        exponent = node.inputs[1]
        return () if isinstance(exponent, Constant) and (exponent.data > 0).all() else node.inputs
    return node.inputs[1:] if node.op is arithmetic.divide else ()


class Infinities:
    """Finds the nodes that may carry an infinite input to an op that is flat there."""

    def __init__(self, nodes: Sequence[Apply]) -> None:
        self._flattened: set[Variable] = set()
        for node in reversed(nodes):
            self._flattened.update(_flattened(node))
            if node.outputs[0] in self._flattened and _passes_items_on(node):
                self._flattened.update(node.inputs)
        self._unbounded: set[Variable] = set()
        for node in nodes:
            passes = _passes_items_on(node) and not _has(node, Limits.FINITE)
            if _has(node, Limits.POLES) or (
                passes and any(map(self._may_be_infinite, node.inputs))
            ):
                self._unbounded.update(node.outputs)

    def _may_be_infinite(self, x: Variable) -> bool:
        if isinstance(x, Constant):
            return is_differentiable(x.dtype) and bool(np.isinf(x.data).any())
        return is_differentiable(x.dtype) and (x.owner is None or x in self._unbounded)

    def _culprits(self, node: Apply, index: int) -> list[Variable]:
        """The operands whose infinity would make the slope for one of them infinite."""
        if node.outputs[0] not in self._flattened or not _has(node, Limits.STEEP):
            return []
        operands = node.inputs
        if node.op is arithmetic.multiply or node.op is arithmetic.divide:
            operands = [operands[1 - index]] if index or node.op is arithmetic.multiply else []
        return [x for x in dict.fromkeys(operands) if self._may_be_infinite(x)]

    def spared(
        self, term: Variable, node: Apply, index: int, seed: Term, is_forward: bool = False
    ) -> Variable:
        """The term for one operand of the node, which is 0 where an infinity is held still.

        A cotangent of 0 shows that the cost is flat there. A finite tangent shows that the infinity
        does not come from a pole.
        """
        if not isinstance(seed, Variable) or not (culprits := self._culprits(node, index)):
            return term
        is_held = functools.reduce(operator.or_, map(isinf, culprits))
        return selected(term, ~(is_held & (isfinite(seed) if is_forward else equal(seed, 0))))
