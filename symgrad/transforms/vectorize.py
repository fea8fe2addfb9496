"""`vectorize_graph`: a graph with any number of leading batch axes."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from symgrad.core import trees
from symgrad.core.conversion import as_tensor_variable
from symgrad.core.replacement import Pairs, as_pairs, replaced
from symgrad.core.types import TensorType
from symgrad.core.variable import Variable
from symgrad.loops.vectorization import batched
from symgrad.ops.views import BroadcastLength, BroadcastTo, length, lengths


def vectorize_graph(outputs: Variable | Iterable[Variable], replace: Pairs) -> Any:
    """`outputs`, in any containers, with the keys of `replace` swapped for its values.

    A value may have more axes than its key. Those lead, broadcast together, and lead each output
    that depends on it.
    """
    pairs = {old: as_tensor_variable(new) for old, new in as_pairs(replace, "replace")}
    for old, new in pairs.items():
        extra = new.ndim - old.ndim
        if extra < 0 or new.dtype != old.dtype or not old.type.admits(new.type.shape[extra:]):
            raise TypeError(
                f"the replacement for {old} must end like {old.type}, but it is {new.type}"
            )
    results, structure = trees.flatten(trees.listed(outputs))
    # One key may be computed from another, so all are cut loose first.
    current = {old: old.type() for old in pairs}
    results = replaced(results, current)
    # The innermost batch axis goes in first, on stand-ins that have only the axes so far.
    while lacking := [old for old, new in pairs.items() if current[old].ndim < new.ndim]:
        wider = {
            old: TensorType(old.dtype, pairs[old].type.shape[-current[old].ndim - 1 :])()
            for old in lacking
        }
        size = functools.reduce(BroadcastLength(), (length(item, 0) for item in wider.values()))
        rows = {
            current[old]: item if len(wider) == 1 else BroadcastTo()(item, size, *lengths(item)[1:])
            for old, item in wider.items()
        }
        results = [item for item, _ in batched(results, rows, size)]
        current |= wider
    results = replaced(results, {current[old]: new for old, new in pairs.items()})
    return trees.unflatten(structure, results)
