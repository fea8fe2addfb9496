"""`on_error="nan"`, and `check`."""

import numpy as np
import pytest
import scipy.linalg

import symgrad
import symgrad.tensor as st
from symgrad.tensor import linalg

FORMS = {
    "cholesky": (lambda a, **k: linalg.cholesky(a, **k), np.linalg.cholesky),
    "inv": (linalg.inv, np.linalg.inv),
    "inv @": (lambda a, **k: linalg.inv(a.mT, **k) @ a, lambda a: np.eye(len(a))),
    "pos": (lambda a, **k: linalg.solve(a, a, assume_a="pos", **k), lambda a: np.eye(len(a))),
    "sym": (lambda a, **k: linalg.solve(a, a, assume_a="sym", **k), lambda a: np.eye(len(a))),
    "triangular": (
        lambda a, **k: linalg.solve_triangular(a, a, **k),
        lambda a: scipy.linalg.solve_triangular(a, a),
    ),
    "cho_solve": (
        lambda a, **k: linalg.cho_solve((a, True), a, **k),
        lambda a: scipy.linalg.cho_solve((a, True), a),
    ),
}
MODES = ["FAST_RUN", "FAST_COMPILE"]


def good_and_bad(order, at):
    root = np.random.default_rng(order).normal(size=(order, order))
    good = root @ root.T + order * np.eye(order)
    bad = good.copy()
    bad[at], bad[:, at] = 0, 0
    return good, bad


def results(a):
    return [ours(a, on_error="nan") for ours, _ in FORMS.values()]


def assert_right(got, good):
    for item, (_, reference) in zip(got, FORMS.values(), strict=True):
        np.testing.assert_allclose(item, reference(good), atol=1e-12)


@pytest.mark.parametrize("mode", MODES)
def test_only_the_bad_matrix_of_a_batch_is_nan(mode):
    a = st.dtensor3("a")
    function = symgrad.function([a], results(a), mode)
    for order in (3, 7, 12, 30):
        good, bad = good_and_bad(order, order - 2)
        got = function(np.stack([good, bad, good * np.nan, good * np.inf, -good, good]))
        assert all(np.isnan(item[1]).all() for item in got)
        assert_right([item[0] for item in got], good)
        assert_right([item[-1] for item in got], good)


def test_one_matrix_is_nan_whichever_panel_fails(tmp_path):
    a = st.dmatrix("a")
    symgrad.save(tmp_path / "f.zip", symgrad.function([a], results(a)))
    function = symgrad.load(tmp_path / "f.zip")
    for order, at in [(1, 0), (30, 29), (300, 0), (300, 100), (300, 299)]:
        good, bad = good_and_bad(order, at)
        assert all(np.isnan(item).all() for item in function(bad))
        function(good * np.nan), function(good * np.inf)
        assert_right(function(good), good)


@pytest.mark.parametrize("name", FORMS)
def test_derivatives_do_not_raise(name):
    a, (good, bad) = st.dmatrix("a"), good_and_bad(3, 1)

    def derivatives(on_error):
        y = FORMS[name][0](a, on_error=on_error)
        first = symgrad.grad(st.sin(y).sum(), a)
        outputs = [first, symgrad.grad((first**2).sum(), a), symgrad.gradient.Rop(y, a, a + 1)]
        return symgrad.function([a], outputs, "FAST_COMPILE")

    quiet = derivatives("nan")
    assert all(np.isnan(np.diag(item)).all() for item in quiet(bad))
    np.testing.assert_allclose(quiet(good), derivatives("raise")(good), atol=1e-12)


def test_a_singular_diagonal_matrix_is_nan_throughout():
    x, b = st.dvector("x"), st.dmatrix("b")
    a = st.diag(x)
    outputs = [linalg.inv(a, on_error="nan"), *(linalg.solve(a, y, on_error="nan") for y in (b, a))]
    function = symgrad.function([x, b], outputs)
    assert np.isnan(function([2, 0], np.eye(2))).all()
    np.testing.assert_allclose(function([2, 4], np.eye(2))[:2], [np.diag([0.5, 0.25])] * 2)


def test_bad_options_are_refused():
    for ours, _ in FORMS.values():
        with pytest.raises(ValueError, match="on_error must be one of 'raise', 'nan'"):
            ours(st.matrix(), on_error="ignore")
    with pytest.raises(TypeError, match="must be a str"):
        st.check(1.0, True, None)


@pytest.mark.parametrize("mode", MODES)
def test_check_raises_its_text_from_values_and_derivatives(mode, tmp_path):
    x, message = st.dvector("x"), "x in {0, 1} or {} }{ {{x}} %s\n'\""
    y = st.check(2 * x, x > 0, message)
    cases = [(y, [2, 6]), (symgrad.grad(y.sum(), x), 2), (symgrad.gradient.Rop(y, x, x), [2, 6])]
    for output, expected in cases:
        symgrad.save(tmp_path / "f.zip", function := symgrad.function([x], output, mode))
        np.testing.assert_array_equal(symgrad.load(tmp_path / "f.zip")([1, 3]), expected)
        with pytest.raises(ValueError) as caught:
            function([1, -1])
        assert message in str(caught.value) and "test_bad_points.py" in str(caught.value)
