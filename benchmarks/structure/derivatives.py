"""The sparse Jacobian of some constraints and the Hessian of their Lagrangian, beside CasADi."""

from types import ModuleType
from typing import Any

import numpy as np

STAGES, SIDE = 1000, 100


def control(xp: ModuleType, x: Any, v: Any, angle: Any, rate: Any, force: Any) -> tuple[list, Any]:
    """A cart and its pole, by multiple shooting, with one Runge-Kutta step for each stage."""

    def field(state: list) -> list:
        _, speed, tilt, turn = state
        sine, cosine = xp.sin(tilt), xp.cos(tilt)
        push = (force[:-1] + 0.1 * sine * (0.5 * turn**2 + 9.81 * cosine)) / (1 + 0.1 * sine**2)
        return [speed, push, turn, -(push * cosine + 9.81 * sine) / 0.5]

    states, h = [x, v, angle, rate], 0.02
    first, slopes = [item[:-1] for item in states], []
    for fraction in (0, 0.5, 0.5, 1):
        pairs = zip(first, slopes[-1], strict=True) if slopes else ()
        slopes.append(field([y + fraction * h * k for y, k in pairs] or first))
    gaps = [
        whole[1:] - y - h / 6 * (a + 2 * b + 2 * c + d)
        for whole, y, a, b, c, d in zip(states, first, *slopes, strict=True)
    ]
    return gaps, x**2 + (1 + xp.cos(angle)) ** 2 + 0.1 * force**2


def pde(xp: ModuleType, u: Any) -> tuple[list, Any]:
    """Diffusion at a rate that depends on u, with Bratu's source, on a square."""
    inner, shifts = u[1:-1, 1:-1], (u[2:, 1:-1], u[:-2, 1:-1], u[1:-1, 2:], u[1:-1, :-2])
    flux = sum((1 + (inner + other) ** 2 / 4) * (other - inner) for other in shifts)
    return [flux + xp.exp(inner) / SIDE**2], u**2


PROBLEMS = {"control": (control, [(STAGES + 1,)] * 5), "pde": (pde, [(SIDE, SIDE)])}


def _arguments(name: str) -> tuple[list[np.ndarray], list[np.ndarray]]:
    model, shapes = PROBLEMS[name]
    random = np.random.default_rng(0)
    points = [random.uniform(-1, 1, shape) for shape in shapes]
    return points, [random.normal(size=gap.shape) for gap in model(np, *points)[0]]


def with_symgrad(name: str) -> Any:
    import scipy.sparse  # noqa: F401

    import symgrad
    import symgrad.tensor as st
    from symgrad.gradient import sparse_hessian, sparse_jacobian

    points, weights = _arguments(name)

    def build() -> Any:
        xs, ws = (
            [st.tensor(shape=x.shape, dtype=x.dtype) for x in group] for group in (points, weights)
        )
        gaps, costs = PROBLEMS[name][0](st, *xs)
        lagrangian = costs.sum() + sum((w * gap).sum() for w, gap in zip(ws, gaps, strict=True))
        f = symgrad.function(
            [*xs, *ws], [sparse_jacobian(gaps, xs), sparse_hessian(lagrangian, xs)]
        )
        return lambda: [matrix.data for matrix in f(*points, *weights)]

    return build


def with_casadi(name: str) -> Any:
    """Scalar expressions, which are its fastest to run, called without any conversion."""
    import casadi

    points, weights = _arguments(name)

    def build() -> Any:
        xs, ws = ([casadi.SX.sym("x", *x.shape) for x in group] for group in (points, weights))
        gaps, costs = PROBLEMS[name][0](casadi, *xs)
        lagrangian = casadi.sum(costs) + sum(map(casadi.dot, ws, gaps))
        x = casadi.vvcat(xs)
        matrices = [casadi.jacobian(casadi.vvcat(gaps), x), casadi.hessian(lagrangian, x)[0]]
        f = casadi.Function("f", [*xs, *ws], matrices)
        (memory, run), results = f.buffer(), [np.zeros(item.nnz()) for item in matrices]
        arrays = [item.ravel("F") for item in (*points, *weights)]
        for at, array in enumerate(arrays):
            memory.set_arg(at, memoryview(array))
        for at, array in enumerate(results):
            memory.set_res(at, memoryview(array))
        return lambda held=(f, memory, arrays): (run(), results)[1]

    return build
