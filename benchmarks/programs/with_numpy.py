"""NumPy, by way of symgrad's evaluator. It is the peer in a rehearsal of the GPU benchmark."""

from collections.abc import Callable
from typing import Any

import symgrad.tensor
from benchmarks.programs.symbolic import build_function
from benchmarks.workload import Workload


def build(workload: Workload) -> Callable[..., Any]:
    return build_function(symgrad, workload, True, mode="FAST_COMPILE")
