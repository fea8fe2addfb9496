"""Random draws: their bits, their distributions, their state and their errors."""

import functools
import pickle

import numpy as np
import pytest
from scipy import stats

import symgrad
import symgrad.tensor as st
from symgrad.dialect import samplers
from symgrad.dialect.philox import philox
from symgrad.gradient import GradUndefinedError
from symgrad.tensor.random import RandomStream
from tests.support.children import in_child
from tests.support.modes import MODES, in_both_modes

COUNT, UNLIKELY = 50_000, 1e-4

# The law that each method follows, and parameters on both sides of each change of algorithm.
LAWS = {
    "normal": (stats.norm, [(0, 1), (-1e6, 1e-3)]),
    "uniform": (lambda low, high: stats.uniform(low, high - low), [(0, 1), (-3e30, 1e30)]),
    "exponential": (lambda scale: stats.expon(0, scale), [(1e-9,), (7,)]),
    "gamma": (
        lambda shape, scale: stats.gamma(shape, 0, scale),
        [(0.03, 1), (0.9, 2), (1, 1), (4.5, 0.1), (1e14, 1)],
    ),
    "beta": (stats.beta, [(0.02, 0.5), (1, 1), (2, 0.7), (3e6, 1e6)]),
    "bernoulli": (stats.bernoulli, [(1e-3,), (0.7,)]),
    "poisson": (stats.poisson, [(0.01,), (3,), (9.99,), (10,), (37.5,), (1e5,)]),
    "binomial": (
        stats.binom,
        [(1, 0.3), (19, 0.5), (20, 0.5), (50, 0.9), (60, 0.7), (1e12, 3e-12), (1e6, 0.2)],
    ),
}
PARAMETERS = {name: len(cases[0]) for name, (_, cases) in LAWS.items()}


@functools.cache
def compiled(name, mode):
    stream, size = RandomStream(), st.lscalar()
    parameters = [st.dvector() for _ in range(PARAMETERS[name])]
    draws = getattr(stream, name)(*parameters, size=size)
    return stream, symgrad.function([size, *parameters], draws, mode=mode)


def drawn(name, *parameters, size=COUNT, mode="FAST_RUN"):
    stream, f = compiled(name, mode)
    stream.seed(1)
    return f(size, *(np.broadcast_to(np.float64(item), size) for item in parameters))


def fits(draws, law):
    """The p-value of the draws: by chi-square for counts, and else by Kolmogorov and Smirnov."""
    if draws.dtype.kind == "f":
        return stats.kstest(draws, law.cdf).pvalue
    edges = np.unique(law.ppf([1e-4, 1e-3, *np.linspace(0.01, 0.99, 50), 0.999, 0.9999]))
    edges = edges[law.sf(edges) > 5e-5]
    seen = np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)
    return stats.chisquare(seen, np.diff([0, *law.cdf(edges), 1]) * len(draws)).pvalue


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [  # From Random123's known answers, as one number each with the first word lowest.
        (0, 0, 0x9B00DBD8_BC57AC4C_E169C58D_6627E8D5),
        (2**64 - 1, 2**128 - 1, 0x6D5451FD_A20BC7C6_41C83B0E_408F276D),
        (
            0x299F31D0_A4093822,
            0x03707344_13198A2E_85A308D3_243F6A88,
            0x24126EA1_5001E420_94FDCCEB_D16CFE09,
        ),
    ],
)
def test_the_generator_is_philox(key, counter, expected):
    low, high = philox(*np.array([[key], [counter % 2**64], [counter >> 64]], "uint64"))
    assert int(low[0]) + (int(high[0]) << 64) == expected


@pytest.mark.parametrize(
    ("name", "parameters"), [(name, case) for name in LAWS for case in LAWS[name][1]], ids=str
)
def test_draws_follow_their_law(name, parameters):
    assert fits(drawn(name, *parameters), LAWS[name][0](*parameters)) > UNLIKELY


@pytest.mark.parametrize(
    ("name", "parameters", "mean", "variance"),
    [("poisson", [1e18], 1e18, 1e18), ("binomial", [2**53, 0.75], 3 * 2**51, 3 * 2**49)],
)
def test_huge_counts_are_normal(name, parameters, mean, variance):
    assert fits((drawn(name, *parameters) - int(mean)) / variance**0.5, stats.norm) > UNLIKELY


@pytest.mark.parametrize("name", LAWS)
def test_the_modes_agree_where_neighbours_have_different_parameters(name):
    parameters = [np.resize(column, 5003) for column in zip(*LAWS[name][1], strict=True)]
    plain, fast = (drawn(name, *parameters, size=5003, mode=mode) for mode in MODES)
    assert fast.dtype == plain.dtype
    np.testing.assert_allclose(fast, plain, rtol=1e-11)


@in_both_modes
def test_the_ends_of_domains(mode):
    for name, parameters, expected in [
        ("normal", (3, 0), 3), ("uniform", (2, 2), 2), ("exponential", (0,), 0),
        ("gamma", (0, 1), 0), ("gamma", (2, 0), 0), ("bernoulli", (0,), 0), ("bernoulli", (1,), 1),
        ("poisson", (0,), 0), ("binomial", (0, 0.5), 0), ("binomial", (99, 0), 0),
        ("binomial", (99, 1), 99),
    ]:  # fmt: skip
        assert drawn(name, *parameters, size=99, mode=mode).tolist() == [expected] * 99
    tiny = drawn("beta", 1e-9, 3e-9, size=9999, mode=mode)
    assert set(tiny) == {0, 1} and stats.binomtest(int(tiny.sum()), 9999, 0.25).pvalue > UNLIKELY
    for name, (_, cases) in LAWS.items():
        assert drawn(name, *cases[0], size=0, mode=mode).shape == (0,)


@in_both_modes
@pytest.mark.parametrize(
    ("name", "parameters", "words"),
    [
        ("normal", (0, -1), "scale"), ("uniform", (1, 0), "high - low"),
        ("uniform", (-1e308, 1e308), "high - low"), ("exponential", (np.nan,), "scale"),
        ("gamma", (np.nan, 1), "shape"), ("gamma", (np.inf, 1), "shape"),
        ("gamma", (1, -1), "scale"), ("beta", (0, 1), "a"), ("beta", (1, -np.inf), "b"),
        ("bernoulli", (1.1,), "p"), ("poisson", (-1,), "lam"), ("poisson", (np.inf,), "lam"),
        ("poisson", (np.nan,), "lam"), ("binomial", (2.5, 0.5), "n"),
        ("binomial", (np.inf, 0.5), "n"), ("binomial", (-99, 0.5), "n"),
        ("binomial", (99, np.nan), "p"), ("binomial", (99, 2), "p"),
    ],
)  # fmt: skip
def test_a_parameter_outside_its_domain_is_named(name, parameters, words, mode):
    message = rf"(?s){name}: {words} must .*test_random.py"
    with pytest.raises(ValueError, match=message):
        drawn(name, *parameters, size=37, mode=mode)
    with pytest.raises(ValueError, match=message):
        getattr(RandomStream(0), name)(*([item, item] for item in parameters))


@in_both_modes
def test_integers_scale_a_fraction_of_128_bits(mode):
    stream, low, high = RandomStream(2), st.lvector(), st.lvector()
    draws = stream.integers(low, high, endpoint=True)
    f = symgrad.function([low, high], draws, mode=mode)
    ranges = [(0, 0), (-3, 3), (5, 2**32 + 4), (-(2**62), 2**63 - 1), (-(2**63), 2**63 - 1)] * 21
    key, counter = stream._states[0].get_value()
    with np.errstate(over="ignore"):
        words = philox(key, np.arange(len(ranges), dtype="uint64"), counter)
    expected = [
        first + ((int(lower) + (int(upper) << 64)) * (last - first + 1) >> 128)
        for (first, last), lower, upper in zip(ranges, *words, strict=True)
    ]
    assert f(*np.transpose(ranges)).tolist() == expected
    with pytest.raises(ValueError, match="low must be less than high"):
        f([0, 3], [1, 2])


def test_integers_take_numpys_arguments():
    stream = RandomStream(3)
    assert fits(stream.integers(7, size=COUNT).eval(), stats.randint(0, 7)) > UNLIKELY
    assert set(stream.integers(-128, 128, 9999, "int8").eval()) == set(range(-128, 128))
    assert set(stream.integers(2, size=99, dtype=bool).eval()) == {False, True}
    assert (
        fits(stream.integers(2**64, size=9999, dtype="uint64").eval() / 2**64, stats.uniform) > 0.01
    )
    for arguments, words in [
        ((0,), "low must be less"), ((3, 3), "low must be less"),
        ((0, 257, None, "uint8"), "high is out"), ((-1, 5, None, "uint8"), "low is out"),
        ((2**63 + 1,), "high is out"), ((2**70,), "high is out"),
    ]:  # fmt: skip
        with pytest.raises(ValueError, match=words):
            stream.integers(*arguments)
    with pytest.raises(TypeError, match="high must be an integer"):
        stream.integers(2.5)


def test_float32_draws():
    stream, one = RandomStream(4), st.fscalar()
    draws = [stream.normal(0, one, COUNT), stream.uniform(0.0, one, COUNT)]
    draws += [stream.exponential(one, COUNT), stream.uniform(one, one + 2**-22, 99)]
    results = symgrad.function([one], draws, no_default_updates=True)(1)
    for result, draw in zip(results, draws, strict=True):
        assert result.dtype == "float32"
        np.testing.assert_allclose(result, draw.eval({one: 1}), rtol=1e-5)
    for result, law in zip(results, [stats.norm, stats.uniform, stats.expon], strict=False):
        assert fits(result, law) > UNLIKELY
    assert results[3].max() < 1 + 2**-22


def test_dtypes_and_shapes(monkeypatch):
    stream, x = RandomStream(0), st.fmatrix()
    assert stream.normal(x, st.dscalar()).dtype == stream.gamma(2).dtype == "float64"
    assert stream.beta(x, 2.0).dtype == stream.normal(dtype="float32").dtype == "float32"
    assert stream.poisson(x).dtype == "int64" and stream.bernoulli(dtype=bool).dtype == "bool"
    with pytest.raises(TypeError, match="normal draws floats"):
        stream.normal(dtype="int64")
    sizes = [None, x.shape, (4, x.shape[0], 3)]
    draws = [stream.normal(x, [1, 2, 3], size) for size in sizes] + [stream.normal(size=())]
    for mode in MODES:
        f = symgrad.function([x], draws, mode=mode)
        assert [item.shape for item in f(np.ones((2, 3), "f"))] == [(2, 3), (2, 3), (4, 2, 3), ()]
        with pytest.raises(ValueError, match=r"normal: shape \(3,\) cannot be broadcast"):
            f(np.ones((2, 1), "f"))
    with pytest.raises(ValueError, match="negative"):
        stream.normal(size=-1)
    monkeypatch.setattr(symgrad.config, "floatX", "float32")
    assert stream.normal(0.5).dtype == stream.gamma(2).dtype == "float32"


def test_a_draw_is_the_same_however_it_is_read():
    n = st.lscalar()
    draws = RandomStream(5).uniform(size=(n, 7))
    views = [lambda x: x.T, lambda x: x.ravel()[::-3], lambda x: x.max(0), lambda x: x[[2, 0], 3]]
    expected = draws.eval({n: 11})
    for view in views:
        np.testing.assert_array_equal(symgrad.function([n], view(draws))(11), view(expected))
        draws.owner.inputs[0].set_value(RandomStream(5)._first_state(0))


@in_both_modes
def test_variables_calls_and_neighbours_are_independent(mode):
    stream = RandomStream(6)
    first, second = stream.uniform(size=50_000), stream.uniform(size=50_000)
    f = symgrad.function([], [first, second, first + 0 * second], mode=mode)
    (a, b, again), (later, _, _) = f(), f()
    np.testing.assert_array_equal(a, again)
    assert len(np.unique([a, b, later])) == 150_000
    for pair in [(a, b), (a, later), (a[::2], a[1::2])]:
        assert stats.chisquare(np.histogram2d(*pair, 10)[0].ravel()).pvalue > UNLIKELY
    copy = pickle.loads(pickle.dumps(f))
    np.testing.assert_array_equal(copy(), f())
    stream.seed(6)
    np.testing.assert_array_equal(f()[:2], [a, b])
    stream.seed(7)
    assert not np.isin(f()[0], a).any()
    assert RandomStream().normal().eval() != RandomStream().normal().eval()


@pytest.mark.parametrize("name", ["beta", "binomial", "poisson"])
def test_the_longest_draw_stays_clear_of_the_next_state(name, monkeypatch):
    stream, counters = RandomStream(0), []
    draw = getattr(stream, name)(*LAWS[name][1][-1])
    (state,) = stream._states
    state.set_value([0, 0])

    def rejected(key, place, counter):
        counters.append(counter)
        return place, place

    monkeypatch.setattr(samplers, "philox", rejected)
    # These make every attempt fail.
    monkeypatch.setattr(samplers, "_standard_normal", lambda _, source, x: source.bits()[0] - 1e9)
    draw.eval()
    assert samplers.MOST_ATTEMPTS - 1 <= max(counters) < state.default_update.eval()[1]


def test_draws_do_not_depend_on_the_number_of_threads():
    script = """
import hashlib
draws = st.random.RandomStream(8).poisson(x, (40, x.shape[0]))
print(hashlib.sha256(symgrad.function([x], draws)(np.linspace(0, 30, 9001))).hexdigest())
"""
    one, three = (in_child(script, SYMGRAD_NUM_THREADS=count) for count in "13")
    assert len(one) == 1 and one == three


@in_both_modes
def test_categorical(mode):
    stream, p = RandomStream(9), st.dmatrix()
    draws = [stream.categorical(p, (20_000, 2)), stream.categorical(p[0], 20_000)]
    f = symgrad.function([p], draws, mode=mode)
    chances = np.array([[0, 0.2, 0, 0.8, 0], [0.1, 0.3, 0.2, 0.1, 0.3]])
    both, single = f(chances)
    for column, row in zip([*both.T, single], chances[[0, 1, 0]], strict=True):
        seen = np.bincount(column, minlength=5)
        assert not seen[row == 0].any()
        assert stats.chisquare(seen[row > 0], 20_000 * row[row > 0]).pvalue > UNLIKELY
    for bad in ([[0.5, 0.4]], [[-0.5, 1.5]], [[np.nan, 1]], [[]]):
        with pytest.raises(ValueError, match="categorical: p must"):
            f(bad)
    assert stream.categorical(np.eye(3, dtype="float32")).eval().tolist() == [0, 1, 2]


@in_both_modes
def test_permutation(mode):
    stream, n, x = RandomStream(10), st.lscalar(), np.arange(12).reshape(3, 4)
    f = symgrad.function([n], stream.permutation(n), mode=mode)
    orders, seen = np.unique([f(3) for _ in range(1200)], axis=0, return_counts=True)
    assert len(orders) == 6 and stats.chisquare(seen).pvalue > UNLIKELY
    assert sorted(f(999)) == list(range(999)) and f(0).shape == (0,)
    with pytest.raises(ValueError, match="x must not be negative"):
        f(-1)
    shuffled = stream.permutation(x, axis=1).eval()
    assert sorted(shuffled[0]) == [0, 1, 2, 3] and (shuffled == x[:, shuffled[0]]).all()


@in_both_modes
def test_multivariate_normal(mode):
    stream, mean, cov = RandomStream(11), st.dvector(), st.dmatrix()
    f = symgrad.function([mean, cov], stream.multivariate_normal(mean, cov, 20_000), mode=mode)
    centre, spread = np.array([1.0, -2]), np.array([[4, -1.5], [-1.5, 1]])
    draws = f(centre, spread) - centre
    for direction in np.array([[1, 0], [0, 1], [1, 2], [1, -1]]):
        law = stats.norm(0, (direction @ spread @ direction) ** 0.5)
        assert fits(draws @ direction, law) > UNLIKELY
    singular = f(centre, np.ones((2, 2))) - centre
    np.testing.assert_allclose(singular[:, 0], singular[:, 1], atol=1e-6)
    for bad in ([[1, 2], [2, 1]], [[1, 0.5], [0, 1]], [[np.nan, 0], [0, 1]], np.eye(3), [[1]]):
        with pytest.raises(ValueError, match="multivariate_normal: cov must"):
            f(centre, bad)


def test_multivariate_normal_broadcasts():
    covs = np.array([np.zeros((2, 2)), [[9, 3], [3, 2]]], "float32")
    stream, mean = RandomStream(12), np.ones(2, "float32")
    assert stream.multivariate_normal(mean, covs).eval().shape == (2, 2)
    draws = stream.multivariate_normal(mean, covs, (50_000, 2)).eval()
    assert draws.dtype == "float32" and (draws[:, 0] == 1).all()
    np.testing.assert_allclose(np.cov(draws[:, 1].T), covs[1], rtol=0.03)
    with pytest.raises(ValueError, match="semidefinite"):
        stream.multivariate_normal(mean, -covs)


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        *((name, [st.dscalar] * count) for name, count in PARAMETERS.items()),
        ("integers", [st.lscalar] * 2),
        ("categorical", [st.dvector]),
        ("permutation", [st.dvector]),
        ("multivariate_normal", [st.dvector, st.dmatrix]),
    ],
)
def test_the_gradient_of_every_parameter_is_undefined(name, kinds):
    parameters = [kind() for kind in kinds]
    cost = (1.5 * getattr(RandomStream(0), name)(*parameters)).sum()
    for parameter in parameters:
        with pytest.raises(GradUndefinedError, match=f"gradient of {name} .*Reparameterise"):
            symgrad.grad(cost, parameter)
        null = symgrad.grad(cost, parameter, null_gradients="return")
        with pytest.raises(GradUndefinedError):
            symgrad.function(parameters, null)


def test_a_reparameterised_draw_has_gradients_and_its_size_has_none():
    scale, n = st.dscalar(), st.lscalar()
    noise = RandomStream(0).normal(size=n)
    cost = ((scale * noise) ** 2).sum()
    f = symgrad.function([scale, n], [cost, symgrad.grad(cost, scale)])
    value, slope = f(3, 10)
    assert slope == pytest.approx(2 * value / 3) and "Python" not in str(f.explain())
    for unrelated in (n, noise.owner.inputs[0]):
        with pytest.raises(symgrad.gradient.DisconnectedInputError):
            symgrad.grad(cost, unrelated)


@in_both_modes
def test_dropout(mode):
    x, rate = st.fmatrix(), st.dscalar()
    y = st.nnet.dropout(x, rate, RandomStream(13))
    f = symgrad.function([x, rate], [y, symgrad.grad(y.sum(), x)], mode=mode)
    values = np.random.default_rng(0).uniform(1, 2, (300, 101)).astype("float32")
    result, slope = f(values, 0.75)
    assert result.dtype == slope.dtype == "float32" and set(slope.flat) == {0, 4}
    np.testing.assert_array_equal(result, values * slope)
    assert stats.binomtest(np.count_nonzero(result), result.size, 0.25).pvalue > UNLIKELY
    np.testing.assert_array_equal(f(values, 0)[0], values)
    assert not np.any(f(values * np.inf, 1))
    with pytest.raises(ValueError, match="dropout: rate must be from 0 to 1"):
        f(values, 1.5)
    with pytest.raises(ValueError, match="dropout: rate must be from 0 to 1"):
        st.nnet.dropout(x, -0.1, RandomStream())
    with pytest.raises(GradUndefinedError, match="dropout"):
        symgrad.grad(y.sum(), rate)
    with pytest.raises(TypeError, match="RandomStream"):
        st.nnet.dropout(x, 0.5, np.random.default_rng())
