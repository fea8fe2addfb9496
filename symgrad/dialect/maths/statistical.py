"""Normal quantiles, Owen's T and entropies. All but `entr` are computed in float64."""

from __future__ import annotations

import math

from symgrad.dialect.maths.arithmetic import absolute, isnan, sqrt
from symgrad.dialect.maths.exponential import exp, expm1
from symgrad.dialect.maths.floats import at_most, copysign, fused, rarely
from symgrad.dialect.maths.gaussian import _times_exp_of_square, erfcx, erfinv_at_depth, ndtr
from symgrad.dialect.maths.logarithmic import LOG_2, log, log1p
from symgrad.dialect.primitives import convert, multiply_add, repeat, where
from symgrad.dialect.source import scalar_function
from symgrad.dialect.value import Value, constant, unify

_LOG_2_LOW = 2.3190468138462996e-17  # What LOG_2 lacks.
_ROOT_TWO = 1.4142135623730951, -9.667293313452913e-17  # As a sum.
_DEEPEST_FITTED = 36  # The depth of the last float below 1, where erfinv's fit ends.
# The positive nodes of the Gauss-Legendre rule of 48 points, and their weights over 2 pi.
_RULE = (
    (0.03238017096286936, 0.010303324452123083), (0.0970046992094627, 0.010260108732156402),
    (0.1612223560688917, 0.010173858554132421), (0.22476379039468905, 0.010044935681609699),
    (0.28736248735545555, 0.00987388086246673), (0.34875588629216075, 0.009661411560873263),
    (0.4086864819907167, 0.009408418948084673), (0.4669029047509584, 0.00911596416469754),
    (0.523160974722233, 0.008785273870071846), (0.5772247260839727, 0.008417735097635558),
    (0.6288673967765136, 0.008014889437736443), (0.6778723796326639, 0.007578426572598536),
    (0.7240341309238146, 0.007110177190802593), (0.7671590325157404, 0.006612105311615203),
    (0.8070662040294426, 0.006086300052639477), (0.8435882616243935, 0.005534966878190217),
    (0.8765720202742479, 0.004960418372061117), (0.9058791367155696, 0.004365064591842865),
    (0.9313866907065543, 0.0037514031000153466), (0.9529877031604309, 0.0031220089012719064),
    (0.9705915925462473, 0.0024795251072957983), (0.9841245837228269, 0.0018266586163104065),
    (0.9935301722663508, 0.0011662164241604191), (0.9987710072524261, 0.0005018706115037885),
)  # fmt: skip


@scalar_function
def erfcinv(x: Value) -> Value:
    wide = convert(x, "float64")
    return convert(_inverse(1 - wide, -log(wide * (2 - wide))), x.dtype)


@scalar_function
def ndtri(x: Value) -> Value:
    wide = convert(x, "float64")
    return convert(_quantile(2 * wide - 1, -log(4 * wide * (1 - wide))), x.dtype)


@scalar_function
def ndtri_exp(x: Value) -> Value:
    wide = convert(x, "float64")
    is_far = wide < -40
    depth = where(is_far, -2 * LOG_2 - wide, -log(-4 * exp(wide) * expm1(wide)))
    return convert(_quantile(expm1((wide + LOG_2) + _LOG_2_LOW), depth), x.dtype)


def _quantile(x: Value, depth: Value) -> Value:
    inverse = _inverse(x, depth)
    exact = fused(inverse, _ROOT_TWO[0], inverse * _ROOT_TWO[1])
    return where(depth == math.inf, inverse, exact)


def _inverse(x: Value, depth: Value) -> Value:
    """erfinv(x). Where x has been rounded to 1 or -1, depth = -log(1 - x^2) has the digits."""

    def far() -> Value:
        target = depth + LOG_2

        def newton(_: Value, z: Value) -> list[Value]:
            scaled = erfcx(z)
            residual = fused(-z, z, target) + log(scaled)
            return [multiply_add(residual, scaled * (math.sqrt(math.pi) / 2), z)]

        guess = sqrt(target - 0.5 * (log(target) + math.log(math.pi)))
        return copysign(where(depth == math.inf, depth, repeat(3, newton, [guess])[0]), x)

    return rarely(depth > _DEEPEST_FITTED, far, erfinv_at_depth(x, depth))


@scalar_function
def owens_t(x: Value, y: Value) -> Value:
    x, y = unify(x, y)
    h, a = (absolute(convert(item, "float64")) for item in (x, y))
    is_wide, product = a > 1, where(h == 0, 0, a * h)
    narrow = _owens_integral(where(is_wide, product, h), where(is_wide, 1 / a, a))
    # T(h, a) + T(a h, 1 / a) has a closed form, of which T(h, a) is at least half if a > 1.
    near, far = ndtr(-h), ndtr(-product)
    wide = multiply_add(far, 0.5 - near, 0.5 * near) - narrow
    return copysign(convert(where(is_wide, wide, narrow), x.dtype), y)


def _owens_integral(h: Value, a: Value) -> Value:
    """For a <= 1. The integrand is even, and negligible from 8.7 / h on."""
    h = at_most(h, 64)
    end = where(a * h > 8.7, 8.7 / h, a)
    square, exponent, total = end * end, -0.5 * (h * end) * (h * end), constant(0, "float64")
    for node, weight in reversed(_RULE):
        total = total + weight * exp(node**2 * exponent) / multiply_add(square, node**2, 1)
    return _times_exp_of_square(total, h, -0.5) * end


@scalar_function
def entr(x: Value) -> Value:
    return where(x < 0, -math.inf, where(x == 0, 0, -x * log(x)))


@scalar_function
def rel_entr(x: Value, y: Value) -> Value:
    dtype = unify(x, y)[0].dtype
    x, y = (convert(item, "float64") for item in unify(x, y))
    ratio = x / y
    logarithm = where((ratio > 0.5) & (ratio < 2), log1p((x - y) / y), log(ratio))
    logarithm = rarely((ratio < 1e-300) | (ratio > 1e300), lambda: log(x) - log(y), logarithm)
    edge = where((x == 0) & (y >= 0), constant(0, "float64"), math.inf)
    is_usual = ((x > 0) & (y > 0)) | isnan(x) | isnan(y)
    return convert(where(is_usual, x * logarithm, edge), dtype)
