"""The special functions in mpmath, by the names of their traced functions."""

import mpmath
from mpmath import mp


def erfc(x):
    # mpmath's own overflows on the way for a huge x.
    return mp.erfc(x) if abs(x) < 1e8 else mp.exp(-x * x) * erfcx(x) if x > 0 else mp.mpf(2)


def erfcx(x):
    if x < 1e8:
        return mp.exp(x * x) * erfc(x)
    return (1 - 0.5 / x**2 + 0.75 / x**4) / (x * mp.sqrt(mp.pi))


def ndtr(x):
    return erfc(-x / mp.sqrt(2)) / 2


def log_ndtr(x):
    return mp.log(ndtr(x)) if x < 0 else mp.log1p(-ndtr(-x))


def log_ndtr_slope(x):
    return mp.sqrt(2 / mp.pi) / erfcx(-x / mp.sqrt(2))


def erfcx_ratio(order, x):
    with mp.workdps(120):
        ratio = 1 / (mp.sqrt(mp.pi) * erfcx(x)) - x
        for count in range(1, int(order)):
            ratio = count / (2 * ratio) - x
        return ratio


def polygamma(order, x):
    if x > 0:
        with mp.workdps(mp.dps + 20):
            return mp.psi(int(order), x)
    rest = x - mp.floor(x)
    poles = mp.zeta(order + 1, rest) - (-1) ** order * mp.zeta(order + 1, mp.ceil(x) - x)
    return (-1) ** order * (polygamma(order, 1 - x) - mp.factorial(order) * poles)


EXACT = {
    "erf": lambda x: mp.erf(x) if abs(x) < 1e8 else mp.sign(x),
    "erfc": erfc,
    "erfcx": erfcx,
    "erfcx_ratio": erfcx_ratio,
    "erfinv": mpmath.erfinv,
    "ndtr": ndtr,
    "log_ndtr": log_ndtr,
    "log_ndtr_slope": log_ndtr_slope,
    "gamma": mpmath.gamma,
    "gammaln": lambda x: mp.loggamma(x).real,
    "digamma": lambda x: mp.digamma(x) if x > 0 else mp.digamma(1 - x) - mp.pi * cotpi(x),
    "trigamma": lambda x: mp.psi(1, x) if x > 0 else (mp.pi / mp.sinpi(x)) ** 2 - mp.psi(1, 1 - x),
    "polygamma": polygamma,
    "log1mexp": lambda x: mp.log1p(-mp.exp(x)) if x < -1 else mp.log(-mp.expm1(x)),
    "logit": lambda x: mp.log(x / (1 - x)),
}


def cotpi(x):
    return mp.cospi(x) / mp.sinpi(x)
