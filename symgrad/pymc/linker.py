"""The PyTensor mode "SYMGRAD"."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from symgrad.compile.function import function
from symgrad.pymc import their_graphs as their
from symgrad.pymc.translation import Translator, input_like


class SymgradLinker(their.JITLinker):
    """A graph that draws random numbers, or computes what is no array, stays with PyTensor."""

    def fgraph_convert(self, fgraph: Any, **_: object) -> Callable[..., Any]:
        computed = (x for x in fgraph.variables if not isinstance(x, their.Constant))
        if not all(their.is_array(x) and "complex" not in x.type.dtype for x in computed):
            return their.on_default_back_end(fgraph.inputs, fgraph.outputs)
        inputs = {x: input_like(x) for x in fgraph.inputs}
        outputs = Translator().translated(fgraph.outputs, inputs)
        return function([*inputs.values()], outputs, on_unused_input="ignore")

    def jit_compile(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        return fn

    def create_thunk_inputs(self, storage_map: Mapping[object, list[Any]]) -> list[list[Any]]:
        return [storage_map[x] for x in self.fgraph.inputs]


def register() -> None:
    their.register_mode("SYMGRAD", SymgradLinker())
