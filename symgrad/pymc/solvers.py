"""PyMC's ODEs, and PyTensor's roots and minima. A solver that fails gives NaN."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import symgrad.tensor as st
from symgrad.core.variable import Variable, Variables
from symgrad.ifelse import ifelse
from symgrad.pymc.loops import Body
from symgrad.solvers import minimize, odeint, root
from symgrad.transforms.jacobians import jacobian

_TOLERANCE = 1e-8  # About that of SciPy's odeint, which PyMC calls.
_MOST_NONSTIFF_STEPS = 5000
# SciPy's local methods for smooth problems. The others also serve kinks, bounds or least squares.
_NEWTON_LIKE: dict[str, tuple[Callable[..., Variable], str]] = {
    "RootOp": (root, "hybr"),
    "RootScalarOp": (root, "newton secant halley"),
    "MinimizeOp": (
        minimize,
        "bfgs l-bfgs-b cg newton-cg trust-ncg trust-exact trust-krylov dogleg",
    ),
}


def translated_ode(
    op: Any, field: Body, needs_slopes: bool, start: Variable, parameters: Variable
) -> Variables:
    """The states, and their derivatives for the start and the parameters if those are read."""
    start = st.specify_shape(start, (op.n_states,)).copy()
    parameters = st.specify_shape(parameters, (op.n_theta,)).copy()

    def solved(**options: Any) -> Variable:
        options |= {"rtol": _TOLERANCE, "atol": _TOLERANCE, "on_error": "nan"}
        times = np.array([op.t0, *op.times], "float64")
        return odeint(lambda t, y: field([y, t, parameters])[0], start, times, **options)[1:]

    # SciPy's method finds out for itself whether a problem is stiff.
    rows = solved(max_steps=_MOST_NONSTIFF_STEPS)
    rows = ifelse(st.isfinite(rows).all(), rows, solved(method="stiff"))
    slopes = (
        jacobian(rows, [start, parameters], None, "ignore") if needs_slopes else [rows[..., None]]
    )
    return [rows, st.concatenate(slopes, axis=2)]


def is_newton_like(name: str, op: Any) -> bool:
    methods = _NEWTON_LIKE[name][1].split() if name in _NEWTON_LIKE else []
    is_free = bool(methods) and not op.bound_kwargs and set(op.optimizer_kwargs) <= {"tol"}
    return is_free and str(op.method).lower() in methods


def translated_search(name: str, body: Body, start: Variable, *others: Variable) -> Variables:
    """The solution, and whether it was found."""
    solver = _NEWTON_LIKE[name][0]
    found = solver(lambda u: body([u, *others])[0], start, max_steps=1000, on_error="nan")
    return [found, st.isfinite(found).all()]
