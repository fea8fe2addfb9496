import operator

import numpy as np

import symgrad.tensor as st
from tests.support.op_table.case import case, given, real, single, whole

X, CUBE = real(5, 4), real(3, 4, 2)
ROWS, COLUMNS = given([3, -1, 3, 0]), given([1, 2, 1, 3], "uint8")
key = np.s_


def read(x, index):
    return case("getitem", x, index, build=operator.getitem, reference=operator.getitem)


def _set(x, index, y):
    result = x.copy()
    result[index] = y
    return result


def _increased(x, index, y):
    result = x.copy()
    np.add.at(result, index, np.broadcast_to(y, x[index].shape))
    return result


def write(name, x, index, y):
    function, reference = getattr(st, name), _set if name == "set_subtensor" else _increased
    return case(name, x, index, y, build=lambda x, i, y: function(x[i], y), reference=reference)


CASES = [
    read(X, key[-2]),
    read(X, key[1:, None, ::-2]),
    read(X, key[given(-1), given(1) : given(9)]),
    read(X, key[given(4) : given(-9) : given(-2)]),
    read(X, key[3:1]),
    read(X, ROWS),
    read(X, key[ROWS, COLUMNS]),
    read(X, key[1:, [[0, 1], [1, -1]]]),
    read(CUBE, key[given([[2], [0]]), 1:, given([1, 0, 1])]),
    *(
        write(name, *arguments)
        for name in ("set_subtensor", "inc_subtensor")
        for arguments in [
            (X, key[1:3], real(4)),
            (X, key[::-2, given(1)], real(3)),
            (X, ROWS, real(4, 4)),
            (X, key[ROWS, COLUMNS], real(1)),
            (CUBE, key[given([2, 2]), 1:, given([1, 1])], real(2, 3)),
        ]
    ),
    write("set_subtensor", single(5), key[0], 0.1),
    write("inc_subtensor", whole(5, dtype="int8"), ROWS, 100),
    case("take", X, given([[19, 0], [-1, 7]])),
    case("take", X, given([5, -6, 1]), axis=1, mode="wrap"),
    case("take", X, given([5, -6, 1]), axis=0, mode="clip"),
    case("take_along_axis", X, whole(5, 2, low=-4, high=3), axis=1),
    case("take_along_axis", X, whole(2, 1, low=0, high=4), axis=0),
]
