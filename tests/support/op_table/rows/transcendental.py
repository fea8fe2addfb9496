import numpy as np
from scipy import special

from tests.support.op_table.case import case, given, positive, real, single, whole

X, UNIT = real(8), real(8, low=-0.9, high=0.9)
EXTREME = given([np.nan, np.inf, -np.inf, 0.0, 800.0, -800.0, 1e-20, -40.0])


def softplus(x):
    return np.logaddexp(x, 0)


CASES = [
    *(case(name, X) for name in "exp exp2 expm1 sin cos arctan sinh cosh tanh arcsinh".split()),
    *(case(name, positive(8)) for name in "log log2 log10".split()),
    *(case(name, UNIT) for name in "log1p tan arcsin arccos arctanh".split()),
    case("arccosh", real(8, low=1.2, high=4.0)),
    case("arctan2", X, UNIT),
    case("logaddexp", X, UNIT),
    case("sigmoid", X, reference=special.expit),
    case("softplus", X, reference=softplus),
    case("exp", single(8)),
    case("tanh", single(8)),
    case("sigmoid", single(8), reference=special.expit),
    case("exp", whole(8)),
    case("sin", whole(8, dtype="int16")),
    *(case(name, EXTREME, smooth=False) for name in "exp expm1 log log1p tanh".split()),
    case("sigmoid", EXTREME, reference=special.expit, smooth=False),
    case("softplus", EXTREME, reference=softplus, smooth=False),
    case("logaddexp", EXTREME, EXTREME, smooth=False),
]
