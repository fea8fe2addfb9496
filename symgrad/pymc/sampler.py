"""A model in the form that nutpie samples. All that relies on nutpie's private API is here."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc
from nutpie import _lib
from nutpie.compile_pymc import _prepare_dims_and_coords
from nutpie.compiled_pyfunc import from_pyfunc
from nutpie.sample import CompiledModel

from symgrad.backends.cpu.native import NativeFunction, entry_address
from symgrad.compile.function import Function
from symgrad.compile.native import NeedsPython

Shapes = Mapping[str, tuple[int, ...]]


@dataclass(frozen=True)
class _NativeModel(CompiledModel):
    """nutpie takes a status above 0 for a divergence."""

    logp: NativeFunction
    expand: NativeFunction
    start: Callable[[int], np.ndarray]
    traced: Shapes
    labels: dict[str, Any]

    @property
    def n_dim(self) -> int:
        return self.logp.inputs[0].shape[0] or 0

    @property
    def shapes(self) -> Shapes:
        return self.traced

    @property
    def coords(self) -> dict[str, Any]:
        return self.labels

    def _make_sampler(
        self, settings: object, init_mean: object, cores: int, *others: object
    ) -> Any:
        return _lib.PySampler.from_pymc(settings, cores, self._make_model(init_mean), *others)

    def _make_model(self, init_mean: object) -> Any:
        # Its C functions take the lengths of their vectors first.
        logp = _lib.LogpFunc(entry_address(3, ignored=1), self.logp.state, self)
        count, entry = self.expand.outputs[0].shape[0], entry_address(2, ignored=2)
        expand = _lib.ExpandFunc(self.n_dim, count, entry, self.expand.state, self)
        sizes = {name: len(labels) for name, labels in self.labels.items()}
        names, shapes = list(self.traced), list(self.traced.values())
        kinds = ["float64"] * len(names)
        variables = _lib.PyVariable.new_variables(names, kinds, shapes, sizes, dict(self.dims))
        arguments = logp, expand, variables, self.n_dim, sizes, dict(self.labels), self.start, None
        return _lib.PyMcModel(*arguments)


def for_nutpie(
    model: pymc.Model, logp: Function, expand: Function, traced: Shapes,
    start: Callable[[int], np.ndarray],
) -> CompiledModel:  # fmt: skip
    """`logp` gives the gradient and then the density. `expand` gives all that is `traced`, flat."""
    transformed = [
        model.rvs_to_values[x].name for x in model.free_RVs if model.rvs_to_transforms.get(x)
    ]
    names, shapes = list(traced), list(traced.values())
    dims, coords = _prepare_dims_and_coords(model, (names, names, shapes), transformed)
    try:
        functions = logp.native(), expand.native()
        return _NativeModel(
            dims, *functions, start, traced, coords, reparameterized_names=transformed
        )
    except NeedsPython:
        edges = np.cumsum([math.prod(shape) for shape in shapes])[:-1]

    def density(point: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            gradient, value = logp(point)
        except ValueError:  # As from the native function, a failed check is a divergence.
            return -math.inf, np.zeros_like(point)
        return float(value), gradient

    def expanded(point: np.ndarray) -> dict[str, np.ndarray]:
        parts = zip(names, np.split(expand(point), edges), shapes, strict=True)
        return {name: part.reshape(shape) for name, part, shape in parts}

    return from_pyfunc(
        len(start(0)), lambda: density, lambda *_: expanded, [np.dtype("float64")] * len(names),
        shapes, names, coords=coords, dims=dims, make_initial_point_fn=start,
        reparameterized_names=transformed,
    )  # fmt: skip
