"""`grad`, `Lop`, `Rop`, and what follows at once from them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from symgrad.autodiff.forward import pushed_forward
from symgrad.autodiff.masks import Masks
from symgrad.autodiff.overrides import DerivativeRule, Overrides
from symgrad.autodiff.results import (
    Mirrored,
    Points,
    Variables,
    finished,
    mirroring,
    one_of,
    points_for,
    seeds_for,
    variables_of,
    when_disconnected,
)
from symgrad.autodiff.reverse import pulled_back
from symgrad.autodiff.terms import Missing, Term, zeros_for
from symgrad.core.conversion import TensorLike
from symgrad.core.nulls import gradient_dtype, is_null, refuse_nulls
from symgrad.core.origins import printed
from symgrad.core.replacement import as_pairs
from symgrad.core.traversal import graph_inputs
from symgrad.core.types import NullType
from symgrad.core.variable import Constant, Variable
from symgrad.ops.arithmetic import identity


def nulls_surfaced(found: list[Term]) -> list[Term]:
    """A rule or a seed may have built on a null, and then the whole gradient is missing."""

    def null_among(items: list[Term]) -> Missing | None:
        roots = graph_inputs([item for item in items if isinstance(item, Variable)])
        return next((Missing(root.type) for root in roots if isinstance(root.type, NullType)), None)

    return [null_among([item]) or item for item in found] if null_among(found) else found


def gradients_for(
    seeds: Sequence[tuple[Variable, Variable]],
    wrt: Sequence[Variable],
    consider_constant: Variables | None,
    disconnected_inputs: str,
    return_disconnected: str = "zero",
    null_gradients: str = "raise",
    settled: Collection[Variable] = (),
    overrides: Overrides | None = None,
    masks: Masks | None = None,
) -> list[Variable | None]:
    one_of("disconnected_inputs", disconnected_inputs, "raise", "warn", "ignore")
    one_of("return_disconnected", return_disconnected, "zero", "none", "disconnected")
    one_of("null_gradients", null_gradients, "raise", "return")
    refuse_nulls(item for item in graph_inputs([y for y, _ in seeds]) if is_null(item))
    if isinstance(consider_constant, set | frozenset):
        consider_constant = list(consider_constant)
    constant = variables_of(
        [] if consider_constant is None else consider_constant, "consider_constant"
    )
    found, form = pulled_back(seeds, wrt, constant, settled, overrides, masks)
    results: list[Variable | None] = []
    for x, item in zip(wrt, nulls_surfaced(found), strict=True):
        if isinstance(item, Missing):
            item = item.as_variable(x)
            if null_gradients.lower() == "raise":
                refuse_nulls([item])
        elif item is None:
            item = when_disconnected(
                x,
                disconnected_inputs,
                return_disconnected,
                f"the cost does not depend on {x}, or only through shapes, indices or "
                f'disconnected_grad; disconnected_inputs="ignore" gives zeros\n'
                f"  made at {x.source}",
            )
        results.append(zeros_for(x) if isinstance(item, int) else item)
    return finished(results, form, [seed for _, seed in seeds])


@printed(is_derivative=True)
def grad(
    cost: Variable | None,
    wrt: Mirrored,
    consider_constant: Variables | None = None,
    disconnected_inputs: str = "raise",
    add_names: bool = True,
    known_grads: Mapping[Variable, TensorLike] | None = None,
    return_disconnected: str = "zero",
    null_gradients: str = "raise",
    *,
    overrides: Mapping[Any, DerivativeRule] | None = None,
) -> Mirrored:
    """The gradient of a scalar cost for each variable in `wrt`, in the same container.

    Nothing flows back through `consider_constant`. `known_grads` fixes the gradients of some
    variables, and then the cost may be None. `overrides` maps ops to rules in the form of `L_op`.
    """
    variables = variables_of(wrt, "wrt")
    known = dict(seeds_for(as_pairs(known_grads, "known_grads"), "known_grads"))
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
    rules = Overrides(overrides)
    results = gradients_for(
        list(seeds.items()), variables, consider_constant, *policies, settled=known, overrides=rules
    )
    rules.refuse_unused()
    for place, (x, result) in enumerate(zip(variables, results, strict=True)):
        if add_names and cost is not None and cost.name and x.name and result is not None:
            # A constant that has a name would be printed as that name.
            results[place] = named = identity(result) if isinstance(result, Constant) else result
            named.name = f"(d{cost.name}/d{x.name})"
    return mirroring(wrt, results)


@printed(is_derivative=True)
def Lop(
    f: Variables,
    wrt: Mirrored,
    eval_points: Points,
    consider_constant: Variables | None = None,
    disconnected_inputs: str = "raise",
) -> Mirrored:
    """The vector-Jacobian product: `eval_points`, one for each of `f`, times df/dwrt."""
    outputs = variables_of(f, "f")
    points = points_for(f, eval_points, "f")
    seeds = seeds_for(zip(outputs, points, strict=True), "eval_points")
    return mirroring(
        wrt, gradients_for(seeds, variables_of(wrt, "wrt"), consider_constant, disconnected_inputs)
    )


@printed(is_derivative=True)
def Rop(
    f: Mirrored,
    wrt: Variables,
    eval_points: Points,
    disconnected_outputs: str = "raise",
    return_disconnected: str = "zero",
) -> Mirrored:
    """The Jacobian-vector product: df/dwrt times `eval_points`, one for each of `wrt`."""
    one_of("disconnected_outputs", disconnected_outputs, "raise", "warn", "ignore")
    one_of("return_disconnected", return_disconnected, "zero", "none", "disconnected")
    outputs, variables = variables_of(f, "f"), variables_of(wrt, "wrt")
    points = points_for(wrt, eval_points, "wrt")
    refuse_nulls(item for item in graph_inputs(outputs) if is_null(item))
    pairs = zip(variables, points, strict=True)
    seeds = seeds_for([pair for pair in pairs if pair[1] is not None], "eval_points")
    found, form = pushed_forward(outputs, seeds, Masks())
    results: list[Variable | None] = []
    for y, item in zip(outputs, nulls_surfaced(found), strict=True):
        if isinstance(item, Missing):
            item = item.as_variable(y, is_forward=True)
            refuse_nulls([item])
        elif item is None:
            item = when_disconnected(
                y,
                disconnected_outputs,
                return_disconnected,
                f'{y} does not depend on wrt; disconnected_outputs="ignore" gives zeros\n'
                f"  made at {y.source}",
            )
        results.append(zeros_for(y) if isinstance(item, int) else item)
    return mirroring(f, finished(results, form, [seed for _, seed in seeds]))


@printed(is_derivative=True)
def hessian_vector_product(
    cost: Variable, wrt: Mirrored, p: Points, disconnected_inputs: str = "raise"
) -> Mirrored:
    """The Hessian of the cost times `p`, one for each of `wrt`. It never forms the matrix."""
    variables = variables_of(wrt, "wrt")
    points = seeds_for(zip(variables, points_for(wrt, p, "wrt"), strict=True), "p")
    first = grad(cost, variables, disconnected_inputs=disconnected_inputs)
    seeds = [(g, point) for g, (_, point) in zip(first, points, strict=True)]
    return mirroring(wrt, gradients_for(seeds, variables, None, "ignore"))


def subgraph_grad(
    wrt: Sequence[Variable],
    end: Sequence[Variable],
    start: Mapping[Variable, Variable] | None = None,
    cost: Variable | None = None,
    details: bool = False,
) -> tuple[list[Variable] | None, ...]:
    """The gradients for `wrt` and for `end`, from those in `start` and from a cost.

    Nothing flows back through `end`, whose gradients can be the `start` of the next part. With
    `details`, two more lists hold what `start` and what the cost gave, for `wrt` and then `end`.
    """
    if cost is None and not start:
        raise ValueError("subgraph_grad needs a cost, or gradients to start from")
    variables = [*variables_of(wrt, "wrt"), *variables_of(end, "end")]
    from_start = grad(None, variables, end, "ignore", known_grads=start) if start else None
    from_cost = None if cost is None else grad(cost, variables, end, "ignore")
    totals = from_start or from_cost or []
    if from_start and from_cost:
        totals = [first + second for first, second in zip(from_start, from_cost, strict=True)]
    count = len(variables_of(wrt, "wrt"))
    parts = totals[:count], totals[count:]
    return (*parts, from_start, from_cost) if details else parts
