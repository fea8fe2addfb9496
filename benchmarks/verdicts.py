"""Run checks in other processes, so that none can end the run, and tell each result at once."""

import multiprocessing
import os
import signal
import subprocess
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple


class Verdict(NamedTuple):
    is_met: bool
    text: str
    is_timed: bool = False


Part = Callable[[], Iterable[Verdict]]


def guarded(name: str, part: Part) -> Iterator[Verdict]:
    try:
        yield from part()
    except Exception as error:
        traceback.print_exc()
        yield Verdict(False, f"{name}: crashed with {type(error).__name__}: {error}".split("\n")[0])


def _send(name: str, part: Part, connection: Connection) -> None:
    for verdict in guarded(name, part):
        connection.send(verdict)


def isolated(name: str, part: Part, seconds: float) -> Iterator[Verdict]:
    """In a process of its own: a bad kernel may hang, or spoil every later CUDA call."""
    ours, theirs = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("spawn").Process(target=_send, args=(name, part, theirs))
    with theirs:
        child.start()
    deadline = time.monotonic() + seconds
    try:
        while ours.poll(max(0, deadline - time.monotonic())):
            yield ours.recv()
        yield Verdict(False, f"{name}: unfinished after {seconds:.0f} s")
    except EOFError:
        child.join(10)
        if child.exitcode != 0:
            yield Verdict(False, f"{name}: crashed with exit status {child.exitcode}")
    finally:
        ours.close()
        child.kill()
        child.join()


def exits(commands: dict[str, list[str]], seconds: float) -> Iterator[Verdict]:
    """Run them side by side. Each has a process group, so that its own children end with it."""
    root, deadline, running = Path(__file__).parent.parent, time.monotonic() + seconds, {}
    try:
        for name, command in commands.items():
            running[name] = subprocess.Popen(command, cwd=root, stdout=2, start_new_session=True)
        while running and time.monotonic() < deadline:
            time.sleep(0.05)
            for name in [name for name, child in running.items() if child.poll() is not None]:
                status = running.pop(name).returncode
                yield Verdict(status == 0, f"{name}: exit status {status}")
    finally:
        for child in running.values():
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
    yield from (Verdict(False, f"{name}: unfinished after {seconds:.0f} s") for name in running)


class Record:
    """Prints, and appends to a file. A rehearsal's times mean nothing, so they are not judged."""

    def __init__(self, path: Path | None, judges_times: bool) -> None:
        self.path, self.judges_times, self.missed = path, judges_times, 0

    def write(self, text: str) -> None:
        if self.path is not None:
            with self.path.open("a", encoding="utf-8") as file:
                print(text, file=file)
        print(text, flush=True)

    def add(self, verdict: Verdict) -> None:
        if verdict.is_timed and not self.judges_times:
            return self.write(f"- not judged: {verdict.text}")
        self.missed += not verdict.is_met
        self.write(f"- {'met' if verdict.is_met else 'MISSED'}: {verdict.text}")
