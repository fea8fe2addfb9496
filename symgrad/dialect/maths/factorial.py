"""The gamma function, its logarithm, and the derivatives of that. Negative x is reflected."""

from __future__ import annotations

import math

from symgrad.dialect.maths import floats
from symgrad.dialect.maths import special_coefficients as tables
from symgrad.dialect.maths.arithmetic import absolute, ceil, floor, rint
from symgrad.dialect.maths.exponential import exp_parts, expm1_near_zero, times_power_of_two
from symgrad.dialect.maths.floats import at_most, normal_square, polynomial, rarely, rational
from symgrad.dialect.maths.logarithmic import log
from symgrad.dialect.maths.powers import long_log, long_product, long_sum, power
from symgrad.dialect.primitives import any_lane, convert, loop_while, multiply_add, repeat, where
from symgrad.dialect.source import scalar_function
from symgrad.dialect.value import Value, constant, unify

_EULER = 0.5772156649015329
_PI_REST = {"float32": -8.742278e-08, "float64": 1.2246467991473532e-16}
_STIRLING_FROM = 6
_LOG_ROOT_TWO_PI = 0.9189385332046728, -3.8782941580672414e-17
_DIGAMMA_ROOT = {
    "float32": (1.4616321, 1.243815e-08),
    "float64": (1.4616321449683622, 9.549995429965697e-17),
}
_DIGAMMA_FACTOR_AT_QUARTER = 0.8722642327813634
# B(2), B(4) and so on.
_BERNOULLI = (
    1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798,
    -174611 / 330, 854513 / 138, -236364091 / 2730,
)  # fmt: skip


@scalar_function
def gammaln(x: Value) -> Value:
    size = absolute(x)
    logarithm, is_small = log(size), size < 0.5
    # A small x is taken as x + 1. The two zeros are factors, so nothing cancels near them.
    past_one = where(is_small, size, size - 1)
    slope = rational(past_one + 1, tables.GAMMALN_ABOVE, tables.GAMMALN_BELOW)
    near = multiply_add(past_one, past_one, -past_one) / multiply_add(past_one, slope, 1 / _EULER)
    series = _stirling_series(size) + (_LOG_ROOT_TWO_PI[0] - 0.5)
    far = multiply_add(size - 0.5, logarithm - 1, series)
    value = where(size < _STIRLING_FROM, where(is_small, near - logarithm, near + 0), far)

    def reflected() -> Value:
        finite = -log(absolute(x * _sine(x - rint(x)))) - value
        return where(x == -math.inf, x, where(x == rint(x), math.inf, finite))

    return rarely(_is_reflected(x), reflected, value)


@scalar_function
def gamma(x: Value) -> Value:
    # exp magnifies the error of its argument, so float32 needs more digits too.
    wide = convert(x, "float64")
    is_far = absolute(wide) > _STIRLING_FROM
    value = rarely(is_far, lambda: _far_gamma(wide), _near_gamma(wide))
    return convert(where((wide < 0) & (wide == rint(wide)), math.nan, value), x.dtype)


@scalar_function
def digamma(x: Value) -> Value:
    size, (high, low) = where(_is_reflected(x), 1 - x, absolute(x)), _DIGAMMA_ROOT[x.dtype]
    inverse = 1 / size
    slope = rational(size, tables.DIGAMMA_ABOVE, tables.DIGAMMA_BELOW)
    factor = multiply_add(size - 0.25, slope, _DIGAMMA_FACTOR_AT_QUARTER)
    near = multiply_add(size - high, factor, factor * -low) / where(_is_reflected(x), size, x)
    series = multiply_add(inverse, polynomial(normal_square(inverse), tables.DIGAMMA_TAIL), 0.5)
    value = where(size < 4, near, multiply_add(-inverse, series, log(size)))

    def reflected() -> Value:
        # The cotangent may be twice the result, so its roundings are carried along.
        rest = x - rint(x)
        above, below = _sine(0.5 - absolute(rest)), _sine(rest)
        cosine, lost = long_product(above, constant(math.pi, x.dtype))
        cotangent = cosine / below
        lost = multiply_add(above, _PI_REST[x.dtype], lost)
        lost = multiply_add(-cotangent, below, cosine) + lost
        return where(rest == 0, math.nan, value - cotangent - lost / below)

    return rarely(_is_reflected(x), reflected, value)


@scalar_function
def trigamma(x: Value) -> Value:
    """polygamma(1, x), many times faster."""
    size = absolute(x)
    step = 1 / (1 + size)
    excess = multiply_add(step, rational(step, tables.TRIGAMMA_ABOVE, tables.TRIGAMMA_BELOW), 0.5)
    following = 1 / (size + excess)

    def reflected() -> Value:
        sine = _sine(where(x == -math.inf, 0, x - rint(x)))
        return 1 / sine / sine - following

    return rarely(x < 0, reflected, 1 / size / size + following)


@scalar_function
def polygamma(order: Value, x: Value) -> Value:
    """(-1)^(n + 1) n! zeta(n + 1, x), for a whole n."""
    order, x = unify(order, x)
    count, wide = convert(order, "float64"), convert(x, "float64")

    def multiply(factor: Value, product: Value) -> list[Value]:
        return [factor + 1, where(factor <= count, product * factor, product)]

    # From 171 on, the factorial is infinite.
    start = [constant(1, "float64"), constant(1, "float64", x.lanes)]
    last = at_most(count, 171)
    size = loop_while(lambda factor, _: any_lane(factor <= last), multiply, start)[1]
    value = convert(where(_is_odd(count), size, -size) * _zeta(count, wide), x.dtype)
    return rarely(order == 0, lambda: digamma(x), where(order < 0, math.nan, value))


def _is_reflected(x: Value) -> Value:
    """Nearer to 0 than this, the pole is all that counts."""
    return x < -(2.0 ** -(floats.fraction_bits(x) + 2))


def _is_odd(whole: Value) -> Value:
    return floor(0.5 * whole) != 0.5 * whole


def _sine(rest: Value) -> Value:
    """sin(pi r) / pi, for |r| <= 1/2."""
    return floats.odd_series(rest, normal_square(rest), tables.SIN_PI)


def _stirling_series(size: Value) -> Value:
    inverse = 1 / size
    return inverse * polynomial(normal_square(inverse), tables.STIRLING)


def _near_gamma(x: Value) -> Value:
    """From gamma(1 + f), by factors that are exact. Small factorials come out exactly."""
    whole = rint(x)
    rest, is_above = x - whole, whole > 0
    inverse = multiply_add(rest, polynomial(rest, tables.RECIPROCAL_GAMMA), 1)
    product = where(is_above, 1, x)
    step, count = where(is_above, -1, constant(1, x.dtype)), where(is_above, whole - 1, -whole)
    for iteration in range(1, _STIRLING_FROM + 1):
        product = where(count >= iteration, product * multiply_add(step, iteration, x), product)
    return where(is_above, product, 1) / where(is_above, inverse, inverse * product)


def _far_gamma(x: Value) -> Value:
    """Stirling's formula, with the exponent as a sum of two floats."""
    size = at_most(absolute(x), 200)
    logarithm, logarithm_error = long_log(size)
    product, error = long_product(size - 0.5, logarithm - 1)
    exponent, sum_error = long_sum(product, constant(_LOG_ROOT_TWO_PI[0] - 0.5, x.dtype))
    error = multiply_add(size - 0.5, logarithm_error, error + sum_error + _LOG_ROOT_TWO_PI[1])
    error = error + _stirling_series(size)
    rest, word = exp_parts(where(x < 0, -exponent, exponent))
    grown = expm1_near_zero(rest + where(x < 0, -error, error))
    divisor = size * _sine(x - rint(x))
    reflected = (1 + grown) / where(_is_odd(rint(x)), -divisor, divisor)
    return times_power_of_two(where(x < 0, reflected, 1 + grown), word)


def _zeta(count: Value, x: Value) -> Value:
    """The sum of (x + k)^-(count + 1) over k >= 0."""
    # For a negative x, that is the positive terms, and all the negative ones but those beyond x.
    # A loop takes the three sums, so that their code is compiled once.
    is_negative = x < 0
    sign = where(_is_odd(count), 1, constant(-1, x.dtype))

    def add(iteration: Value, total: Value) -> list[Value]:
        first = where(is_negative, x - floor(x), x)
        start = where(iteration == 0, first, where(iteration == 1, ceil(x) - x, 1 - x))
        part = _positive_zeta(count, start)
        more = where(is_negative, total + where(iteration == 1, sign, -sign) * part, total)
        return [where(iteration == 0, part, more)]

    iterations = where(any_lane(is_negative), 3, constant(1, "int64"))
    total = repeat(iterations, add, [constant(0, x.dtype, x.lanes)])[0]
    return where((x <= 0) & (x == floor(x)), math.inf, total)


def _positive_zeta(count: Value, x: Value) -> Value:
    """Ten terms, the smallest first, and then Euler and Maclaurin's formula for all the others."""
    terms = 10
    inverse = 1 / (x + terms)
    square, series = normal_square(inverse), constant(0, x.dtype)
    for index, number in reversed(list(enumerate(_BERNOULLI, 1))):
        rising = (count + 2 * index) * (count + (2 * index + 1))
        series = multiply_add(rising * square, series, number / math.factorial(2 * index))
    others = multiply_add(multiply_add((count + 1) * inverse, series, 0.5), inverse, 1 / count)

    def add(_: Value, shift: Value, total: Value) -> list[Value]:
        base = x + shift
        # The power would magnify the rounding of its base.
        lost = where(base < 2.0**52, (x - (base - shift)) / base, 0)
        raised, is_last = power(base, -count), shift == terms
        term = where(is_last, raised * others, raised / base)
        mended = multiply_add(term, -where(is_last, count, count + 1) * lost, total)
        return [where(shift == 0, terms, shift - 1), where(lost == 0, total, mended) + term]

    start = [constant(terms - 1, x.dtype), constant(0, x.dtype, x.lanes)]
    return repeat(terms + 1, add, start)[1]
