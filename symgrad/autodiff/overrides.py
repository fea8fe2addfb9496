"""Gradient rules that replace ops' own for one call."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from symgrad.core.op import Op
from symgrad.ops.primitive import Primitive

# A user's rule in the form of `L_op` or `R_op`. What it returns is checked.
DerivativeRule: TypeAlias = Callable[..., object]


class Overrides:
    """A key is an op, a class of ops, or a public function, which stands for the op of its name."""

    def __init__(self, rules: Mapping[Any, DerivativeRule] | None = None) -> None:
        if not isinstance(rules, Mapping | None):
            raise TypeError(f"overrides must be a dict from ops to rules, not {rules!r:.80}")
        self.rules: dict[object, DerivativeRule] = {}
        self.unused: dict[str, None] = {}
        for key, rule in (rules or {}).items():
            if not callable(key) or not callable(rule):
                raise TypeError(
                    f"overrides maps an op or a function to a rule, not {key!r} to {rule!r}"
                )
            if not isinstance(key, Op | type):
                key = getattr(key, "op", None) or key.__name__
            self.rules[key] = rule
            if isinstance(key, str):
                self.unused[key] = None

    def get(self, op: Op) -> DerivativeRule | None:
        if not self.rules:
            return None
        if origin := getattr(op, "origin", None):  # A user's name for it may be a built-in's too.
            return self.rules.get(origin) or self.rules.get(type(origin))
        name = str(op) if isinstance(op, Primitive) else ""
        self.unused.pop(name, None)
        return self.rules.get(op) or self.rules.get(type(op)) or self.rules.get(name)

    def refuse_unused(self) -> None:
        for name in self.unused:
            raise ValueError(
                f"the override for {name} would change nothing: the cost has no op of that name. "
                "A function that is built from other ops takes a rule through custom_grad"
            )
