"""Check and time the CUDA target on a GPU. Exits with 1 unless every check and target is met."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import symgrad
import symgrad.tensor as st
from benchmarks import process, report
from benchmarks.comparison import Comparison, Settings
from benchmarks.libraries import ON_GPU
from benchmarks.machine import describe_machine
from benchmarks.programs.with_symgrad import build, gpu, waiting
from benchmarks.workloads import find_workloads

Verdict = tuple[bool, str]

# Shares of the time allowed. The rest is for the targets, and for a workload that is under way.
CHECKS_END, LAST_START = 0.3, 0.9
SANITIZED = "rank-only and (reductions-0 or indexing-0 or sorting-0)"
UNSCALED = ["garch", "overhead"]  # Scale only lengthens one's loop, and leaves the other alone.


def passes(name: str, command: list[str], seconds: float, **environment: str) -> Verdict:
    root, environment = Path(__file__).parent.parent, os.environ | environment
    with subprocess.Popen(
        command, cwd=root, env=environment, stdout=sys.stderr, start_new_session=True
    ) as child:
        try:
            status = child.wait(seconds)
        except subprocess.TimeoutExpired:
            return False, f"{name}: unfinished after {seconds:.0f} s"
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
    return status == 0, f"{name}: exit status {status}"


def checks(seconds: float) -> Iterator[Verdict]:
    table = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "benchmarks.on_device"]
    table.append("tests/ops/test_kernels.py")
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(passes, "the op table", [*table, "-n", "auto"], seconds)]
        if sanitizer := shutil.which("compute-sanitizer"):
            for tool in ("memcheck", "racecheck"):
                flags = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
                command = [sanitizer, *flags, *table, "-k", SANITIZED]
                jobs.append(
                    pool.submit(passes, tool, command, seconds, BENCHMARKS_WITHOUT_POOL="1")
                )
        else:
            yield False, "memcheck and racecheck: not run, as compute-sanitizer is not on the PATH"
        yield from (job.result() for job in jobs)


def seconds_for(function: Callable[..., Any], *arguments: Any) -> float:
    """A call's share of ten that are queued, and then waited for."""
    batch = waiting(lambda: [function(*arguments) is None for _ in range(10)])
    batch()
    return min(timeit.repeat(batch, number=1, repeat=5)) / 10


def bandwidths(shape: tuple[int, int] = (2**16, 2**12)) -> Iterator[Verdict]:
    xp, x = gpu().xp, st.fmatrix("x")
    data = xp.ones(shape, "float32")
    best = 2 * data.nbytes / seconds_for(xp.copyto, xp.empty_like(data), data)
    for name, output, phases in [
        ("2 * x + 1", 2 * x + 1, 2),
        ("a full sum", x.sum(), 1),
        ("row sums", x.sum(axis=1), 1),
        ("column sums", x.sum(axis=0), 1),
        ("a softmax", st.special.softmax(x, axis=1), 2),
    ]:
        seconds = seconds_for(symgrad.function([x], output, device="cuda"), data)
        share = phases * data.nbytes / seconds / best
        yield share >= 0.8, f"{name}: {share:.0%} of a copy's {best / 1e9:.0f} GB/s (at least 80%)"


def launch_cost() -> Verdict:
    """The slope between two chains of tiny kernels, which leaves out the cost of a call."""
    x, data, points = st.fvector("x"), gpu().xp.ones(8, "float32"), []
    for length in (1, 9):
        y = x
        for _ in range(length):
            y = y / y.sum()
        function = symgrad.function([x], y, device="cuda")
        points.append((seconds_for(function, data), function.source.count("def kernel_")))
    (short, few), (long, many) = points
    cost = (long - short) / (many - few)
    return cost < 15e-6, f"a launch: {report.format_seconds(cost)} (under 15 µs)"


def memory_growth(calls: int = 500, scale: float = 1) -> Verdict:
    workload, xp = find_workloads()["mlp_step"](scale), gpu().xp
    step, held = build(workload, on_gpu=True), []
    for count in (5, calls):
        for _ in range(count):
            step(*workload.arguments)
        held.append(xp.get_default_memory_pool().used_bytes())
    return held[1] <= held[0], f"device memory: {held[1] - held[0]:+} bytes in {calls} steps (flat)"


class SimultaneousStart(Comparison):
    """Start-up is not reported here, so the libraries may compile at the same time."""

    def take_turns(self, action: Callable[[str], None]) -> None:
        if action != self.start_cold:
            return super().take_turns(action)
        with ThreadPoolExecutor() as pool:
            starts = {library: pool.submit(action, library) for library in self.working()}
        return super().take_turns(lambda library: starts[library].result())


def workloads(scale: int, deadline: float) -> Verdict:
    names = [name for name in find_workloads() if scale == 1 or name not in UNSCALED]
    settings = Settings(ON_GPU, scale, rounds=1, warm=False, memory=False)
    results = {
        name: SimultaneousStart(name, settings).run()
        for name in names
        if time.monotonic() < deadline
    }
    if results:
        print(f"\nScale {scale}.\n\n{report.format_report([report.PER_CALL], results)}", flush=True)
    rows = [row for row in results.values() if all(cell.error is None for cell in row.values())]
    ratios = [report.ratios_to_best_peer(report.PER_CALL, row)["symgrad-cuda"] for row in rows]
    return (
        len(ratios) == len(names) and geometric_mean(ratios) <= 1,
        f"scale {scale}: {report.format_mean(ratios, len(names))} the best peer's time (at most 1)",
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="time allowed (default: 10)")
    seconds, began = 60 * parser.parse_args().minutes, time.monotonic()
    if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1":
        sys.exit("This needs a GPU, not the simulator: unset NUMBA_ENABLE_CUDASIM.")
    try:
        xp = gpu().xp
    except RuntimeError as error:
        sys.exit(f"This needs a GPU. {error}")
    print(xp.cuda.runtime.getDeviceProperties(0)["name"].decode(), describe_machine(ON_GPU))
    process.REQUEST_TIMEOUT_SECONDS = seconds / 15
    deadline, verdicts = began + LAST_START * seconds, []
    try:
        verdicts += checks(CHECKS_END * seconds)
        verdicts += bandwidths()
        verdicts += [launch_cost(), memory_growth()]
        xp.get_default_memory_pool().free_all_blocks()
        verdicts += (workloads(scale, deadline) for scale in (1, 16))
    finally:
        print("\n## Checks and targets\n")
        for is_met, text in verdicts:
            print(f"- {'met' if is_met else 'MISSED'}: {text}")
    return int(not all(is_met for is_met, _ in verdicts))


if __name__ == "__main__":
    sys.exit(main())
