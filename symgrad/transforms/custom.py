"""Expressions with derivative rules of the user's choosing."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from symgrad.autodiff.forward import by_users_rule, transposed
from symgrad.autodiff.gradients import gradients_for
from symgrad.autodiff.masks import Masks
from symgrad.autodiff.overrides import DerivativeRule, Overrides
from symgrad.autodiff.reverse import added
from symgrad.autodiff.rules import WithOwnDerivatives, checked_terms
from symgrad.autodiff.terms import Term
from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.critical_sections import in_own_context
from symgrad.core.records import value_record
from symgrad.core.replacement import replaced
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.traversal import graph_inputs
from symgrad.core.types import disconnected_type, is_float
from symgrad.core.variable import Apply, Constant, Variable, Variables, are_same, toposort
from symgrad.loops.scan import Scan
from symgrad.ops.gradient_control import GradientMark, disconnected_grad
from symgrad.ops.labels import Labels
from symgrad.ops.operands import ARRAY
from symgrad.ops.primitive import BatchResult
from symgrad.ops.views import spread
from symgrad.rewrites.facts import Facts
from symgrad.transforms.rule_calls import (
    captured_by,
    following,
    forward_by_rows,
    is_array,
    reverse_by_rows,
)

_Item = TypeVar("_Item")


class Custom(WithOwnDerivatives):
    """Takes arguments and then `count` values computed from them, and returns the values.

    The values stay in the graph, so they fuse and can close over other variables. An argument that
    `reverse` answers for reaches them through `disconnected_grad`. Between the two come operands
    for `captured`, the variables that the rules close over, so that a replacement reaches them.
    """

    is_view = True
    hides_all = True  # Whether no argument has a gradient through the values.
    is_exact = False  # Whether the rules are true derivatives, so that either mode will do.
    name: str
    count: int
    stored_name = "group"
    operands = ARRAY, ...

    def __init__(
        self,
        name: str,
        count: int,
        reverse: DerivativeRule | None = None,
        forward: DerivativeRule | None = None,
        origin: Custom | None = None,
        captured: Sequence[Variable] = (),
    ) -> None:
        self.name, self.count, self.captured = name, count, len(captured)
        self.reverse, self.forward = (
            x and partial(following, x, captured) if captured else x for x in (reverse, forward)
        )
        self.origin: Custom = origin or self  # What `overrides` knows it by.

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__

    def dtypes(self, *inputs: Variable) -> list[str]:
        return [item.dtype for item in inputs[-self.count :]]

    def shapes(self, shapes: Shapes, *inputs: Variable) -> list[Shape]:
        return [shapes.of(item) for item in inputs[-self.count :]]

    def compute(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return list(inputs[-self.count :])

    def expand(self, *inputs: Variable) -> list[Variable]:
        return list(inputs[-self.count :])

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        own = [[index == other for other in range(self.count)] for index in range(self.count)]
        arguments = [[True] * self.count for _ in self.arguments(node.inputs)]
        return [*arguments, *[[False] * self.count] * self.captured, *own]

    def arguments(self, operands: Sequence[_Item]) -> list[_Item]:
        return list(operands[: -self.count - self.captured])

    @classmethod
    def stored_fields(cls) -> list[str]:
        return ["name", "count"]

    def accepts(self, *inputs: Variable) -> bool:
        return 0 < self.count <= len(inputs)

    def pull_back(
        self, node: Apply, cotangents: list[Variable], masks: Masks, overrides: Overrides
    ) -> list[Term]:
        arguments, override = node.inputs[: -self.count], overrides.get(self)
        if not (rule := override or self.reverse):
            return [*[None] * len(arguments), *cotangents]
        own = self.arguments(node.inputs)
        given = rule(own if override else list(arguments), list(node.outputs), list(cotangents))
        terms = checked_terms(given, own, f"the L_op override of {self}", "input")
        terms = [*masks.through(terms, cotangents, node), *[None] * self.captured]
        return [*terms, *([None] * self.count if override and not self.hides_all else cotangents)]

    def push_forward(
        self, node: Apply, tangents: list[Term], masks: Masks, facts: Facts
    ) -> list[Term]:
        given, through_values = tangents[: -self.count], tangents[-self.count :]
        if not self.forward:
            return transposed(node, tangents, masks, facts) if self.reverse else through_values
        terms: list[Term] | None = [
            0 if any(item is not None for item in given) else None
        ] * self.count
        if any(isinstance(item, Variable) for item in given):
            subject = f"the R_op override of {self}"
            terms = by_users_rule(self.forward, subject, node, given, masks)
        if terms is None:
            raise TypeError(f"the R_op override of {self} must return terms, not NotImplemented")
        return [added(*pair, masks) for pair in zip(terms, through_values, strict=True)]

    def axis_labels(self, node: Apply) -> Labels:
        return Labels()

    def batch(self, inputs: list[Variable], flags: list[bool], size: Variable) -> BatchResult:
        given = flags[: -self.count]
        if not any(given):  # A rule learns the size of the batch from an argument.
            given = [True] * len(given)
        reverse = self.reverse and partial(reverse_by_rows, self.reverse, given)
        forward = self.forward and partial(forward_by_rows, self.forward, given)
        wide = Custom(self.name, self.count, reverse, forward, self.origin)
        wide.hides_all, wide.is_exact, wide.captured = self.hides_all, self.is_exact, self.captured
        wanted = [*given, *[True] * self.count]
        triples = zip(inputs, flags, wanted, strict=True)
        return wide.make_node(
            *(spread(x, flag or not is_wide, size) for x, flag, is_wide in triples)
        ).outputs


@value_record
class NoTangent(GradientMark):
    """Lets gradients through, and stops the tangents that a forward rule answers for."""

    stored_name = "no_tangent"

    def grad(self, inputs: list[Variable], output_grads: list[Variable]) -> list[Variable]:
        return output_grads

    def R_op(self, inputs: list[Variable], eval_points: list[Variable | None]) -> list[None]:
        return [None]


def _ordinary_terms(
    free: Variables, values: Variables, count: int, inputs: Variables, _: Variables,
    cotangents: Variables,
) -> Variables:  # fmt: skip
    """For the first `count` of `free`, which are the inputs of the graph of `values`."""
    given = {g.type(): (y, g) for y, g in zip(values, cotangents, strict=True) if is_array(g)}
    seeds = [(y, seed) for seed, (y, _) in given.items() if is_float(y.dtype)]
    found = gradients_for(seeds, free[:count], None, "ignore", "disconnected", "return")
    actual = dict(zip(free, inputs, strict=True)) | {seed: g for seed, (_, g) in given.items()}
    return replaced([disconnected_type() if x is None else x for x in found], actual)


def reconnected(values: Variables, hidden: Mapping[Variable, Variable]) -> Variables:
    """The values, whose gradients for what they close over read the true arguments.

    `hidden` maps each `disconnected_grad` to its operand. Through that, a mixed derivative is 0.
    """
    inside, read = set(hidden), list(values)
    for node in toposort(values, hidden):
        if not inside.isdisjoint(node.inputs):
            inside.update(node.outputs)
            read += node.inputs
    outer = [x for x in dict.fromkeys(read) if x not in inside and not isinstance(x, Constant)]
    if not hidden or not (floats := [x for x in outer if is_float(x.dtype)]):
        return values
    operands = [*floats, *(x for x in outer if not is_float(x.dtype)), *hidden]
    free = [x.type() for x in operands]
    graph = replaced(values, dict(zip(operands, free, strict=True)))
    op = Custom("the values", len(values), partial(_ordinary_terms, free, graph, len(floats)))
    op.is_exact, op.captured = True, len(operands) - len(floats)
    actual = [hidden.get(x, x) for x in operands]
    return op.make_node(*actual, *map(disconnected_grad, values)).outputs


def custom_grad(
    fn: Callable[..., Any], L_op: DerivativeRule, R_op: DerivativeRule | None = None
) -> Callable[..., Any]:
    """`fn`, for any rank and dtype, with the gradient rule `L_op(inputs, outputs, output_grads)`.

    Forward mode uses `R_op(inputs, eval_points)`, or else the transpose of `L_op`. Variables that
    `fn` closes over keep their ordinary derivatives. The rules may close over variables too.
    """
    if not all(map(callable, (fn, L_op, R_op or fn))):
        raise TypeError("custom_grad takes a function, and rules that are functions")
    origin = Custom(getattr(fn, "__name__", "custom_grad"), 0, L_op, R_op)

    @functools.wraps(fn, updated=())
    @in_own_context
    def with_rule(*arguments: TensorLike) -> Variable | list[Variable]:
        inputs = [as_tensor_variable(item) for item in arguments]
        result = fn(*(seen := [*map(disconnected_grad, inputs)]))
        values = list(result) if isinstance(result, list | tuple) else [result]
        captured = captured_by([L_op, R_op], inputs, values := [*map(as_tensor_variable, values)])
        values = reconnected(values, dict(zip(seen, inputs, strict=True)))
        op = Custom(origin.name, len(values), L_op, R_op, origin, captured)
        outputs = op.make_node(*inputs, *captured, *values).outputs
        return outputs if isinstance(result, list | tuple) else outputs[0]

    with_rule.op = origin  # type: ignore[attr-defined]
    return with_rule


def without_rules(outputs: Sequence[Variable]) -> list[Variable]:
    """For a graph that will only be run, which needs neither the rules nor what only they read."""
    copies: dict[Variable, Variable] = {}
    for node in toposort(outputs):
        op, inputs = node.op, [copies.get(x, x) for x in node.inputs]
        if isinstance(op, Custom) and (op.reverse or op.forward or type(op.origin) is not Custom):
            copy = node.copied(
                [*op.arguments(inputs), *inputs[-op.count :]], Custom(op.name, op.count)
            )
        elif isinstance(op, Scan) and not are_same(
            inner := without_rules(op.inner_outputs), op.inner_outputs
        ):
            copy = _with_body(node, op, inputs, inner)
        elif copies:
            copy = node.with_inputs(inputs)
        else:
            continue
        copies.update(zip(node.outputs, copy.outputs, strict=True))
    return [copies.get(x, x) for x in outputs]


def _with_body(node: Apply, op: Scan, inputs: Variables, outputs: Variables) -> Apply:
    used, count = set(graph_inputs(outputs)), len(op.carries)
    kept = [x not in op.constants or x in used for x in op.inner_inputs]
    changed = replace(
        op,
        constants=tuple(x for x in op.constants if x in used),
        updated=tuple(outputs[:count]),
        stacked=tuple(outputs[count:][: len(op.stacked)]),
        stop=None if op.stop is None else outputs[-1],
    )
    return node.copied([inputs[0], *itertools.compress(inputs[1:], kept)], changed)
