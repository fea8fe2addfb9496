"""For every rewrite rule, a graph on which it fires and a near miss on which it must not."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad import grad
from symgrad.autodiff.reverse import stable_form
from symgrad.core.evaluator import Evaluator
from symgrad.distributed.forms import cuttable
from symgrad.gradient import jacobian
from symgrad.ifelse import ifelse
from symgrad.ops.arithmetic import divide_or_zero, identity, magnitude, masked_multiply, selected
from symgrad.ops.views import BroadcastLength, sum_like
from symgrad.pipeline import prepared, tidied
from symgrad.rewrites.engine import recording
from symgrad.tensor import exp, linalg, log, log1p, sigmoid, where
from tests.support.user_ops import Cube

x, y, m, w = st.dvector("x"), st.dvector("y"), st.dmatrix("m"), st.dmatrix("w")
i, s, n = st.lvector("i"), st.dscalar("s"), x.shape[0]
two, big, fixed = st.constant(2.0), st.constant(np.ones(100)), st.specify_shape(x, 3)
VALUES = {
    x: [-0.5, 0.25, 2],
    y: [0.5, 3, 1.5],
    m: [[4.0, 1, 0], [1, 3, -1], [2, 0, 5]],
    w: [[0.5, 0, -1], [0.25, 1, 0], [0, -0.5, 2]],
    i: [2, 0, 2],
    s: 1.5,
}


class ShapedCube(Cube):
    def infer_shape(self, node, shapes):
        return shapes


def scan(*arguments, **options):
    return symgrad.scan(*arguments, **options, return_updates=False)


def spread(value, *shape):
    return st.broadcast_to(value, shape)


states = scan(lambda row, state: st.tanh(row + w @ state), m, x)
first, second = scan(lambda a, b: [a + b, a * b], None, [x, y], n_steps=3)
ctc = st.nnet.ctc(m[:, None], np.array([[1]]), np.array([3]))
log_det, up = linalg.slogdet(m)[1], x > 0

# These are for any graph.
RULES = {
    "double_negative": (st.neg(-x), -abs(-x)),
    "changes_nothing": (identity(x), x.astype("float32")),
    "times_one": (1 * x, i * 1.0),
    "over_or_to_one": (x / 1, 1 / x),
    "minus_zero": (x - 0, x - -0.0),
    "needless_mask": (masked_multiply(x, 2), masked_multiply(x, np.inf)),
    "all_selected": (selected(x, True), selected(x, up)),
    "settled_choice": (st.where(np.False_, -x, x), st.where(np.True_, x, x[i])),
    "fold_numbers": (x * (two + 1), x * (st.constant(2.0, name="rate") + 1)),
    "fold_constants": (s * exp(big), s * (big[:, None] * big)),
    "increment_the_other_term": (grad((x[i] ** 2).sum() + x @ x, x), y + st.zeros(n)[i].inc(x)),
    "power_of_e": (np.e**x, 2.7**x),
    "logistic": (1 / (1 + exp(x)), 1 / (2 + exp(x)) + (1 + exp(x)) ** -1.5),
    "weighted_logistic": (2 / (1 + exp(x)), 2 / (2 + exp(x)) + exp(y) / (1 + exp(x))),
    "logistic_density": (y / (1 + exp(x)) ** 2, y / (1 + exp(x)) ** 3),
    "odds_times_complement": (exp(x) * sigmoid(-x), exp(x) * sigmoid(x)),
    "exp_less_one": (exp(x) - 1, (exp(x) - 2) * (exp(x) + 1) * (-1 - exp(x))),
    "one_less_exp": (1 - exp(x), (2 - exp(x)) * (exp(x) + 1) * (-1 - exp(x))),
    "other_tail": (1 - sigmoid(x)[i], (2 - sigmoid(x)[i]) * (1 + st.ndtr(x)) * (2 + st.erf(x))),
    "log_of_a_share": (x - st.logsumexp(x), (x - st.logsumexp(y)) * (y - st.softplus(x))),
    "log_of_one_plus": (log(1 + x), log(x - 1) + log(i + 1)),
    "hand_written_softplus": (log1p(exp(x)), log1p(-exp(x))),
    "log1p_moves_in": (log1p(y * exp(x)), log1p(x * y) + log1p(sigmoid(x))),
    "log_moves_in": (log(x * sigmoid(x)[i]), log(y[i] * y**2 / s) + log(st.ndtr(x) + y)),
    "log_to_another_base": (st.log10(st.ndtr(x)), st.log10(10**x) + st.log2(y)),
    "weighted_logarithm": (st.special.xlogy(x, sigmoid(y)), st.special.xlog1py(x, y)),
    "share_of_two": (exp(x) / (exp(y) + 2 * exp(x)), exp(x) / (exp(y) - exp(x))),
    "power_of_a_sum": ((2 + exp(x)) ** -y, (2 + exp(x)) ** 2 + (y + exp(x)) ** -y),
    "hand_written_softmax": (exp(x) / exp(x).sum(), exp(x) / exp(y).sum() + exp(x) / exp(x).max()),
    "share_of_exponentials": (exp(x) / (y * exp(x)).sum(), exp(x) / (sigmoid(x) + y)),
    "share_by_reciprocal": (exp(x) * (1 / exp(x).sum()), exp(x) * (1 / x.sum())),
    "inverse_exponential": (1 / exp(x), 2 / exp(x) + exp(x) ** -2),
    "quotient_of_exponentials": (exp(x) / exp(y), x / exp(y) + exp(x) / y),
    "settled_branch": (ifelse(two > 1, x, y), ifelse(s > 1, x, y)),
    "lift_length": (exp(x).shape[0], (x + y).shape[0] + x[i].shape[0]),
    "one_length": (BroadcastLength()(n, n), BroadcastLength()(n, y.shape[0])),
    "inferred_length": (ShapedCube()(x).shape[0], Cube()(x).shape[0]),
    "same_shape": (spread(x, n), spread(x, y.shape[0])),
    "sum_over_known_axes": (sum_like(m, x), sum_like(x, y)),
    "one_shuffle": (m.T.T, exp(m.T).T),
    "broadcast_last": (x * spread(s, n), x * spread(s, y.shape[0])),
    "log_of_determinant": (log(linalg.det(m)), log(linalg.det(m) + 2)),
    "log_of_absolute_determinant": (log(abs(linalg.det(m))), log(abs(linalg.det(m) + 2))),
    "inverse_to_solve": (linalg.inv(m) @ x, linalg.inv(m.astype("float32")) @ x),
    "transpose_moves_out": (linalg.inv(m.T), linalg.inv(st.stack([m, w, m + w @ m]).T)),
    "by_factors": (log_det, linalg.cholesky(m @ m.T)),
    "eigenvalues_once": (
        linalg.eigvalsh(m) + linalg.eigh(m)[0],
        linalg.eigvalsh(m) + linalg.eigh(m, "U")[0],
    ),
    "singular_vectors_once": (
        linalg.svd(m, False).U ** 2 + linalg.svd(m).U ** 2,
        linalg.svd(m, False).U ** 2 + linalg.svd(w).U ** 2,
    ),
    "singular_values_once": (
        linalg.svd(m, compute_uv=False) + linalg.svd(m)[1],
        linalg.svd(w, compute_uv=False) + linalg.svd(m)[1],
    ),
    "sort_once": (st.sort(m) + st.argsort(m), st.sort(m, 0) + st.argsort(m, 1)),
    "ctc_once": (ctc + grad(ctc.sum(), m), ctc),
    "flat_needs_no_infinity": (grad(exp(-x * y).sum(), x), grad(exp(-x / y).sum(), y)),
    "gather_of_a_diagonal": (st.diag(m, 1), m[i, i] + m[st.arange(n) - 1, st.arange(n)]),
    "scatter_to_a_diagonal": (st.diag(x, -1), m[st.arange(n), st.arange(n)].inc(x)),
    "product_of_diagonals": (st.diag(x) @ st.diag(y), st.diag(x, 1) @ st.diag(y, 1)),
    "product_with_a_diagonal": (m @ st.diag(x), m @ (st.diag(x) + s)),
    "stacked_diagonals_part": (
        grad(st.trace(st.stack([m, m]) @ w, 0, 1, 2).sum(), w),
        grad((st.stack([m, m]) @ w).sum(), w),
    ),
    "sum_of_a_diagonal": (st.diag(x).sum(0), st.diag(x).max(0)),
    "gradient_sum_of_a_diagonal": (sum_like(st.diag(x), y[i, None]), sum_like(st.diag(x), m)),
    "determinant_of_a_diagonal": (linalg.det(st.diag(x)), linalg.det(st.diag(x, 1))),
    "cofactors_of_a_diagonal": (grad(linalg.det(st.diag(x)), x), grad(linalg.det(m), m)),
    "inverse_of_a_diagonal": (linalg.inv(st.diag(x)), linalg.inv(st.diag(x) + m)),
    "solve_with_a_diagonal": (linalg.solve(st.diag(x), m), linalg.solve(m, st.diag(x))),
    "diagonal_of_a_map": (st.diag(exp(m)), st.diag(exp(m)) + exp(m)),
    "diagonal_of_a_view": (st.diag(spread(x, n, n)), st.diag(m[::-1])),
    "diagonal_of_a_branch": (st.diag(ifelse(s > 1, m, w)), ifelse(s > 1, st.diag(m), x)),
    "diagonal_of_an_identity": (st.diag(st.eye(n)), st.diag(st.tri(n))),
    "diagonal_of_a_reduction": (st.diag((m[:, None] - w).sum(2)), st.diag(m[::-1]).sum()),
    "diagonal_of_a_gradient_sum": (st.diag(sum_like(m, w)), st.diag(m.T)),
    "diagonal_of_a_product": (st.trace(m @ w), st.trace(m @ w) * (m @ w)),
    "expand": (symgrad.gradient.zero_grad(x), x[:2]),
    "last_state": (states[-1], states[-2] + scan(exp, m)[-1]),
    "length_of_history": (states.shape[1], scan(exp, m).shape[1]),
    "one_loop": (first + second, x + y),
    "hoist_from_loop": (scan(lambda a: a * exp(s), x), scan(lambda a: ifelse(a > 0, exp(s), a), x)),
    "batch_outside_loop": (scan(lambda row: exp(row @ w), m), states),
    "sum_outside_loop": (grad(states.sum(), w), grad(states.sum(), x)),
}
# These are for the nodes that `grad` makes.
TIDYING = {
    "every_row_has_a_one": (st.eye(3).astype("bool").any(1), st.eye(3, k=1).astype("bool").any(1)),
    "diagonal_scales_rows": (
        -(st.eye(3) * fixed) @ m,
        (st.eye(3) + fixed) @ m + st.eye(3, k=1) @ m,
    ),
    "one_leading_factor": (2 * (x * 3), 2.0**40 * (2.0**-40 * x)),
    "factors_move_out": (
        (2 * x).sum(),
        (2 * x).max() + (2 * x).prod() + x / (3 * y) + (0.5 * x).sum(),
    ),
    "halves_move_out": (x / (0.5 * y), x / (3 * y) + x / 3 + x / (2 * y)),
    "sides_rejoin": (where(up, x, 0) - where(up, 0, y), where(up, x, 0) - where(up, y, 0)),
    "signs_and_like_terms": (x + 2 * x, x - x),
    "reversed_difference": (-(x - y), -(x + y)),
    "share_of_a_count": (st.constant(2.0) / n, st.constant(2.0) / s),
    "undo_broadcast_last": (sum_like(x, y) * y, sum_like(x, y) + y),
    "logistic_residual": (
        (1 - y) * sigmoid(x) - y * sigmoid(-x),
        (1 - y) * sigmoid(x) - y * sigmoid(x),
    ),
    "negated_logistic_residual": (
        y * sigmoid(-x) - (1 - y) * sigmoid(x),
        y * sigmoid(-x) - (2 - y) * sigmoid(x),
    ),
    "one_broadcast": (spread(spread(s, n), 2, n), spread(spread(s, n)[::-1], 2, n)),
    "shuffled_number": (s[None], x[None]),
    "shuffled_fill": (spread(s, n)[:, None], spread(x, 3)[:, None]),
    "summed_fill": (st.ones(n).sum(), st.ones(n).max() + st.full(n, np.inf).sum()),
}
# These are for a graph that is differentiated.
size, looped = magnitude(x @ x), symgrad.map(abs, x)[0]
KINKS = {
    "indexed_invariant": tuple(
        symgrad.map(step, i)[0] for step in (lambda t: exp(x)[t], lambda t: exp(x * t)[t])
    ),
    "even_power_of_magnitude": (abs(x) ** 2, abs(x) ** 3 + st.sqrt(y) ** 2),
    "reverse_mode_at_kinks": (jacobian(st.cumsum(x * abs(s)), s), jacobian(st.cumsum(x * s), s)),
    "share_of_a_sum": (x / (x + y), x / (x - y) + 1 / (1 + x)),
    "weighted_share_of_a_sum": (s * x / (y + x), s * x / (y + 2 * x)),
    "absolute_of_squares": (abs(x**2), abs(x**3)),
    "unseen_curvature": (symgrad.grad((looped**2).sum(), x), symgrad.grad(looped.sum(), x)),
    "direction_at_zero": (exp(abs(x)) * st.sign(x), exp(abs(y)) * st.sign(x)),
    "quotient_at_zero": (divide_or_zero(st.sin(size), size), divide_or_zero(s, size)),
}
rows = st.specify_shape(x, len(VALUES[x]))
CUTTING = {
    "rows_at_once": (
        symgrad.map(lambda item: 2 * item, rows)[0],
        symgrad.scan(lambda item, last: item * last, rows, s)[0],
    ),
    "reduce_before_joining": (st.concatenate([rows, big]).max(), st.concatenate([x, big]).max()),
    "reverse_mode_only": (jacobian(st.cumsum(x * y.sum()), y), ifelse(s > 1, x, y)),
    "slice_of_all": (rows[:9], rows[1:]),
    "added_to_all": (rows[: len(VALUES[x])].inc(s), rows[:1].inc(s)),
    "reversed_twice": (x[::-1][::-1], x[::2][::-1]),
}
# They are steps of `one_loop`, and are only counted.
INSIDE_LOOPS = {"hoist_from_loop", "batch_outside_loop", "sum_outside_loop"}


def test_every_rule_has_its_pair():
    files = Path(symgrad.__file__).parent.rglob("*.py")
    registered = [
        node.name
        for file in files
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.FunctionDef)
        and any(
            re.search(r"\.(rule|equation)\(", ast.unparse(item)) for item in node.decorator_list
        )
    ]
    assert sorted([*registered, *INSIDE_LOOPS]) == sorted([*RULES, *TIDYING, *CUTTING, *KINKS])


def value_of(graph):
    arrays = [np.array(value, variable.dtype) for variable, value in VALUES.items()]
    with np.errstate(all="ignore"):
        return Evaluator(list(VALUES), [graph])(arrays)[0]


@pytest.mark.parametrize("rule", [*RULES, *TIDYING])
def test_a_rule_fires_only_where_it_holds(rule):
    for graph, should_fire in zip((RULES | TIDYING)[rule], (True, False), strict=True):
        with recording() as fired:
            (result,), counts = prepared([graph]) if rule in RULES else (tidied([graph], []), ())
        assert (rule in {*counts, *(name for name, _, _ in fired)}) == should_fire
        assert_allclose(value_of(result), value_of(graph), rtol=1e-13, strict=True)


@pytest.mark.parametrize("rule", [*CUTTING, *KINKS])
def test_a_rule_for_one_purpose_fires_only_where_it_holds(rule):
    def rewritten(graph):
        if rule in CUTTING:
            return cuttable([graph], len(VALUES[x]))
        return stable_form([graph], []).outputs

    for graph, should_fire in zip((CUTTING | KINKS)[rule], (True, False), strict=True):
        with recording() as fired:
            (result,) = rewritten(graph)
        assert (rule in {name for name, _, _ in fired}) == should_fire
        assert_allclose(value_of(result), value_of(graph), rtol=1e-13, strict=True)
