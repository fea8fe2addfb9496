import numpy as np
import scipy.linalg

import symgrad.tensor as st
from tests.support.op_table.case import given, positive, real, whole
from tests.support.op_table.rows.linear_algebra import PIVOTED, A, B, V, row


def by_both(function, theirs=scipy.linalg):
    """`function` takes a library's `linalg`, and then the arguments."""
    return {
        "build": lambda *arguments: function(st.linalg, *arguments),
        "reference": lambda *arguments: function(theirs, *arguments),
    }


# A function that only calls another gets integers, which spares the suite its gradients.
STACK, FIT = whole(2, 2, 3), given([[8, 1], [2, 9], [4, 4]])
DEFINITE = given([[4, 2], [0, 5]])

CASES = [
    row("svdvals", FIT),
    row("cho_factor", DEFINITE, **by_both(lambda m, a: m.cho_solve(m.cho_factor(a), a[0]))),
    row("lu_factor", PIVOTED),
    row("lu_solve", A, V, **by_both(lambda m, a, b: m.lu_solve((a, [2, 2, 2]), b, 1))),
    row("lstsq", FIT, V, **by_both(lambda m, a, b: m.lstsq(a, b)[0], np.linalg)),
    row("solve_discrete_lyapunov", positive(2, 2) / 8, positive(2, 2), "direct"),
    row("block_diag", B, V),
    row("toeplitz", V, real(2)),
    row("matrix_norm", STACK),
    row("vector_norm", STACK, axis=(0, 2)),
    row("matrix_rank", FIT),
    row("matrix_transpose", whole(2, 3)),
    row("diagonal", whole(2, 2, 3), offset=1),
    row("trace", whole(2, 2, 3)),
    row("outer", whole(2), whole(3)),
    row("vecdot", STACK, whole(3)),
    row("cross", whole(2, 3), whole(3)),
]
