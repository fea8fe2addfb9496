"""Loop-invariant code motion: hoists the work that need not wait for the iteration before."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Mapping

from symgrad.core.laziness import is_lazy, paths_to
from symgrad.core.op import Op
from symgrad.core.replacement import replaced
from symgrad.core.shapes import known_integer
from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Constant, Variable, toposort
from symgrad.loops.builder import DERIVATIVE, MASK, LoopBuilder, frontier
from symgrad.loops.scan import Scan
from symgrad.loops.vectorization import batched
from symgrad.loops.versions import only_adds, uses_in
from symgrad.ops.arithmetic import add, isfinite, multiply, negative, selected, subtract
from symgrad.ops.choice import HasSteps, IfElse, Truth
from symgrad.ops.elementwise import Elementwise, applied
from symgrad.ops.primitive import Primitive
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import total
from symgrad.ops.slicing import sliced
from symgrad.ops.views import DimShuffle, length, shuffle, with_axes
from symgrad.rewrites.facts import Facts

_MOST_TERMS = 64


class Hoisting:
    """`outputs` stand for the node's. `inner` are the op's inner outputs, already rewritten.

    Of each history in `tails`, only so many of the last rows are read, and no more need be given.
    """

    def __init__(
        self, node: Apply, op: Scan, inner: list[Variable], tails: Mapping[Variable, int],
        fired: Counter[str],
    ) -> None:  # fmt: skip
        self.builder = builder = LoopBuilder.of(op, node.inputs)
        self.fired, self.facts = fired, Facts()
        self._has_steps = HasSteps()(builder.count)
        self._is_sure = (known_integer(builder.count) or 0) > 0
        # Hoisting a product takes memory for every iteration, as a history does anyway.
        has_history = any(x not in tails for x in op.stacked)
        may_batch = op.stop is None and (has_history or DERIVATIVE in op.labels)
        inner = self._hoisted(inner, may_batch)
        builder.updated = dict(zip(op.carries, inner, strict=False))
        builder.stop = None if op.stop is None else inner[-1]
        stacked = inner[len(op.carries) :][: len(op.stacked)]

        self.kept: list[Variable] = []
        self.uses = uses_in(inner)
        totals = [self._summed_outside(x) if may_batch else [] for x in op.carries]
        whole_history = self._multiplied_outside if may_batch else self._history
        wanted = list(zip(stacked, map(tails.get, op.stacked), strict=True))
        wholes = {at: whole_history(x) for at, (x, tail) in enumerate(wanted) if not tail}
        for x, tail in wanted:
            if tail and x not in self.kept:
                builder.tails[x] = max(tail, builder.tails.get(x, 0))
        idle = {x: builder.initials.pop(x) for x in op.carries if builder.updated[x] is x}
        builder.constants |= idle
        self.results = builder.built([*self.kept, *builder.tails], is_prepared=True)
        finals = [(idle | self.results.finals)[x] for x in op.carries]
        for index, steps in enumerate(totals):
            whole = functools.reduce(lambda result, step: step(result), steps, finals[index])
            is_plain = self._is_sure or not steps
            finals[index] = whole if is_plain else IfElse()(self._has_steps, whole, finals[index])
        histories = [
            wholes[at]() if at in wholes else self.results.histories[x]
            for at, x in enumerate(stacked)
        ]
        self.outputs = [self.results.iterations, *finals, *histories]

    def _all_iterations(self, item: Variable) -> Variable:
        return sliced(self.builder.sequences[item], [slice(None, self.builder.count)])

    def _if_steps(self, x: Variable, outer: Variable, is_batched: bool = True) -> Variable:
        """`outer`, which is x moved out of the loop, and must raise nothing if no step is made.

        In that case a loop that makes no step gives an array of the same shape.
        """
        if self._is_sure or self.facts.may_drop(x):
            return outer
        builder = self.builder
        constants = builder.constants | builder.initials
        empty = LoopBuilder(
            builder.count, builder.name, sequences=builder.sequences, constants=constants
        )
        history = empty.built([x], is_prepared=True).histories[x]
        return IfElse()(self._has_steps, outer, history if is_batched else total(history, [0]))

    def _hoisted(self, outputs: list[Variable], may_batch: bool) -> list[Variable]:
        builder, nodes = self.builder, toposort(outputs)
        paths = paths_to(nodes, outputs)
        invariant, known, products = (
            set(builder.constants),
            {*builder.constants, *builder.sequences},
            set(),
        )
        for node in nodes:
            if not isinstance(node.op, Primitive) or isinstance(node.op, Truth):
                continue
            if not node.op.folds or is_lazy(node) or paths[node] != [()]:
                continue
            inputs = [item for item in node.inputs if not isinstance(item, Constant)]
            if invariant.issuperset(inputs):
                invariant.update(node.outputs)
                known.update(node.outputs)
            elif known.issuperset(inputs):
                varying = [item for item in inputs if item not in invariant]
                if _batches_freely(node.op, varying):
                    known.update(node.outputs)
                    if may_batch and node.op == MatMul() and len(varying) == 1:
                        products.add(node.outputs[0])
        moved = [
            x
            for x in frontier(outputs, lambda x: x not in invariant and x not in products)
            if x.owner
        ]
        rows = {item: self._all_iterations(item) for item in builder.sequences}
        results = batched(moved, rows, builder.count, builder.constants)
        self.fired.update(
            "batch_outside_loop" if x in products else "hoist_from_loop" for x in moved
        )
        swaps = {
            x: (builder.item if is_batched else builder.constant)(
                self._if_steps(x, outer, is_batched)
            )
            for x, (outer, is_batched) in zip(moved, results, strict=True)
        }
        return replaced(outputs, swaps)

    def _history(self, x: Variable) -> Callable[[], Variable]:
        """x for all the iterations, to be asked for once the loop is built."""
        if (view := x.owner) and isinstance(view.op, DimShuffle):
            inner = self._history(view.inputs[0])
            pattern = [axis if axis == "x" else axis + 1 for axis in view.op.pattern]
            return lambda: shuffle(inner(), [0, *pattern])
        if x in self.builder.sequences and self.builder.stop is None:
            return lambda: self._all_iterations(x)
        self.kept.append(x)
        return lambda: self.results.histories[x]

    def _multiplied_outside(self, x: Variable) -> Callable[[], Variable]:
        """The product of each iteration's value with one matrix is one large product."""
        product = applied(x, MatMul)
        if not product or self.uses[x] > 1 or product.inputs[1] not in self.builder.constants:
            return self._history(x)
        if (matrix := self.builder.constants[product.inputs[1]]).ndim != 2:
            return self._history(x)
        rows = self._history(product.inputs[0])
        self.fired["batch_outside_loop"] += 1
        return lambda: self._if_steps(x, rows() @ matrix)

    def _summed_outside(self, carry: Variable) -> list[Callable[[Variable], Variable]]:
        """Takes costly terms out of a running total. Each function returned adds one back."""
        update = applied(self.builder.updated[carry], add)
        is_derived = self.builder.labels[carry] in (DERIVATIVE, MASK)
        if not update or not is_derived or self.uses[update.outputs[0]] > 1:
            return []
        if not only_adds(carry, rest := update.inputs[0], self.uses):
            return []
        steps, pending = [], [(1.0, update.inputs[1])]
        for scale, term in pending:
            op, operands = (term.owner.op, term.owner.inputs) if term.owner else (None, [])
            is_sum = op in (add, subtract) and all(x.ndim == term.ndim for x in operands)
            if is_sum and len(pending) < _MOST_TERMS:
                pending += [(scale, operands[0]), (scale if op is add else -scale, operands[1])]
            elif op is negative:
                pending.append((-scale, operands[0]))
            elif op is multiply and isinstance(operands[0], Constant) and not operands[0].ndim:
                pending.append((scale * operands[0].data.item(), operands[1]))
            elif step := self._added_at_once(scale, op, operands, carry):
                steps.append(step)
            else:
                rest = rest + (term if scale == 1 else scale * term)
        if steps:
            self.builder.updated[carry] = rest
            self.fired["sum_outside_loop"] += len(steps)
        return steps

    def _added_at_once(
        self, scale: float, op: Op | None, operands: list[Variable], carry: Variable
    ) -> Callable[[Variable], Variable] | None:
        if carry.ndim == 2 and (factors := _factors(op, operands)):
            left, right = map(self._history, factors)
            return lambda start: start + scale * (_rows(left().mT).T @ _rows(right()))
        if op is selected and carry.ndim == 2 and (product := operands[0].owner):
            factors, live = _factors(product.op, product.inputs), operands[1]
            live = with_axes(live, range(2 - live.ndim))
            if factors and 1 in live.type.shape:
                left, right, lives = map(self._history, [*factors, live])
                return lambda start: start + scale * _selected_products(left(), right(), lives())
        return None


def _batches_freely(op: Primitive, varying: list[Variable]) -> bool:
    """An integer scalar that varies may be a length or a position, which has no batched form."""
    is_simple = op.is_view or op == MatMul() or isinstance(op, Elementwise)
    return is_simple and all(item.ndim or is_float(item.dtype) for item in varying)


def _factors(op: Op | None, operands: list[Variable]) -> list[Variable]:
    """The two matrices that a matrix product or an outer product multiplies."""
    ranks = [item.ndim for item in operands]
    if op is multiply and ranks == [2, 1] and operands[0].type.shape[1] == 1:
        return [operands[0], shuffle(operands[1], ["x", 0])]
    return operands if op == MatMul() and ranks == [2, 2] else []


def _selected_products(a: Variable, b: Variable, live: Variable) -> Variable:
    """The sum of `selected(a @ b, live)` over the iterations. Only a NaN makes it slow."""
    left, right = (a, selected(b, live)) if live.type.shape[1] == 1 else (selected(a, live), b)
    quick = _rows(left.mT).T @ _rows(right)
    # Written out, the products fuse with their sum, and take no memory.
    slow = selected(a[:, :, :, None] * b[:, None], live[:, :, None]).sum((0, 2))
    return IfElse()(Truth()(isfinite(quick.sum())), quick, slow)


def _rows(x: Variable) -> Variable:
    return x.reshape(length(x, 0) * length(x, 1), length(x, 2))
