import numpy as np

from tests.support.op_table.case import case, given, real, single, truth, whole

X, CUBE = real(3, 4), real(2, 3, 4)
BYTES = whole(3, 4, low=60, high=127, dtype="int8")
SPECIAL = given([[1.0, np.nan, 3.0, np.nan], [-np.inf, 2.0, np.inf, np.inf], [5.0, 5.0, 0.0, 0.0]])

CASES = [
    *(case(name, X) for name in "sum prod mean var max argmin".split()),
    *(case(name, X, axis=0) for name in "sum std min argmax".split()),
    *(case(name, X, axis=-1, keepdims=True) for name in "mean prod max argmax".split()),
    *(case(name, CUBE, axis=(2, 0)) for name in "sum prod min".split()),
    case("var", CUBE, axis=1, ddof=1, keepdims=True),
    case("sum", X, axis=()),
    case("sum", real()),
    case("argmax", real()),
    case(
        "prod_of_others",
        given([[2.0, 0.0, 3.0], [0.5, 4.0, 1.5]]),
        axis=1,
        reference=lambda x, axis: np.roll(x, 1, axis) * np.roll(x, 2, axis),
    ),
    case("prod", given([[2.0, 0.0, 3.0], [0.0, 0.0, 1.5]]), axis=1),
    case("var", given([1e9 + 1, 1e9 + 2, 1e9 + 6]), smooth=False),
    case("mean", single(3, 4), axis=0),
    case("var", single(3, 4), axis=1),
    case("sum", single(3, 4), dtype="float64"),
    *(case(name, BYTES, axis=1) for name in "sum prod mean std max".split()),
    case("sum", BYTES, axis=1, dtype="int8"),
    case("sum", whole(3, 4, low=200, high=255, dtype="uint8")),
    *(case(name, truth(3, 4), axis=0) for name in "sum all any max".split()),
    *(case(name, SPECIAL, axis=1, smooth=False) for name in "max min argmax argmin all".split()),
    *(case(name, real(3, 0), axis=1) for name in "sum prod all any".split()),
    case("max", real(0, 3), axis=1),
]
