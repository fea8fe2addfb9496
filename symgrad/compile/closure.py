"""Gathers all that a call computes and reads: outputs, updates, givens and shared variables."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from symgrad.core.conversion import TensorLike
from symgrad.core.errors import MissingInputError, UnusedInputError
from symgrad.core.nulls import refuse_nulls
from symgrad.core.replacement import Pairs, as_pairs, replaced, standing_for
from symgrad.core.shared import SharedVariable
from symgrad.core.source_line import inheriting, warn
from symgrad.core.traversal import ancestors, graph_inputs
from symgrad.core.variable import Constant, Variable, toposort
from symgrad.ops.checks import Precaution
from symgrad.ops.views import SpecifyShape
from symgrad.transforms.custom import without_rules


class Closure(NamedTuple):
    """`results` are the outputs, and then the new values of `updated`."""

    inputs: list[Variable]
    shared: list[SharedVariable]
    updated: list[SharedVariable]
    results: list[Variable]

    @property
    def output_count(self) -> int:
        return len(self.results) - len(self.updated)


def with_declared_shape(old: Variable, value: TensorLike, subject: str) -> Variable:
    """The value, checked when it runs against the lengths that only `old` declares."""
    if isinstance(value, Variable):
        refuse_nulls([value])
    new = standing_for(old, value, subject)
    declared = old.type.shape
    axes = tuple(axis for axis, n in enumerate(declared) if n not in (None, new.type.shape[axis]))
    with inheriting(new.source):
        return SpecifyShape(axes)(new, *(declared[axis] for axis in axes)) if axes else new


def closed(
    inputs: Sequence[Variable],
    outputs: Sequence[Variable],
    updates: Pairs | None,
    givens: Pairs | None,
    no_default_updates: bool | Sequence[Variable],
    on_unused_input: str | None,
) -> Closure:
    """`on_unused_input` is None where the user has no such option. An unused input then raises."""
    new_values: dict[SharedVariable, Variable] = {}
    for target, value in as_pairs(updates, "updates"):
        if not isinstance(target, SharedVariable):
            raise TypeError(f"only a shared variable can be updated, and {target} is none")
        if target in new_values:
            raise ValueError(f"the shared variable {target} has two updates")
        new_values[target] = with_declared_shape(target, value, "the update")
    swaps = {x: with_declared_shape(x, new, "the given") for x, new in as_pairs(givens, "givens")}
    for variable in swaps.keys() & set(inputs):
        raise ValueError(f"{variable} is both an input and a key of givens")
    # An input that is computed elsewhere is cut off from its owner.
    cuts = {item: _root_like(item) for item in inputs if item.owner}
    swaps = dict(zip(swaps, replaced(list(swaps.values()), cuts), strict=True)) | cuts

    own = [cuts.get(item, item) for item in inputs]
    results = without_rules(replaced([*outputs, *new_values.values()], swaps))
    results = _within_reach(results, set(own))
    found: dict[Variable, None] = {}
    fresh = results
    while fresh:
        roots = [root for root in graph_inputs(fresh) if root not in found]
        found.update(dict.fromkeys(roots))
        defaults = {
            root: with_declared_shape(root, root.default_update, "the default update")
            for root in roots
            if isinstance(root, SharedVariable)
            and root.default_update is not None
            and root not in new_values
            and no_default_updates is not True
            and root not in (no_default_updates or ())
        }
        new_values.update(defaults)
        fresh = without_rules(replaced(list(defaults.values()), swaps))
        results = results + fresh
    refuse_nulls(found)
    _refuse_missing(found, set(own), results)
    used = set(found).union(*{item.recalled for item in ancestors([*outputs, *results])})
    used.update(graph_inputs([new for old, new in swaps.items() if old in used]))
    if on_unused_input != "ignore":
        _report_unused(own, used, on_unused_input)
    shared = [root for root in found if isinstance(root, SharedVariable)]
    return Closure(own, shared, list(new_values), results)


def _report_unused(inputs: Sequence[Variable], used: set[Variable], policy: str | None) -> None:
    option = ', or pass on_unused_input="ignore" to symgrad.function' if policy else ""
    for index, variable in enumerate(inputs):
        if variable not in used:
            message = (
                f"input {index}, {variable}, is not used by any output or update: remove it"
                f"{option}\n  made at {variable.source}"
            )
            if policy != "warn":
                raise UnusedInputError(message)
            warn(message)


def _root_like(variable: Variable) -> Variable:
    with inheriting(variable.source):
        return variable.type(variable.name)


def _is_missing(root: Variable, inputs: set[Variable]) -> bool:
    return root not in inputs and not isinstance(root, Constant | SharedVariable)


def _within_reach(results: list[Variable], inputs: set[Variable]) -> list[Variable]:
    """The results, less the precautions that need a missing input."""
    lacking = {root for root in graph_inputs(results) if _is_missing(root, inputs)}
    skipped = {}
    for node in toposort(results) if lacking else ():
        if lacking.isdisjoint(node.inputs):
            continue
        if isinstance(node.op, Precaution) and node.inputs[0] not in lacking:
            skipped[node.outputs[0]] = node.inputs[0]
        else:
            lacking.update(node.outputs)
    return _within_reach(replaced(results, skipped), inputs) if skipped else results


def _refuse_missing(
    roots: Iterable[Variable], inputs: set[Variable], results: list[Variable]
) -> None:
    for root in roots:
        if _is_missing(root, inputs):
            users = [node for node in toposort(results) if root in node.inputs]
            use = f"\n  used by {users[0].op} at {users[0].source}" if users else ""
            raise MissingInputError(
                f"the graph needs {root}, which is not among the inputs: add it to them, or "
                f"give it a value with graph_replace\n  made at {root.source}{use}"
            )
