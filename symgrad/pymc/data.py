"""Keeps a model's `pm.Data` changeable, and does the work on it once for each change."""

from __future__ import annotations

import numpy as np

from symgrad.core.evaluator import Evaluator
from symgrad.core.replacement import replaced
from symgrad.core.shared import SharedVariable, shared
from symgrad.core.variable import Constant, Variable, Variables, toposort
from symgrad.ops import views
from symgrad.ops.elementwise import Elementwise
from symgrad.ops.slicing import Slice
from symgrad.pipeline import prepared
from symgrad.pymc import their_graphs as their
from symgrad.pymc.their_graphs import Theirs
from symgrad.pymc.translation import input_like

_VIEWS = views.DimShuffle, views.BroadcastTo, views.Length, views.Reshape, views.SpecifyShape, Slice


def _is_free(x: Variable) -> bool:
    """Whether a kernel would get it for nothing, so that storing it would only hide what it is."""
    op = x.owner and x.owner.op
    return isinstance(op, _VIEWS) or (
        isinstance(op, Elementwise) and not x.ndim and x.dtype == "int64"
    )


class Data:
    """`inputs` has a stand-in for each of PyTensor's shared variables."""

    def __init__(self) -> None:
        self.inputs: dict[Theirs, Variable] = {}
        self._frozen: dict[Theirs, object] = {}
        self._parts: list[tuple[Evaluator, list[SharedVariable]]] = []
        self._seen: list[tuple[list[object], object]] = []

    def stand_in(self, x: Theirs) -> object:
        if not their.is_array(x):
            return self._frozen.setdefault(x, their.stored(x))
        return self.inputs.setdefault(x, input_like(x))

    def hoisted(self, outputs: Variables) -> Variables:
        """The outputs, with a shared variable for each result of the data alone that they read."""
        nodes, derived = toposort(outputs), {*self.inputs.values()}
        fixed = set[Variable]()
        for node in nodes:
            if all(isinstance(x, Constant) or x in fixed or x in derived for x in node.inputs):
                (fixed if derived.isdisjoint(node.inputs) else derived).update(node.outputs)
        needed = dict.fromkeys(outputs)
        for node in reversed(nodes):
            wanted = [y for y in node.outputs if y in needed]
            if wanted and (wanted[0] not in derived or all(map(_is_free, wanted))):
                needed.update(dict.fromkeys(node.inputs))
        kept = [x for x in needed if x in derived and not _is_free(x)]
        work = Evaluator([*self.inputs.values()], prepared(kept)[0])
        pairs = zip(kept, self._results(work), strict=True)
        held = [shared(value, borrow=True, shape=x.type.shape) for x, value in pairs]
        self._parts.append((work, held))
        self._note_values()
        return replaced(outputs, dict(zip(kept, held, strict=True)))

    def _note_values(self) -> None:
        self._seen = [(their.cell_of(x), their.stored(x)) for x in (*self.inputs, *self._frozen)]

    def _values(self) -> list[object]:
        return [*map(their.stored, self.inputs)]

    def _results(self, work: Evaluator) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            return [np.array(x) for x in work([*map(np.asarray, self._values())])]

    def has_changed(self) -> bool:
        for cell, seen in self._seen:  # noqa: SIM110 (It is asked at every call.)
            if cell[0] is not seen:
                return True
        return False

    def refresh(self) -> None:
        for x, value in self._frozen.items():
            if their.stored(x) is not value:
                raise ValueError(
                    f"{x.name or x} is no dense array, so it cannot change: call log_density again"
                )
        for work, held in self._parts:
            for variable, value in zip(held, self._results(work), strict=True):
                variable.set_value(value, borrow=True)
        self._note_values()
