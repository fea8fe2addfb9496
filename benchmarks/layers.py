"""`attention` and `cross_entropy` beside PyTorch's, each with its gradient, in float32.

`python -m benchmarks.layers --torch PYTHON` runs each side in a process of its own, and PYTHON is
an interpreter that has torch. With `--check` it compares only values and memory. The memory is
the growth of resident memory at its peak in two calls, less the gradients, and needs Linux.
"""

import argparse
import ctypes
import gc
import json
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

# A kind, and the shape of q, k and v or of the logits.
CASES = {
    "attention_short": ("plain", (16, 8, 128, 64)),
    "attention": ("plain", (2, 8, 1024, 64)),
    "attention_padded": ("padded", (2, 8, 1024, 64)),
    "attention_masked": ("masked", (2, 8, 1024, 64)),
    "attention_causal": ("causal", (2, 8, 1024, 64)),
    "attention_long": ("plain", (1, 2, 4096, 64)),
    "attention_long_causal": ("causal", (1, 2, 4096, 64)),
    "cross_entropy": ("labels", (4096, 1000)),
    "cross_entropy_wide": ("labels", (512, 32000)),
}
IGNORED, MASKED = -100, ("padded", "masked")
Step = Callable[[], list[np.ndarray]]


def data(kind: str, shape: tuple[int, ...]) -> tuple[list[np.ndarray], np.ndarray]:
    """The arrays that have gradients, and the labels or the mask."""
    random = np.random.default_rng(0)
    arrays = [random.standard_normal(shape, "float32") for _ in range(1 if kind == "labels" else 3)]
    if kind == "labels":
        labels = random.integers(shape[1], size=shape[0])
        return arrays, np.where(random.random(shape[0]) < 0.1, IGNORED, labels)
    rows = shape[2] if kind == "masked" else 1
    return arrays, random.random((shape[0], 1, rows, shape[2])) < 0.9


def with_symgrad(kind: str, arrays: list[np.ndarray], other: np.ndarray) -> Step:
    import symgrad
    import symgrad.tensor as st

    inputs = [st.tensor(dtype=x.dtype, shape=[None] * x.ndim) for x in arrays]
    given = st.tensor(dtype=other.dtype, shape=[1 if n == 1 else None for n in other.shape])
    if kind == "labels":
        losses = st.nnet.cross_entropy(inputs[0], given, ignore_index=IGNORED)
        cost = losses.sum() / (given != IGNORED).sum(dtype="float32")
    else:
        mask = given if kind in MASKED else None
        cost = (st.nnet.attention(*inputs, mask, causal=kind == "causal") ** 2).sum()
    outputs = [cost, *symgrad.grad(cost, inputs)]

    def build() -> Any:
        return symgrad.function([*inputs, given], outputs, on_unused_input="ignore")

    build()(*arrays, other)  # Loads the kernels. The workspace of the next one is then counted.
    function = build()
    return lambda: function(*arrays, other)


def with_torch(kind: str, arrays: list[np.ndarray], other: np.ndarray) -> Step:
    import torch
    from torch.nn import functional

    inputs, given = [torch.from_numpy(x).requires_grad_() for x in arrays], torch.from_numpy(other)

    def step() -> list[np.ndarray]:
        if kind == "labels":
            cost = functional.cross_entropy(inputs[0], given, ignore_index=IGNORED)
        else:
            options = {"attn_mask": given} if kind in MASKED else {"is_causal": kind == "causal"}
            cost = (functional.scaled_dot_product_attention(*inputs, **options) ** 2).sum()
        return [x.detach().numpy() for x in (cost, *torch.autograd.grad(cost, inputs))]

    step()
    return step


def _status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(library: str, name: str, seconds: float) -> dict[str, Any]:
    kind, shape = CASES[name]
    arrays, other = data(kind, shape)
    step = {"symgrad": with_symgrad, "torch": with_torch}[library](kind, arrays, other)
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets this process's peak.
    before = _status("VmRSS")
    step()
    results = step()
    extra = _status("VmHWM") - before - sum(x.nbytes for x in arrays)
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    # A projection on random numbers stands for each result.
    probe = np.random.default_rng(1).standard_normal(arrays[0].size)
    values = [float(x.ravel() @ probe[: x.size] / np.linalg.norm(x)) for x in results[1:]]
    milliseconds = 1000 * float(np.median(times)) if times else float("nan")
    return {"values": [float(results[0]), *values], "MB": extra / 1e6, "ms": milliseconds}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {', '.join(CASES)}")
    parser.add_argument("--torch", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        print(json.dumps(measure(options.worker, options.names[0], 0 if options.check else 2)))
        return 0
    agreements = []
    for name in options.names or CASES:
        command = ["-m", "benchmarks.layers", name, *(["--check"] if options.check else [])]
        ours, theirs = (
            json.loads(subprocess.check_output([python, *command, "--worker", library]))
            for python, library in [(sys.executable, "symgrad"), (options.torch, "torch")]
        )
        agreements.append(np.allclose(ours["values"], theirs["values"], rtol=1e-4, atol=1e-4))
        units = ["MB"] if options.check else ["ms", "MB"]
        figures = ", ".join(f"{ours[x]:.1f} {x} against {theirs[x]:.1f}" for x in units)
        print(f"{name}: {figures}{'' if agreements[-1] else '; THE VALUES DIFFER'}", flush=True)
    return int(not all(agreements))


if __name__ == "__main__":
    sys.exit(main())
