"""Follows the spectral axis from each factorisation through the graph."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from symgrad.autodiff.spectral import arithmetic, views
from symgrad.autodiff.spectral.closing import everywhere, guarded
from symgrad.autodiff.spectral.forms import Form, Known, Leg, Selection, Source, Term, hidden_label
from symgrad.core.source_line import inheriting
from symgrad.core.types import TensorType, is_differentiable
from symgrad.core.variable import Apply, Constant, Variable, toposort
from symgrad.ops.arithmetic import absolute, log, minimum, sign, subtract
from symgrad.ops.elementwise import applied
from symgrad.ops.gradient_control import disconnected_grad
from symgrad.ops.labelled import Labelled
from symgrad.ops.linalg.inverses import Inv, InvOrNan, Solve
from symgrad.ops.linalg.orthogonal import QR, SVD, Eigh, Pinv
from symgrad.ops.reductions import Reduce, total
from symgrad.ops.softmax import LogSoftmax, LogSumExp, Softmax
from symgrad.ops.transcendental import exp
from symgrad.ops.views import fill_value, length, with_axes
from symgrad.rewrites.facts import Facts

# Forms are dropped past these sizes, so that the work stays linear in the size of the graph.
_MOST_STEPS, _MOST_TERMS, _MOST_OPERANDS = 200, 16, 16
# For each output of a factorisation: its side, if it holds vectors, and its spectral axis.
_LAYOUTS: dict[str, list[tuple[str | None, int]]] = {
    "eigh": [(None, -1), ("v", -1)],
    "svd": [("u", -1), (None, -1), ("v", -2)],
    "qr": [("u", -1), ("u", -2)],
}


def _truncates(node: Apply) -> bool:
    """Whether it is a `pinv` that may drop more than rounding, which its own rule ignores."""
    if not isinstance(node.op, Pinv):
        return False
    share = fill_value(node.inputs[1])
    return share is None or share > 16 * np.finfo(node.inputs[0].dtype).eps


def _factorises(node: Apply) -> bool:
    return isinstance(node.op, Eigh | SVD) or node.op == QR(complete=True)


class _Tracker:
    """`copies` maps variables to those of the new graph, which `known` is about."""

    def __init__(self, wrt: Collection[Variable], facts: Facts) -> None:
        self.wrt, self.known = set(wrt), Known({}, {}, set(wrt), facts)
        self.constants: set[Variable] = set()
        self.copies: dict[Variable, Variable] = {}
        self.sources: dict[tuple[str, Variable], Source] = {}

    def rewritten(self, outputs: Sequence[Variable]) -> list[Variable]:
        for node in toposort(outputs, self.copies):
            copy = node.with_inputs([self.copies.get(x, x) for x in node.inputs])
            self.copies |= zip(copy.outputs, copy.outputs, strict=True)
            self.copies |= zip(node.outputs, copy.outputs, strict=True)
            self._note_dependence(node, copy)
            with inheriting(node.source):
                if (result := self._follow(copy)) is not None:
                    self.copies[node.outputs[0]] = self.copies[result] = result
                    if copy.outputs[0] in self.known.moving:
                        self.known.moving.add(result)
        return [self.copies.get(y, y) for y in outputs]

    def _note_dependence(self, node: Apply, copy: Apply) -> None:
        rows = zip(copy.inputs, copy.op.connection_pattern(copy), strict=False)
        linked = [x for x, row in rows if any(row)]
        if not self.wrt.isdisjoint(node.outputs) or not self.known.moving.isdisjoint(linked):
            self.known.moving.update(y for y in copy.outputs if y.dtype != "bool")
        elif all(map(self._is_constant, linked)):
            self.constants.update(copy.outputs)

    def _is_constant(self, x: Variable) -> bool:
        return x in self.constants or isinstance(x, Constant)

    def _follow(self, node: Apply) -> Variable | None:
        """Note the form of the node's result, or return a variable to use in its place."""
        # Any other matrix may be what a later derivative is taken for.
        if _factorises(node) and not self._is_constant(node.inputs[0]):
            self._start(node)
            return None
        if _truncates(node):
            return self.rewritten([Pinv().parts(*node.inputs)])[0]
        if isinstance(node.op, Solve) and self._are_diagonal_and_vectors(*node.inputs):
            invert = InvOrNan() if node.op.gives_nan else Inv()
            return self.rewritten([invert(node.inputs[0]) @ node.inputs[1]])[0]
        depths = [self.known.steps.get(x, 0) for x in node.inputs if x in self.known.forms]
        if not depths or max(depths) > _MOST_STEPS:
            return None
        result: Form | Variable | None = self._spelled_out(node)
        for rule in (views.followed, arithmetic.followed):
            result = rule(node.op, node, self.known) if result is None else result
        if not isinstance(result, Form):
            return result
        operands = max(len(term.operands) for term in result.terms)
        if len(result.terms) <= _MOST_TERMS and operands <= _MOST_OPERANDS:
            self.known.forms[node.outputs[0]] = result
            self.known.steps[node.outputs[0]] = max(depths) + 1
        return None

    def _are_diagonal_and_vectors(self, a: Variable, b: Variable) -> bool:
        """As in the solve that V @ inv(diag(w)) has become."""
        form = self.known.forms.get(a)
        return form is not None and {form.axis, form.twin} == {-2, -1} and b in self.known.forms

    def _start(self, node: Apply) -> None:
        (a,), kind = node.inputs, type(node.op).__name__.lower()
        layouts = _LAYOUTS[kind] if len(node.outputs) > 1 else [(None, -1)]
        is_complete = getattr(node.op, "complete", False)
        if (kind, a) not in self.sources:
            sides = {"u": length(a, -2), "v": length(a, -1)}
            values = None if kind == "qr" else node.outputs[layouts.index((None, -1))]
            count = minimum(*sides.values()) if values is None else length(values, -1)
            x, complete = TensorType(a.dtype, ())(), node.outputs[0] if is_complete else None
            self.sources[kind, a] = Source(kind, a, x, values, count, sides, complete)
        source, one = self.sources[kind, a], Constant.of(np.ones((), a.dtype))
        for y, (side, axis) in zip(node.outputs, layouts, strict=True):
            batch = tuple(range(-y.ndim, a.ndim - 2 - y.ndim))
            term = Term(source.x, batch, {})
            if kind == "qr" and y.index:  # R is Qᵀ A.
                rows = hidden_label()
                term = Term(one, batch, {}, (Leg("u", rows),), (Labelled(a, [*batch, rows, -1]),))
            elif side:
                term = Term(one, batch, {}, (Leg(side, -3 - axis),))
            selection = Selection(source.sides[side] if side and is_complete else source.count)
            self.known.forms[y] = Form(source, selection, axis, (term,))

    def _spelled_out(self, node: Apply) -> Variable | None:
        """Other symmetric functions of the values, by way of sums."""
        op, x, (y, *_) = node.op, node.inputs[0], node.outputs
        if not isinstance(op, Reduce | LogSumExp | LogSoftmax | Softmax):
            return None
        if isinstance(op, Reduce) and not (op.combine == "multiply" and is_differentiable(x.dtype)):
            return None
        form, axes = self.known.forms[x], op.axes
        if not form.is_weight or x.ndim + form.axis not in axes:
            return None
        if isinstance(op, Reduce):
            size = absolute(x)
            logarithm = self.rewritten([total(log(size), axes)])[0]
            # Through the logarithm of a tiny factor, second derivatives would cancel.
            floor = float(np.finfo(x.dtype).eps) ** 0.5 * total(size, axes, keepdims=True)
            return guarded([everywhere(size > floor)], op(sign(x)) * exp(logarithm), y, self.known)
        if not isinstance(op, LogSumExp):
            x = self._unshifted(x, axes)
        shift = disconnected_grad(LogSumExp(axes)(x))
        result = shift + log(total(exp(x - with_axes(shift, axes)), axes))
        if not isinstance(op, LogSumExp):
            result = x - with_axes(result, axes)
        # The shift is only a number here, and must not be spelled out as well.
        self.copies[shift] = shift
        return self.rewritten([exp(result) if isinstance(op, Softmax) else result])[0]

    def _unshifted(self, x: Variable, axes: tuple[int, ...]) -> Variable:
        """w for w - w.max(). A softmax ignores the shift, but its gradient would read a tie."""
        if node := applied(x, subtract):
            w, shift = node.inputs
            shape = (1,) * (x.ndim - shift.ndim) + shift.type.shape
            is_alike = w.dtype == x.dtype and self.known.facts.shape(w) == self.known.facts.shape(x)
            if is_alike and all(shape[axis] == 1 for axis in axes):
                return w
        return x


def with_matrix_functions(
    outputs: Sequence[Variable], wrt: Collection[Variable], facts: Facts
) -> dict[Variable, Variable]:
    """The variables of the graph, each with its equal in one that is smooth at ties."""
    if not any(_factorises(node) or _truncates(node) for node in toposort(outputs)):
        return {}
    tracker = _Tracker(wrt, facts)
    tracker.rewritten(outputs)
    return tracker.copies
