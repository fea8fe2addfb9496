"""Only at the rate 0 is dropout free of chance."""

import symgrad.tensor as st
from tests.support.op_table.case import case, real, single

STREAM = st.random.RandomStream(0)


def kept(x, rate, rng):
    return x


CASES = [
    case("nnet.dropout", real(3, 4), 0, STREAM, reference=kept),
    case("nnet.dropout", single(3, 4), 0, STREAM, reference=kept),
]
