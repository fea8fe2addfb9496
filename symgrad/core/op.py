"""The Op protocol, which users subclass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from symgrad.core.conversion import as_tensor_variable
from symgrad.core.nulls import grad_not_implemented
from symgrad.core.shapes import Shapes
from symgrad.core.sizes import Size
from symgrad.core.types import Type
from symgrad.core.variable import Apply, Variable, Variables

# What a gradient rule gives for one input. The number 0 spares it building an array of zeros.
GradientTerm: TypeAlias = Variable | Literal[0]
Terms: TypeAlias = Sequence[GradientTerm]


class Op:
    """An operation on arrays.

    A subclass gives `make_node` (or `itypes` and `otypes`), `perform`, and for gradients `grad` or
    `L_op`. Two ops are equal if their class and the attributes named in `__props__` are.
    """

    __props__: ClassVar[tuple[str, ...] | None] = None
    itypes: Sequence[Type] | None = None
    otypes: Sequence[Type] | None = None
    # Which output a call returns. By default it returns the only one, or a list of them all.
    default_output: int | None = None
    # Otherwise the evaluator checks the results of `perform`, and says where its errors came from.
    _words_its_errors: ClassVar[bool] = False

    def make_node(self, *inputs: Any) -> Apply:
        """Check the inputs, and return an Apply with new output variables."""
        if self.itypes is None or self.otypes is None:
            raise NotImplementedError(f"{self} must define make_node, or itypes and otypes")
        if len(inputs) != len(self.itypes):
            raise TypeError(f"{self} takes {len(self.itypes)} inputs, not {len(inputs)}")
        variables = [as_tensor_variable(item) for item in inputs]
        for index, (variable, kind) in enumerate(zip(variables, self.itypes, strict=True)):
            if variable.dtype != kind.dtype or not kind.admits(variable.type.shape):
                raise TypeError(
                    f"input {index} of {self} must be {kind}, but {variable} is {variable.type}"
                )
        return Apply(self, variables, [kind() for kind in self.otypes])

    def __call__(self, *inputs: Any, **keywords: Any) -> Any:
        outputs = self.make_node(*inputs, **keywords).outputs
        if self.default_output is not None:
            return outputs[self.default_output]
        return outputs[0] if len(outputs) == 1 else list(outputs)

    def perform(self, node: Apply, inputs: list[np.ndarray], output_storage: list[list]) -> None:
        """Assign each result to `output_storage[i][0]`, without writing to an input."""
        raise NotImplementedError(f"{self} has no perform method, so it cannot run")

    def grad(self, inputs: Variables, output_grads: Variables) -> Terms:
        """The cost's gradient for each input, given its gradient for each output."""
        reason = "it defines neither grad nor L_op"
        return [grad_not_implemented(self, *pair, reason) for pair in enumerate(inputs)]

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Terms:
        """Like `grad`, for a rule that reuses the outputs."""
        return self.grad(inputs, output_grads)

    def R_op(self, inputs: Variables, eval_points: list[Any]) -> Sequence[Any]:
        """Each output's tangent, given the inputs', where None means no tangent.

        Without it, the tangents come from transposing the gradient rule.
        """
        return NotImplemented

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        """Whether the elements of each output depend on each input, indexed [input][output]."""
        return [[True] * len(node.outputs) for _ in node.inputs]

    def infer_shape(self, node: Apply, shapes: list[tuple[Variable, ...]]) -> Any:
        """Each output's lengths, from the inputs'. With it, a use of a shape runs no `perform`."""
        return None

    def _integer_value(self, shapes: Shapes, *inputs: Any, **_: Any) -> Size | None:
        """The result as a size, if it is an integer scalar that follows from lengths."""
        return None

    def _properties(self) -> tuple[object, ...]:
        return tuple(getattr(self, name) for name in self.__props__ or ())

    def __eq__(self, other: object) -> bool:
        if self.__props__ is None or not isinstance(other, Op):
            return self is other
        return type(self) is type(other) and self._properties() == other._properties()

    def __hash__(self) -> int:
        return id(self) if self.__props__ is None else hash((type(self), self._properties()))

    def __repr__(self) -> str:
        pairs = zip(self.__props__ or (), self._properties(), strict=True)
        settings = ", ".join(f"{name}={value!r}" for name, value in pairs)
        return type(self).__name__ + (f"({settings})" if settings else "")
