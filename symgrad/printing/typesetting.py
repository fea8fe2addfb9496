"""A graph as a formula in LaTeX."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable
from enum import IntEnum, auto
from typing import NamedTuple

from symgrad.core.traversal import graph_inputs
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.pipeline import readable
from symgrad.printing.forms import Attribute, Call, Form, Operator, Subscript, mentions
from symgrad.printing.notation import forms_and_uses
from symgrad.printing.subjects import Subject, outputs_of
from symgrad.printing.symbols import number, symbol, words

# Widths are in letters. A part gets a name if it is wide and used twice, or would not fit.
_WIDEST_REPEATED, _WIDEST, _TALLEST = 14, 64, 4
# A notebook takes seconds to typeset more.
_LONGEST_IN_NOTEBOOK = 20_000


class _Level(IntEnum):
    """How tightly a formula holds together, loosest first."""

    RELATION = auto()
    SUM = auto()
    NEGATIVE = auto()
    SIGMA = auto()  # A summation reaches as far right as the product goes.
    ELEMENTWISE = auto()
    MATRIX_PRODUCT = auto()
    PRODUCT = auto()
    FRACTION = auto()
    POWER = auto()
    ATOM = auto()


class _Math(NamedTuple):
    source: str
    width: int
    level: _Level = _Level.ATOM
    height: int = 1
    transpose: _Math | None = None  # Where it has a shorter form than the general one.
    opposite: _Math | None = None  # What follows a leading minus sign.


_RELATIONS = {
    "<": "<", ">": ">", "<=": r"\le", ">=": r"\ge", "eq": "=", "neq": r"\ne", "&": r"\land",
    "|": r"\lor", "^": r"\oplus", "<<": r"\ll", ">>": r"\gg", "%": r"\bmod",
}  # fmt: skip
_FENCES = {
    "abs": (r"\lvert ", r"\rvert "), "floor": (r"\lfloor ", r"\rfloor "),
    "ceil": (r"\lceil ", r"\rceil "),
}  # fmt: skip
_FUNCTIONS = {
    "gamma": r"\Gamma", "gammaln": r"\log\Gamma", "digamma": r"\psi", "ndtr": r"\Phi",
    "log_ndtr": r"\log\Phi", "log2": r"\log_{2}", "log10": r"\log_{10}", "maximum": r"\max",
    "minimum": r"\min",
}  # fmt: skip
_ONE = _Math("1", 1)


def _row(*parts: str | _Math, level: _Level = _Level.ATOM) -> _Math:
    """Side by side. A string is one sign."""
    items = [_Math(part, 1) if isinstance(part, str) else part for part in parts]
    source, width = "".join(item.source for item in items), sum(item.width for item in items)
    return _Math(source, width, level, max((item.height for item in items), default=1))


def _listed(items: Iterable[_Math], separator: str = ", ") -> _Math:
    parts: list[str | _Math] = [part for item in items for part in (separator, item)]
    return _row(*parts[1:])


def _fenced(inside: _Math, left: str = "(", right: str = ")") -> _Math:
    if inside.height > 1:
        left, right = rf"{{\left{left}", rf"\right{right}}}"
    return _row(left, inside, right)


def _held(item: _Math, level: _Level) -> _Math:
    return item if item.level >= level else _fenced(item)


def _raised(base: _Math, exponent: _Math) -> _Math:
    base = _held(base, _Level.ATOM)
    source = f"{base.source}^{{{exponent.source}}}"
    return _Math(source, base.width + exponent.width, _Level.POWER, base.height)


def _transposed(item: _Math) -> _Math:
    result = item.transpose or _raised(item, _Math(r"\top", 1))
    return result._replace(transpose=item._replace(transpose=None))


def _inverted(item: _Math) -> _Math:
    return _raised(item, _Math("-1", 1))


def _fraction(top: _Math, bottom: _Math) -> _Math:
    source = rf"\frac{{{top.source}}}{{{bottom.source}}}"
    width = max(top.width, bottom.width) + 1
    return _Math(source, width, _Level.FRACTION, top.height + bottom.height)


def _negated(item: _Math) -> _Math:
    item = _held(item, _Level.SIGMA)
    return _row("-", item, level=_Level.NEGATIVE)._replace(opposite=item)


def _product(left: _Math, right: _Math, level: _Level) -> _Math:
    """Only matrix products and products with a scalar are written without a sign."""
    if left.opposite:
        return _negated(_product(left.opposite, right, level))
    if level == _Level.ELEMENTWISE:
        left = left if left.level == level else _held(left, _Level.PRODUCT)
        return _row(left, r" \odot ", _held(right, _Level.PRODUCT), level=level)
    left = _held(left, _Level.MATRIX_PRODUCT)
    right = _held(right, _Level.SIGMA if level == _Level.PRODUCT else _Level.FRACTION)
    # 2 beside 3 would read as 23, and beside a fraction as a mixed number.
    is_numeric = right.source[0].isdigit() or right.source.startswith(r"\frac")
    sign = r" \cdot " if is_numeric else r" \, "
    return _row(left, sign, right, level=min(level, left.level, right.level))


def _matrix_product(left: _Math, right: _Math, *ranks: int) -> _Math:
    """Every vector is a column."""
    level = _Level.MATRIX_PRODUCT
    written = _product(_transposed(left) if ranks[0] == 1 else left, right, level)
    if ranks == (1, 2):
        return _product(_transposed(right), left, level)._replace(transpose=written)
    return written


def _rank(form: Form) -> int:
    if isinstance(form, Variable):
        return form.ndim
    return max((item.ndim for item in mentions(form) if isinstance(item, Variable)), default=0)


def _words(text: str) -> _Math:
    return _Math(words(text), len(text))


def _number(value: object) -> _Math:
    text = str(value)
    source = number(text.removeprefix("-"))
    level = _Level.PRODUCT if "^" in source else _Level.ATOM
    size = _Math(source, len(text), level)
    return _negated(size) if text.startswith("-") else size


def _symbol(name: str) -> _Math:
    source = symbol(name)
    return _Math(source, len(name) if source.startswith(r"\text") else min(len(name), 2))


class _Writer:
    """Writes a form, given the formula of everything that it mentions."""

    def __init__(self, known: dict[Variable | Apply, _Math]) -> None:
        self.known = known

    def write(self, form: Form) -> _Math:
        match form:
            case Variable() | Apply():
                return self.known[form]
            case Operator("-", [operand]):
                return _negated(self.write(operand))
            case Operator(_, [operand]):
                return _row(r"\lnot ", _held(self.write(operand), _Level.POWER), level=_Level.SIGMA)
            case Operator(sign, [left, right]) | Call("eq" | "neq" as sign, [left, right]):
                return self._binary(sign, left, right)
            case Call():
                return self._by_sign(form) or self._by_name(form)
            case Attribute(target, "T" | "mT" as name) if name == "mT" or _rank(target) < 3:
                return _transposed(self.write(target))
            case Attribute(target, name):
                return _row(_held(self.write(target), _Level.ATOM), ".", _words(name))
            case Subscript(target, key):
                return _row(_held(self.write(target), _Level.ATOM), self.write(list(key)))
            case slice(start=start, stop=stop, step=step):
                bounds = (start, stop) if step is None else (start, stop, step)
                return _listed((_row() if at is None else self.write(at) for at in bounds), "{:}")
            case tuple():
                return _fenced(_listed(map(self.write, form)))
            case list():
                return _fenced(_listed(map(self.write, form)), "[", "]")
            case str():
                return _words(form)
        return _Math(r"\ldots ", 2) if form is Ellipsis else _number(form)

    def _binary(self, sign: str, first: Form, second: Form) -> _Math:
        left, right = self.write(first), self.write(second)
        match sign:
            case "+" | "-":
                left, right = _held(left, _Level.SUM), _held(right, _Level.SIGMA)
                return _row(left, f" {sign} ", right, level=_Level.SUM)
            case "*":
                are_arrays = _rank(first) and _rank(second)
                return _product(left, right, _Level.ELEMENTWISE if are_arrays else _Level.PRODUCT)
            case "@":
                return _matrix_product(left, right, _rank(first), _rank(second))
            case "/":
                return _fraction(left, right)
            case "//":
                return _fenced(_fraction(left, right), *_FENCES["floor"])
            case "**":  # The ring tells it from a power of the matrix.
                return _raised(left, _row(r"\circ ", right) if _rank(first) > 1 else right)
        left, right = _held(left, _Level.SUM), _held(right, _Level.SUM)
        if sign == "%":
            left, right = _held(left, _Level.FRACTION), _held(right, _Level.FRACTION)
        return _row(left, f" {_RELATIONS[sign]} ", right, level=_Level.RELATION)

    def _by_sign(self, form: Call) -> _Math | None:
        """The functions that mathematics has a sign for."""
        if form.function == "solve" and not form.keywords:
            matrix, right = map(self.write, form.arguments)
            return _product(_inverted(matrix), right, _Level.MATRIX_PRODUCT)
        if len(form.arguments) != 1 or not isinstance(name := form.function, str):
            return None
        x = self.write(form.arguments[0])
        if name in ("sum", "prod") and set(form.keywords) <= {"axis"}:
            below = f"_{{{self._keywords(form)[0].source}}}" if form.keywords else ""
            sign = _Math(rf"\{name}{below} ", 3, height=2)
            return _row(sign, _held(x, _Level.SIGMA), level=_Level.SIGMA)
        match None if form.keywords else name:
            case "sqrt":
                return _Math(rf"\sqrt{{{x.source}}}", x.width + 2, _Level.POWER, x.height)
            case "square":
                return self._binary("**", form.arguments[0], 2)
            case "reciprocal":
                return _fraction(_ONE, x)
            case "inv":
                return _inverted(x)
            case "exp" if x.height == 1 and x.width < 10 and "^" not in x.source:
                return _raised(_Math(r"\mathrm{e}", 1), x)
            case "abs" | "floor" | "ceil":
                return _fenced(x, *_FENCES[name])
        return None

    def _keywords(self, form: Call) -> list[_Math]:
        return [_row(_words(key), "{=}", self.write(item)) for key, item in form.keywords.items()]

    def _by_name(self, form: Call) -> _Math:
        if not isinstance(name := form.function, str):
            function = self.write(name)
        else:
            function = _Math(_FUNCTIONS[name], 3) if name in _FUNCTIONS else _words(name)
        arguments = _listed([*map(self.write, form.arguments), *self._keywords(form)])
        return _row(function, _fenced(arguments))


def _inputs(outputs: list[Variable]) -> dict[Variable | Apply, _Math]:
    """Different inputs that would look alike are numbered from the second on."""
    known: dict[Variable | Apply, _Math] = {}
    seen: Counter[str] = Counter()
    for x in graph_inputs(outputs):
        if isinstance(x, Constant) and x.name is None and repr(x)[0] != "<":
            known[x] = _Writer({}).write(list(x.data) if x.ndim else x.data.flat[0])
            continue
        if x.name is None:
            item = _fenced(_words(repr(x)[1:-1]), r"\langle ", r"\rangle ")
        else:
            item = _symbol(x.name)
        seen[item.source] += 1
        count = seen[item.source]
        known[x] = item if count == 1 else _raised(item, _Math(f"({count})", 2))
    return known


def latex(obj: Subject) -> str:
    """A variable, a list or a compiled function as LaTeX for math mode, without dollar signs.

    Long subexpressions are given names, on lines of their own above. Several lines come as an
    `aligned` environment, from amsmath.
    """
    outputs = readable(outputs_of(obj))
    writer = _Writer(_inputs(outputs))
    forms, uses = forms_and_uses(outputs)
    taken, wanted = {item.source for item in writer.known.values()}, Counter[object](outputs)
    spare_names = (_symbol(f"t{count}") for count in itertools.count(1))
    lines = []
    for item, form in forms.items():
        formula = writer.write(form)
        is_large = formula.width > _WIDEST or formula.height > _TALLEST
        is_part = uses[item] > wanted[item]
        if (is_large and is_part) or (uses[item] > 1 and formula.width > _WIDEST_REPEATED):
            given = getattr(item, "name", None)
            name = _symbol(given) if given else next(spare_names)
            while name.source in taken:
                name = next(spare_names)
            taken.add(name.source)
            lines.append(f"{name.source} = {formula.source}")
            formula = name
        writer.known[item] = formula
    lines += [writer.known[output].source for output in outputs]
    if len(lines) < 2:
        return "".join(lines)
    body = " \\\\\n".join(f"& {{{line}}}" for line in lines)
    return f"\\begin{{aligned}}\n{body}\n\\end{{aligned}}"


def notebook_latex(variable: Variable) -> str | None:
    """None leaves the notebook to show the plain `repr`."""
    source = latex(variable)
    return rf"$\displaystyle {source}$" if len(source) <= _LONGEST_IN_NOTEBOOK else None
