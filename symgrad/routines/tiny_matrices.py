"""Linear algebra on a strip of `count` tiny matrices, in C's order, with one in each lane.

Each routine is the compiled entry to the traced function of the same name.
"""

from collections.abc import Callable

import numpy as np

from symgrad.core.sizes import Size
from symgrad.dialect.maths.arithmetic import absolute, isfinite, sqrt
from symgrad.dialect.maths.exponential import exp
from symgrad.dialect.maths.logarithmic import log
from symgrad.dialect.memory import Pointer
from symgrad.dialect.primitives import any_lane, branch, multiply_add, where
from symgrad.dialect.value import Integer, Value, as_value
from symgrad.ir.routines import Needs, routine
from symgrad.routines._interleaved import LARGEST_ORDER, Cells, Group, each, in_groups
from symgrad.routines._interleaved_lu import Factors, substitute


def _needs(dtype: str, order: Size, columns: Size = 1, *flags: int) -> Needs:
    """For one matrix."""
    return Needs(order * order * (4 + order + 4 * columns))


def _by_columns(
    group: Group, b: Pointer | None, x: Pointer, columns: Integer, solve: Callable[[Cells], None],
    is_flipped: bool = False,
) -> None:  # fmt: skip
    """Solves for each column of b, or of the identity. A flipped x is square."""
    order, cells = group.order, Cells(group)

    def column(at: Integer) -> None:
        def take(row: Integer) -> None:
            if b is None:
                cells[row] = where(as_value(row) == at, group.zero + 1, group.zero)
            else:
                cells[row] = group.read(b, order * columns, row * columns + at)

        def give(row: Integer) -> None:
            offset = at * order + row if is_flipped else row * columns + at
            group.write(x, order * columns, offset, cells[row])

        each(0, order, take)
        solve(cells)
        each(0, order, give)

    each(0, as_value(columns), column)


def _det(a: Pointer, out: Pointer, count: Integer, order: Integer) -> int:
    def body(group: Group) -> None:
        factors = Factors(group, a)
        product = factors.product()
        is_sound = isfinite(product) & (product != 0)  # It never left the range of floats.

        def by_logarithms() -> Value:
            return where(is_sound, product, factors.sign() * exp(factors.logarithm()))

        group.write(out, 1, 0, branch(any_lane(~is_sound), by_logarithms, lambda: product))

    return in_groups(a.dtype, count, order, body)


def _slogdet(
    a: Pointer, signs: Pointer, logarithms: Pointer, count: Integer, order: Integer
) -> int:
    limit = 2.0 ** ((np.finfo(a.dtype).maxexp - 2) // LARGEST_ORDER)

    def body(group: Group) -> None:
        factors = Factors(group, a)
        # With such pivots the product cannot leave the normal floats, and one logarithm will do.
        is_tame = factors.over_pivots(
            lambda x, pivot: x & (absolute(pivot) < limit) & (absolute(pivot) > 1 / limit),
            group.zero == 0,
        )
        quick = log(absolute(factors.product()))
        result = branch(
            any_lane(~is_tame), lambda: where(is_tame, quick, factors.logarithm()), lambda: quick
        )
        group.write(signs, 1, 0, factors.sign())
        group.write(logarithms, 1, 0, result)

    return in_groups(a.dtype, count, order, body)


def _solve(
    a: Pointer, b: Pointer | None, x: Pointer, count: Integer, order: Integer, columns: Integer,
    is_transposed: bool = False,
) -> int:  # fmt: skip
    def body(group: Group) -> None:
        (factors := Factors(group, a)).fail_if_singular()
        _by_columns(
            group, b, x, columns, factors.solve_transposed if is_transposed else factors.solve
        )

    return in_groups(a.dtype, count, order, body)


def _solve_transposed(
    a: Pointer, b: Pointer, x: Pointer, count: Integer, order: Integer, columns: Integer
) -> int:
    return _solve(a, b, x, count, order, columns, is_transposed=True)


def _inverse(a: Pointer, out: Pointer, count: Integer, order: Integer) -> int:
    return _solve(a, None, out, count, order, order)


def _cofactors(a: Pointer, out: Pointer, count: Integer, order: Integer) -> int:
    def body(group: Group) -> None:
        _by_columns(group, None, out, group.order, Factors(group, a).by_adjugate, is_flipped=True)

    return in_groups(a.dtype, count, order, body)


def _solve_triangular(
    a: Pointer, b: Pointer, x: Pointer, count: Integer, order: Integer, columns: Integer,
    lower: Integer, flipped: Integer, unit: Integer,
) -> int:  # fmt: skip
    def body(group: Group) -> None:
        cells = group.loaded(a, flipped)

        def solve(column: Cells) -> None:
            def going(way: int) -> Callable[[], None]:
                return lambda: substitute(column, group.order, lambda *at: cells[at], way, unit)

            branch(lower != 0, going(1), going(-1))

        _by_columns(group, b, x, columns, solve)

    return in_groups(a.dtype, count, order, body)


def _cholesky(a: Pointer, out: Pointer, count: Integer, order: Integer) -> int:
    def body(group: Group) -> None:
        cells = group.loaded(a)

        def column(at: Integer) -> None:
            def reduce(row: Integer) -> None:
                def subtract(earlier: Integer) -> None:
                    cells[row, at] -= cells[row, earlier] * cells[at, earlier]

                each(0, at, subtract)

            def divide(row: Integer) -> None:
                cells[row, at], cells[at, row] = cells[row, at] / cells[at, at], group.zero

            each(at, group.order, reduce)
            group.fail_if(cells[at, at] <= 0)
            cells[at, at] = sqrt(cells[at, at])
            each(at + 1, group.order, divide)

        each(0, group.order, column)
        group.stored(out, lambda *at: cells[at])

    return in_groups(a.dtype, count, order, body)


def _cholesky_slope(
    factor: Pointer, g: Pointer, out: Pointer, count: Integer, order: Integer
) -> int:
    def body(group: Group) -> None:
        lower, s = group.loaded(factor), group.loaded(g)

        def column(at: Integer) -> None:
            def item(row: Integer) -> None:
                def subtract(later: Integer) -> None:
                    s[row, at] = multiply_add(-s[row, later], lower[later, at], s[row, at])

                each(at + 1, group.order, subtract)
                s[row, at] = s[at, row] = s[row, at] / lower[at, at]

            each(at, group.order, item, -1)

        each(0, group.order, column, -1)
        group.stored(out, lambda *at: s[at])

    return in_groups(g.dtype, count, order, body)


@routine(_needs)
def det(a: Pointer, out: Pointer, count: int, order: int) -> int:
    return _det(a, out, count, order)


@routine(_needs)
def slogdet(a: Pointer, signs: Pointer, logarithms: Pointer, count: int, order: int) -> int:
    return _slogdet(a, signs, logarithms, count, order)


@routine(_needs)
def solve(a: Pointer, b: Pointer, x: Pointer, count: int, order: int, columns: int) -> int:
    return _solve(a, b, x, count, order, columns)


@routine(_needs)
def solve_transposed(
    a: Pointer, b: Pointer, x: Pointer, count: int, order: int, columns: int
) -> int:
    return _solve_transposed(a, b, x, count, order, columns)


@routine(_needs)
def inverse(a: Pointer, out: Pointer, count: int, order: int) -> int:
    return _inverse(a, out, count, order)


@routine(_needs)
def cofactors(a: Pointer, out: Pointer, count: int, order: int) -> int:
    return _cofactors(a, out, count, order)


@routine(_needs)
def solve_triangular(
    a: Pointer, b: Pointer, x: Pointer, count: int, order: int, columns: int,
    lower: int, flipped: int, unit: int,
) -> int:  # fmt: skip
    return _solve_triangular(a, b, x, count, order, columns, lower, flipped, unit)


@routine(_needs)
def cholesky(a: Pointer, out: Pointer, count: int, order: int) -> int:
    return _cholesky(a, out, count, order)


@routine(_needs)
def cholesky_slope(factor: Pointer, g: Pointer, out: Pointer, count: int, order: int) -> int:
    return _cholesky_slope(factor, g, out, count, order)
