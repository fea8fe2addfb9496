import numpy as np

from tests.support.op_table.case import case, given, real, single, whole

X, CUBE, TIED = real(3, 5), real(2, 3, 4), whole(3, 7, low=0, high=2)
SPECIAL = given([1.0, np.nan, -np.inf, np.inf, 1.0, np.nan, -3.0])


def topk_and_argtopk(x, kth, axis=-1, idx_dtype="int64"):
    x, axis = (x.ravel(), 0) if axis is None else (x, axis)
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)  # NaN ranks highest.
    order = np.argsort(-np.sign(kth) * ranks, axis, kind="stable")
    places = order.take(range(abs(kth)), axis)
    return np.take_along_axis(x, places, axis), places.astype(idx_dtype)


def topk(*arguments, **keywords):
    return topk_and_argtopk(*arguments, **keywords)[0]


def argtopk(*arguments, **keywords):
    return topk_and_argtopk(*arguments, **keywords)[1]


CASES = [
    case("sort", X),
    case("sort", X, axis=None),
    case("sort", CUBE, axis=given(-2)),
    case("sort", SPECIAL, smooth=False),
    case("sort", real(2, 0)),
    case("argsort", X, axis=0),
    case("argsort", TIED, kind="stable"),
    case("argsort", SPECIAL, kind="stable"),
    case("topk", X, 2, reference=topk),
    case("topk", single(3, 5), given(-2), axis=0, reference=topk),
    case("argtopk", X, 4, axis=None, idx_dtype="int8", reference=argtopk),
    case("argtopk", TIED, given(4), reference=argtopk),
    case("argtopk", TIED, -4, reference=argtopk),
    case("topk_and_argtopk", CUBE, 3, axis=1, reference=topk_and_argtopk),
    case("topk_and_argtopk", SPECIAL, 4, reference=topk_and_argtopk, smooth=False),
]
