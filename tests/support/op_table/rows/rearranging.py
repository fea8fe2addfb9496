import numpy as np

import symgrad.tensor as st
from tests.support.op_table.case import case, given, real, single, whole

V, X, CUBE, TWO = real(4), real(3, 4), real(2, 3, 4), given(2)


def fill_diagonal(a, val, wrap=False):
    result = a.copy()
    np.fill_diagonal(result, val, wrap)
    return result


def fill_diagonal_offset(a, val, offset):
    return np.where(np.eye(*a.shape, int(offset), bool), val, a)


CASES = [
    case("tile", X, (2, 1, TWO)),
    case("repeat", X, TWO, axis=0),
    case("repeat", X, given([2, 0, 1, 3]), axis=-1),
    case("roll", X, (TWO, -5), axis=(0, 1)),
    case("flip", CUBE, (0, -1)),
    case(
        "split",
        X,
        given([1, 0, 3]),
        build=lambda x, counts: tuple(st.split(x, counts, 3, axis=1)),
        reference=lambda x, counts: tuple(np.split(x, counts.cumsum()[:-1], axis=1)),
    ),
    case("atleast_1d", real()),
    case("atleast_2d", V),
    case("atleast_3d", V, X),
    case("broadcast_arrays", real(3, 1), V),
    case("pad", X, ((1, 0), (TWO, 1)), constant_values=(real(), 7)),
    case("pad", V, (9, TWO), mode="reflect"),
    case("linspace", V, real(), 3, axis=1, retstep=True),
    case("eye", TWO, 4, given(1)),
    case("tri", 3, TWO, -1, dtype="int8"),
    case("tril", CUBE, 1),
    case("triu", single(3, 4), TWO),
    case("diag", V, -1),
    case("diagonal", CUBE, given(1), 2, 0),
    case("trace", whole(3, 4, dtype="int8"), 1),
    case("fill_diagonal", real(5, 2), real(3), wrap=True, reference=fill_diagonal),
    case("fill_diagonal_offset", X, real(), TWO, reference=fill_diagonal_offset),
]
