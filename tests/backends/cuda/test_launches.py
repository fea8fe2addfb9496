"""The real path from source to a launch, over a mock driver. Each test needs its own process."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from tests.support.cuda.mock_driver import Array, Driver, environment
from tests.support.cuda.ptx import launches

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc") or not find_spec("numba_cuda"),
    reason="the mock driver needs Linux, a C compiler and the ptx extra",
)


def run(function, variables):
    code = f"from tests.backends.cuda.test_launches import *; {function.__name__}()"
    root = Path(__file__).parents[3]
    subprocess.run([sys.executable, "-c", code], cwd=root, env=variables, check=True, timeout=200)


def doubling():
    x = st.fvector("x")
    return symgrad.function([x], 2 * x + 1, device="cuda")


def launching():
    driver = Driver()
    f, data = doubling(), driver.cupy.zeros(5000, "float32")
    (step,) = launches(f)
    driver.record()
    driver.words = len(step.arguments)
    for stream, count in [(0, 5000), (0x7000, 5000), (0x7000, 10)]:
        driver.stream.ptr = stream
        f(data[:count])
    with ThreadPoolExecutor() as pool:  # A new thread has no context.
        result = pool.submit(f, data[:10]).result()
    grids, blocks, streams, words = zip(*driver.launches, strict=True)
    assert grids == ((5, 1, 1), (5, 1, 1), (1, 1, 1), (1, 1, 1))
    assert set(blocks) == {(256, 1, 1)}
    assert streams == (0, 0x7000, 0x7000, 0x7000)
    assert sorted(words[-1]) == [10, 10, *sorted([data.ctypes.data, result.ctypes.data])]
    assert sorted(words[0])[:2] == [1000, 5000]
    doubling()(data)
    assert (driver.count("loads"), driver.count("waits"), Array.downloads) == (1, 0, 0)

    x, at, driver.words = st.vector("x"), st.lvector("at"), 0
    symgrad.function([x, at], x[at], device="cuda")(np.ones(3), [0, 1])
    assert (driver.count("waits"), Array.downloads) == (0, 2)  # The checks' flags, and the result.

    driver.launches.clear()
    states, _ = symgrad.scan(lambda item, last: st.tanh(last + item), x, x[0])
    symgrad.function([x], states, device="cuda")(driver.cupy.zeros(1000))
    assert len(driver.launches) <= 3


def warm_start():
    driver = Driver()
    doubling()(driver.cupy.zeros(5, "float32"))
    assert driver.count("loads") == 1
    assert "numba.cuda" not in sys.modules


def old_card():
    Driver()
    with pytest.raises(RuntimeError, match=r"compute capability 7\.5 or more, but Mock has 6\.1"):
        doubling()


def test_kernels_are_compiled_once_and_launched_on_the_callers_stream(tmp_path):
    variables = environment(tmp_path)
    run(launching, variables)
    run(warm_start, variables)


def test_an_old_card_is_refused_at_once(tmp_path):
    run(old_card, environment(tmp_path, capability=61))
