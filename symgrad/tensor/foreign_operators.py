"""Makes `frame @ x` and `scipy_matrix @ x` reach the variable x.

pandas leaves its other operators to an operand of higher `__pandas_priority__`. Its `@` has no such
test, and nor have SciPy's sparse operators, so the test is added to them. For any other operand
they stay as they were.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from symgrad.core.critical_sections import imported
from symgrad.core.variable import Variable
from symgrad.tensor.import_hooks import after_import

_SPARSE_OPERATORS = {
    "add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "matmul": "matmul",
}  # fmt: skip


def _defer(kind: type, name: str) -> None:
    original: Callable[[object, object], object] = getattr(kind, name)

    @functools.wraps(original)
    def method(self: object, other: object) -> object:
        return NotImplemented if isinstance(other, Variable) else original(self, other)

    setattr(kind, name, method)


def _patch_pandas(pandas: ModuleType) -> None:
    for kind in (pandas.DataFrame, pandas.Series):
        _defer(kind, "__matmul__")


def _patch_scipy(sparse: ModuleType) -> None:
    for kind in (*sparse.sparray.__subclasses__(), *sparse.spmatrix.__subclasses__()):
        for name in ("__matmul__", "__mul__", "__truediv__"):
            _defer(kind, name)


def with_sparse(name: str, left: Any, right: Any) -> Any:
    """An operator between a variable and a sparse matrix, which may be SciPy's."""
    is_left = not isinstance(left, Variable)
    matrix, x = (left, right) if is_left else (right, left)
    if name not in _SPARSE_OPERATORS or (name == "divide" and not is_left):
        raise TypeError(f"{name} does not take a sparse matrix there: use its todense()")
    if name == "multiply" and x.ndim and imported("scipy.sparse").isspmatrix(matrix):
        name = "matmul"  # As SciPy's older classes have it.
    matrix = imported("symgrad.sparse").as_sparse(matrix)
    return getattr(matrix, f"__{'' if is_left else 'r'}{_SPARSE_OPERATORS[name]}__")(x)


def install() -> None:
    """Both are slower to import than all of symgrad."""
    after_import("pandas", _patch_pandas)
    after_import("scipy.sparse", _patch_scipy)
