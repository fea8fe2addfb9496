"""Which nodes only one side of a lazy choice needs.

A lazy op's inputs are a condition and its two sides. A path lists the choices that lead to a node.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from symgrad.core.gc_pause import with_gc_paused
from symgrad.core.variable import Apply, Variable, toposort

Path: TypeAlias = tuple[tuple[Variable, bool], ...]
# A node that more paths lead to runs whenever the choices that they share are made.
_MOST_PATHS = 32
# Each node holds its whole path, so the work grows with the square of this.
MAX_BRANCH_DEPTH = 256


def is_lazy(node: Apply) -> bool:
    return getattr(node.op, "is_lazy", False)


def onward(path: Path, node: Apply, index: int) -> Path:
    """The path to one of the node's inputs."""
    return (*path, (node.inputs[0], index == 1)) if index and is_lazy(node) else path


def leads_to(start: Path, path: Path) -> bool:
    return path[: len(start)] == start


def _fewest(paths: Iterable[Path]) -> list[Path]:
    found = dict.fromkeys(paths)
    pending = list(found)
    for path in pending:
        if (
            path
            and path[:-1] not in found
            and (*path[:-1], (path[-1][0], not path[-1][1])) in found
        ):
            found[path[:-1]] = None
            pending.append(path[:-1])
    kept: list[Path] = []
    for path in sorted(found, key=len):
        if not any(leads_to(start, path) for start in kept):
            kept.append(path)
        if len(kept) > _MOST_PATHS:
            return [_shared_start(list(found))]
    return kept


def _shared_start(paths: list[Path]) -> Path:
    steps = zip(*paths, strict=False)
    count = next((at for at, step in enumerate(steps) if len(set(step)) > 1), min(map(len, paths)))
    return paths[0][:count]


def paths_to(nodes: Sequence[Apply], outputs: Iterable[Variable]) -> dict[Apply, list[Path]]:
    """A node is needed if the choices of one of its paths are made. `nodes` are in order."""
    if not any(map(is_lazy, nodes)):
        return defaultdict(lambda: [()])
    found: dict[Apply | None, list[Path]] = defaultdict(list)
    for output in outputs:
        found[output.owner].append(())
    paths = {}
    for node in reversed(nodes):
        paths[node] = _fewest(found[node])
        if is_lazy(node) and any(len(path) >= MAX_BRANCH_DEPTH for path in paths[node]):
            raise ValueError(
                f"branches can be nested {MAX_BRANCH_DEPTH} deep at most: choose with where, or "
                f"by an index\n  at {node.source}"
            )
        for index, item in enumerate(node.inputs):
            found[item.owner] += [onward(path, node, index) for path in paths[node]]
    return paths


@with_gc_paused
def sequenced(
    outputs: Sequence[Variable], given: Mapping[Variable, Variable]
) -> tuple[list[tuple[Apply, Path]], list[Variable]]:
    """Copies of the nodes, one for each path, in an order to run; and the copies of the outputs.

    `given` holds the variables that are not to be computed, each with what stands for it.
    """
    nodes = toposort(outputs, given)
    paths = paths_to(nodes, outputs)
    copies: dict[Apply, list[tuple[Path, Apply]]] = {}

    def copy_of(variable: Variable, path: Path) -> Variable:
        if variable in given or variable.owner is None:
            return given.get(variable, variable)
        node = next(copy for start, copy in copies[variable.owner] if leads_to(start, path))
        return node.outputs[variable.index]

    for node in nodes:
        copies[node] = []
        for path in paths[node]:
            inputs = [copy_of(x, onward(path, node, at)) for at, x in enumerate(node.inputs)]
            copies[node].append((path, node.copied(inputs)))

    @functools.cache
    def guard(path: Path) -> Path:
        return path and (*guard(path[:-1]), (copy_of(path[-1][0], path[:-1]), path[-1][1]))

    guards = {copy: guard(path) for versions in copies.values() for path, copy in versions}
    results = [copy_of(output, ()) for output in outputs]
    return [(node, guards[node]) for node in toposort(results, set(given.values()))], results
