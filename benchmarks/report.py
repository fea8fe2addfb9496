"""Lay measurements out as Markdown."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from benchmarks.comparison import Measurement
from benchmarks.libraries import LIBRARIES

Results = dict[str, dict[str, Measurement]]  # By workload, then by library.


def read_results(paths: list[str]) -> Results:
    """From files that `--json` wrote."""
    return {
        workload: {library: Measurement(**cell) for library, cell in row.items()}
        for path in paths
        for workload, row in json.loads(Path(path).read_text())["results"].items()
    }


def format_seconds(seconds: float) -> str:
    for unit, size in [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)]:
        if seconds >= 0.9995 * size:  # Anything above would round to 1000 of the next unit.
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def format_bytes(count: float) -> str:
    return f"{count / 1e6:.1f} MB"


@dataclass(frozen=True)
class Table:
    title: str
    caption: str
    field: str
    format: Callable[[float], str] = format_seconds
    is_startup: bool = False
    has_ratios: bool = True


PER_CALL = Table("Per call", "The fastest batch. Ratios are to the best peer.", "call_seconds")
COLD = Table(
    "Cold start",
    "Graph building, compiling and the first call on an empty cache, after the library's import. "
    "Ratios are to the best peer that compiles.",
    "cold_seconds",
    is_startup=True,
)
WARM = Table(
    "Warm start",
    "As the cold start, in a second process on the cache that the first one filled.",
    "warm_seconds",
    is_startup=True,
)
MEMORY = Table(
    "Peak memory of a call",
    "The rise in resident memory, results included, and with it the workspace that symgrad keeps "
    "between calls. Differences under 1 MB are noise.",
    "peak_bytes",
    format_bytes,
    has_ratios=False,
)


def ratios_to_best_peer(table: Table, row: dict[str, Measurement]) -> dict[str, float]:
    values = {
        library: value
        for library, measurement in row.items()
        if (value := getattr(measurement, table.field)) is not None
        and (LIBRARIES[library].compiles or not table.is_startup)
    }
    peers = [value for library, value in values.items() if LIBRARIES[library].is_peer]
    if not (peers and table.has_ratios):
        return {}
    return {library: value / min(peers) for library, value in values.items()}


def format_cell(table: Table, measurement: Measurement, ratio: float | None) -> str:
    if measurement.error is not None:
        return "failed"
    value = getattr(measurement, table.field)
    if value is None:
        return "n/a"
    return table.format(value) + ("" if ratio is None else f" ({ratio:.2f}x)")


def format_mean(ratios: list[float], workloads: int) -> str:
    if not ratios:
        return "n/a"
    coverage = "" if len(ratios) == workloads else f" ({len(ratios)} of {workloads})"
    return f"{geometric_mean(ratios):.2f}x{coverage}"


def format_table(table: Table, results: Results) -> str:
    libraries = list(next(iter(results.values())))
    ratios = {workload: ratios_to_best_peer(table, row) for workload, row in results.items()}
    rows = [["workload", *libraries], ["---", *["---:"] * len(libraries)]]
    for workload, row in results.items():
        cells = [format_cell(table, row[name], ratios[workload].get(name)) for name in libraries]
        rows.append([workload, *cells])
    if any(ratios.values()):
        columns = [[row[name] for row in ratios.values() if name in row] for name in libraries]
        rows.append(["geometric mean", *(format_mean(column, len(results)) for column in columns)])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([f"## {table.title}", "", table.caption, "", *lines])


def format_problems(results: Results) -> list[str]:
    workloads_by_problem: dict[str, list[str]] = {}
    for workload, row in results.items():
        for library, measurement in row.items():
            if measurement.error is not None:
                problem = f"{library} failed with `{measurement.error.splitlines()[0]}`"
            elif measurement.checked_against is None and measurement.call_seconds is not None:
                problem = f"{library} had no other library to check its results against"
            else:
                continue
            workloads_by_problem.setdefault(problem, []).append(workload)
    return [f"- {problem}: {', '.join(names)}." for problem, names in workloads_by_problem.items()]


def format_report(tables: list[Table], results: Results) -> str:
    sections = [format_table(table, results) for table in tables]
    if problems := format_problems(results):
        sections.append("\n".join(["## Notes", "", *problems]))
    return "\n\n".join(sections)
