"""PyTensor, in its default mode, with declared shapes and no checks of arguments."""

from collections.abc import Callable
from typing import Any

import pytensor.tensor

from benchmarks.programs.symbolic import build_function
from benchmarks.workload import Workload


def build(workload: Workload) -> Callable[..., Any]:
    # Otherwise a Python float such as 1e-5 promotes a float32 graph to float64.
    pytensor.config.floatX = workload.arguments[0].dtype.name
    function: Any = build_function(pytensor, workload, declare_shapes=True)
    function.trust_input = True
    return function
