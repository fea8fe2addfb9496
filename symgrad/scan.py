"""Loops: `scan`, and the maps and folds that are made of it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.errors import MissingInputError
from symgrad.core.nulls import refuse_nulls
from symgrad.core.records import record
from symgrad.core.replacement import as_pairs
from symgrad.core.shapes import escaped
from symgrad.core.shared import SharedVariable
from symgrad.core.traversal import graph_inputs
from symgrad.core.trees import is_named_tuple, unflatten
from symgrad.core.types import is_float
from symgrad.core.variable import Variable, serials, toposort
from symgrad.loops.builder import LoopBuilder, frontier
from symgrad.loops.nesting import listed, opened, outputs_of, regrouped
from symgrad.loops.scan import CheckpointedScan
from symgrad.ops.arguments import fixed_integer, integer_scalar
from symgrad.ops.arithmetic import minimum
from symgrad.ops.checks import AtMost
from symgrad.ops.elementwise import cast
from symgrad.ops.views import length

__all__ = ["foldl", "foldr", "map", "reduce", "scan", "until"]

# A sequence or a state: an array, a dict that also has its taps, or None for no state.
Entry: TypeAlias = TensorLike | Mapping[str, TensorLike | None] | None
Entries: TypeAlias = Entry | Sequence[Entry]
Step: TypeAlias = Callable[..., object]
Updates: TypeAlias = dict[SharedVariable, Variable]
Result: TypeAlias = tuple[Any, Updates]


@record
class until:
    """Returned last by a step, it ends the loop after the first step where the condition holds."""

    condition: TensorLike


def _entry(
    entry: Entry, key: str, default_tap: int, subject: str
) -> tuple[Variable | None, list[int], str]:
    """The variable or None, its taps, and its name for errors."""
    fields = entry if isinstance(entry, Mapping) else {key: entry}
    if unknown := fields.keys() - {key, "taps"}:
        raise ValueError(f"{subject} is a dict with the keys {key!r} and 'taps', not {unknown}")
    taps = [fixed_integer(tap, "a tap") for tap in listed(fields.get("taps"))] or [default_tap]
    variable = None if (value := fields.get(key)) is None else as_tensor_variable(value)
    if variable is None and (key == "input" or fields.get("taps")):
        raise ValueError(f"{subject} needs a value for {key!r}")
    label = subject if variable is None or not variable.name else f"{subject} ({variable})"
    return variable, taps, label


def _count_and_slices(
    sequences: Entries, n_steps: int | Variable | None, backwards: bool
) -> tuple[Variable, list[list[Variable]]]:
    """The slices are those for the taps of each sequence."""
    count = None if n_steps is None else cast(integer_scalar(n_steps, "n_steps"), "int64")
    slices, supplies = [], []
    for index, entry in enumerate(listed(sequences)):
        x, taps, label = _entry(entry, "input", 0, f"sequence {index}")
        assert x is not None
        if not x.ndim:
            raise TypeError(f"{label} is a scalar: pass it in non_sequences")
        before, after = -min(0, *taps), max(0, *taps)
        supply = length(x, 0) - (before + after) if before + after else length(x, 0)
        if before + after:
            template = f"{escaped(label)} has {{}} items, too few for its taps {taps}"
            supply = AtMost("scan", template)(supply, 0, supply, length(x, 0))
        if count is not None:
            template = f"{escaped(label)} has items for {{}} steps, but n_steps is {{}}: lower it"
            count = AtMost("scan", template)(count, count, supply, supply, count)
        supplies.append(supply)
        parts = [x[before + tap : (tap - after) or None] if before + after else x for tap in taps]
        slices.append([part[::-1] if backwards else part for part in parts])
    if count is None and not supplies:
        raise ValueError("scan needs n_steps, or a sequence to take the number of steps from")
    return functools.reduce(minimum, supplies) if count is None else count, slices


def _carries_for_taps(
    builder: LoopBuilder, initial: Variable, taps: list[int], label: str
) -> list[Variable]:
    """A carry for each step back that the taps reach, oldest first."""
    if max(taps) >= 0:
        raise ValueError(f"the taps of {label} must be negative, but they are {taps}")
    if taps == [-1]:
        return [builder.carry(initial, label)]
    if not initial.ndim:
        raise TypeError(
            f"{label} has the taps {taps}, so its first axis must list {-min(taps)} values"
        )
    depth, given = -min(taps), length(initial, 0)
    check = AtMost(
        "scan", f"{escaped(label)} must list {depth} values for its taps {taps}, not {{}}"
    )
    initial = check(check(initial, depth, given, given), given, depth, given)
    return [builder.carry(initial[index], label) for index in range(depth)]


def _states(
    builder: LoopBuilder, outputs_info: Entries
) -> tuple[list[list[Variable]], list[list[Variable]]]:
    """Each output's carries, which are none if it is not fed back; and those that a step takes."""
    carries, tapped = [], []
    for index, entry in enumerate(listed(outputs_info)):
        initial, taps, label = _entry(entry, "initial", -1, f"state {index}")
        past = [] if initial is None else _carries_for_taps(builder, initial, taps, label)
        carries.append(past)
        tapped.append([past[tap] for tap in taps if past])
    return carries, tapped


def _non_sequence(value: TensorLike) -> Variable:
    variable = as_tensor_variable(value)
    variable.weak |= type(value) in (int, float)
    return variable


def _parts_of(
    result: object,
) -> tuple[list[TensorLike], list[tuple[Variable, TensorLike]], TensorLike | None]:
    """The outputs, the updates and the condition that a step returned."""

    def is_pair(item: object) -> bool:
        parts = listed(item)
        return len(parts) == 2 and isinstance(parts[0], SharedVariable)

    def is_updates(item: object) -> bool:
        if isinstance(item, Mapping):
            return all(isinstance(key, Variable) for key in item)
        is_plain = isinstance(item, list | tuple) and not is_named_tuple(item)
        return is_plain and bool(item) and all(is_pair(part) for part in listed(item))

    parts: list[Any] = [result] if is_updates(result) else listed(result)
    condition = parts.pop().condition if parts and isinstance(parts[-1], until) else None
    updates = [
        pair for part in parts if is_updates(part) for pair in as_pairs(part, "a step's updates")
    ]
    outputs = [part for part in parts if not is_updates(part)]
    if any(isinstance(item, until) for part in outputs for item in listed(part)):
        raise ValueError("until(...) must be the last thing that a step returns")
    return outputs, updates, condition


def _next_value(carry: Variable, value: TensorLike, label: str) -> Variable:
    new = as_tensor_variable(value)
    adapts = (type(value) in (int, float) or new.weak) and (
        is_float(carry.dtype) or not is_float(new.dtype)
    )
    if not adapts and not np.can_cast(new.dtype, carry.dtype):
        raise TypeError(
            f"{label} starts as {carry.dtype}, but a step gives {new.dtype}, which would lose "
            f"precision: make the initial value {new.dtype}, or cast the step's result"
        )
    if not carry.type.admits(new.type.shape):
        error = ValueError if new.ndim == carry.ndim else TypeError
        raise error(
            f"{label} starts with rank {carry.ndim} and shape {carry.type.shape}, but a step gives "
            f"rank {new.ndim} and shape {new.type.shape}: give the initial value the shape that "
            "the step returns"
        )
    return cast(value if type(value) in (int, float) else new, carry.dtype)


def _fed_back(builder: LoopBuilder, past: list[Variable], value: TensorLike) -> Variable:
    """A step's output. Its carries, if it has any, each move on by one step."""
    if not past:
        return as_tensor_variable(value)
    output = _next_value(past[-1], value, builder.labels[past[-1]])
    builder.updated.update(zip(past, [*past[1:], output], strict=True))
    return output


def _stop(condition: TensorLike) -> Variable:
    stop = cast(condition, "bool")
    if stop.ndim:
        raise TypeError(f"the condition of until must be a scalar, not {stop.type}: use any or all")
    return stop


def _require_passed(outer: list[Variable], fixed: set[Variable]) -> None:
    for root in graph_inputs(outer, fixed):
        if isinstance(root, SharedVariable) and root not in fixed:
            raise MissingInputError(
                f"a step reads {root}, which strict=True wants in non_sequences"
            )


class _Closure:
    """Tells a step's own variables from those around it, and carries shared ones that change."""

    def __init__(self, builder: LoopBuilder, first_serial: int, fixed: list[Variable]) -> None:
        self.builder, self.first_serial, self.fixed = builder, first_serial, set(fixed)
        self.carried: dict[SharedVariable, Variable] = {}
        self.changing: set[Variable] = set()

    def update(self, shared: Variable, value: TensorLike) -> None:
        if not isinstance(shared, SharedVariable):
            raise TypeError(f"a step can update only shared variables, and {shared} is none")
        label = f"the shared variable {shared}"
        self.carried[shared] = carry = self.builder.carry(shared, label)
        self.builder.updated[carry] = _next_value(carry, value, label)
        self.changing.add(shared)

    def is_own(self, x: Variable | None) -> bool:
        return x is not None and x.owner is not None and x.owner.serial > self.first_serial

    def _is_inside(self, x: Variable) -> bool:
        is_input = x in self.builder.initials or x in self.builder.sequences
        return is_input or x in self.changing or self.is_own(x)

    def outer_variables(self, outputs: list[Variable]) -> list[Variable]:
        """Default updates, such as those of random draws, are made at every step."""
        while True:
            results = [*outputs, *self.builder.updated.values()]
            for node in toposort(results) if self.changing else ():
                if not self.changing.isdisjoint(node.inputs):
                    self.changing.update(set(node.outputs) - self.fixed)
            outer = frontier(results, self._is_inside)
            pending = {
                x: new for x in outer if (new := getattr(x, "default_update", None)) is not None
            }
            if not pending:
                return outer
            for pair in pending.items():
                self.update(*pair)


def _run(
    fn: Step, sequences: Entries, outputs_info: Entries, non_sequences: TensorLike | None,
    backwards: bool, name: str | None, n_steps: int | Variable | None = None, truncation: int = -1,
    strict: bool = False, checkpoint: bool = False, last_only: bool = False,
) -> Result:  # fmt: skip
    if fixed_integer(truncation, "truncate_gradient") < 1 and truncation != -1:
        raise ValueError(
            f"truncate_gradient must be positive, or -1 for all steps, not {truncation}"
        )
    (sequences, of_items), (outputs_info, of_states) = opened(sequences), opened(outputs_info)
    count, slices = _count_and_slices(sequences, n_steps, backwards)
    builder = LoopBuilder(count, name or "scan", None if truncation == -1 else int(truncation))
    if checkpoint:
        builder.kind = CheckpointedScan
    carries, tapped = _states(builder, outputs_info)
    constants, of_constants = opened(non_sequences)
    fixed = [_non_sequence(item) for item in constants]
    closure = _Closure(builder, next(serials), fixed)
    groups = [*([builder.item(x) for x in taps] for taps in slices), *tapped, *([x] for x in fixed)]
    parts, updates, condition = _parts_of(
        fn(*regrouped(groups, [*of_items, *of_states, *of_constants]))
    )
    nested, pasts = outputs_of(parts, of_states), iter(carries)
    values, carries = [value for leaves, _ in nested for value in leaves], []
    for (leaves, _), state in itertools.zip_longest(nested, of_states):
        carries += [next(pasts) for _ in leaves] if state else [next(pasts, [])] * len(leaves)
    outputs = [_fed_back(builder, past, value) for past, value in zip(carries, values, strict=True)]
    for pair in updates:
        closure.update(*pair)
    if condition is not None:
        builder.stop = _stop(condition)
    outer = closure.outer_variables([*outputs, *listed(builder.stop)])
    refuse_nulls(outer)
    if strict:
        _require_passed(outer, closure.fixed)
    swaps = {x: builder.constant(x) for x in outer}
    swaps.update(closure.carried.items())
    loop = builder.built(outputs, swaps)
    new_values = {shared: loop.finals[carry] for shared, carry in closure.carried.items()}
    for shared, value in new_values.items():
        if closure.is_own(shared.default_update):
            shared.default_update = value
    if last_only:
        pairs = zip(outputs, carries, strict=True)
        results = [loop.finals[past[-1]] if past else loop.histories[x][-1] for x, past in pairs]
    else:
        results = [loop.histories[x] for x in outputs]
    remaining = iter(results)
    trees = [unflatten(structure, remaining) for _, structure in nested]
    return trees[0] if len(trees) == 1 else trees or None, new_values


def scan(
    fn: Step,
    sequences: Entries = None,
    outputs_info: Entries = None,
    non_sequences: TensorLike | None = None,
    n_steps: int | Variable | None = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    *,
    name: str | None = None,
    strict: bool = False,
    return_updates: bool = True,
    checkpoint: bool = False,
) -> Any:
    """Run `fn` once a step, and return its outputs for all the steps, and the updates it made.

    `fn` takes the taps of the sequences, then those of the states in `outputs_info`, then
    `non_sequences`. It returns outputs, then perhaps updates, then perhaps `until(condition)`.
    With `checkpoint`, a gradient keeps the states of about the square root of the steps.
    """
    options = go_backwards, name, n_steps, truncate_gradient, strict, checkpoint
    outputs, updates = _run(fn, sequences, outputs_info, non_sequences, *options)
    if not return_updates and any(new is not x.default_update for x, new in updates.items()):
        raise ValueError("a step updates shared variables, so return_updates cannot be False")
    return (outputs, updates) if return_updates else outputs


def last_states(step: Step, states: Sequence[Variable], most: int | Variable, name: str) -> Any:
    """The states after a loop that has no sequence."""
    return _run(step, None, list(states), None, False, name, most, last_only=True)[0]


def map(
    fn: Step,
    sequences: Entries,
    non_sequences: TensorLike | None = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    *,
    name: str | None = None,
) -> Result:
    """A `scan` with no state. It returns the outputs and the updates."""
    return scan(
        fn, sequences, None, non_sequences, None, truncate_gradient, go_backwards, name=name
    )


def reduce(
    fn: Step,
    sequences: Entries,
    outputs_info: Entries,
    non_sequences: TensorLike | None = None,
    go_backwards: bool = False,
    *,
    name: str | None = None,
) -> Result:
    """The last states of a `scan`, which are the initial ones after no step, and the updates."""
    return _run(fn, sequences, outputs_info, non_sequences, go_backwards, name, last_only=True)


def foldl(
    fn: Step,
    sequences: Entries,
    outputs_info: Entries,
    non_sequences: TensorLike | None = None,
    *,
    name: str | None = None,
) -> Result:
    """`reduce`, from the first item to the last."""
    return reduce(fn, sequences, outputs_info, non_sequences, name=name)


def foldr(
    fn: Step,
    sequences: Entries,
    outputs_info: Entries,
    non_sequences: TensorLike | None = None,
    *,
    name: str | None = None,
) -> Result:
    """`reduce`, from the last item to the first."""
    return reduce(fn, sequences, outputs_info, non_sequences, True, name=name)
