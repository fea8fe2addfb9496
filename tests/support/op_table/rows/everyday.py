"""NumPy's functions that are built from other ops. `test_everyday.py` has their other arguments."""

import numpy as np

import symgrad.tensor as st
from tests.support.op_table.case import case, given, positive, real, whole

X, V, W, COUNTS = real(2, 3), real(3), real(3, seed=1), whole(5, low=0, high=2)


def in_tuple(function):
    return lambda *arguments: tuple(function(*arguments))


CASES = [
    case("hstack", [V, 1.5]),
    case("vstack", [X, V]),
    case("column_stack", [V, W]),
    case("block", [[V, 1.0]]),
    case("append", V, W),
    case("array_split", V, 2, build=in_tuple(st.array_split), reference=in_tuple(np.array_split)),
    case("unstack", X, build=lambda x: st.unstack(st.specify_shape(x, (2, None))), reference=tuple),
    case("meshgrid", V, W),
    case("ravel", X, "F"),
    case("cross", V, W),
    case("vecdot", X, V),
    case("inner", X, V),
    case("cov", X),
    case("corrcoef", X),
    case("average", V, weights=positive(3)),
    case("quantile", V, 0.3),
    case("percentile", COUNTS, 30),
    case("ptp", V),
    case("count_nonzero", COUNTS),
    *(case(name, V) for name in "nansum nanmean nanmax nanmin nanvar nanstd".split()),
    case("convolve", V, W),
    case("correlate", COUNTS, whole(2)),
    case("gradient", V),
    case("trapezoid", V),
    case("polyval", V, W),
    case("logspace", real(), 1.0, 3),
    case("select", [given([True, False, True])], [V], 2.0),
    case("copysign", V, W),
    case("nextafter", V, W, smooth=False),
    *(case(name, V) for name in "cbrt sinc deg2rad rad2deg signbit real imag asarray".split()),
    case("allclose", V, W),
    case("identity", given(2)),
    case("tril_indices", given(3)),
    case("triu_indices", given(3), 1),
    case("matrix_transpose", X),
    case("cumulative_sum", COUNTS, reference=np.cumsum),
    case("cumulative_prod", COUNTS, reference=np.cumprod),
    case("unique_values", COUNTS, reference=np.unique),
    *(case(f"unique_{name}", COUNTS) for name in ("all", "counts", "inverse")),
]
