"""Decide whether two libraries computed the same thing."""

import numpy as np

# Relative to the largest entry, because libraries add up long sums in different orders.
TOLERANCES = {"float32": 2e-4, "float64": 1e-9, "int64": 0}


def find_difference(actual: list[np.ndarray], expected: list[np.ndarray]) -> str | None:
    """Describe the first result that differs, if one does."""
    if len(actual) != len(expected):
        return f"{len(actual)} results, not {len(expected)}"
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"result {index} is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
        error = np.abs(ours - theirs).max()
        allowed = TOLERANCES[theirs.dtype.name] * np.abs(theirs).max()
        if not error <= allowed:  # Written so that NaN fails.
            return f"result {index} is off by {error:.3g}, where {allowed:.3g} is allowed"
    return None
