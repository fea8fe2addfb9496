"""Old names and arguments, one by one. test_compat.py runs them after `install`."""

import importlib
import pickle

import aesara
import aesara.tensor as at
import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import scipy.special
import scipy.stats
import theano
import theano.tensor as T
from aesara.tensor.random.utils import RandomStream
from theano.ifelse import ifelse
from theano.sandbox.rng_mrg import MRG_RandomStreams
from theano.tensor.shared_randomstreams import RandomStreams

X = np.array([[2.5, -0.5, 0.0], [1.5, 4.0, -3.0], [0.25, 1.0, 6.0]])
SYMMETRIC = np.tril(X) + np.tril(X, -1).T
ROWS = scipy.special.softmax(X, axis=1)
CUBE = X[:, :, None] + X**2
PICKS = np.array([[2], [0], [1]])
x = T.dmatrix("x")
cube = x[:, :, None] + x**2

VALUES = [
    (lambda: T.sgn(x) * T.inv(T.abs_(x) + 1), np.sign(X) / (abs(X) + 1)),
    (lambda: T.int_div(x, 2) + T.true_div(x, 2) + x.exp(), X // 2 + X / 2 + np.exp(X)),
    (lambda: T.and_(x > 0, T.invert(x > 2)), (X > 0) & (X <= 2)),
    (lambda: T.stack(x[0], x[1]), X[:2]),
    (lambda: T.concatenate(tensor_list=[x, x.transfer("cpu")], axis=1), np.hstack([X, X])),
    (lambda: T.extra_ops.compress([1, 0, 1], x, 1), X[:, ::2]),
    (lambda: T.cov(x) + T.cov(x, rowvar=False, bias=True), np.cov(X) + np.cov(X.T, bias=True)),
    (lambda: T.ceil_intdiv(x.astype("int64"), 4), np.ceil(X.astype("int64") / 4)),
    (lambda: x[0][T.inverse_permutation([1, 2, 0])], X[0, [2, 0, 1]]),
    (lambda: T.nnet.ultra_fast_sigmoid(x), scipy.special.expit(X)),
    (lambda: T.nnet.crossentropy_softmax_1hot(x, [0, 1, 2])[0], -np.log(ROWS.diagonal())),
    (lambda: T.stack([x[0], x[1]], 1), X[:2].T),
    (lambda: T.stacklists([[x[0, 0], x[0, 1]]]), X[:1, :2]),
    (lambda: T.join(1, x, T.horizontal_stack(x, x)), np.tile(X, 3)),
    (lambda: T.flatten(x[None], outdim=2), X.reshape(1, 9)),
    (lambda: x.reshape(x.shape[:1] * 3, 1), X.ravel()),
    (lambda: x.reshape((np.prod([x.shape[0], 3]), 1)), X.reshape(9, 1)),
    (lambda: x.reshape(1, 9), X.reshape(1, 9)),
    (lambda: T.addbroadcast(x[:1], 0).dimshuffle(1), X[0]),
    (lambda: T.patternbroadcast(x[:, :1], (False, True)).squeeze(), X[:, 0]),
    (lambda: T.shape_padaxis(x, 1), X[:, None]),
    (lambda: x.sum(0, None, True, acc_dtype="float64"), X.sum(0, keepdims=True)),
    (lambda: T.mean(x, 1, None, False, True) + x.mean(1, None, True), 2 * X.mean(1)[:, None]),
    (lambda: x.std(0, 1) + T.var(x, 0, 1), X.std(0, ddof=1) + X.var(0, ddof=1)),
    (lambda: x.norm(3, axis=0), np.linalg.norm(X, 3, axis=0)),
    (lambda: T.max_and_argmax(x, 0)[1] + x.ptp(0), X.argmax(0) + np.ptp(X, 0)),
    (lambda: T.round(x[0], mode="half_away_from_zero") + x[0].round(), [5, -1, 0]),
    (lambda: T.fill(x, 2.0) + T.identity_like(x), 2 + np.eye(3)),
    (lambda: T.largest(x, 0, x.T) - T.smallest(x, 0), np.fmax(X, X.T).clip(0) - X.clip(None, 0)),
    (lambda: x.nonzero(return_matrix=True), np.nonzero(X)),
    (lambda: x.nonzero_values(), X[X != 0]),
    (lambda: x.sort(T.constant(0.0)) + T.argsort(x, 0), np.sort(X, 0) + X.argsort(0)),
    (lambda: T.inc_subtensor(x[0][[0, 0]], 1), [4.5, -0.5, 0]),
    (lambda: T.inc_subtensor(x[0][[0, 0]], 1, ignore_duplicates=True), [3.5, -0.5, 0]),
    (lambda: T.set_subtensor(T.zeros((3, 3), "float32")[:], x, inplace=True), X),
    (lambda: T.nnet.softmax(x[0]), ROWS[:1]),
    (lambda: at.special.softmax(x), ROWS),
    (lambda: T.nnet.logsoftmax(x, axis=0), scipy.special.log_softmax(X, 0)),
    (lambda: T.nnet.hard_sigmoid(x), np.clip(X / 5 + 0.5, 0, 1)),
    (lambda: T.nnet.sigmoid_binary_crossentropy(x * 200, 1), np.logaddexp(0, -200 * X)),
    (lambda: T.nnet.bn.batch_normalization(x, 2, 1, x[0], 4), (X - X[0]) / 2 + 1),
    (lambda: T.signal.conv.conv2d(x, x[:2], border_mode="full"), scipy.signal.convolve(X, X[:2])),
    (lambda: T.signal.pool.pool_2d(x, ds=(2, 2), st=(1, 1), ignore_border=True), [[4, 4], [4, 6]]),
    (lambda: T.nlinalg.matrix_dot(x, T.nlinalg.MatrixInverse()(x), x), X),
    (lambda: T.slinalg.solve_lower_triangular(x, x[0]), np.linalg.solve(np.tril(X), X[0])),
    (lambda: at.slinalg.solve(x, x[0], "sym", True), np.linalg.solve(SYMMETRIC, X[0])),
    (lambda: T.slinalg.Cholesky(lower=False)(x.dot(x.T)), scipy.linalg.cholesky(X @ X.T)),
    (lambda: theano.clone(x + 1, replace={x: x * 2}, strict=False), 2 * X + 1),
    (lambda: theano.reduce(T.add, x, x[0], None, False, None, "sum")[0], X.sum(0) + X[0]),
    (lambda: theano.scan(T.neg, x, return_list=True)[0][0], -X),
    (lambda: ifelse(T.lt(x[0, 0], 0), x, -x), -X),
    (lambda: T.grad(theano.gradient.consider_constant(x)[0].dot(x[0]), x)[0], X[0]),
    (lambda: T.grad(None, x, known_grads={x**2: 1}), 2 * X),
    (lambda: theano.grad(None, x, known_grads={x @ x: x[0]}), X[[0] * 3] @ X.T + X.T @ X[[0] * 3]),
    (lambda: x[[slice(None), slice(None, None, -1)]][[0, 2]], X[::2, ::-1]),
    (lambda: T.choose(PICKS, x), np.choose(PICKS, X)),
    (lambda: T.choose(x > 0, [x, 7]), np.choose(X > 0, [X, 7])),
    (lambda: T.choose([4, -1, 0], [x, 7, x[0]], mode="wrap"), np.choose([1, 2, 0], [X, 7, X[0]])),
    (lambda: T.constant([4, -1, 1]).choose(x, mode="clip"), np.choose([2, 0, 1], X)),
    (lambda: T.stack(T.mgrid[: x.shape[0], 1:2:0.25, 5:1:-2]), np.mgrid[:3, 1:2:0.25, 5:1:-2]),
    (lambda: T.ogrid[:5, 1 : x.shape[0]][1] + T.mgrid[3:5], [[4, 6]]),
    (lambda: T.batched_tensordot(cube, cube), np.einsum("bij,bij->b", CUBE, CUBE)),
    (lambda: T.batched_tensordot(cube, cube, 1), CUBE @ CUBE),
    (lambda: T.batched_tensordot(cube, cube, (1, [2])), np.einsum("bij,bki->bjk", CUBE, CUBE)),
    (lambda: T.batched_tensordot(x, x[:, :2], 0), X[:, :, None] * X[:, None, :2]),
]


@pytest.mark.parametrize(("build", "expected"), VALUES)
def test_values(build, expected):
    result = theano.function([x], build())(X)
    assert result.shape == np.shape(expected)
    np.testing.assert_allclose(result, expected, atol=1e-12)


def test_cholesky_may_give_nan():
    f = theano.function([x], T.slinalg.Cholesky(on_error="nan")(x))
    assert np.isnan(f(-np.eye(2))).all()


REFUSED = [
    lambda: theano.In(x, update=x + 1),
    lambda: theano.clone(x, share_inputs=False),
    lambda: theano.shared(X, target="dev0"),
    lambda: T.sort(x, order=["field"]),
    lambda: T.var(x, 0, True),
    lambda: T.nnet.conv2d(x, x, unshared=True),
    lambda: at.random.normal(rng=np.random.default_rng(0)),
    lambda: T.mgrid[0:1:5j],
    lambda: theano.scan_checkpoints(T.add, x, {"initial": x, "taps": [-2]}),
    lambda: setattr(theano.config, "int_division", "floatX"),
    lambda: theano.OpFromGraph([x], [x + 1], grad_overrides=[None]),
]


@pytest.mark.parametrize("build", REFUSED)
def test_an_argument_that_cannot_be_honoured_is_refused(build):
    with pytest.raises(NotImplementedError, match="cannot honour"):
        build()


def test_what_is_absent_says_so():
    with pytest.raises(AttributeError, match=r"symgrad\.compat here, which has no 'conv3d'"):
        T.nnet.conv3d  # noqa: B018
    with pytest.raises(ImportError):
        importlib.import_module("theano.sparse")


@pytest.mark.parametrize("place", [-1, 3])
def test_choose_refuses_a_place_out_of_range(place):
    with pytest.raises(IndexError):
        T.choose([0, place, 1], x).eval({x: X})


def test_types():
    kind = T.TensorType("float32", broadcastable=(True, False))
    assert kind == T.frow == at.tensor("float32", shape=(1, None), name="r").type
    assert isinstance(x.type, T.TensorType)
    assert T.tensor6("t", "int32").type == T.itensor6 == T.TensorType("int32", [False] * 6)
    assert T.tensor7().type == T.dtensor7 == T.TensorType("float64", [False] * 7)
    W = theano.shared(np.ones((1, 2), "float32"), broadcastable=(True, False), allow_downcast=True)
    W.set_value(np.full((1, 2), 0.1))
    assert W.type == kind
    assert isinstance(W, theano.compile.SharedVariable)
    assert isinstance(W + 1, T.TensorVariable)
    assert not isinstance(W, T.TensorVariable)
    assert T.get_scalar_constant_value(T.ones((2, 3)).shape[1] * 2) == 6
    with pytest.raises(T.NotScalarConstantError):
        T.get_scalar_constant_value(x.shape[0])


def test_scalars_keep_their_old_precision():
    v, total = T.fvector(), theano.shared(0.0)
    assert (v / np.sqrt(2)).dtype == "float64"
    with theano.config.change_flags(floatX="float32"):
        assert (np.sqrt(2) * v / np.sqrt(2) - T.constant(1)).dtype == "float32"
        assert (v * (1 - (v > 0)) * 0.5 + T.switch(v > 0, 1, 0) + T.alloc(0, 2)).dtype == "float32"
        assert ((1 - (v > 0)) * 300 * 0.5).eval({v: [-1]}) == 150
        assert T.switch(True, x, 0.1).dtype == "float64"
        assert theano.shared(0.5).dtype == "float64"
    theano.function([v], updates={total: v.sum() / v.shape[0]})([1, 2])
    assert total.get_value() == 1.5


def test_a_variable_is_true_unless_it_is_a_comparison():
    assert x and theano.shared(0) and x + 1
    with pytest.raises(TypeError, match="switch"):
        bool(x > 0)
    with pytest.raises(TypeError, match="symbolic"):
        np.asarray(x)


def test_test_values_follow_from_those_of_the_inputs():
    v = T.dvector("v")
    y = (v * theano.shared(2.0)).sum()
    with theano.change_flags(compute_test_value="raise"):
        with pytest.raises(AttributeError, match="v has no test value"):
            theano.gof.op.get_test_value(y)
        v.tag.test_value = [1, 2]
        assert y.tag.test_value == 6
    assert not hasattr(y.tag, "test_value")


class Doubled(theano.Op):
    __props__ = ()
    destroy_map = {0: [0]}  # noqa: RUF012

    def make_node(self, x):
        return theano.gof.Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        inputs[0] *= 2
        outputs[0][0] = inputs[0]

    def grad(self, inputs, gradients):
        return [self(gradients[0])]

    def infer_shape(self, node, shapes):
        return shapes


class Unrunnable(aesara.graph.op.Op):
    itypes = otypes = (at.dmatrix,)

    def infer_shape(self, fgraph, node, shapes):
        return [shapes[0][::-1]]


def test_old_ops():
    argument = X.copy()
    np.testing.assert_array_equal(theano.function([x], Doubled()(x) + x)(argument), 3 * X)
    np.testing.assert_array_equal(argument, X)
    theano.tests.unittest_tools.verify_grad(Doubled(), [X], rng=np.random.RandomState(0))
    assert isinstance((x + 1).owner.op, theano.Op)
    assert not isinstance((x + 1).owner.op, Doubled)
    wrapped = aesara.compile.ops.as_op(at.dmatrix, at.dmatrix, lambda _, node, shapes: shapes)(None)
    assert aesara.function([x], wrapped(Unrunnable()(x)).shape)(X[:2]).tolist() == [3, 2]
    op = theano.OpFromGraph([x], [x * x], inline=True, grad_overrides=lambda _, g: [7 * g[0]])
    assert (T.grad(op(x).sum(), x).eval({x: X}) == 7).all()


def test_printing_and_assertions(capsys):
    shown = theano.printing.Print("x", attrs=["shape", "max"])(x)
    checked = T.opt.Assert("too small")(shown, x.sum() > 0)
    f = theano.function([x], T.grad((checked**2).sum(), x))
    np.testing.assert_array_equal(f(X), 2 * X)
    assert capsys.readouterr().out == "x shape = (3, 3)\nx max = 6.0\n"
    with pytest.raises(AssertionError, match="too small"):
        f(-X)
    assert "add" in theano.printing.debugprint(x + 1, file="str", ids="int")


COUNT = 4000
DRAWS = [
    (lambda: RandomStreams(1).uniform((COUNT,), 2, 4), 3, 1 / 3),
    (lambda: MRG_RandomStreams().normal((COUNT,), avg=1, std=2), 1, 4),
    (
        lambda: MRG_RandomStreams().normal((COUNT,), 1, 3, truncate=True),
        *scipy.stats.truncnorm(-2, 2, 1, 3).stats(),
    ),
    (lambda: RandomStreams(1).normal(avg=T.ones(COUNT)), 1, 1),
    (lambda: RandomStreams(1).binomial((COUNT,), 10, 0.2), 2, 1.6),
    (lambda: MRG_RandomStreams().binomial((COUNT,), p=0.2), 0.2, 0.16),
    (lambda: RandomStreams(1).random_integers((COUNT,), 1, 3), 2, 2 / 3),
    (lambda: RandomStreams(1).poisson((COUNT,), 3), 3, 3),
    (lambda: RandomStreams(1).multinomial((COUNT,), 5, [0.2, 0.8])[:, 0], 1, 0.8),
    (lambda: MRG_RandomStreams().multinomial(pvals=np.full((COUNT, 4), 0.25))[:, 0], 0.25, 3 / 16),
    (lambda: RandomStreams(1).permutation((COUNT,), 3)[:, 0], 1, 2 / 3),
    (
        lambda: RandomStreams(1).shuffle_row_elements(T.tile(T.arange(3), (COUNT, 1)))[:, 0],
        1,
        2 / 3,
    ),
    (lambda: RandomStreams(1).choice((COUNT,), [0, 10], p=[0.8, 0.2]), 2, 16),
    (lambda: RandomStream(1).choice(COUNT, COUNT, replace=False) / COUNT, 0.5, 1 / 12),
    (lambda: RandomStream(seed=1).gamma(8, 2, size=COUNT), 4, 2),
]


@pytest.mark.parametrize(("build", "mean", "variance"), DRAWS)
def test_draws_have_their_moments(build, mean, variance):
    f = theano.function([], build())
    draws = f()
    assert draws.shape == (COUNT,)
    assert (draws != f()).any()
    assert abs(draws.mean() - mean) < 4 * np.sqrt(variance / COUNT)
    assert draws.var() == pytest.approx(variance, rel=0.1)


def test_a_draw_without_a_stream_is_the_same_at_each_call():
    f = aesara.function([], [at.random.normal(1, 2, size=COUNT), at.random.gamma(8, 2, COUNT)])
    normal, gamma = f()
    np.testing.assert_array_equal(f(), [normal, gamma])
    # These have no seed, so only a gross misfit may fail.
    assert scipy.stats.kstest(normal, scipy.stats.norm(1, 2).cdf).pvalue > 1e-12
    assert scipy.stats.kstest(gamma, scipy.stats.gamma(8, scale=0.5).cdf).pvalue > 1e-12


def test_an_input_with_an_update_keeps_its_value():
    step, rate, total = T.dscalars("step", "rate", "total")
    inputs = [step, theano.In(rate, value=2), theano.In(total, value=1, update=total + step * rate)]
    f = theano.function(inputs, total)
    assert [f(3), f(1, 10), f(0), f(1, total=100), f[total], f["rate"]] == [1, 7, 17, 100, 102, 2]
    f["total"], f[rate] = 5, 3
    with pytest.raises(TypeError):
        f([1, 2], total=9)
    twin = pickle.loads(pickle.dumps(f))
    assert [twin(1), twin[2], f[2]] == [5, 8, 5]
    with pytest.raises(KeyError, match="step"):
        f[step]
    assert f.maker.fgraph.inputs[0] is step
    assert not hasattr(f, "copy")  # The inner function's copy would forget its updates.


def test_a_copy_of_a_function_swaps_its_state_or_leaves_it_alone():
    step, first, second = T.dscalar("step"), theano.shared(1.0), theano.shared(10.0)
    f = theano.function([theano.In(step, value=2)], {"old": first}, updates={first: first + step})
    assert f.copy(swap={first: second})(step=5) == {"old": 10}
    assert f.copy(delete_updates=True)() == f.copy()() == {"old": 1}
    assert [first.get_value(), second.get_value()] == [3, 15]
    with pytest.raises(ValueError, match="no shared variable of"):
        f.copy(swap={second: first})
    with pytest.raises(TypeError, match="only for a shared variable of float64"):
        f.copy(swap={first: theano.shared(X)})
    noise = theano.function([], RandomStreams(1).uniform(()))
    frozen, moving = noise.copy(delete_updates=True), noise.copy()
    assert frozen() == frozen() == moving() != noise()


def test_checkpoints_are_every_few_steps_and_the_last():
    v, rate = T.dvector(), T.dscalar()
    (squares, totals), _ = theano.scan_checkpoints(
        lambda item, total, rate: [item**2, total * rate + item],
        v, [{}, T.zeros(())], rate, save_every_N=3,
    )  # fmt: skip
    values = np.arange(1.0, 8)
    results = theano.function([v, rate], [squares, totals, *T.grad(totals[-1], [v, rate])])
    expected = [
        values[[2, 5, 6]] ** 2,
        [np.polyval(values[:count], 0.5) for count in (3, 6, 7)],
        0.5 ** np.arange(7)[::-1],
        np.polyval(np.polyder(values), 0.5),
    ]
    for result, wanted in zip(results(values, 0.5), expected, strict=True):
        np.testing.assert_allclose(result, wanted)
    powers, _ = theano.scan_checkpoints(lambda a: a * 2, None, rate, n_steps=4, save_every_N=2)
    assert powers.eval({rate: 1}).tolist() == [4, 16]
    with pytest.raises(ValueError, match="at least 1"):
        theano.scan_checkpoints(T.neg, v, save_every_N=-1)


def test_a_gradient_through_checkpoints_sees_the_same_draws():
    start, stream = T.dscalar(), RandomStreams(1)
    products, updates = theano.scan_checkpoints(
        lambda a: a * stream.uniform(()), None, start, n_steps=5, save_every_N=2
    )
    f = theano.function([start], [products[-1], T.grad(products[-1], start)], updates=updates)
    (first, slope), (second, _) = f(3), f(3)
    assert first == pytest.approx(3 * slope)
    assert first != second


def test_a_shared_variable_can_be_zeroed():
    total = theano.shared(X)
    total.zero()
    np.testing.assert_array_equal(total.get_value(), 0 * X)


def test_a_normal_draw_has_gradients_for_its_parameters():
    stream = MRG_RandomStreams(seed=3)
    z = stream.normal(x.shape, avg=0.0, std=x)
    f = theano.function([x], [z, T.grad(z.sum(), x)])
    draws, gradient = f(X)
    np.testing.assert_allclose(draws, gradient * X)
    stream.seed(3)
    np.testing.assert_array_equal(f(X)[0], draws)


def test_equality_shapes_and_squeeze_keep_their_old_meaning():
    assert (x == x, x == 0, x != 0, x.shape == (3, 3)) == (True, False, True, False)
    assert (x.shape + (1, 2)).eval({x: X}).tolist() == [4, 5]  # noqa: RUF005
    assert x.squeeze().ndim == T.squeeze(x).ndim == T.extra_ops.squeeze(x).ndim == 2
    with pytest.raises(TypeError, match=r"eq\(a, b\)"):
        x * (x == 0)


def test_derivatives_at_kinks_and_infinite_bounds():
    x = T.dvector("x")
    slope = T.grad(T.cos(abs(x)).sum() + T.erf(np.inf / (2 + x)).sum(), x)
    curvature = theano.function([x], T.grad(slope.sum(), x))
    np.testing.assert_allclose(curvature([0.0, 1.0]), -np.cos([0.0, 1.0]))
