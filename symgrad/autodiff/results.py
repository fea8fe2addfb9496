"""What `grad` and its kin share: containers, checks on arguments, and the last touches."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from symgrad.autodiff.precautions import with_checks_of
from symgrad.autodiff.stable import StableForm
from symgrad.core.conversion import as_tensor_variable
from symgrad.core.errors import DisconnectedInputError
from symgrad.core.nulls import gradient_dtype, is_disconnected, is_null
from symgrad.core.source_line import warn
from symgrad.core.traversal import ancestors
from symgrad.core.types import TensorType, disconnected_type
from symgrad.core.variable import Constant, Variable
from symgrad.ops.arithmetic import identity
from symgrad.ops.checks import Precaution
from symgrad.ops.elementwise import cast
from symgrad.ops.views import lengths
from symgrad.pipeline import tidied
from symgrad.rewrites.facts import Facts

Mirrored = TypeVar("Mirrored")  # A variable, or a list, tuple or dict of them.


def items_of(container: Any) -> list[Any]:
    if isinstance(container, Mapping):
        return list(container.values())
    return list(container) if isinstance(container, list | tuple) else [container]


def points_for(container: Any, points: Any, subject: str) -> list[Any]:
    """One of `eval_points` for each item of the container. Two dicts are matched by key."""
    if isinstance(container, Mapping) and isinstance(points, Mapping):
        if container.keys() != points.keys():
            raise ValueError(
                f"eval_points must have the keys of {subject}, {[*container]}, not {[*points]}"
            )
        return [points[key] for key in container]
    count, items = len(items_of(container)), items_of(points)
    if len(items) != count:
        raise ValueError(f"{subject} has {count} variables, but eval_points has {len(items)}")
    return items


def variables_of(container: Any, subject: str) -> list[Variable]:
    items = items_of(container)
    for item in items:
        if not isinstance(item, Variable):
            raise TypeError(
                f"{subject} must be a variable, or a list, tuple or dict of them, not {item!r:.80}"
            )
    return items


def mirroring(container: Any, items: Sequence[Any]) -> Any:
    if isinstance(container, Mapping):
        return dict(zip(container, items, strict=True))
    if isinstance(container, list | tuple):
        return list(items) if isinstance(container, list) else tuple(items)
    return items[0]


def one_of(name: str, value: Any, *choices: str) -> None:
    if not isinstance(value, str) or value.lower() not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def seeds_for(
    pairs: Iterable[tuple[Variable, Any]], subject: str
) -> list[tuple[Variable, Variable]]:
    """Each variable with the direction given for it, whose shape the call will check."""
    seeds, facts = [(x, _seed_for(x, seed, subject)) for x, seed in pairs], Facts()
    doubtful = [
        (index, x, seed)
        for index, (x, seed) in enumerate(seeds)
        if x.ndim and isinstance(seed.type, TensorType) and facts.shape(x) != facts.shape(seed)
    ]
    models = [x for _, x, _ in doubtful]
    # Traced to where they come from, the lengths need no output to be computed.
    found = iter(tidied([item for x in models for item in lengths(x)], models))
    for index, x, seed in doubtful:
        wanted, given = [next(found) for _ in range(x.ndim)], lengths(seed)
        misfit = sum(abs(first - second) for first, second in zip(wanted, given, strict=True))
        shape = str(("{}",) * x.ndim).replace("'", "")
        check = Precaution(subject, f"the shape must be {shape}, not {shape}")
        seeds[index] = x, check(seed, misfit, 0, *wanted, *given)
    return seeds


def _seed_for(x: Variable, seed: Any, subject: str) -> Variable:
    seed = as_tensor_variable(seed)
    if is_disconnected(seed) or is_null(seed):
        return seed
    if not x.type.admits(seed.type.shape):
        raise ValueError(f"{subject} for {x} must have shape {x.type.shape}, not {seed.type.shape}")
    return cast(seed, gradient_dtype(x))


def when_disconnected(policy: str, returned: str, message: str) -> Any:
    """What stands for a disconnected derivative, if the policy allows one."""
    if policy.lower() == "raise":
        raise DisconnectedInputError(message)
    if policy.lower() == "warn":
        warn(message)
    return {"zero": 0, "none": None, "disconnected": disconnected_type()}[returned.lower()]


def _is_array(item: Any) -> bool:
    return isinstance(item, Variable) and isinstance(item.type, TensorType)


def written_out(results: list[Any], form: StableForm, given: Sequence[Variable] = ()) -> list[Any]:
    """The results that are arrays, tidied and in terms of the original graph."""
    arrays = list(filter(_is_array, results))
    tidy = dict(zip(arrays, tidied(form.restored(arrays), [*form.originals, *given]), strict=True))
    return [tidy.get(item, item) for item in results]


def finished(results: list[Any], form: StableForm, given: Sequence[Variable]) -> list[Any]:
    """Each array is made a variable of its own, which recalls the graph's inputs and checks."""
    old = set(ancestors([*form.originals, *given]))
    roots = {item for item in old if item.owner is None and not isinstance(item, Constant)}
    recalled = frozenset(roots.union(*{item.recalled for item in old}))
    results = written_out(results, form, given)
    indices = [index for index, item in enumerate(results) if _is_array(item)]
    checked = with_checks_of(form.written, [results[index] for index in indices])
    for index, result in zip(indices, checked, strict=True):
        if isinstance(result, Constant) and result.name is None:
            result = Constant.of(result.data)
        elif result in old or result.weak or result.owner is None:
            result = identity.make_node(result).outputs[0]
        old.add(result)
        result.recalled, results[index] = recalled, result
    return results
