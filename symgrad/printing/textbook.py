"""Copies a graph without the precautions that make its derivatives hard to read.

A function such as `var` stays one word, and has the rule that a textbook gives it. A derivative
that passed through one is then taken again, from the copy. It differs from the real one only at
ties, kinks and extremes.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from symgrad.core.nulls import is_disconnected, is_null
from symgrad.core.origins import PublicCall, variables_in
from symgrad.core.replacement import rebuilt
from symgrad.core.source_line import inheriting
from symgrad.core.variable import Apply, Variable, Variables
from symgrad.loops.scan import Scan
from symgrad.ops import arithmetic, bessel, special
from symgrad.ops.arithmetic import identity, log, sign, sqrt, where
from symgrad.ops.elementwise import Elementwise, Limits, Partials
from symgrad.ops.gathering import Gather, Scatter
from symgrad.ops.transcendental import arccosh, arcsinh, arctan2, exp, expm1, logaddexp, sigmoid
from symgrad.ops.views import Reshape, disconnected, lengths, sum_like
from symgrad.printing.distributions import DISTRIBUTION_RULES
from symgrad.printing.forms import changed
from symgrad.printing.matrix_rules import spoken_matrix_op
from symgrad.printing.recurrences import last_state, spoken_loop
from symgrad.printing.spoken import Spoken, Unspeakable, bound_arguments, call_form, is_derivative


def _twin(op: Elementwise, partials: Partials) -> Elementwise:
    """The same function with another rule. No rewrite knows it."""
    twin = object.__new__(Elementwise)
    vars(twin).update(vars(op), partials=partials, limits=Limits.NONE)
    return twin


class _DistinctWrites(Scatter):
    """No index is written twice."""

    stored_name = None  # type: ignore[assignment]

    def grad(self, inputs: Variables, output_grads: Variables) -> Variables:
        (_, y, *indices), (g,) = inputs, output_grads
        taken = sum_like(Gather(self.axis)(g, *indices), y)
        return [self(g, np.zeros((), g.dtype), *indices), taken, *disconnected(indices)]


def _density(x: Variable) -> Variable:
    return exp(-(x**2) / 2) / math.sqrt(2 * math.pi)


_ERF_SLOPE = 2 / math.sqrt(math.pi)
_RULES: dict[Elementwise, Partials] = {
    arithmetic.maximum: lambda g, out, x, y: (where(x > y, g, 0), where(x > y, 0, g)),
    arithmetic.minimum: lambda g, out, x, y: (where(x < y, g, 0), where(x < y, 0, g)),
    arithmetic.absolute: lambda g, out, x: g * sign(x),
    arithmetic.relu: lambda g, out, x: where(x > 0, g, 0),
    arithmetic.hypot: lambda g, out, x, y: (g * x / out, g * y / out),
    arctan2: lambda g, out, y, x: (g * x / (x**2 + y**2), -g * y / (x**2 + y**2)),
    arcsinh: lambda g, out, x: g / sqrt(x**2 + 1),
    arccosh: lambda g, out, x: g / sqrt(x**2 - 1),
    logaddexp: lambda g, out, x, y: (g * sigmoid(x - y), g * sigmoid(y - x)),
    special.log1mexp: lambda g, out, x: -g / expm1(-x),
    special.ndtr: lambda g, out, x: g * _density(x),
    special.log_ndtr: lambda g, out, x: g * _density(x) / _SWAPS[special.ndtr](x),
    special.erfc: lambda g, out, x: -g * _ERF_SLOPE * exp(-(x**2)),
    special.erfcx: lambda g, out, x: g * (2 * x * out - _ERF_SLOPE),
    bessel.i0: lambda g, out, x: g * _SWAPS[bessel.i1](x),
    bessel.i1: lambda g, out, x: g * (_SWAPS[bessel.i0](x) - out / x),
    bessel.i0e: lambda g, out, x: g * (_SWAPS[bessel.i1e](x) - sign(x) * out),
    bessel.i1e: lambda g, out, x: g * (_SWAPS[bessel.i0e](x) - out / x - sign(x) * out),
    bessel.j0: lambda g, out, x: -g * _SWAPS[bessel.j1](x),
    bessel.j1: lambda g, out, x: g * (_SWAPS[bessel.j0](x) - out / x),
    **DISTRIBUTION_RULES,
}
_SWAPS: dict[object, Callable[..., Variable]] = {
    **{op: _twin(op, partials) for op, partials in _RULES.items()},
    arithmetic.magnitude: sqrt,
    arithmetic.share: lambda x, rest: x / (x + rest),
    special.xlogy: lambda x, y: x * log(y),
    special.xlog1py: lambda x, y: x * log(1 + y),
}


class Textbook:
    """`copies` maps each variable met so far to its copy, which is itself if nothing differs.

    The `named` ones are those that the user named, operands first. A `derived` variable depends on
    a derivative or a loop. Of `words`, the printer may use those that the user did.
    """

    def __init__(self) -> None:
        self.copies: dict[Variable, Variable] = {}
        self.named: list[Variable] = []
        self.derived: set[Variable] = set()
        self.words: set[str] = set()
        self._results: dict[int, tuple[PublicCall, Variables | None]] = {}

    def __call__(self, outputs: Sequence[Variable]) -> Variables:
        copies, stack = self.copies, list(outputs)[::-1]
        while stack:
            if (variable := stack[-1]) in copies:
                stack.pop()
            elif (node := variable.owner) is None:
                copies[variable] = variable
            elif pending := [x for x in self._sources(variable, node) if x not in copies]:
                stack += pending[::-1]
            else:
                with inheriting(node.source):
                    self._copy(variable, node)
        return [copies[output] for output in outputs]

    def _sources(self, variable: Variable, node: Apply) -> Variables:
        """Its node's inputs are needed only if its call gives no copy."""
        if not (origin := variable.origin) or not _has_reading(origin.call):
            return node.inputs
        arguments = origin.call.variables
        if not all(item in self.copies for item in arguments):
            return arguments
        with inheriting(node.source):
            return [] if self._of_call(origin.call) else node.inputs

    def _copy(self, variable: Variable, node: Apply) -> None:
        origin, sources = variable.origin, node.inputs
        if origin:
            self.words.add(origin.call.function.__name__)
        if origin and _has_reading(origin.call) and (results := self._of_call(origin.call)):
            pairs, sources = [(variable, results[origin.place or 0])], origin.call.variables
        else:
            copied = self._of_node(node, [self.copies[item] for item in node.inputs])
            pairs = [
                pair
                for pair in zip(node.outputs, copied, strict=True)
                if not pair[0].origin or pair[0] is variable
            ]
        is_derived = is_derivative(variable) or not self.derived.isdisjoint(sources)
        for old, new in pairs:
            if old in self.copies:
                continue
            self.copies[old] = new
            self.copies.setdefault(new, new)
            self.derived.update([old] if is_derived or isinstance(node.op, Scan) else ())
            if old.name and old.name.isidentifier():
                self.named.append(old)

    def _of_node(self, node: Apply, inputs: Variables) -> Variables:
        if node.op in _SWAPS and node.outputs[0].dtype[0] == "f":
            return [_SWAPS[node.op](*inputs)]
        if isinstance(node.op, Scan) and node.op.stop is None and not node.op.kept_rows:
            count, results = len(self.named), spoken_loop(node, inputs, self)
            del self.named[count:]  # Those of the body have values only inside the loop.
            return results
        if (state := last_state(node, inputs)) is not None:
            return [identity(state)]
        if any(map(is_null, inputs)):
            return node.outputs
        if type(node.op) is Scatter and not node.op.adds:
            return [_DistinctWrites(node.op.axis, adds=False)(*inputs)]
        return spoken_matrix_op(node, inputs, self) or rebuilt(node, inputs).outputs

    def _of_call(self, call: PublicCall) -> Variables | None:
        if id(call) not in self._results:
            self._results[id(call)] = (
                call,
                self._called(call, call.changed(self.copies.__getitem__)),
            )
        return self._results[id(call)][1]

    def _called(self, original: PublicCall, call: PublicCall) -> Variables | None:
        reading = call.reading
        if reading.meaning:
            return [identity(self([reading.meaning(*call.arguments, **call.keywords)])[0])]
        if not reading.is_derivative and (bound := bound_arguments(call)).arguments.get("keepdims"):
            shape, bound.arguments["keepdims"] = lengths(_run(call)[0]), False
            (result,) = self._spoken(call._replace(arguments=bound.args, keywords=bound.kwargs))
            return [Reshape()(result, *shape)]
        if not reading.is_derivative:
            return self._spoken(call)
        # A rule that the user put in for an op would not find its twin.
        if call.keywords.get("overrides") or all(x is self.copies[x] for x in original.variables):
            return None
        try:
            with warnings.catch_warnings(action="ignore"):
                results = _run(call)
        except Unspeakable:
            return None
        for result in results:
            result.origin = result.name = None
        return self(results)

    def _spoken(self, call: PublicCall) -> Variables:
        operands = list(dict.fromkeys(call.variables))
        written, models = call_form(call), _run(call)

        def form(*forms: Any) -> Any:
            given = dict(zip(operands, forms, strict=True))
            return changed(written, lambda x: given.get(x, x))

        def rule(inputs: Variables, outputs: Variables, seeds: Variables) -> list[Variable | None]:
            arguments = _arguments(call.changed(dict(zip(operands, inputs, strict=True)).get))
            assert call.reading.slopes
            slopes: Mapping[str, Variable] = {}
            if len(outputs) == 1 and not is_disconnected(seeds[0]):
                slopes = call.reading.slopes(seeds[0], outputs[0], SimpleNamespace(**arguments))
            terms: list[Variable | None] = []
            for x in inputs:
                names = [name for name, value in arguments.items() if x in {*variables_in(value)}]
                found = [slopes[name] for name in names if name in slopes]
                terms.append(
                    self([sum(found[1:], found[0])])[0] if len(found) == len(names) else None
                )
            return terms

        key = (
            call.function,
            repr(changed(written, lambda x: operands.index(x) if x in operands else id(x))),
        )
        return Spoken(call.function.__name__, form, rule, key).applied(operands, models)


def _arguments(call: PublicCall) -> dict[str, Any]:
    bound = bound_arguments(call)
    bound.apply_defaults()
    return bound.arguments


def _has_reading(call: PublicCall) -> bool:
    when = call.reading.when
    return bool(when(SimpleNamespace(**_arguments(call)))) if when else any(call.reading)


def _run(call: PublicCall) -> Variables:
    result = call.function(*call.arguments, **call.keywords)
    return list(variables_in([*result.values()] if isinstance(result, Mapping) else result))
