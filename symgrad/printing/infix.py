"""A graph as the Python expression that one would write for it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from symgrad.core.variable import Apply, Variable
from symgrad.printing.forms import (
    After,
    Attribute,
    Call,
    Form,
    Loop,
    Operator,
    Part,
    Subscript,
    Word,
    rank,
)
from symgrad.printing.listing import Listing
from symgrad.printing.subjects import Subject, input_names, one_line, outputs_of

# Python's precedences, loosest first.
_LEVELS = ("< <= > >=", "|", "^", "&", "<< >>", "+ -", "* / // % @", "unary", "**", "atom")
_PRECEDENCE = {symbol: level for level, row in enumerate(_LEVELS) for symbol in row.split()}
_COMPARISON, _UNARY, _ATOM = _PRECEDENCE["<"], _PRECEDENCE["unary"], _PRECEDENCE["atom"]
_PRODUCT = _PRECEDENCE["*"]
_LEAST_SAVING = 14  # In letters, for a part to get a name.


class _Text(NamedTuple):
    """Nested pieces, joined only at the end: a string for each node would take quadratic space."""

    pieces: Sequence[str | _Text]
    width: int
    precedence: int
    product: str = ""  # Its last operator, if that is "@", or "*" between arrays.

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


class _Python(Listing[_Text]):
    def inputs(self, variables: Sequence[Variable]) -> None:
        names = input_names(variables)
        self.texts.update((variable, _word(name)) for variable, name in names.items())
        self.taken.update(names.values())

    def word(self, name: str) -> _Text:
        return _word(name)

    def is_worth_naming(self, text: _Text, uses: int, is_part: bool) -> bool:
        return (uses - 1) * text.width - 2 * uses - 6 >= _LEAST_SAVING and text.width > 14

    def assignment(self, target: _Text, sign: str, value: _Text) -> str:
        return f"{target!s} {sign} {value!s}"

    def loop_lines(self, loop: Loop, inside: list[str]) -> list[str]:
        steps = Call("range", [loop.count])
        steps = Call("reversed", [steps]) if loop.is_backward else steps
        before, body = (
            [self.assigned(*x) for x in y] for y in ([*loop.made, *loop.starts], loop.body)
        )
        head = f"for {self.write(loop.counter)!s} in {self.write(steps)!s}:"
        return [*before, head, *(f"    {line}" for line in inside + body or ["pass"])]

    def write(self, form: Form, precedence: int = 0) -> _Text:
        text = self._bare(form)
        return text if text.precedence >= precedence else _text("(", text, ")")

    def _bare(self, form: Form) -> _Text:
        match form:
            case Variable() | Apply() | Part():
                return self.texts[form]
            case After(_, result):
                return self.write(result)
            case Word(name):
                return _word(name)
            case Operator(symbol, [operand], True) if self.write(operand).precedence == _PRODUCT:
                text = _text(symbol, self.write(operand), precedence=_PRODUCT)
                return text._replace(product=self.write(operand).product)
            case Operator(symbol, [operand]):
                return _text(symbol, self.write(operand, _UNARY), precedence=_UNARY)
            case Operator(symbol, [left, right]):
                return self._binary(symbol, left, right, form.scales)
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

    def _binary(self, symbol: str, left: Form, right: Form, scales: bool) -> _Text:
        level = _PRECEDENCE[symbol]
        # Brackets on the right stay even for + and *, which do not associate in floating point.
        needed = level + (level == _COMPARISON), level + (not scales)
        needed = (_ATOM, _UNARY) if symbol == "**" else needed
        first, second = map(self.write, (left, right), needed)
        if {first.product, symbol} == {"*", "@"}:  # Few readers know that these bind alike.
            first = _text("(", first, ")")
        text = _text(first, f" {symbol} ", second, precedence=level)
        if symbol == "@" or (symbol in "*/" and rank(left) and rank(right)):
            return text._replace(product="@" if symbol == "@" else "*")
        return text._replace(product=second.product) if scales else text

    def _call(self, form: Call) -> _Text:
        callee = form.function
        function = one_line(callee) if isinstance(callee, str) else self.write(callee)
        keywords = (_text(f"{name}=", self.write(item)) for name, item in form.keywords.items())
        return _text(function, "(", _joined([*map(self.write, form.arguments), *keywords]), ")")


def pprint(obj: Subject) -> str:
    """A variable as an infix expression; or a list or compiled function, one output a line.

    A variable that has a name is defined on a line of its own above, and so is a long subexpression
    that is used twice. A derivative is simplified for ordinary inputs.
    """
    lines, results = _Python().lines(outputs_of(obj))
    return "\n".join([*lines, *map(str, results)])
