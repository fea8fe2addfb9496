"""Turns a PyTensor graph into a symgrad graph. What is constant is worked out on the way."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import symgrad.tensor as st
from symgrad.core.evaluator import Evaluator
from symgrad.core.nulls import grad_not_implemented, is_disconnected
from symgrad.core.op import Op
from symgrad.core.source_line import warn
from symgrad.core.types import disconnected_type
from symgrad.core.variable import Apply, Constant, Variable, Variables
from symgrad.graph import vectorize_graph
from symgrad.ifelse import ifelse
from symgrad.pymc import loops, solvers
from symgrad.pymc import their_graphs as their
from symgrad.pymc.arrays import ARRAYS
from symgrad.pymc.matrices import MATRICES, ONE_AT_A_TIME
from symgrad.pymc.operands import constant, unpadded
from symgrad.pymc.scalars import NAMES, scalar_function
from symgrad.pymc.signals import SIGNALS
from symgrad.pymc.sparse import is_sparse, translated_sparse
from symgrad.pymc.their_graphs import Node, Theirs
from symgrad.sparse import SparseMatrix
from symgrad.transforms.custom import custom_grad

_RULES = ARRAYS | MATRICES | SIGNALS
# Stands for what is no array and has no translation. The op that reads it will compute it.
_POSTPONED = object()
# Of an elementwise op in Python.
_MOST_OPERANDS = 31


def input_like(x: Theirs) -> Variable:
    return st.tensor(x.name, dtype=x.type.dtype, shape=their.shape_of(x))


def _listed(results: Any) -> Variables:
    return list(results) if isinstance(results, list | tuple) else [results]


def _fitted(results: Variables, node: Node) -> Variables:
    """With the dtypes of the node's outputs, and any leading axes of length 1 that they have."""
    made = []
    for y, result in zip(node.outputs, results, strict=True):
        result, missing = st.cast(result, their.dtype_of(y)), len(their.shape_of(y)) - result.ndim
        made.append(st.shape_padleft(result, missing) if missing > 0 else result)
    return made


class Foreign(Op):
    """A PyTensor node that has no translation. It runs its own `perform` and gradient."""

    def __init__(self, node: Node, others: Mapping[int, object], translator: Translator) -> None:
        self.node, self.others, self.translator = their.detached(node), others, translator
        self.arrays = [x for at, x in enumerate(self.node.inputs) if at not in others]

    def __repr__(self) -> str:
        return str(self.node.op)

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, list(inputs), [input_like(y) for y in self.node.outputs])

    def perform(self, node: Apply, inputs: list[np.ndarray], output_storage: list[list]) -> None:
        arrays = iter(inputs)
        places = range(len(self.node.inputs))
        values = [self.others[at] if at in self.others else next(arrays) for at in places]
        for cell, result in zip(output_storage, their.performed(self.node, values), strict=True):
            cell[0] = result

    def L_op(self, inputs: Variables, outputs: Variables, output_grads: Variables) -> Variables:
        pairs = zip(self.node.outputs, output_grads, strict=True)
        given = {y: g for y, g in pairs if not is_disconnected(g) and y.type.dtype[0] == "f"}
        seeds = {y: y.type() for y in given}
        known = dict(zip([*self.arrays, *self.node.outputs], [*inputs, *outputs], strict=True))
        known |= {seeds[y]: g for y, g in given.items()}
        terms = their.pulled_back(seeds, self.arrays)
        graphs = [term for term in terms if not isinstance(term, str | None)]
        made = iter(self.translator.translated(their.lowered(graphs), known))
        return [
            disconnected_type() if term is None
            else grad_not_implemented(self, at, inputs[at], term) if isinstance(term, str)
            else next(made)
            for at, term in enumerate(terms)
        ]  # fmt: skip


class Translator:
    """`of_shared` gives a shared variable's stand-in or its value. Without `checks_parameters`, it
    drops PyMC's tests of the parameters' domains, as a model with `check_bounds=False` asks."""

    def __init__(
        self, of_shared: Callable[[Theirs], Any] = their.stored, checks_parameters: bool = True
    ) -> None:
        self.of_shared, self.checks_parameters = functools.cache(of_shared), checks_parameters
        self._warned: set[str] = set()
        self._read: set[Theirs] = set()

    def translated(self, outputs: Sequence[Theirs], given: Mapping[Theirs, Variable]) -> Variables:
        values: dict[Theirs, Any] = {
            x: y.data if isinstance(y, Constant) else y for x, y in given.items()
        }

        def value(x: Theirs) -> Any:
            if x not in values:
                if not isinstance(x, their.Constant | their.SharedVariable):
                    raise ValueError(f"the graph needs {x}, which is neither data nor a parameter")
                item = x.data if isinstance(x, their.Constant) else self.of_shared(x)
                is_data = their.is_array(x) and not isinstance(item, Variable)
                values[x] = np.asarray(item, x.type.dtype) if is_data else item
            return values[x]

        @functools.cache
        def operand(x: Theirs) -> Any:
            return constant(item) if isinstance(item := value(x), np.ndarray) else item

        nodes = list(their.toposort(outputs, blockers=list(given)))
        self._read.update(outputs, *(node.inputs for node in nodes))
        for node in nodes:
            if any(map(their.is_random, node.inputs)):
                raise ValueError(
                    f"symgrad cannot run {node.outputs[-1]}, as it draws random numbers"
                )
            items = [*map(value, node.inputs)]
            is_hidden = any(isinstance(x, SparseMatrix) or x is _POSTPONED for x in items)
            is_known = not is_hidden and not any(isinstance(x, Variable) for x in items)
            # The body of an elementwise loop or composite is of scalars, but is given arrays.
            pairs = zip(node.inputs, items, strict=True)
            is_spread = any(their.is_array(x) and y.ndim > len(their.shape_of(x)) for x, y in pairs)
            results: list[Any]
            if (factor := their.given_factor(node)) is not None:
                results = _fitted([operand(factor)], node)
            elif is_known and not is_spread and _can_be_performed(node):
                results = their.performed(node, items)
            elif made := self._sparse(node, [*map(operand, node.inputs)]):
                results = made
            elif not any(map(their.is_array, node.outputs)):
                results = [_POSTPONED] * len(node.outputs)
            elif is_hidden:
                whole = their.enclosed(node)
                results = _listed(self._foreign(whole, [*map(operand, whole.inputs)]))
            else:
                results = self._results(node, [*map(operand, node.inputs)])
                results = Evaluator([], results)([]) if is_known else results
            for y, result in zip(node.outputs, results, strict=True):
                values.setdefault(y, result.data if isinstance(result, Constant) else result)
        if hidden := [y for y in outputs if not their.is_array(y)]:
            raise ValueError(f"symgrad cannot give {hidden[0]}, as it is no dense array")
        return [*map(operand, outputs)]

    def _sparse(self, node: Node, operands: list[Any]) -> list[Any] | None:
        if any(x is _POSTPONED for x in operands):
            return None
        if (results := translated_sparse(node, operands)) is None:
            return None
        return [results] if is_sparse(results) else _fitted(_listed(results), node)

    def _results(self, node: Node, operands: list[Any]) -> Variables:
        results = self._applied(node.op, operands, node.outputs)
        results = self._foreign(node, operands) if results is None else results
        return _fitted(_listed(results), node)

    def _foreign(self, node: Node, operands: list[Any]) -> Any:
        if not all(map(their.is_array, node.outputs)):
            raise ValueError(f"symgrad cannot run {node.op}, as its result is no dense array")
        if (name := str(node.op)) not in self._warned:
            self._warned.add(name)
            warn(f"symgrad has no translation of {name}, so it runs in Python, which is slower")
        others = {at: x for at, x in enumerate(operands) if not isinstance(x, Variable)}
        return Foreign(node, others, self)(*(x for x in operands if isinstance(x, Variable)))

    def _body(self, inputs: Sequence[Theirs], outputs: Sequence[Theirs]) -> loops.Body:
        return lambda operands: self.translated(outputs, dict(zip(inputs, operands, strict=True)))

    def _applied(self, op: Any, operands: list[Any], outputs: Sequence[Theirs]) -> Any:
        """None if the op has no translation."""
        names = list(their.names_of(op))
        if any(map(is_sparse, operands)):
            return None
        if "CheckParameterValue" in names and not self.checks_parameters:
            return operands[0]
        if "Elemwise" in names or "ScalarOp" in names:
            scalar = getattr(op, "scalar_op", op)
            return self._elementwise(scalar, [*map(unpadded, operands)], outputs[0].type.dtype)
        rule = next((_RULES[name] for name in names if name in _RULES), None)
        if rule and (results := rule(op, *operands)) is not None:
            return results
        if "Blockwise" in names:
            return self._blockwise(op, operands, outputs)
        if "Scan" in names:
            body = self._body(op.inner_inputs, op.inner_outputs)
            return loops.translated_scan(op, body, *operands)
        if "DifferentialEquation" in names:
            field = self._body(*their.field_of(op))
            return solvers.translated_ode(op, field, outputs[1] in self._read, *operands)
        if names and solvers.is_newton_like(names[0], op):
            body = self._body(op.inner_inputs, op.inner_outputs[:1])
            return solvers.translated_search(names[0], body, *operands)
        if "LazyIfElse" in names:
            sides = (self._inlined(x, operands[1:]) for x in (op.true_branch, op.false_branch))
            return ifelse(operands[0], *sides)
        if isinstance(op, their.OpFromGraph):
            return self._inlined(op, operands)
        return None

    def _elementwise(self, op: Any, operands: Variables, dtype: str) -> Any:
        names = list(their.names_of(op))
        if not _is_translatable(op):
            return None
        if "ScalarLoop" in names:
            return loops.translated_scalar_loop(op, self._body(op.inputs, op.outputs), *operands)
        if "Composite" in names:
            results = self._body(op.inputs, op.outputs)(operands)
            return [st.broadcast_arrays(y, *operands)[0] for y in results]
        return scalar_function(names[0], dtype)(*operands)

    def _blockwise(self, op: Any, operands: Variables, outputs: Sequence[Theirs]) -> Any:
        cores, name = [len(axes) for axes in op.inputs_sig], next(their.names_of(op.core_op), "")
        operands = [_without_idle_batch(*pair) for pair in zip(operands, cores, strict=True)]
        if name == "Dot":
            return operands[0] @ operands[1]
        takes_stacks = name in MATRICES and name not in ONE_AT_A_TIME
        if takes_stacks or [x.ndim for x in operands] == cores:
            return self._applied(op.core_op, operands, outputs)
        pairs = list(zip(operands, cores, strict=True))
        items = [
            x if x.ndim == rank else st.tensor(dtype=x.dtype, shape=x.type.shape[x.ndim - rank :])
            for x, rank in pairs
        ]
        if (results := self._applied(op.core_op, items, outputs)) is None:
            return None
        batches = {item: x for item, x in zip(items, operands, strict=True) if item is not x}
        return vectorize_graph(_listed(results), batches)

    def _inlined(self, op: Any, operands: Variables) -> Any:
        body = self._body(op.inner_inputs, op.inner_outputs)
        if not their.has_own_gradient(op):
            return body(operands)
        own = Foreign(op.make_node(*(x.type() for x in op.inner_inputs)), {}, self)
        return custom_grad(lambda *inputs: body(inputs), own.L_op)(*operands)


def _is_translatable(op: Any) -> bool:
    names = list(their.names_of(op))
    if "ScalarInnerGraphOp" in names:
        return all(_is_translatable(node.op) for node in their.toposort(op.outputs))
    return bool(names) and names[0] in NAMES


def _can_be_performed(node: Node) -> bool:
    """Not if PyTensor would compile an inner graph, leave memory unset, or refuse."""
    op = node.op
    return not (
        hasattr(getattr(op, "scalar_op", op), "inner_outputs")
        or hasattr(op, "core_op")
        or {"AllocEmpty", "IfElse", "LazyIfElse"} & {*their.names_of(op)}
        or ("CAReduce" in their.names_of(op) and not node.inputs[0].ndim)
        or len(node.inputs) > _MOST_OPERANDS
    )


def _without_idle_batch(x: Variable, rank: int) -> Variable:
    """Without the leading axes of length 1 before its core."""
    if (plain := unpadded(x)).ndim >= rank:
        x = plain
    count = next(
        (at for at, n in enumerate(x.type.shape[: x.ndim - rank]) if n != 1), x.ndim - rank
    )
    return st.squeeze(x, tuple(range(count))) if count else x
