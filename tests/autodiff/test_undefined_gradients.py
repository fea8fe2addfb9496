"""The table in docs/undefined-gradients.md says what the ops do."""

import re
from pathlib import Path

import pytest

import symgrad
import symgrad.tensor as st
from symgrad.gradient import GradUndefinedError, NullType, undefined_grad
from symgrad.graph import ancestors
from tests.docs.test_docs import ROOT

RNG = st.random.RandomStream(0)
real, vector, matrix, cube = st.dscalar, st.dvector, st.dmatrix, st.dtensor3
whole, indices, images = st.lscalar, st.lmatrix, st.dtensor4
pair = st.TensorType("int64", (2,))
BLOCKS = {"W": images, "h": cube, "inputIdx": indices, "outputIdx": indices}
# Each function, with the types of all the arguments that may be symbolic.
CALLS = {
    **{item: {"x": vector, "kth": whole} for item in (st.topk, st.argtopk, st.topk_and_argtopk)},
    **{item: {"a": matrix, "axis": whole} for item in (st.sort, st.argsort)},
    **{item: {"N": whole, "M": whole, "k": whole} for item in (st.eye, st.tri)},
    **{item: {"x": matrix, "k": whole} for item in (st.tril, st.triu)},
    undefined_grad: {"x": vector},
    st.polygamma: {"n": whole, "x": vector},
    st.broadcast_to: {"x": vector, "shape": pair},
    st.fill_diagonal_offset: {"a": matrix, "val": real, "offset": whole},
    st.nnet.images2neibs: {"ten4": images, "neib_shape": pair, "neib_step": pair},
    st.nnet.sparse_block_gemv: {"o": cube, **BLOCKS},
    st.nnet.sparse_block_dot: {"b": matrix, **BLOCKS},
    st.nnet.sparse_block_outer: {
        "o": images, "x": cube, "y": cube, "xIdx": indices, "yIdx": indices, "alpha": real,
    },
    st.nnet.ctc: {"activations": cube, "labels": indices, "input_lengths": st.lvector},
    st.nnet.dropout: {"x": vector, "rate": real},
    RNG.normal: {"loc": real, "scale": real, "size": whole},
    RNG.uniform: {"low": real, "high": real},
    RNG.integers: {"low": whole, "high": whole},
    RNG.exponential: {"scale": real},
    RNG.gamma: {"shape": real, "scale": real},
    RNG.beta: {"a": real, "b": real},
    RNG.bernoulli: {"p": real},
    RNG.categorical: {"p": vector},
    RNG.binomial: {"n": whole, "p": real},
    RNG.poisson: {"lam": real},
    RNG.permutation: {"x": vector},
    RNG.multivariate_normal: {"mean": vector, "cov": matrix},
}  # fmt: skip


def documented():
    """For each function's name, the reason for each of its arguments."""
    table = {}
    page = (ROOT / "docs" / "undefined-gradients.md").read_text()
    for functions, arguments, reason in re.findall(r"^\| (`.*) \| (`.*) \| (.*) \|$", page, re.M):
        for name in re.findall(r"\w+", functions):
            table.setdefault(name, {}).update(dict.fromkeys(re.findall(r"\w+", arguments), reason))
    for draw in (item for item in CALLS if getattr(item, "__self__", None) is RNG):
        table[draw.__name__] = dict.fromkeys(
            CALLS[draw].keys() - {"size"}, table["dropout"]["rate"]
        )
    return table


def cost_and_arguments(function):
    arguments = {name: kind(name) for name, kind in CALLS[function].items()}
    result = function(**arguments, **({"rng": RNG} if function is st.nnet.dropout else {}))
    result = result[0] if isinstance(result, tuple | list) else result
    return (result * 0.5).sum(), arguments


@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
def test_just_the_listed_arguments_are_refused_for_the_listed_reasons(function):
    (cost, arguments), reasons = cost_and_arguments(function), documented()[function.__name__]
    slopes = symgrad.grad(cost, arguments, disconnected_inputs="ignore", null_gradients="return")
    assert {name for name in slopes if isinstance(slopes[name].type, NullType)} == set(reasons)
    for name, reason in reasons.items():
        with pytest.raises(GradUndefinedError, match=re.escape(reason)):
            symgrad.grad(cost, arguments[name])
        with pytest.raises(GradUndefinedError, match=re.escape(reason)):
            symgrad.function(list(arguments.values()), slopes[name], on_unused_input="ignore")


def test_the_table_reaches_every_module_with_an_undefined_gradient():
    assert set(documented()) == {function.__name__ for function in CALLS}
    variables = ancestors([cost_and_arguments(function)[0] for function in CALLS])
    reached = {type(item.owner.op).__module__.split(".")[-1] for item in variables if item.owner}
    reached.add(st.polygamma(1, 1.0).owner.op.partials.__module__.split(".")[-1])
    sources = (Path(symgrad.__file__).parent / "ops").rglob("*.py")
    assert {path.stem for path in sources if "grad_undefined(" in path.read_text()} <= reached
