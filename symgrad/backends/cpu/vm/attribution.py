"""Estimates each node's part in the work of a fused kernel, for a profile by lines."""

from __future__ import annotations

from collections import defaultdict

from symgrad.backends.cpu.codegen.launches import Launch
from symgrad.backends.cpu.codegen.mapping import work_of
from symgrad.core import sizes
from symgrad.core.sizes import Atom
from symgrad.core.variable import Apply
from symgrad.ir.expressions import Buffer, load
from symgrad.ops.elementwise import Elementwise
from symgrad.schedule.cost import cost

_UNKNOWN_LENGTH = 100


def work_by_node(launch: Launch, values: dict[Atom, int]) -> dict[Apply, float]:
    """Each statement's work, at the sizes in `values`, is shared among the nodes that it covers."""
    totals: dict[Apply, float] = defaultdict(float)
    for statement in (item for kernel in launch.kernels for item in kernel.statements):
        work = work_of([statement])
        lengths: dict[Atom, int] = dict.fromkeys(sizes.symbols_in(work), _UNKNOWN_LENGTH)
        weights = {node: _weight(node) for node in statement.nodes}
        unit = max(sizes.substitute(work, lengths | values), 1) / sum(weights.values())
        for node, weight in weights.items():
            totals[node] += unit * weight
    return totals


def _weight(node: Apply) -> float:
    """What a node of lower rank computes is hoisted out of the inner loops, so it counts less."""
    op, each = node.op, 1
    if isinstance(op, Elementwise):
        operands = [load(Buffer(dtype, ()), ()) for dtype in op.operand_dtypes(node.inputs)]
        each = max(cost(op.scalar(*operands), everything=True), 1)
    return each * 10.0 ** max(item.ndim for item in (*node.inputs, *node.outputs))
