"""A graph as the Python expression that one would write for it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from symgrad.core.variable import Apply, Variable
from symgrad.pipeline import readable
from symgrad.printing.forms import Attribute, Call, Form, Operator, Subscript
from symgrad.printing.notation import forms_and_uses
from symgrad.printing.subjects import Subject, input_names, one_line, outputs_of

# Python's precedences, loosest first.
_LEVELS = ("< <= > >=", "|", "^", "&", "<< >>", "+ -", "* / // % @", "unary", "**", "atom")
_PRECEDENCE = {symbol: level for level, row in enumerate(_LEVELS) for symbol in row.split()}
_COMPARISON, _UNARY, _ATOM = _PRECEDENCE["<"], _PRECEDENCE["unary"], _PRECEDENCE["atom"]
# A longer subexpression gets a name if it is used twice.
_LONGEST_REPEATED = 32


class _Text(NamedTuple):
    """Nested pieces, joined only at the end: a string for each node would take quadratic space."""

    pieces: Sequence[str | _Text]
    width: int
    precedence: int

    def __str__(self) -> str:
        strings: list[str] = []
        stack: list[str | _Text] = [self]
        while stack:
            if isinstance(piece := stack.pop(), str):
                strings.append(piece)
            else:
                stack.extend(reversed(piece.pieces))
        return "".join(strings)


def _text(*pieces: str | _Text, precedence: int = _ATOM) -> _Text:
    width = sum(len(piece) if isinstance(piece, str) else piece.width for piece in pieces)
    return _Text(list(pieces), width, precedence)


def _word(word: str) -> _Text:
    return _text(word, precedence=_UNARY if word.startswith("-") else _ATOM)


def _joined(texts: Iterable[_Text], separator: str = ", ") -> _Text:
    pieces: list[str | _Text] = [piece for text in texts for piece in (separator, text)]
    return _text(*pieces[1:])


class _Writer:
    """Writes a form, given the text of everything that it mentions."""

    def __init__(self, texts: dict[Variable | Apply, _Text]) -> None:
        self.texts = texts

    def write(self, form: Form, precedence: int = 0) -> _Text:
        text = self._bare(form)
        return text if text.precedence >= precedence else _text("(", text, ")")

    def _bare(self, form: Form) -> _Text:
        match form:
            case Variable() | Apply():
                return self.texts[form]
            case Operator(symbol, [operand]):
                return _text(symbol, self.write(operand, _UNARY), precedence=_UNARY)
            case Operator(symbol, [left, right]):
                return self._binary(symbol, left, right)
            case Call():
                return self._call(form)
            case Attribute(target, name):
                return _text(self.write(target, _ATOM), f".{name}")
            case Subscript(target, key):
                return _text(self.write(target, _ATOM), "[", _joined(map(self.write, key)), "]")
            case slice(start=start, stop=stop, step=step):
                bounds = (start, stop) if step is None else (start, stop, step)
                return _joined((_text() if at is None else self.write(at) for at in bounds), ":")
            case tuple():
                return _text("(", _joined(map(self.write, form)), ",)" if len(form) == 1 else ")")
            case list():
                return _text("[", _joined(map(self.write, form)), "]")
            case str():
                return _word(f'"{form}"')
        return _word("..." if form is Ellipsis else str(form))

    def _binary(self, symbol: str, left: Form, right: Form) -> _Text:
        level = _PRECEDENCE[symbol]
        # Brackets on the right stay even for + and *, which do not associate in floating point.
        needed = (_ATOM, _UNARY) if symbol == "**" else (level + (level == _COMPARISON), level + 1)
        first, second = map(self.write, (left, right), needed)
        return _text(first, f" {symbol} ", second, precedence=level)

    def _call(self, form: Call) -> _Text:
        callee = form.function
        function = one_line(callee) if isinstance(callee, str) else self.write(callee)
        keywords = (_text(f"{name}=", self.write(item)) for name, item in form.keywords.items())
        return _text(function, "(", _joined([*map(self.write, form.arguments), *keywords]), ")")


def pprint(obj: Subject) -> str:
    """A variable as an infix expression; or a list or compiled function, one output a line.

    A long subexpression that is used twice is given a name, on a line of its own above.
    """
    outputs = readable(outputs_of(obj))
    names = input_names(outputs)
    writer = _Writer({variable: _word(name) for variable, name in names.items()})
    forms, uses = forms_and_uses(outputs)
    taken, lines = set(names.values()), []
    spare_names = (f"t{number}" for number in itertools.count(1))
    for item, form in forms.items():
        text = writer.write(form)
        if uses[item] > 1 and text.width > _LONGEST_REPEATED:
            name = getattr(item, "name", None) or ""
            while name in taken or not name.isidentifier():
                name = next(spare_names)
            taken.add(name)
            lines.append(f"{name} = {text!s}")
            text = _word(name)
        writer.texts[item] = text
    return "\n".join([*lines, *(str(writer.texts[output]) for output in outputs)])
