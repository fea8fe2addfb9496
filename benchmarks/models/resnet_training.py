"""The residual network on eight small images, with the gradients of all its weights."""

from typing import Any

import numpy as np

from benchmarks.models import resnet


class ResNetTraining(resnet.ResNet):
    name = "resnet_training"

    def generate(self, random: np.random.Generator) -> None:
        super().generate(random)
        self.names, self.arguments = list(self.held), list(self.held.values())
        self.held = {"images": random.standard_normal((8, 3, 112, 112), "float32")}

    def _named(self, weights: Any) -> dict[str, Any]:
        return dict(zip(self.names, weights, strict=True))

    def symbolic(self, library: Any, *weights: Any, images: Any) -> Any:
        return super().symbolic(library, images, **self._named(weights))

    def jax(self, jax: Any, *weights: Any, images: Any) -> Any:
        return super().jax(jax, images, **self._named(weights))

    def torch(self, torch: Any, *weights: Any, images: Any) -> Any:
        return super().torch(torch, images, **self._named(weights))
