"""Keeps a model's `pm.Data` changeable, and does the work on it once for each change."""

from __future__ import annotations

import operator

import numpy as np

from symgrad.core.evaluator import Evaluator
from symgrad.core.replacement import replaced
from symgrad.core.shared import SharedVariable, shared
from symgrad.core.variable import Constant, Variable, toposort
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
        self._held: list[SharedVariable] = []
        self._seen: list[object] = []

    def stand_in(self, x: Theirs) -> object:
        if not their.is_array(x):
            return their.stored(x)
        return self.inputs.setdefault(x, input_like(x))

    def hoisted(self, cost: Variable) -> Variable:
        """The cost, with a shared variable for each result of the data alone that it reads."""
        nodes, derived = toposort([cost]), {*self.inputs.values()}
        fixed = set[Variable]()
        for node in nodes:
            if all(isinstance(x, Constant) or x in fixed or x in derived for x in node.inputs):
                (fixed if derived.isdisjoint(node.inputs) else derived).update(node.outputs)
        needed = {cost: None}
        for node in reversed(nodes):
            wanted = [y for y in node.outputs if y in needed]
            if wanted and (wanted[0] not in derived or all(map(_is_free, wanted))):
                needed.update(dict.fromkeys(node.inputs))
        kept = [x for x in needed if x in derived and not _is_free(x)]
        self._work = Evaluator([*self.inputs.values()], prepared(kept)[0])
        pairs = zip(kept, self._results(), strict=True)
        self._held = [shared(value, borrow=True, shape=x.type.shape) for x, value in pairs]
        self._seen = self._values()
        return replaced([cost], dict(zip(kept, self._held, strict=True)))[0]

    def _values(self) -> list[object]:
        return [*map(their.stored, self.inputs)]

    def _results(self) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            return [np.array(x) for x in self._work([*map(np.asarray, self._values())])]

    @property
    def has_changed(self) -> bool:
        return not all(map(operator.is_, map(their.stored, self.inputs), self._seen))

    def refresh(self) -> None:
        for variable, value in zip(self._held, self._results(), strict=True):
            variable.set_value(value, borrow=True)
        self._seen = self._values()
