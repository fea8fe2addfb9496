"""Time PyMC models on symgrad and on PyTensor's default back end. Each starts on empty caches."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from statistics import geometric_mean

from benchmarks.pymc_models.models import MODELS
from benchmarks.report import format_seconds

COLUMNS = {"logp": ["first compile", "call"], "sample": ["model to draws", "sampling"]}


def measured(task: str, name: str, library: str) -> list[float]:
    command = [sys.executable, "-m", "benchmarks.pymc_models.worker", task, name, library]
    with tempfile.TemporaryDirectory() as cache:
        own = dict.fromkeys(["SYMGRAD_CACHE_DIR", "NUMBA_CACHE_DIR"], cache)
        own["PYTENSOR_FLAGS"] = f"base_compiledir={cache}"
        done = subprocess.run(command, env=os.environ | own, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pymc_models", description=__doc__)
    parser.add_argument("models", nargs="*", help="default: all")
    parser.add_argument("--sample", action="store_true", help="draw 4 chains of 1,000 with nutpie")
    options, ratios = parser.parse_args(), []
    task = "sample" if options.sample else "logp"
    print("| Model |", " | ".join(f"{x}: symgrad, PyTensor, ratio" for x in COLUMNS[task]), "|")
    print("|---|---|---|")
    for name in options.models or MODELS:
        pairs = list(zip(*(measured(task, name, x) for x in ("symgrad", "pytensor")), strict=True))
        ratios.append([ours / theirs for ours, theirs in pairs])
        cells = (f"{format_seconds(a)}, {format_seconds(b)}, {a / b:.2f}" for a, b in pairs)
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    for column, values in zip(COLUMNS[task], zip(*ratios, strict=True), strict=True):
        print(f"{column}: geometric mean {geometric_mean(values):.2f}, worst {max(values):.2f}")


if __name__ == "__main__":
    main()
