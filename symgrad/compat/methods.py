"""All that `install` changes in the core's classes. It holds for the whole process."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import symgrad.tensor as st
from symgrad.compat import reductions, tensors
from symgrad.compat.functions import copy
from symgrad.compat.settings import config
from symgrad.compat.standing import refuse
from symgrad.compile.function import Function
from symgrad.compile.signature import Signature
from symgrad.core.binding import functions
from symgrad.core.conversion import Axes, ShapeLike, TensorLike, as_array, conform
from symgrad.core.evaluator import Evaluator
from symgrad.core.shared import SharedVariable
from symgrad.core.types import DTypeLike, is_integer
from symgrad.core.variable import toposort
from symgrad.graph import Apply, Constant, Variable, ancestors
from symgrad.tensor.shape_vector import ShapeVector

_refuse_truth, _refuse_array, _reshape = Variable.__bool__, Variable.__array__, Variable.reshape
_get_value, _set_value = SharedVariable.get_value, SharedVariable.set_value
_converted, _getitem = Signature.converted, Variable.__getitem__
_SMALL = {"bool", "int8", "int16", "uint8", "uint16"}


class Tag:
    """A variable's scratch pad. Test values are worked out when they are read."""

    __slots__ = ("__dict__", "_variable")

    def __init__(self, variable: Variable) -> None:
        self._variable, self.__dict__ = variable, vars(variable).setdefault("notes", {})

    def __getattr__(self, name: str) -> Any:
        if name != "test_value" or config.compute_test_value == "off":
            raise AttributeError(f"this variable's tag has no {name}")
        return get_test_value(self._variable)


def get_test_value(variable: Variable | ArrayLike) -> ArrayLike:
    if not isinstance(variable, Variable):
        return variable
    tagged = {x for x in ancestors([variable]) if "test_value" in vars(x).get("notes", ())}
    values = {}
    for x in ancestors([variable], tagged):
        if x in tagged:
            values[x] = conform(Tag(x).test_value, x.type, f"the test value of {x}")
        elif isinstance(x, SharedVariable):
            values[x] = x.get_value()
        elif x.owner is None and not isinstance(x, Constant):
            raise AttributeError(f"{x} has no test value")
    return Evaluator(list(values), [variable])(list(values.values()))[0]


def _truth(self: Variable) -> bool:
    """`if not W:` asks whether W was given. `if x > 0:` is still a mistake."""
    return _refuse_truth(self) if self.owner and self.dtype == "bool" else True


def _as_array(self: Variable, dtype: DTypeLike = None, **_: object) -> np.ndarray:
    """Lengths were multiplied as objects, in `np.prod([x.shape[0], 3])`."""
    if self.ndim or not is_integer(self.dtype) or dtype not in (None, object):
        _refuse_array(self)
    holder = np.empty((), object)
    holder[()] = self
    return holder


def _old_reshape(
    self: Variable, *arguments: Any, shape: ShapeLike | None = None, ndim: int | None = None
) -> Variable:
    if len(arguments) == 2 and st.as_tensor_variable(arguments[0]).ndim:
        shape, ndim = arguments
    return _reshape(self, *(arguments if shape is None else [shape]), ndim=ndim)


def _old_getitem(self: Variable, key: Any) -> Variable:
    """A list that holds a slice was read as a tuple."""
    has_slice = isinstance(key, list) and any(isinstance(item, slice) for item in key)
    return _getitem(self, tuple(key) if has_slice else key)


def _norm(self: Variable, L: float, axis: Axes | None = None, keepdims: bool = False) -> Variable:
    if L in (0, np.inf):
        raise NotImplementedError(f"the norm method has no L={L}")
    return st.sum(abs(self) ** L, axis, keepdims=keepdims) ** (1 / L)


def _mean(
    self: Variable, axis: Axes | None = None, dtype: DTypeLike = None, keepdims: bool = False,
    acc_dtype: DTypeLike = None,
) -> Variable:  # fmt: skip
    return reductions.mean(self, axis, dtype, False, keepdims, acc_dtype)


def _round(self: Variable, decimals: Any = 0, mode: str | None = None) -> Variable:
    mode = decimals if isinstance(decimals, str) else mode
    return tensors.round(self, mode) if mode else st.round(self, decimals)


def _old_get_value(
    self: SharedVariable, borrow: bool = False, return_internal_type: bool = False
) -> np.ndarray:
    return _get_value(self, borrow)


def _old_set_value(
    self: SharedVariable, new_value: Any = None, borrow: bool = False, **named: Any
) -> None:
    value = _plain(named.pop("value", new_value))
    value = as_array(value, self.dtype) if "allow_downcast" in vars(self) else value
    _set_value(self, value, borrow, **named)


def _zero(self: SharedVariable, borrow: bool = False) -> None:
    _set_value(self, np.zeros_like(_get_value(self, True)), True)


def _transfer(self: Variable, target: str) -> Variable:
    refuse("transfer", target=target != "cpu")
    return self


def _plain(value: Any) -> Any:
    """A NumPy scalar only had to fit its input, as a Python number does."""
    return value.item() if isinstance(value, np.integer | np.floating) else value


def _keeping_float32(operation: Callable[..., Variable]) -> Callable[..., Variable]:
    """Under floatX=float32, `x / np.sqrt(n)` and `x * (1 - (x > 0))` were float32."""

    @functools.wraps(operation)
    def operate(*operands: TensorLike) -> Variable:
        dtypes = {x.dtype for x in operands if isinstance(x, Variable)}
        if config.floatX == "float32" and dtypes == {"float32"}:
            return operation(*(float(x) if isinstance(x, float) else x for x in operands))
        return operation(*(map(tensors.narrowed, operands) if dtypes <= _SMALL else operands))

    return operate


def _maker(self: Function) -> SimpleNamespace:
    """Enough of it to list the rewritten graph."""
    outputs = self._graph_outputs
    nodes = toposort(outputs)
    graph = SimpleNamespace(
        inputs=self._inputs, outputs=outputs, apply_nodes=set(nodes), toposort=nodes.copy
    )
    return SimpleNamespace(fgraph=graph)


def _as_method(function: Callable[..., Variable]) -> Callable[..., Variable]:
    return lambda self, *arguments, **keywords: function(self, *arguments, **keywords)


_ELEMENTWISE = """arccos arccosh arcsin arcsinh arctan arctanh ceil cos cosh exp exp2 expm1 floor
    log log10 log1p log2 sin sinh sqrt tan tanh trunc"""
_RESPELLED = "argsort choose fill flatten nonzero nonzero_values sort"
_BY_IDENTITY = {"__eq__": object.__eq__, "__ne__": object.__ne__}
_MEMBERS: dict[type, dict[str, object]] = {
    Variable: {
        **{name: _as_method(getattr(st, name)) for name in _ELEMENTWISE.split()},
        **{name: getattr(tensors, name) for name in _RESPELLED.split()},
        **{name: getattr(reductions, name) for name in "prod ptp std sum var".split()},
        "__bool__": _truth, "mean": _mean, "norm": _norm, "reshape": _old_reshape, "round": _round,
        "__array__": _as_array, "tag": property(Tag), "transfer": _transfer,
        "__getitem__": _old_getitem, "squeeze": tensors.squeeze, **_BY_IDENTITY,
    },
    ShapeVector: {
        **{f"__{x}__": getattr(Variable, f"__{x}__") for x in "add radd lt le gt ge".split()},
        "__bool__": _truth, **_BY_IDENTITY,
    },
    SharedVariable: {"get_value": _old_get_value, "set_value": _old_set_value, "zero": _zero},
    Apply: {
        "nin": property(lambda node: len(node.inputs)),
        "nout": property(lambda node: len(node.outputs)),
        "out": property(lambda node: node.outputs[node.op.default_output or 0]),
    },
    st.TensorType: {
        "filter": lambda kind, data, strict=False, allow_downcast=None: conform(
            _plain(data), kind, "the value", allow_downcast or None
        ),
        "make_variable": st.TensorType.__call__,
        "numpy_dtype": property(lambda kind: np.dtype(kind.dtype)),
    },
    Signature: {"converted": lambda self, index, value: _converted(self, index, _plain(value))},
    Function: {"copy": copy, "maker": property(_maker)},
}  # fmt: skip


def add_all() -> None:
    for kind, members in _MEMBERS.items():
        for name, member in members.items():
            setattr(kind, name, member)
    for name in "add subtract multiply divide power".split():
        setattr(functions, name, _keeping_float32(getattr(functions, name)))
