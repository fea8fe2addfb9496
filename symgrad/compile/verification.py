"""Checks a gradient against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from symgrad.autodiff.gradients import Lop
from symgrad.compile.function import Function, function
from symgrad.core.conversion import as_array
from symgrad.core.errors import GradientError
from symgrad.core.types import TensorType
from symgrad.core.variable import Variable

# The step and the tolerance for each precision.
_DEFAULTS = {"float32": (3e-3, 1e-2), "float64": (1e-6, 1e-4)}


def verify_grad(
    fun: Callable[..., object],
    pt: Sequence[ArrayLike],
    n_tests: int = 2,
    rng: Any = None,
    eps: float | None = None,
    *,
    abs_tol: float | None = None,
    rel_tol: float | None = None,
    mode: str | None = None,
) -> None:
    """Raise GradientError unless the gradient of `fun`, at the arrays `pt`, matches differences.

    The output is projected on `n_tests` random directions. An item fails if it misses both
    tolerances. `eps` is the step. The default step grows with the size of the item.
    """
    if not isinstance(pt, list | tuple):
        raise TypeError("pt must be a list, with one array for each argument of fun")
    points = [as_array(point).copy() for point in pt]
    if not all(point.dtype.kind == "f" for point in points):
        raise TypeError("verify_grad needs float arrays: bind the other arguments inside fun")
    inputs = [TensorType(x.dtype, x.shape)(f"input {at}") for at, x in enumerate(points)]
    output = fun(*inputs)
    if not isinstance(output, Variable):
        raise TypeError(f"fun must return one variable, not {output!r:.80}")
    dtypes = {output.dtype, *(item.dtype for item in inputs)}
    step, tolerance = _DEFAULTS["float32" if "float32" in dtypes else "float64"]
    abs_tol, rel_tol = (tolerance if item is None else item for item in (abs_tol, rel_tol))
    direction = TensorType("float64", output.type.shape)("direction")
    gradients = Lop(output, inputs, direction, disconnected_inputs="ignore")
    options: Any = {"mode": mode, "no_default_updates": True, "on_unused_input": "ignore"}
    forward = function(inputs, output, **options)
    backward = function([*inputs, direction], gradients, **options)
    generator = rng if hasattr(rng, "uniform") else np.random.default_rng(rng)
    for _ in range(n_tests):
        weights = np.asarray(generator.uniform(0.5, 1.5, forward(*points).shape))
        for position, symbolic in enumerate(backward(*points, weights)):
            if symbolic.shape != points[position].shape:
                raise GradientError(
                    f"the gradient for argument {position} has shape {symbolic.shape}, "
                    f"but the argument has {points[position].shape}"
                )
            for index in np.ndindex(symbolic.shape):
                reach = eps or step * max(1, abs(float(points[position][index])))
                numeric = _slope(forward, points, position, index, reach, weights)
                error = abs(symbolic[index] - numeric)
                allowed = max(abs_tol, rel_tol * (abs(symbolic[index]) + abs(numeric)))
                if not np.isfinite(error) or error > allowed:
                    raise GradientError(
                        f"the gradient for argument {position} at index {index} is "
                        f"{symbolic[index]}, but finite differences give {numeric}"
                    )


def _slope(
    forward: Function,
    points: list[np.ndarray],
    position: int,
    index: tuple[int, ...],
    step: float,
    weights: np.ndarray,
) -> float:
    point, ends, values = points[position], [], []
    centre = point[index]
    for sign in (1, -1):
        point[index] = centre + sign * step
        ends.append(float(point[index]))
        values.append(forward(*points).astype("float64"))
    point[index] = centre
    if ends[0] == ends[1]:
        raise ValueError(f"eps={step} is too small to change the {point.dtype} number {centre}")
    return float(np.sum((values[0] - values[1]) * weights)) / (ends[0] - ends[1])
