"""An error names its cause, and advises only arguments that the called function takes."""

import inspect
import re

import dask.array
import numpy as np
import pytest
import scipy.special
import scipy.stats

import symgrad
import symgrad.tensor as st
from symgrad import distributed, gradient
from symgrad.gradient import DisconnectedInputError, GradUndefinedError
from symgrad.optimizers import adam, objective, sgd

pytestmark = pytest.mark.usefixtures("on_numpy")
x, y, narrow, k = st.dvector("x"), st.dvector("y"), st.fvector("narrow"), st.iscalar("k")
w, idle = symgrad.shared(np.ones(2, "float32"), "w"), symgrad.shared(np.ones(2), "idle")
ROWS = {y: dask.array.ones(4)}
OPTIONS = re.compile(r"allow_input_downcast|disconnected_\w+puts|on_unused_input|givens")


@pytest.fixture
def on_numpy():
    with symgrad.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.mark.parametrize(
    ("called", "arguments", "words"),
    [
        (w.set_value, [np.ones(2)], "convert it with astype"),
        (narrow.eval, [{narrow: np.ones(2)}], "convert it with astype"),
        ((x + y).eval, [{x: [1]}], "needs y"),
        (sgd, [w.sum(), [w, idle], 0.1], "on idle.*leave it out of parameters"),
        (adam, [w.sum(), [w, idle]], "on idle.*leave it out of parameters"),
        (objective, [w.sum(), [w, idle]], "on idle.*leave it out of wrt"),
        (objective, [w @ x, w], "(?s)needs x.*variables in wrt"),
        (gradient.jacobian, [x, y], "disconnected_inputs"),
        (gradient.hessian, [x.sum(), y], "disconnected_inputs"),
        (gradient.hessian_vector_product, [x.sum(), y, y], "disconnected_inputs"),
        (gradient.Lop, [x, y, x], "disconnected_inputs"),
        (gradient.Rop, [x, y, y], "disconnected_outputs"),
        (gradient.verify_grad, [lambda item: item * x, [np.ones(2)]], "needs x"),
        (symgrad.function, [[x, y], x], "on_unused_input"),
        (symgrad.function, [[symgrad.In(narrow, value=np.ones(2))], narrow], "allow_input_down"),
        (distributed.function, [[x], y.sum(), ROWS], "x, is not used"),
        (distributed.function, [[], y @ x, ROWS], "needs x"),
        (distributed.function, [[w], y.sum(), ROWS], "cannot be an input"),
        (distributed.function, [[], narrow.sum(), {narrow: ROWS[y]}], "convert it with astype"),
    ],
)
def test_advice_can_be_followed(called, arguments, words):
    with pytest.raises((TypeError, ValueError), match=words) as caught:
        called(*arguments)
    assert {*OPTIONS.findall(str(caught.value))} <= {*inspect.signature(called).parameters}


def test_a_distributed_function_advises_no_downcast():
    f = distributed.function([narrow], y.sum() * narrow, ROWS)
    with pytest.raises(TypeError, match=r"convert it with astype$"):
        f(np.ones(2))


def test_a_product_with_the_hessian_may_ignore_a_variable():
    with pytest.raises(DisconnectedInputError):
        gradient.hessian_vector_product(x.sum(), y, y)
    assert gradient.hessian_vector_product(x.sum(), y, y, "ignore").eval({y: [5]}) == [0]


@pytest.mark.parametrize("called", [scipy.stats.gmean, scipy.stats.zscore])
def test_scipy_is_told_that_a_variable_is_symbolic(called):
    with pytest.raises(TypeError, match=r"x is symbolic.*symgrad\.tensor"):
        called(x)
    assert np.result_type(narrow, narrow.shape[0], 1.0) == "float32"


def test_an_undefined_gradient_spells_out_its_argument():
    deep, named = k, (k + 1).copy("count")
    for _ in range(100):
        deep = deep * k + 1
    for count, text in [(2 * k, "2 * k"), (-named, "-count"), (deep, "(... * k + 1) * k + 1")]:
        with pytest.raises(GradUndefinedError, match=re.escape(f"its input 1 ({text})")):
            symgrad.grad(st.topk(x, count).sum(), k)
