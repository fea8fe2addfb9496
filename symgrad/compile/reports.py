"""What `explain()` and `profile` show."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from symgrad.backends.description import Described
from symgrad.backends.runner import Runner
from symgrad.core.source_line import SourceLine


def _line_text(line: SourceLine) -> str:
    return str(line).replace(line.file, os.path.basename(line.file), 1)


def explanation(steps: Iterable[Described], fired: Counter[str]) -> str:
    lines = []
    for number, step in enumerate(steps, 1):
        sources = sorted({node.source for node in step.nodes}, key=lambda at: (at.in_gradient, at))
        details = [*step.details, *(f"from {_line_text(source)}" for source in sources)]
        lines += [f"{number}. {step.title}", *(f"     {detail}" for detail in details)]
    rules = [f"{name} x{count}" if count > 1 else name for name, count in fired.most_common()]
    return "\n".join([*lines, f"rewrites: {', '.join(rules) or 'none'}"])


class Profile:
    """The time that a function's calls have taken so far. It prints as two tables.

    `by_kernel` and `by_line` map a step's title and a program's line to seconds, largest first.
    A kernel that covers several lines is timed whole, and shared out by an estimate.
    """

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    @property
    def _steps(self) -> list[Described]:
        return [step for step in self._runner.all_steps() if step.runs]

    @property
    def by_kernel(self) -> dict[str, float]:
        return _totals((step.title, step.seconds) for step in self._steps)

    @property
    def by_line(self) -> dict[str, float]:
        parts = []
        for step in self._steps:
            work = step.work or dict.fromkeys(step.nodes, 1.0)
            unit = step.seconds / sum(work.values())
            parts += [(_line_text(node.source), unit * amount) for node, amount in work.items()]
        return _totals(parts)

    def __str__(self) -> str:
        return "\n\n".join([_table("kernel", self.by_kernel), _table("line", self.by_line)])

    __repr__ = __str__


def _totals(parts: Iterable[tuple[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for key, seconds in parts:
        totals[key] += seconds
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def _table(subject: str, times: Mapping[str, float]) -> str:
    total = sum(times.values()) or 1
    rows = [f"{1000 * time:10.3f} {time / total:6.1%}  {key}" for key, time in times.items()]
    return "\n".join([f"{'ms':>10} {'share':>6}  {subject}", *rows])
