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

    def load(self) -> Callable[[Workload], Callable[..., Any]]:
        """Import the library, and return what builds a workload with it."""
        module = importlib.import_module(f"benchmarks.programs.with_{self.package}")
        return partial(module.build, **self.options)


LIBRARIES = {
    "symgrad": Library("symgrad", {"declare_shapes": True}),
    "symgrad-rank": Library("symgrad", {"declare_shapes": False}),
    "pytensor": Library("pytensor"),
    "jax": Library("jax"),
    "torch": Library("torch", compiles=False),
    "torch-compile": Library("torch", {"compiled": True}),
}
