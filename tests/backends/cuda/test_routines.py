"""The device's routines and library calls against the evaluator.

Numba chooses its simulator when it is imported, so the comparisons run in a process of their own.
"""

import json
import os
import subprocess
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np
import pytest

import symgrad as sg
import symgrad.tensor as st
from symgrad.ops.linalg.triangular import LU, SolveTriangular
from symgrad.ops.reductions import Recurrence
from symgrad.ops.searching import RowOrder

random = np.random.default_rng(0)
EDGES = np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1, 1, -1, 5e-324, 2.5])
FLOATS = random.choice(EDGES, (5, 23))
BYTES = random.integers(-128, 128, (5, 23), "int8")
WORDS = np.array([[2**64 - 1, 3, 2**63, 3, 2**63 - 1, 0]] * 2, "uint64")
ROWS = {"float64": FLOATS, "float32": FLOATS.astype("float32"), "int8": BYTES, "bool": BYTES > 0}
ROWS["uint64"] = WORDS
SQUARES = random.normal(size=(6, 4, 4))
DEFINITE = SQUARES @ SQUARES.mT + np.eye(4)
SINGULAR = np.array([[[0.0, 1, 2], [0, 2, 4], [0, 4, 1]]])


def with_item(array, place, value):
    array = array.copy()
    array[place] = value
    return array


def stacks(a):
    """Many, few and one; with NaN in the lower triangle, and in the upper; and empty ones."""
    spoilt = [with_item(a, place, np.nan) for place in [(1, 2, 1), (1, 0, 1)]]
    return [[item] for item in (a, a[:2], a[:1], *spoilt, a[:0], a[:, :0, :0])]


def ctc(x, labels, lengths):
    costs = st.nnet.ctc(x, labels, lengths)
    return [costs, sg.grad(costs.sum(), x)]


def ctc_calls(dtype):
    x = random.normal(size=(4, 5, 4)).astype(dtype)
    labels = np.array([[1, 1, 2], [3, -1, 2], [-1, -1, -1], [2, 2, 2], [-1, -1, -1]])
    lengths = np.array([4, 3, 2, 4, 0])
    calls = [[x, labels, lengths], [x, labels[:, :0], lengths], [x, labels, lengths + 1]]
    return calls + [[x, with_item(labels, (1, 1), bad), lengths] for bad in (0, 4)]


def running(x):
    return [st.cumsum(x, -1, x.dtype), st.cumprod(x, -1, x.dtype)]


def searches(ordered, values):
    return [st.searchsorted(ordered, values, side) for side in ("left", "right")]


def sorts(x):
    along = [sort(x, axis) for sort in (st.sort, st.argsort) for axis in (0, -1)]
    return [*along, RowOrder()(x[:, :2]), *st.nonzero(x)]


def topk_calls(x):
    count = x.shape[-1]
    return [[x, np.array(k)] for k in (1, -1, 4, -4, count, -count, 0)]


# Each is a graph, and the arguments of its calls.
KERNELS = {
    "ctc-cost": (lambda *x: [st.nnet.ctc(*x)], ctc_calls("float64")[::2]),
    "ctc-float32": (ctc, ctc_calls("float32")),
    "recurrence": (
        lambda a, b: [Recurrence()(a, b)],
        [list(SQUARES[:2, :, :n].astype("float32")) for n in (4, 0)],
    ),
    "recurrence-float64": (lambda a, b: [Recurrence()(a, b)], [list(SQUARES[:2])]),
    "running-float32": (running, [[np.float32([[2**24, 1, 1, 1], [-0.0, 2, np.inf, 0]])]]),
    "running-int8": (running, [[BYTES], [BYTES[:, :0]]]),
    "running-uint64": (running, [[WORDS]]),
}
LIBRARY = {
    "cumsum-float32": (running, [[np.float32([2**24, 1, 1, 1])], [np.float32([])]]),
    "cumsum-int8": (running, [[BYTES[0]]]),
    "lu": (lambda a: LU()(a), [[a] for a in (SQUARES, SQUARES[:2], SQUARES[:0], SINGULAR)]),
    "det": (lambda a: [st.linalg.det(a)], [*stacks(SQUARES), [SINGULAR.repeat(4, 0)]]),
    "inv": (lambda a: [st.linalg.inv(a)], [[SQUARES[:2]], [SINGULAR]]),
    "cholesky": (
        lambda a: [st.linalg.cholesky(a)],
        [*stacks(DEFINITE), [-DEFINITE], [with_item(-DEFINITE, (0, 0, 0), np.nan)]],
    ),
    "triangular": (
        lambda a, b: [SolveTriangular(True)(a, b), SolveTriangular(False, True)(a, b)],
        [
            [DEFINITE[:2, None], SQUARES[:3, :, :2]],
            [DEFINITE[:1, None], SQUARES[:3, :, :2]],
            [DEFINITE[:1, None], SQUARES[:3, :, :0]],
            [np.zeros((1, 1, 1, 1)), np.ones((1, 1, 1))],
        ],
    ),
    "qr": (
        lambda a: [*st.linalg.qr(a), *st.linalg.qr(a, "complete")],
        [[a] for a in (SQUARES[:, :3], SQUARES[:1, :, :3], SQUARES[:, :, :0], SQUARES[:0])],
    ),
    "eigh": (lambda a: [*st.linalg.eigh(a), st.linalg.eigvalsh(2 * a)], stacks(SQUARES)),
    "svd": (
        lambda a: [*st.linalg.svd(a), st.linalg.svd(2 * a, compute_uv=False)],
        [*stacks(SQUARES[:, :, :3].astype("float32")), [SQUARES[:, :, :0].astype("float32")]],
    ),
    "expm": (
        lambda a: [st.linalg.expm(a)],
        [*stacks(3 * SQUARES), [np.array([[[-2000.0, 0], [0, 0]], [[1, 0], [1e12, -1]]])]],
    ),
}
for dtype, rows in ROWS.items():
    ordered = np.sort(rows[0])
    KERNELS[f"topk-{dtype}"] = (st.topk_and_argtopk, topk_calls(rows))
    KERNELS[f"search-{dtype}"] = (searches, [[ordered, rows[1]], [ordered[:0], rows[1]]])
    LIBRARY[f"topk-vector-{dtype}"] = (st.topk_and_argtopk, topk_calls(rows[0]))
    LIBRARY[f"sorts-{dtype}"] = (sorts, [[rows], [rows[:, :0]]])
CASES = KERNELS | LIBRARY


def compiled(name, **options):
    graph, calls = CASES[name]
    inputs = [st.TensorType(item.dtype.name, (None,) * item.ndim)() for item in calls[0]]
    return sg.function(inputs, list(graph(*inputs)), **options)


def compare(name):
    on_device, evaluator = compiled(name, device="cuda"), compiled(name, mode="FAST_COMPILE")
    for arguments in CASES[name][1]:
        try:
            expected = evaluator(*arguments)
        except (ValueError, IndexError) as error:
            with pytest.raises(type(error)) as raised:
                on_device(*arguments)
            assert str(raised.value).splitlines()[0] == str(error).splitlines()[0]
            continue
        for result, wanted in zip(on_device(*arguments), expected, strict=True):
            if wanted.dtype.kind == "f" and name.startswith(("ctc", "recurrence", *INEXACT)):
                tolerance = 1e-5 if wanted.dtype == "float32" else 1e-11
                np.testing.assert_allclose(result, wanted, tolerance, tolerance / 10, strict=True)
            else:
                np.testing.assert_array_equal(result, wanted, strict=True)
                assert (np.signbit(result) == np.signbit(wanted))[wanted == 0].all()
    assert ("CuPy" in on_device.explain()) == (name in LIBRARY)


INEXACT = ("lu", "det", "inv", "cholesky", "triangular", "qr", "eigh", "svd", "expm")


@pytest.fixture(scope="module")
def simulated():
    done = subprocess.run(
        [sys.executable, "-m", "tests.backends.cuda.test_routines"],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"},
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", CASES)
def test_the_simulator_agrees_with_the_evaluator(simulated, name):
    assert simulated[name] is None, simulated[name]


def outcome(name):
    try:
        return compare(name)
    except (Exception, pytest.fail.Exception):
        return traceback.format_exc()


if __name__ == "__main__":
    sys.setswitchinterval(1e-5)  # The simulator spins through a whole interval at each barrier.
    warnings.simplefilter("error")
    print(json.dumps({name: outcome(name) for name in CASES}))
