import numpy as np

import symgrad.tensor as st
from tests.support.op_table.case import case, real


def row(function, *arguments, signature=None):
    return case(
        "vectorize",
        *arguments,
        build=st.vectorize(function, signature),
        reference=np.vectorize(function, signature=signature),
    )


CASES = [
    row(lambda x, y: x * x * y, real(2, 1), real(3)),
    row(lambda a, v: (a @ v, v.max()), real(2, 3, 4), real(2, 1, 4), signature="(m,n),(n)->(m),()"),
]
