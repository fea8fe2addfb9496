"""One SGD step of a small convolutional network: convolution, pooling, and their gradients."""

from typing import Any

import numpy as np

from benchmarks.workload import Task, Workload
from benchmarks.workloads.softmax_xent import jax_cross_entropy, symbolic_cross_entropy


def layers(weights: Any) -> list[tuple[Any, Any]]:
    return [(weights[0], weights[1]), (weights[2], weights[3])]


class CNNStep(Workload):
    name = "cnn_step"
    task = Task.STEP

    def generate(self, random: np.random.Generator) -> None:
        rows = self.scaled(64)
        self.arguments = [
            random.standard_normal((rows, 1, 28, 28), "float32"),
            random.integers(10, size=rows),
        ]
        shapes = [(16, 1, 3, 3), 16, (32, 16, 3, 3), 32, (800, 10), 10]
        self.weights = [0.1 * random.standard_normal(shape, "float32") for shape in shapes]

    def symbolic(self, library: Any, weights: Any, x: Any, labels: Any) -> Any:
        for filters, bias in layers(weights):
            if library.__name__ == "symgrad":
                maps = library.tensor.nnet.conv2d(x, filters, filter_flip=False)
                maps = library.tensor.nnet.relu(maps + bias[:, None, None])
                x = library.tensor.nnet.pool_2d(maps, (2, 2), ignore_border=True)
            else:
                x = self.pytensor_layer(library.tensor, x, filters, bias)
        return symbolic_cross_entropy(library, x.flatten(2) @ weights[4] + weights[5], labels)

    def pytensor_layer(self, tensor: Any, x: Any, filters: Any, bias: Any) -> Any:
        """PyTensor has no convolution over channels and no pooling, so they are written out."""
        count, channels, width = *x.type.shape[:2], x.type.shape[2] - 2
        taps = [x[:, :, i : i + width, j : j + width] for i in range(3) for j in range(3)]
        patches = tensor.stack(taps, axis=2).reshape((count, channels * 9, width**2))
        maps = tensor.maximum(filters.flatten(2) @ patches + bias[:, None], 0)
        half, outputs = width // 2, filters.type.shape[0]
        maps = maps.reshape((count, outputs, width, width))[:, :, : 2 * half, : 2 * half]
        return maps.reshape((count, outputs, half, 2, half, 2)).max(axis=(3, 5))

    def jax(self, jax: Any, weights: Any, x: Any, labels: Any) -> Any:
        x, window = x.transpose(0, 2, 3, 1), (1, 2, 2, 1)  # Channels last suits XLA on a CPU.
        for filters, bias in layers(weights):
            maps = jax.lax.conv_general_dilated(
                x, filters, (1, 1), "VALID", dimension_numbers=("NHWC", "OIHW", "NHWC")
            )
            maps = jax.nn.relu(maps + bias)
            x = jax.lax.reduce_window(maps, -np.inf, jax.lax.max, window, window, "VALID")
        features = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
        return jax_cross_entropy(jax, features @ weights[4] + weights[5], labels)

    def torch(self, torch: Any, weights: Any, x: Any, labels: Any) -> Any:
        functional = torch.nn.functional
        for filters, bias in layers(weights):
            x = functional.max_pool2d(functional.conv2d(x, filters, bias).relu(), 2)
        return functional.cross_entropy(torch.addmm(weights[5], x.flatten(1), weights[4]), labels)
