import mpmath as mp
import numpy as np

from tests.support.op_table.case import case, positive, real
from tests.support.op_table.rows.special import row

# SciPy's is off by 3e-14 just below x = 2.
kv = np.vectorize(lambda v, x: float(mp.besselk(float(v), float(x))), otypes=[float])

CASES = [
    *(row(f"special.{name}", real(3)) for name in "i0 i1 i0e i1e j0 j1".split()),
    *(row(f"special.{name}", positive(3), positive(3)) for name in ("iv", "ive")),
    case("special.kv", positive(3), positive(3), reference=kv),
    case("special.kve", positive(3), positive(3), reference=lambda v, x: kv(v, x) * np.exp(x)),
]
