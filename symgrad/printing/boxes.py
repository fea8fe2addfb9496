"""Pieces of LaTeX that know their size, and how tightly they hold together."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum, auto
from typing import NamedTuple


class Level(IntEnum):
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


class Math(NamedTuple):
    source: str
    width: int
    level: Level = Level.ATOM
    height: int = 1
    transpose: Math | None = None  # Where it has a shorter form than the general one.
    opposite: Math | None = None  # What follows a leading minus sign.


ONE = Math("1", 1)


def row(*parts: str | Math, level: Level = Level.ATOM) -> Math:
    """Side by side. A string is one sign."""
    items = [Math(part, 1) if isinstance(part, str) else part for part in parts]
    source, width = "".join(item.source for item in items), sum(item.width for item in items)
    return Math(source, width, level, max((item.height for item in items), default=1))


def listed(items: Iterable[Math], separator: str = ", ") -> Math:
    parts: list[str | Math] = [part for item in items for part in (separator, item)]
    return row(*parts[1:])


def fenced(inside: Math, left: str = "(", right: str = ")") -> Math:
    if inside.height > 1:
        left, right = rf"{{\left{left}", rf"\right{right}}}"
    return row(left, inside, right)


def held(item: Math, level: Level) -> Math:
    return item if item.level >= level else fenced(item)


def raised(base: Math, exponent: Math) -> Math:
    base = held(base, Level.ATOM)
    source = f"{base.source}^{{{exponent.source}}}"
    return Math(source, base.width + exponent.width, Level.POWER, base.height)


def transposed(item: Math) -> Math:
    result = item.transpose or raised(item, Math(r"\top", 1))
    return result._replace(transpose=item._replace(transpose=None))


def inverted(item: Math) -> Math:
    return raised(item, Math("-1", 1))._replace(transpose=raised(item, Math(r"-\top", 2)))


def fraction(top: Math, bottom: Math) -> Math:
    source = rf"\frac{{{top.source}}}{{{bottom.source}}}"
    width = max(top.width, bottom.width) + 1
    return Math(source, width, Level.FRACTION, top.height + bottom.height)


def negated(item: Math) -> Math:
    item = held(item, Level.SIGMA)
    return row("-", item, level=Level.NEGATIVE)._replace(opposite=item)


def product(left: Math, right: Math, level: Level) -> Math:
    """Only matrix products and products with a scalar are written without a sign."""
    if left.opposite:
        return negated(product(left.opposite, right, level))
    if level == Level.ELEMENTWISE:
        left = left if left.level == level else held(left, Level.PRODUCT)
        return row(left, r" \odot ", held(right, Level.PRODUCT), level=level)
    left = held(left, Level.MATRIX_PRODUCT)
    right = held(right, Level.SIGMA if level == Level.PRODUCT else Level.FRACTION)
    # 2 beside 3 would read as 23, and beside a fraction as a mixed number.
    is_numeric = right.source[0].isdigit() or right.source.startswith(r"\frac")
    sign = r" \cdot " if is_numeric else r" \, "
    return row(left, sign, right, level=min(level, left.level, right.level))


def matrix_product(left: Math, right: Math, *ranks: int) -> Math:
    """Every vector is a column."""
    level = Level.MATRIX_PRODUCT
    written = product(transposed(left) if ranks[0] == 1 else left, right, level)
    if ranks == (1, 2):
        return product(transposed(right), left, level)._replace(transpose=written)
    return written
