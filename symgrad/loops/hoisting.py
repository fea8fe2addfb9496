"""Loop-invariant code motion: hoists the work that need not wait for the iteration before."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

from symgrad.core.laziness import is_lazy, paths_to
from symgrad.core.replacement import replaced
from symgrad.core.shapes import known_integer
from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Constant, Variable, toposort
from symgrad.loops.builder import DERIVATIVE, MASK, LoopBuilder, frontier
from symgrad.loops.scan import Scan
from symgrad.loops.vectorization import batched
from symgrad.ops.arithmetic import add, isfinite, multiply, negative, selected, subtract
from symgrad.ops.choice import HasSteps, IfElse, Truth
from symgrad.ops.elementwise import Elementwise, applied, cast
from symgrad.ops.gathering import Scatter
from symgrad.ops.primitive import Primitive
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import total
from symgrad.ops.slicing import UpdateSlice, sliced
from symgrad.ops.views import DimShuffle, fill_value, length, shuffle, with_axes
from symgrad.rewrites.facts import Facts


class Hoisting:
    """`outputs` stand for the node's. `inner` are the op's inner outputs, already rewritten."""

    def __init__(self, node: Apply, op: Scan, inner: list[Variable], fired: Counter[str]) -> None:
        self.draft = draft = LoopBuilder.of(op, node.inputs)
        self.fired, self.facts = fired, Facts()
        self._has_steps = HasSteps()(draft.count)
        self._is_sure = (known_integer(draft.count) or 0) > 0
        # Moving products out takes memory for every iteration, as a loop with a history does anyway.
        may_batch = op.stop is None and (bool(op.stacked) or DERIVATIVE in op.labels)
        inner = self._hoisted(inner, may_batch)
        draft.updated = dict(zip(op.carries, inner, strict=False))
        draft.stop = None if op.stop is None else inner[-1]
        stacked = inner[len(op.carries) :][: len(op.stacked)]

        self.kept: list[Variable] = []
        self.uses = Counter([*inner, *(item for step in toposort(inner) for item in step.inputs)])
        totals = [self._summed_outside(x) if may_batch else [] for x in op.carries]
        stacks = [self._multiplied_outside(x) if may_batch else self._history(x) for x in stacked]
        idle = {x: draft.initials.pop(x) for x in op.carries if draft.updated[x] is x}
        draft.constants |= idle
        self.results = draft.built(self.kept, is_prepared=True)
        finals = [(idle | self.results.finals)[x] for x in op.carries]
        for index, steps in enumerate(totals):
            whole = functools.reduce(lambda result, step: step(result), steps, finals[index])
            is_plain = self._is_sure or not steps
            finals[index] = whole if is_plain else IfElse()(self._has_steps, whole, finals[index])
        self.outputs = [self.results.iterations, *finals, *(stack() for stack in stacks)]

    def _all_iterations(self, item: Variable) -> Variable:
        return sliced(self.draft.sequences[item], [slice(None, self.draft.count)])

    def _if_steps(self, x: Variable, outer: Variable, is_batched: bool = True) -> Variable:
        """`outer`, which is x moved out of the loop, and must raise nothing if no step is made.

        In that case a loop that makes no step gives an array of the same shape.
        """
        if self._is_sure or self.facts.may_drop(x):
            return outer
        draft = self.draft
        constants = draft.constants | draft.initials
        empty = LoopBuilder(draft.count, draft.name, sequences=draft.sequences, constants=constants)
        stack = empty.built([x], is_prepared=True).stacks[x]
        return IfElse()(self._has_steps, outer, stack if is_batched else total(stack, [0]))

    def _hoisted(self, outputs: list[Variable], may_batch: bool) -> list[Variable]:
        draft, nodes = self.draft, toposort(outputs)
        paths = paths_to(nodes, outputs)
        steady, known, products = set(draft.constants), {*draft.constants, *draft.sequences}, set()
        for node in nodes:
            is_plain = isinstance(node.op, Primitive) and node.op.folds and not is_lazy(node)
            if not is_plain or paths[node] != [()] or isinstance(node.op, Truth):
                continue
            inputs = [item for item in node.inputs if not isinstance(item, Constant)]
            if steady.issuperset(inputs):
                steady.update(node.outputs)
                known.update(node.outputs)
            elif known.issuperset(inputs):
                varying = [item for item in inputs if item not in steady]
                if _batches_freely(node.op, varying):
                    known.update(node.outputs)
                    if may_batch and node.op == MatMul() and len(varying) == 1:
                        products.add(node.outputs[0])
        moved = [
            x for x in frontier(outputs, lambda x: x not in steady and x not in products) if x.owner
        ]
        rows = {item: self._all_iterations(item) for item in draft.sequences}
        results = batched(moved, rows, draft.count, draft.constants)
        self.fired.update(
            "batch_outside_loop" if x in products else "hoist_from_loop" for x in moved
        )
        swaps = {
            x: (draft.item if is_batched else draft.constant)(self._if_steps(x, outer, is_batched))
            for x, (outer, is_batched) in zip(moved, results, strict=True)
        }
        return replaced(outputs, swaps)

    def _history(self, x: Variable) -> Callable[[], Variable]:
        """x for all the iterations, to be asked for once the loop is built."""
        if view := applied(x, DimShuffle):
            inner, pattern = self._history(view.inputs[0]), view.op.pattern  # type: ignore[attr-defined]
            return lambda: shuffle(
                inner(), [0, *(axis if axis == "x" else axis + 1 for axis in pattern)]
            )
        if x in self.draft.sequences and self.draft.stop is None:
            return lambda: self._all_iterations(x)
        self.kept.append(x)
        return lambda: self.results.stacks[x]

    def _multiplied_outside(self, x: Variable) -> Callable[[], Variable]:
        """The product of each iteration's value with one matrix is one large product."""
        product = applied(x, MatMul)
        if not product or self.uses[x] > 1 or product.inputs[1] not in self.draft.constants:
            return self._history(x)
        if (matrix := self.draft.constants[product.inputs[1]]).ndim != 2:
            return self._history(x)
        rows = self._history(product.inputs[0])
        self.fired["batch_outside_loop"] += 1
        return lambda: self._if_steps(x, rows() @ matrix)

    def _summed_outside(self, carry: Variable) -> list[Callable[[Variable], Variable]]:
        """Takes costly terms out of a running total. Each step returned adds one back."""
        update = applied(self.draft.updated[carry], add)
        is_total = (
            update and update.inputs[0] is carry and self.draft.labels[carry] in (DERIVATIVE, MASK)
        )
        if not update or not is_total or self.uses[carry] > 1 or self.uses[update.outputs[0]] > 1:
            return []
        steps, rest, pending = [], carry, [(1.0, update.inputs[1])]
        for scale, term in pending:
            op, operands = (term.owner.op, term.owner.inputs) if term.owner else (None, [])
            if (
                op in (add, subtract)
                and len(pending) < 64
                and all(x.ndim == term.ndim for x in operands)
            ):
                pending += [(scale, operands[0]), (scale if op is add else -scale, operands[1])]
            elif op is negative or (
                op is multiply and isinstance(operands[0], Constant) and not operands[0].ndim
            ):
                pending.append(
                    (scale * (-1 if op is negative else fill_value(operands[0])), operands[-1])
                )
            elif step := self._added_at_once(scale, op, operands, carry):
                steps.append(step)
            else:
                rest = rest + (term if scale == 1 else scale * term)
        if steps:
            self.draft.updated[carry] = rest
            self.fired["sum_outside_loop"] += len(steps)
        return steps

    def _added_at_once(
        self, scale: float, op: Any, operands: list[Variable], carry: Variable
    ) -> Any:
        ranks = [item.ndim for item in operands]
        if carry.ndim == 2 and (factors := _factors(op, operands)):
            left, right = map(self._history, factors)
            return lambda start: start + scale * (_rows(left().mT).T @ _rows(right()))
        if op is selected and carry.ndim == 2 and (product := operands[0].owner):
            factors, live = _factors(product.op, product.inputs), operands[1]
            live = with_axes(live, range(2 - live.ndim))
            if factors and 1 in live.type.shape:
                left, right, lives = map(self._history, [*factors, live])
                return lambda start: start + scale * _selected_products(left(), right(), lives())
        is_indexed = op == Scatter(0, adds=True) or (
            isinstance(op, UpdateSlice) and op.adds and op.layout and not any(op.layout)
        )
        if not is_indexed or len(set(ranks[2:])) != 1:
            return None
        # The zeros that are added to have usually been hoisted by now.
        if fill_value(self.draft.constants.get(operands[0], operands[0])) != 0:
            return None
        if ranks[1] != ranks[2] + carry.ndim - len(ranks[2:]):
            return None
        values, *indices = map(self._history, operands[1:])
        return lambda start: Scatter(0, adds=True)(
            start, cast(scale * values(), start.dtype), *(index() for index in indices)
        )


def _batches_freely(op: Any, varying: list[Variable]) -> bool:
    """An integer scalar that varies may be a length or a position, which has no batched form."""
    is_simple = op.is_view or op == MatMul() or isinstance(op, Elementwise)
    return is_simple and all(item.ndim or is_float(item.dtype) for item in varying)


def _factors(op: Any, operands: list[Variable]) -> list[Variable]:
    """The two matrices that a matrix product or an outer product multiplies."""
    ranks = [item.ndim for item in operands]
    if op is multiply and ranks == [2, 1] and operands[0].type.shape[1] == 1:
        return [operands[0], shuffle(operands[1], ["x", 0])]
    return operands if op == MatMul() and ranks == [2, 2] else []


def _selected_products(a: Variable, b: Variable, live: Variable) -> Variable:
    """The sum of `selected(a @ b, live)` over the iterations. It is slow only if something is NaN."""
    left, right = (a, selected(b, live)) if live.type.shape[1] == 1 else (selected(a, live), b)
    quick = _rows(left.mT).T @ _rows(right)
    # Written out, the products fuse with their sum, and take no memory.
    slow = selected(a[:, :, :, None] * b[:, None], live[:, :, None]).sum((0, 2))
    return IfElse()(Truth()(isfinite(quick.sum())), quick, slow)


def _rows(x: Variable) -> Variable:
    return x.reshape(length(x, 0) * length(x, 1), length(x, 2))
