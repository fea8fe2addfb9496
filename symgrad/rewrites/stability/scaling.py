"""Finds the `Scaled` form of an expression from those of its operands.

An expression has one only if some factor has a known logarithm. Any other is ordinary, and stays as
it is written. The weight of a form is ordinary too, which is why the rules that use forms end.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator
from typing import NamedTuple, TypeAlias

from symgrad.core.source_line import inheriting
from symgrad.core.types import is_inexact
from symgrad.core.variable import Apply, Variable
from symgrad.ops.arithmetic import (
    absolute,
    add,
    divide,
    equal,
    log,
    multiply,
    negative,
    power,
    reciprocal,
    sqrt,
    square,
    subtract,
    where,
)
from symgrad.ops.cumulative import Cumulative
from symgrad.ops.elementwise import Cast, applied, cast
from symgrad.ops.log_domain import finite_sign, weighted_exp
from symgrad.ops.products import MatMul
from symgrad.ops.reductions import Reduce
from symgrad.ops.views import SpecifyShape, broadcast_like, length, with_axes
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.spellings import VIEWS
from symgrad.rewrites.stability import known_logarithms as known
from symgrad.rewrites.stability.bessel_logarithms import modified_bessel
from symgrad.rewrites.stability.scaled import Scaled, log_of_power, number, sum_of

# A higher power of a weight could leave the range of floats.
HIGHEST_POWER = 4


class Use(NamedTuple):
    """What a form is wanted for.

    If not `for_log`, it will be turned back into a value, and only exponentials are worth that. A
    term `in_sum` may be 0 where the sum is not, so its zeros must stay in its weight.
    """

    for_log: bool
    in_sum: bool = False

    @property
    def allows_log_of_zero(self) -> bool:
        return self.for_log and not self.in_sum


FOR_LOG, FOR_VALUE = Use(True), Use(False)
# A step yields each operand whose form it needs, and is sent the form. So nothing recurses.
Step: TypeAlias = Generator[tuple[Variable, Use], Scaled | None, Scaled | None]


def scaled(variable: Variable, facts: Facts, use: Use) -> Scaled | None:
    """The form of `variable`, or None if it is ordinary. Each is worked out once."""
    memo = facts.scaled
    stack = [] if (variable, use) in memo else [((variable, use), _form(variable, use, facts))]
    answer = None
    while stack:
        key, step = stack[-1]
        try:
            with inheriting(key[0].source):
                wanted = step.send(answer)
        except StopIteration as finished:
            answer = memo[stack.pop()[0]] = finished.value
            continue
        answer = memo.get(wanted)
        if wanted not in memo:
            stack.append((wanted, _form(*wanted, facts)))
    return memo[variable, use]


def _form(variable: Variable, use: Use, facts: Facts) -> Step:
    node = variable.owner
    if node is None or variable in facts.opaque or not is_inexact(variable.dtype):
        return None
    found = known.exponential(variable, facts)
    if use.for_log:
        found = found or known.smooth_function(variable, facts, use.in_sum)
        found = found or modified_bessel(variable, facts, use.in_sum)
    if use.allows_log_of_zero:
        found = found or known.difference(variable, facts) or known.determinant(variable, facts)
    step = _step_for(node)
    return found if found or not step else (yield from step(node, use, facts))


def _step_for(node: Apply) -> Callable[[Apply, Use, Facts], Step] | None:
    op = node.op
    if isinstance(op, Reduce | Cumulative) and op.combine == "multiply":
        return _long_product
    if isinstance(op, Reduce):
        return _total if op.combine == "add" else None
    if isinstance(op, (*VIEWS, Cast)):
        return _cast if isinstance(op, Cast) else _view
    return _dot if isinstance(op, MatMul) else _STEPS.get(op)


def _operand(x: Variable, form: Scaled | None, dtype: str, use: Use, facts: Facts) -> Scaled:
    """The form of an operand in the result's dtype, also if it is ordinary."""
    if form:
        return form.mapped(lambda part: cast(part, dtype))
    is_positive = facts.is_count(x) or (facts.fill(x) or 0) > 0
    x = cast(x, dtype)
    return Scaled(offset=log(x)) if use.for_log and is_positive else Scaled(weight=x)


def _in_full(form: Scaled, model: Variable, facts: Facts) -> Scaled:
    """With each part in the shape of the whole."""
    if len(form.parts) == 1:
        return form
    shape = facts.shape(model)
    return form.mapped(
        lambda part: part if facts.shape(part) == shape else broadcast_like(part, model)
    )


def _signs(form: Scaled) -> Scaled:
    """Marks a weight that is made of signs as one."""
    return form if form.weight is None else form._replace(weight=finite_sign(form.weight))


def _cast(node: Apply, use: Use, facts: Facts) -> Step:
    form = (yield node.inputs[0], use) if node.outputs[0].dtype == "float64" else None
    return form and form.mapped(lambda part: cast(part, "float64"))


def _view(node: Apply, use: Use, facts: Facts) -> Step:
    x, *others = node.inputs
    form = yield x, use
    return form and _in_full(form, x, facts).mapped(lambda part: node.op(part, *others))


def _sign_change(node: Apply, use: Use, facts: Facts) -> Step:
    if not (form := (yield node.inputs[0], use)):
        return None
    if form.weight is not None:
        return form._replace(weight=node.op(form.weight))
    return form if node.op is absolute else form._replace(weight=number(-1, node.outputs[0].dtype))


def _product(node: Apply, use: Use, facts: Facts) -> Step:
    (x, y), dtype = node.inputs, node.outputs[0].dtype
    forms = (yield x, use), (yield y, use)
    if not any(forms):
        return None
    left, right = _operand(x, forms[0], dtype, use, facts), _operand(y, forms[1], dtype, use, facts)
    # An offset of 0 would keep a cost and its gradient from sharing their work.
    left, right = (
        Scaled() if facts.fill(z) == 1 and not z.ndim else form
        for z, form in ((x, left), (y, right))
    )
    combined = Scaled.times if node.op is multiply else Scaled.over
    is_alone = right.weight is None or (left.weight is None and node.op is multiply)
    if is_alone or not use.allows_log_of_zero:
        return combined(left, right)
    if node.op is divide and not forms[1] and applied(y, sqrt):
        return left.over(Scaled(offset=log(cast(y, dtype))))
    return _signs(combined(left.with_sign_as_weight(), right.with_sign_as_weight()))


def _weighted(node: Apply, use: Use, facts: Facts) -> Step:
    """The terms of a sum that is shifted already are ordinary."""
    if use.in_sum:
        return None
    (weight, x), dtype = node.inputs, node.outputs[0].dtype
    form = Scaled(exponent=cast(x, dtype))
    if not weight.ndim and facts.fill(weight) == 1:
        return form
    return _operand(weight, (yield weight, use), dtype, use, facts).times(form)


def _power(node: Apply, use: Use, facts: Facts) -> Step:
    (x, *others), dtype = node.inputs, node.outputs[0].dtype
    exponent = cast(others[0], dtype) if others else number(_POWERS[node.op], dtype)
    value = None if exponent.ndim else facts.fill(exponent)
    size = math.inf if value is None else abs(value)
    form = yield x, use
    if value is not None and not 0 < size < math.inf:
        return None
    if use.allows_log_of_zero:
        # A square is too seldom out of range to take a product apart for.
        if not form and size <= 2:
            return None
        form = _operand(x, form, dtype, use, facts).with_sign_as_weight()
    elif not form or (form.has_sum and use.in_sum):
        return None
    if size > HIGHEST_POWER and form.weight is not None and not use.allows_log_of_zero:
        return None
    form = _operand(x, form, dtype, use, facts)
    result = form._replace(weight=None).mapped(lambda part: log_of_power(exponent, part))
    if form.weight is not None:
        result = result._replace(weight=node.op(form.weight, *others))
    return _signs(result) if use.allows_log_of_zero else result


def _long_product(node: Apply, use: Use, facts: Facts) -> Step:
    """prod and cumprod are sums of logarithms."""
    (x,), op = node.inputs, node.op
    choice = applied(x, where)
    if not use.for_log or applied(choice.inputs[2] if choice else x, finite_sign):
        return None
    form = _in_full((yield x, use) or Scaled(weight=x), x, facts)
    weight = form.weight
    if weight is not None and (use.in_sum or isinstance(op, Cumulative)):
        # A zero stays in the weight, for the sake of results that it does not make infinite.
        is_zero = equal(weight, 0)
        form = form._replace(weight=where(is_zero, 1, weight)).with_sign_as_weight()
        weight = op(where(is_zero, weight, finite_sign(weight)))
    elif weight is not None:
        form = form.with_sign_as_weight()
        weight = finite_sign(op(form.weight))
    summed = Reduce("add", op.axes) if isinstance(op, Reduce) else Cumulative("add")
    return form._replace(weight=None).mapped(summed)._replace(weight=weight)


def _choice(node: Apply, use: Use, facts: Facts) -> Step:
    (condition, x, y), dtype = node.inputs, node.outputs[0].dtype
    pairs = [(x, (yield x, use)), (y, (yield y, use))]
    if not any(form for _, form in pairs):
        return None
    if any(not form and facts.fill(side) is None for side, form in pairs):
        return None
    left, right = (_operand(side, form, dtype, use, facts) for side, form in pairs)

    def chosen(a: Variable | None, b: Variable | None, neutral: int) -> Variable | None:
        if a is None and b is None:
            return None
        return where(condition, neutral if a is None else a, neutral if b is None else b)

    return Scaled(
        chosen(left.weight, right.weight, 1),
        chosen(left.exponent, right.exponent, 0),
        chosen(left.offset, right.offset, 0),
        left.has_sum or right.has_sum,
    )


def _sum(node: Apply, use: Use, facts: Facts) -> Step:
    (x, y), dtype, inner = node.inputs, node.outputs[0].dtype, use._replace(in_sum=True)
    first, second = (yield x, inner), (yield y, inner)
    if not (first and second):
        # With an ordinary term the sum does not underflow, and only an exponential overflows.
        form, other = (first, y) if first else (second, x)
        if not form or form.exponent is None:
            return None
        # One exponential deep inside ordinary arithmetic is no reason to rewrite all of that.
        if facts.fill(other) is None and (use.in_sum or form.has_sum):
            return None
    left, right = _operand(x, first, dtype, use, facts), _operand(y, second, dtype, use, facts)
    if node.op is subtract:
        right = right.times(Scaled(weight=number(-1, dtype)))
    return sum_of([left, right], (), use.for_log, use.in_sum)


def _total(node: Apply, use: Use, facts: Facts) -> Step:
    form = yield node.inputs[0], use._replace(in_sum=True)
    axes = node.op.axes if isinstance(node.op, Reduce) else ()
    return sum_of([form], axes, use.for_log, use.in_sum) if form and axes else None


def _dot(node: Apply, use: Use, facts: Facts) -> Step:
    """exp(x) @ w for a vector w. Other products would need more exponentials than were written."""
    dtype, inner = node.outputs[0].dtype, use._replace(in_sum=True)
    for index, x in enumerate(node.inputs):
        w, axis = node.inputs[1 - index], max(x.ndim - 1 - index, 0)
        if w.ndim == 1 and (use.for_log or x.ndim == 1) and (yield x, inner):
            w = SpecifyShape((0,))(w, length(x, axis))  # Unlike `*`, `@` stretches no length of 1.
            terms = cast(x, dtype) * with_axes(w, range(1, x.ndim - axis))
            form = yield terms, inner
            return form and sum_of([form], (axis,), use.for_log, use.in_sum)
    return None


_POWERS: dict[object, float] = {sqrt: 0.5, square: 2, reciprocal: -1}
_STEPS: dict[object, Callable[[Apply, Use, Facts], Step]] = {
    **dict.fromkeys([negative, absolute], _sign_change),
    **dict.fromkeys([multiply, divide], _product),
    **dict.fromkeys([power, *_POWERS], _power),
    **dict.fromkeys([add, subtract], _sum),
    weighted_exp: _weighted,
    where: _choice,
}
