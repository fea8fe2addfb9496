"""Functions, shared variables, loops, gradients and graph tools, with their old arguments."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import symgrad
import symgrad.tensor as st
from symgrad import gradient, graph, printing
from symgrad.compat.functions import Remembering, state_for
from symgrad.compat.settings import Mode, config, mode_name
from symgrad.compat.standing import either, refuse
from symgrad.compat.tensors import declared
from symgrad.core.conversion import TensorLike
from symgrad.core.replacement import Pairs, as_pairs
from symgrad.core.variable import toposort
from symgrad.graph import Apply, Variable
from symgrad.loops.nesting import listed


@dataclass
class In:
    """No argument is ever written or kept, so `mutable` and `borrow` have nothing to allow."""

    variable: Variable
    name: str | None = None
    value: Any = None
    update: Any = None
    mutable: object = None
    strict: bool = False
    allow_downcast: object = None
    autoname: bool = True
    implicit: object = None
    borrow: object = None

    def __post_init__(self) -> None:
        refuse("In (use a shared variable)", implicit=self.implicit)
        refuse("an In without a value", update=self.update is not None and self.value is None)


def Param(
    variable: Variable, default: ArrayLike | None = None, name: str | None = None, *rest: Any,
    **more: Any,
) -> In:  # fmt: skip
    return In(variable, name, default, None, *rest, **more)


def Out(variable: Variable, borrow: bool = False) -> Variable:
    return variable


class OrderedUpdates(OrderedDict):
    def __add__(self, other: Pairs) -> OrderedUpdates:
        total = OrderedUpdates(self)
        for target, value in dict(other).items():
            if total.setdefault(target, value) is not value:
                raise KeyError(f"the shared variable {target} has two updates")
        return total

    def __radd__(self, other: Pairs) -> OrderedUpdates:
        return OrderedUpdates(other) + self


def _widened(pairs: Pairs | None, subject: str) -> list[tuple[Variable, TensorLike]]:
    """Lengths are weak here, so an expression may be float32 where it used to be float64."""
    return [
        (old, st.cast(new, old.dtype) if _is_narrower(new, old) else new)
        for old, new in as_pairs(pairs, subject)
    ]


def _is_narrower(new: object, old: Variable) -> bool:
    return (getattr(getattr(new, "type", None), "dtype", None), old.dtype) == ("float32", "float64")


def function(
    inputs: Any, outputs: Any = None, mode: Mode | str | None = None, updates: Pairs | None = None,
    givens: Pairs | None = None, no_default_updates: Any = False, accept_inplace: bool = False,
    name: str | None = None, rebuild_strict: bool = True, allow_input_downcast: bool | None = None,
    profile: object = None, on_unused_input: str | None = None,
) -> Any:  # fmt: skip
    updates, states = as_pairs(updates, "updates"), {}
    if isinstance(inputs, list | tuple):
        for index, item in enumerate(inputs):
            if isinstance(item, In) and item.update is not None:
                states[index] = state_for(item.variable, item.value)
                updates.append((states[index], item.update))
        allow_input_downcast = allow_input_downcast or any(
            isinstance(item, In) and item.allow_downcast for item in inputs
        )
        inputs = [
            symgrad.In(item.variable, item.name, item.value) if isinstance(item, In) else item
            for item in inputs
        ]
    compiled = symgrad.function(
        inputs, outputs, mode_name(mode), _widened(updates, "updates"), _widened(givens, "givens"),
        no_default_updates, name=name, allow_input_downcast=bool(allow_input_downcast),
        on_unused_input=on_unused_input or config.on_unused_input, profile=bool(profile),
    )  # fmt: skip
    return Remembering(compiled, states) if states else compiled


def shared(
    value: ArrayLike, name: str | None = None, strict: bool = False,
    allow_downcast: bool | None = None, *, borrow: bool = False,
    broadcastable: Sequence[int | None] | None = None, shape: Sequence[int | None] | None = None,
    target: str = "cpu",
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
    n_steps: Any = None, truncate_gradient: int = -1, go_backwards: bool = False,
    mode: Mode | str | None = None, name: str | None = None, profile: object = False,
    allow_gc: object = None, strict: bool = False, return_list: bool = False,
) -> tuple[Any, OrderedUpdates]:  # fmt: skip
    given = fn, sequences, outputs_info, non_sequences, n_steps, truncate_gradient, go_backwards
    outputs, updates = symgrad.scan(*given, name=name, strict=strict)
    is_wrapped = return_list and isinstance(outputs, Variable)
    return [outputs] if is_wrapped else outputs, OrderedUpdates(updates)


def scan_checkpoints(
    fn: Any, sequences: Any = None, outputs_info: Any = None, non_sequences: Any = None,
    name: str | None = None, n_steps: Any = None, save_every_N: int = 10, padding: bool = True,
) -> tuple[Any, OrderedUpdates]:  # fmt: skip
    """A loop of short loops. It keeps the last outputs of each, and a gradient reruns the rest."""
    arrays = [st.as_tensor_variable(item) for item in listed(sequences)]
    entries = listed(outputs_info)
    refuse("scan_checkpoints", taps=any(isinstance(x, dict) and "taps" in x for x in entries))
    states = [x.get("initial") if isinstance(x, dict) else x for x in entries]
    if not isinstance(save_every_N, Variable) and save_every_N < 1:
        raise ValueError(f"save_every_N must be at least 1, not {save_every_N}")
    if n_steps is None and not arrays:
        raise ValueError("scan_checkpoints needs n_steps, or a sequence")
    count = arrays[0].shape[0] if n_steps is None else n_steps

    def segment(start: Variable, *latest: Variable) -> tuple[list[Variable], object]:
        carried = iter(latest)
        initial = [None if state is None else next(carried) for state in states]
        steps = st.minimum(save_every_N, count - start)
        parts = [array[start : start + steps] for array in arrays]
        outputs, updates = symgrad.scan(fn, parts, initial, non_sequences, steps)
        return [output[-1] for output in listed(outputs)], updates

    return scan(segment, st.arange(0, count, save_every_N), states, name=name)


@dataclass
class Fold:
    """A map or a fold, whose `count` arguments were followed by a mode and a name."""

    function: Any
    count: int

    def __call__(self, *arguments: Any, mode: Mode | str | None = None, **keywords: Any) -> Any:
        outputs, updates = self.function(*arguments[: self.count], **keywords)
        return outputs, OrderedUpdates(updates)


def _spread(x: Variable, seed: TensorLike) -> TensorLike:
    """A known gradient could leave out axes, as the scalar 1 does."""
    kind = st.as_tensor_variable(seed).type
    is_short = isinstance(kind, st.TensorType) and kind.ndim < x.ndim
    return st.broadcast_to(seed, x.shape) if is_short else seed


def grad(
    cost: Any, wrt: Any, consider_constant: Any = None, disconnected_inputs: str = "raise",
    add_names: bool = True, known_grads: Pairs | None = None, *rest: Any, **more: Any,
) -> Any:  # fmt: skip
    known = {x: _spread(x, seed) for x, seed in as_pairs(known_grads, "known_grads")}
    options = consider_constant, disconnected_inputs, add_names, known
    return gradient.grad(cost, wrt, *options, *rest, **more)


def verify_grad(
    fun: Any, pt: Any, n_tests: int = 2, rng: Any = None, eps: Any = None, out_type: object = None,
    abs_tol: Any = None, rel_tol: Any = None, mode: Mode | str | None = None,
    cast_to_output_type: bool = False, no_debug_ref: bool = True,
) -> None:  # fmt: skip
    options = {"abs_tol": abs_tol, "rel_tol": rel_tol, "mode": mode_name(mode)}
    gradient.verify_grad(fun, pt, n_tests, rng, eps, **options)


def deprecated_consider_constant(x: TensorLike) -> Variable:
    warnings.warn("consider_constant is now zero_grad", DeprecationWarning, stacklevel=2)
    return gradient.zero_grad(x)


def clone(
    output: Any, replace: Pairs | None = None, strict: bool = True, share_inputs: bool = True, *,
    rebuild_strict: bool = True,
) -> Any:  # fmt: skip
    refuse("clone", share_inputs=not share_inputs)
    return graph.clone_replace(output, _widened(replace, "replace"))


def inputs(
    variable_list: Iterable[Variable], blockers: Container[Variable] | None = None
) -> list[Variable]:
    return list(graph.graph_inputs(variable_list, blockers))


def ancestors(
    variable_list: Iterable[Variable], blockers: Container[Variable] | None = None
) -> list[Variable]:
    return list(graph.ancestors(variable_list, blockers))


def io_toposort(inputs: Iterable[Variable], outputs: Iterable[Variable]) -> list[Apply]:
    return toposort(outputs, set(inputs))


def is_same_graph(var1: Variable, var2: Variable, givens: Pairs | None = None) -> bool:
    first, second = graph.clone_replace([var1, var2], givens)
    return graph.equal_computations([first], [second])


def debugprint(
    obj: Any, depth: int = -1, print_type: bool = False, file: Any = None, **styles: object
) -> str | None:
    return printing.debugprint(obj, depth, print_type, file=file)


def pydotprint(fct: Any, outfile: str, *styles: object, **more: object) -> None:
    printing.to_dot(fct, picture=outfile)
