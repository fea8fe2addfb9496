"""Elementwise functions as plain data, which an op can hold, compare and save."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from symgrad.core.types import is_float
from symgrad.core.variable import Apply, Constant, Variable, toposort
from symgrad.ops.arithmetic import absolute, add, equal, identity, isfinite, where
from symgrad.ops.elementwise import BY_NAME, named

# A step names an elementwise op and the positions of its operands, in a list that starts with the
# arguments and grows by each step's result. The last step gives the function's value.
Program: TypeAlias = tuple[tuple[str, tuple[int, ...]], ...]


def encoded(result: Variable, x: Variable) -> tuple[Program, list[Variable]]:
    """A graph of elementwise ops as a program of x and of its other roots, which are returned."""
    nodes = toposort([identity.make_node(result).outputs[0]])
    roots = dict.fromkeys([x, *(item for node in nodes for item in node.inputs if not item.owner)])
    indices = {item: at for at, item in enumerate([*roots, *(node.outputs[0] for node in nodes)])}
    steps = [(str(node.op), tuple(indices[item] for item in node.inputs)) for node in nodes]
    return tuple(steps), list(roots)[1:]


def is_valid(program: Program, arity: int) -> bool:
    return bool(program) and all(
        name in BY_NAME and len(indices) == named(name).arity and max(indices) < known
        for known, (name, indices) in enumerate(program, arity)
    )


def evaluated(program: Program, arguments: Sequence[Variable]) -> Variable:
    values = list(arguments)
    for name, indices in program:
        values += named(name).make_node(*(values[index] for index in indices)).outputs
    return values[-1]


def _terms(node: Apply, changes: dict[Variable, Variable], keep_zeros: bool) -> list[Variable]:
    """What the change of each input adds to that of the output."""
    terms = []
    for index, item in enumerate(node.inputs):
        if item not in changes:
            continue
        term = node.op.L_op(node.inputs, node.outputs, [changes[item]])[index]
        if isinstance(term, Variable):
            is_void = equal(changes[item], 0) & ~isfinite(term)
            terms.append(where(is_void, 0, term) if keep_zeros else term)
    return terms


def derivative(y: Variable, x: Variable, arguments: Sequence[Variable]) -> Variable:
    """dy/dx item by item, where y is an elementwise function of arguments that include x."""
    tangents: dict[Variable, Variable] = {x: Constant.of(np.ones((), y.dtype))}
    # After a selection, as in sqrt(maximum(x, 0)), a tangent of 0 stays 0 whatever it meets.
    selected: set[Variable] = set()
    for node in toposort([y], set(arguments)):
        is_selected = not selected.isdisjoint(node.inputs)
        if terms := _terms(node, tangents, is_selected):
            tangents[node.outputs[0]] = functools.reduce(add, terms)
            if is_selected or getattr(node.op, "selects", False):
                selected.update(node.outputs)
    return tangents.get(y, Constant.of(np.zeros((), y.dtype)))


def rounding_errors(
    ys: Sequence[Variable], x: Variable, arguments: Sequence[Variable]
) -> list[Variable]:
    """Running error bounds (Wilkinson) for functions of x, which show what cancels inside them."""
    bounds: dict[Variable, Variable] = {}
    moving = {x}  # An error in a value that does not depend on x is the same for every x.
    for node in toposort(ys, set(arguments)):
        if not moving.isdisjoint(node.inputs):
            moving.add(y := node.outputs[0])
            if is_float(y.dtype):
                own = float(np.finfo(y.dtype).eps) * absolute(y)
                bounds[y] = functools.reduce(add, map(absolute, _terms(node, bounds, False)), own)
    results = []
    for y in ys:
        own = float(np.finfo(y.dtype).eps) * absolute(y)
        results.append(where(isfinite(bounds[y]), bounds[y], own) if y in bounds else own)
    return results
