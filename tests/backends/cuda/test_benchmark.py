"""The GPU benchmark, rehearsed on the stand-in device."""

import os
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks import gpu, rehearsal
from benchmarks.verdicts import Verdict, exits, isolated
from symgrad.backends.cuda import devices


def test_the_rehearsal_runs_every_part(tmp_path):
    output = tmp_path / "results.md"
    command = [sys.executable, "-m", "benchmarks.gpu", "--rehearse", "--output", output]
    run = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert output.read_text("utf-8") == run.stdout
    met, timed = (re.findall(f"- {label}: (.*?):", run.stdout) for label in ("met", "not judged"))
    kernels = ["2 * x + 1", "a full sum", "row sums", "column sums", "a softmax"]
    assert set(met[:3]) == {"the op table", "memcheck", "racecheck"}
    assert met[3:-2] == ["device memory", *kernels, "a chain of 1", "a chain of 9"]
    assert met[-2:] == ["embedding at scale 1", "embedding at scale 16"]
    assert timed == [*kernels, "a launch", "scale 1", "scale 16"]
    assert run.stdout.count("| geometric mean |") == 2


@pytest.fixture
def rehearsing(monkeypatch):
    """Whatever a rehearsal changes is put back afterwards."""
    monkeypatch.setenv(rehearsal.VARIABLE, "1")
    monkeypatch.setenv("PYTEST_XDIST_AUTO_NUM_WORKERS", "1")
    monkeypatch.setattr(devices, "current", devices.current)
    rehearsal.install_device.cache_clear()


def test_a_crash_is_missed_and_on_file_before_the_next_part(rehearsing, monkeypatch, tmp_path):
    output, seen = tmp_path / "results.md", []

    def crashing():
        yield Verdict(True, "first")
        raise ValueError("bad")

    def later():
        seen.extend(output.read_text().splitlines())
        yield Verdict(True, "second")

    monkeypatch.setattr(gpu, "parts", lambda *_: {"table": crashing, "launch": later})
    assert gpu.main(["--rehearse", "--output", str(output)]) == 1
    assert seen[-2:] == ["- met: first", "- MISSED: table: crashed with ValueError: bad"]
    assert output.read_text().endswith("- met: second\n\nFinished, with 1 missed.\n")


def test_a_process_that_dies_or_hangs_is_missed():
    dies, hangs = partial(os._exit, 3), partial(time.sleep, 600)
    assert list(isolated("a", dies, 600)) == [Verdict(False, "a: crashed with exit status 3")]
    assert list(isolated("a", hangs, 0)) == [Verdict(False, "a: unfinished after 0 s")]
    dies, hangs = ([sys.executable, "-c", code] for code in ("exit(3)", "while True: pass"))
    assert list(exits({"a": dies}, 600)) == [Verdict(False, "a: exit status 3")]
    assert list(exits({"a": hangs}, 0)) == [Verdict(False, "a: unfinished after 0 s")]


def test_wrong_values_are_missed(rehearsing, monkeypatch):
    monkeypatch.setattr(gpu, "download", lambda array: devices.current().download(array) * 2)
    checks = [verdict for verdict in gpu.bandwidths(gpu.REHEARSAL) if not verdict.is_timed]
    assert [verdict.is_met for verdict in checks] == [False] * 5


def test_a_leak_is_missed(rehearsing, monkeypatch):
    kept = []
    monkeypatch.setattr(
        gpu, "build", lambda *_, **__: lambda *_: kept.append(gpu.upload(np.zeros(1)))
    )
    verdict = Verdict(False, "device memory: +40 bytes in 5 steps (flat)")
    assert list(gpu.memory_growth(gpu.REHEARSAL)) == [verdict]


def test_the_cost_of_a_launch_is_the_time_for_each_kernel(device, monkeypatch):
    def seconds_for(queued, function, data):
        return 1e-4 + 7e-6 * len(set(re.findall(r"kernel_\d+:", str(function.explain()))))

    monkeypatch.setattr(gpu, "seconds_for", seconds_for)
    *_, verdict = gpu.launch_cost(gpu.REHEARSAL)
    assert verdict == Verdict(True, "a launch: 7 µs (under 15 µs)", is_timed=True)
