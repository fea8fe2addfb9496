"""The committed coefficients are those that fit_coefficients states and fits."""

import inspect

import numpy as np
import pytest

from symgrad.dialect.maths import coefficients, special_coefficients
from tests.dialect import fit_coefficients
from tests.dialect.fit_coefficients import ROWS, fit, greatest_error, sample, table_names

TABLES = {
    name: table
    for module in (coefficients, special_coefficients)
    for name, table in vars(module).items()
    if name.isupper()
}
# These are committed with other terms than are fitted now, and their error is no smaller.
NOT_BIT_FOR_BIT = ["ARCTAN", "LOG_RATIO_TAIL"]


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: f"{row.name}-{row.dtype}")


def committed(row):
    return [TABLES[name][row.dtype] for name in table_names(row)]


def test_every_table_has_one_row():
    stated = [(name, row.dtype) for row in ROWS for name in table_names(row)]
    assert sorted(stated) == sorted((name, dtype) for name in TABLES for dtype in TABLES[name])


@each(ROWS)
def test_committed_table_is_within_its_stated_error(row):
    assert tuple(len(table) - 1 for table in committed(row)) == row.degrees
    # The points are others than those of the fit. A bound that is too loose would say nothing.
    assert 0.8 * row.error < greatest_error(row, sample(row, 150), committed(row)) <= row.error


@pytest.mark.parametrize("name", ["EXP", "LOG_UP_TO_TWO", "SIN", "STIRLING", "GAMMALN"])
def test_refit_prints_the_committed_source(name, capsys):
    fit_coefficients.main([name])
    lines = capsys.readouterr().out.splitlines()
    printed = "\n".join(line for line in lines if line and not line.startswith("#"))
    assert printed.startswith(name)
    assert printed in inspect.getsource(coefficients) + inspect.getsource(special_coefficients)


@each([row for row in ROWS if row.name in NOT_BIT_FOR_BIT and row.degrees[0] < 10])
def test_refit_is_as_good_as_the_committed_table(row):
    samples, fitted = sample(row, 150), fit(row)
    error = greatest_error(row, samples, committed(row))
    assert greatest_error(row, samples, fitted) <= 1.05 * error
    np.testing.assert_allclose(fitted, committed(row), rtol=0.01)
