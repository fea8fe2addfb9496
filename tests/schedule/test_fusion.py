"""What the schedule promises: passes over the data, workspace, vectors, and no Python."""

import contextlib
import re
import tracemalloc

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.backends.cpu.runtime import linking, machine_code
from symgrad.dialect.frontend import to_llvm
from symgrad.dialect.vocabulary import defined
from symgrad.ir.statements import PythonStep
from symgrad.pipeline import prepared
from symgrad.schedule.fusion import Kernel
from symgrad.schedule.lowering import lower
from tests.support.bounds.build import checked
from tests.support.op_table.checks import cost, gradients, has_gradient, variable_for
from tests.support.op_table.rows import FAMILIES


def passes(f):
    """The kernels whose size follows the data's."""
    steps = f._runner.current.compilation().program.statements
    return [step for step in steps if isinstance(step, Kernel) and step.rows != 1]


def workspace_bytes(f, *arguments):
    """The most that the first call at this size holds, beyond its results."""
    f(*arguments)  # Starts the threads, which may compile.
    f = symgrad.function(f._inputs, f._closure.results)
    tracemalloc.start()
    try:
        results = f(*arguments)
        return tracemalloc.get_traced_memory()[1] - sum(result.nbytes for result in results)
    finally:
        tracemalloc.stop()


def test_a_chain_with_its_sum_and_gradient_is_one_pass():
    x = st.dvector()
    total = (st.tanh(x * 0.5 + 1) * st.exp(-x * x) + st.log1p(x * x)).sum()
    f, data = symgrad.function([x], [total, symgrad.grad(total, x)]), np.ones(10**6)
    assert [len(kernel.nests) for kernel in passes(f)] == [1]
    assert workspace_bytes(f, data) < data.nbytes / 100


def test_softmax_cross_entropy_keeps_no_full_temporary():
    logits, labels = st.dmatrix(), st.lvector()
    loss = -st.log(st.nnet.softmax(logits))[st.arange(labels.shape[0]), labels].mean()
    f = symgrad.function([logits, labels], [loss, symgrad.grad(loss, logits)])
    data = np.ones((20_000, 100))
    assert workspace_bytes(f, data, np.zeros(len(data), "int64")) < data.nbytes / 10


def test_layer_norm_keeps_no_full_temporary():
    x, scale, bias = st.dmatrix(), st.dvector(), st.dvector()
    centred = x - x.mean(-1, keepdims=True)
    out = centred / st.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * scale + bias
    loss = st.tanh(out).sum()
    f = symgrad.function([x, scale, bias], [loss, *symgrad.grad(loss, [x, scale, bias])])
    data = np.ones((20_000, 100))
    assert workspace_bytes(f, data, data[0], data[0]) < data.nbytes / 10


@pytest.mark.parametrize(
    ("dtype", "packed"), [("float32", r"ps\b|\.4s"), ("float64", r"pd\b|\.2d")]
)
def test_exp_runs_in_vectors(dtype, packed):
    x = st.vector(dtype=dtype)
    kernel = defined(symgrad.function([x], st.exp(x)).source.replace("kernel_0", "kernel"))
    assembly = machine_code.assembly(to_llvm(kernel, linking.KERNEL_PARAMETERS))
    products = re.findall(r"^\s*(?:v?f?mul|vfn?madd|fmla).*", assembly, re.MULTILINE)
    assert len(products) > 4 and all(re.search(packed, line) for line in products)


@pytest.mark.parametrize("family", FAMILIES)
def test_no_built_in_op_runs_in_python(family):
    for case in FAMILIES[family]:
        inputs = [variable_for(array) for array in case.inputs]
        outputs = case.build(inputs)
        outputs += gradients(case, cost(case, outputs), inputs) if has_gradient(case) else []
        steps = lower(inputs, prepared(outputs)[0], case.inputs).statements
        assert not any(isinstance(step, PythonStep) for step in steps), str(case)


def test_a_symbolic_axis_costs_little_more_than_a_fixed_one():
    x, axis = st.tensor4(), st.lscalar()
    fixed, symbolic = (
        symgrad.function([x, axis], st.sort(x, at), on_unused_input="ignore") for at in (1, axis)
    )
    assert len(symbolic.source) < 2 * len(fixed.source)


@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize("width", [1, 3, 5, 10, 17])
def test_short_rows(width, is_declared):
    data = np.random.default_rng(0).normal(size=(37, width))
    x = st.dmatrix(shape=data.shape if is_declared else None)
    outputs = [st.exp(x - x.max(1, keepdims=True)).sum(1), (x * x[:, :1]).sum(0)]
    rows, columns = symgrad.function([x], outputs)(data)
    np.testing.assert_allclose(rows, np.exp(data - data.max(1, keepdims=True)).sum(1))
    np.testing.assert_allclose(columns, (data * data[:, :1]).sum(0))


def test_a_map_writes_over_an_operand_only_if_it_is_finished_with():
    def formulas(library, x):
        ordered = library.sort(x, axis=0)
        return [library.sort(-x, axis=0) * 2, ordered + ordered[::-1], library.cumsum(x, 0) + 1]

    x, data = st.dmatrix(), np.random.default_rng(0).normal(size=(301, 70))
    for result, expected in zip(
        symgrad.function([x], formulas(st, x))(data), formulas(np, data), strict=True
    ):
        np.testing.assert_allclose(result, expected)
    data = np.ones((1000, 100))
    f = symgrad.function([x], [st.cumsum(x, 1) * 2])
    assert workspace_bytes(f, data) < data.nbytes / 4


@pytest.mark.parametrize("is_update", [False, True], ids=["map", "update"])
def test_working_in_place_hides_no_failure(is_update):
    """A failed kernel runs again, and shifting twice would bring the bad index into bounds."""
    x, steps, shift = st.dvector(), st.lvector(), st.lvector()
    places = st.cumsum(steps)[:].inc(shift) if is_update else st.cumsum(steps) + shift
    f = symgrad.function([x, steps, shift], [places, x[places]])
    data = np.zeros(400_000, "int64")
    data[:2] = 200, -100
    with pytest.raises(IndexError, match="index 100 is out"):
        f(np.zeros(100), data, np.full(len(data), -100))


@pytest.mark.parametrize("build", [contextlib.nullcontext, checked])
def test_a_weighted_gram_matrix_is_split_along_its_rows(build):
    x, w = st.dmatrix(), st.dvector()
    with build():
        f = symgrad.function([x, w], (x.T * st.exp(x @ w)) @ x)
        assert "gather" not in f.source
        for rows in (5, 2900, 30_001):
            data, weights = np.random.default_rng(0).random((rows, 13)), np.full(13, 0.1)
            np.testing.assert_allclose(f(data, weights), (data.T * np.exp(data @ weights)) @ data)


@pytest.mark.parametrize("build", [contextlib.nullcontext, checked])
def test_a_transposed_operand_is_read_in_bands(build):
    x, y = st.dmatrices("xy")
    with build():
        f = symgrad.function([x, y], [x + y.T, (x * y.T).sum(0), (x * y.T).sum()])
        for shape in [(3, 2), (70, 64), (301, 650)]:
            a, b = np.random.default_rng(0).random((2, *shape))
            for result, wanted in zip(
                f(a, b.T), [a + b, (a * b).sum(0), (a * b).sum()], strict=True
            ):
                np.testing.assert_allclose(result, wanted)
