"""What old compiled functions could do: be copied, and keep the values of their inputs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from symgrad.compile.closure import closed
from symgrad.compile.function import Function
from symgrad.core.conversion import as_array
from symgrad.core.locks import locked
from symgrad.core.replacement import Pairs, as_pairs, replaced
from symgrad.core.shared import SharedVariable, shared
from symgrad.graph import Variable


def copy(
    self: Function, share_memory: bool = False, swap: Pairs | None = None,
    delete_updates: bool = False, name: str | None = None, profile: object = None,
) -> Function:  # fmt: skip
    """The same function on other shared variables, or without its updates."""
    signature, closure, layout, settings = self._parts()
    swaps = dict(as_pairs(swap, "swap"))
    for old, new in swaps.items():
        if old not in {*closure.shared, *closure.updated}:
            raise ValueError(f"cannot swap {old}: it is no shared variable of {signature.title}")
        if not isinstance(new, SharedVariable) or new.type != old.type:
            raise TypeError(f"{old} can be swapped only for a shared variable of {old.type}")
    results, count = replaced(closure.results, swaps), closure.output_count
    targets = [swaps.get(target, target) for target in closure.updated]
    updates = [] if delete_updates else list(zip(targets, results[count:], strict=True))
    # The default updates are among those already.
    closure = closed(closure.inputs, results[:count], updates, None, True, "ignore")
    settings = settings._replace(name=name or settings.name, profile=bool(profile))
    return Function(signature, closure, layout, settings)


@dataclass(eq=False)
class Remembering:
    """A function with `In(update=...)`. It updates `states`, the next defaults of those inputs."""

    function: Function
    states: dict[int, SharedVariable]

    def __call__(self, /, *arguments: object, **keywords: object) -> object:
        def call(defaults: dict[int, np.ndarray]) -> object:
            defaults.update({index: self[index] for index in self.states})
            return self.function(*arguments, **keywords)

        # The states are read before the function starts, so they must be locked from here on.
        locks = [x.lock for x in self.function._closure.updated]
        return locked(call, locks)(self.function._signature.defaults)

    def __getattr__(self, name: str) -> object:
        if name not in ("maker", "name", "profile"):
            raise AttributeError(f"a function with In(update=...) has no {name!r}")
        return getattr(self.function, name)

    def _index(self, key: int | str | Variable) -> int:
        signature = self.function._signature
        for index in signature.defaults:
            if key in (index, signature.names[index], signature.variables[index]):
                return index
        raise KeyError(f"{signature.title} has no input {key} with a value")

    def __getitem__(self, key: int | str | Variable) -> np.ndarray:
        if (index := self._index(key)) in self.states:
            return self.states[index].get_value()
        return self.function._signature.defaults[index].copy()

    def __setitem__(self, key: int | str | Variable, value: ArrayLike) -> None:
        signature, index = self.function._signature, self._index(key)
        if index in self.states:
            self.states[index].set_value(signature.converted(index, value))
        else:
            signature.defaults[index] = signature.converted(index, value).copy()


def state_for(variable: Variable, value: ArrayLike) -> SharedVariable:
    return shared(as_array(value, variable.dtype), variable.name, shape=variable.type.shape)
