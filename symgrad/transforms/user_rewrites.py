"""Users' rules, run by the same engine, with checks on what they return and on how long they go."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from symgrad.core.op import Op
from symgrad.core.types import TensorType
from symgrad.core.variable import Apply, Variable, are_same, toposort
from symgrad.ops.primitive import Primitive
from symgrad.pipeline import simplify
from symgrad.rewrites.engine import Rewriter, Rule, Rules
from symgrad.rewrites.facts import Facts

# Replacements of replacements may nest this deep, and one deeper for each node of the graph.
_DEEPEST = 1000
# The budget for rules that branch rather than nest: this many firings, and some for each node.
_MOST_FIRINGS, _FIRINGS_PER_NODE = 10_000, 50
# An op, a class of ops, or a public function, which stands for the op of its name.
Track: TypeAlias = Callable[..., object]


def _is_tracked(op: Op, track: Track) -> bool:
    if isinstance(track, type):
        return isinstance(op, track)
    track = track if isinstance(track, Op) else getattr(track, "op", track)
    if isinstance(track, Op):
        return op == track
    return isinstance(op, Primitive) and str(op) == getattr(track, "__name__", None)


def _fits(new: Variable, old: Variable) -> bool:
    if isinstance(new.type, TensorType) and isinstance(old.type, TensorType):
        return new.dtype == old.dtype and old.type.admits(new.type.shape)
    return new.type == old.type


class NodeRewriter:
    """A user's function, with the ops that it is tried on."""

    def __init__(self, function: Callable[..., object], tracks: Sequence[Track] | None) -> None:
        self.function, self.tracks = function, tracks
        self.__name__ = getattr(function, "__name__", repr(function))
        self.__doc__ = function.__doc__
        try:
            inspect.signature(function).bind(None)
        except TypeError:  # PyTensor's rules take the whole graph first.
            self.function = functools.partial(function, None)

    def __repr__(self) -> str:
        return f"<node_rewriter {self.__name__}>"

    def applies_to(self, op: Op) -> bool:
        return self.tracks is None or any(_is_tracked(op, track) for track in self.tracks)

    def __call__(self, node: Apply, facts: Facts | None = None) -> list[Variable] | None:
        result = self.function(node)
        if result is None or result is False:
            return None
        results: list[Any] = list(result) if isinstance(result, list | tuple) else [result]
        subject, line = f"the rewrite {self.__name__}", f"\n  at {node.source}"
        if not all(isinstance(item, Variable) for item in results):
            raise TypeError(
                f"{subject} must return None, a variable or a list of them, not {result!r:.80}"
            )
        if len(results) != len(node.outputs):
            raise ValueError(
                f"{subject} must give one variable for each of the {len(node.outputs)} outputs "
                f"of {node.op}, but gave {len(results)}{line}"
            )
        for old, new in zip(node.outputs, results, strict=True):
            if not _fits(new, old):
                raise TypeError(
                    f"{subject} changes the type of {node.op} from {old.type} to {new.type}{line}"
                )
        return None if are_same(results, node.outputs) else results


class _UserRules(Rules):
    def __init__(self, rewriters: Sequence[NodeRewriter]) -> None:
        super().__init__()
        self.rewriters = rewriters

    def for_op(self, op: Op) -> list[Rule]:
        return [rewriter for rewriter in self.rewriters if rewriter.applies_to(op)]


class _Budgeted(Rewriter):
    def __init__(self, rules: Rules, size: int) -> None:
        super().__init__(rules)
        self.deepest, self.budget = _DEEPEST + size, _MOST_FIRINGS + _FIRINGS_PER_NODE * size

    def accepts(self, rule: Rule, node: Apply, replacements: list[Variable]) -> bool:
        self.budget -= 1
        if self.budget < 0 or len(self.waiting) > self.deepest:
            latest = itertools.islice(reversed(self.waiting.values()), _DEEPEST // 10)
            names = sorted({rule.__name__, *(entry[2].__name__ for entry in latest)})
            subject = "the rewrite {} loops" if len(names) == 1 else "the rewrites {} loop"
            raise RuntimeError(
                f"{subject.format(' and '.join(names))}: after {self.fired.total()} steps, each "
                f"replacement is still rewritten again\n  at {node.source}"
            )
        return True


def node_rewriter(
    tracks: Track | Sequence[Track] | set[Track] | None,
) -> Callable[[Callable[..., object]], NodeRewriter]:
    """A decorator that makes a rule for `rewrite_graph` of `fn(node)`, or of `fn(fgraph, node)`.

    `tracks` lists ops, classes of ops or public functions, or is None for all. The function returns
    what replaces the node's outputs, or None or False to leave it. `fgraph` is always None.
    """
    if tracks is None:
        return lambda function: NodeRewriter(function, None)
    listed: list[Any] = list(tracks) if isinstance(tracks, list | tuple | set) else [tracks]
    for track in listed:
        if not callable(track) or (isinstance(track, type) and not issubclass(track, Op)):
            raise TypeError(f"tracks must be ops, their classes or functions, not {track!r}")
    return lambda function: NodeRewriter(function, listed)


def rewrite_graph(
    outputs: Any, rewriters: NodeRewriter | Sequence[NodeRewriter] | None = None
) -> Any:
    """A variable or a list, after one rewriter or a list of them has run until none applies.

    With no rewriters, it is `simplify`. The given graph is not changed.
    """
    is_list = isinstance(outputs, list | tuple)
    variables = list(outputs) if is_list else [outputs]
    if not all(isinstance(item, Variable) for item in variables):
        raise TypeError(f"outputs must be a variable or a list of them, not {outputs!r:.80}")
    if rewriters is None:
        return simplify(outputs)
    rules: list[Any] = list(rewriters) if isinstance(rewriters, list | tuple) else [rewriters]
    for rule in rules:
        if not isinstance(rule, NodeRewriter):
            raise TypeError(f"a rewriter is made by @node_rewriter(tracks), and {rule!r} is not")
    results = _Budgeted(_UserRules(rules), len(toposort(variables)))(variables)
    return results if is_list else results[0]
