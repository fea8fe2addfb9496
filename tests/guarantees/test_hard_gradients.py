"""Selections, kinks, infinite bounds and extreme magnitudes give the true derivative, or NaN."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import symgrad
import symgrad.tensor as st
from symgrad import Rop, grad, ifelse
from symgrad.gradient import hessian, jacobian
from symgrad.graph import vectorize_graph
from symgrad.tensor import cos, exp, log, ndtr, sqrt, where
from tests.support.engines import built, everywhere

x, y, s, A = st.dvector("x"), st.dvector("y"), st.dscalar("s"), st.dmatrix("A")
norm, inf, nan = st.linalg.norm, np.inf, np.nan
root = sqrt(x)  # At x = [0, 0, 4] its slope is infinite in the two first items.


def scan(*arguments, **options):
    return symgrad.scan(*arguments, **options, return_updates=False)


# Each takes items 0 and 2 of cos(root), and leaves item 1 out.
keep = np.array([True, False, True])
SELECTIONS = {
    "where": where(keep, cos(root), 0),
    "where first": cos(where(keep, root, 0)),
    "slice": cos(root)[::2],
    "slice first": cos(root[::2]),
    "gather": cos(root[[0, 2]]),
    "mask": cos(root)[keep],
    "set": cos(root)[1].set(0),
    "maximum": st.maximum(cos(root), np.array([-2, 2, -2])),
    "max": cos(root + np.array([0, 1, 0]))[:2].max() + cos(root)[2],
    "reshaped": where(keep[:, None], cos(root.reshape(3, 1) * np.ones(2)) / 2, 0),
    "cumsum": cos(root[[0, 2, 1]]).cumsum()[1],
    "product": where(keep, (cos(root)[:, None] @ np.ones((1, 2)))[:, 0], 0),
    "branches": sum(ifelse(root[at] > -keep[at].astype(int), cos(root[at]), 0) for at in range(3)),
    "items of a loop": scan(cos, root)[::2],
    "choice in a loop": scan(lambda r, k: where(k, cos(r), 0), [root, keep]),
    "constant of a loop": scan(lambda at: cos(root[at]), np.array([0, 2])),
    "state of a loop": cos(scan(lambda r: r * s, None, root, n_steps=2)[1, ::2]),
}


@everywhere
def test_only_the_selection_zeroes_a_term(engine):
    slopes = {name: grad(value.sum(), x) for name, value in SELECTIONS.items()}
    for name, slope in built(engine, [x, s], slopes)([0, 0, 4], 1).items():
        assert_allclose(slope, [nan, 0, -np.sin(2) / 4], err_msg=name)


@pytest.mark.parametrize("name", SELECTIONS)
def test_only_the_selection_zeroes_a_tangent(name):
    tangent = Rop(SELECTIONS[name].sum(), x, y)
    f = built("FAST_COMPILE", [x, y, s], tangent)
    assert np.isnan(f([0, 0, 4], np.ones(3), 1))
    assert_allclose(f([1e-20, 0, 4], np.ones(3), 1), -0.5 - np.sin(2) / 4)


@everywhere
def test_a_jacobian_and_a_maximum_hide_no_nan(engine):
    outputs = [jacobian(cos(root), x), grad(st.nnet.relu(sqrt(x - 1)).sum(), x)]
    outputs += [grad(sqrt(x - 1).max(), x), grad(st.logsumexp(log(x)), x)]
    matrix, rectified, greatest, mixture = built(engine, [x], outputs)([0, 5])
    assert_allclose(matrix, [[nan, 0], [0, -np.sin(5**0.5) / 2 / 5**0.5]])
    assert_allclose(rectified, [nan, 0.25])
    assert np.isnan(greatest[0])
    assert_allclose(mixture, [nan, 0.2])  # The first is 0.2 too, but in no case 0.


@everywhere
def test_the_side_not_taken_adds_nothing_through_products(engine):
    chosen = [
        ifelse(s > 0, side.sum(), s)
        for side in (
            sqrt(s) * st.ones(1) @ A,
            A @ (sqrt(s) * st.ones((1, 1))),
            st.nnet.conv2d(sqrt(s) * st.ones((1, 1, 1, 1)), A[None, None]),
            st.linalg.det(sqrt(s) * A),
        )
    ]
    costs = [vectorize_graph(item, {s: x}).sum() for item in chosen]
    costs.append(where(x > 0, (sqrt(x)[:, None] @ A[0]) ** 2, 0).sum() / 10)
    outputs = [*(grad(cost, A) for cost in costs), hessian(costs[-1], A)]
    results = built(engine, [x, A], outputs)([25, -4], [[1]])
    assert_allclose([result.item() for result in results], 5)


@everywhere
def test_a_smooth_function_keeps_its_curvature_through_a_kink(engine):
    r, eye = norm(x), np.eye(2)
    costs = [
        *(
            (cost, 2 * eye)
            for cost in (r**2, r * r, (abs(x) ** 2).sum(), st.hypot(*x[:2].reshape(2)) ** 2)
        ),
        (sqrt((x**2).sum()) ** 2, 2 * eye),
        (x.std() ** 2, eye - 0.5),
        (exp(-((x.std() / 2) ** 2)), (0.5 - eye) / 4),
        (cos(r), -eye),
        (cos(r * np.array([1, 2])).sum(), -5 * eye),
        ((1 + r) * exp(-r), -eye),
        (st.cosh(3 * st.hypot(x[0], x[1])), 9 * eye),
        ((st.maximum(x, 0) + st.log1p(exp(-abs(x)))).sum(), eye / 4),
        (where(abs(x) < 1, (2 * abs(x)) ** 2, abs(x)).sum(), 8 * eye),
        (r**3, 0 * eye),
    ]
    results = built(engine, [x], [hessian(cost, x) for cost, _ in costs])([0, 0])
    for result, (cost, expected) in zip(results, costs, strict=True):
        assert_allclose(result, expected, atol=1e-15, err_msg=symgrad.pp(cost))
    slopes = [grad(cost, x) for cost in ((x + 3).std(), st.hypot(x, 0).sum(), r)]
    assert_array_equal(built(engine, [x], slopes)([0, 0]), 0)


# Each is a smooth function of x, with the diagonal of its Hessian at x = [0, 0, 0].
BEYOND_ELEMENTWISE = {
    "(abs(x)[:2] ** 2).sum()": [2, 2, 0],
    "(abs(x)[[0, 1, 0]] ** 2).sum()": [4, 2, 0],
    "(st.concatenate([abs(x), x]) ** 2).sum()": [4, 4, 4],
    "(st.stack([abs(x), abs(x)]) ** 2).sum()": [4, 4, 4],
    "norm(st.stack([norm(x[:2]), abs(x[2])])) ** 2": [2, 2, 2],
    "cos(norm(st.stack([norm(x[:2]), abs(x[2])])))": [-1, -1, -1],
    "cos(st.hypot(x, 0)[1:]).sum()": [0, -1, -1],
    "st.einsum('i,i', abs(x), abs(x))": [2, 2, 2],
    "(st.diag(abs(x)) @ st.diag(abs(x))).sum()": [2, 2, 2],
    "(st.sort(abs(x)) ** 2).sum()": [2, 2, 2],
    "ifelse(x[0] < 1, abs(x[0]), x[0]) ** 2": [2, 0, 0],
    "symgrad.OpFromGraph([s], [abs(s)])(x[0]) ** 2": [2, 0, 0],
    "scan(cos, abs(x)).sum()": [-1, -1, -1],
    "scan(lambda a: (abs(a * x)[:2] ** 2).sum(), st.ones(2)).sum()": [4, 4, 0],
    "scan(lambda a: cos(abs(a)), x).sum() ** 2": [-6, -6, -6],
    "abs(x[0] ** 2) + abs(-3 * x[1] ** 2)": [2, 6, 0],
    "abs(x @ x)": [2, 2, 2],
    "norm(x**2, 1)": [2, 2, 2],
}
# The curvature of these depends on the ratio of two kinks, or comes from outside a loop's body.
UNKNOWN_CURVATURE = {
    "abs(x[0]) * abs(2 * x[0])": 4,
    "norm(x) * norm(2 * x)": 4,
    "norm(st.stack([x[0], 2 * x[0]]), 1) ** 2": 18,
    "(x - x.mean()).std() * x.std()": 4 / 9,
    "scan(lambda a: abs(a * x[0]), st.ones(2))[0] ** 2": 2,
    "scan(lambda a, last: abs(last + a), x, st.zeros(()))[-1] ** 2": 2,
    "scan(lambda a: ifelse(a < 1, abs(a), a), x)[0] ** 2": 2,
    "scan(lambda a: norm(a * x), st.ones(2))[0] ** 2": 2,
    "scan(lambda a: (a * x).std(), st.ones(2))[0] ** 2": 4 / 9,
    "scan(lambda a: st.hypot(a, x[1]), x)[0] ** 2": 2,
    "scan(lambda a: abs(abs(a)), x)[0] ** 2": 2,
    "scan(abs, abs(x))[0] ** 2": 2,
    "scan(lambda a, last: norm(last + a * x), st.ones(1), st.zeros(()))[0] ** 2": 2,
    "scan(lambda a, last: st.hypot(last, a), x, st.zeros(()))[-1] ** 2": 2,
    "scan(lambda a: scan(lambda b: abs(a * b), st.ones(2)), x)[0, 0] ** 2": 2,
}


def derivatives_at_zero(engine, formula):
    """The Hessian, and its first row by forward mode. Away from 0, it checks them itself."""
    cost, point, step = eval(formula), np.array([0.3, -0.5, 0.7]), 1e-6
    slope = grad(cost, x)
    f = built(engine, [x], [slope, hessian(cost, x), Rop(slope, x, np.array([1.0, 0, 0]))])
    differences = [(f(point + d)[0] - f(point - d)[0]) / (2 * step) for d in step * np.eye(3)]
    assert_allclose(f(point)[1], differences, atol=1e-6)
    first, matrix, row = f(np.zeros(3))
    assert_array_equal(first, 0)
    return matrix, row


@pytest.mark.parametrize("formula", BEYOND_ELEMENTWISE)
def test_curvature_reaches_a_kink_through_any_op(formula):
    matrix, row = derivatives_at_zero("FAST_COMPILE", formula)
    assert_allclose(matrix, np.diag(BEYOND_ELEMENTWISE[formula]))
    assert_allclose(row, matrix[0])


@pytest.mark.parametrize("formula", UNKNOWN_CURVATURE)
def test_the_curvature_at_a_kink_is_true_or_nan(formula):
    matrix, row = derivatives_at_zero("FAST_COMPILE", formula)
    for found in (matrix[0, 0], row[0]):
        assert np.isnan(found) or np.isclose(found, UNKNOWN_CURVATURE[formula])


@everywhere
def test_kinks_in_compiled_hessians(engine):
    v = st.fvector("v")
    costs = [(abs(v)[:2] ** 2).sum(), scan(abs, v)[0] ** 2]
    sliced, looped = built(engine, [v], [hessian(cost, v) for cost in costs])([0, 1, 0])
    assert_array_equal(sliced, np.diag(np.float32([2, 2, 0])), strict=True)
    assert np.isnan(looped[0, 0])


@pytest.mark.parametrize("sizes", [abs(x), scan(abs, x)], ids=["whole", "loop"])
def test_an_l1_term_or_a_masked_item_at_a_kink_gives_no_nan(sizes):
    kept = [sizes * np.array([0, 1, 1]), sizes[1:], where(x > 0, sizes, 0)]
    costs = [sizes.sum() + x[1:].sum() ** 2, *(item.sum() ** 2 for item in kept)]
    for matrix in built("FAST_COMPILE", [x], [hessian(cost, x) for cost in costs])([0, 1, 2]):
        assert_array_equal(matrix, [[0, 0, 0], [0, 2, 2], [0, 2, 2]])


def test_the_distance_from_a_point_to_itself_in_a_loop_gives_no_nan():
    points = A * s
    distances = scan(lambda row: norm(row - points, axis=1), points)
    f = built("FAST_COMPILE", [A, s], hessian(cos(distances).sum(), s))
    assert_allclose(f([[1, 1], [4, 5]], 2), -50 * np.cos(10))


def test_the_third_derivative_of_a_norm():
    third = grad(grad(grad(norm(x), x)[0], x)[0], x)[0]
    assert_allclose(built("FAST_COMPILE", [x], third)([3, 4]), -3 * 3 * 4**2 / 5**5)


def test_a_users_product_with_a_sign_keeps_its_first_derivative():
    cost = (st.sign(x) * abs(x[::-1])).sum()
    assert_array_equal(built("FAST_COMPILE", [x], grad(cost, x))([0, 0]), 0)


def test_a_norm_at_zero_hides_no_infinite_tangent():
    tangent = Rop(cos(norm(sqrt(s)[None])), s, 1)  # It is -0.5.
    assert np.isnan(built("FAST_COMPILE", [s], tangent)(0))


@everywhere
def test_gradients_for_each_example_keep_the_guard_of_a_branch(engine):
    cost = ifelse(s > 0, A[st.cast(s, "int64")].sum(), s)
    f = built(engine, [x, A], vectorize_graph(grad(cost, A), {s: x}))
    assert_array_equal(f([1, -9], np.eye(2)), [[[0, 0], [1, 1]], [[0, 0], [0, 0]]])


# Each is a function of a bound y and of s, whose limit at an infinite y has no slope.
FLAT = [
    *("st.log_ndtr(y / s)", "ndtr((y - s) / s)", "st.erf(s * y)", "st.sigmoid((y - 1) * s)"),
    *("exp(-y * s)", "log(1 - exp(-((y / s) ** s)))", "st.tanh(y / s)", "st.arctan(y / s)"),
    *("1 / (1 + (y / s) ** 2)", "ndtr((log(y) - s) / s)", "st.softplus(-y * s)"),
    *(
        "exp(-exp(y / s))",
        "st.logaddexp(-y * s, 0)",
        "st.logsumexp(st.stack([-y, 0 * s + y**0]) * s, 0) - s",
    ),
]


@everywhere
def test_an_infinite_bound_adds_nothing(engine):
    outputs = {}
    for formula in FLAT:
        cost = eval(formula).sum()
        first, along = grad(cost, s), Rop(cost, s, 1.0)
        outputs[formula] = st.stack([first, along, grad(first, s), Rop(first, s, 1.0)])
    f = built(engine, [y, s], outputs)
    finite, both = f([1.5], 2), f([1.5, inf], 2)
    for formula in FLAT:
        assert_allclose(both[formula], finite[formula], 1e-13, 1e-15, False, formula)


@everywhere
def test_a_censored_likelihood(engine):
    tail = grad(grad(log(ndtr(inf - s) - ndtr(2 - s)), s), s)
    scaled = grad(st.log_ndtr(np.array([1, inf]) / s).sum(), s)
    f, hazard = built(engine, [s], [tail, scaled]), stats.norm.pdf(1) / stats.norm.sf(1)
    assert_allclose(f(1)[0], -hazard * (hazard - 1))
    assert_allclose(f(2)[1], -stats.norm.pdf(0.5) / special.ndtr(0.5) / 4)


def test_a_pole_is_no_infinite_bound():
    """Their slopes at 0 are 1, -1 and 2, which NaN may stand for, but 0 may not."""
    for cost in (st.sigmoid(log(s) * y[0]), st.arctan(y[0] / s), exp(log(2 * s) * y[0])):
        assert np.isnan(
            built("FAST_COMPILE", [s, y], [grad(cost, s), Rop(cost, s, 1.0)])(0, [1])
        ).all()
    assert grad((x * y).sum(), x).eval({x: [1], y: [inf]}) == inf


@everywhere
def test_a_small_factor_keeps_a_gradient_in_range(engine):
    t, v = st.fscalar("t"), st.fvector("v")
    powers = exp(t * v)
    costs = [powers.mean(), powers.sum() / 1000, 0.001 * powers.sum(), powers.sum() / 1024 * 1.024]
    data = np.zeros(1000, "float32")
    data[0] = 100
    slopes = built(engine, [t, v], [grad(cost, t) for cost in costs])(0.88, data)
    assert_allclose(slopes, np.exp(88) / 10, 2e-5)
    tiny = grad(2.0**24 * (t * v * v).sum(), t)
    assert_allclose(built(engine, [t, v], tiny)(1, [1e-22]), 2.0**24 * 1e-44, 1e-6)


# Each raises for an x of 3 items and a y of 5, and its gradient for x has no need to look.
CLASHES = {
    "product": x @ y,
    "sum": (x + y).sum(),
    "other term": x.sum() + (A[0] * y).sum(),
    "reshape": x.sum() + y.reshape(x.shape).sum(),
    "join": st.stack([x, y])[0].sum(),
    "branch": ifelse(s > 0, x @ y, 0),
    "loop": x.sum() + scan(lambda row: row @ y, A).sum(),
}


@everywhere
@pytest.mark.parametrize("name", CLASHES)
def test_a_derivative_makes_the_shape_checks_of_its_cost(engine, name):
    cost = CLASHES[name]
    others = [Rop(cost, x, x), hessian(cost, x), jacobian(cost[None], x)]
    for derivative in [grad(cost, x), *(others if engine == "FAST_COMPILE" else ())]:
        f = built(engine, [x, y, A, s], derivative)
        assert np.isfinite(f(np.ones(3), np.ones(3), np.ones((1, 3)), 1)).all()
        with pytest.raises(ValueError, match=r"(?s)\b5\b.*test_hard_gradients.py"):
            f(np.ones(3), np.ones(5), np.ones((1, 3)), 1)


def test_a_check_is_made_only_where_the_cost_makes_it_and_the_inputs_allow(tmp_path):
    for name in ("branch", "loop"):
        f = built("FAST_COMPILE", [x, y, A, s], grad(CLASHES[name], x))
        assert f(np.ones(3), np.ones(5), np.ones((0, 3)), -1).shape == (3,)
    assert_array_equal(symgrad.function([y], grad(x @ y, x), "FAST_COMPILE")([1, 2]), [1, 2])
    symgrad.save(tmp_path / "slope.zip", [x, y, grad(x @ y, x)])
    first, second, slope = symgrad.load(tmp_path / "slope.zip")
    with pytest.raises(ValueError, match=r"matmul: shapes \(1,\) and \(2,\) do not line up"):
        slope.eval({first: [1], second: [1, 2]})


def test_a_step_with_clashing_shapes_leaves_its_parameter_alone():
    w = symgrad.shared(np.ones(1))
    step = symgrad.function([y], [], updates=symgrad.optimizers.sgd(w @ y, [w], 0.1))
    with pytest.raises(ValueError, match="line up"):
        step(np.ones(4))
    assert_array_equal(w.get_value(), [1])
