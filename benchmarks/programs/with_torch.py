"""PyTorch, eager or under `torch.compile`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks.workload import Task, Workload


def build(workload: Workload, compiled: bool = False) -> Callable[..., Any]:
    held = {name: torch.from_numpy(array) for name, array in workload.held.items()}
    weights = [torch.tensor(array, requires_grad=True) for array in workload.weights]

    def expression(*tensors: Any) -> torch.Tensor:
        return workload.torch(torch, *tensors, **held)

    if compiled and workload.task is Task.HESSIAN_VECTOR:
        return compile_hessian_vector(expression)

    # Compiling the forward pass compiles its backward pass too.
    forward = torch.compile(expression) if compiled else expression

    def value(*arguments: np.ndarray) -> np.ndarray:
        return forward(*map(torch.from_numpy, arguments)).numpy()

    def gradient(*arguments: np.ndarray) -> list[np.ndarray]:
        leaves = [torch.from_numpy(array).requires_grad_() for array in arguments]
        loss = forward(*leaves)
        return [result.numpy() for result in (loss.detach(), *torch.autograd.grad(loss, leaves))]

    def hessian_vector(x: np.ndarray, vector: np.ndarray) -> np.ndarray:
        leaf = torch.from_numpy(x).requires_grad_()
        first = torch.autograd.grad(forward(leaf), leaf, create_graph=True)
        return torch.autograd.grad(first, leaf, torch.from_numpy(vector))[0].numpy()

    def step(*arguments: np.ndarray) -> np.ndarray:
        loss = forward(weights, *map(torch.from_numpy, arguments))
        gradients = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            for weight, direction in zip(weights, gradients, strict=True):
                weight.sub_(direction, alpha=workload.learning_rate)
        return loss.detach().numpy()

    return {
        Task.VALUE: value,
        Task.GRADIENT: gradient,
        Task.HESSIAN_VECTOR: hessian_vector,
        Task.STEP: step,
    }[workload.task]


def compile_hessian_vector(expression: Callable[..., Any]) -> Callable[..., Any]:
    # A compiled backward pass cannot be differentiated again, so both derivatives go inside.
    def slope(x: torch.Tensor, vector: torch.Tensor) -> torch.Tensor:
        return (torch.func.grad(expression)(x) * vector).sum()

    product = torch.compile(torch.func.grad(slope))
    return lambda x, vector: product(torch.from_numpy(x), torch.from_numpy(vector)).numpy()
