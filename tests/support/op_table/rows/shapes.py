import numpy as np

import symgrad.tensor as st
from tests.support.op_table.case import case, given, real, single, whole

X, Y, CUBE = real(3, 4), real(3, 4, seed=1), real(2, 3, 4)


def method(name, x, function):
    """A row for code that is the same on a variable and on an ndarray."""
    return case(name, x, build=function, reference=function)


CASES = [
    case("shape", CUBE, reference=lambda x: np.array(x.shape)),
    case("shape", real(), reference=lambda x: np.zeros(0, "int64")),
    method("shape[i]", single(3, 4), lambda x: x / x.shape[-1] + x.size),
    method("shape[a:b]", CUBE, lambda x: x[0].T.reshape(x.shape[1:])),
    case("reshape", CUBE, (4, -1)),
    case("reshape", X, (given(2), given(-1), 3)),
    case("reshape", X, given([6, 2]), build=lambda x, shape: st.reshape(x, shape, ndim=2)),
    case("reshape", real(1, 1), ()),
    case("reshape", real(0, 4), (2, 0, 3)),
    case("flatten", CUBE, reference=np.ravel),
    case("flatten", real(), reference=np.ravel),
    case("flatten", CUBE, 2, reference=lambda x, ndim: x.reshape(2, 12)),
    case("transpose", CUBE),
    case("transpose", CUBE, (1, -1, 0)),
    method("mT", CUBE, lambda x: x.mT),
    case("swapaxes", CUBE, 0, -2),
    case("moveaxis", CUBE, (0, 1), (-1, 0)),
    case("squeeze", real(1, 3, 1), axis=(0, -1)),
    case("expand_dims", X, (0, -1)),
    case(
        "dimshuffle",
        real(3, 1, 4),
        build=lambda x: x.dimshuffle(2, "x", 0),
        reference=np.transpose,
    ),
    case("shape_padleft", X, 2, reference=lambda x, count: x[None, None]),
    case("shape_padright", X, reference=lambda x: x[..., None]),
    case("specify_shape", X, (None, given(4)), reference=lambda x, shape: x),
    case("broadcast_to", real(1), (2, given(3))),
    case("broadcast_to", real(3, 1), (2, 3, 4)),
    case("concatenate", [X, real(2, 4)]),
    case("concatenate", [X, real(3, 0), Y, whole(3, 1), X], axis=-1),
    case("concatenate", [X, real(2)], axis=None),
    case("stack", [X, Y], axis=1),
    case("stack", [real(), 2.5, given(3)]),
]
