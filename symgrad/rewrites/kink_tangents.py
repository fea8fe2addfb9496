"""Forward sweeps from the kinks that are at 0, which tell how fast a cotangent grows with them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Literal, TypeAlias

import numpy as np

from symgrad.core.nulls import gradient_dtype
from symgrad.core.types import is_differentiable
from symgrad.core.variable import Apply, Variable, toposort
from symgrad.ops.arithmetic import absolute, equal, hypot, magnitude, where
from symgrad.ops.elementwise import cast
from symgrad.ops.gradient_control import DisconnectedGrad
from symgrad.ops.primitive import Primitive
from symgrad.ops.ranges import Arange
from symgrad.ops.transcendental import sin
from symgrad.ops.views import Reshape, filled_like, lengths
from symgrad.rewrites.facts import Facts

Tangents: TypeAlias = Mapping[Variable, Variable]
# The tangents of a node's outputs, from those of its inputs. One that is absent is 0.
Pushforward: TypeAlias = Callable[[Apply, Tangents, Facts], Tangents]
SweepKind: TypeAlias = Literal["even", "uneven", "total"]


def _inner_nodes(node: Apply) -> list[Apply]:
    graph = node.op.inner_graph if isinstance(node.op, Primitive) else None
    nodes = toposort(graph.outputs) if graph else []
    return [*nodes, *(inner for outer in nodes for inner in _inner_nodes(outer))]


def is_kink(node: Apply) -> bool:
    return node.op is absolute or node.op is hypot or node.op is magnitude


def _hides_kink(node: Apply) -> bool:
    """Whether it is a loop with a kink in its body, and is not the derivative of such a loop."""
    inner = _inner_nodes(node)
    return any(map(is_kink, inner)) and not any(item.source.in_gradient for item in inner)


class KinkFacts(Facts):
    """Knows the tangents that variables have as the kinks leave 0.

    All rules share three sweeps. In the even one, every item of every kink leaves at rate 1. In the
    uneven one, each has a rate of its own. In the total one, the items of `wrt` move as well.
    `final` is the rewriter's map to normal forms.
    """

    def __init__(
        self, pushforward: Pushforward, final: dict[Variable, Variable], wrt: Collection[Variable]
    ) -> None:
        super().__init__()
        self.pushforward, self.final, self.wrt = pushforward, final, wrt
        self._plain = Facts()  # One for all the sweeps, or each would learn every shape again.
        self._follows: dict[Variable, bool] = {}
        self._phases: dict[Hashable, int] = {}
        self._tangents: dict[SweepKind, dict[Variable, Variable | None]] = defaultdict(dict)

    def follows_kink(self, x: Variable) -> bool:
        for node in toposort([x], self._follows):
            follows = is_kink(node) or any(map(self._follows.get, node.inputs))
            follows = follows and not isinstance(node.op, DisconnectedGrad)
            self._follows.update(dict.fromkeys(node.outputs, follows or _hides_kink(node)))
        return self._follows.get(x, False)

    def finished(self, x: Variable) -> Variable:
        """x, hidden from the rules. A tangent holds the very terms that they would expand again."""
        return self.final.setdefault(x, x)

    def rates(self, x: Variable) -> Variable:
        """An arbitrary number between 1 and 3 for each item, which is the same for equal nodes."""
        key = (x.owner.op, x.index, *x.owner.inputs) if x.owner else x
        phase, shape = self._phases.setdefault(key, len(self._phases)), lengths(x)
        index = Reshape()(Arange()(0, math.prod(shape), 1), *shape) if shape else 0
        return cast(2 + sin(cast(index, "float64") + phase * math.e), gradient_dtype(x))

    def tangent(self, x: Variable, sweep: SweepKind) -> Variable | None:
        known = self._tangents[sweep]
        if sweep == "total":
            sources = [self.final[item] for item in self.wrt if item in self.final]
            known.update({item: self.rates(item) for item in sources if item not in known})
        for node in toposort([x], known) if sweep == "total" or self.follows_kink(x) else ():
            given = {item: t for item in node.inputs if (t := known.get(item)) is not None}
            found = self.pushforward(node, given, self._plain) if given else {}
            is_source = is_kink(node) or _hides_kink(node)
            for y in node.outputs:
                known[y] = found.get(y)
                if is_source and is_differentiable(y.dtype):
                    rate = filled_like(1, y) if sweep == "even" else self.rates(y)
                    # Any result of a loop may move with the kinks inside it.
                    moves = equal(y, 0) if is_kink(node) else np.True_
                    known[y] = where(moves, rate, found.get(y, 0))
        return known.get(x)

    def slope(self, g: Variable, r: Variable) -> Variable | None:
        """How fast each item of g grows with that item of the kink r.

        If it also grows with another item or another kink, the limit of g / r depends on the ratio
        of the two, which is not known. Then the sweeps disagree, and the slope is NaN.
        """
        even, uneven = self.tangent(g, "even"), self.tangent(g, "uneven")
        if even is None or uneven is None:
            return None
        tolerance = float(np.finfo(g.dtype).eps) ** 0.5
        return where(abs(uneven / self.rates(r) - even) > tolerance * abs(even), math.nan, even)
