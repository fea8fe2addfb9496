"""SYMGRAD_TEST_STAND_IN=compiled runs every kernel under Numba, which takes many minutes."""

import os

import pytest

from symgrad.backends.cuda import devices
from tests.support.cuda.stand_in import Compiled, Interpreted


@pytest.fixture
def use(monkeypatch):
    def use(device):
        monkeypatch.setattr(devices, "current", lambda: device)
        return device

    return use


@pytest.fixture
def device(use):
    """Its blocks are small, so that small arrays take several blocks and tiles."""
    is_compiled = os.environ.get("SYMGRAD_TEST_STAND_IN") == "compiled"
    return use((Compiled if is_compiled else Interpreted)(threads=4))
