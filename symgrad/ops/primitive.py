"""The base class of built-in ops."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.op import Op
from symgrad.core.shapes import ActualShapes, Shapes
from symgrad.core.sizes import Shape
from symgrad.core.source_line import current_line
from symgrad.core.types import TensorType
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ir.routines import LibraryCall
from symgrad.ops.labels import Labels
from symgrad.ops.links import Items, Links
from symgrad.ops.operands import Operands

_Item = TypeVar("_Item")


class InnerGraph(NamedTuple):
    inputs: Sequence[Variable]
    outputs: Sequence[Variable]


class Batched(NamedTuple):
    """A variable, and whether it has a leading batch axis."""

    variable: Variable
    has_axis: bool


# An op's batched outputs, of which a bare variable has the axis. None asks for a loop.
BatchResult: TypeAlias = Variable | Sequence[Variable | Batched] | None


class Primitive(Op):
    """A built-in op. The class holds all that the compiler knows about it.

    That is its operands, shape rule, NumPy reference, gradient, axis labels, way to native code and
    stored name. The way is `lower`, or `expand` for an op that exists only for its gradient or its
    printed name. Where a method gives something for each output, that is a list, or the item if
    there is one. Subclasses name their inputs, which the open signatures here allow.
    """

    # Its name in saved files, which is fixed for good, or None if it never leaves the compiler. A
    # file holds its fields too, which must have the types that they are annotated with.
    stored_name: ClassVar[str | None]
    # The version of the file format that gave its fields their present meaning.
    format_version: ClassVar[int] = 1
    operands: ClassVar[Operands]
    # Its name in messages and printed graphs. By default, its class's name in snake case.
    printed_name: ClassVar[str] = ""

    # The inputs from this index on are lengths or indices, which the gradient is disconnected from.
    differentiable_inputs: ClassVar[int | None] = None
    # Whether the gradient rule leaves exact zeros for elements that were not selected.
    selects: ClassVar[bool] = False
    # For an op that only passes items on, and so does to a derivative's mask what it does to the
    # derivative: they are "kept" where they are, "moved", or "counted" if it takes no bools.
    passes_items: ClassVar[Literal["kept", "moved", "counted"] | None] = None
    # Whether no two items of its result are equal, so that as indices they name no item twice.
    gives_distinct_items: ClassVar[bool] = False
    # A view moves no data, so folding it into a constant would only cost memory.
    is_view: ClassVar[bool] = False
    # Whether it may run on NumPy while a graph is compiled, where its operands are constants.
    folds: ClassVar[bool] = True
    # Otherwise it has no `lower`, and runs in Python between kernels.
    is_native: ClassVar[bool] = True

    _words_its_errors = True

    @classmethod
    def stored_fields(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]

    @property
    def inner_graph(self) -> InnerGraph | None:
        return None

    def accepts(self, *inputs: Any, **_: Any) -> bool:
        """Whether its fields go with inputs that are of the kinds in `operands`.

        The functions that build an op see to that. A file is none of those, so it is checked.
        """
        return True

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

    def axis_labels(self, node: Apply) -> Labels:
        """Which axes of its operands and results go together. `unlabelled` says that none do."""
        raise NotImplementedError

    def links(self, items: Items) -> Links | None:
        """Which items each item of its one result reads, if that is finer than its labels say."""
        return None

    def shifted(self) -> Primitive:
        """The op for operands with one more leading axis."""
        return self

    def batch(self, inputs: Variables, flags: list[bool], size: Variable) -> BatchResult:
        """The outputs, if the inputs with a flag have a leading axis of that size.

        Without this method, they follow from the labels.
        """
        return NotImplemented

    def library_call(self, node: Apply) -> LibraryCall | None:
        """What a target that has an array library does in place of `lower`."""
        return None

    def expand(self, *inputs: Any, **_: Any) -> Variable | list[Variable] | None:
        """The outputs, built from other ops."""
        return None

    def lower(self, emit: Emitter, *inputs: Any, **_: Any) -> Array | list[Array]:
        """The outputs, in the loop language."""
        raise NotImplementedError

    def make_node(self, *inputs: TensorLike) -> Apply:
        variables = [as_tensor_variable(item) for item in inputs]
        dtypes = self.dtypes(*variables)
        shapes = Shapes().apply(self, variables, current_line())
        outputs = [
            TensorType(dtype, [length if isinstance(length, int) else None for length in shape])()
            for dtype, shape in zip(as_list(dtypes), shapes, strict=True)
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
        limit = self.differentiable_inputs
        count = len(node.inputs) if limit is None else limit
        return [[index < count] * len(node.outputs) for index in range(len(node.inputs))]

    def __str__(self) -> str:
        return self.printed_name or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(self).__name__).lower()


def always(op: Primitive, node: Apply) -> bool:
    """The `checks_data` of an op that does so whatever its operands are."""
    return True


def as_list(item: _Item | list[_Item]) -> list[_Item]:
    return item if isinstance(item, list) else [item]
