"""symgrad, in its default mode."""

from collections.abc import Callable
from typing import Any

import symgrad.tensor
from benchmarks.programs.symbolic import build_function
from benchmarks.workload import Workload


def build(workload: Workload, declare_shapes: bool = True) -> Callable[..., Any]:
    return build_function(symgrad, workload, declare_shapes)
