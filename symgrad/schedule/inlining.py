"""Computes a value where it is read, when that costs less than storing it."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from symgrad.core import sizes
from symgrad.core.sizes import Atom
from symgrad.ir import expressions as ir
from symgrad.ir.expressions import AXES, Buffer, Expression, Load, Position, Storage
from symgrad.ir.statements import Loop, Stage, Statement, enclosing
from symgrad.schedule.cost import cost, is_gather, varies
from symgrad.schedule.overwrites import Writes

_DEEPEST = 48  # Substitution recurses over an expression, so its depth is bounded.
_CHEAP = 6  # Less than a store and a load.
_CHEAP_TO_GATHER = 12
_CHEAP_TO_SHIFT = 40  # Storing a value that is read at several indices takes one more pass.


def inlined(statements: Sequence[Statement]) -> list[Statement]:
    """Stages that are no longer read are left for dead-code elimination."""
    writers = Counter(item.buffer for statement in statements for item in statement.writes)
    uses: dict[Buffer, list[tuple[Statement, Load]]] = defaultdict(list)
    for statement in statements:
        for item in statement.reads:
            uses[item.buffer].append((statement, item))
    loops, writes = enclosing(statements, Loop), Writes(statements)
    producers: dict[Buffer, Stage] = {}
    result: list[Statement] = []
    for at, statement in enumerate(statements):
        if isinstance(statement, Stage):
            depth, statement = len(loops[statement]), _absorbing(statement, producers)
            buffer = statement.target.buffer
            is_plain = statement.is_map and not statement.guard and writers[buffer] == 1
            is_plain &= not writes.spoil(at, statement, (reader for reader, _ in uses[buffer]))
            entered = [(load, loops[reader][depth:]) for reader, load in uses[buffer]]
            if is_plain and _pays(statement, uses[buffer]) and _pays_in_loops(statement, entered):
                producers[buffer] = statement
        result.append(statement)
    return result


def _absorbing(stage: Stage, producers: dict[Buffer, Stage]) -> Stage:
    absorbed = dict.fromkeys(producers[x.buffer] for x in stage.reads if x.buffer in producers)
    if not absorbed:
        return stage

    def expand(atom: Atom) -> Atom:
        if isinstance(atom, Load) and atom.buffer in producers:
            value = _value_at(producers[atom.buffer], atom)
            return atom if value is None else ir.masked(value, atom.mask)
        return atom

    nodes = dict.fromkeys(node for item in (*absorbed, stage) for node in item.nodes)
    return replace(stage.changed(lambda x: sizes.transform(x, expand, {})), nodes=tuple(nodes))


def _value_at(producer: Stage, load: Load) -> Expression | None:
    target = producer.target
    if load.shape == target.shape:
        indices = iter(load.indices)
        axes = tuple(0 if length == 1 else next(indices) for length in producer.extents)
        return ir.at(producer.value, axes)
    # Under a reshape, work that goes item by item through whole buffers is simply reshaped too.
    atoms = sizes.all_atoms(producer.value)
    leaves = [atom for atom in atoms if isinstance(atom, Load | Position) and varies(atom)]
    if all(isinstance(item, Load) and item.operands[2:] == target.operands[2:] for item in leaves):
        moved = (Load(*item.operands[:2], load.shape, load.indices, 1) for item in leaves)
        return sizes.substitute(producer.value, dict(zip(leaves, moved, strict=True)))
    return None


def _repeats(reader: Stage, load: Load) -> bool:
    """Whether the reader's loops come to the same item many times."""
    used = sizes.symbols_in(load.indices)
    axes = zip(AXES, reader.extents, strict=False)
    return bool(load.indices) and any(n != 1 and axis.atom not in used for axis, n in axes)


def _pays(producer: Stage, uses: list[tuple[Statement, Load]]) -> bool:
    most = _affordable(producer, uses)
    if most < 0 or producer.value.depth > _DEEPEST:
        return False
    return most == math.inf or cost(producer.value, everything=not producer.target.indices) <= most


def _affordable(producer: Stage, uses: list[tuple[Statement, Load]]) -> float:
    """The greatest cost at which the value is better computed by its readers."""
    is_stored = producer.target.buffer.storage is not Storage.TEMPORARY or not all(
        isinstance(reader, Stage)
        and (load.shape == producer.target.shape or _value_at(producer, load) is not None)
        for reader, load in uses
    )
    if is_stored:
        return 0
    if any(isinstance(reader, Stage) and _repeats(reader, load) for reader, load in uses):
        return 2
    if any(load.mask != 1 for _, load in uses) and any(item.mask != 1 for item in producer.reads):
        return -1  # Each level of nested choices would repeat the conditions of all below it.
    if any(is_gather(load) for _, load in uses):
        return _CHEAP_TO_GATHER
    if len(uses) == 1:
        return math.inf
    shifts = len({load.indices for _, load in uses}) - 1
    return max(_CHEAP, _CHEAP_TO_SHIFT / shifts) if shifts > 0 else _CHEAP


def _pays_in_loops(producer: Stage, entered: list[tuple[Load, tuple[Loop, ...]]]) -> bool:
    """Work moves into a loop only if it is cheap, and each iteration does another part of it."""
    if not any(loops for _, loops in entered):
        return True
    pairs = ((load, loop) for load, loops in entered for loop in loops)
    moves = all(loop.counter.atom in sizes.symbols_in(load.indices) for load, loop in pairs)
    return cost(producer.value, everything=True) <= (_CHEAP if moves else 0)
