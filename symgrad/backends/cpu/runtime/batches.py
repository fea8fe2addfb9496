"""Compiles many pieces at once: Numba on this thread, and LLVM meanwhile on the other cores."""

from __future__ import annotations

import contextlib
import importlib
import sys
import threading
import time
from collections.abc import Iterator, Sequence, Sized
from queue import SimpleQueue
from typing import TypeVar

from symgrad.backends.cpu.runtime.layout import ONE_OF_MANY
from symgrad.backends.cpu.runtime.machine_code import Job
from symgrad.backends.cpu.runtime.quotas import thread_count
from symgrad.core.gc_pause import with_gc_paused
from symgrad.dialect.runtime_functions import RuntimeFunction
from symgrad.dialect.source import Parameters
from symgrad.dialect.vocabulary import defined

_Piece = TypeVar("_Piece", bound=tuple[str, Parameters])
_SILENT_SECONDS = 2
_MOST_THREADS = 8  # Numba could not keep more of them busy.
_MOST_WAITING = 64  # Each holds a module in memory.


@with_gc_paused
def _job(text: str, parameters: Parameters) -> Job:
    if text.startswith("define "):
        return Job(text)
    if text.startswith("def "):
        code = defined(text)
    else:
        module, _, name = text.rpartition(".")
        if isinstance(code := getattr(importlib.import_module(module), name), RuntimeFunction):
            return Job(code.to_llvm(parameters))
    from symgrad.dialect.frontend import to_llvm

    return Job(to_llvm(code, parameters), is_light=text.endswith(ONE_OF_MANY))


def _urgency(piece: tuple[str, Parameters]) -> tuple[bool, bool, int]:
    """The runtime, routines, then long kernels, so that no core is left with much at the end."""
    return piece[0].startswith("symgrad.backends."), not piece[0].startswith("def "), len(piece[0])


def _work(waiting: SimpleQueue[Job | None]) -> None:
    for job in iter(waiting.get, None):
        job.run()


@contextlib.contextmanager
def _workers(count: int) -> Iterator[SimpleQueue[Job | None]]:
    waiting: SimpleQueue[Job | None] = SimpleQueue()
    threads = []
    with contextlib.suppress(RuntimeError):  # Threads are refused at exit, and none is needed.
        for _ in range(count):
            (thread := threading.Thread(target=_work, args=[waiting], daemon=True)).start()
            threads.append(thread)
    try:
        yield waiting
    finally:
        for _ in threads:
            waiting.put(None)
        for thread in threads:
            thread.join()


class _Progress:
    """A terminal sees how far a long wait has come."""

    def __init__(self, total: int) -> None:
        self.total, self.done, self.line, self.began = total, 0, "", time.monotonic()

    def advance(self) -> None:
        self.done += 1
        if time.monotonic() - self.began > _SILENT_SECONDS and sys.stderr and sys.stderr.isatty():
            self.line = f"symgrad: compiling kernel {self.done} of {self.total}"
            print(f"\r{self.line}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self.line:
            print(f"\r{' ' * len(self.line)}\r", end="", file=sys.stderr, flush=True)


def compiled(pieces: Sequence[_Piece], interruptions: Sized) -> list[tuple[_Piece, bytes]]:
    """Each piece with its object code. After an interruption, only those that were under way."""
    ordered = sorted(pieces, key=_urgency, reverse=True)
    count = min(thread_count(), _MOST_THREADS, len(pieces))
    jobs: list[Job] = []
    progress = _Progress(len(pieces))

    def catch_up(lead: int) -> None:
        while progress.done < len(jobs) - lead and not interruptions:
            jobs[progress.done].finish()
            progress.advance()

    with _workers(count if count > 1 else 0) as waiting:
        try:
            for piece in ordered:
                if not interruptions:
                    jobs.append(_job(*piece))
                    waiting.put(jobs[-1])
                    catch_up(_MOST_WAITING if count > 1 else 0)
            catch_up(0)
        finally:
            progress.clear()
            for job in jobs:
                job.cancel()
    return [(piece, job.code) for piece, job in zip(ordered, jobs, strict=False) if job.code]
