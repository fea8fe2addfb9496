"""Lays a formula out in lines: the named parts and the loops, and then the outputs."""

from __future__ import annotations

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from symgrad.core.critical_sections import imported
from symgrad.core.gc_pause import with_gc_paused
from symgrad.core.variable import Apply, Variable
from symgrad.loops.scan import Scan
from symgrad.printing.forms import Form, Item, Loop, Part, Subscript, Symbol, mentions
from symgrad.printing.notation import op_form
from symgrad.printing.spoken import call_form, is_derivative

if TYPE_CHECKING:
    from symgrad.printing.derivatives import Derivatives


class _Measured(Protocol):
    @property
    def width(self) -> int: ...


_Text = TypeVar("_Text", bound=_Measured)
_COUNTERS = "tsrqponmlkjihgfedcba"


class _Forms:
    """`forms` has each item that is shown, operands first. `uses` counts the mentions of each."""

    def __init__(self, outputs: Sequence[Variable]) -> None:
        self.outputs, self.uses = outputs, Counter[Item](outputs)
        self.forms: dict[Item, Form] = {}
        self.inputs: dict[Variable, None] = {}
        self.in_algebra: set[Variable] = set()
        pending: dict[Item, Form] = {}
        stack: list[Item] = [*reversed(outputs)]
        while stack:
            item = stack[-1]
            if isinstance(item, Variable) and item.owner is None:
                self.inputs[item] = None
            elif item in pending:
                self.forms.setdefault(item, pending[item])
            else:
                pending[item] = form = self._of(item)
                self.uses.update(inner := [*mentions(form)])
                stack += [other for other in inner[::-1] if other not in pending]
                continue
            stack.pop()

    @functools.cached_property
    def _derivatives(self) -> Derivatives:
        """Imported late, since most programs print no derivative."""
        return imported("symgrad.printing.derivatives").Derivatives(self.outputs)

    def _of(self, item: Item) -> Form:
        if isinstance(item, Part):
            return item.form
        if isinstance(item, Apply):
            return op_form(item)
        op = item.owner and item.owner.op
        is_loop = isinstance(op, Scan) and op.stop is None and not op.kept_rows
        is_later = (
            item.name
            and "_derivatives" in vars(self)
            and item in self._derivatives.textbook.derived
        )
        if is_derivative(item) or is_loop or (is_later and item not in {*self.outputs}):
            self.in_algebra.add(item)
            return self._derivatives.form(item)
        if origin := item.origin:
            call = call_form(origin.call)
            return call if origin.place is None else Subscript(call, [origin.place])
        return op_form(item)


class Listing(Generic[_Text]):
    """`texts` has what stands for each item so far. A subclass says how things are written."""

    def __init__(self) -> None:
        self.texts: dict[Item, _Text] = {}
        self.taken: set[str] = set()

    def inputs(self, variables: Sequence[Variable]) -> None:
        """Gives them their texts."""
        raise NotImplementedError

    def write(self, form: Form) -> _Text:
        raise NotImplementedError

    def word(self, name: str) -> _Text:
        raise NotImplementedError

    def spelling(self, name: str) -> str:
        """What tells it from another name."""
        return name

    def is_worth_naming(self, text: _Text, uses: int, is_part: bool) -> bool:
        raise NotImplementedError

    def assignment(self, target: _Text, sign: str, value: _Text) -> str:
        raise NotImplementedError

    def loop_lines(self, loop: Loop, inside: list[str]) -> list[str]:
        raise NotImplementedError

    def assigned(self, target: Form, value: Form, sign: str) -> str:
        return self.assignment(self.write(target), sign, self.write(value))

    def fresh(self, candidates: Iterator[str]) -> _Text:
        name = next(item for item in candidates if self.spelling(item) not in self.taken)
        self.taken.add(self.spelling(name))
        return self.word(name)

    @with_gc_paused
    def lines(self, outputs: Sequence[Variable]) -> tuple[list[str], list[_Text]]:
        """Those that come first, and the text of each output."""
        found, wanted = _Forms(outputs), Counter[Item](outputs)
        self.inputs([*found.inputs])
        given = {item: name for item in found.forms if (name := _given_name(item, found, wanted))}
        reserved, counters = {*given.values()}, dict[int, _Text]()
        spare = (name for count in itertools.count(1) if (name := f"t{count}") not in reserved)
        # The lines of each loop's body, by its counter, and the counters that each item depends on.
        blocks: dict[Part | None, list[str]] = defaultdict(list)
        steps: dict[Item, frozenset[Part]] = defaultdict(frozenset)
        for item, form in found.forms.items():
            steps[item] = frozenset().union(*map(steps.__getitem__, mentions(form)))
            steps[item] -= {form.counter} if isinstance(form, Loop) else set()
            block = blocks[max(steps[item], key=_depth, default=None)]
            if isinstance(form, Symbol) and isinstance(item, Part) and form.depth:
                if form.depth not in counters:
                    counters[form.depth] = self.fresh(x for x in _COUNTERS if x not in reserved)
                self.texts[item], steps[item] = counters[form.depth], frozenset([item])
            elif isinstance(form, Symbol):
                self.texts[item] = self.fresh(
                    x for x in _numbered(form.letters) if x not in reserved
                )
            elif isinstance(form, Loop):
                block += self.loop_lines(form, blocks[form.counter])
            else:
                self.texts[item] = text = self.write(form)
                uses, hint = found.uses[item], getattr(item, "hint", "") if text.width > 4 else ""
                if item in given or hint or self.is_worth_naming(text, uses, uses > wanted[item]):
                    hinted = [hint] if hint not in ("", "t", *reserved) else []
                    names = (
                        _numbered(given[item]) if item in given else itertools.chain(hinted, spare)
                    )
                    self.texts[item] = self.fresh(names)
                    block.append(self.assignment(self.texts[item], "=", text))
        return blocks[None], [self.texts[output] for output in outputs]


def _given_name(item: Item, found: _Forms, wanted: Counter[Item]) -> str:
    """The user's, unless the item is only an output."""
    name = getattr(item, "name", None) or ""
    is_passed_on = item in found.in_algebra or isinstance(getattr(item, "form", None), Variable)
    return (
        name if name.isidentifier() and found.uses[item] > wanted[item] and not is_passed_on else ""
    )


def _numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}{count}" for count in itertools.count(2)))


def _depth(counter: Part) -> int:
    assert isinstance(counter.form, Symbol)
    return counter.form.depth
