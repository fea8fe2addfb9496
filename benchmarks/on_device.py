"""A pytest plugin that sends the op table's compiled functions to the GPU."""

import os
from typing import Any

import pytest

import symgrad
from symgrad.backends.cuda import devices


@pytest.fixture(autouse=True)
def on_device(monkeypatch: pytest.MonkeyPatch) -> None:
    compile_function = symgrad.function

    def function(*arguments: Any, **options: Any) -> Any:
        device = "cuda" if options.get("mode") == "FAST_RUN" else "cpu"
        return compile_function(*arguments, **options, device=device)

    monkeypatch.setattr(symgrad, "function", function)
    if os.environ.get("BENCHMARKS_WITHOUT_POOL"):  # An overrun inside the pool would go unseen.
        devices.current().xp.cuda.set_allocator(None)
