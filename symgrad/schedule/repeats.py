"""Finds the statements that a large program repeats, as it does in each of its layers.

A kernel that holds two repetitions of one statement spans two layers, and is likely to be the only
one of its kind. If none does, kernels end at the same places in every layer, and are compiled once.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias

from symgrad.core import sizes
from symgrad.ir.expressions import AXIS_SYMBOLS, Call, Load
from symgrad.ir.statements import Computation, Stage
from symgrad.schedule.cost import cost_of_call

Forms: TypeAlias = Mapping[Computation, int]

# In operations. So few compile in a fraction of a second, however they are fused.
_SMALL_PROGRAM, _SMALL_LOOP = 600, 2400
_FEWEST_REPETITIONS = 3
_KERNEL_COST = 40  # The time to compile an empty kernel, in that of an operation.
_MOST_COPIES = 6  # A kernel that calls a long function more often has one copy of it.


class Repeats:
    """`forms` numbers the repeated statements. Those of one number differ only in their buffers,
    lengths and literals. Work on scalars is too slight to share.

    The body of a loop `is_hot`: it gains more from fusion.
    """

    def __init__(self, statements: Sequence[Computation], is_hot: bool) -> None:
        self._known: dict[object, int] = {}
        self._numbers: dict[Hashable, int] = {}
        self._every = {item: self._of_statement(item) for item in statements if _is_looped(item)}
        loops = sum(length != 1 for item in self._every for length in item.extents)
        is_small = len(self._known) + 2 * loops <= (_SMALL_LOOP if is_hot else _SMALL_PROGRAM)
        counts = Counter(() if is_small else self._every.values())
        self.forms: Forms = {
            item: form for item, form in self._every.items() if counts[form] >= _FEWEST_REPETITIONS
        }

    def _number(self, form: Hashable) -> int:
        return self._numbers.setdefault(form, len(self._numbers))

    def _of(self, item: object) -> int:
        if item not in self._known:
            form: Hashable = type(item).__name__
            if isinstance(item, Call):
                form = item.dtype, item.name, *map(self._of, item.arguments)
            elif isinstance(item, Load):
                axes = (sizes.symbols_in(index) & AXIS_SYMBOLS for index in item.indices)
                form = item.dtype, item.mask == 1, *axes
            self._known[item] = self._number(form)
        return self._known[item]

    def _of_statement(self, statement: Computation) -> int:
        parts: tuple[Hashable, ...]
        if isinstance(statement, Stage):
            parts = statement.combine, self._of(statement.value), self._of(statement.target)
        else:
            parts = statement.routine, *map(self._of, statement.reads)
        return self._number((len(statement.extents), *parts))

    def are_shared(self, groups: Sequence[Sequence[Computation]], largest: int) -> bool:
        """Whether the distinct groups are less to compile than kernels of `largest` nodes would be.

        They are not if the program repeats its parts in no regular order.
        """
        models = {form: item for item, form in self._every.items()}
        calls = {form: _calls(item) for form, item in models.items()}
        distinct = {
            tuple(self._every[item] for item in group if item in self._every) for group in groups
        }
        shared = sum(_effort(sum(map(calls.__getitem__, x), Counter[str]())) for x in distinct)
        plain, nodes, pending = 0, 0, Counter[str]()
        for item, form in self._every.items():
            pending.update(calls[form])
            if (nodes := nodes + len(item.nodes)) > largest:
                plain, nodes, pending = plain + _effort(pending), 0, Counter()
        return shared < plain + _effort(pending)


def _is_looped(statement: Computation) -> bool:
    return not isinstance(statement, Stage) or any(length != 1 for length in statement.extents)


def _calls(statement: Computation) -> Counter[str]:
    """Its operations by name. The loops, and each load or comparison, count as sums do."""
    parts = (statement.value, statement.target) if isinstance(statement, Stage) else ()
    names = Counter(x.name if isinstance(x, Call) else "add" for x in sizes.all_atoms(parts))
    return names + Counter(add=_KERNEL_COST // 2)


def _effort(calls: Counter[str]) -> int:
    copies = {name: 1 if count > _MOST_COPIES else count for name, count in calls.items()}
    return _KERNEL_COST + sum(
        n + copies[name] * (cost_of_call(name) - 1) for name, n in calls.items()
    )
