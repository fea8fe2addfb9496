"""Draw each library's time over symgrad's: `python -m benchmarks.chart CHART.svg RESULTS.json`."""

import sys

import matplotlib.pyplot as plt

from benchmarks.report import read_results

MARKS = {"pytensor": "s", "jax": "o", "torch": "^", "torch-compile": "v"}


def main() -> None:
    results = read_results(sys.argv[2:])
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "symgrad"}
    figure, axes = plt.subplots(figsize=(7.5, 1.2 + 0.24 * len(results)), layout="constrained")
    for library, mark in MARKS.items():
        points = [
            (row[library].call_seconds / row["symgrad"].call_seconds, place)
            for place, row in enumerate(results.values())
            if row[library].call_seconds
        ]
        axes.scatter(*zip(*points, strict=True), marker=mark, label=library, zorder=2)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="Time of a call over symgrad's: right of the line is slower")
    axes.set_yticks(range(len(results)), list(results))
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20, 50, 100, 300, 1000], map(str, ticks))
    axes.invert_yaxis()
    axes.grid(color="0.9")
    figure.legend(loc="outside upper center", ncols=len(MARKS), frameon=False)
    figure.savefig(sys.argv[1], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
