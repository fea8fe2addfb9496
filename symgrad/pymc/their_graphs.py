"""All that symgrad asks of PyTensor's graphs, beyond the names and fields of its ops."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import mode
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.gradient import NullType
from pytensor.graph.basic import Apply, Constant
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.link.basic import JITLinker
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.subtensor import indices_from_subtensor

__all__ = ["Constant", "JITLinker", "OpFromGraph", "SharedVariable", "ancestors", "toposort"]

# PyTensor has no type annotations to check against.
Theirs: TypeAlias = Any
Node: TypeAlias = Any

_ARRAY_TYPES = "TensorType", "DenseTensorType", "ScalarType", "XTensorType"
# These only serve PyTensor's own back ends, or would turn a loop's history into a ring.
_UNWANTED = (
    *("cxx_only", "BlasOpt", "fusion", "inplace", "scan_reduce_trace_prealloc"),
    # These bring in LU factors, which have no translation.
    *("reuse_decomposition_multiple_solves", "scan_split_non_sequence_decomposition_and_solve"),
)


def names_of(op: object) -> Iterator[str]:
    """Of its class and the bases. A user's class has none, as it may compute something else."""
    for kind in type(op).__mro__:
        if kind.__module__.partition(".")[0] not in ("pytensor", "pymc"):
            return
        yield kind.__name__


def is_array(x: Theirs) -> bool:
    return type(x.type).__name__ in _ARRAY_TYPES


def dtype_of(x: Theirs) -> str:
    """PyTensor declares a running sum of booleans to be boolean, and yet it counts them."""
    counts = x.type.dtype == "bool" and x.owner and "CumOp" in names_of(x.owner.op)
    return "int64" if counts else x.type.dtype


def shape_of(x: Theirs) -> tuple[int | None, ...]:
    return getattr(x.type, "shape", ())


def is_random(x: Theirs) -> bool:
    return isinstance(x.type, RandomType)


def cell_of(x: Theirs) -> list[Any]:
    """A list that holds a shared variable's value itself. Setting the variable replaces that."""
    return x.container.storage


def stored(x: Theirs) -> Any:
    return cell_of(x)[0]


def index_key(op: Any, indices: Sequence[object]) -> tuple[Any, ...]:
    return indices_from_subtensor(indices, op.idx_list)


def has_own_gradient(op: Any) -> bool:
    return op.pullback_overrides is not None


def field_of(op: Any) -> tuple[list[Theirs], list[Theirs]]:
    """The graph of an ODE's right-hand side, from the state, the time and the parameters."""
    inputs = [pt.tensor(dtype="float64", shape=n) for n in ((op.n_states,), (), (op.n_theta,))]
    return inputs, [pt.atleast_1d(pt.as_tensor_variable(op.func(*inputs)))]


def compiling_nothing() -> AbstractContextManager[object]:
    """PyMC evaluates a few constants as it builds a log density, each by a function of its own."""
    return pytensor.config.change_flags(mode="FAST_COMPILE", cxx="")


def lowered(outputs: Sequence[Theirs]) -> list[Theirs]:
    """Without named dimensions, and without random variables of which only the shape is used."""
    variables = list(ancestors(outputs))
    passes = (
        ["lower_xtensor"] if any(type(x.type).__name__ == "XTensorType" for x in variables) else []
    )
    passes += ["ShapeOpt", "canonicalize"] if any(map(is_random, variables)) else []
    if not passes:
        return list(outputs)
    outputs = [getattr(y, "values", y) for y in outputs]
    return rewrite_graph(clone_replace(outputs), include=passes)


def _shuffled_from(x: Theirs, kind: str) -> Theirs | None:
    return x.owner.inputs[0] if x.owner and getattr(x.owner.op, kind, False) else None


def given_factor(node: Node) -> Theirs | None:
    """L, if the node is the Cholesky factor of `L @ L.T`, and L is tagged as lower triangular.

    PyMC multiplies out each `chol` argument, and counts on this. To factor the product would
    square the condition number.
    """
    op = getattr(node.op, "core_op", node.op)
    if "Cholesky" not in names_of(op) or not op.lower:
        return None
    x = node.inputs[0]
    while (inner := _shuffled_from(x, "is_left_expand_dims")) is not None:
        x = inner
    if not x.owner or "Dot" not in names_of(getattr(x.owner.op, "core_op", x.owner.op)):
        return None
    left, right = x.owner.inputs
    is_square = _shuffled_from(right, "is_left_expanded_matrix_transpose") is left
    return left if is_square and getattr(left.tag, "lower_triangular", False) else None


def performed(node: Node, values: Sequence[Any]) -> list[Any]:
    """By the op's own Python code, on copies of whatever it may write over."""
    spoilt = {
        index for indices in getattr(node.op, "destroy_map", {}).values() for index in indices
    }
    values = [np.array(x) if at in spoilt else x for at, x in enumerate(values)]
    pairs = zip(node.inputs, values, strict=True)
    values = [y[()] if type(x.type).__name__ == "ScalarType" else y for x, y in pairs]
    cells: list[list[Any]] = [[None] for _ in node.outputs]
    if not hasattr(node.tag, "symgrad_prepared"):
        # Without this, an elementwise op works in its operands' dtype: 1 / 2 would be 0.
        node.op.prepare_node(node, None, None, "py")
        node.tag.symgrad_prepared = True
    with np.errstate(all="ignore"):
        node.op.perform(node, values, cells)
    pairs = zip(node.outputs, cells, strict=True)
    return [np.asarray(cell[0], dtype_of(y)) if is_array(y) else cell[0] for y, cell in pairs]


def _copy(node: Node, inputs: Sequence[Theirs]) -> Node:
    """The nodes of an inner graph are frozen, and cannot clone themselves."""
    return Apply(node.op, list(inputs), [y.type() for y in node.outputs])


def detached(node: Node) -> Node:
    """The same op on new inputs. Constants that are not arrays stay."""
    return _copy(
        node, [x if isinstance(x, Constant) and not is_array(x) else x.type() for x in node.inputs]
    )


def enclosed(node: Node) -> Node:
    """One node for this one, and for those that make its operands that are not arrays."""
    inputs: dict[Theirs, Theirs] = {}

    @functools.cache
    def copied(x: Theirs) -> Theirs:
        if isinstance(x, Constant):
            return x
        if is_array(x) or not x.owner:
            return inputs.setdefault(x, x.type())
        return _copy(x.owner, [*map(copied, x.owner.inputs)]).outputs[x.index]

    outputs = _copy(node, [*map(copied, node.inputs)]).outputs
    return OpFromGraph([*inputs.values()], outputs, name=str(node.op)).make_node(*inputs)


def pulled_back(seeds: Mapping[Theirs, Theirs], inputs: Sequence[Theirs]) -> list[Theirs | str]:
    """Each input's gradient. None is a disconnected one, and a text says why there is none."""
    options = {"disconnected_inputs": "ignore", "return_disconnected": "none"}
    try:
        terms = pytensor.grad(None, inputs, known_grads=seeds, null_gradients="return", **options)
    except NotImplementedError:
        return ["its op defines none"] * len(inputs)
    kinds = (getattr(term, "type", None) for term in terms)
    return [x.why_null if isinstance(x, NullType) else y for x, y in zip(kinds, terms, strict=True)]


def on_default_back_end(inputs: Sequence[Theirs], outputs: Sequence[Theirs]) -> Any:
    copies = [x.type() for x in inputs]
    outputs = clone_replace(list(outputs), dict(zip(inputs, copies, strict=True)))
    mutable = [pytensor.In(x, mutable=is_random(x)) for x in copies]
    options = {"on_unused_input": "ignore", "accept_inplace": True, "trust_input": True}
    return pytensor.function(mutable, outputs, mode="NUMBA", **options)


def register_mode(name: str, linker: JITLinker) -> None:
    mode.register_linker(name.lower(), linker)
    rewrites = RewriteDatabaseQuery(include=["fast_run"], exclude=list(_UNWANTED))
    mode.register_mode(name, mode.Mode(linker, rewrites))
