"""Which subexpressions a formula shows, and which of them it shows more than once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from symgrad.core.variable import Apply, Variable, toposort
from symgrad.printing.notation import Attribute, Call, Operator, Subscript, form_of


def mentions(form: Any) -> Iterator[Variable | Apply]:
    if isinstance(form, Variable | Apply):
        yield form
    elif isinstance(form, Operator | Call | Attribute | Subscript):
        yield from mentions(vars(form))
    elif isinstance(form, slice):
        yield from mentions((form.start, form.stop, form.step))
    elif isinstance(form, list | tuple | dict):
        for part in form.values() if isinstance(form, dict) else form:
            yield from mentions(part)


def forms_and_uses(outputs: list[Variable]) -> tuple[dict[Variable | Apply, Any], Counter[Any]]:
    """The form of each item that is shown, operands first, and how often each is mentioned."""
    uses: Counter[Any] = Counter(outputs)
    forms: dict[Variable | Apply, Any] = {}
    for node in reversed(toposort(outputs)):
        items: list[Variable | Apply] = [*node.outputs, node]
        for item in items:
            if uses[item]:
                forms[item] = form_of(item)
                uses.update(mentions(forms[item]))
    return dict(reversed(forms.items())), uses
