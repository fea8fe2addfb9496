"""Updates for gradient descent, and a cost in the form that SciPy's optimisers take."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from symgrad.compile.function import Function, function
from symgrad.core import trees
from symgrad.core.conversion import TensorLike, as_tensor_variable, conform
from symgrad.core.errors import DisconnectedInputError, MissingInputError
from symgrad.core.foreign import to_numpy
from symgrad.core.nulls import refuse_nulls
from symgrad.core.replacement import replaced
from symgrad.core.shared import SharedVariable, shared
from symgrad.core.types import is_differentiable
from symgrad.core.variable import Variable
from symgrad.gradient import grad, hessian_vector_product
from symgrad.tensor import cast, concatenate, expm1, log, specify_shape, sqrt, tensor, where

__all__ = ["Objective", "adam", "clip_by_global_norm", "objective", "sgd"]

Updates = dict[SharedVariable, Variable]
_Wrt: TypeAlias = Variable | Iterable[Variable] | Mapping[str, Variable]
_Array = TypeVar("_Array", Variable, np.ndarray)


def _listed(variables: _Wrt, subject: str) -> tuple[trees.Structure, list[Any]]:
    leaves, structure = trees.flatten(trees.listed(variables))
    listed = [as_tensor_variable(leaf) for leaf in leaves]
    for variable in listed:
        if not is_differentiable(variable.dtype):
            raise TypeError(f"{subject} must be floats, but {variable} is {variable.dtype}")
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"{subject} must be one or more variables, each given once")
    return structure, listed


def _slopes(cost: Any, parameters: _Wrt) -> dict[SharedVariable, Variable]:
    structure, listed = _listed(parameters, "parameters")
    for variable in listed:
        if not isinstance(variable, SharedVariable):
            raise TypeError(f"parameters must be shared variables, and {variable} is none")
    if isinstance(cost, Variable) and (
        structure.kind or not cost.ndim or cost.ndim != listed[0].ndim
    ):
        return dict(zip(listed, _gradients(cost, listed, "parameters"), strict=True))
    given = trees.matched(structure, cost, "the gradients", "parameters")
    return {x: _as_gradient(g, x) for x, g in zip(listed, given, strict=True)}


def _as_gradient(given: TensorLike, x: SharedVariable) -> Variable:
    """One of another shape must not broadcast."""
    g = as_tensor_variable(given)
    refuse_nulls([g])
    if not x.type.admits(g.type.shape):
        raise ValueError(
            f"the gradient for {x} must have the shape {x.type.shape}, not {g.type.shape}"
        )
    return cast(specify_shape(g, [*x.shape]) if x.ndim else g, x.dtype)


def _stepped(
    x: Variable, step: Variable, rate: float | Variable, decay: float | Variable
) -> Variable:
    if isinstance(decay, Variable) or decay > 0:
        step = step + cast(decay, x.dtype) * x
    elif decay != 0:
        raise ValueError(f"weight_decay must be at least 0, not {decay}")
    return x - cast(rate, x.dtype) * step


def clip_by_global_norm(gradients: Any, limit: float | Variable) -> Any:
    """The gradients, all scaled alike so that their joint Euclidean norm is at most `limit`."""
    if not isinstance(limit, Variable) and not limit > 0:
        raise ValueError(f"the limit must be a positive number, not {limit}")
    leaves, structure = trees.flatten(gradients)
    arrays = [as_tensor_variable(leaf) for leaf in leaves]
    # In float32 the squares of an exploding gradient would overflow.
    norm = sqrt(sum(((cast(g, "float64") ** 2).sum() for g in arrays), as_tensor_variable(0.0)))
    scale = where(norm <= limit, 1, limit / norm)
    return trees.unflatten(structure, (g * cast(scale, g.dtype) for g in arrays))


def _gradients(cost: Variable, variables: list[Variable], subject: str) -> list[Variable]:
    """The error of `grad` would advise an argument that the user cannot pass here."""
    gradients = grad(cost, variables, disconnected_inputs="ignore", return_disconnected="none")
    for x, gradient in zip(variables, gradients, strict=True):
        if gradient is None:
            raise DisconnectedInputError(
                f"the cost does not depend on {x}, or only through shapes, indices or "
                f"disconnected_grad: leave it out of {subject}\n  made at {x.source}"
            )
    return gradients


def _require_fractions(**settings: float | Variable) -> None:
    for name, value in settings.items():
        if not isinstance(value, Variable) and (np.ndim(value) or not 0 <= value < 1):
            raise ValueError(f"{name} must be a number, at least 0 and less than 1, not {value}")


def _state(parameter: SharedVariable, role: str) -> SharedVariable:
    zeros = np.zeros_like(parameter.get_value(borrow=True))
    return shared(zeros, f"{role} of {parameter}", borrow=True, shape=parameter.type.shape)


def sgd(
    cost: Any, parameters: _Wrt, learning_rate: float | Variable,
    momentum: float | Variable = 0, weight_decay: float | Variable = 0,
) -> Updates:  # fmt: skip
    """The updates for a step of gradient descent, where a number may also be a scalar variable.

    In place of the cost, it takes gradients that are nested as the parameters are. With momentum,
    velocity = momentum * velocity + gradient, and the step follows the velocity. With neither that
    nor weight decay, a large table that the cost only indexes has just those rows written.
    """
    _require_fractions(momentum=momentum)
    updates: Updates = {}
    for x, step in _slopes(cost, parameters).items():
        if isinstance(momentum, Variable) or momentum:
            velocity = _state(x, "velocity")
            updates[velocity] = step = cast(momentum, x.dtype) * velocity + step
        updates[x] = _stepped(x, step, learning_rate, weight_decay)
    return updates


def adam(
    cost: Any, parameters: _Wrt, learning_rate: float | Variable = 1e-3,
    beta1: float | Variable = 0.9, beta2: float | Variable = 0.999,
    epsilon: float | Variable = 1e-8, weight_decay: float | Variable = 0,
) -> Updates:  # fmt: skip
    """The updates for a step of Adam (Kingma and Ba, 2015), with its corrections of bias.

    It takes a cost or gradients, as `sgd` does. With `weight_decay` it is AdamW.
    """
    _require_fractions(beta1=beta1, beta2=beta2)
    steps = shared(0, "steps of adam")
    updates: Updates = {steps: steps + 1}
    # In float32, 1 - 0.999 has only four good digits.
    betas = cast(beta1, "float64"), cast(beta2, "float64")
    weights = [-expm1(updates[steps] * log(beta)) for beta in betas]
    for x, slope in _slopes(cost, parameters).items():
        estimates = []
        moments = {"mean gradient": slope, "mean square gradient": slope * slope}
        for (role, sample), beta, weight in zip(moments.items(), betas, weights, strict=True):
            mean = _state(x, role)
            updates[mean] = cast(beta, x.dtype) * mean + cast(1 - beta, x.dtype) * sample
            estimates.append(updates[mean] * cast(1 / weight, x.dtype))
        step = estimates[0] / (sqrt(estimates[1]) + cast(epsilon, x.dtype))
        updates[x] = _stepped(x, step, learning_rate, weight_decay)
    return updates


def _shape_of(x: Variable) -> tuple[int, ...]:
    shape = x.get_value(borrow=True).shape if isinstance(x, SharedVariable) else x.type.shape
    if len(known := tuple(n for n in shape if n is not None)) < len(shape):
        raise ValueError(
            f"the size of {x} is not known: declare it, as in st.vector(shape=(3,)), "
            "or make it a shared variable"
        )
    return known


_FLOAT = np.dtype("float64")


class Objective:
    """A cost as a function of one flat float64 vector. Calling it gives the value and the gradient.

    `objective` makes it. `size` is the vector's length.
    """

    def __init__(self, cost: Variable, wrt: _Wrt, hessian: bool) -> None:
        self._layout, self._variables = _listed(wrt, "wrt")
        self._shapes = [_shape_of(x) for x in self._variables]
        edges = [0, *itertools.accumulate(int(np.prod(shape)) for shape in self._shapes)]
        self._spans, self.size = [slice(*pair) for pair in itertools.pairwise(edges)], edges[-1]
        self._point, direction = (
            tensor(name, dtype="float64", shape=(self.size,)) for name in ("point", "direction")
        )
        # An intermediate variable is cut off from what it is made of, since it gets its own value.
        cuts = {x: x.type(x.name) for x in self._variables if x.owner}
        cost, *free = replaced([cost, *self._variables], cuts)
        swaps = dict(zip(free, self._pieces(self._point), strict=True))
        outputs = [cast(cost, "float64"), _flat(self._gradients(cost, free))]
        try:
            self._both = self._compiled([self._point], replaced(outputs, swaps))
        except MissingInputError as error:
            error.add_note("The inputs of an objective are the variables in wrt.")
            raise
        self._product = None
        if hessian:
            products = hessian_vector_product(cost, free, self._pieces(direction))
            self._product = self._compiled(
                [self._point, direction], replaced([_flat(products)], swaps)
            )

    def _compiled(self, inputs: list[Variable], outputs: list[Variable]) -> Function:
        return function(inputs, outputs, name="the objective", on_unused_input="ignore")

    def _gradients(self, cost: Variable, variables: list[Variable]) -> list[Variable]:
        return _gradients(cost, variables, "wrt")

    def _pieces(self, flat: _Array) -> list[_Array]:
        parts = zip(self._variables, self._spans, self._shapes, strict=True)
        return [flat[span].reshape(shape).astype(x.dtype) for x, span, shape in parts]

    def _vector(self, value: ArrayLike, subject: str) -> np.ndarray:
        if (
            type(value) is np.ndarray
            and value.shape == self._point.type.shape
            and value.dtype is _FLOAT
        ):
            return value
        return conform(value, self._point.type, subject)

    def __call__(self, point: ArrayLike) -> tuple[float, np.ndarray]:
        value, gradient = self._both(self._vector(point, "the point"))
        return float(value), gradient

    def hessp(self, point: ArrayLike, direction: ArrayLike) -> np.ndarray:
        """The Hessian at `point` times `direction`."""
        if self._product is None:
            raise ValueError("hess and hessp need objective(cost, wrt, hessian=True)")
        point = self._vector(point, "the point")
        return self._product(point, self._vector(direction, "the direction"))[0]

    def hess(self, point: ArrayLike) -> np.ndarray:
        """The whole Hessian at `point`, by one product for each row."""
        return np.array([self.hessp(point, unit) for unit in np.eye(self.size)])

    def pack(self, values: Any = None) -> np.ndarray:
        """One vector of values that are laid out like `wrt`. By default, those that it holds."""
        if values is None:
            if not all(isinstance(x, SharedVariable) for x in self._variables):
                raise TypeError("pack needs values, since not all of wrt are shared variables")
            values = [x.get_value(borrow=True) for x in self._variables]
        else:
            values = trees.matched(self._layout, values, "the values", "wrt")
        arrays = [to_numpy(value, "a value to pack") for value in values]
        shapes = [array.shape for array in arrays]
        if shapes != self._shapes:
            raise ValueError(f"the values must have the shapes {self._shapes}, not {shapes}")
        return np.concatenate([array.ravel() for array in arrays], dtype="float64")

    def unpack(self, point: ArrayLike) -> Any:
        """New arrays that are laid out like `wrt`, and have its shapes and dtypes."""
        return trees.unflatten(self._layout, self._pieces(self._vector(point, "the point")))


def _flat(parts: Iterable[Variable]) -> Variable:
    return concatenate([cast(part, "float64").flatten() for part in parts])


def objective(cost: Variable, wrt: _Wrt, *, hessian: bool = False) -> Objective:
    """The cost for `scipy.optimize.minimize(f, f.pack(), jac=True, hessp=f.hessp)`, or a sampler.

    `wrt` may be in nested containers. Each is shared, or has a declared shape. The cost's other
    inputs must be constants or shared variables. No shared variable of `wrt` is changed.
    """
    return Objective(cost, wrt, hessian)
