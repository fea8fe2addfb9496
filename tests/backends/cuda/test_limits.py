"""What would make running sums and library calls slow on any card, by the stand-in's records."""

import numpy as np
import pytest
from scipy import linalg, signal

import symgrad as sg
import symgrad.tensor as st
from symgrad.ops.linalg.triangular import LU
from tests.support.cuda import memory

random = np.random.default_rng(0)


def on_device(graph, *arrays):
    inputs = [st.TensorType(item.dtype.name, (None,) * item.ndim)() for item in arrays]
    return sg.function(inputs, graph(*inputs), device="cuda")


def running(x):
    return st.cumsum(x, -1, x.dtype)


def launched(device, shape):
    """The threads of each launch of a running sum. The kernels are not run."""
    threads, x = [], np.zeros(shape, "int8")
    device.launcher = lambda *_: lambda blocks, *_: threads.append(blocks * device.threads)
    on_device(running, x)(x)
    return threads


def test_a_few_long_rows_get_thousands_of_threads(device):
    device.threads = 256
    totals, _, sums = launched(device, (4, 2**18))
    assert totals == sums >= 4096


@pytest.mark.parametrize("shape", [(512, 100), (8448, 1024)])
def test_short_rows_or_many_rows_get_one_launch_with_a_thread_each(device, shape):
    device.threads = 256
    assert launched(device, shape) == [shape[0]]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint64"])
def test_running_sums_in_chunks(device, dtype):
    x = random.integers(-100, 100, (2, 1, 1031)).astype(dtype)
    wide = "float64" if dtype == "float32" else dtype
    if dtype == "float32":
        x[0, 0, 0] = 2**30
    function = on_device(running, x)
    for part in (x, x[..., :5], x[..., :0], x[:0]):
        expected = part.cumsum(-1, wide).astype(dtype)
        np.testing.assert_array_equal(function(part), expected, strict=True)
    assert device.most_blocks * device.threads >= 16


def test_chunks_overflow_where_one_chain_does(device):
    big, x = 2.0**1023, np.full((7, 1024), -0.0)
    x[1, [0, 1, 300, 301]] = big, big, -big, -big
    x[2, [0, 300, 301]] = -big, big, big
    x[3, [0, 300, 301]] = big, big, -big
    x[4, [200, 600]] = np.inf, -np.inf
    x[5, 0] = x[6, 500] = np.nan
    result = on_device(running, x)(x)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(result, x.cumsum(1))
    assert np.signbit(result[0]).all()


def test_chunks_in_a_branch_in_a_loop(device):
    def graph(x):
        def step(rows):
            return sg.ifelse(rows[0, 0] > 0, running(rows) - 2, rows + 1)

        return sg.scan(step, outputs_info=[x], n_steps=3)[0][-1]

    function = on_device(graph, x := np.ones((1, 1024)))
    for part in (x, x[:, :3]):
        np.testing.assert_array_equal(function(part), part.cumsum(1))


@pytest.mark.parametrize("count", [2, 6])
def test_lu_keeps_its_pivots_on_the_device(device, count):
    device.lu_factor = lambda a: tuple(map(memory.OnDevice, linalg.lu_factor(a.hidden)))
    a = random.normal(size=(count, 5, 5))
    factors, sources, targets, sign = on_device(LU(), a)(a)
    assert device.uploads == [a.shape]
    flags = [()] if count == 2 else []  # Whether the library's factors are finite.
    assert device.downloads == [*flags, a.shape, (count, 5), (count, 5), (count,)]
    rows, lower, upper = linalg.lu(a, p_indices=True)
    np.testing.assert_allclose(factors, np.tril(lower, -1) + upper, 1e-11)
    np.testing.assert_array_equal([sources, targets], [rows.argsort(), rows])
    np.testing.assert_array_equal(sign, linalg.det(np.eye(5)[rows]))


def test_library_calls_download_no_integers(device):
    def graph(x):
        return [st.sort(x, 0), st.argsort(x, -1), st.topk(x[0], 1 - x.shape[1])]

    x = random.normal(size=(3, 4))
    results = on_device(graph, x)(x)
    assert (device.uploads, device.downloads) == ([x.shape], [item.shape for item in results])
    for pair in zip(results, [np.sort(x, 0), x.argsort(), np.sort(x[0])[:3]], strict=True):
        np.testing.assert_array_equal(*pair)


def test_a_convolution_makes_nothing_larger_than_an_operand(device, monkeypatch):
    """All windows would be 9 times the images, and a tap for each image 4 times."""

    def graph(images, filters, slope):
        maps = st.nnet.conv2d(images, filters, border_mode=1, filter_flip=False)
        return [maps, *sg.grad(None, [images, filters], known_grads={maps: slope})]

    made, initialise = [], memory.OnDevice.__init__

    def record(self, hidden):
        made.append(hidden.nbytes)  # A view with a step of 0 counts in full, as CuPy copies it.
        initialise(self, hidden)

    x, w, g = (random.normal(size=(n, 100, 3, 3)) for n in (40, 100, 40))
    function = on_device(graph, x, w, g)
    monkeypatch.setattr(memory.OnDevice, "__init__", record)
    maps, by_images, by_filters = function(x, w, g)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    assert max(made) == padded.nbytes
    assert device.downloads == [g.shape, x.shape, w.shape]
    expected = signal.correlate(padded, w[:1], "valid")
    np.testing.assert_allclose(maps[:, :1], expected, 1e-11, 1e-11)
    for operand, gradient in [(x, by_images), (w, by_filters)]:
        np.testing.assert_allclose((operand * gradient).sum(), (maps * g).sum(), 1e-11)
