"""PyTorch, eager or under `torch.compile`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from benchmarks.workload import Task, Workload


def upload(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array).cuda()


def download(tensor: torch.Tensor) -> np.ndarray:
    return tensor.cpu().numpy()


def build(workload: Workload, compiled: bool = False, on_gpu: bool = False) -> Callable[..., Any]:
    torch.backends.cudnn.allow_tf32 = False
    place = upload if on_gpu else torch.from_numpy
    take = torch.Tensor.detach if on_gpu else torch.from_numpy
    give = torch.Tensor.detach if on_gpu else torch.Tensor.numpy
    held = {name: place(array) for name, array in workload.held.items()}
    weights = [place(array).clone().requires_grad_() for array in workload.weights]

    def expression(*tensors: Any) -> torch.Tensor:
        return workload.torch(torch, *tensors, **held)

    if compiled and workload.task is Task.HESSIAN_VECTOR:
        return compile_hessian_vector(expression)

    # Compiling the forward pass compiles its backward pass too.
    forward = torch.compile(expression) if compiled else expression

    def value(*arguments: np.ndarray) -> np.ndarray:
        return give(forward(*map(take, arguments)))

    def gradient(*arguments: np.ndarray) -> list[np.ndarray]:
        leaves = [take(array).requires_grad_() for array in arguments]
        loss = forward(*leaves)
        return [give(result) for result in (loss.detach(), *torch.autograd.grad(loss, leaves))]

    def hessian_vector(x: np.ndarray, vector: np.ndarray) -> np.ndarray:
        leaf = take(x).requires_grad_()
        first = torch.autograd.grad(forward(leaf), leaf, create_graph=True)
        return give(torch.autograd.grad(first, leaf, take(vector))[0])

    def step(*arguments: np.ndarray) -> np.ndarray:
        loss = forward(weights, *map(take, arguments))
        gradients = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            for weight, direction in zip(weights, gradients, strict=True):
                weight.sub_(direction, alpha=workload.learning_rate)
        return give(loss.detach())

    call = {
        Task.VALUE: value,
        Task.GRADIENT: gradient,
        Task.HESSIAN_VECTOR: hessian_vector,
        Task.STEP: step,
    }[workload.task]
    return (lambda *arguments: (call(*arguments), torch.cuda.synchronize())[0]) if on_gpu else call


def compile_hessian_vector(expression: Callable[..., Any]) -> Callable[..., Any]:
    # A compiled backward pass cannot be differentiated again, so both derivatives go inside.
    def slope(x: torch.Tensor, vector: torch.Tensor) -> torch.Tensor:
        return (torch.func.grad(expression)(x) * vector).sum()

    product = torch.compile(torch.func.grad(slope))
    return lambda x, vector: product(torch.from_numpy(x), torch.from_numpy(vector)).numpy()
