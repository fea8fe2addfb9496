"""What would be slow on any card, and what CuPy does differently from NumPy."""

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.backends.cuda.compiler import MOST_PARAMETERS
from tests.support.cuda.graphs import GRAPHS, arguments, assert_agree, built
from tests.support.cuda.ptx import launches

x, at, a = st.vector("x"), st.lvector("at"), st.scalar("a")
W, h = st.matrix("W", shape=(17, 17)), st.vector("h", shape=(17,))
_random = np.random.default_rng(0)
VALUES = {
    x: _random.normal(size=12),
    at: _random.integers(0, 12, 12),
    a: 0.7,
    W: _random.normal(size=(17, 17)) / 4,
    h: _random.normal(size=17),
}
LOOPS = {
    "scalar": lambda: symgrad.scan(lambda u, s: st.tanh(a * s + u), x, a)[0],
    "product": lambda: symgrad.scan(lambda u, s: st.nnet.softmax(W @ s + u), x, h)[0],
    "index": lambda: symgrad.scan(
        lambda i, s: a * s + x[i] * h[i + st.cast(s > 0, "int64")], at, a
    )[0],
    "branch": lambda: symgrad.scan(lambda u, s: symgrad.ifelse(s > 0, s * u, a - s), x, a)[0],
    "until": lambda: symgrad.scan(lambda s: (s * 2 * a, symgrad.until(s > 9)), None, a, n_steps=99)[
        0
    ],
}


def both(outputs):
    options = ({"device": "cuda"}, {"mode": "FAST_COMPILE"})
    return [symgrad.function([*VALUES], outputs, on_unused_input="ignore", **x) for x in options]


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_with_a_small_body_is_one_kernel(device, name):
    y = LOOPS[name]()
    compiled, evaluator = both([y, symgrad.grad((y**2).sum(), a, disconnected_inputs="ignore")])
    assert_agree(compiled(*VALUES.values()), evaluator(*VALUES.values()))
    device.launches.clear()
    assert len(both(y)[0](*VALUES.values())) > 7 >= len(device.launches)
    assert sum("for iteration" in step.source for step in launches(both(y)[0])) == 1


def test_a_small_loop_reports_the_index_that_failed(device):
    y = symgrad.scan(lambda s: s + st.cast(x[s] < 9, "int64"), None, at[0] * 0, n_steps=20)[0]
    messages = []
    for function in both(y):
        with pytest.raises(IndexError, match="12") as raised:
            function(*VALUES.values())
        messages.append(str(raised.value))
    assert messages[0] == messages[1]


@pytest.mark.parametrize("name", [name for name in GRAPHS if "scatter" not in name])
@pytest.mark.parametrize("shape", [(2, 150), (None, None)])
def test_few_long_rows_have_the_usual_values(device, name, shape):
    values = arguments((2, 150))
    assert_agree(
        built(name, shape=shape, device="cuda")(*values), built(name, mode="FAST_COMPILE")(*values)
    )


@pytest.mark.parametrize(
    ("reduce", "shape"),
    [
        (lambda m: m.sum(1), (2, 400)),
        (lambda m: m.max(0), (2, 400)),
        (lambda m: m.sum(1), (2, 200, 2)),
        (lambda m: st.special.softmax(m, axis=1), (2, 400)),
    ],
)
def test_few_long_rows_use_many_blocks(device, reduce, shape):
    m, data = st.tensor(shape=[None] * len(shape)), _random.normal(size=shape)
    assert_agree(
        [symgrad.function([m], reduce(m), device="cuda")(data)], [reduce(m).eval({m: data})]
    )
    assert device.launches[0] >= 16


def test_an_operand_of_a_product_is_not_broadcast(device):
    stack, data = st.tensor3("stack"), _random.normal(size=(3, 17, 17))
    outputs = [W @ stack, W @ st.broadcast_to(W, (3, 17, 17))]
    results = symgrad.function([W, stack], outputs, device="cuda")(VALUES[W], data)
    assert_agree(results, [VALUES[W] @ data, np.stack([VALUES[W] @ VALUES[W]] * 3)])


def test_a_scalar_keeps_the_sign_of_its_zero(device):
    assert symgrad.function([a], 1 / a, device="cuda")(-0.0) == -np.inf


def test_a_count_of_bytes_does_not_wrap(device):
    n = st.lscalar("n")
    with pytest.raises(MemoryError):
        symgrad.function([n], st.ones((n, 2**31)), device="cuda")(2**30)


def test_many_parameters_fit_in_a_launch(device):
    weights = [st.vector(shape=(3,)) for _ in range(700)]
    f = symgrad.function([*weights, a], [w - a * st.tanh(w) for w in weights], device="cuda")
    assert max(len(step.arguments) for step in launches(f)) <= MOST_PARAMETERS
