"""The libraries that are compared: the columns of every table."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from benchmarks.workload import Workload


@dataclass(frozen=True)
class Library:
    package: str
    options: dict[str, bool] = field(default_factory=dict)
    compiles: bool = True

    @property
    def is_peer(self) -> bool:
        return self.package != "symgrad"

    @property
    def is_on_gpu(self) -> bool:
        return self.options.get("on_gpu", False)

    @property
    def module(self) -> Any:
        return importlib.import_module(f"benchmarks.programs.with_{self.package}")

    def load(self) -> Callable[[Workload], Callable[..., Any]]:
        """Import the library, and return what builds a workload with it."""
        return partial(self.module.build, **self.options)


LIBRARIES = {
    "symgrad": Library("symgrad", {"declare_shapes": True}),
    "symgrad-rank": Library("symgrad", {"declare_shapes": False}),
    "pytensor": Library("pytensor"),
    "jax": Library("jax"),
    "torch": Library("torch", compiles=False),
    "torch-compile": Library("torch", {"compiled": True}),
    "symgrad-cuda": Library("symgrad", {"on_gpu": True}),
    "jax-cuda": Library("jax", {"on_gpu": True}),
    "torch-cuda": Library("torch", {"on_gpu": True}, compiles=False),
    "numpy": Library("numpy", compiles=False),
}
ON_GPU = [name for name, library in LIBRARIES.items() if library.is_on_gpu]
ON_CPU = [name for name in LIBRARIES if name not in [*ON_GPU, "numpy"]]
