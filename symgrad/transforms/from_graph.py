"""`OpFromGraph`: a graph as an op, whose derivative rules may be overridden."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from symgrad.autodiff.overrides import DerivativeRule
from symgrad.autodiff.terms import zeros_for
from symgrad.core.conversion import TensorLike
from symgrad.core.critical_sections import in_own_context
from symgrad.core.errors import MissingInputError
from symgrad.core.replacement import replaced, standing_for
from symgrad.core.shared import SharedVariable
from symgrad.core.traversal import graph_inputs
from symgrad.core.types import disconnected_type
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ops.gradient_control import disconnected_grad
from symgrad.transforms.custom import Custom, NoTangent, reconnected
from symgrad.transforms.rule_calls import captured_by

Override: TypeAlias = DerivativeRule | Literal["default"] | None


def _as_rule(override: object) -> DerivativeRule | None:
    if isinstance(override, OpFromGraph):
        return lambda *groups: override(
            *(
                x if x is not None else zeros_for(groups[0][at])
                for group in groups
                for at, x in enumerate(group)
            )
        )
    if override is None or (isinstance(override, str) and override == "default"):
        return None
    if not callable(override):
        raise TypeError(f"an override must be a rule or None, not {override!r:.80}")
    return override


class OpFromGraph(Custom):
    """An op that computes `outputs` from `inputs`. It may also read shared variables.

    `lop_overrides` and `rop_overrides` are rules in the form of `L_op` and `R_op`. The first may
    also be a list with an entry for each input: None, a rule that gives that input's term, or a
    null or disconnected variable.
    """

    def __init__(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        *,
        lop_overrides: Override | Sequence[Override | Variable] = None,
        rop_overrides: Override = None,
        name: str | None = None,
    ) -> None:
        for group in (inputs, outputs):
            is_list = isinstance(group, list | tuple)
            if not is_list or not all(isinstance(x, Variable) for x in group):
                raise TypeError(f"OpFromGraph takes two lists of variables, not {group!r:.80}")
        if not outputs or len(own := set(inputs)) < len(inputs):
            raise ValueError("OpFromGraph needs an output, and inputs that are all different")
        for root in graph_inputs(outputs, own):
            if root not in own and not isinstance(root, Constant | SharedVariable):
                raise MissingInputError(f"the graph needs {root}, which is not among the inputs")
        self.inner_inputs, self.inner_outputs = list(inputs), list(outputs)
        if isinstance(lop_overrides, list | tuple):
            if len(lop_overrides) != len(inputs):
                raise ValueError(
                    f"lop_overrides must have an entry for each of {len(inputs)} inputs"
                )
            self._entries = [x if isinstance(x, Variable) else _as_rule(x) for x in lop_overrides]
            reverse: DerivativeRule | None = self._entry_by_entry
        else:
            reverse = _as_rule(lop_overrides)
            self._entries = [reverse] * len(inputs)
        rules = reverse, _as_rule(rop_overrides)
        self._captured = in_own_context(captured_by)(rules, inputs, outputs) if any(rules) else []
        super().__init__(name or "OpFromGraph", len(outputs), *rules, captured=self._captured)
        self.hides_all = all(entry is not None for entry in self._entries)

    def _entry_by_entry(self, *groups: list[Variable]) -> list[object]:
        entries = [disconnected_type() if entry is None else entry for entry in self._entries]
        return [entry if isinstance(entry, Variable) else entry(*groups) for entry in entries]

    def make_node(self, *inputs: TensorLike) -> Apply:
        if (
            len(inputs) == len(self.inner_inputs) + self.captured + self.count
        ):  # A node is being rebuilt.
            return super().make_node(*inputs)
        pairs = zip(self.inner_inputs, inputs, strict=True)
        arguments = [standing_for(old, new, f"the argument of {self}") for old, new in pairs]
        seen = [
            disconnected_grad(x) if entry is not None else NoTangent()(x) if self.forward else x
            for x, entry in zip(arguments, self._entries, strict=True)
        ]
        values = replaced(self.inner_outputs, dict(zip(self.inner_inputs, seen, strict=True)))
        triples = zip(seen, arguments, self._entries, strict=True)
        values = reconnected(values, {y: x for y, x, entry in triples if entry is not None})
        return super().make_node(*arguments, *self._captured, *values)

    def __call__(self, *inputs: TensorLike) -> Any:  # type: ignore[override]
        if len(inputs) != len(self.inner_inputs):
            raise TypeError(f"{self} takes {len(self.inner_inputs)} inputs, not {len(inputs)}")
        return super().__call__(*inputs)
