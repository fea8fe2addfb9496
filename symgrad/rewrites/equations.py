"""Matches the left sides of rules that are written as equations, which `Rules.equation` describes.

A left side is compiled once, into a chain of closures with one step for each of its nodes. A step
binds the operands of its node and calls the next. If that fails, it tries another operand order.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from symgrad.core.conversion import as_tensor_variable
from symgrad.core.op import Op
from symgrad.core.types import TensorType
from symgrad.core.variable import Apply, Variable, toposort
from symgrad.ops.elementwise import cast
from symgrad.ops.views import fill_value
from symgrad.rewrites.facts import Facts
from symgrad.rewrites.spellings import Spelling, exact_spelling, usual_spelling

_Result = TypeVar("_Result")
Side: TypeAlias = Callable[..., Variable]
Condition: TypeAlias = Callable[..., object]
# What each part of a left side has matched so far, by the part's name.
_Bindings: TypeAlias = dict[str, Variable]
_Step: TypeAlias = Callable[[_Bindings, Facts], Variable | None]

# Elementwise ops and linear algebra both take this type. A match ignores it.
_PATTERN_VARIABLE = TensorType("float64", (None, None))


def called(name: str, part: Variable | float) -> Variable:
    """Names a part of a left side, so that the condition and the right side can ask for it."""
    part = as_tensor_variable(part)
    part.name = name
    return part


@dataclass(eq=False)
class Equation:
    """A rule. Iterating over it gives the ops that it applies to."""

    left_sides: Sequence[Side]
    right_side: Side
    condition: Condition
    any_spelling: bool

    def __post_init__(self) -> None:
        self.__name__ = self.right_side.__name__
        vars(self).update(vars(self.right_side))  # Such as the mark of `keeps_shape`.

    def __iter__(self) -> Iterator[Op]:
        return iter(self._first_steps)

    def __call__(self, node: Apply, facts: Facts) -> Variable | None:
        for step in self._first_steps[node.op]:
            if (result := step({"result": node.outputs[0]}, facts)) is not None:
                return result
        return None

    @functools.cached_property
    def _first_steps(self) -> dict[Op, list[_Step]]:
        """Made on first use, since variables have no operators while the rules are imported."""
        steps: dict[Op, list[_Step]] = {}
        for side in self.left_sides:
            root = called("result", side(*map(_PATTERN_VARIABLE, _parameters(side))))
            nodes = toposort([root])
            usual = [usual_spelling(n, n is root.owner) for n in nodes if self.any_spelling]
            loose = {item.whole.owner: item for item in usual if item}
            spellings = [loose.get(node) or exact_spelling(node) for node in nodes]
            leaves = [x for item in loose.values() for x in item.parts if not x.owner]
            step = self._last_step([_key(x) for x in leaves])
            for index, spelling in enumerate(spellings, 1):
                step = _step(spelling, [x for item in spellings[index:] for x in item.parts], step)
            for op in spellings[-1].ops:
                steps.setdefault(op, []).append(step)
        return steps

    def _last_step(self, converted: list[str]) -> _Step:
        holds, right_side = _by_name(self.condition), _by_name(self.right_side)

        def step(found: _Bindings, facts: Facts) -> Variable | None:
            if not holds(found, facts):
                return None
            dtype = found["result"].dtype
            return right_side(found | {name: cast(found[name], dtype) for name in converted}, facts)

        return step


def _parameters(function: Callable[..., object]) -> list[str]:
    return list(inspect.signature(function).parameters)


def _by_name(function: Callable[..., _Result]) -> Callable[[_Bindings, Facts], _Result]:
    names = _parameters(function)
    return lambda found, facts: function(*[facts if n == "facts" else found[n] for n in names])


def _key(part: Variable) -> str:
    return part.name or str(id(part))


def _step(spelling: Spelling, bound: list[Variable], rest: _Step) -> _Step:
    """Matches one node of a left side. The steps before it have matched the parts in `bound`."""
    whole, read = _key(spelling.whole), spelling.read
    parts = [
        (index, _key(part), fill_value(part), part in {*bound, *spelling.parts[:index]})
        for index, part in enumerate(spelling.parts)
    ]

    def step(found: _Bindings, facts: Facts) -> Variable | None:
        for operands in read(found[whole], facts):
            for index, key, number, is_bound in parts:
                x = operands[index]
                if is_bound and found[key] is not x:
                    break
                if number is not None and facts.fill(x) != number:
                    break
                found[key] = x
            else:
                if (result := rest(found, facts)) is not None:
                    return result
        return None

    return step
