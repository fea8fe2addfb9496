"""JAX, with the whole call under one `jax.jit`."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks.workload import Task, Workload

# Larger constants would slow compilation for no gain per call.
LARGEST_CONSTANT_BYTES = 2**16

upload, download = jax.device_put, np.asarray


def build(workload: Workload, on_gpu: bool = False) -> Callable[..., Any]:
    if on_gpu:
        jax.config.update("jax_platforms", "cuda")
        jax.config.update("jax_default_matmul_precision", "highest")  # Not TensorFloat-32.
    # Converting a result to NumPy also waits for it, so no work escapes the clock.
    finish = jax.block_until_ready if on_gpu else np.asarray
    jax.config.update("jax_enable_x64", workload.arguments[0].dtype == np.float64)
    held = {name: jax.device_put(array) for name, array in workload.held.items()}
    # What a jitted function closes over becomes a constant, so large arrays go in as arguments.
    large = {name: array for name, array in held.items() if array.nbytes > LARGEST_CONSTANT_BYTES}

    def expression(arguments: Any, large: Any) -> Any:
        return workload.jax(jax, *arguments, **(held | large))

    match workload.task:
        case Task.VALUE:
            value = jax.jit(expression)
            return lambda *arguments: finish(value(arguments, large))
        case Task.GRADIENT:
            value_and_gradients = jax.jit(jax.value_and_grad(expression))

            def call(*arguments: np.ndarray) -> list[np.ndarray]:
                loss, gradients = value_and_gradients(arguments, large)
                return [finish(result) for result in (loss, *gradients)]

            return call
        case Task.HESSIAN_VECTOR:

            def slope(x: Any, vector: Any, large: Any) -> Any:
                return jax.numpy.vdot(jax.grad(expression)((x,), large)[0], vector)

            product = jax.jit(jax.grad(slope))
            return lambda x, vector: finish(product(x, vector, large))
        case Task.STEP:
            return build_step(workload, expression, large, finish)


def build_step(
    workload: Workload, expression: Callable[..., Any], large: Any, finish: Callable[..., Any]
) -> Callable[..., Any]:
    def step(weights: Any, arguments: Any, large: Any) -> Any:
        loss, gradients = jax.value_and_grad(lambda at: expression((at, *arguments), large))(
            weights
        )
        pairs = zip(weights, gradients, strict=True)
        return loss, [weight - workload.learning_rate * gradient for weight, gradient in pairs]

    # Donation lets XLA update the weights in place.
    compiled = jax.jit(step, donate_argnums=0)
    weights = [jax.device_put(array, may_alias=False) for array in workload.weights]

    def call(*arguments: np.ndarray) -> np.ndarray:
        loss, weights[:] = compiled(weights, arguments, large)
        return finish(loss)

    return call
