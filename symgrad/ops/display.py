"""An identity that shows the values passing through it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from symgrad.core.conversion import TensorLike
from symgrad.core.critical_sections import setting
from symgrad.core.variable import Apply, Variables
from symgrad.ops.labels import Labels, mapping
from symgrad.ops.operands import ARRAY
from symgrad.ops.primitive import Primitive

_is_quiet = ContextVar("is_quiet", default=False)


@contextmanager
def quietly() -> Iterator[None]:
    """For runs of a graph that the user did not ask for."""
    with setting(_is_quiet, True):
        yield


@dataclass(frozen=True, eq=False)
class Print(Primitive):
    """`Print(message)(x)` is x, and prints the message and x's value whenever it is computed.

    Derivatives pass through unchanged. Two Prints are never merged, even with one message.
    """

    message: str = ""

    folds = is_native = False
    stored_name = "print"
    operands = (ARRAY,)

    def __post_init__(self) -> None:
        if not isinstance(self.message, str):
            raise TypeError(
                f'the message must be a string, as in Print("x")(x), not {self.message!r:.80}'
            )

    def make_node(self, x: TensorLike) -> Apply:  # type: ignore[override]
        node = super().make_node(x)
        node.outputs[0].weak = node.inputs[0].weak
        return node

    def checks_data(self, node: Apply) -> bool:
        """Like an error, the printing must not be rewritten away or leave its branch."""
        return True

    def compute(self, x: np.ndarray) -> np.ndarray:
        if not _is_quiet.get():
            lead = f"{self.message}:" + ("\n" if x.ndim > 1 else " ") if self.message else ""
            print(f"{lead}{x!s}", flush=True)
        return x

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        return output_grads

    def axis_labels(self, node: Apply) -> Labels:
        return mapping(node, count=1, core_rank=0)
