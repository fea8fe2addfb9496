"""Brings a graph to a normal form, from the inputs up, and eliminates common subexpressions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar

from symgrad.core.critical_sections import setting
from symgrad.core.gc_pause import with_gc_paused
from symgrad.core.op import Op
from symgrad.core.replacement import rebuilt
from symgrad.core.source_line import inheriting
from symgrad.core.traversal import constant_key
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.ops.elementwise import Elementwise
from symgrad.ops.primitive import as_list
from symgrad.rewrites.equations import Condition, Equation, Side
from symgrad.rewrites.facts import ApplyOf, Facts, OpT

# What a rule gives in place of a node's outputs. None leaves the node as it is.
Replacement: TypeAlias = Variable | list[Variable] | None
RuleFor: TypeAlias = Callable[[ApplyOf[OpT], Facts], Replacement]
Rule: TypeAlias = Callable[[Apply, Facts], Replacement]
# The name of a rule that fired, the node and its replacements.
Firing: TypeAlias = tuple[str, Apply, list[Variable]]
_Function = TypeVar("_Function", bound=Callable[..., Replacement])
_LARGEST_COMPARED_CONSTANT = 4096
_log: ContextVar[list[Firing] | None] = ContextVar("log", default=None)


def recording() -> AbstractContextManager[Any]:
    """Collects an entry for each rule that fires."""
    return setting(_log, [])


class Rules:
    """Rules with the ops, or classes of ops, that they apply to. Earlier ones are tried first."""

    def __init__(self, *parts: Rules) -> None:
        self.parts = parts
        self.own: list[tuple[Iterable[Op | type[Op]], Callable[..., Replacement]]] = []
        self._by_function: dict[Op, list[Rule]] = {}  # So no rule may be added after a first use.

    def rule(self, *tracks: OpT | type[OpT]) -> Callable[[RuleFor[OpT]], RuleFor[OpT]]:
        """Decorates a function of a node and the facts. It suits a rule that is an algorithm."""

        def register(rule: RuleFor[OpT]) -> RuleFor[OpT]:
            self.own.append((tracks, rule))
            return rule

        return register

    def equation(
        self, *left_sides: Side, when: Condition = lambda: True, any_spelling: bool = False
    ) -> Callable[[Side], Side]:
        """Decorates the right side of an equation. A left side is a function of pattern variables.

        One that occurs twice must match the same variable, and a number matches whatever is filled
        with it. The right side and the condition `when` take what they need by name: pattern
        variables, parts that are `called` something, the `result` that is replaced, and `facts`.

        `any_spelling` is for identities of floats. Then 1 + x also matches 1 - y, 1 / x matches
        y ** -1, x ** 2 matches y * y, and exp(x) matches exp(y) widened to float64. The right side
        gets such an x in the dtype of the result.
        """

        def register(right_side: Side) -> Side:
            equation = Equation(left_sides, right_side, when, any_spelling)
            self.own.append((equation, equation))
            return right_side

        return register

    def for_op(self, op: Op) -> list[Rule]:
        """Remembered for elementwise functions, which are few, and hold no user's data."""
        if (rules := self._by_function.get(op)) is None:
            rules = [rule for part in self.parts for rule in part.for_op(op)] + [
                rule
                for tracks, rule in self.own
                if any(isinstance(op, x) if isinstance(x, type) else op == x for x in tracks)
            ]
            if type(op) is Elementwise:
                self._by_function[op] = rules
        return rules


class Rewriter:
    """`final` maps each variable met so far to its normal form. The `fixed` ones are their own."""

    def __init__(
        self, rules: Rules, facts: Facts | None = None, fixed: Iterable[Variable] = ()
    ) -> None:
        self.rules, self.facts = rules, facts or Facts()
        self.final: dict[Variable, Variable] = {variable: variable for variable in fixed}
        self.fired: Counter[str] = Counter()
        # The nodes whose replacements are still being rewritten, outermost first.
        self.waiting: dict[Apply, tuple[Hashable, list[Variable], Rule]] = {}
        self._common: dict[Hashable, Sequence[Variable]] = {}  # By op and inputs, or by value.
        self._by_op: dict[Op, list[Rule]] = {}

    @with_gc_paused
    def __call__(self, outputs: Sequence[Variable]) -> list[Variable]:
        final, waiting, stack = self.final, self.waiting, list(outputs)[::-1]
        waiting.clear()
        while stack:
            if (variable := stack[-1]) in final:
                stack.pop()
            elif (node := variable.owner) is None:
                self.settle(variable, self._common_root(variable))
            elif node in waiting:
                key, replacements, rule = waiting.pop(node)
                if not all(item in final for item in replacements):
                    raise RuntimeError(f"the rewrite {rule.__name__} loops on {node}")
                self._settle_node(node, key, [final[item] for item in replacements])
            elif pending := [item for item in node.inputs if item not in final]:
                stack.extend(pending[::-1])
            elif started := self._visit(node):
                waiting[node] = started
                stack.extend(started[1])
        return [final[output] for output in outputs]

    def settle(self, variable: Variable, result: Variable) -> None:
        self.final[variable] = result

    def _common_root(self, root: Variable) -> Variable:
        if isinstance(root, Constant) and root.data.size <= _LARGEST_COMPARED_CONSTANT:
            return self._common.setdefault((constant_key(root), root.name), [root])[0]
        return root

    def _settle_node(self, node: Apply, key: Hashable, results: Sequence[Variable]) -> None:
        self._common[key] = results
        for output, result in zip(node.outputs, results, strict=True):
            if output not in self.final:
                self.settle(output, result)

    def _visit(self, node: Apply) -> tuple[Hashable, list[Variable], Rule] | None:
        """Settle the node, or return replacements that must be brought to normal form first."""
        inputs = [self.final[item] for item in node.inputs]
        if (key := (node.op, *inputs)) in self._common:
            self._settle_node(node, key, self._common[key])
            return None
        try:
            current = rebuilt(node, inputs)
        except (ValueError, IndexError):  # The error belongs to the call, if that gets here.
            current = node.with_inputs(inputs)
        if node.op not in self._by_op:
            self._by_op[node.op] = self.rules.for_op(node.op)
        with inheriting(node.source):
            for rule in self._by_op[node.op]:
                result = rule(current, self.facts)
                if result is not None and self.accepts(rule, current, as_list(result)):
                    self.fired[rule.__name__] += 1
                    if (log := _log.get()) is not None:
                        log.append((rule.__name__, current, as_list(result)))
                    return key, as_list(result), rule
        self._settle_node(node, key, current.outputs)
        for output in current.outputs:
            self.final.setdefault(output, output)
        return None

    def accepts(self, rule: Rule, node: Apply, replacements: list[Variable]) -> bool:
        """Rules leave it to this test to see that promotion and broadcasting change nothing."""
        return all(
            new.dtype == old.dtype
            and new.ndim == old.ndim
            and (
                not old.ndim
                or getattr(rule, "keeps_shape", False)
                or self.facts.shape(new) == self.facts.shape(old)
            )
            for old, new in zip(node.outputs, replacements, strict=True)
        )


def keeps_shape(rule: _Function) -> _Function:
    """Marks a rule whose result has the right shape, even where the size algebra cannot see it."""
    rule.keeps_shape = True  # type: ignore[attr-defined]
    return rule
