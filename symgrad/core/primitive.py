"""The base class of built-in ops."""

from __future__ import annotations

import re
from typing import Any, ClassVar

import numpy as np

from symgrad.core.conversion import as_tensor_variable
from symgrad.core.op import Op
from symgrad.core.shapes import ActualShapes, Shapes
from symgrad.core.sizes import Shape
from symgrad.core.source_line import current_line
from symgrad.core.types import TensorType
from symgrad.core.variable import Apply, Variable


class Primitive(Op):
    """An op with a shape rule, a NumPy reference, a gradient rule and a way to native code.

    The way is `lower`, or `expand` for an op that exists only for its gradient or its printed name.
    Where a method gives something for each output, that is a list, or the item if there is one.
    Subclasses name their inputs, which the open signatures here allow.
    """

    # The inputs from this place on are lengths or indices, which the gradient is disconnected from.
    differentiable_inputs: ClassVar[int | None] = None
    # Whether the gradient rule leaves exact zeros for elements that were not selected.
    selects: ClassVar[bool] = False
    # A view moves no data, so folding it into a constant would only cost memory.
    is_view: ClassVar[bool] = False
    # Whether it may run on NumPy while a graph is compiled, where its operands are constants.
    folds: ClassVar[bool] = True
    # Otherwise it has no `lower`, and runs in Python between kernels.
    is_native: ClassVar[bool] = True
    # Whether it maps over any leading axes that its array operands share. Scalars are settings.
    maps_leading_axes: ClassVar[bool] = False
    # Where the leading axes also broadcast, how many axes of each operand follow them.
    core_ranks: ClassVar[tuple[int, ...] | None] = None

    def dtypes(self, *inputs: Any, **_: Any) -> str | list[str]:
        """The output dtypes. It raises TypeError for inputs of a wrong dtype or rank."""
        return inputs[0].dtype

    def shapes(self, shapes: Shapes, *inputs: Any, **_: Any) -> Shape | list[Shape]:
        """The output shapes, after stating what the input shapes must satisfy."""
        return shapes.of(inputs[0])

    def compute(self, *inputs: Any, **_: Any) -> Any:
        """The outputs, by NumPy, for inputs that have passed the shape rule."""
        raise NotImplementedError

    def checks_data(self, node: Apply) -> bool:
        """Whether it may raise for operands that have passed the shape rule."""
        return False

    def expand(self, *inputs: Any, **_: Any) -> Variable | list[Variable] | None:
        """The outputs, built from other ops."""
        return None

    def lower(self, emit: Any, *inputs: Any) -> Any:
        """The outputs, in the loop language."""
        raise NotImplementedError

    def make_node(self, *inputs: Any) -> Apply:
        variables = [as_tensor_variable(item) for item in inputs]
        dtypes = self.dtypes(*variables)
        outputs = [
            TensorType(dtype, [length if isinstance(length, int) else None for length in shape])()
            for dtype, shape in zip(
                as_list(dtypes), Shapes().apply(self, variables, current_line()), strict=True
            )
        ]
        return Apply(self, variables, outputs)

    def perform(self, node: Apply, inputs: list[np.ndarray], output_storage: list[list]) -> None:
        ActualShapes(node.inputs, inputs).apply(self, node.inputs, node.source)
        try:
            with np.errstate(all="ignore"):
                results = as_list(self.compute(*inputs))
        except (IndexError, ValueError) as error:
            shapes = ActualShapes(node.inputs, inputs)
            shapes.op, shapes.inputs, shapes.source = self, node.inputs, node.source
            raise shapes.failure(type(error), "{}", str(error)).exception() from None
        for cell, output, result in zip(output_storage, node.outputs, results, strict=True):
            cell[0] = np.asarray(result, output.dtype)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        count = (
            len(node.inputs) if self.differentiable_inputs is None else self.differentiable_inputs
        )
        return [[place < count] * len(node.outputs) for place in range(len(node.inputs))]

    def __str__(self) -> str:
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(self).__name__).lower()


def as_list(item: Any) -> list[Any]:
    return item if isinstance(item, list) else [item]
