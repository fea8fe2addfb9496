"""Functions, shared variables, loops, gradients and graph tools, with their old arguments."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

import numpy as np

import symgrad
import symgrad.tensor as st
from symgrad import gradient, graph, printing
from symgrad.compat.settings import config, mode_name
from symgrad.compat.standing import either, refuse
from symgrad.compat.tensors import declared
from symgrad.core.replacement import as_pairs
from symgrad.core.variable import toposort
from symgrad.graph import Apply, Variable


@dataclass
class In:
    """No argument is ever written or kept, so `mutable` and `borrow` have nothing to allow."""

    variable: Variable
    name: str | None = None
    value: Any = None
    update: Any = None
    mutable: Any = None
    strict: bool = False
    allow_downcast: Any = None
    autoname: bool = True
    implicit: Any = None
    borrow: Any = None

    def __post_init__(self) -> None:
        refuse("In (use a shared variable)", update=self.update is not None, implicit=self.implicit)


def Param(variable: Variable, default: Any = None, name: Any = None, *rest: Any, **more: Any) -> In:
    return In(variable, name, default, None, *rest, **more)


def Out(variable: Variable, borrow: bool = False) -> Variable:
    return variable


class OrderedUpdates(OrderedDict):
    def __add__(self, other: Any) -> OrderedUpdates:
        total = OrderedUpdates(self)
        for target, value in dict(other).items():
            if total.setdefault(target, value) is not value:
                raise KeyError(f"the shared variable {target} has two updates")
        return total

    def __radd__(self, other: Any) -> OrderedUpdates:
        return OrderedUpdates(other) + self


def _widened(pairs: Any, subject: str) -> list[tuple[Variable, Any]]:
    """Lengths are weak here, so an expression may be float32 where it used to be float64."""
    return [
        (old, st.cast(new, old.dtype) if _is_narrower(new, old) else new)
        for old, new in as_pairs(pairs, subject)
    ]


def _is_narrower(new: Any, old: Variable) -> bool:
    return (getattr(getattr(new, "type", None), "dtype", None), old.dtype) == ("float32", "float64")


def function(
    inputs: Any, outputs: Any = None, mode: Any = None, updates: Any = None, givens: Any = None,
    no_default_updates: Any = False, accept_inplace: bool = False, name: str | None = None,
    rebuild_strict: bool = True, allow_input_downcast: Any = None, profile: Any = None,
    on_unused_input: str | None = None,
) -> Any:  # fmt: skip
    if isinstance(inputs, list | tuple):
        allow_input_downcast = allow_input_downcast or any(
            isinstance(item, In) and item.allow_downcast for item in inputs
        )
        inputs = [
            symgrad.In(item.variable, item.name, item.value) if isinstance(item, In) else item
            for item in inputs
        ]
    return symgrad.function(
        inputs, outputs, mode_name(mode), _widened(updates, "updates"), _widened(givens, "givens"),
        no_default_updates, name=name, allow_input_downcast=bool(allow_input_downcast),
        on_unused_input=on_unused_input or config.on_unused_input, profile=bool(profile),
    )  # fmt: skip


def shared(
    value: Any, name: str | None = None, strict: bool = False, allow_downcast: Any = None, *,
    borrow: bool = False, broadcastable: Any = None, shape: Any = None, target: str = "cpu",
) -> Variable:  # fmt: skip
    refuse("shared", target=target != "cpu")
    pattern = either(shape, broadcastable)
    value = np.float64(value) if type(value) is float else value  # Whatever floatX is.
    result = symgrad.shared(value, name, borrow=borrow, shape=pattern and declared(pattern))
    if allow_downcast:
        vars(result)["allow_downcast"] = True
    return result


def scan(
    fn: Any, sequences: Any = None, outputs_info: Any = None, non_sequences: Any = None,
    n_steps: Any = None, truncate_gradient: int = -1, go_backwards: bool = False, mode: Any = None,
    name: str | None = None, profile: Any = False, allow_gc: Any = None, strict: bool = False,
    return_list: bool = False,
) -> tuple[Any, OrderedUpdates]:  # fmt: skip
    given = fn, sequences, outputs_info, non_sequences, n_steps, truncate_gradient, go_backwards
    outputs, updates = symgrad.scan(*given, name=name, strict=strict)
    is_wrapped = return_list and isinstance(outputs, Variable)
    return [outputs] if is_wrapped else outputs, OrderedUpdates(updates)


@dataclass
class Fold:
    """A map or a fold, whose `count` arguments were followed by a mode and a name."""

    function: Any
    count: int

    def __call__(self, *arguments: Any, mode: Any = None, **keywords: Any) -> Any:
        outputs, updates = self.function(*arguments[: self.count], **keywords)
        return outputs, OrderedUpdates(updates)


def verify_grad(
    fun: Any, pt: Any, n_tests: int = 2, rng: Any = None, eps: Any = None, out_type: Any = None,
    abs_tol: Any = None, rel_tol: Any = None, mode: Any = None, cast_to_output_type: bool = False,
    no_debug_ref: bool = True,
) -> None:  # fmt: skip
    options = {"abs_tol": abs_tol, "rel_tol": rel_tol, "mode": mode_name(mode)}
    gradient.verify_grad(fun, pt, n_tests, rng, eps, **options)


def deprecated_consider_constant(x: Any) -> Variable:
    warnings.warn("consider_constant is now zero_grad", DeprecationWarning, stacklevel=2)
    return gradient.zero_grad(x)


def clone(
    output: Any, replace: Any = None, strict: bool = True, share_inputs: bool = True, *,
    rebuild_strict: bool = True,
) -> Any:  # fmt: skip
    refuse("clone", share_inputs=not share_inputs)
    return graph.clone_replace(output, _widened(replace, "replace"))


def inputs(variable_list: Any, blockers: Any = None) -> list[Variable]:
    return list(graph.graph_inputs(variable_list, blockers))


def ancestors(variable_list: Any, blockers: Any = None) -> list[Variable]:
    return list(graph.ancestors(variable_list, blockers))


def io_toposort(inputs: Any, outputs: Any) -> list[Apply]:
    return toposort(outputs, set(inputs))


def is_same_graph(var1: Variable, var2: Variable, givens: Any = None) -> bool:
    first, second = graph.clone_replace([var1, var2], givens)
    return graph.equal_computations([first], [second])


def debugprint(
    obj: Any, depth: int = -1, print_type: bool = False, file: Any = None, **styles: Any
) -> str | None:
    return printing.debugprint(obj, depth, print_type, file=file)


def pydotprint(fct: Any, outfile: str, *styles: Any, **more: Any) -> None:
    printing.to_dot(fct, picture=outfile)
