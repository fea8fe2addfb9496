"""The GPU benchmark's own arithmetic, on the stand-in device."""

import numpy as np

from benchmarks import gpu
from symgrad.backends.cuda.frame import Frame


def test_the_cost_of_a_launch_is_the_time_for_each_kernel(device, monkeypatch):
    launches, launch = [], Frame._launch
    monkeypatch.setattr(Frame, "_launch", lambda *step: (launches.append(step), launch(*step)))

    def seconds_for(function, data):
        launches.clear()
        assert np.allclose(device.download(function(data)), 1 / 8)
        return 1e-4 + 7e-6 * len(launches)

    monkeypatch.setattr(gpu, "seconds_for", seconds_for)
    assert gpu.launch_cost() == (True, "a launch: 7 µs (under 15 µs)")
