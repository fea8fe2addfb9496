"""Reading einsum's subscripts."""

from __future__ import annotations

import operator
import re
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

from symgrad.core.variable import Variable
from symgrad.ops.arguments import as_arrays

# A label is a letter, or for an axis under the ellipsis, its position from the ellipsis's end.
Labels = list[str | int]
_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def _as_text(sublist: Sequence[Any]) -> str:
    for item in sublist:
        if item is not Ellipsis and not 0 <= operator.index(item) < len(_LETTERS):
            raise ValueError(f"einsum: a subscript must be in 0..51, not {item}")
    return "".join("..." if item is Ellipsis else _LETTERS[item] for item in sublist)


def _labels(term: str, rank: int) -> Labels:
    if not re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term):
        raise ValueError(f"einsum: subscripts are letters and at most one ellipsis, not {term!r}")
    before, ellipsis, after = term.partition("...")
    hidden = rank - len(before + after)
    if hidden < 0 or (hidden and not ellipsis):
        raise ValueError(f"einsum: the subscripts {term!r} do not fit an array of {rank} axes")
    return [*before, *range(-hidden, 0), *after]


def parse(arguments: Sequence[Any]) -> tuple[list[Variable], list[Labels], Labels]:
    """The operands, the label of each of their axes, and those of the result."""
    if len(arguments) < 2:
        raise ValueError("einsum needs subscripts and at least one operand")
    if isinstance(arguments[0], str):
        text, arrays = arguments[0].replace(" ", ""), arguments[1:]
    else:
        text, arrays = ",".join(map(_as_text, arguments[1::2])), arguments[:-1:2]
        text += f"->{_as_text(arguments[-1])}" if len(arguments) % 2 else ""
    given, arrow, wanted = text.partition("->")
    operands, terms = as_arrays(*arrays), given.split(",")
    if len(terms) != len(operands):
        raise ValueError(f"einsum: {text!r} is for {len(terms)} operands, not {len(operands)}")
    inputs = [_labels(term, x.ndim) for term, x in zip(terms, operands, strict=True)]
    counts = Counter(label for labels in inputs for label in labels)
    hidden = sum(isinstance(label, int) for label in counts)
    if not arrow:
        wanted = "..." + "".join(letter for letter in _LETTERS if counts[letter] == 1)
    if hidden and "..." not in wanted:
        raise ValueError(f"einsum: the result of {text!r} needs an ellipsis, as its operands have")
    output = _labels(wanted, len(wanted.replace("...", "")) + hidden)
    if len(set(output)) < len(output) or not all(counts[label] for label in output):
        raise ValueError(
            f"einsum: each subscript of the result {wanted!r} must be an operand's, and occur once"
        )
    return operands, inputs, output
