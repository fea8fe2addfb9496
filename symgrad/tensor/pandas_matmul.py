"""Makes `frame @ x` and `series @ x` reach the variable x.

pandas leaves its other operators to an operand of higher `__pandas_priority__`. Its `@` has no such
test, and no other hook, so the test is added to it. For any other operand it stays as it was.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType

from symgrad.core.variable import Variable
from symgrad.tensor.import_hooks import after_import


def _deferring(matmul: Callable[[object, object], object]) -> Callable[[object, object], object]:
    @functools.wraps(matmul)
    def method(self: object, other: object) -> object:
        return NotImplemented if isinstance(other, Variable) else matmul(self, other)

    return method


def _patch(pandas: ModuleType) -> None:
    for kind in (pandas.DataFrame, pandas.Series):
        kind.__matmul__ = _deferring(kind.__matmul__)


def install() -> None:
    after_import("pandas", _patch)  # It is optional, and slower to import than all of symgrad.
