import numpy as np
from scipy import special

from tests.support.op_table.case import case, given, real, single, whole

X, CUBE = real(3, 4), real(2, 3, 4)
LARGE = given([[1000.0, 999.0, -np.inf], [-1000.0, -1001.0, -1002.0]])


def over_rows(function):
    return lambda x: function(x, axis=-1)


CASES = [
    case("logsumexp", X, reference=special.logsumexp),
    case("logsumexp", CUBE, axis=(0, 2), keepdims=True, reference=special.logsumexp),
    case("logsumexp", LARGE, axis=1, reference=special.logsumexp, smooth=False),
    case("logsumexp", given([-np.inf, -np.inf]), reference=special.logsumexp, smooth=False),
    case("special.softmax", real(5), reference=special.softmax),
    case("special.softmax", X, axis=0, reference=special.softmax),
    case("special.softmax", whole(3, 4), axis=None, reference=special.softmax),
    case("special.log_softmax", CUBE, axis=(0, 2), reference=special.log_softmax),
    case("nnet.softmax", single(3, 4), reference=over_rows(special.softmax)),
    case("nnet.softmax", LARGE, reference=over_rows(special.softmax), smooth=False),
    case("nnet.log_softmax", X, reference=over_rows(special.log_softmax)),
    case("nnet.log_softmax", LARGE, reference=over_rows(special.log_softmax), smooth=False),
    case("nnet.relu", X, reference=lambda x: np.maximum(x, 0)),
    case("nnet.relu", X, real(4), reference=lambda x, alpha: np.where(x > 0, x, alpha * x)),
]
