"""Remembers which call of a public function made a variable, so that a printer can say so."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, ParamSpec, TypeAlias, TypeVar

import numpy as np

from symgrad.core.trees import is_named_tuple
from symgrad.core.variable import Constant, Variable, serials

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
# From the gradient of the result, the result, and the arguments as attributes, to the gradients of
# some parameters by name. Those that it leaves out are printed as an `Lop`.
Slopes: TypeAlias = Callable[[Any, Any, Any], Mapping[str, Variable]]
_LARGEST_KEPT_ARRAY = 8


class Reading(NamedTuple):
    """How a printed derivative treats a function. By default it sees the ops that it is made of."""

    slopes: Slopes | None = None  # It stays one word, with the textbook's rule.
    meaning: Callable[..., Variable] | None = None  # Or it is this, without any precautions.
    is_derivative: bool = False
    when: Callable[[Any], object] | None = None  # From the arguments, whether `slopes` apply.


class PublicCall(NamedTuple):
    function: Callable[..., Any]
    reading: Reading
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    def changed(self, change: Callable[[Variable], Any]) -> PublicCall:
        arguments, keywords = mapped((self.arguments, self.keywords), change)
        return self._replace(arguments=arguments, keywords=keywords)

    @property
    def variables(self) -> list[Variable]:
        return list(variables_in((self.arguments, self.keywords)))


class Origin(NamedTuple):
    call: PublicCall
    place: int | None  # Among the variables of its result, unless that is just one.


def mapped(item: Any, change: Callable[[Variable], Any]) -> Any:
    """Nested containers, with each variable changed."""
    if isinstance(item, Variable):
        return change(item)
    if isinstance(item, Mapping):
        return {mapped(key, change): mapped(part, change) for key, part in item.items()}
    if is_named_tuple(item):
        return item._make(mapped(part, change) for part in item)
    if isinstance(item, list | tuple | set | frozenset):
        return (tuple if isinstance(item, tuple) else list)(mapped(part, change) for part in item)
    return item


def variables_in(item: object) -> Iterator[Variable]:
    found: list[Variable] = []
    mapped(item, found.append)
    return iter(found)


def _as_kept(item: object) -> object:
    """Data is converted before the call, so that the record holds no second copy of it."""
    is_data = type(item) is np.ndarray and item.size > _LARGEST_KEPT_ARRAY
    return Constant.of(item) if is_data and item.dtype in ("float32", "float64") else item  # type: ignore[attr-defined]


def no_slopes(*_: object) -> Mapping[str, Variable]:
    """For a function whose derivative has no formula that is worth reading."""
    return {}


def printed(
    slopes: Slopes | None = None,
    meaning: Callable[..., Variable] | None = None,
    is_derivative: bool = False,
    when: Callable[[Any], object] | None = None,
) -> Callable[[Callable[_Parameters, _Result]], Callable[_Parameters, _Result]]:
    """Makes a function's results print as a call of it. The arguments make its `Reading`."""
    reading = Reading(slopes, meaning, is_derivative, when)

    def decorate(function: Callable[..., _Result]) -> Callable[..., _Result]:
        @functools.wraps(function)
        def recording(*arguments: Any, **keywords: Any) -> _Result:
            start, arguments = next(serials), tuple(map(_as_kept, arguments))
            result = function(*arguments, **keywords)
            call = PublicCall(function, reading, *mapped((arguments, keywords), lambda x: x))
            values = [*result.values()] if isinstance(result, Mapping) else result
            for place, item in enumerate(variables_in(values)):
                if item.owner and item.owner.serial > start:
                    item.origin = Origin(call, None if item is result else place)
            return result

        return recording

    return decorate
