"""Build a workload through the API that symgrad and PyTensor share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.workload import Task, Workload


def build_function(
    library: Any, workload: Workload, declare_shapes: bool, **options: Any
) -> Callable[..., Any]:
    def shape_of(array: np.ndarray) -> tuple[int | None, ...]:
        return array.shape if declare_shapes else (None,) * array.ndim

    inputs = [
        library.tensor.tensor(dtype=array.dtype.name, shape=shape_of(array))
        for array in workload.arguments
    ]
    # Constants, because PyTensor copies a shared matrix on every call of `logistic`.
    held = {name: library.tensor.constant(array) for name, array in workload.held.items()}

    function = partial(library.function, **options)

    match workload.task:
        case Task.VALUE:
            return function(inputs, workload.symbolic(library, *inputs, **held))
        case Task.GRADIENT:
            loss = workload.symbolic(library, *inputs, **held)
            return function(inputs, [loss, *library.grad(loss, inputs)])
        case Task.HESSIAN_VECTOR:
            x, vector = inputs
            gradient = library.grad(workload.symbolic(library, x, **held), x)
            return function(inputs, library.grad((gradient * vector).sum(), x))
        case Task.STEP:
            weights = [library.shared(array, shape=shape_of(array)) for array in workload.weights]
            loss = workload.symbolic(library, weights, *inputs, **held)
            updates = [
                (weight, weight - workload.learning_rate * gradient)
                for weight, gradient in zip(weights, library.grad(loss, weights), strict=True)
            ]
            return function(inputs, loss, updates=updates)
