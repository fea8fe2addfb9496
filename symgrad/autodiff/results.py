"""What `grad` and its kin share: containers, checks on arguments, and the last touches."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeGuard, TypeVar

from symgrad.autodiff.precautions import with_checks_of
from symgrad.autodiff.stable import StableForm
from symgrad.autodiff.terms import Term, zeros_for
from symgrad.core import trees
from symgrad.core.conversion import TensorLike, as_tensor_variable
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

Variables: TypeAlias = Variable | Collection[Variable] | Mapping[Any, Variable]
# Directions, in the container of the variables that they go with. None gives no direction.
Points: TypeAlias = TensorLike | Sequence[TensorLike | None] | Mapping[Any, TensorLike | None]
Mirrored = TypeVar("Mirrored")  # A variable, or nested lists, tuples and dicts of them.


def points_for(container: object, points: Points, subject: str) -> list[Any]:
    """One of `eval_points` for each variable of the container."""
    variables, structure = trees.flatten(container)
    if (found := trees.parts_at(structure, points)) is not None and (
        structure.kind or not isinstance(points, list | tuple)
    ):
        return found
    if any(child.kind for child in structure.children):
        return trees.matched(structure, points, "eval_points", subject)
    if isinstance(container, Mapping) and isinstance(points, Mapping):
        raise ValueError(
            f"eval_points must have the keys of {subject}, {[*container]}, not {[*points]}"
        )
    items: Any = points.values() if isinstance(points, Mapping) else points
    items = list(items) if isinstance(points, Mapping | list | tuple) else [points]
    if len(items) != len(variables):
        raise ValueError(
            f"{subject} has {len(variables)} variables, but eval_points has {len(items)}"
        )
    return items


def variables_of(container: object, subject: str) -> list[Variable]:
    items, _ = trees.flatten(container)
    for item in items:
        if not isinstance(item, Variable):
            raise TypeError(
                f"{subject} must be a variable, or a list, tuple or dict of them, not {item!r:.80}"
            )
    return items


def mirroring(container: object, items: Sequence[Variable | None]) -> Any:
    return trees.unflatten(trees.flatten(container)[1], items)


def one_of(name: str, value: object, *choices: str) -> None:
    if not isinstance(value, str) or value.lower() not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def seeds_for(
    pairs: Iterable[tuple[Variable, TensorLike]], subject: str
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


def _seed_for(x: Variable, seed: TensorLike, subject: str) -> Variable:
    seed = as_tensor_variable(seed)
    if is_disconnected(seed) or is_null(seed):
        return seed
    if not x.type.admits(seed.type.shape):
        raise ValueError(f"{subject} for {x} must have shape {x.type.shape}, not {seed.type.shape}")
    return cast(seed, gradient_dtype(x))


def when_disconnected(x: Variable, policy: str, returned: str, message: str) -> Variable | None:
    """What stands for a disconnected derivative like x, if the policy allows one."""
    if policy.lower() == "raise":
        raise DisconnectedInputError(message)
    if policy.lower() == "warn":
        warn(message)
    if returned.lower() == "zero":
        return zeros_for(x)
    return None if returned.lower() == "none" else disconnected_type()


def _is_array(item: Term) -> TypeGuard[Variable]:
    return isinstance(item, Variable) and isinstance(item.type, TensorType)


def written_out(
    terms: Sequence[Term], form: StableForm, given: Sequence[Variable] = ()
) -> dict[Variable, Variable]:
    """Each term that is an array, with its tidied form in the variables of the original graph."""
    arrays = [item for item in terms if _is_array(item)]
    return dict(zip(arrays, tidied(form.restored(arrays), [*form.originals, *given]), strict=True))


def finished(
    results: list[Variable | None], form: StableForm, given: Sequence[Variable]
) -> list[Variable | None]:
    """Each array is made a variable of its own, which recalls the graph's inputs and checks."""
    old = set(ancestors([*form.originals, *given]))
    roots = {item for item in old if item.owner is None and not isinstance(item, Constant)}
    recalled = frozenset(roots.union(*{item.recalled for item in old}))
    tidy = written_out(results, form, given)
    arrays = {index: tidy[item] for index, item in enumerate(results) if _is_array(item)}
    for index, result in zip(arrays, with_checks_of(form.written, [*arrays.values()]), strict=True):
        if isinstance(result, Constant) and result.name is None:
            result = Constant.of(result.data)
        elif result in old or result.weak or result.owner is None:
            result = identity.make_node(result).outputs[0]
        old.add(result)
        result.recalled, results[index] = recalled, result
    return results
