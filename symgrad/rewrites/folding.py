"""Work on constants is done once, when the graph is compiled."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from symgrad.core.evaluator import run_node
from symgrad.core.variable import Apply, Constant
from symgrad.ops.elementwise import Elementwise
from symgrad.ops.primitive import Primitive
from symgrad.rewrites.engine import Replacement, Rules, keeps_shape
from symgrad.rewrites.facts import ApplyOf, Facts

# A result that is larger than this, and than its operands, is better made inside a kernel.
_SMALL = 4096

arrays, numbers = Rules(), Rules()


def _results(node: Apply, inputs: list[np.ndarray]) -> list[np.ndarray] | None:
    try:
        return run_node(node, inputs)
    except (ValueError, IndexError):  # The error belongs to the call.
        return None


@numbers.rule(Elementwise)
def fold_numbers(node: ApplyOf[Elementwise], facts: Facts) -> Replacement:
    if all(isinstance(item, Constant) and not item.ndim and not item.name for item in node.inputs):
        return fold_constants(node, facts)
    return None


@arrays.rule(Primitive)
@keeps_shape
def fold_constants(node: ApplyOf[Primitive], facts: Facts) -> Replacement:
    if not node.op.folds:
        return None
    inputs = []
    for item in node.inputs:
        if (array := item.data if isinstance(item, Constant) else facts.views.get(item)) is None:
            return None
        inputs.append(array)
    shapes: list[Any] = [output.type.shape for output in node.outputs]
    if any(None in shape for shape in shapes):
        return None
    stored = sum(array.size for array in inputs if 0 not in array.strides)
    is_view = node.op.is_view and shapes[0]
    if sum(map(math.prod, shapes)) > _SMALL + 2 * stored or not (results := _results(node, inputs)):
        return None
    if is_view:
        facts.views[node.outputs[0]] = results[0]
        return None
    return [Constant.of(result) for result in results]
