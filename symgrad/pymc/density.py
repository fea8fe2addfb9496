"""A model's log density, as a function of one flat vector of unconstrained values."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc
from numpy.typing import ArrayLike
from pymc.initial_point import make_initial_point_fn

import symgrad.tensor as st
from symgrad.compile.function import Function
from symgrad.core.variable import Variable
from symgrad.optimizers import Objective
from symgrad.pymc import their_graphs as their
from symgrad.pymc.bounds import slopes, with_bounds_last
from symgrad.pymc.data import Data
from symgrad.pymc.shortcuts import with_shortcuts
from symgrad.pymc.their_graphs import Theirs
from symgrad.pymc.translation import Translator

Point = Mapping[str, np.ndarray]


def checked_model(model: pymc.Model | None) -> pymc.Model:
    model = pymc.modelcontext(model)
    if not model.free_RVs:
        raise ValueError("the model has no free variables")
    if discrete := [x.name for x in model.discrete_value_vars]:
        raise ValueError(
            f"the model has free discrete variables, with no gradient: {', '.join(discrete)}. "
            "Marginalise them, or use pymc.sample"
        )
    return model


def parameters(model: pymc.Model, point: Callable[[], Point]) -> dict[Theirs, Variable]:
    """An input for each value variable. `point` is asked only for shapes that no type has."""
    shapes = {x: their.shape_of(x) for x in model.value_vars}
    if any(None in shape for shape in shapes.values()):
        values = point()
        shapes = {x: np.shape(values[x.name]) for x in shapes}
    return {x: st.tensor(x.name, dtype=x.type.dtype, shape=shape) for x, shape in shapes.items()}


def translated_logp(
    model: pymc.Model, inputs: Mapping[Theirs, Variable], of_shared: Callable[[Theirs], Any]
) -> Variable:
    with their.compiling_nothing():
        theirs = their.lowered([model.logp()])
    (cost,) = Translator(of_shared, model.check_bounds).translated(theirs, inputs)
    return with_bounds_last(with_shortcuts(cost))


class LogDensity(Objective):
    """`unpack` gives a dict by the names of the value variables, and `pack()` the initial point."""

    def __init__(self, model: pymc.Model, hessian: bool) -> None:
        self._model, self._data = model, Data()
        self._start: Callable[[int], Point] | None = None
        inputs = parameters(model, self._initial_point)
        for x in their.ancestors(model.free_RVs):  # These may decide the parameters' shapes.
            if isinstance(x, their.SharedVariable):
                self._data.stand_in(x)
        cost = translated_logp(model, inputs, self._data.stand_in)
        super().__init__(cost, {x.name: y for x, y in inputs.items()}, hessian)

    def _initial_point(self) -> Point:
        with their.compiling_nothing():
            self._start = self._start or make_initial_point_fn(model=self._model)
        return self._start(0)

    def _gradients(self, cost: Variable, variables: list[Variable]) -> list[Variable]:
        return slopes(cost, variables)

    def _compiled(self, inputs: list[Variable], outputs: list[Variable]) -> Function:
        """A gradient does work of its own on the data, such as finding which groups have rows."""
        return super()._compiled(inputs, self._data.hoisted(outputs))

    def _vector(self, value: ArrayLike, subject: str) -> np.ndarray:
        if self._data.has_changed():
            self._refresh()
        return Objective._vector(self, value, subject)

    def _refresh(self) -> None:
        for x, y in zip(
            parameters(self._model, self._initial_point).values(), self._variables, strict=True
        ):
            if x.type != y.type:
                raise ValueError(
                    f"the new data changes {y} from {y.type} to {x.type}: call log_density again"
                )
        self._data.refresh()

    def pack(self, values: Any = None) -> np.ndarray:
        return super().pack(self._initial_point() if values is None else values)


def log_density(model: pymc.Model | None = None, *, hessian: bool = False) -> Objective:
    """From a flat unconstrained point to logp, with the transforms' Jacobians, and its gradient.

    The point is in the order of `model.value_vars`. `pymc.set_data` takes effect at the next call.
    """
    return LogDensity(checked_model(model), hessian)
