"""`x[i].max(y)` and `x[i].min(y)`: NumPy's `maximum.at` and `minimum.at`, as new arrays."""

from __future__ import annotations

import numpy as np

from symgrad.core.conversion import TensorLike
from symgrad.core.types import is_float
from symgrad.core.variable import Variable
from symgrad.ops.arithmetic import equal, isfinite, maximum, minimum, where
from symgrad.ops.elementwise import cast
from symgrad.ops.ranges import positions
from symgrad.ops.views import lengths
from symgrad.tensor.indexing import new_values
from symgrad.tensor.shapes import broadcast_to


def is_update(part: Variable, arguments: tuple[object, ...]) -> bool:
    """What NumPy takes for an axis stays one, so `x[0].max(1)` is a reduction."""
    if part.selection is None or len(arguments) != 1:
        return False
    (y,) = arguments
    if isinstance(y, np.ndarray):
        return y.ndim > 0 or y.dtype.kind == "f"
    return isinstance(y, Variable | float | np.floating | list)


def extreme_update(part: Variable, y: TensorLike, name: str) -> Variable:
    """`name` is "max" or "min". All the candidates that tie for an item share its gradient."""
    extreme, selection = maximum if name == "max" else minimum, part.selection
    y = new_values(y, part.dtype)
    if not selection.arrays or selection.mask is not None:  # No item is picked twice.
        return part.set(extreme(part, y))
    x = selection.whole
    old, places = x.ravel(), positions(x.size).reshape(lengths(x))[selection.key]
    y, places = broadcast_to(y, lengths(places)).ravel(), places.ravel()
    # The last of repeated writes stays, and a sort puts NaN last.
    order = (y if name == "max" else -y if is_float(y.dtype) else ~y).argsort()
    best = extreme(old, old[places[order]].set(y[order]))
    if is_float(x.dtype):
        # The mean distance of the winners from the best is 0, and has the shared gradient.
        stays = equal(old, best) & isfinite(old)
        wins = equal(y, best[places]) & isfinite(y)
        count = cast(stays, x.dtype)[places].inc(cast(wins, x.dtype))
        distance = where(stays, old - best, 0)[places].inc(where(wins, y - best[places], 0))
        best = where(count > 1, best + distance / count, best)
    return best.reshape(lengths(x))
