"""The PyTensor mode "SYMGRAD", against PyTensor's Python back end."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.compile.builders import OpFromGraph
from pytensor.conditional.op import ifelse
from pytensor.scalar.loop import ScalarLoop
from pytensor.scan import until
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.signal import convolve1d, convolve2d

import symgrad
import symgrad.pymc
from tests.pymc.reference import IN_PYTHON, no_kernels  # noqa: F401

pytestmark = pytest.mark.filterwarnings("error:symgrad has no translation")

a, v, i, n = pt.matrix("a"), pt.vector("v"), pt.lvector("i"), pt.lscalar("n")
A = np.array([[2.0, 0.5, -0.3], [0.4, 1.0, 0.2], [-0.7, 0.1, 1.5]])
VALUES = A, np.array([0.3, -1.2, 0.8]), np.array([2, 0, 2])
la = pt.linalg


def assert_same(outputs, order=1, counts=(2,)):
    """With the gradients of a sum of them, up to that order."""
    outputs = latest = list(outputs)
    for _ in range(order):
        cost = sum(pt.sin(y).sum() for y in latest)
        latest = pytensor.grad(cost, [a, v], disconnected_inputs="ignore")
        outputs = outputs + latest
    ours, theirs = (
        pytensor.function([a, v, i, n], outputs, mode=mode, on_unused_input="ignore")
        for mode in ("SYMGRAD", IN_PYTHON)
    )
    for count in counts:
        for y, *pair in zip(outputs, ours(*VALUES, count), theirs(*VALUES, count), strict=True):
            assert_allclose(*pair, rtol=1e-9, atol=1e-12, strict=True, err_msg=str(y))


def scan(*arguments, **options):
    results = pytensor.scan(*arguments, return_updates=False, **options)
    return results if isinstance(results, list) else [results]


GRAPHS = {
    "slices": lambda: [a[n], a[-1, n], a[::-1, 1:n], a[None, ..., ::n], v[n:0:-1], v[5:]],
    "indices": lambda: [a[i], a[:, i], a[i, i], a[i[:, None], i], a[n, i], a[None, i, 1:]],
    "masks": lambda: [a[a > 0.3], a[:, v > 0], a[v > 0, n], a[v > 0].inc(v)],
    "writes": lambda: [
        *(a[n].set(v), a[:, :n].inc(v[:, None]), a[i].inc(v), a[i, i].inc(v), a[a < 0].set(0)),
        *(a[:, i[:2]].set(v[0]), pt.inc_subtensor(v[i], 1, ignore_duplicates=True)),
    ],
    "shapes": lambda: [
        *(a.reshape((-1, 1)), a.T.ravel(), a[:n].reshape((3, n))[:, None], pt.tile(v, (n, 2))),
        *(pt.concatenate([a, v[None]]), pt.stack([v, v], 1), *pt.split(v, [n, 3 - n], n_splits=2)),
        *(pt.repeat(a, n, 0), pt.repeat(v, i), pt.roll(a, n, 1), pt.broadcast_to(v, (n, 3))),
        *(pt.diag(v), pt.diag(a, 1), pt.tril(a), pt.pad(v, 2, mode="edge"), pt.eye(n), a.shape),
    ],
    "reductions": lambda: [
        *(a.max(0), a.min(), a.prod(1), a.var(0), a.argmax(), a.argmin(1), (a > 0).all(0)),
        *(a.cumsum(), a.cumprod(1), pt.sort(a), pt.argsort(v), pt.logsumexp(a, 1), i.sum()),
        *(pt.max(a - 9), pt.min(a + 9, 1), pt.max(a[n + 1 :] - 9, 0, initial=-np.inf) > -99),
        *(pt.special.softmax(a, axis=0), pt.min(v[:n] + 9, initial=np.inf)),
        *(pt.cumsum(v > 0) * v, pt.maximum(a, 1), pt.minimum(2, a)),
    ],
    "products": lambda: [
        *(a @ v, v @ a, v @ v, pt.outer(v, v), la.kron(a, a), pt.einsum("ij,j,kj->ki", a, v, a)),
        *(convolve1d(v, a.ravel(), "valid"), convolve1d(a, v[:n]), convolve2d(a, a[:n, 1:])),
    ],
    "factors": lambda: [
        *(la.cholesky(a @ a.T), la.det(a), *la.slogdet(a), la.inv(a), la.pinv(a[:n]), la.expm(a)),
        *(la.eigh(a + a.T)[1] ** 2, la.eigvalsh(a @ a.T), la.svd(a, compute_uv=False)),
        la.qr(pt.specify_shape(a, (3, 3)))[1],
    ],
    "solves": lambda: [
        *(la.solve(a, v), la.solve(a @ a.T, a, assume_a="pos"), la.cho_solve((a, True), v)),
        *(la.solve_triangular(a, v, trans=1), la.block_diag(a, v[None]), la.solve(a.T, a**2)),
    ],
    "equations": lambda: [
        la.solve_discrete_lyapunov(pt.specify_shape(a, (3, 3)) / 3, a),
        la.solve_continuous_lyapunov(pt.specify_shape(a, (3, 3)), a.T),
    ],
    "stacks": lambda: [
        la.cholesky(v[:, None, None] ** 2 * (a @ a.T)),
        la.solve(a + v[:, None, None], v, b_ndim=1),
        la.solve(a, a**2, b_ndim=1),
        pt.vectorize(lambda x, k: x[k:].sum() + x[k], "(m),()->()")(a, n),
        pt.vectorize(lambda x, k: x[k].inc(1) * x[k], "(m),()->(m)")(a, i),
        pt.vectorize(la.block_diag, "(a,b),(c,d)->(e,f)")(a[:, None], a),
    ],
    "branches": lambda: [*ifelse(n > 1, (v, a), (2 * v, a.T)), ifelse(n > 5, v[n], v[0])],
}  # fmt: skip


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_and_its_gradient(name):
    assert_same(GRAPHS[name]())


def test_ops_that_pytensor_cannot_differentiate():
    outputs = [pt.choose(i, a), pt.choose(i[:, None] + 2, a, mode="wrap"), *pt.nonzero(a > 1)]
    outputs += [*pt.unique(i, return_counts=True), *pt.unravel_index(i + 3, (2, 3), order="F")]
    outputs += [pt.ravel_multi_index((i, i + n), (3, 4), mode="clip"), la.tensorinv(a, 1)]
    assert_same([*outputs, pt.permute_row_elements(a, pt.argsort(v), inverse=True)], order=0)


def test_special_functions():
    p = pt.sigmoid(v)
    outputs = [pt.erfcinv(p), pt.owens_t(v, p), pt.i0(v), pt.iv(1.5, p), pt.kv(0.3, p), pt.j0(v)]
    assert_same([*outputs, pt.gammainc(2, p), pt.gammaincc(p, 2), pt.betainc(2, 3, p)])
    tails = np.array([0, 1e-250, 1e-20, 1e-7, 0.3, 1])[:, None]
    outputs = [pt.gammainccinv(pt.exp(5 * v + 3), tails), pt.gammaincinv(2, p), pt.j1(v)]
    assert_same([*outputs, pt.betaincinv(2, 3, p), pt.ndtri_exp(-p)], order=0)


LOOPS = {
    "map": lambda: scan(lambda row, x: row * x, [a, v]),
    "state": lambda: scan(lambda h: pt.tanh(a @ h), None, [v], n_steps=n),
    "last": lambda: [scan(lambda h: pt.tanh(a @ h), None, [v], n_steps=n)[0][-1]],
    "taps": lambda: scan(
        lambda x, y: x * y + a[0, 0], None, [{"initial": v, "taps": [-3, -1]}], n_steps=n
    ),
    "several": lambda: scan(
        lambda x, y, h, k: (h * x + y, k + 1, h.sum() * k),
        [{"input": a.ravel(), "taps": [-1, 1]}],
        [v, n, None],
        go_backwards=True,
    ),
    "until": lambda: scan(
        lambda h: ((h * a[0], h.sum()), until(h[0] > 1)), None, [v, None], n_steps=n
    ),
    "nested": lambda: scan(lambda row: scan(lambda x, h: h * x, [row], [v])[0][-1], [a]),
    "truncated": lambda: scan(lambda h: pt.sin(a @ h), None, [v], n_steps=n, truncate_gradient=2),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_and_its_gradients(name):
    assert_same(LOOPS[name](), order=2 if name in ("state", "taps") else 1, counts=(1, 2, 6))


def test_a_loop_of_no_steps():
    assert_same([*LOOPS["state"](), *LOOPS["taps"]()], order=0, counts=(0,))


def test_a_loop_and_its_gradient_in_kernels():
    with symgrad.config.change_flags(mode="FAST_RUN"):
        assert_same(LOOPS["taps"](), counts=(1, 5))


def test_an_elementwise_loop():
    x, factor = ps.float64("x"), ps.float64("factor")
    plain = ScalarLoop([x], [x * factor], [factor])
    stopping = ScalarLoop([x], [x * factor], [factor], until=x > 0.5)
    outputs = [Elemwise(plain)(i, v, a), *Elemwise(stopping)(n, v, a)]
    assert_same(outputs, order=0, counts=(1, 4))


def test_inner_graphs():
    x = pt.vector("x")
    plain = OpFromGraph([x], [x**2, x.sum()])
    own = OpFromGraph([x], [pt.exp(x)], pullback=lambda xs, ys, gs: [3 * gs[0] * ys[0]])
    assert_same([*plain(v), own(v)])
    with pm.Model():
        pm.Potential("p", own(pm.Flat("x", shape=1)))
        assert symgrad.pymc.log_density()([0.0]) == (1, [3])


def test_an_op_with_no_translation_in_a_loop():
    with pytest.warns(UserWarning, match="no translation of .*Jv"):
        assert_same(scan(lambda h: pt.jv(1.5, h**2) + a[0], None, [v], n_steps=n))


def test_shared_variables_are_updated():
    total, count = pytensor.shared(np.zeros(3)), pytensor.shared(0)
    f = pytensor.function([v], total, updates={total: total + v, count: count + 1}, mode="SYMGRAD")
    results = [f(np.ones(3)) for _ in range(3)]
    assert_allclose(results, [[0] * 3, [1] * 3, [2] * 3])
    assert count.get_value() == 3
    total.set_value(np.full(3, 7.0))
    assert_allclose(f(np.ones(3)), 7)


def test_random_numbers_come_from_pytensor():
    rng = pytensor.shared(np.random.default_rng(1))
    after, draw = pt.random.normal(rng=rng, return_next_rng=True)
    f = pytensor.function([], draw, updates={rng: after}, mode="SYMGRAD")
    assert_allclose([f(), f()], np.random.default_rng(1).normal(size=2))


def test_pymc_samples_a_discrete_variable_on_two_processes():
    with pm.Model(), symgrad.config.change_flags(mode="FAST_RUN"):
        pm.Normal("x", pm.Bernoulli("k", 0.3), 1)
        options = {"compute_convergence_checks": False, "quiet": True, "random_seed": 0}
        draws = pm.sample(500, tune=100, chains=2, cores=2, backend="SYMGRAD", **options).posterior
    assert draws["k"].mean() == pytest.approx(0.3, abs=0.08)
    assert draws["x"].mean() == pytest.approx(0.3, abs=0.2)
