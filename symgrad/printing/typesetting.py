"""A graph as a formula in LaTeX."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence

from symgrad.core.variable import Apply, Constant, Variable
from symgrad.printing.boxes import (
    ONE,
    Level,
    Math,
    fenced,
    fraction,
    held,
    inverted,
    listed,
    matrix_product,
    negated,
    product,
    raised,
    row,
    transposed,
)
from symgrad.printing.forms import (
    After,
    Attribute,
    Call,
    Form,
    Loop,
    Operator,
    Part,
    Subscript,
    Symbol,
    Word,
    mentions,
    rank,
)
from symgrad.printing.listing import Listing
from symgrad.printing.subjects import Subject, outputs_of
from symgrad.printing.symbols import number, symbol, words

# Widths are in letters. A part gets a name if it is wide and used twice, or would not fit.
_WIDEST_REPEATED, _WIDEST, _TALLEST = 14, 64, 4
# A notebook takes seconds to typeset more.
_LONGEST_IN_NOTEBOOK = 20_000


_RELATIONS = {
    "<": "<", ">": ">", "<=": r"\le", ">=": r"\ge", "eq": "=", "neq": r"\ne", "&": r"\land",
    "|": r"\lor", "^": r"\oplus", "<<": r"\ll", ">>": r"\gg", "%": r"\bmod",
}  # fmt: skip
_FENCES = {
    "abs": (r"\lvert ", r"\rvert "), "floor": (r"\lfloor ", r"\rfloor "),
    "ceil": (r"\lceil ", r"\rceil "), "norm": (r"\lVert ", r"\rVert "),
}  # fmt: skip
_BUILT_IN = "exp log sin cos tan sinh cosh tanh arcsin arccos arctan".split()
_FUNCTIONS = {
    "gamma": r"\Gamma", "gammaln": r"\log\Gamma", "digamma": r"\psi", "ndtr": r"\Phi",
    "log_ndtr": r"\log\Phi", "log2": r"\log_{2}", "log10": r"\log_{10}", "maximum": r"\max",
    "minimum": r"\min", "max": r"\max", "min": r"\min", "det": r"\det", "sigmoid": r"\sigma",
    "trace": r"\operatorname{tr}", "var": r"\operatorname{Var}", "sign": r"\operatorname{sgn}",
    **{name: rf"\{name}" for name in _BUILT_IN},
}  # fmt: skip


_LENGTHS = "nmpqrdl"


def _column(form: Form) -> Form:
    """v, if the form is v[:, None]."""
    form = form.form if isinstance(form, Part) and not form.name else form
    match form:
        case Subscript(vector, [slice(start=None, stop=None, step=None), None]) if (
            rank(vector) == 1
        ):
            return vector
    return None


def _is_counter(item: object) -> bool:
    return isinstance(item, Part) and isinstance(item.form, Symbol) and item.form.depth > 0


def _words(text: str) -> Math:
    return Math(words(text), len(text))


def _number(value: object) -> Math:
    text = str(value)
    source = number(text.removeprefix("-"))
    level = Level.PRODUCT if "^" in source else Level.ATOM
    size = Math(source, len(text), level)
    return negated(size) if text.startswith("-") else size


def _symbol(name: str) -> Math:
    source = symbol(name)
    return Math(source, len(name) if source.startswith(r"\text") else min(len(name), 2))


class _Latex(Listing[Math]):
    """`lengths` has the letter that stands for each axis of each array."""

    def __init__(self) -> None:
        super().__init__()
        self.lengths: dict[tuple[str, object], Math] = {}

    def inputs(self, variables: Sequence[Variable]) -> None:
        """Different inputs that would look alike are numbered from the second on."""
        seen: Counter[str] = Counter()
        for x in variables:
            if isinstance(x, Constant) and x.name is None and repr(x)[0] != "<":
                self.texts[x] = self.write(list(x.data) if x.ndim else x.data.flat[0])
                continue
            unnamed = fenced(_words(repr(x)[1:-1]), r"\langle ", r"\rangle ")
            item = unnamed if x.name is None else _symbol(x.name)
            seen[item.source] += 1
            count = seen[item.source]
            self.texts[x] = item if count == 1 else raised(item, Math(f"({count})", 2))
        self.taken.update(seen)

    def word(self, name: str) -> Math:
        is_slope = len(name) == 2 and name[0] == "d"
        return (
            Math(rf"\bar{{{symbol(name[1])}}}", 1)
            if is_slope and name[1].isalpha()
            else _symbol(name)
        )

    def spelling(self, name: str) -> str:
        return self.word(name).source

    def is_worth_naming(self, text: Math, uses: int, is_part: bool) -> bool:
        is_large = text.width > _WIDEST or text.height > _TALLEST
        return (is_large and is_part) or (uses > 1 and text.width > _WIDEST_REPEATED)

    def assignment(self, target: Math, sign: str, value: Math) -> str:
        sign = r"\mathrel{+}=" if sign == "+=" else sign
        return f"{target.source} {sign} {value.source}"

    def loop_lines(self, loop: Loop, inside: list[str]) -> list[str]:
        """The arrays start as zeros, which goes without saying."""
        last, counter = self.write(Operator("-", [loop.count, 1])), self.write(loop.counter)
        steps = rf"{last.source}, \ldots, 0" if loop.is_backward else rf"0, \ldots, {last.source}"
        head = rf"\text{{for }} {counter.source} = {steps}\text{{:}}"
        starts, body = ([self.assigned(*x) for x in y] for y in (loop.starts, loop.body))
        return [*starts, head, *(rf"\quad {line}" for line in inside + body)]

    def _length(self, array: Form, axis: object) -> Math:
        if (key := (self.write(array).source, axis)) not in self.lengths:
            self.lengths[key] = self.fresh(
                itertools.chain(_LENGTHS, (f"n{k}" for k in itertools.count(1)))
            )
        return self.lengths[key]

    def _item(self, target: Form, key: Sequence[Form]) -> Math:
        """A step of a loop is a subscript."""
        base = held(self.write(target), Level.ATOM)
        if (vector := _column(Subscript(target, key))) is not None:
            return product(
                self.write(vector), transposed(Math(r"\mathbf{1}", 1)), Level.MATRIX_PRODUCT
            )
        while isinstance(target, Part) and isinstance(target.form, After):
            target = target.form.form
        is_state = isinstance(target, Part) and isinstance(target.form, Symbol)
        if (
            len(key) == 1
            and not isinstance(key[0], slice)
            and (is_state or any(map(_is_counter, mentions(key))))
        ):
            index = (
                _words("last") if isinstance(key[0], int) and key[0] == -1 else self.write(key[0])
            )
            return Math(f"{{{base.source}}}_{{{index.source}}}", base.width + 1)
        return row(base, self.write(list(key)))

    def write(self, form: Form) -> Math:
        match form:
            case Variable() | Apply() | Part():
                return self.texts[form]
            case After(_, result):
                return self.write(result)
            case Word(name):
                return _symbol(name)
            case Subscript(Attribute(array, "shape"), [axis]):
                return self._length(array, axis)
            case Operator("-", [operand]):
                return negated(self.write(operand))
            case Operator(_, [operand]):
                return row(r"\lnot ", held(self.write(operand), Level.POWER), level=Level.SIGMA)
            case Operator(sign, [left, right]) | Call("eq" | "neq" as sign, [left, right]):
                return self._binary(sign, left, right)
            case Call():
                return self._by_sign(form) or self._by_name(form)
            case Attribute(target, "T" | "mT" as name) if name == "mT" or rank(target) < 3:
                return transposed(self.write(target))
            case Attribute(target, name):
                return row(held(self.write(target), Level.ATOM), ".", _words(name))
            case Subscript(target, key):
                return self._item(target, key)
            case slice(start=start, stop=stop, step=step):
                bounds = (start, stop) if step is None else (start, stop, step)
                return listed((row() if at is None else self.write(at) for at in bounds), "{:}")
            case tuple():
                return fenced(listed(map(self.write, form)))
            case list():
                return fenced(listed(map(self.write, form)), "[", "]")
            case str():
                return _words(form)
        return Math(r"\ldots ", 2) if form is Ellipsis else _number(form)

    def _binary(self, sign: str, first: Form, second: Form) -> Math:
        left, right = self.write(first), self.write(second)
        match sign:
            case "+" | "-":
                left, right = held(left, Level.SUM), held(right, Level.SIGMA)
                return row(left, f" {sign} ", right, level=Level.SUM)
            case "*" if (vector := _column(first)) is not None and rank(second) == 2:
                return product(self.write(Call("diag", [vector])), right, Level.MATRIX_PRODUCT)
            case "*":
                are_arrays = rank(first) and rank(second)
                if left.level == Level.MATRIX_PRODUCT and not rank(first):
                    left = fenced(left)  # Or a dot product would run on into the next factor.
                return product(left, right, Level.ELEMENTWISE if are_arrays else Level.PRODUCT)
            case "@":
                return matrix_product(left, right, rank(first), rank(second))
            case "/":
                return fraction(left, right)
            case "//":
                return fenced(fraction(left, right), *_FENCES["floor"])
            case "**":  # The ring tells it from a power of the matrix.
                return raised(left, row(r"\circ ", right) if rank(first) > 1 else right)
        left, right = held(left, Level.SUM), held(right, Level.SUM)
        if sign == "%":
            left, right = held(left, Level.FRACTION), held(right, Level.FRACTION)
        return row(left, f" {_RELATIONS[sign]} ", right, level=Level.RELATION)

    def _by_sign(self, form: Call) -> Math | None:
        """The functions that mathematics has a sign for."""
        match form:
            case Call("solve", [matrix, right]):
                return product(
                    inverted(self.write(matrix)), self.write(right), Level.MATRIX_PRODUCT
                )
            case Call("cho_solve", [(factor, True), right]):
                inverse = inverted(self.write(Operator("@", [factor, Attribute(factor, "T")])))
                return product(inverse, self.write(right), Level.MATRIX_PRODUCT)
            case Call("outer", [left, right]):
                return product(
                    self.write(left), transposed(self.write(right)), Level.MATRIX_PRODUCT
                )
            case Call("eye", [_]) if not form.keywords:
                return Math("I", 1)
            case Call("ones" | "zeros" as fill, _):
                return Math(rf"\mathbf{{{int(fill == 'ones')}}}", 1)
            case Call("polygamma", [order, x]):
                return row(Math(rf"\psi_{{{self.write(order).source}}}", 2), fenced(self.write(x)))
            case Call("mean", [x]) if not form.keywords and self.write(x).height == 1:
                return self.write(x)._replace(
                    source=rf"\overline{{{self.write(x).source}}}",
                    level=Level.ATOM,
                    opposite=None,
                    transpose=None,
                )
        if len(form.arguments) != 1 or not isinstance(name := form.function, str):
            return None
        x = self.write(form.arguments[0])
        if name in ("sum", "prod") and set(form.keywords) <= {"axis"}:
            below = f"_{{{self._keywords(form)[0].source}}}" if form.keywords else ""
            sign = Math(rf"\{name}{below} ", 3, height=2)
            return row(sign, held(x, Level.SIGMA), level=Level.SIGMA)
        match None if form.keywords else name:
            case "sqrt":
                return Math(rf"\sqrt{{{x.source}}}", x.width + 2, Level.POWER, x.height)
            case "square":
                return self._binary("**", form.arguments[0], 2)
            case "reciprocal":
                return fraction(ONE, x)
            case "inv":
                return inverted(x)
            case "exp" if x.height == 1 and x.width < 10 and "^" not in x.source:
                return raised(Math(r"\mathrm{e}", 1), x)
            case "abs" | "floor" | "ceil" | "norm":
                return fenced(x, *_FENCES[name])
        return None

    def _keywords(self, form: Call) -> list[Math]:
        return [row(_words(key), "{=}", self.write(item)) for key, item in form.keywords.items()]

    def _by_name(self, form: Call) -> Math:
        if not isinstance(name := form.function, str):
            function = self.write(name)
        else:
            function = Math(_FUNCTIONS[name], 3) if name in _FUNCTIONS else _words(name)
        arguments = listed([*map(self.write, form.arguments), *self._keywords(form)])
        return row(function, fenced(arguments))


def latex(obj: Subject) -> str:
    """A variable, a list or a compiled function as LaTeX for math mode, without dollar signs.

    Long subexpressions are given names, on lines of their own above. Several lines come as an
    `aligned` environment, from amsmath.
    """
    writer = _Latex()
    lines, results = writer.lines(outputs_of(obj))
    lines += [result.source for result in results]
    if len(writer.lengths) > 1:  # One length needs no key.
        key = (
            rf"{x.source} = \dim_{{{axis}}} {array}" for (array, axis), x in writer.lengths.items()
        )
        lines.insert(0, r", \quad ".join(key))
    if len(lines) < 2:
        return "".join(lines)
    body = " \\\\\n".join(f"& {{{line}}}" for line in lines)
    return f"\\begin{{aligned}}\n{body}\n\\end{{aligned}}"


def notebook_latex(variable: Variable) -> str | None:
    """None leaves the notebook to show the plain `repr`."""
    source = latex(variable)
    return rf"$\displaystyle {source}$" if len(source) <= _LONGEST_IN_NOTEBOOK else None
