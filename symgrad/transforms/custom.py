"""Expressions with derivative rules of the user's choosing."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from symgrad.autodiff.forward import by_users_rule, transposed
from symgrad.autodiff.masks import Masks
from symgrad.autodiff.overrides import DerivativeRule, Overrides
from symgrad.autodiff.reverse import added
from symgrad.autodiff.rules import WithOwnDerivatives, checked_terms
from symgrad.autodiff.terms import Term
from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.nulls import is_disconnected
from symgrad.core.op import Op
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape
from symgrad.core.types import TensorType
from symgrad.core.variable import Apply, Variable, are_same, toposort
from symgrad.loops.scan import Scan
from symgrad.loops.vectorization import batched
from symgrad.ops.gradient_control import GradientMark, disconnected_grad
from symgrad.ops.labels import Labels
from symgrad.ops.operands import ARRAY
from symgrad.ops.primitive import BatchResult
from symgrad.ops.views import length, spread
from symgrad.rewrites.facts import Facts


class Custom(WithOwnDerivatives):
    """Takes arguments and then `count` values computed from them, and returns the values.

    The values stay in the graph, so they fuse and can close over other variables. An argument that
    `reverse` answers for reaches them through `disconnected_grad`.
    """

    is_view = True
    hides_all = True  # Whether no argument has a gradient through the values.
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
    ) -> None:
        self.name, self.count, self.reverse, self.forward = name, count, reverse, forward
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
        return [[True] * self.count for _ in node.inputs[: -self.count]] + own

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
        given = rule(list(arguments), list(node.outputs), list(cotangents))
        terms = checked_terms(given, arguments, f"the L_op override of {self}", "input")
        terms = masks.through(terms, cotangents, node)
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
        reverse, forward = (rule and _row_wise(rule) for rule in (self.reverse, self.forward))
        wide = Custom(self.name, self.count, reverse, forward, self.origin)
        wide.hides_all = self.hides_all
        operands = [spread(*pair, size) for pair in zip(inputs, flags, strict=True)]
        return wide.make_node(*operands).outputs


@value_record
class NoTangent(GradientMark):
    """Lets gradients through, and stops the tangents that a forward rule answers for."""

    stored_name = "no_tangent"

    def grad(self, inputs: list[Variable], output_grads: list[Variable]) -> list[Variable]:
        return output_grads

    def R_op(self, inputs: list[Variable], eval_points: list[Variable | None]) -> list[None]:
        return [None]


def _row_wise(rule: Callable[..., Any]) -> DerivativeRule:
    """The rule, applied to each row of arguments that all have a batch axis."""

    def mapped(*groups: list[Variable]) -> list[Term]:
        rows = {
            x: TensorType(x.dtype, x.type.shape[1:])()
            for group in groups
            for x in group
            if x is not None and not is_disconnected(x)
        }
        terms = rule(*([rows.get(x, x) for x in group] for group in groups))
        terms = [terms] if isinstance(terms, Variable) else list(terms)
        arrays = [x for x in terms if isinstance(getattr(x, "type", None), TensorType)]
        size = length(groups[0][0], 0)
        results = batched(arrays, {row: x for x, row in rows.items()}, size)
        whole = {x: spread(*pair, size) for x, pair in zip(arrays, results, strict=True)}
        return [whole.get(x, x) for x in terms]

    return mapped


def custom_grad(
    fn: Callable[..., Any], L_op: DerivativeRule, R_op: DerivativeRule | None = None
) -> Callable[..., Any]:
    """`fn`, for any rank and dtype, with the gradient rule `L_op(inputs, outputs, output_grads)`.

    Forward mode uses `R_op(inputs, eval_points)`, or else the transpose of `L_op`. Variables that
    `fn` closes over keep their ordinary derivatives. Those that a rule closes over are not in the
    graph until it is differentiated, so pass them as arguments if they may be replaced before.
    """
    if not all(map(callable, (fn, L_op, R_op or fn))):
        raise TypeError("custom_grad takes a function, and rules that are functions")
    origin = Custom(getattr(fn, "__name__", "custom_grad"), 0, L_op, R_op)

    @functools.wraps(fn, updated=())
    def with_rule(*arguments: TensorLike) -> Variable | list[Variable]:
        inputs = [as_tensor_variable(item) for item in arguments]
        result = fn(*map(disconnected_grad, inputs))
        values = list(result) if isinstance(result, list | tuple) else [result]
        op = Custom(origin.name, len(values), L_op, R_op, origin)
        outputs = op.make_node(*inputs, *values).outputs
        return outputs if isinstance(result, list | tuple) else outputs[0]

    with_rule.op = origin  # type: ignore[attr-defined]
    return with_rule


def without_rules(outputs: Sequence[Variable]) -> list[Variable]:
    """For storing a graph that will only be run, since a derivative rule is Python code."""
    copies: dict[Variable, Variable] = {}

    def bare(op: Op) -> Op:
        if isinstance(op, Custom):
            return Custom(op.name, op.count)
        if not isinstance(op, Scan) or are_same(copied(op.inner_outputs), op.inner_outputs):
            return op
        updated, stacked = tuple(copied(op.updated)), tuple(copied(op.stacked))
        stop = None if op.stop is None else copied([op.stop])[0]
        return replace(op, updated=updated, stacked=stacked, stop=stop)

    def copied(variables: Sequence[Variable]) -> list[Variable]:
        for node in toposort(variables, copies):
            op, inputs = bare(node.op), [copies.get(x, x) for x in node.inputs]
            copy = node.with_inputs(inputs) if op is node.op else node.copied(inputs, op)
            copies.update(zip(node.outputs, copy.outputs, strict=True))
        return [copies.get(x, x) for x in variables]

    return copied(outputs)
