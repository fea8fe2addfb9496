"""Ops that return their first input, once a condition has held."""

from __future__ import annotations

import re

import numpy as np

from symgrad.core import sizes
from symgrad.core.records import value_record
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Shape, Size
from symgrad.core.types import disconnected_type
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ops.labels import Labels, mapping, unlabelled
from symgrad.ops.operands import ARRAY, BOOLS, FLOATS, INTEGER
from symgrad.ops.primitive import Batched, BatchResult, Primitive, always

_FIELD = re.compile(r"{{|}}|{}")


def is_subject(name: str) -> bool:
    """Whether an op may go by that name in messages and printed graphs."""
    return bool(re.fullmatch(r"\w+", name))


@value_record
class Checked(Primitive):
    """`subject` is the public function that errors are told under."""

    subject: str
    template: str
    error: type[Exception] = ValueError
    differentiable_inputs = 1
    passes_items = "kept"

    def __str__(self) -> str:
        return self.subject

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        return [output_grads[0], *(disconnected_type() for _ in inputs[1:])]

    def accepts(self, x: Variable, *others: Variable) -> bool:
        """The template's only fields are empty braces, with an operand for each."""
        is_plain = not {"{", "}"} & set(_FIELD.sub("", self.template))
        is_filled = _FIELD.findall(self.template).count("{}") <= len(others[2:])
        return is_subject(self.subject) and is_plain and is_filled


@value_record
class AtMost(Checked):
    """Takes x, then integer scalars: low, high, and those that fill the template."""

    is_view = True
    stored_name = "at_most"
    operands = ARRAY, INTEGER, INTEGER, INTEGER, ...

    def shapes(self, shapes: Shapes, x: Variable, *integers: Variable) -> Shape:
        low, high, *details = map(shapes.value, integers)
        shapes.require(sizes.at_most(low, high), self.template, *details, error=self.error)
        return shapes.of(x)

    def compute(self, x: np.ndarray, *_: np.ndarray) -> np.ndarray:
        return x

    def _integer_value(self, shapes: Shapes, x: Variable, *_: Variable) -> Size:
        return shapes.value(x)

    def axis_labels(self, node: Apply) -> Labels:
        return mapping(node, count=1, core_rank=0)

    def lower(self, emit: Emitter, x: Array, *_: Array) -> Array:
        return x


class Precaution(AtMost):
    """A check that `function` leaves out, sooner than ask for an input that only it would read."""

    stored_name = "precaution"

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        if self.template or any(flags[1:3]):
            return NotImplemented
        # It only waits for the checks that its last operand has passed.
        return [Batched(self(*inputs[:3], inputs[3].sum()), flags[0])]


def if_equal(
    x: Variable, left: Variable, right: Variable, subject: str, template: str,
    error: type[Exception] = ValueError,
) -> Variable:  # fmt: skip
    """x, once two integers are equal. They fill the template."""
    check = AtMost(subject, template, error)
    return check(check(x, left, right, left, right), right, left, left, right)


@value_record
class Asserted(Checked):
    """Takes x, and a bool array of any shape that must be true throughout."""

    stored_name = "asserted"
    operands = ARRAY, BOOLS
    checks_data = always
    axis_labels = unlabelled

    def compute(self, x: np.ndarray, condition: np.ndarray) -> np.ndarray:
        if not condition.all():
            raise self.error(self.template.format())
        return x

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        return [Batched(self(*inputs), flags[0])]

    def lower(self, emit: Emitter, x: Array, condition: Array) -> Array:
        emit.guarded(condition, condition.element, emit.failure(self.error, self.template))
        return x


class Check(Asserted):
    """The user's own, which a derivative that passes through it makes too."""

    stored_name = "check"

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        return [self(output_grads[0], inputs[1]), disconnected_type()]


class Converged(Asserted):
    """Takes x, and float64 items that must all be -inf. The template shows one that is not."""

    stored_name = "converged"
    operands = ARRAY, FLOATS

    def accepts(self, x: Variable, *others: Variable) -> bool:
        return others[0].dtype == "float64" and super().accepts(x, *others, x, x)

    def compute(self, x: np.ndarray, condition: np.ndarray) -> np.ndarray:
        for culprit in condition[condition != -np.inf]:
            raise self.error(self.template.format(f"{culprit:.6g}"))
        return x

    def lower(self, emit: Emitter, x: Array, condition: Array) -> Array:
        holds = ir.compare("equal", condition.element, ir.literal(-np.inf, "float64"))
        failure = emit.failure(self.error, self.template.replace("{}", "{float_culprit:.6g}"))
        emit.guarded(
            condition, holds, failure, ir.call("to_bits", condition.element, dtype="uint64")
        )
        return x
