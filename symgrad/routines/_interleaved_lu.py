"""The LU factorisation of tiny matrices, one in each lane.

Each lane chooses its own pivots, which are those that the routine for one matrix would choose.
"""

from collections.abc import Callable

from symgrad.dialect.maths.arithmetic import absolute, sign
from symgrad.dialect.maths.logarithmic import log
from symgrad.dialect.memory import Pointer, dtype_of
from symgrad.dialect.primitives import multiply_add, repeat, where
from symgrad.dialect.value import Integer, Value, as_value
from symgrad.routines._interleaved import Cells, Group, Index, each


def _exchange(cells: Cells, first: Index, second: Index, mask: Value) -> None:
    one, other = cells[first], cells[second]
    cells[first], cells[second] = where(mask, other, one), where(mask, one, other)


def substitute(
    x: Cells, order: Integer, entry: Callable[[Integer, Integer], Value], way: int, unit: Integer
) -> None:
    """Forwards through a lower triangle, or with `way` -1 backwards through an upper one."""

    def solve_for(row: Integer) -> None:
        def subtract(known: Integer) -> None:
            x[row] = multiply_add(-entry(row, known), x[known], x[row])

        each(*((0, row) if way == 1 else (row + 1, order)), subtract)
        x[row] /= where(as_value(unit) != 0, 1, entry(row, row))

    each(0, order, solve_for, way)


class Factors:
    """LU, in LINPACK's form: an exchange of rows leaves the earlier multipliers where they are."""

    def __init__(self, group: Group, a: Pointer) -> None:
        self.group, self.order = group, group.order
        self.cells, self.chosen, self.scalars = group.loaded(a), Cells(group), Cells(group)
        self.scalars[0] = group.zero + 1
        each(0, self.order, self._eliminate)
        self.parity = self.scalars[0]

    def _is_chosen(self, at: Integer, row: Integer) -> Value:
        return self.chosen[at] == dtype_of(self.group.zero)(row)

    def _eliminate(self, at: Integer) -> None:
        a, order, chosen, scalars = self.cells, self.order, self.chosen, self.scalars
        number = dtype_of(self.group.zero)
        chosen[at], scalars[1] = self.group.zero + number(at), absolute(a[at, at])

        def compare(row: Integer) -> None:
            is_greater = absolute(a[row, at]) > scalars[1]
            chosen[at] = where(is_greater, number(row), chosen[at])
            scalars[1] = where(is_greater, absolute(a[row, at]), scalars[1])

        def exchange(row: Integer) -> None:
            mask = self._is_chosen(at, row)
            each(at, order, lambda column: _exchange(a, (at, column), (row, column), mask))

        def reduce(row: Integer) -> None:
            a[row, at] = multiplier = a[row, at] / where(a[at, at] != 0, a[at, at], 1)

            def subtract(column: Integer) -> None:
                a[row, column] -= multiplier * a[at, column]

            each(at + 1, order, subtract)

        for step in (compare, exchange, reduce):
            each(at + 1, order, step)
        scalars[0] = where(self._is_chosen(at, at), scalars[0], -scalars[0])

    def over_pivots(self, step: Callable[[Value, Value], Value], start: Value) -> Value:
        if not isinstance(self.order, int):
            return repeat(self.order, lambda at, x: [step(x, self.cells[at, at])], [start])[0]
        for at in range(self.order):
            start = step(start, self.cells[at, at])
        return start

    def sign(self) -> Value:
        return self.over_pivots(lambda x, pivot: x * sign(pivot), self.parity) + 0

    def product(self) -> Value:
        return self.over_pivots(lambda x, pivot: x * pivot, self.parity)

    def logarithm(self) -> Value:
        """In a loop, which keeps the code of `log` short."""
        pivots = Cells(self.group)

        def keep(at: Integer) -> None:
            pivots[at] = absolute(self.cells[at, at])

        each(0, self.order, keep)
        return repeat(self.order, lambda at, x: [x + log(pivots[at])], [self.group.zero])[0]

    def fail_if_singular(self) -> None:
        zero = self.group.zero
        self.group.fail_if(self.over_pivots(lambda x, pivot: x | (pivot == 0), zero != 0))

    def _exchange_in(self, x: Cells, at: Integer) -> None:
        each(at + 1, self.order, lambda row: _exchange(x, at, row, self._is_chosen(at, row)))

    def by_lower(self, x: Cells) -> None:
        def step(at: Integer) -> None:
            def subtract(row: Integer) -> None:
                x[row] = multiply_add(-self.cells[row, at], x[at], x[row])

            self._exchange_in(x, at)
            each(at + 1, self.order, subtract)

        each(0, self.order, step)

    def solve(self, x: Cells) -> None:
        self.by_lower(x)
        substitute(x, self.order, lambda row, column: self.cells[row, column], -1, unit=0)

    def solve_transposed(self, x: Cells) -> None:
        def step(at: Integer) -> None:
            def subtract(row: Integer) -> None:
                x[at] = multiply_add(-self.cells[row, at], x[row], x[at])

            each(at + 1, self.order, subtract)
            self._exchange_in(x, at)

        substitute(x, self.order, lambda row, column: self.cells[column, row], 1, unit=0)
        each(0, self.order, step, -1)

    def by_adjugate(self, x: Cells) -> None:
        """det(a) * solve(a, x). Each row is scaled by pivots, where a solve would divide."""
        a, order, earlier = self.cells, self.order, self.scalars

        def back(row: Integer) -> None:
            def horner(later: Integer) -> None:
                x[row] = multiply_add(-a[row, later], x[later], x[row] * a[later, later])

            each(row + 1, order, horner, -1)

        def scale(row: Integer) -> None:
            x[row], earlier[0] = x[row] * earlier[0], earlier[0] * a[row, row]

        self.by_lower(x)
        each(0, order, back, -1)
        earlier[0] = self.parity
        each(0, order, scale)
