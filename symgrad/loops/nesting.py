"""The arguments and results of a loop's step, which may be nested containers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from symgrad.core import trees
from symgrad.core.trees import LEAF, Structure


def listed(value: object) -> list[Any]:
    """A plain list or tuple has several entries. A named tuple or a dict is one."""
    is_several = isinstance(value, list | tuple) and not trees.is_named_tuple(value)
    return [] if value is None else list(value) if is_several else [value]  # type: ignore[call-overload]


def _is_one_array(item: object) -> bool:
    """A dict with the key "tap" counts too, so that the slip is reported."""
    keys = set(item) if isinstance(item, Mapping) else set()
    return trees.is_numbers(item) or set() < keys <= {"taps", "tap", "initial", "input"}


def opened(entries: object) -> tuple[list[Any], list[Structure | None]]:
    """The leaves of all the entries, and each entry's structure, or None if it is None."""
    leaves, structures = [], []
    for entry in listed(entries):
        own, structure = trees.flatten(entry, _is_one_array)
        if structure.kind and any(x is None or isinstance(x, Mapping) for x in own):
            raise ValueError("a nested entry of a loop holds only arrays, with no None and no taps")
        leaves += own
        structures.append(None if entry is None else structure)
    return leaves, structures


def regrouped(groups: Iterable[Sequence[Any]], structures: Sequence[Structure | None]) -> list[Any]:
    """A step's arguments, from the taps of each leaf."""
    each, arguments = iter(groups), list[Any]()
    for structure in structures:
        if structure and structure.kind:
            arguments.append(trees.unflatten(structure, (taps[0] for taps in each)))
        else:
            arguments += next(each)
    return arguments


def _fitted(
    values: Sequence[Any], structures: Sequence[Structure | None]
) -> list[tuple[list[Any], Structure]] | None:
    if len(values) != len(structures):
        return None
    found = []
    for value, structure in zip(values, structures, strict=True):
        if structure is None:
            found.append(trees.flatten(value, trees.is_numbers))
        elif (leaves := trees.parts_at(structure, value)) is None:
            return None
        else:
            found.append((leaves, structure))
    return found


def outputs_of(
    parts: list[Any], states: Sequence[Structure | None]
) -> list[tuple[list[Any], Structure]]:
    """The leaves and structure of each output, from what a step returned besides updates."""
    spread = [item for part in parts for item in listed(part)]
    if all(state in (None, LEAF) for state in states):
        readings = [spread, parts]
    else:
        readings = [parts, *([spread] if len(parts) == 1 else []), [parts]]
    for values in readings:
        if (found := _fitted(values, states or [None] * len(values))) is not None:
            return found
    if readings[0] is spread:
        raise ValueError(
            f"a step returns {len(spread)} outputs, but outputs_info has {len(states)} entries: "
            "give one for each output, with None for those that are not fed back"
        )
    wanted = ", ".join(str(state or "anything") for state in states)
    given = trees.flatten(parts, trees.is_numbers)[1]
    raise ValueError(
        f"a step must return what is nested as outputs_info is, [{wanted}], not {given}"
    )
