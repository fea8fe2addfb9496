"""The logarithms of distribution functions in mpmath, and their derivatives by differences.

mpmath's own functions give up on large shapes, so there the textbook's series are summed.
"""

import mpmath as mp


def _series(ratio):
    """1 + ratio(0) + ratio(0) ratio(1) + ..."""
    total, term, n = mp.mpf(1), mp.mpf(1), 0
    while abs(term) > mp.eps * total:
        term *= ratio(n)
        total, n = total + term, n + 1
    return total


def _chosen(tail, is_other):
    return mp.log1p(-tail) if is_other else mp.log(tail)


def _gamma(a, x, is_upper):
    power = mp.exp(a * mp.log(x) - x - mp.loggamma(a))
    if x <= a + 3 * mp.sqrt(a) + 20:
        return _chosen(power / a * _series(lambda n: x / (a + n + 1)), is_upper)
    fraction = mp.mpf(0)
    for n in range(600, 0, -1):
        fraction = n * (a - n) / (x - a + 2 * n + 1 + fraction)
    return _chosen(power / (x - a + 1 + fraction), not is_upper)


def _beta(a, b, x, y, is_upper=False):
    if x > (a + 1) / (a + b + 2):
        a, b, x, y, is_upper = b, a, y, x, not is_upper
    power = mp.exp(a * mp.log(x) + b * mp.log(y) - mp.log(a * mp.beta(a, b)))

    def fraction(depth):
        """DLMF 8.17.22, from the bottom up."""
        rest = mp.mpf(1)
        for m in range(depth, -1, -1):
            rest = 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)) / rest
            rest = 1 + m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m)) / rest if m else rest
        return rest

    depth, old, new = 16, 0, fraction(16)
    while abs(new - old) > 1e12 * mp.eps * abs(new):
        depth *= 2
        old, new = new, fraction(depth)
    return _chosen(power / new, is_upper)


def _student(df, t):
    return _chosen(mp.exp(_beta(df / 2, 0.5, df / (df + t * t), t * t / (df + t * t))) / 2, t > 0)


LOGARITHMS = {
    "gammainc": lambda a, x: _gamma(a, x, False),
    "gammaincc": lambda a, x: _gamma(a, x, True),
    "betainc": lambda a, b, x: _beta(a, b, x, 1 - x),
    "stdtr": _student,
}


def derivative(name, point, *positions):
    """The logarithm, differentiated in the operand at each position. It needs some 60 digits."""
    point = list(map(mp.mpf, point))
    if not positions:
        return LOGARITHMS[name](*point)
    at, *others = positions
    step, sides = 1e-12 * min(abs(point[at]), abs(1 - point[at]) or 1), []
    for shift in (step, -step):
        moved = list(point)
        moved[at] += shift
        sides.append(derivative(name, moved, *others))
    return (sides[0] - sides[1]) / (2 * step)
