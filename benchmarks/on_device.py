"""A pytest plugin that sends the op table's compiled functions to the GPU."""

from collections.abc import Iterator
from typing import Any

import pytest

import symgrad
from benchmarks import rehearsal
from benchmarks.programs.with_symgrad import gpu

REHEARSED_ROWS = 2  # Of each batch.


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--without-pool", action="store_true", help="allocate each array by itself")


@pytest.fixture(autouse=True)
def on_device(monkeypatch: pytest.MonkeyPatch, request: pytest.FixtureRequest) -> Iterator[None]:
    compile_function, xp, targets = symgrad.function, gpu().xp, []

    def function(*arguments: Any, **options: Any) -> Any:
        targets.append("cuda" if options.get("mode") == "FAST_RUN" else "cpu")
        return compile_function(*arguments, **options, device=targets[-1])

    monkeypatch.setattr(symgrad, "function", function)
    if request.config.getoption("--without-pool"):  # An overrun inside the pool would go unseen.
        xp.cuda.set_allocator(None)
    if rehearsal.is_on():
        batches, name = request.module.BATCHES, request.getfixturevalue("batch")
        monkeypatch.setitem(batches, name, batches[name][:REHEARSED_ROWS])
    yield
    assert "cuda" in targets, "nothing was compiled for the device"
