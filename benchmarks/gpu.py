"""Check and time the CUDA target on a GPU. Exits with 1 unless every check and target is met."""

import argparse
import gc
import os
import shutil
import signal
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

import symgrad
import symgrad.tensor as st
from benchmarks import process, rehearsal, report
from benchmarks.agreement import find_difference
from benchmarks.comparison import Comparison, Settings
from benchmarks.libraries import ON_GPU
from benchmarks.machine import describe_machine
from benchmarks.programs.with_symgrad import build, download, gpu, upload, waiting
from benchmarks.verdicts import Part, Record, Verdict, exits, guarded, isolated
from benchmarks.workloads import find_workloads

# Shares of the time allowed: for the op table, and for a probe or one request to a worker.
TABLE_SHARE, STEP_SHARE = 0.3, 0.1
SANITIZED = "rank-only and (reductions-0 or indexing-0 or sorting-0)"
UNSCALED = ["garch", "overhead"]  # Scale only lengthens one's loop, and leaves the other alone.
OURS = "symgrad-cuda"
PARTS = ["table", "memory", "bandwidth", "launch", "scale-1", "scale-16"]


@dataclass(frozen=True)
class Plan:
    """The sizes of a run. The workloads' scales are multiples of `unit`."""

    rows: str = ""  # A selection for pytest.
    shape: tuple[int, int] = (2**16, 2**12)
    queued: int = 10
    training: str = "mlp_step"
    steps: int = 500
    unit: float = 1
    workloads: tuple[str, ...] = tuple(find_workloads())
    libraries: tuple[str, ...] = tuple(ON_GPU)


REHEARSAL = Plan(SANITIZED, (8, 6), 1, "embedding", 5, 1e-4, ("embedding",), (OURS, "numpy"))


def sanitizer() -> list[str] | None:
    if rehearsal.is_on():
        return [sys.executable, "-m", "benchmarks.rehearsal"]
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    found = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=toolkit)
    return [found] if found else None


def op_table(plan: Plan, seconds: float) -> Iterator[Verdict]:
    # The suite makes warnings errors, so one from CuPy's import would hide every row's result.
    table = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-W", "default"]
    table += ["-p", "no:cacheprovider", "-p", "benchmarks.on_device", "tests/ops/test_kernels.py"]
    commands = {"the op table": [*table, "-n", "auto", "-k", plan.rows]}
    for tool in ("memcheck", "racecheck"):
        if program := sanitizer():
            flags = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
            commands[tool] = [*program, *flags, *table, "--without-pool", "-k", SANITIZED]
        else:
            yield Verdict(False, f"{tool}: not run, as compute-sanitizer is not on the PATH")
    yield from exits(commands, seconds)


def memory_growth(plan: Plan) -> Iterator[Verdict]:
    workload, pool = find_workloads()[plan.training](plan.unit), gpu().xp.get_default_memory_pool()
    step, held = build(workload, on_gpu=True), []
    for count in (5, plan.steps):
        for _ in range(count):
            step(*workload.arguments)
        gc.collect()  # Or garbage that happened to go in between could hide a leak.
        held.append(pool.used_bytes())
    growth = held[1] - held[0]
    yield Verdict(growth <= 0, f"device memory: {growth:+} bytes in {plan.steps} steps (flat)")


def seconds_for(queued: int, function: Callable[..., Any], *arguments: Any) -> float:
    """A call's share of several that are queued, and then waited for."""
    batch = waiting(lambda: [function(*arguments) is None for _ in range(queued)])
    batch()
    return min(timeit.repeat(batch, number=1, repeat=5)) / queued


def agrees(name: str, result: np.ndarray, expected: np.ndarray) -> Verdict:
    difference = find_difference([result], [np.asarray(expected, "float32")])
    return Verdict(difference is None, f"{name}: {difference or 'right values'}")


def bandwidths(plan: Plan) -> Iterator[Verdict]:
    # Four rows over and over, so that NumPy has next to nothing to compute.
    rows = np.random.default_rng(0).random((4, plan.shape[1]))
    xp, x, repeats = gpu().xp, st.fmatrix("x"), plan.shape[0] // len(rows)
    data, timed = upload(np.tile(rows.astype("float32"), (repeats, 1))), []
    for name, output, phases, expected in [
        ("2 * x + 1", 2 * x + 1, 2, 2 * rows + 1),
        ("a full sum", x.sum(), 1, [repeats * rows.sum()]),
        ("row sums", x.sum(axis=1), 1, rows.sum(1)),
        ("column sums", x.sum(axis=0), 1, repeats * rows.sum(0)),
        (
            "a softmax",
            st.special.softmax(x, axis=1),
            2,
            np.exp(rows) / np.exp(rows).sum(1)[:, None],
        ),
    ]:
        function = symgrad.function([x], output, device="cuda")
        yield agrees(name, np.atleast_1d(download(function(data)))[-len(expected) :], expected)
        timed.append((name, function, phases))
    copy = xp.empty(plan.shape, "float32")
    best = 2 * data.nbytes / seconds_for(plan.queued, xp.copyto, copy, data)
    for name, function, phases in timed:
        share = phases * data.nbytes / seconds_for(plan.queued, function, data) / best
        text = f"{name}: {share:.0%} of a copy's {best / 1e9:.0f} GB/s (at least 80%)"
        yield Verdict(share >= 0.8, text, is_timed=True)


def launch_cost(plan: Plan) -> Iterator[Verdict]:
    """The slope between two chains of tiny kernels, which leaves out the cost of a call."""
    x, values, points = st.fvector("x"), np.arange(8, dtype="float32"), []
    data = upload(values)
    for length in (1, 9):
        y = x
        for _ in range(length):
            y = y / y.sum()
        function = symgrad.function([x], y, device="cuda")
        yield agrees(f"a chain of {length}", download(function(data)), values / values.sum())
        kernels = function.source.count("def kernel_")
        points.append((seconds_for(plan.queued, function, data), kernels))
    (short, few), (long, many) = points
    cost = (long - short) / (many - few)
    text = f"a launch: {report.format_seconds(cost)} (under 15 µs)"
    yield Verdict(0 < cost < 15e-6, text, is_timed=True)


class SimultaneousStart(Comparison):
    """Start-up is not reported here, so the libraries may compile at the same time."""

    def take_turns(self, action: Callable[[str], None]) -> None:
        if action != self.start_cold:
            return super().take_turns(action)
        with ThreadPoolExecutor() as pool:
            starts = {library: pool.submit(action, library) for library in self.working()}
        return super().take_turns(lambda library: starts[library].result())


def workloads(plan: Plan, scale: int, deadline: float, record: Record) -> Iterator[Verdict]:
    names = [name for name in plan.workloads if scale == 1 or name not in UNSCALED]
    settings = Settings(list(plan.libraries), scale * plan.unit, rounds=1, warm=False, memory=False)
    results: report.Results = {}

    def compare(name: str) -> Iterator[Verdict]:
        row = results[name] = SimultaneousStart(name, settings).run()
        error, peer = row[OURS].error, row[OURS].checked_against
        outcome = f"agrees with {peer}" if peer else (error or "no peer ran").splitlines()[0]
        times = [f"{key} {report.format_cell(report.PER_CALL, row[key], None)}" for key in row]
        yield Verdict(bool(peer), f"{name} at scale {scale}: {outcome} ({', '.join(times)})")

    for done, name in enumerate(names):
        if time.monotonic() > deadline:
            yield Verdict(False, f"scale {scale}: no time for {', '.join(names[done:])}")
            break
        yield from guarded(f"{name} at scale {scale}", partial(compare, name))
    if results:
        record.write(f"\nScale {scale}.\n\n{report.format_report([report.PER_CALL], results)}\n")
    rows = [row for row in results.values() if all(cell.error is None for cell in row.values())]
    found = [report.ratios_to_best_peer(report.PER_CALL, row) for row in rows]
    ratios = [row[OURS] for row in found if OURS in row]
    yield Verdict(
        len(ratios) == len(names) and geometric_mean(ratios) <= 1,
        f"scale {scale}: {report.format_mean(ratios, len(names))} the best peer's time (at most 1)",
        is_timed=True,
    )


def parts(plan: Plan, seconds: float, record: Record) -> dict[str, Part]:
    """Those that check come before those that time."""
    step = process.REQUEST_TIMEOUT_SECONDS = STEP_SHARE * seconds
    last_start = time.monotonic() + seconds - step
    probes = {"memory": memory_growth, "bandwidth": bandwidths, "launch": launch_cost}
    return {
        "table": partial(op_table, plan, TABLE_SHARE * seconds),
        **{name: partial(isolated, name, partial(it, plan), step) for name, it in probes.items()},
        **{f"scale-{n}": partial(workloads, plan, n, last_start, record) for n in (1, 16)},
    }


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="time allowed (default: 10)")
    parser.add_argument("--output", type=Path, help="a file to append each result to")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    parser.add_argument(
        "--rehearse", action="store_true", help="use tiny sizes and no GPU, and judge no times"
    )
    options = parser.parse_args(arguments)
    os.environ[rehearsal.VARIABLE] = str(int(options.rehearse))
    if options.rehearse:
        os.environ["PYTEST_XDIST_AUTO_NUM_WORKERS"] = "1"
    elif os.environ.get("NUMBA_ENABLE_CUDASIM") == "1":
        sys.exit("This needs a GPU, not the simulator: unset NUMBA_ENABLE_CUDASIM.")
    try:
        runtime = gpu().xp.cuda.runtime
    except RuntimeError as error:
        sys.exit(f"This needs a GPU, or --rehearse. {error}")
    plan = REHEARSAL if options.rehearse else Plan()
    record = Record(options.output, judges_times=not options.rehearse)
    card = runtime.getDeviceProperties(runtime.getDevice())["name"].decode()
    try:
        record.write(f"{card}. {describe_machine(list(plan.libraries))}\n")
    except OSError as error:
        parser.error(str(error))
    for name, part in parts(plan, 60 * options.minutes, record).items():
        if name in options.only:
            for verdict in guarded(name, part):
                record.add(verdict)
    record.write(f"\nFinished, with {record.missed} missed.")
    return int(record.missed > 0)


if __name__ == "__main__":
    # Unwind when cut short, so that no child is left holding the GPU.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.exit(main())
