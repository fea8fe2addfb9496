"""What each op's gradient rule says about its operands."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from symgrad.autodiff.masks import Masks
from symgrad.autodiff.overrides import Overrides
from symgrad.autodiff.reverse import reverse_rule
from symgrad.autodiff.terms import Missing, as_term
from symgrad.core.laziness import is_lazy
from symgrad.core.nulls import gradient_dtype
from symgrad.core.traversal import connections
from symgrad.core.types import TensorType, is_differentiable
from symgrad.core.variable import Apply
from symgrad.ops.primitive import Primitive


def _ask(node: Apply) -> list[str]:
    indices = [index for index, row in enumerate(connections(node)) if any(row)]
    answers = ["defined" if at in indices else "disconnected" for at in range(len(node.inputs))]
    if not indices or is_lazy(node):
        return answers
    seeds = [TensorType(gradient_dtype(y), y.type.shape)() for y in node.outputs]
    terms = reverse_rule(node, seeds, indices, Masks(), Overrides())
    for index in indices:
        if (term := as_term(terms[index])) is None:
            answers[index] = "disconnected"
        elif isinstance(term, Missing) and term.is_undefined:
            answers[index] = "undefined"
        # An integer result is a step function, whose zero gradient needs no rule.
        elif isinstance(term, Missing) and any(is_differentiable(y.dtype) for y in node.outputs):
            answers[index] = "not implemented"
    return answers


def with_verdicts(nodes: Sequence[Apply]) -> Iterator[tuple[Apply, list[str]]]:
    """Each node, with a word for the gradient of each operand. A rule that raises is "unknown"."""
    known: dict[Hashable, list[str]] = {}
    for node in nodes:
        # Asking builds a graph, and a built-in op answers alike for operands of the same types.
        key = (node.op, *(x.type for x in node.inputs)) if isinstance(node.op, Primitive) else node
        if (answers := known.get(key)) is None:
            try:
                answers = _ask(node)
            except Exception:  # A broken rule is one reason to look at a graph.
                answers = ["unknown"] * len(node.inputs)
            known[key] = answers
        yield node, answers
