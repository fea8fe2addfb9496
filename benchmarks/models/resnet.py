"""An 18-layer residual network in inference, and the gradient of one score for its image."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.workload import Workload

WIDTHS, SIDE, CLASSES = (64, 128, 256, 512), 224, 1000
# The name of each block, its channels before and after, and its stride.
BLOCKS = [
    (f"{stage}{index}", width if index else before, width, 2 if stage and not index else 1)
    for stage, (before, width) in enumerate(zip((64, *WIDTHS), WIDTHS, strict=False))
    for index in range(2)
]


def score(convolve: Any, pool: Any, relu: Any, image: Any, held: Any) -> Any:
    def layer(name: str, x: Any, stride: int = 1) -> Any:
        maps = convolve(x, held[f"filters{name}"], stride)
        return maps * held[f"scale{name}"] + held[f"shift{name}"]

    x = pool(relu(layer("", image, 2)))
    for name, before, after, stride in BLOCKS:
        shortcut = x if before == after else layer(f"{name}s", x, stride)
        x = relu(layer(f"{name}b", relu(layer(f"{name}a", x, stride))) + shortcut)
    return (x.mean((2, 3)) @ held["head"])[:, 7].sum()


class ResNet(Workload):
    name = "resnet"

    def generate(self, random: np.random.Generator) -> None:
        def normal(*shape: int) -> np.ndarray:
            return random.standard_normal(shape, "float32")

        layers = [("", 3, 64, 7)]
        for name, before, after, _ in BLOCKS:
            layers += [(f"{name}a", before, after, 3), (f"{name}b", after, after, 3)]
            layers += [] if before == after else [(f"{name}s", before, after, 1)]
        held = {"head": normal(WIDTHS[-1], CLASSES) / 20}
        for name, before, after, side in layers:
            held[f"filters{name}"] = normal(after, before, side, side) / (side * before**0.5)
            held[f"scale{name}"] = 1 + normal(after, 1, 1) / 10
            held[f"shift{name}"] = normal(after, 1, 1) / 10
        self.arguments, self.held = [normal(1, 3, SIDE, SIDE)], held

    def symbolic(self, library: Any, image: Any, **held: Any) -> Any:
        nnet = library.tensor.nnet

        def convolve(x: Any, filters: Any, stride: int) -> Any:
            options = {"border_mode": "half", "subsample": (stride, stride), "filter_flip": False}
            return nnet.conv2d(x, filters, **options)

        pool = partial(nnet.pool_2d, ws=(3, 3), ignore_border=True, stride=(2, 2), pad=(1, 1))
        return score(convolve, pool, nnet.relu, image, held)

    def jax(self, jax: Any, image: Any, **held: Any) -> Any:
        def convolve(x: Any, filters: Any, stride: int) -> Any:
            return jax.lax.conv_general_dilated(
                x, filters, (stride, stride), [(filters.shape[2] // 2,) * 2] * 2
            )

        def pool(x: Any) -> Any:
            pads = [(0, 0), (0, 0), (1, 1), (1, 1)]
            return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 1, 3, 3), (1, 1, 2, 2), pads)

        return score(convolve, pool, jax.nn.relu, image, held)

    def torch(self, torch: Any, image: Any, **held: Any) -> Any:
        functional = torch.nn.functional

        def convolve(x: Any, filters: Any, stride: int) -> Any:
            return functional.conv2d(x, filters, stride=stride, padding=filters.shape[2] // 2)

        pool = partial(functional.max_pool2d, kernel_size=3, stride=2, padding=1)
        return score(convolve, pool, torch.relu, image, held)
