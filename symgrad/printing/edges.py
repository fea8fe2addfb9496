"""What each op's gradient rule says about its operands."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from symgrad.autodiff.masks import Masks
from symgrad.autodiff.overrides import Overrides
from symgrad.autodiff.reverse import reverse_rule
from symgrad.autodiff.rules import connections
from symgrad.autodiff.terms import Missing, as_term
from symgrad.core.laziness import is_lazy
from symgrad.core.nulls import gradient_dtype
from symgrad.core.primitive import Primitive
from symgrad.core.types import TensorType, is_float
from symgrad.core.variable import Apply


def _ask(node: Apply) -> list[str]:
    places = [place for place, row in enumerate(connections(node)) if any(row)]
    answers = ["defined" if at in places else "disconnected" for at in range(len(node.inputs))]
    if not places or is_lazy(node):
        return answers
    seeds = [TensorType(gradient_dtype(y), y.type.shape)() for y in node.outputs]
    terms = reverse_rule(node.op, node, seeds, places, Masks(), Overrides())
    for place in places:
        if (term := as_term(terms[place])) is None:
            answers[place] = "disconnected"
        elif isinstance(term, Missing) and term.is_undefined:
            answers[place] = "undefined"
        # An integer result is a step function, whose zero gradient needs no rule.
        elif isinstance(term, Missing) and any(is_float(y.dtype) for y in node.outputs):
            answers[place] = "not implemented"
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
