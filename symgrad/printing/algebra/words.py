"""Translates the ops that stand for words."""

from __future__ import annotations

from symgrad.core.variable import Variable
from symgrad.ops.linalg.orthogonal import Eigh
from symgrad.printing.algebra import loops
from symgrad.printing.algebra.arrays import inputs_of
from symgrad.printing.algebra.matrices import note_cholesky
from symgrad.printing.algebra.monomials import Polynomial, product_is
from symgrad.printing.algebra.polynomials import whole
from symgrad.printing.algebra.translation import Translator, translates
from symgrad.printing.forms import Part, Subscript
from symgrad.printing.recurrences import Backward, Forward
from symgrad.printing.spoken import Spoken

_ONE_WORD = 10


@translates(Spoken)
def _spoken(at: Translator, op: Spoken, y: Variable) -> Polynomial:
    operands = inputs_of(y)[: op.count]
    if isinstance(op.detail, Forward | Backward):
        return loops.result(at, op.detail, operands, y)
    at.operands(operands)
    parts = tuple(map(at.part, operands))
    if op.name == "Lop":
        for part in (parts[place] for place in op.detail):
            if isinstance(part, Part) and not isinstance(part.form, Variable):
                part.hint = part.hint or "t"
    key = op.name if op.name == "Lop" else op.detail, parts
    form = op.form(*parts)
    if len(op.types) > 1:
        form = Subscript(at.notes.setdefault(key, Part(form)), [y.index])
    result = whole(atom := at.word((key, y.index), form, y))
    if op.name == "cholesky":
        note_cholesky(at, atom, operands[0])
    elif op.name == "one_hot":
        atom.normalised = (y.ndim - 1,)
    elif isinstance(op.detail, Eigh) and y.index:
        product_is(atom, -1, atom, -1, None)
        product_is(atom, -2, atom, -2, None)
    elif op.name == "prod_of_others":
        atom.definition, atom.part.width = at.operands(operands[-1:])[0], _ONE_WORD
    return result
