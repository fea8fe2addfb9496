"""An update of a few rows of a large table changes those rows in place, and nothing else shows."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import symgrad
import symgrad.tensor as st

START = np.random.default_rng(0).normal(size=(4096, 16))
index, rate = st.lvector("index"), st.dscalar("rate")


def descent(table, mode="FAST_RUN"):
    cost = (table[index] ** 2).sum()
    updates = {table: table - rate * symgrad.grad(cost, table)}
    return symgrad.function([index, rate], cost, mode, updates)


def descended(table, rows, step):
    slope = np.zeros_like(table)
    np.add.at(slope, rows, 2 * table[rows])
    return table - step * slope


@pytest.mark.parametrize("rows", [[], [5], [7, 3, 7, -4089, -1], np.arange(5000) % 4096])
def test_a_step_of_descent(rows):
    table, rows = symgrad.shared(START), np.array(rows, "int64")
    assert_allclose(descent(table)(rows, 0.25), (START[rows] ** 2).sum())
    assert_allclose(table.get_value(), descended(START, rows, 0.25), atol=1e-14)


@pytest.mark.parametrize(
    "rows_of",
    [lambda x, at: x[at], lambda x, at: x[at[0]] + x[at[1], 2:3], lambda x, at: x[at] * x[-1]],
)
def test_a_step_makes_no_second_table(rows_of):
    tables = symgrad.shared(START), symgrad.shared(START)
    for table, mode in zip(tables, ["FAST_COMPILE", "FAST_RUN"], strict=True):
        slope = symgrad.grad((rows_of(table, index) ** 2).sum(), table)
        f = symgrad.function([index], [], mode, {table: table - 0.25 * slope})
        f([1, 2])
        tracemalloc.start()
        f([-1, 4095])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < START.nbytes / 20
    assert_allclose(*(table.get_value() for table in tables), atol=1e-14)


@pytest.mark.parametrize("step", [np.nan, np.inf])
def test_a_rate_that_is_not_finite_does_what_it_does_on_the_evaluator(step):
    tables = symgrad.shared(START), symgrad.shared(START)
    for table, mode in zip(tables, ["FAST_RUN", "FAST_COMPILE"], strict=True):
        descent(table, mode)([1, 2], step)
    assert_array_equal(*(table.get_value() for table in tables))


def test_a_borrowed_table_is_never_written():
    given = START.copy()
    table = symgrad.shared(given, borrow=True)
    f = descent(table)
    f([1], 0.25)
    view = table.get_value(borrow=True)[2]
    f([2], 0.25)
    assert_array_equal(given, START)
    assert_array_equal(view, START[2])
    assert_array_equal(table.get_value(), descended(START, [1, 2], 0.25))


def test_a_bad_index_changes_nothing():
    table = symgrad.shared(START)
    with pytest.raises(IndexError, match="4096"):
        descent(table)([1, 4096], 0.25)
    assert_array_equal(table.get_value(), START)


def test_tables_and_other_variables_all_read_the_old_state():
    first, second, calls = symgrad.shared(START), symgrad.shared(-START), symgrad.shared(0)
    news = st.dmatrix()
    updates = {
        first: first[index].set(second[index] + news),
        calls: calls + 1,
        second: second[index, index % 16].inc(first[index, 0]),
    }
    rows, values = np.array([3, 20, 3]), np.arange(48.0).reshape(3, 16)
    before = symgrad.function([index, news], first[3], updates=updates)(rows, values)
    expected = [START.copy(), -START, 1]
    expected[0][rows] = values - START[rows]
    np.add.at(expected[1], (rows, rows % 16), START[rows, 0])
    assert_array_equal(before, START[3])
    for variable, value in zip([first, second, calls], expected, strict=True):
        assert_array_equal(variable.get_value(), value)


def test_a_table_may_change_its_size_and_layout():
    table = symgrad.shared(START)
    f = descent(table)
    for value in (np.asfortranarray(START[:9, :3]), START[::2], np.zeros((2, 0))):
        table.set_value(value, borrow=True)
        f([1], 0.25)
        assert_array_equal(table.get_value(), descended(value, [1], 0.25))


def plain_update(table, key, value, adds):
    if adds:
        np.add.at(table, key, value)
    else:
        table[key] = value


@pytest.mark.parametrize(
    "writes",
    [
        lambda at: [(np.s_[:, at[0]], False)],
        lambda at: [(np.s_[3, :, at[1] : at[1] + 4], True)],
        lambda at: [(np.s_[at[0] :: -2, 2:4], True), (np.s_[2:4, at[2], at[1] :], False)],
        lambda at: [(np.s_[:, :, at], True), (np.s_[:, :, at[0]], True)],
    ],
)
def test_parts_on_any_axis_are_written_in_place(writes):
    expected = np.random.default_rng(0).normal(size=(8, 300, 400))
    new = table = symgrad.shared(expected)
    for key, adds in writes(index):
        new = new[key].inc(rate) if adds else new[key].set(-rate)
    f = symgrad.function([index, rate], [], updates={table: new})
    for at in [1, 5, 1], [-1, 398, 2], [3, 400, 7]:
        try:
            after = expected.copy()
            for key, adds in writes(np.array(at)):
                plain_update(after, key, 0.5 if adds else -0.5, adds)
        except IndexError:
            with pytest.raises(IndexError, match=r"axis [12]"):
                f(at, 0.5)
        else:
            tracemalloc.start()
            f(at, 0.5)
            peak, expected = tracemalloc.get_traced_memory()[1], after
            tracemalloc.stop()
        assert_allclose(table.get_value(), expected, atol=1e-14)
    assert peak < expected.nbytes / 20
