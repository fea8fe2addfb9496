"""Every kind of kernel, and every scalar function in each dtype, assembles for sm_90."""

import re

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from symgrad.backends.cuda.routines import device_functions
from symgrad.core.types import DTYPES
from symgrad.dialect.maths import modified_bessel
from symgrad.dialect.source import SCALAR_FUNCTIONS
from symgrad.ops import bessel
from symgrad.ops.elementwise import BY_NAME
from symgrad.routines import ctc, cumulative, elimination, searching, selection
from symgrad.solvers import root
from tests.backends.cuda import test_routines
from tests.backends.cuda.test_schedule import LOOPS, VALUES
from tests.support.cuda.graphs import GRAPHS, built
from tests.support.cuda.ptx import assembled, launches
from tests.support.cuda.stand_in import Interpreted

pytest.importorskip("numba_cuda", reason="the PTX tests need the ptx extra")

# In float32, these use float64 inside to stay accurate: sin, cos and tan for huge angles only.
IN_FLOAT64 = set("erfcx_ratio gamma polygamma power sin cos tan".split())
IN_FLOAT64 |= {"erfcinv", "ndtri", "ndtri_exp", "owens_t", "rel_entr"}
IN_FLOAT64 |= {name for name, op in vars(bessel).items() if BY_NAME.get(name) is op}
IN_FLOAT64 |= set("betainc betaincc betaincinv gammainc gammaincc gammaincinv stdtr".split())


@pytest.fixture(autouse=True)
def whole_blocks(use):
    use(Interpreted(threads=256))


def in_float64(ptx):
    """The kinds of instruction that work on float64."""
    return set(re.findall(r"\b([a-z]+)[.\w]*\.f64", ptx)) - {"reg"}


def compiled(inputs, outputs):
    return launches(symgrad.function(inputs, outputs, on_unused_input="ignore", device="cuda"))


@pytest.mark.parametrize("name", GRAPHS)
def test_kinds_of_kernel(name):
    for launch in launches(built(name, "float32", (None, 100), device="cuda")):
        doubles = in_float64(assembled(launch))
        dtypes = [getattr(item, "dtype", None) for item in launch.arguments]
        if (
            re.search(r"float64\(|widened\(", launch.source) or "float64" in dtypes
        ):  # Sums accumulate in it.
            doubles -= {"cvt", "add", "mov", "ld", "st", "selp", "atom"}
        assert not doubles, launch.source


def applied(dtype, names):
    """The inputs, and each of the functions that is computed in that dtype."""
    operands = [st.tensor(dtype=dtype, shape=[1000]) for _ in range(6)]
    outputs = []
    for op in map(BY_NAME.get, sorted(names)):
        try:
            output = op(*operands[: op.arity])
        except TypeError:
            continue
        if op.operand_dtypes(operands[: op.arity])[-1] == dtype:
            outputs.append(output)
    if dtype[0] == "f":
        outputs.append(BY_NAME["polygamma"](1, operands[0]))  # A function of its own.
    if dtype == "float64":  # So are these, at the order 0.
        at_zero = "log_iv", "iv_ratio", "iv_quotient", "iv_excess"
        outputs += [BY_NAME[name](0, operands[0]) for name in at_zero]
    return operands, outputs


@pytest.mark.parametrize("dtype", DTYPES)
def test_scalar_functions(dtype):
    names = {name for name in BY_NAME if not name.startswith("draw")}
    if dtype == "float32":
        for launch in compiled(*applied(dtype, names - IN_FLOAT64 - {"to_float64"})):
            assert ".f64" not in assembled(launch)
        names = IN_FLOAT64 | {"to_float64"}
    # These take a second each, and share their code. Two of them stand for the others.
    names -= set(modified_bessel.FUNCTIONS) - {"kv" if dtype == "float32" else "log_iv_dv2"}
    tails = {
        name for name in names if re.search("_tail|_density|incinv|betainc|gammainc|stdtr", name)
    }
    # One kernel has too few registers for them all. In float32 the tails are those of float64.
    for group in [names - tails, tails][: 2 if dtype == "float64" else 1]:
        for launch in compiled(*applied(dtype, group)):
            assembled(launch)


def test_no_scalar_function_is_left_out():
    graphs = [applied(dtype, BY_NAME) for dtype in ("float64", "int64")]
    graphs.append(
        ([x := st.scalar()], [root(lambda u: u * u - x, 1.0)])
    )  # Its error shows a float.
    source = "".join(launch.source for graph in graphs for launch in compiled(*graph))
    missing = {name for name in SCALAR_FUNCTIONS if f"{name}(" not in source}
    assert {name for name in missing if not name.startswith("draw")} == set()


def test_samplers():
    stream, x, sources = st.random.RandomStream(0), st.tensor(dtype="float32", shape=[1000]), ""
    for launch in compiled([x], [stream.uniform(size=1000, dtype="float32")]):
        assert in_float64(assembled(launch)) <= {"add", "cvt"}  # It rounds the CPU's 52 bits.
    draws = [stream.gamma(x), stream.beta(x, x), stream.poisson(x), stream.binomial(9, x)]
    draws += [stream.bernoulli(x), stream.integers(0, 9, 1000)]
    for dtype in ("float32", "float64"):
        draws += [draw(size=1000, dtype=dtype) for draw in (stream.normal, stream.exponential)]
    for launch in compiled([x], [*draws, stream.uniform(size=1000, dtype="float64")]):
        sources += launch.source
        assembled(launch)
    assert all(name in sources for name in SCALAR_FUNCTIONS if name.startswith("draw"))


def test_a_float32_sum_into_a_few_rows():
    table, at = st.fmatrix(shape=(5000, 8)), st.lvector(shape=(1000,))
    ptx = "".join(map(assembled, compiled([table, at], [table[at].inc(1)])))
    assert re.search(r"\batom[.\w]*\.exch\.", ptx)


def test_atomic_sums():
    at = st.tensor(dtype="int64", shape=[1000])
    sums = [
        st.inc_subtensor(st.zeros(9, dtype)[at], at.astype(dtype))
        for dtype in DTYPES
        if np.dtype(dtype).itemsize >= 4
    ]
    ptx = "".join(map(assembled, compiled([at], sums)))
    assert len(re.findall(r"\b(?:atom|red)[.\w]*\.add\.", ptx)) >= len(sums)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_product_is_rounded_before_it_is_added(dtype):
    """Or a value that is computed twice could differ, and compensated steps would be lost."""
    x, y = (st.tensor(dtype=dtype, shape=[1000]) for _ in range(2))
    (launch,) = compiled([x, y], [x * y + x, st.square(x) - y])
    ptx = assembled(launch)
    assert "fma." not in ptx and "mul.rn.f" in ptx and "mul.f" not in ptx


def test_every_routine():
    sources = ""
    singles = [f"{subject}-float32" for subject in ("ctc", "running", "topk", "search")]
    for name in [*singles, "ctc-cost", "recurrence", "recurrence-float64", "running-int8"]:
        for launch in launches(test_routines.compiled(name, device="cuda")):
            if "@device_function" in launch.source:
                assert not in_float64(assembled(launch)) or re.search(
                    r"float64\(|widened\(", launch.source
                )
                sources += launch.source
    in_doubles = [built("running", shape=(None, n), device="cuda") for n in (100, None)]
    for function in [*in_doubles, test_routines.compiled("lu", device="cuda")]:
        for launch in launches(function):
            assembled(launch)
            sources += launch.source
    own = [ctc.cost, ctc.cost_and_posterior, searching.search_sorted, selection.topk]
    own += [cumulative.cumsum, cumulative.cumprod, cumulative.recurrence]
    own += [cumulative.chunk_total, cumulative.chunk_total_unless_huge, cumulative.chunk_ends]
    own += [cumulative.cumsum_of_chunk, elimination.permutation_from_library]
    assert [item.name for item in own if device_functions(item) not in sources] == []


@pytest.mark.parametrize("name", ["product", "index", "until"])
def test_small_loops(name):
    for launch in compiled([*VALUES], LOOPS[name]()):
        assert "ld.global" in assembled(launch) or "for iteration" not in launch.source
