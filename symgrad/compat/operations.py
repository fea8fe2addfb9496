"""The old Op protocol, and the old ops that programs build by their class."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import symgrad
import symgrad.tensor as st
from symgrad import graph
from symgrad.compat.standing import StandIn, refuse
from symgrad.core.conversion import IntegerLike, TensorLike
from symgrad.core.variable import Variables
from symgrad.graph import Apply, Variable
from symgrad.ops import sorting
from symgrad.ops.arguments import OnError
from symgrad.tensor.sorting import SortKind


def _takes(function: Callable[..., object], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    return True


def _without_fgraph(rule: Callable[..., object]) -> Callable[..., object]:
    """Aesara's `infer_shape` takes a graph before the node. Rules call each other with it."""

    def infer_shape(self: Op, *arguments: object) -> object:
        try:
            return rule(self, None, *arguments[-2:])
        except ShapeError:
            return None

    return infer_shape


def _on_copies(perform: Callable[..., None]) -> Callable[..., None]:
    """An op may write to the inputs in its `destroy_map`."""

    @functools.wraps(perform)
    def copying(
        self: Op, node: Apply, inputs: list[np.ndarray], *rest: object, **keywords: object
    ) -> None:
        written = {index for indices in self.destroy_map.values() for index in indices}
        inputs = [np.array(x) if index in written else x for index, x in enumerate(inputs)]
        perform(self, node, inputs, *rest, **keywords)

    return copying


class ShapeError(Exception):
    """Raised by an `infer_shape` that has no answer."""


class Op(graph.Op, metaclass=StandIn):
    """Its `perform` runs. Its C code, if it has any, is not used."""

    stands_for = graph.Op
    destroy_map: dict[int, list[int]] = {}  # noqa: RUF012

    def __init_subclass__(cls) -> None:
        if inspect.isfunction(rule := cls.infer_shape) and not _takes(rule, 3):
            cls.infer_shape = _without_fgraph(rule)  # type: ignore[method-assign]
        if "perform" in vars(cls):
            cls.perform = _on_copies(cls.perform)  # type: ignore[method-assign]

    def __call__(self, *inputs: object, return_list: bool = False, **keywords: object) -> Any:
        result = super().__call__(*inputs, **keywords)
        return [result] if return_list and isinstance(result, Variable) else result


def as_op(itypes: Any, otypes: Any, infer_shape: Any = None) -> Any:
    if infer_shape is not None and not _takes(infer_shape, 2):
        infer_shape = functools.partial(infer_shape, None)
    return symgrad.as_op(itypes, otypes, infer_shape)


def OpFromGraph(
    inputs: Sequence[Variable], outputs: Sequence[Variable], inline: bool = False,
    lop_overrides: Any = "default", grad_overrides: Any = "default", rop_overrides: Any = "default",
    connection_pattern: object = None, name: str | None = None, **compile_options: object,
) -> Any:  # fmt: skip
    given = lop_overrides, grad_overrides, rop_overrides
    reverse, gradient, forward = (None if rule == "default" else rule for rule in given)
    are_functions = all(rule == "default" or inspect.isroutine(rule) for rule in given)
    refuse("OpFromGraph", overrides=not are_functions, connection_pattern=connection_pattern)
    refuse("OpFromGraph", **{key: compile_options.get(key) for key in ("givens", "updates")})
    if gradient:
        reverse = lambda arguments, _, seeds: gradient(arguments, seeds)  # noqa: E731
    return symgrad.OpFromGraph(
        inputs, outputs, lop_overrides=reverse, rop_overrides=forward, name=name
    )


class _Observer(Op):
    """Returns its first input, after a look at them all."""

    def make_node(self, *inputs: TensorLike) -> Apply:
        variables = [st.as_tensor_variable(item) for item in inputs]
        return Apply(self, variables, [variables[0].type()])

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[index == 0] for index in range(len(node.inputs))]

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        return [output_grads[0], *(symgrad.gradient.disconnected_type() for _ in inputs[1:])]


class Print(_Observer):
    """Prints the attributes `attrs` of a value, or calls `global_fn(op, value)`."""

    def __init__(
        self, message: str = "", attrs: Iterable[str] = ("__str__",),
        global_fn: Callable[[Op, np.ndarray], object] | None = None,
    ) -> None:  # fmt: skip
        self.message, self.attrs, self.global_fn = message, tuple(attrs), global_fn

    def perform(self, node: Apply, inputs: list[np.ndarray], output_storage: list[list]) -> None:
        output_storage[0][0] = inputs[0]
        if self.global_fn:
            self.global_fn(self, inputs[0])
        for name in () if self.global_fn else self.attrs:
            item = getattr(inputs[0], name)
            print(self.message, name, "=", item() if callable(item) else item)


class Assert(_Observer):
    def __init__(self, msg: str = "a condition of Assert does not hold") -> None:
        self.msg = msg

    def perform(self, node: Apply, inputs: list[np.ndarray], output_storage: list[list]) -> None:
        if not all(map(np.all, inputs[1:])):
            raise AssertionError(self.msg)
        output_storage[0][0] = inputs[0]


@dataclass
class SortOp(metaclass=StandIn):
    stands_for = sorting.Sort
    kind: SortKind = "quicksort"
    order: object = None

    def __call__(self, a: TensorLike, axis: IntegerLike | None = -1) -> Variable:
        refuse("a sort", order=self.order)
        if isinstance(axis, Variable):  # A float scalar was allowed.
            axis = st.cast(axis, "int64")
        return (st.argsort if isinstance(self, ArgSortOp) else st.sort)(a, axis, self.kind)


class ArgSortOp(SortOp):
    stands_for = sorting.ArgSort  # type: ignore[assignment]


@dataclass
class Cholesky:
    lower: bool = True
    on_error: OnError = "raise"

    def __call__(self, x: TensorLike) -> Variable:
        return st.linalg.cholesky(x, self.lower, on_error=self.on_error)


@dataclass
class Solve:
    A_structure: str = "general"
    lower: bool = False
    overwrite_A: bool = False
    overwrite_b: bool = False
    assume_a: str = "gen"
    check_finite: bool = True

    def __call__(self, a: TensorLike, b: TensorLike) -> Variable:
        if self.A_structure.endswith("_triangular"):
            return st.linalg.solve_triangular(a, b, lower=self.A_structure == "lower_triangular")
        if self.assume_a != "gen" or self.A_structure in ("sym", "her", "pos"):
            half = st.tril(a, -1) if self.lower else st.triu(a, 1)  # Only one triangle is read.
            a = half + half.T + st.diag(st.diagonal(a))
        return st.linalg.solve(a, b)
