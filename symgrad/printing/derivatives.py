"""Gives the derivatives and loops of a graph their forms, by the algebra."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from symgrad.core.traversal import graph_inputs
from symgrad.core.types import is_float
from symgrad.core.variable import Variable, toposort
from symgrad.ops import arithmetic, transcendental
from symgrad.ops.diagonals import Eye
from symgrad.ops.elementwise import applied
from symgrad.ops.views import DimShuffle, Length
from symgrad.pipeline import STABLE
from symgrad.printing.algebra import loops, words  # noqa: F401  `words` brings in all the handlers.
from symgrad.printing.algebra.translation import Translator
from symgrad.printing.forms import Form
from symgrad.printing.spoken import Spoken
from symgrad.printing.textbook import Textbook
from symgrad.rewrites.engine import Rewriter

# If one of these gives a symmetric matrix from a matrix and scalars, then that matrix is symmetric.
_ONE_TO_ONE = (
    *(arithmetic.add, arithmetic.subtract, arithmetic.multiply, arithmetic.divide),
    *(arithmetic.negative, arithmetic.identity, transcendental.exp),
)


class Derivatives:
    def __init__(self, outputs: Sequence[Variable]) -> None:
        self.textbook = textbook = Textbook()
        copies = textbook(outputs)
        named = [x for x in textbook.named if x not in textbook.derived or x not in {*outputs}]
        stable, forms = Rewriter(STABLE), []
        for original in named:  # A gradient has sigmoid(x) where the user has 1 / (1 + exp(-x)).
            forms.append(stable([copy := textbook.copies[original]])[0])
            stable.final[copy] = copy
        every = [*copies, *forms, *map(textbook.copies.__getitem__, named)]
        self.translator = translator = Translator([*graph_inputs(every)])
        for variable in (*translator.inputs, *every, *textbook.copies.values()):
            translator.lengths.shape(variable)
        translator.symmetric, translator.words = {*_symmetric(every)}, textbook.words
        loops.note_uses(translator, every)
        nodes = (node for node in toposort(every) if not isinstance(node.op, Length))
        translator.uses.update(x for node in nodes for x in {*node.inputs} if _is_real(x))
        for original, form in zip(named, forms, strict=True):
            translator.name(form, original, is_as_written=original not in textbook.derived)
            translator.values[textbook.copies[original]] = translator.values[form]

    def form(self, variable: Variable) -> Form:
        return self.translator.result(self.textbook([variable])[0])


def _is_real(x: Variable) -> bool:
    return x.owner is not None and is_float(x.dtype)


def _symmetric(outputs: Sequence[Variable]) -> Iterator[Variable]:
    """The matrices that were computed to be factorised as symmetric, and what they come from.

    An input that is passed straight to the factorisation may hold anything in its other triangle.
    """
    for node in toposort(outputs):
        if isinstance(node.op, Spoken) and node.op.name in ("cholesky", "eigh", "eigvalsh"):
            matrix = node.inputs[0]
            while view := applied(matrix, DimShuffle):
                matrix = view.inputs[0]
            if matrix.owner and matrix.ndim == 2:
                yield matrix
            while (step := matrix.owner) and step.op in _ONE_TO_ONE and matrix.ndim == 2:
                sources = [x for x in step.inputs if x.ndim and not _is_diagonal(x)]
                if len(sources) != 1 or (
                    _has_diagonal(step.inputs) and step.op not in _ONE_TO_ONE[:2]
                ):
                    break
                yield (matrix := sources[0])


def _has_diagonal(matrices: Sequence[Variable]) -> bool:
    return any(map(_is_diagonal, matrices))


def _is_diagonal(x: Variable) -> bool:
    scaling = applied(x, arithmetic.multiply)
    return any(applied(item, Eye) for item in (scaling.inputs if scaling else [x]))
