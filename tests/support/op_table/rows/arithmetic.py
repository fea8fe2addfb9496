import operator

import numpy as np

from tests.support.op_table.case import case, given, positive, real, single, truth, whole

X, Y, ROW = real(3, 4), real(3, 4, seed=1), real(4)
SPECIAL = given([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5, -2.5, 0.5])
OTHER = given([1.0, np.inf, 2.0, 0.0, np.nan, -np.inf, -2.5, 0.0])
BYTES = given([-128, 127, 100, -7, 7, 0, -128, 3], "int8")
DIVISORS = given([-1, 2, 100, 2, -2, 0, 0, 3], "int8")
UNSIGNED = given([0, 255, 100, 7, 1, 0, 128, 3], "uint8")
SHIFTS = given([0, 1, 7, 8, 3, 2, 1, 100], "int8")
FLAGS, MORE_FLAGS = truth(8), truth(8, seed=1)
COMPARISONS = "equal not_equal less less_equal greater greater_equal".split()

CASES = [
    *(case(name, X, ROW) for name in "add subtract multiply divide mod hypot".split()),
    *(case(name, X, Y) for name in "maximum minimum floor_divide".split()),
    *(case(name, X) for name in "negative abs sign square reciprocal floor ceil trunc".split()),
    case("add", X, ROW, Y, 2, reference=lambda *terms: sum(terms)),
    case("multiply", X, ROW, Y, reference=lambda x, y, z: x * y * z),
    case("sqrt", positive(3, 4)),
    case("power", positive(3, 4), Y),
    *(case("power", X, exponent) for exponent in (0, 1, 2, 3, -2)),
    case("power", positive(3, 4), 0.5),
    case("power", 2, X),
    *(case("round", X, decimals) for decimals in (0, 2)),
    case("clip", X, -1, 0.5),
    case("clip", X, None, 0.5),
    case("clip", X, ROW, None),
    case("clip", X, ROW, Y),
    case("where", truth(3, 4), X, ROW),
    # An axis of length 1 broadcasts whether or not that is declared.
    case("multiply", real(3, 1), real(1, 4)),
    case("divide", real(), X),
    case("add", real(0, 4), ROW),
    # Python scalars are weak; NumPy's are not.
    case("multiply", single(8), 0.1),
    case("multiply", single(8), np.float64(0.1)),
    case("add", single(8), BYTES),
    case("add", single(8), whole(8)),
    case("where", FLAGS, single(8), 0),
    case("multiply", BYTES, 3),
    case("multiply", BYTES, 0.5),
    case("less", BYTES, 300),
    case("less", whole(8), given([2**63, 0, 1, 2, 3, 4, 5, 2**64 - 1], "uint64")),
    *(
        case(name, BYTES, DIVISORS)
        for name in "add subtract multiply divide floor_divide mod maximum".split()
    ),
    *(case(name, BYTES) for name in "negative abs sign square bitwise_not".split()),
    case("add", BYTES, UNSIGNED),
    case("add", FLAGS, MORE_FLAGS),
    case("power", BYTES, 3),
    case("power", whole(8), whole(8, low=0)),
    case("round", whole(8, low=-99, high=99), -1),
    case("clip", BYTES, -300, 5, reference=lambda x, low, high: np.minimum(x, high)),
    *(case(f"bitwise_{name}", BYTES, DIVISORS) for name in ("and", "or", "xor")),
    *(case(f"bitwise_{name}_shift", BYTES, SHIFTS) for name in ("left", "right")),
    case("bitwise_not", FLAGS),
    *(case(f"logical_{name}", SPECIAL, FLAGS) for name in ("and", "or", "xor")),
    case("logical_not", SPECIAL),
    *(case(name, SPECIAL, OTHER) for name in COMPARISONS),
    *(case(name, SPECIAL) for name in "isnan isinf isfinite".split()),
    *(
        case(name, SPECIAL, OTHER, smooth=False)
        for name in "maximum minimum divide floor_divide mod power hypot".split()
    ),
    *(case(name, SPECIAL, smooth=False) for name in "sign round floor sqrt abs".split()),
    case("clip", SPECIAL, -1, 1, smooth=False),
    *(
        case("cast", source, dtype, reference=np.astype, smooth=dtype != "float32")
        for source, dtype in [
            (real(8, low=-99, high=99), "int16"),
            (real(8), "float32"),
            (single(8), "float64"),
            (SPECIAL, "bool"),
            (BYTES, "uint32"),
            (FLAGS, "float32"),
        ]
    ),
    *(
        case(f"operator.{name}", *operands, build=function, reference=function)
        for name, operands in [
            *((name, (7, positive(3, 4))) for name in "sub truediv floordiv mod lt ge".split()),
            *((name, (5, whole(8, low=0))) for name in "and_ or_ xor lshift rshift".split()),
        ]
        for function in [getattr(operator, name)]
    ),
]
