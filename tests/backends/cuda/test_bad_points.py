import numpy as np
import pytest

import symgrad
import symgrad.tensor as st
from tests.ops.test_bad_points import assert_right, good_and_bad, results


def test_a_bad_matrix_gives_nan(device):
    a, (good, bad) = st.dtensor3("a"), good_and_bad(3, 1)
    function = symgrad.function([a], results(a), device="cuda")
    for stack in ([bad], [bad, good], [bad, good * np.nan, good * np.inf, good]):
        got = [np.asarray(item) for item in function(np.stack(stack))]
        assert all(np.isnan(item[0]).all() for item in got)
        if stack[1:]:
            assert_right([item[-1] for item in got], good)


def test_check_raises_its_text(device):
    x = st.dvector("x")
    with pytest.raises(ValueError, match=r"x in \{0\} or \{\}"):
        symgrad.function([x], st.check(x, x > 0, "x in {0} or {}"), device="cuda")([1, -1])
