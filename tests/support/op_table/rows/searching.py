import operator

import numpy as np

import symgrad.tensor as st
from tests.support.op_table.case import case, given, positive, real, whole

V, X, MASK = real(4), positive(3, 4), given([True, False, True, True])
LABELS, POINTS = whole(7, low=0, high=3), given([-1.5, -0.2, 0.4, 1.1])
SPECIAL = given([1.0, np.nan, -np.inf, np.inf, 1.0, np.nan, -3.0])


def set_columns(x, mask, y):
    result = x.copy()
    result[:, mask] = y
    return result


CASES = [
    case("cumsum", X, axis=0),
    case("cumsum", whole(5, low=99, high=127, dtype="int8")),
    case("cumprod", given([1.5, 0.0, -2.0, 0.0, 3.0])),
    case("diff", X, 2, prepend=real()),
    case("getitem", X, (..., MASK), build=operator.getitem, reference=operator.getitem),
    case(
        "set_subtensor",
        X,
        MASK,
        real(3),
        build=lambda x, mask, y: st.set_subtensor(x[:, mask], y),
        reference=set_columns,
    ),
    case("nonzero", whole(3, 4, low=0, high=1)),
    case("unique", V),
    case("bincount", LABELS, real(7), minlength=6),
    case("flatnonzero", whole(3, 4, low=0, high=1)),
    case("one_hot", LABELS, 4, reference=lambda y, count: np.eye(count)[y]),
    case("to_one_hot", LABELS, 4, reference=lambda y, count: np.eye(count)[y]),
    case("searchsorted", POINTS, SPECIAL, side="right"),
    case("interp", real(9), POINTS, V, left=real()),
    case("median", X, axis=1),
    case("isclose", SPECIAL, given(1.000001), equal_nan=True),
    case("nan_to_num", SPECIAL, posinf=9, smooth=False),
    case("einsum", "ij,jk,k->i", X, positive(4, 2), positive(2)),
    case("tensordot", positive(2, 3, 4), X),
    case(
        "batched_dot",
        X,
        positive(3, 4, 2),
        reference=lambda a, b: np.stack([*map(np.dot, a, b)]),
    ),
]
