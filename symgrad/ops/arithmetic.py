"""The scalar table: arithmetic, comparisons, logic and selection."""

from __future__ import annotations

import operator
from functools import partial

import numpy as np

from symgrad.core import sizes
from symgrad.core.op import Terms
from symgrad.core.types import is_float, is_signed_integer
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.dialect.maths import arithmetic as kernels
from symgrad.dialect.maths import logarithmic, powers
from symgrad.ir import expressions as ir
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ir.expressions import Expression, Literal
from symgrad.ops.elementwise import (
    Elementwise,
    Limits,
    Partials,
    common_dtype,
    from_ufunc,
    loop_of,
    same_dtype,
)

# `symgrad.tensor` offers these as they are.
__all__ = [
    "bitwise_and", "bitwise_or", "bitwise_xor", "ceil", "divide", "equal", "floor", "floor_divide",
    "greater", "greater_equal", "hypot", "isfinite", "isinf", "isnan", "less", "less_equal", "log",
    "logical_and", "logical_not", "logical_or", "logical_xor", "maximum", "minimum", "negative",
    "not_equal", "power", "reciprocal", "sign", "sqrt", "square", "subtract", "trunc",
]  # fmt: skip

identity = Elementwise(
    "identity", lambda x: x, lambda g, out, x: g,
    loop=same_dtype, formula=lambda x: x,
    doc="x, as a new variable.",
)  # fmt: skip
add = from_ufunc(
    np.add, kernels.add, lambda g, out, x, y: (g, g), integer=operator.add, notation="+"
)
subtract = from_ufunc(
    np.subtract, kernels.subtract, lambda g, out, x, y: (g, -g), integer=operator.sub, notation="-"
)
multiply = from_ufunc(
    np.multiply, kernels.multiply, lambda g, out, x, y: (g * y, g * x),
    integer=operator.mul, limits=Limits.STEEP, notation="*",
)  # fmt: skip
divide = Elementwise(
    "divide", np.divide, lambda g, out, x, y: (g / y, -(g * out) / y),
    formula=partial(ir.call, "divide"), limits=Limits.STEEP, notation="/",
)  # fmt: skip


def _share(x: ir.Expression, rest: ir.Expression) -> ir.Expression:
    tests = ir.call("isinf", x, dtype="bool"), ir.call("isfinite", rest, dtype="bool")
    quotient = ir.call("divide", x, ir.call("add", x, rest))
    return ir.where(ir.call("bitwise_and", *tests), ir.literal(1, x.dtype), quotient)


share: Elementwise = Elementwise(
    "share",
    lambda x, rest: np.where(np.isinf(x) & np.isfinite(rest), 1, x / (x + rest)),
    lambda g, out, x, rest: (g * share(rest, x) / (rest + x), -(g * out) / (rest + x)),
    arity=2,
    formula=_share,
    doc="x / (x + rest). The quotient rule would cancel where x is much the greater.",
)
floor_divide = from_ufunc(
    np.floor_divide, kernels.floor_divide, integer=sizes.floor_divide, notation="//"
)
remainder = from_ufunc(
    np.remainder, kernels.remainder, lambda g, out, x, y: (g, -g * (x // y)),
    integer=sizes.remainder, notation="%",
)  # fmt: skip
negative = from_ufunc(
    np.negative, kernels.negative, lambda g, out, x: -g, integer=operator.neg, notation="-"
)
absolute = from_ufunc(
    np.absolute, kernels.absolute, lambda g, out, x: g * sign(x),
    integer=lambda n: sizes.maximum(n, -n), notation="abs",
)  # fmt: skip
sign: Elementwise = from_ufunc(np.sign, kernels.sign)
reciprocal = from_ufunc(
    np.reciprocal, kernels.reciprocal, lambda g, out, x: -(g * out) * out, limits=Limits.FLAT
)
square = from_ufunc(np.square, kernels.square, lambda g, out, x: g * (2 * x), limits=Limits.STEEP)
sqrt = from_ufunc(np.sqrt, kernels.sqrt, lambda g, out, x: g / (2 * out))

floor = from_ufunc(np.floor, kernels.floor, loop=same_dtype)
ceil = from_ufunc(np.ceil, kernels.ceil, loop=same_dtype)
trunc = from_ufunc(np.trunc, kernels.trunc, loop=same_dtype)
rint = from_ufunc(np.rint, kernels.rint, notation="round")


class _Selected(Elementwise):
    differentiable_inputs = 1


selected: Elementwise = _Selected(
    "selected", lambda x, live: np.where(live, x, 0),
    lambda g, out, x, live: (selected(g, live), 0),
    arity=2, loop=lambda kinds: (common_dtype(kinds[:1]), "bool", common_dtype(kinds[:1])),
    formula=lambda x, live: ir.where(live, x, ir.literal(0, x.dtype)), selects=True,
    doc="A derivative where its mask is true, and elsewhere 0, even if it came out as NaN.",
)  # fmt: skip


def _masked_partials(g: Variable, out: Variable, x: Variable, y: Variable) -> Terms:
    # Where only the convention gives a value, both derivatives are 0.
    live = not_equal(out, 0) | equal(x * y, 0)
    return selected(g * y, live), selected(g * x, live)


masked_multiply = Elementwise(
    "masked_multiply", lambda x, y: np.where((x == 0) | (y == 0), 0, x * y), _masked_partials,
    arity=2, selects=True, kernel=kernels.masked_multiply, notation="*",
    doc="The product in which 0 times anything is 0, as in 0 * log(0).",
)  # fmt: skip
masked_divide = Elementwise(
    "masked_divide", lambda x, y: np.where(x == 0, 0, x / y),
    lambda g, out, x, y: (g / y, selected(-(g * out) / y, not_equal(x, 0) | not_equal(y, 0))),
    arity=2, selects=True, kernel=kernels.masked_divide, notation="/",
    doc="The quotient in which 0 over anything is 0. Saved gradients hold it.",
)  # fmt: skip

log = from_ufunc(np.log, logarithmic.log, lambda g, out, x: g / x, limits=Limits.POLES)


def _power_partials(g: Variable, out: Variable, base: Variable, exponent: Variable) -> Terms:
    if isinstance(exponent, Constant) and exponent.data.all():
        by_base = exponent * base ** (exponent - 1)
    else:
        by_base = masked_multiply(exponent, base ** (exponent - 1))
    return g * by_base, g * masked_multiply(out, log(base))


def _power_formula(base: Expression, exponent: Expression) -> Expression:
    """Small whole powers are products, which are much faster and as accurate."""
    power = exponent.value if isinstance(exponent, Literal) else None
    one = ir.literal(1, base.dtype)
    if power == 0.5:
        return ir.call("sqrt", base)
    if power == -1 and is_float(base.dtype):
        return ir.call("divide", one, base)
    if power == -2 and is_float(base.dtype):
        inverse = ir.call("divide", one, base)
        return ir.call("multiply", inverse, inverse)
    if power in (2, 4):
        root = base if power == 2 else ir.call("multiply", base, base)
        return ir.call("multiply", root, root)
    if power == 3:
        return ir.call("multiply", ir.call("multiply", base, base), base)
    return one if power == 0 else base if power == 1 else ir.call("power", base, exponent)


def _power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    # As with ndarray's own operator, the power 0.5 is the square root, also of -inf and -0.
    return np.sqrt(base) if not exponent.ndim and exponent == 0.5 else np.power(base, exponent)


class _Power(Elementwise):
    def checks_data(self, node: Apply) -> bool:
        return is_signed_integer(node.outputs[0].dtype)

    def lower(self, emit: Emitter, *inputs: Array) -> Array:
        base, exponent = inputs
        known = isinstance(exponent.element, Literal) and exponent.element.value >= 0
        if is_signed_integer(emit.dtype) and is_signed_integer(exponent.dtype) and not known:
            allowed = ir.compare("greater_equal", exponent.element, ir.literal(0, exponent.dtype))
            message = "Integers to negative integer powers are not allowed."
            exponent = emit.guarded(exponent, allowed, emit.failure(ValueError, message))
        return super().lower(emit, base, exponent)


power = _Power(
    "power", _power, _power_partials,
    arity=2, loop=loop_of(np.power), formula=_power_formula, limits=Limits.STEEP, notation="**",
)  # fmt: skip


def _comparison(ufunc: np.ufunc, notation: str) -> Elementwise:
    def formula(left: Expression, right: Expression) -> Expression:
        if left.dtype == right.dtype:
            return ir.compare(ufunc.__name__, left, right)
        # int64 against uint64, which no dtype holds both of: a negative number is simply less.
        signed, answer = (left, ufunc(-1, 0)) if left.dtype == "int64" else (right, ufunc(0, -1))
        unsigned = ir.compare(ufunc.__name__, ir.cast(left, "uint64"), ir.cast(right, "uint64"))
        is_negative = ir.compare("less", signed, ir.literal(0, "int64"))
        return ir.where(is_negative, ir.literal(answer, "bool"), unsigned)

    return Elementwise(ufunc.__name__, ufunc, formula=formula, notation=notation)


equal: Elementwise = _comparison(np.equal, "eq")
not_equal: Elementwise = _comparison(np.not_equal, "neq")
less, less_equal = _comparison(np.less, "<"), _comparison(np.less_equal, "<=")
greater, greater_equal = _comparison(np.greater, ">"), _comparison(np.greater_equal, ">=")
isnan = from_ufunc(np.isnan, kernels.isnan)
isinf = from_ufunc(np.isinf, kernels.isinf)
isfinite = from_ufunc(np.isfinite, kernels.isfinite)


def _bitwise(ufunc: np.ufunc, notation: str) -> Elementwise:
    name = ufunc.__name__
    return Elementwise(name, ufunc, formula=partial(ir.call, name), notation=notation)


bitwise_and, bitwise_or = _bitwise(np.bitwise_and, "&"), _bitwise(np.bitwise_or, "|")
bitwise_xor, invert = _bitwise(np.bitwise_xor, "^"), _bitwise(np.invert, "~")
left_shift = from_ufunc(np.left_shift, kernels.left_shift, notation="<<")
right_shift = from_ufunc(np.right_shift, kernels.right_shift, notation=">>")


def _logical(ufunc: np.ufunc, bitwise: str) -> Elementwise:
    return Elementwise(
        ufunc.__name__,
        ufunc,
        loop=lambda kinds: ("bool",) * (len(kinds) + 1),
        formula=partial(ir.call, bitwise),
    )


logical_and = _logical(np.logical_and, "bitwise_and")
logical_or = _logical(np.logical_or, "bitwise_or")
logical_xor = _logical(np.logical_xor, "bitwise_xor")
logical_not = _logical(np.logical_not, "invert")

where: Elementwise = Elementwise(
    "where", np.where,
    lambda g, out, condition, x, y: (0, where(condition, g, 0), where(condition, 0, g)),
    arity=3, loop=lambda kinds: ("bool", *[common_dtype(kinds[1:])] * 3), formula=ir.where,
    selects=True,
)  # fmt: skip


def _sharing_ties(beats: Elementwise) -> Partials:
    def partials(g: Variable, out: Variable, x: Variable, y: Variable) -> Terms:
        tied = where(equal(x, y), 0.5 * g, 0)
        return where(beats(x, y), g, tied), where(beats(y, x), g, tied)

    return partials


maximum = from_ufunc(
    np.maximum, kernels.maximum, _sharing_ties(greater), integer=sizes.maximum, selects=True
)
minimum = from_ufunc(
    np.minimum, kernels.minimum, _sharing_ties(less), integer=sizes.minimum, selects=True
)
clip = Elementwise(
    "clip",
    lambda x, low, high: np.minimum(np.maximum(x, low), high),
    lambda g, out, x, low, high: (
        where((x >= low) & (x <= high), g, 0),
        where((x < low) & (low <= high), g, 0),
        where((x > high) | (low > high), g, 0),
    ),
    arity=3,
    loop=same_dtype,
    formula=lambda x, low, high: ir.call("minimum", ir.call("maximum", x, low), high),
    selects=True,
)
relu = Elementwise(
    "relu", lambda x: np.maximum(x, x.dtype.type(0)), lambda g, out, x: where(out > 0, g, 0),
    loop=same_dtype, formula=lambda x: ir.call("maximum", x, ir.literal(0, x.dtype)), selects=True,
    doc="x where it is positive, and otherwise 0.",
)  # fmt: skip


def _divide_or_zero_formula(x: Expression, y: Expression) -> Expression:
    zero = ir.literal(0, x.dtype)
    return ir.where(ir.compare("equal", y, zero), zero, ir.call("divide", x, y))


divide_or_zero: Elementwise = Elementwise(
    "divide_or_zero", lambda x, y: np.where(y == 0, 0, x / y),
    lambda g, out, x, y: (divide_or_zero(g, y), -divide_or_zero(g * out, y)),
    arity=2, formula=_divide_or_zero_formula, notation="/",
    doc="x / y, and 0 where y is 0. It gives a magnitude the gradient 0 at 0, as `abs` has.",
)  # fmt: skip
magnitude = Elementwise(
    "magnitude", np.sqrt, lambda g, out, x: 0.5 * divide_or_zero(g, out),
    formula=partial(ir.call, "sqrt"), notation="sqrt",
    doc="The square root of x, which is a sum of squares. At 0 its gradient is 0.",
)  # fmt: skip
hypot = from_ufunc(
    np.hypot,
    powers.hypot,
    lambda g, out, x, y: (g * divide_or_zero(x, out), g * divide_or_zero(y, out)),
    limits=Limits.STEEP,
)
