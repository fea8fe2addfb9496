"""The stand-ins catch planted faults."""

import numpy as np
import pytest

from tests.support.cuda.graphs import arguments, built
from tests.support.cuda.memory import HostAccess
from tests.support.cuda.stand_in import Compiled, Interpreted, KernelFault

REVERSING = """def kernel(x):
    thread = int64(cuda.threadIdx.x)
    cells = cuda.shared.array(4, numpy.float64)
    cells[thread] = x[thread]
    cuda.syncthreads()
    x[thread] = cells[3 - thread]
"""
on_both = pytest.mark.parametrize("kind", [Interpreted, Compiled])


def launched(kind, old="", new="", blocks=1):
    device = kind(threads=4)
    x = device.upload(np.arange(4.0))
    device.launcher(REVERSING.replace(old, new), ("float64",))(blocks, None, [x])
    return device.download(x)


@on_both
def test_a_sound_kernel(kind):
    assert launched(kind).tolist() == [3, 2, 1, 0]


@on_both
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("- thread]", "- thread]\n    if thread < 2: cuda.syncthreads()", "divergent"),
        ("3 - thread", "4 - thread", "out of bounds"),
        ("3 - thread", "2 - thread", "out of bounds"),
    ],
)
def test_faults(kind, old, new, message):
    with pytest.raises(KernelFault, match=message):
        launched(kind, old, new)


def test_a_missing_barrier():
    with pytest.raises(KernelFault, match="a race"):
        launched(Interpreted, "cuda.syncthreads()", "pass")
    assert np.isnan(launched(Compiled, "cuda.syncthreads()", "pass")).any()


def test_blocks_that_race():
    with pytest.raises(KernelFault, match="a race"):
        launched(Interpreted, blocks=2)


def test_a_missing_atomic(use, monkeypatch):
    use(Interpreted(threads=4))

    def plain(x, at, value):
        x[at] += value

    monkeypatch.setitem(Interpreted.scope, "atomic_add", plain)
    with pytest.raises(KernelFault, match="a race"):
        built("scatter-add", device="cuda")(*arguments((40, 2)))


def test_arrays_refuse_the_host(device):
    x = device.upload(np.ones(1))
    for access in (np.asarray, float, bool, lambda x: device.xp.add(x, np.ones(1))):
        with pytest.raises(HostAccess):
            access(x)
