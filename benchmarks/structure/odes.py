"""ODEs with the gradient of a loss, beside Diffrax."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np


def predators(xp: ModuleType, y: Any, p: Any) -> Any:
    return xp.stack([(p[0] - p[1] * y[1]) * y[0], (p[2] * y[0] - p[3]) * y[1]])


def robertson(xp: ModuleType, y: Any, p: Any) -> Any:
    rates = xp.exp(p)
    slow, fast = rates[0] * y[0] - rates[2] * y[1] * y[2], rates[1] * y[1] ** 2
    return xp.stack([-slow, slow - fast, fast])


def lorenz96(xp: ModuleType, y: Any, p: Any) -> Any:
    return (xp.roll(y, -1) - xp.roll(y, 2)) * xp.roll(y, 1) - y + p


def brusselator(xp: ModuleType, y: Any, p: Any) -> Any:
    u, v = y[:16], y[16:]
    made, spread = u * u * v - p[1] * u, [xp.roll(x, 1) - 2 * x + xp.roll(x, -1) for x in (u, v)]
    return xp.concatenate([p[0] - u + made + p[2] * spread[0], p[2] * spread[1] - made])


class Case(NamedTuple):
    field: Any
    is_stiff: bool
    start: Any
    parameters: Any
    times: np.ndarray


CASES = {
    "predators": Case(predators, False, [1.0, 1.0], [1.5, 1, 1, 3], np.linspace(0, 20, 41)),
    "lorenz96": Case(lorenz96, False, np.cos(np.arange(40)), [3.0] * 40, np.linspace(0, 5, 21)),
    "robertson": Case(
        robertson, True, [1.0, 0, 0], np.log([0.04, 3e7, 1e4]), np.r_[0, np.logspace(-3, 5, 9)]
    ),
    "brusselator": Case(
        brusselator, True, 2 + np.sin(np.arange(32)), [1.0, 3, 500], np.linspace(0, 10, 21)
    ),
}


def with_symgrad(name: str, rtol: float) -> Any:
    import symgrad
    import symgrad.tensor as st

    case = CASES[name]
    start, values = np.array(case.start), np.array(case.parameters)

    def build() -> Any:
        p, method = st.vector("p", shape=values.shape), "stiff" if case.is_stiff else "nonstiff"
        options: Any = {"method": method, "rtol": rtol, "atol": rtol / 1000, "max_steps": 10**6}
        rows = symgrad.solvers.odeint(
            lambda t, y: case.field(st, y, p), start, case.times, **options
        )
        f = symgrad.function([p], [loss := (rows**2).sum(), symgrad.grad(loss, p)])
        return lambda: f(values)

    return build


def with_diffrax(name: str, rtol: float) -> Any:
    import diffrax
    import jax

    jax.config.update("jax_enable_x64", True)
    case = CASES[name]
    start, values = map(jax.numpy.array, (case.start, case.parameters))

    def loss(p: Any) -> Any:
        rows = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, p: case.field(jax.numpy, y, p)),
            diffrax.Kvaerno5() if case.is_stiff else diffrax.Tsit5(),
            case.times[0], case.times[-1], None, start, p, saveat=diffrax.SaveAt(ts=case.times),
            stepsize_controller=diffrax.PIDController(rtol=rtol, atol=rtol / 1000),
        ).ys  # fmt: skip
        return (rows**2).sum()

    def build() -> Any:
        f = jax.jit(jax.value_and_grad(loss))
        return lambda: jax.block_until_ready(f(values))

    return build
