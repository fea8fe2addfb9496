import numpy as np

import symgrad.tensor as st
from tests.support.op_table.case import case, given, real, single, whole

X, THREE = real(3, 4), given(3)

CASES = [
    case("zeros", (2, THREE)),
    case("ones", THREE, dtype="int8"),
    case("ones", ()),
    case("full", (THREE, 4), real(4)),
    case("full", (2, 0), 7),
    case("full", 3, 2.5, dtype="float32"),
    case("alloc", real(3, 1), 2, THREE, 4, reference=lambda x, *shape: np.full(shape, x)),
    case("zeros_like", X),
    case("ones_like", whole(3, 4), dtype="bool"),
    case("full_like", whole(3, 4), 2.5),
    case("full_like", X, real(), shape=(2, THREE)),
    # Only the shape and the dtype of these two are specified.
    case("empty", (2, THREE), build=lambda shape: st.ones_like(st.empty(shape)), reference=np.ones),
    case("empty_like", X, build=lambda x: st.ones_like(st.empty_like(x)), reference=np.ones_like),
    case("arange", given(5, "int8")),
    case("arange", given(9), THREE, given(-2)),
    case("arange", THREE, 1),
    case("arange", 1, given(6, "int32"), dtype="float32"),
    case("arange", 1, 2, 0.3),
    case("arange", given(0.5), given(2.9), given(0.7)),
    case("arange", single(low=2.2, high=2.8)),
    case("arange", given(2.0), 0.0, 0.5),
]
