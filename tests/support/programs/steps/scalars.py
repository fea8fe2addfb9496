"""Elementwise steps."""

import operator

import numpy as np

import symgrad.tensor as st
from symgrad.ops import bessel
from tests.support.programs.program import INTEGERS
from tests.support.programs.steps.common import numeric, step


def _named(names):
    return [operator.attrgetter(name)(st) for name in names.split()]


@step(7)
def arithmetic(p):
    x = p.pick()
    combine = p.choice([operator.add, operator.sub, operator.mul])
    other = p.choice([2, 1, 0, 0.5]) if p.chance(0.2) else p.beside(x.shapes)
    return combine(*p.choice([(numeric(x.variable), other), (other, numeric(x.variable))]))


@step(3, rounds=True)
def smooth(p):
    """Among them are the forms that the rewrites make stable."""
    functions = [
        *_named("tanh sigmoid softplus"),
        lambda x: st.exp(-x * x),
        lambda x: x / (1 + x * x),
        lambda x: 1 / (1 + st.exp(-x)),
        lambda x: st.log(1 + st.exp(x)),
        lambda x: st.log(st.sigmoid(x)),
        lambda x: 1 - st.sigmoid(x),
        lambda x: st.exp(x) - 1,
        lambda x: st.log(st.exp(x)),
        lambda x: st.sigmoid(x) - st.tanh(x),
    ]
    return p.choice(functions)(st.clip(p.pick(floats=True).variable, -5.03, 5.03))


@step(rounds=True)
def in_the_log_domain(p):
    """The rewrites turn each into an op that only they make."""
    functions = [*_named("cosh softplus erfc erfcx"), lambda x: (6 + x) * st.exp(x) + 2]
    functions.append(lambda x: (6 + x) ** 3)
    return st.log(p.choice(functions)(_squashed(p.pick(floats=True).variable, -2, 2)))


@step(rounds=True)
def loss(p):
    x = p.pick(floats=True)
    items, target = st.clip(x.variable, -5.03, 5.03), p.input(x.shapes, x.variable.dtype) / 4 + 0.5
    if items.ndim and p.chance(0.4):
        return st.nnet.categorical_crossentropy(st.nnet.softmax(items), target)
    chance = st.sigmoid(items)
    losses = st.nnet.binary_crossentropy(chance, target)
    if p.chance(0.6):
        losses = -(target * st.log(chance) + (1 - target) * st.log(1 - chance))
    return st.grad(losses.sum(), items) if p.chance(0.5) else losses


def _squashed(x, low, high):
    """Into a range where a function is defined, and makes little of rounding errors."""
    return low + (high - low) * st.sigmoid(x)


_DOMAINS = {
    (-3, 3): "exp exp2 expm1 sin cos arctan sinh cosh arcsinh square erf erfc ndtr log_ndtr "
    "nnet.gelu",
    (0.3, 4): "log log2 log10 log1p sqrt reciprocal gamma gammaln digamma erfcx",
    (0.1, 0.9): "tan arcsin arccos arctanh erfinv special.logit special.ndtri special.erfcinv "
    "special.entr",
    (1.3, 4): "arccosh",
    (-3, -0.3): "log1mexp special.ndtri_exp",
}


@step(4, rounds=True)
def function_of_one(p):
    options = [(item, ends) for ends, names in _DOMAINS.items() for item in _named(names)]
    function, ends = p.choice(options)
    return function(_squashed(p.pick(floats=True).variable, *ends))


@step(2, rounds=True)
def function_of_two(p):
    x = p.pick(floats=True)
    functions = [
        *_named("divide power hypot arctan2 logaddexp special.xlogy special.xlog1py"),
        st.special.betaln,
        *_named("special.owens_t special.rel_entr"),
        lambda x, y: st.check(x, ~(y < 0), "y is negative") * y,
        lambda x, y: st.polygamma(p.choice([1, 2]), x + 1) * y,
        lambda x, y: x ** p.choice([2, 3, -1, 0.5, -2, 0]) * y,
    ]
    operands = x.variable, p.beside(x.shapes, p.choice(["float64", x.variable.dtype]))
    return p.choice(functions)(*(_squashed(item, 0.5, 3) for item in operands))


@step(rounds=True)
def bessel_function(p):
    """The order is a constant, since a program may differentiate more often than it allows."""
    s = st.special
    functions = [
        lambda x: s.i0(x) + s.i1e(x) + s.i0e(x) + s.j0(x),
        lambda x: st.log(s.iv(3, x)) + s.kv(0.7, x),
        lambda x: st.log(s.ive(1.5, x)) + st.log(s.kve(0.7, x)) + st.log(s.kv(2, x)),
        lambda x: bessel.log_iv_dv2(1.5, x),
        lambda x: bessel.log_kv_dv2(1.5, x),
    ]
    return p.choice(functions)(_squashed(p.pick(floats=True).variable, 0.5, 2))


@step(rounds=True)
def distribution_tail(p):
    x, special = _squashed(p.pick(floats=True).variable, 0.1, 0.9), st.special
    forms = [
        lambda: special.gammainc(x + 1, x) + st.log(special.gammaincc(2.5, x)),
        lambda: special.betainc(x + 1, 2, x) * (1 - special.betainc(3, 0.5, x)),
        lambda: st.log(special.stdtr(x + 2, x)),
        lambda: special.gammaincinv(2, x),
        lambda: special.betaincinv(2, 3, x),
    ]
    return p.choice(forms)()


@step(3)
def select(p):
    x = p.pick(exact=True)
    other = p.input(x.shapes) if p.chance(0.5) else 0
    if p.chance(0.4):
        return p.choice([st.maximum, st.minimum])(x.variable, other)
    compare = p.choice(_named("gt ge lt le eq neq"))
    return st.where(compare(x.variable, other), p.beside(x.shapes), x.variable)


@step(2, rounds=True)
def infinite_bound(p):
    """Some bounds of an interval are infinite, which adds 0 to a derivative of any order."""
    x = p.pick(floats=True)
    finite = [p.contents.random(shape) < 0.5 for shape in x.shapes]
    upper = st.where(p.given(finite, is_operand=False), 1.5, np.inf).astype(x.variable.dtype)
    centre, scale = _squashed(x.variable, -1, 1), _squashed(x.variable, 0.5, 2)
    forms = [
        lambda: st.log_ndtr(upper / scale),
        lambda: st.log(st.ndtr(upper - centre) - st.ndtr(-1 - centre)),
        lambda: st.sigmoid((centre - upper) / scale),
        lambda: st.erf(upper * scale) + st.exp(-upper * scale),
    ]
    return p.choice(forms)()


@step(rounds=True)
def through_a_kink(p):
    """Smooth functions of functions that have a kink, where many of the items are."""
    x = st.clip(p.pick(exact=True, floats=True, rank=1).variable, -2, 2)
    forms = [
        lambda: abs(x) ** 2,
        lambda: st.cos(st.hypot(x, x * x)),
        lambda: st.linalg.norm(x, axis=-1) ** 2,
    ]
    return p.choice(forms)()


@step(2)
def jump(p):
    functions = [
        *_named("abs negative sign floor ceil trunc round nnet.relu nan_to_num"),
        lambda x: st.clip(x, -1, 1),
        lambda x: x // 0.75,
        lambda x: x % -0.75,
    ]
    return p.choice(functions)(p.pick(exact=True, floats=True).variable)


@step()
def logic(p):
    x = p.pick(exact=True)
    if p.chance(0.4):
        return p.choice(_named("logical_not isnan isinf isfinite"))(1.0 / x.variable)
    return p.choice(_named("logical_and logical_or logical_xor"))(x.variable, p.input(x.shapes))


@step(2)
def cast(p):
    x = p.pick(exact=True).variable
    dtype = p.choice(["float32", "float64", "float32", "float64", "bool", *INTEGERS])
    return x.astype(dtype)


@step(3)
def beside_a_length(p):
    """Narrow integers meet a length, which may be more than their dtype holds.

    The evaluator runs the same graph as the kernels, so the judge here is NumPy with a Python int.
    """
    x, dtype = p.pick(rank=1), p.choice(["int8", "uint8", "int16", "uint16"])
    axis, narrow = p.axis(x), _any_integers(p, p.shapes(p.below(2)), dtype)
    formula = p.choice(
        [
            lambda n, items, count: n.clip(items, 0, count - 1),
            lambda n, items, count: n.minimum(items, count),
            lambda n, items, count: n.where(items < count, items, 0),
            lambda n, items, count: items % count,
            lambda n, items, count: items // count,
            lambda n, items, count: count - items,
            lambda n, items, count: n.take(n.arange(count + 1), items, mode="wrap"),
            lambda n, items, count: n.roll(n.arange(count), items.max())[:3],
            lambda n, items, count: n.dot(items, count),
        ]
    )
    samples, count = zip(p.inputs[narrow].samples, x.shapes, strict=True), x.variable.shape[axis]
    expected = _outcome(lambda: [formula(np, items, shape[axis]) for items, shape in samples])
    np.testing.assert_equal(
        _outcome(lambda: p.evaluated(formula(st, narrow, count)).samples), expected
    )
    return formula(st, narrow, count) % 31


def _outcome(function):
    try:
        with np.errstate(all="ignore"):
            return [np.asarray(item).tolist() for item in function()]
    except OverflowError:
        return "overflow"


def _any_integers(p, shapes, dtype):
    """Half of them are where division and shifts have special cases."""
    limits, contents = np.iinfo(dtype), p.contents
    special = [limits.min, limits.max, 0, 1, 2, limits.bits, -1 if limits.min else 7]
    samples = [
        np.where(
            contents.random(shape) < 0.5,
            contents.choice(np.array(special, dtype), shape),
            contents.integers(limits.min, limits.max, shape, dtype),
        )
        for shape in shapes
    ]
    return p.given(samples, is_operand=False)


@step(4)
def wrapping(p):
    """Integers of any size, brought back to small ones so that other steps can take them."""
    x, dtype = p.pick(exact=True), p.choice(INTEGERS)
    functions = [
        *_named("add sub mul floor_divide mod maximum minimum bitwise_and bitwise_or bitwise_xor"),
        *_named("bitwise_left_shift bitwise_right_shift"),
        lambda x, y: ~x + abs(y),
        lambda x, y: -x * st.sign(y),
        lambda x, y: x ** (y & 7),
        lambda x, y: st.where(x < y, x // 3, y % 5),
    ]
    result = x.variable.astype("int64").astype(dtype) + _any_integers(p, x.shapes, dtype)
    for _ in range(1 + p.below(3)):
        other = _any_integers(p, x.shapes, p.choice([dtype, dtype, "uint8"]))
        result = p.choice(functions)(*p.choice([(result, other), (other, result)]))
    if result.ndim and p.chance(0.3):
        result = p.choice([st.sum, st.prod, st.cumsum, st.sort, st.max])(result, p.axis(x))
    return result % 31
