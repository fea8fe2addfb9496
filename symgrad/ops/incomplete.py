"""The scalar table: the incomplete gamma and beta functions, the t distribution, and inverses.

Each distribution has rows in float64 for the logarithm of its density, for that of either tail, and
for the first two derivatives of that in the shape parameters. The public functions use those.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from symgrad.core.nulls import grad_not_implemented
from symgrad.core.op import Terms
from symgrad.core.variable import Variable
from symgrad.dialect.maths import jets, tails
from symgrad.dialect.maths.jets import Jet, Part
from symgrad.dialect.primitives import convert
from symgrad.dialect.source import scalar_function
from symgrad.dialect.value import Value, unify
from symgrad.ir import expressions as ir
from symgrad.ir.expressions import Expression
from symgrad.ops.arithmetic import equal, isinf, log, masked_multiply, where
from symgrad.ops.elementwise import Elementwise, Limits, Partials, cast
from symgrad.ops.special import _row, digamma
from symgrad.ops.transcendental import exp, log1p

# `symgrad.tensor.special` offers these.
__all__ = ["betainc", "betaincinv", "gammainc", "gammaincc", "gammaincinv", "stdtr"]

# Below this logarithm of a tail, its asymptotic slope is more accurate than density / tail.
_FAR = -3e5


def _registered(kernel: Callable[..., Value], name: str, arity: int) -> Callable[..., Value]:
    """The CUDA target needs the arity, which an open-ended signature does not give."""
    kernel.__name__, vars(kernel)["arity"] = name, arity
    return scalar_function(kernel)


def _wide_row(
    name: str, function: Callable[..., Part], partials: Partials, arity: int, doc: str,
) -> Elementwise:  # fmt: skip
    """A row in float64, whose kernel and reference are one function of values or of arrays."""

    def kernel(*operands: Value) -> Value:
        return function(*unify(*operands))

    def reference(*arrays: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.asarray(function(*np.broadcast_arrays(*arrays)))

    return Elementwise(
        name, reference, partials, kernel=_registered(kernel, name, arity), arity=arity, doc=doc,
        loop=lambda kinds: ("float64",) * (arity + 1), limits=Limits.FLAT,
    )  # fmt: skip


def _on_jets(function: Callable[..., Jet]) -> Callable[..., Part]:
    return lambda *operands: function(*map(Jet, operands)).value


def _widened(operands: Sequence[Variable]) -> list[Variable]:
    return [cast(item, "float64") for item in operands]


class Distribution:
    """The rows of one distribution, whose operands are its shape parameters and then a point.

    `scores` gives the derivatives of the log density, one for each operand. `far_slope` is
    s - s' / s for the last score s, to which the slope of the logarithm of a tail tends.
    """

    def __init__(
        self, name: str, arity: int, tail: Callable[..., Jet], density: Callable[..., Jet],
        scores: Callable[..., list[Variable]], far_slope: Callable[..., Variable],
    ) -> None:  # fmt: skip
        self.arity, self._tail, self._scores, self._far_slope = arity, tail, scores, far_slope
        self.log_density = _wide_row(
            f"log_{name}_density", _on_jets(density), self._density_partials, arity,
            f"The logarithm of the density of the {name} distribution.",
        )  # fmt: skip
        self.log_tail = _wide_row(
            f"log_{name}_tail", self._derivative, self._tail_partials, arity + 1,
            "The logarithm of the lower tail, or of the upper if the first operand is not 0.",
        )  # fmt: skip
        self.shape_slope = _wide_row(
            f"log_{name}_tail_slope", self._derivative, self._slope_partials, arity + 2,
            f"The derivative of {self.log_tail} in the shape that the first operand numbers.",
        )  # fmt: skip
        self.shape_curvature = _wide_row(
            f"log_{name}_tail_curvature", self._derivative, self._curvature_partials, arity + 3,
            f"The derivative of {self.log_tail} in the shapes that the first two operands number.",
        )  # fmt: skip

    def _derivative(self, *operands: Part) -> Part:
        (*numbers, upper), (*shapes, x) = operands[: -self.arity], operands[-self.arity :]
        variables = [
            jets.variable(shape, [jets.select(number == index, 1.0, 0.0) for number in numbers])
            for index, shape in enumerate(shapes)
        ]
        return self._tail(upper != 0, *variables, Jet(x)).parts[-1]

    def _shape_slopes(self, upper: Variable | float, *at: Variable) -> list[Variable]:
        return [self.shape_slope(index, upper, *at) for index in range(self.arity - 1)]

    def _point_slope(self, upper: Variable, *at: Variable) -> Variable:
        tail, sign = self.log_tail(upper, *at), where(equal(upper, 0), 1, -1)
        far = where(equal(tail, -math.inf) & ~isinf(at[-1]), sign * math.inf, self._far_slope(*at))
        return where(tail < _FAR, far, sign * exp(self.log_density(*at) - tail))

    def _density_partials(self, g: Variable, out: Variable, *at: Variable) -> Terms:
        return [masked_multiply(g, score) for score in self._scores(*at)]

    def _tail_partials(self, g: Variable, out: Variable, upper: Variable, *at: Variable) -> Terms:
        # An empty tail has an infinite slope, but adds nothing as the end of an interval.
        slope = self._point_slope(upper, *at)
        point = where(equal(out, -math.inf), masked_multiply(g, slope), g * slope)
        return [0, *(g * slope for slope in self._shape_slopes(upper, *at)), point]

    def _slope_partials(
        self, g: Variable, out: Variable, number: Variable, upper: Variable, *at: Variable
    ) -> Terms:
        shapes = [self.shape_curvature(index, number, upper, *at) for index in range(len(at) - 1)]
        score, *others = self._scores(*at)[:-1]
        score = where(equal(number, 0), score, others[0]) if others else score
        mixed = masked_multiply(self._point_slope(upper, *at), score - out)
        return [0, 0, *(g * slope for slope in (*shapes, mixed))]

    def _curvature_partials(self, g: Variable, out: Variable, *operands: Variable) -> Terms:
        reason = "a second derivative in the shape parameters cannot be differentiated again"
        terms = (
            grad_not_implemented(self.shape_curvature, position, operand, reason)
            for position, operand in enumerate(operands[3:], 3)
        )
        return [0, 0, 0, *terms]

    def probability(self, name: str, upper: int, doc: str) -> Elementwise:
        """The row of one tail."""

        def formula(*at: Expression) -> Expression:
            wide = [ir.literal(upper, "float64"), *(ir.cast(item, "float64") for item in at)]
            return ir.cast(ir.call("exp", ir.call(self.log_tail.name, *wide)), at[0].dtype)

        def partials(g: Variable, out: Variable, *operands: Variable) -> Terms:
            at = _widened(operands)
            density = exp(self.log_density(*at))
            slopes = [out * slope for slope in self._shape_slopes(upper, *at)]
            return [g * cast(item, out.dtype) for item in (*slopes, -density if upper else density)]

        row = _row(
            name, partials, formula=formula, arity=self.arity, limits=Limits.BOUNDED, doc=doc
        )
        TAILS[row] = self, upper
        return row

    def quantile(self, name: str, function: Callable[..., Jet], doc: str) -> Elementwise:
        """The row of the lower tail's inverse, which is differentiated implicitly."""

        def kernel(*operands: Value) -> Value:
            wide = unify(*(convert(item, "float64") for item in operands))
            return convert(_on_jets(function)(*wide), operands[0].dtype)

        def partials(g: Variable, out: Variable, *operands: Variable) -> Terms:
            *shapes, p = _widened(operands)
            at = *shapes, row(*shapes, p)  # A float32 result may have rounded to an end.
            density = self.log_density(*at)
            scale = -exp(log(p) - density)
            slopes = [
                where(equal(slope, 0), 0, slope * scale) for slope in self._shape_slopes(0, *at)
            ]
            return [g * cast(item, out.dtype) for item in (*slopes, exp(-density))]

        native = _registered(kernel, name, self.arity)
        row = _row(name, partials, kernel=native, arity=self.arity, doc=doc)
        return row


# The distribution of each row that is a tail, and whether it is the upper one.
TAILS: dict[Elementwise, tuple[Distribution, int]] = {}


def _power_score(a: Variable, x: Variable) -> Variable:
    """The derivative of (a - 1) log(x), which for a = 1 is 0 also at x = 0."""
    return (a - 1) / where(equal(a, 1) & equal(x, 0), 1, x)


def _gamma_scores(a: Variable, x: Variable) -> list[Variable]:
    return [log(x) - digamma(a), _power_score(a, x) - 1]


def _gamma_far_slope(a: Variable, x: Variable) -> Variable:
    return where(isinf(x), -1, (a - 1 - x + (a - 1) / (a - 1 - x)) / x)


def _beta_scores(a: Variable, b: Variable, x: Variable) -> list[Variable]:
    both, point = digamma(a + b), _power_score(a, x) - _power_score(b, 1 - x)
    return [log(x) - digamma(a) + both, log1p(-x) - digamma(b) + both, point]


def _beta_far_slope(a: Variable, b: Variable, x: Variable) -> Variable:
    left, right = (a - 1) * (1 - x), (b - 1) * x
    return (left - right + (left * (1 - x) + right * x) / (left - right)) / (x * (1 - x))


def _student_scores(df: Variable, t: Variable) -> list[Variable]:
    square = t * t
    peak = digamma(0.5 * df + 0.5) - digamma(0.5 * df)
    shape = 0.5 * (peak - log1p(square / df) + (square - 1) / (df + square))
    return [shape, -(1 + 1 / df) * t / (1 + square / df)]


def _student_far_slope(df: Variable, t: Variable) -> Variable:
    return -(1 - 1 / df) / (1 / t + t / df) - 1 / t


_GAMMA = Distribution(
    "gamma", 2, tails.gamma_tail, tails.gamma_density, _gamma_scores, _gamma_far_slope
)
_BETA = Distribution("beta", 3, tails.beta_tail, tails.beta_density, _beta_scores, _beta_far_slope)
_STUDENT = Distribution(
    "student", 2, tails.student_tail, tails.student_density, _student_scores, _student_far_slope
)

gammainc = _GAMMA.probability(
    "gammainc", 0, "gammainc(a, x) is the regularised lower incomplete gamma function."
)
gammaincc = _GAMMA.probability("gammaincc", 1, "1 - gammainc(a, x), without cancellation.")
betainc = _BETA.probability(
    "betainc", 0, "betainc(a, b, x) is the regularised incomplete beta function."
)
betaincc = _BETA.probability("betaincc", 1, "1 - betainc(a, b, x), without cancellation.")
stdtr = _STUDENT.probability(
    "stdtr", 0, "stdtr(df, t) is the cumulative distribution function of Student's t."
)
gammaincinv = _GAMMA.quantile(
    "gammaincinv", tails.gamma_quantile, "gammaincinv(a, p) is the x at which gammainc(a, x) is p."
)
betaincinv = _BETA.quantile(
    "betaincinv",
    tails.beta_quantile,
    "betaincinv(a, b, p) is the x at which betainc(a, b, x) is p.",
)

# For each tail, the function of the same operands that gives 1 less it.
OTHER_TAILS: dict[Elementwise, Callable[..., Variable]] = {
    gammainc: gammaincc,
    gammaincc: gammainc,
    betainc: betaincc,
    betaincc: betainc,
    stdtr: lambda df, t: stdtr(df, -t),
}
