import numpy as np
from scipy import special

import symgrad.tensor as st
from tests.support.op_table.case import case, given, positive, real, single, whole

X, UNIT = real(8), real(8, low=-0.9, high=0.9)
BETWEEN_POLES = given([-2.4, -0.6, 0.3, 1.7, 2.2, 4.5, 6.5, 3.3])


def row(name, *arguments, **settings):
    return case(name, *arguments, reference=getattr(special, name.split(".")[-1]), **settings)


CASES = [
    *(row(name, X) for name in "erf erfc ndtr log_ndtr".split()),
    *(row(name, BETWEEN_POLES) for name in "gamma gammaln digamma".split()),
    row("erfcx", real(8, low=-1.0, high=6.0)),
    row("erfinv", UNIT),
    *(row(f"special.{name}", real(3, low=0.1, high=0.9)) for name in ["ndtri", "erfcinv", "entr"]),
    row("special.ndtri_exp", real(3, low=-3.0, high=-0.2)),
    row("special.owens_t", real(3), real(3, seed=1)),
    row("special.rel_entr", positive(3), positive(3, seed=1)),
    row("special.beta", positive(3), 1.5),
    row("special.multigammaln", real(3, low=1.0, high=5.0), 2),
    row("polygamma", whole(8, low=0, high=3), positive(8)),
    row("special.logit", real(8, low=0.1, high=0.9)),
    row("special.xlogy", X, positive(8)),
    row("special.xlog1py", X, UNIT),
    row("special.betaln", positive(8), real(8, low=0.5, high=20.0)),
    case("check", X, build=lambda x: st.check(x, x < 99, "too large"), reference=lambda x: x),
    row("erf", single(8)),
    row("gammaln", whole(8, low=1)),
    case("log1mexp", real(8, low=-3.0, high=-0.2), reference=lambda x: np.log(-np.expm1(x))),
]
