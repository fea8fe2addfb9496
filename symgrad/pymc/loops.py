"""PyTensor's loops, which keep their states in buffers that have a row for each step."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import symgrad.tensor as st
from symgrad.core.variable import Variable, Variables
from symgrad.pymc.operands import integer
from symgrad.scan import scan, until

Body: TypeAlias = Callable[[Sequence[Variable]], Variables]


def _taken(items: Any, count: int) -> Variables:
    return list(itertools.islice(items, count))


def _last_rows(rows: Variable, count: int | Variable, may_stop: bool) -> Variable:
    """What a buffer of that many rows holds at the end."""
    if isinstance(count, int) and rows.type.shape[0] == count:
        return rows
    if not may_stop:
        rows = st.pad(
            rows, [(0, st.maximum(count - rows.shape[0], 0)), *[(0, 0)] * (rows.ndim - 1)]
        )
    return rows[st.maximum(rows.shape[0] - count, 0) :]


class _Window:
    """A gradient's loop reads and writes several rows of a buffer in each step.

    The loop carries only those. In each step one row enters, and one leaves finished.
    """

    def __init__(self, buffer: Variable, reads: Sequence[int], writes: Sequence[int]) -> None:
        first = min(0, *reads, *writes)
        self.reads, self.writes = ([tap - first for tap in taps] for taps in (reads, writes))
        self.buffer, self.width = buffer, max(self.reads + self.writes)
        self.starts = [buffer[at] for at in range(self.width)]

    def whole(self, finished: Variable, carried: Variables) -> Variable:
        rest = self.buffer[finished.shape[0] + self.width :]
        return st.concatenate([finished, *(row[None] for row in carried), rest])


def translated_scan(op: Any, body: Body, steps: Variable, *operands: Variable) -> Variables:
    info, count, given = op.info, integer(steps), iter(operands)
    taps = [*info.mit_sot_in_slices, *info.sit_sot_in_slices]
    kinds = info.n_seqs, info.n_mit_mot, len(taps), info.n_untraced_sit_sot, info.n_nit_sot
    sequences, tables, buffers, untraced, sizes = (_taken(given, n) for n in kinds)
    constants, starts = [*given], [x[: -min(own)] for x, own in zip(buffers, taps, strict=True)]
    windows = [*map(_Window, tables, info.mit_mot_in_slices, info.mit_mot_out_slices)]

    def step(*arguments: Variable) -> Any:
        own = iter(arguments)
        items, entering = _taken(own, len(sequences)), _taken(own, len(windows))
        views = [
            (x, [*_taken(own, x.width), row]) for x, row in zip(windows, entering, strict=True)
        ]
        read = [rows[at] for window, rows in views for at in window.reads]
        results = iter(body([*items, *read, *own, *constants]))
        for window, rows in views:
            for at in window.writes:
                rows[at] = next(results)
        states, stacked, kept = (_taken(results, n) for n in (len(taps), len(sizes), len(untraced)))
        carried = [row for _, rows in views for row in rows[1:]]
        outputs = [*carried, *states, *kept, *stacked, *(rows[0] for _, rows in views)]
        return (outputs, until(next(results))) if info.as_while else outputs

    tapped = [
        x[0] if tuple(own) == (-1,) else {"initial": x, "taps": list(own)}
        for x, own in zip(starts, taps, strict=True)
    ]
    states: list[Any] = [*(row for x in windows for row in x.starts), *tapped, *untraced]
    states += [None] * (len(sizes) + len(windows))
    rows = [x[:count] for x in (*sequences, *(x.buffer[x.width :] for x in windows))]
    results = scan(step, rows, states, n_steps=count, return_updates=False)
    own = iter(results if isinstance(results, list | tuple) else [results])

    def final(start: Variable, history: Variable) -> Variable:
        return history[-1] if isinstance(count, int) and count else _or_start(start, history)

    carried = [[*map(final, x.starts, _taken(own, x.width))] for x in windows]
    histories, kept, stacked = (_taken(own, n) for n in (len(taps), len(untraced), len(sizes)))
    histories = [*(st.concatenate(pair) for pair in zip(starts, histories, strict=True)), *stacked]
    lengths = [*(x.type.shape[0] or x.shape[0] for x in buffers), *map(integer, sizes)]
    return [
        *map(_Window.whole, windows, own, carried),
        *(_last_rows(*pair, info.as_while) for pair in zip(histories, lengths, strict=True)),
        *map(final, untraced, kept),
    ]


def _or_start(start: Variable, history: Variable) -> Variable:
    return st.concatenate([start[None], history[-1:]])[-1]


def translated_scalar_loop(op: Any, body: Body, steps: Variable, *operands: Variable) -> Variables:
    """Each item stops by itself, and the loop ends when all have."""
    steps, *operands = st.broadcast_arrays(steps, *operands)  # type: ignore[assignment]
    count = len(op.outputs) - op.is_while

    def step(time: Variable, has_stopped: Variable, *states: Variable) -> Any:
        results, is_over = body([*states, *operands[count:]]), has_stopped | (time >= steps)
        news = [st.where(is_over, *pair) for pair in zip(states, results, strict=False)]
        has_stopped = has_stopped | (~is_over & results[-1]) if op.is_while else has_stopped
        return [time + 1, has_stopped, *news], until(st.all(has_stopped | (time + 1 >= steps)))

    starts = [st.constant(0), st.zeros_like(steps, "bool"), *operands[:count]]
    _, *histories = scan(step, None, starts, n_steps=2**31, return_updates=False)
    has_stopped, *finals = (history[-1] for history in histories)
    return [*finals, has_stopped] if op.is_while else finals
