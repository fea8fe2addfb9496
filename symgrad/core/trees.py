"""Nested lists, tuples, named tuples and dicts. Anything else in them is a leaf."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np


class Structure(NamedTuple):
    """A tree without its leaves. `kind` is a container's class, or None for a leaf."""

    kind: Any = None
    children: tuple[Structure, ...] = ()
    keys: tuple[Hashable, ...] = ()

    @property
    def leaf_count(self) -> int:
        return sum(child.leaf_count for child in self.children) if self.kind else 1

    def __str__(self) -> str:
        return repr(unflatten(self, [...] * self.leaf_count)).replace("Ellipsis", "*")


LEAF = Structure()


class Wrapper:
    """A container of one leaf, as a sparse matrix is of its `values`. Its key is its `pattern`."""

    pattern: Any
    values: Any

    @classmethod
    def around(cls, pattern: Any, values: Any) -> Any:
        raise NotImplementedError


def is_named_tuple(item: object) -> bool:
    return isinstance(item, tuple) and hasattr(item, "_fields")


def is_numbers(item: object) -> bool:
    """Whether it is a plain list or tuple that spells out an array."""
    if not isinstance(item, list | tuple) or not item or is_named_tuple(item):
        return False
    return all(isinstance(x, int | float | np.generic) or is_numbers(x) for x in item)


def listed(items: Any) -> Any:
    """A flat tuple, or an iterable that is no container or array, becomes a list."""
    if isinstance(items, tuple) and not is_named_tuple(items):
        return items if any(child.kind for child in flatten(items)[1].children) else list(items)
    is_other = not isinstance(items, Mapping | tuple) and not hasattr(items, "ndim")
    return list(items) if is_other and isinstance(items, Iterable) else items


def _structure(tree: Any, leaves: list[Any], is_leaf: Callable[[Any], bool] | None) -> Structure:
    if not isinstance(tree, (list, tuple, Wrapper, Mapping)) or (is_leaf and is_leaf(tree)):
        leaves.append(tree)
        return LEAF
    if isinstance(tree, Wrapper):
        leaves.append(tree.values)
        return Structure(type(tree), (LEAF,), (tree.pattern,))
    if not isinstance(tree, (list, tuple)):
        children = [_structure(item, leaves, is_leaf) for item in tree.values()]
        return Structure(dict, tuple(children), tuple(tree))
    kind = list if isinstance(tree, list) else type(tree) if is_named_tuple(tree) else tuple
    return Structure(kind, tuple([_structure(item, leaves, is_leaf) for item in tree]))


def flatten(tree: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _structure(tree, leaves, is_leaf)


def _built(structure: Structure, leaves: Iterator[Any]) -> Any:
    kind, children, keys = structure
    if kind is None:
        return next(leaves)
    items = [_built(child, leaves) for child in children]
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    if keys:
        return kind.around(*keys, *items)
    return items if kind is list else tuple(items) if kind is tuple else kind._make(items)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """It takes only as many leaves as it needs."""
    return _built(structure, iter(leaves))


def _fits(structure: Structure, tree: Any, found: list[Any]) -> bool:
    if structure.kind is None:
        found.append(tree)
        return True
    if structure.kind is dict:
        if not isinstance(tree, Mapping) or tree.keys() != {*structure.keys}:
            return False
        tree = [tree[key] for key in structure.keys]
    elif structure.keys:
        tree = [tree.values] if getattr(tree, "pattern", None) is structure.keys[0] else None
    elif is_named_tuple(tree) and tree._fields != getattr(structure.kind, "_fields", tree._fields):
        return False
    if not isinstance(tree, list | tuple) or len(tree) != len(structure.children):
        return False
    return all(_fits(*pair, found) for pair in zip(structure.children, tree, strict=True))


def parts_at(structure: Structure, tree: Any) -> list[Any] | None:
    """What the tree has at each of the structure's leaves, if it is nested alike.

    Dicts are matched by key, and a list will do for a tuple.
    """
    found: list[Any] = []
    return found if _fits(structure, tree, found) else None


def matched(structure: Structure, tree: Any, subject: str, model: str) -> list[Any]:
    if (found := parts_at(structure, tree)) is None:
        given = flatten(tree, is_numbers)[1]
        raise ValueError(
            f"{subject} must be nested as {model} is, {structure!s:.200}, not {given!s:.200}"
        )
    return found


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """The tree with `function` applied to each leaf, and to what the others have in its place."""
    leaves, structure = flatten(tree)
    more = (matched(structure, other, "each tree", "the first") for other in others)
    return unflatten(structure, map(function, leaves, *more))
