"""Which gradients exist, and what stops the others."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

import numpy as np

from symgrad.autodiff.gradients import nulls_surfaced
from symgrad.autodiff.results import Variables, variables_of
from symgrad.autodiff.reverse import Sweep, stable_form
from symgrad.autodiff.stable import Boundary
from symgrad.autodiff.terms import Missing, Term, as_term
from symgrad.core.errors import GradNotImplementedError, NullTypeGradError
from symgrad.core.nulls import gradient_dtype, null_like
from symgrad.core.op import Op
from symgrad.core.records import value_record
from symgrad.core.source_line import SourceLine
from symgrad.core.traversal import connections, graph_inputs
from symgrad.core.types import NullType, is_differentiable
from symgrad.core.variable import Apply, Constant, Variable, toposort


@value_record
class Finding:
    """`status` is "defined", "zero", "disconnected", "undefined" or "not implemented".

    `op` stops the gradient, and `line` made that op, or else the variable.
    """

    variable: Variable
    status: str
    op: Op | None = None
    reason: str | None = None
    line: SourceLine | None = None


class GradReport:
    """A finding for each variable, in order. It is indexed by variable or by position."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        self._findings = list(findings)
        self._by_variable = {finding.variable: finding for finding in findings}

    def __getitem__(self, key: Variable | int) -> Finding:
        return self._findings[key] if isinstance(key, int) else self._by_variable[key]

    def __contains__(self, variable: object) -> bool:
        return variable in self._by_variable

    def __iter__(self) -> Iterator[Finding]:
        return iter(self._findings)

    def __len__(self) -> int:
        return len(self._findings)

    def __repr__(self) -> str:
        rows = [["variable", "gradient", "op", "line", "reason"]]
        for item in self:
            line = item.line and f"{os.path.basename(item.line.file)}:{item.line.number}"
            cells = item.variable, item.status, item.op, line, item.reason
            rows.append(["" if cell is None else " ".join(str(cell).split()) for cell in cells])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


class _PatientSweep(Sweep):
    def _terms(self, node: Apply, given: list[Term], indices: list[int]) -> list[Term]:
        """A rule may raise to say that a gradient is missing."""
        try:
            return super()._terms(node, given, indices)
        except (NullTypeGradError, NotImplementedError) as error:
            kind = type(error) if isinstance(error, NullTypeGradError) else GradNotImplementedError
            why = str(error) or f"the gradient of {node.op} is not implemented"
            return [as_term(null_like(x, why, kind)) for x in node.inputs]


def _stops(cost: Variable, sweep: Sweep) -> tuple[dict[Variable, Apply], dict[Variable, Apply]]:
    """For each variable, a node that would make its gradient zero, and one that disconnects it."""
    zeroing: dict[Variable, Apply] = {}
    cutting: dict[Variable, Apply] = {}
    connected = {cost}
    for node in reversed(toposort([cost])):
        for x, row in zip(node.inputs, connections(node), strict=True):
            for y, is_linked in zip(node.outputs, row, strict=True):
                if y in connected and is_linked:
                    connected.add(x)
                    terms = sweep.terms.get(y, {}).values()
                    is_step = not is_differentiable(y.dtype) and not isinstance(node.op, Boundary)
                    is_here = is_step or not all(isinstance(term, int | None) for term in terms)
                    if terms and (is_here or y in zeroing):
                        zeroing[x] = node if is_here else zeroing[y]
                elif y in connected or y in cutting:
                    cutting[x] = node if y in connected else cutting[y]
    return zeroing, cutting


def _finding(x: Variable, term: Term, zeroing: Apply | None, cutting: Apply | None) -> Finding:
    if isinstance(term, Variable):
        return Finding(x, "defined")
    if isinstance(term, Missing):
        status = "undefined" if term.is_undefined else "not implemented"
        node, reason = next(reversed(term.path()), None), term.kind.why_null
    elif term is None:
        status, node, reason = "disconnected", cutting, "the cost does not depend on it"
        if node:
            reason = f"no gradient passes through this argument of {node.op}"
    else:
        status, node, reason = "zero", zeroing, "every term of it is zero"
        if node and not any(is_differentiable(y.dtype) for y in node.outputs):
            reason = f"{node.op} gives {node.outputs[0].dtype}, so it is a step function"
        elif node:
            reason = f"the gradient of {node.op} is zero for this argument"
    return Finding(x, status, node.op if node else None, reason, (node or x).source)


def grad_report(cost: Variable, wrt: Variables) -> GradReport:
    """What `grad` would find for each of `wrt`, without raising for a missing gradient.

    `report[x]` has a `status`, and unless that is "defined", an `op`, `reason` and `line`.
    """
    variables = variables_of(wrt, "wrt")
    if not isinstance(cost, Variable) or cost.ndim:
        given = cost.type if isinstance(cost, Variable) else cost
        raise TypeError(f"the cost must be a scalar variable, not {given!r:.80}")
    for root in graph_inputs([cost]):
        if isinstance(root.type, NullType):  # The cost is itself built on a missing gradient.
            return GradReport([_finding(x, Missing(root.type), None, None) for x in variables])
    form, sweep = stable_form([cost], variables), _PatientSweep()
    stable = [form.final[x] for x in variables]
    sweep.add(form.outputs[0], Constant.of(np.ones((), gradient_dtype(cost))))
    sweep.run(set(stable))
    terms = nulls_surfaced([sweep.gradient(x) for x in stable])
    zeroing, cutting = _stops(form.outputs[0], sweep)
    rows = zip(variables, terms, stable, strict=True)
    return GradReport([_finding(x, term, zeroing.get(y), cutting.get(y)) for x, term, y in rows])
