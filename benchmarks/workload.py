"""What a workload consists of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from types import MappingProxyType
from typing import Any

import numpy as np


class Task(Enum):
    """What one call does with the workload's expression."""

    VALUE = auto()
    """Return it."""
    GRADIENT = auto()
    """Return it, and its gradient for every argument."""
    HESSIAN_VECTOR = auto()
    """Given (x, v), return the gradient of grad(x)·v. The expression takes x alone."""
    STEP = auto()
    """Return it, and update the weights by SGD. The expression takes the weights first."""


class Workload(ABC):
    """Seeded data, and one expression written for each family of libraries.

    An expression takes the library's top module, then the arguments, then the held arrays by name.
    """

    name: str
    task = Task.GRADIENT
    learning_rate = 0.01
    absent: Sequence[str] = ()  # The packages or libraries that sit the workload out.

    arguments: Sequence[np.ndarray]
    held: Mapping[str, np.ndarray] = MappingProxyType({})
    weights: Sequence[np.ndarray] = ()

    symbolic: Callable[..., Any]  # For symgrad and PyTensor, which share an API.
    jax: Callable[..., Any]
    torch: Callable[..., Any]

    def __init__(self, scale: float = 1) -> None:
        self.scale = scale
        self.generate(np.random.default_rng(0))

    @abstractmethod
    def generate(self, random: np.random.Generator) -> None:
        """Set `arguments`, and `held` and `weights` if there are any."""

    def scaled(self, length: int) -> int:
        """Apply the size factor. One axis takes it, so that the work grows in proportion."""
        return max(1, round(length * self.scale))
