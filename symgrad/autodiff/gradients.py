"""`grad` and `Lop`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from symgrad.autodiff.results import (
    finished,
    items_of,
    mirroring,
    one_of,
    report_disconnected,
    seed_for,
    variables_of,
)
from symgrad.autodiff.reverse import Missing, Sweep, in_gradient, zeros_for
from symgrad.autodiff.stable import StableForm
from symgrad.core.nulls import gradient_dtype, is_null, refuse_nulls
from symgrad.core.replacement import as_pairs
from symgrad.core.traversal import graph_inputs
from symgrad.core.types import NullType, disconnected_type
from symgrad.core.variable import Constant, Variable


def pulled_back(
    seeds: Sequence[tuple[Variable, Variable]],
    wrt: Sequence[Variable],
    constant: Iterable[Variable] = (),
    settled: Iterable[Variable] = (),
    overrides: Mapping[Any, Callable[..., Any]] | None = None,
    marked: bool = False,
) -> tuple[list[Any], StableForm]:
    """For each of `wrt`, in the stable graph: a variable, 0, a Missing, or None if disconnected."""
    constant, settled = list(constant), list(settled)
    form = StableForm([y for y, _ in seeds], [*wrt, *constant, *settled])
    sweep = Sweep(overrides)
    for y, (original, seed) in zip(form.outputs, seeds, strict=True):
        with in_gradient(original.source):
            sweep.add(y, seed)
    sweep.marked.update(form.outputs if marked else ())
    sweep.run(*({form.final[x] for x in group} for group in (wrt, constant, settled)))
    return [sweep.gradients.get(form.final[x]) for x in wrt], form


def _nulls_surfaced(found: list[Any]) -> list[Any]:
    """A rule or a seed may have built on a null, and then the whole gradient is missing."""

    def null_among(items: list[Any]) -> Missing | None:
        roots = graph_inputs([item for item in items if isinstance(item, Variable)])
        return next((Missing(root.type) for root in roots if isinstance(root.type, NullType)), None)

    return [null_among([item]) or item for item in found] if null_among(found) else found


def _gradients(
    seeds: Sequence[tuple[Variable, Variable]],
    wrt: Sequence[Variable],
    consider_constant: Any,
    disconnected_inputs: str,
    return_disconnected: str = "zero",
    null_gradients: str = "raise",
    **options: Any,
) -> list[Any]:
    one_of("disconnected_inputs", disconnected_inputs, "raise", "warn", "ignore")
    one_of("return_disconnected", return_disconnected, "zero", "none", "disconnected")
    one_of("null_gradients", null_gradients, "raise", "return")
    refuse_nulls(item for item in graph_inputs([y for y, _ in seeds]) if is_null(item))
    if isinstance(consider_constant, set | frozenset):
        consider_constant = list(consider_constant)
    constant = variables_of(
        [] if consider_constant is None else consider_constant, "consider_constant"
    )
    found, form = pulled_back(seeds, wrt, constant, **options)
    results: list[Any] = []
    for x, item in zip(wrt, _nulls_surfaced(found), strict=True):
        if isinstance(item, Missing):
            item = item.as_variable(x)
            refuse_nulls([item] if null_gradients.lower() == "raise" else [])
        elif item is None:
            report_disconnected(
                disconnected_inputs.lower(),
                f"the cost does not depend on {x}, or only through shapes, indices or "
                f'disconnected_grad; disconnected_inputs="ignore" gives zeros\n'
                f"  made at {x.source}",
            )
            item = {"zero": 0, "none": None}.get(return_disconnected.lower(), disconnected_type())
        results.append(zeros_for(x) if isinstance(item, int) else item)
    return finished(results, form, [seed for _, seed in seeds])


def grad(
    cost: Variable | None,
    wrt: Any,
    consider_constant: Any = None,
    disconnected_inputs: str = "raise",
    add_names: bool = True,
    known_grads: Mapping[Variable, Any] | None = None,
    return_disconnected: str = "zero",
    null_gradients: str = "raise",
    *,
    overrides: Mapping[Any, Callable[..., Any]] | None = None,
) -> Any:
    """The gradient of a scalar cost for each variable in `wrt`, in the same container.

    Nothing flows back through `consider_constant`. `known_grads` fixes the gradients of some
    variables, and then the cost may be None. `overrides` maps ops to rules in the form of `L_op`.
    """
    variables = variables_of(wrt, "wrt")
    known = {y: seed_for(y, g, "known_grads") for y, g in as_pairs(known_grads, "known_grads")}
    seeds = dict(known)
    if cost is not None or not known:
        if not isinstance(cost, Variable):
            raise TypeError(f"the cost must be a scalar variable, not {cost!r:.80}")
        refuse_nulls([cost])
        if cost.ndim:
            raise TypeError(
                f"the cost must be a scalar, but {cost} is {cost.type}: take its sum or mean, "
                "or use jacobian"
            )
        seeds.setdefault(cost, Constant.of(np.ones((), gradient_dtype(cost))))
    policies = disconnected_inputs, return_disconnected, null_gradients
    options: Any = {"settled": known, "overrides": overrides}
    results = _gradients(list(seeds.items()), variables, consider_constant, *policies, **options)
    for x, result in zip(variables, results, strict=True):
        if add_names and cost is not None and cost.name and x.name and result is not None:
            result.name = f"(d{cost.name}/d{x.name})"
    return mirroring(wrt, results)


def Lop(
    f: Any,
    wrt: Any,
    eval_points: Any,
    consider_constant: Any = None,
    disconnected_inputs: str = "raise",
) -> Any:
    """The vector-Jacobian product: `eval_points`, one for each of `f`, times df/dwrt."""
    outputs = variables_of(f, "f")
    points = items_of(eval_points)
    if len(points) != len(outputs):
        raise ValueError(f"f has {len(outputs)} variables, but eval_points has {len(points)}")
    seeds = [(y, seed_for(y, g, "eval_points")) for y, g in zip(outputs, points, strict=True)]
    return mirroring(
        wrt, _gradients(seeds, variables_of(wrt, "wrt"), consider_constant, disconnected_inputs)
    )
