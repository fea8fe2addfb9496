"""Selection: a few entries of each long row, and a gradient that is nearly all zeros."""

from typing import Any

import numpy as np

from benchmarks.workload import Workload

K = 10


class TopK(Workload):
    name = "topk"

    def generate(self, random: np.random.Generator) -> None:
        self.arguments = [random.standard_normal((self.scaled(1000), 1000), "float32")]

    def symbolic(self, library: Any, x: Any) -> Any:
        if hasattr(library.tensor, "topk"):
            return (library.tensor.topk(x, K) ** 2).sum()
        # PyTensor has no topk. This sorts once, where the gradient of `sort` would sort again.
        places = library.tensor.argsort(x, axis=1)[:, -K:]
        return (library.tensor.take_along_axis(x, places, axis=1) ** 2).sum()

    def jax(self, jax: Any, x: Any) -> Any:
        return (jax.lax.top_k(x, K)[0] ** 2).sum()

    def torch(self, torch: Any, x: Any) -> Any:
        return (torch.topk(x, K, sorted=False).values ** 2).sum()
