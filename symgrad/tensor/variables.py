"""The makers of input variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from symgrad.core.types import DTypeLike, TensorType
from symgrad.core.variable import Variable

__all__ = [
    "bcol", "bcols", "bmatrices", "bmatrix", "brow", "brows", "bscalar", "bscalars", "btensor3",
    "btensor3s", "btensor4", "btensor4s", "btensor5", "btensor5s", "bvector", "bvectors", "col",
    "cols", "dcol", "dcols", "dmatrices", "dmatrix", "drow", "drows", "dscalar", "dscalars",
    "dtensor3", "dtensor3s", "dtensor4", "dtensor4s", "dtensor5", "dtensor5s", "dvector",
    "dvectors", "fcol", "fcols", "fmatrices", "fmatrix", "frow", "frows", "fscalar", "fscalars",
    "ftensor3", "ftensor3s", "ftensor4", "ftensor4s", "ftensor5", "ftensor5s", "fvector",
    "fvectors", "icol", "icols", "imatrices", "imatrix", "irow", "irows", "iscalar", "iscalars",
    "itensor3", "itensor3s", "itensor4", "itensor4s", "itensor5", "itensor5s", "ivector",
    "ivectors", "lcol", "lcols", "lmatrices", "lmatrix", "lrow", "lrows", "lscalar", "lscalars",
    "ltensor3", "ltensor3s", "ltensor4", "ltensor4s", "ltensor5", "ltensor5s", "lvector",
    "lvectors", "matrices", "matrix", "row", "rows", "scalar", "scalars", "tensor", "tensor3",
    "tensor3s", "tensor4", "tensor4s", "tensor5", "tensor5s", "vector", "vectors", "wcol", "wcols",
    "wmatrices", "wmatrix", "wrow", "wrows", "wscalar", "wscalars", "wtensor3", "wtensor3s",
    "wtensor4", "wtensor4s", "wtensor5", "wtensor5s", "wvector", "wvectors",
]  # fmt: skip

Declared = Iterable[int | None]
_PREFIXED_DTYPES = ("int8", "int16", "int32", "int64", "float32", "float64")


class _Maker(Protocol):
    def __call__(
        self, name: str | None = None, dtype: DTypeLike = None, shape: Declared | None = None
    ) -> Variable: ...


def tensor(name: str | None = None, *, dtype: DTypeLike = None, shape: Declared) -> Variable:
    """An input of any rank. A length is an integer, or None if any will do."""
    return TensorType(dtype, shape)(name)


def _maker(kind: str, pattern: Declared) -> _Maker:
    def make(
        name: str | None = None, dtype: DTypeLike = None, shape: Declared | None = None
    ) -> Variable:
        return TensorType(dtype, pattern)(name, shape=shape)

    make.__name__ = make.__qualname__ = kind
    make.__doc__ = f"An input {kind}. The dtype defaults to floatX; `shape` declares lengths."
    return make


def _prefixed(make: _Maker) -> list[TensorType]:
    """These are types, so they also serve as an Op's `itypes` and `otypes`."""
    return [TensorType(dtype, make().type.shape) for dtype in _PREFIXED_DTYPES]


def _plural(make: Callable[[str | None], Variable]) -> Callable[..., list[Variable]]:
    def make_several(*names: Any) -> list[Variable]:
        """Inputs for several names, for each letter of one string, or a number of unnamed ones."""
        if len(names) == 1:
            names = (None,) * names[0] if isinstance(names[0], int) else tuple(names[0])
        return [make(name) for name in names]

    return make_several


def _plurals(make: _Maker) -> list[Callable[..., list[Variable]]]:
    return [_plural(kind) for kind in _prefixed(make)]


scalar = _maker("scalar", ())
scalars = _plural(scalar)
bscalar, wscalar, iscalar, lscalar, fscalar, dscalar = _prefixed(scalar)
bscalars, wscalars, iscalars, lscalars, fscalars, dscalars = _plurals(scalar)

vector = _maker("vector", (None,))
vectors = _plural(vector)
bvector, wvector, ivector, lvector, fvector, dvector = _prefixed(vector)
bvectors, wvectors, ivectors, lvectors, fvectors, dvectors = _plurals(vector)

matrix = _maker("matrix", (None, None))
matrices = _plural(matrix)
bmatrix, wmatrix, imatrix, lmatrix, fmatrix, dmatrix = _prefixed(matrix)
bmatrices, wmatrices, imatrices, lmatrices, fmatrices, dmatrices = _plurals(matrix)

row = _maker("row", (1, None))
rows = _plural(row)
brow, wrow, irow, lrow, frow, drow = _prefixed(row)
brows, wrows, irows, lrows, frows, drows = _plurals(row)

col = _maker("col", (None, 1))
cols = _plural(col)
bcol, wcol, icol, lcol, fcol, dcol = _prefixed(col)
bcols, wcols, icols, lcols, fcols, dcols = _plurals(col)

tensor3 = _maker("tensor3", (None,) * 3)
tensor3s = _plural(tensor3)
btensor3, wtensor3, itensor3, ltensor3, ftensor3, dtensor3 = _prefixed(tensor3)
btensor3s, wtensor3s, itensor3s, ltensor3s, ftensor3s, dtensor3s = _plurals(tensor3)

tensor4 = _maker("tensor4", (None,) * 4)
tensor4s = _plural(tensor4)
btensor4, wtensor4, itensor4, ltensor4, ftensor4, dtensor4 = _prefixed(tensor4)
btensor4s, wtensor4s, itensor4s, ltensor4s, ftensor4s, dtensor4s = _plurals(tensor4)

tensor5 = _maker("tensor5", (None,) * 5)
tensor5s = _plural(tensor5)
btensor5, wtensor5, itensor5, ltensor5, ftensor5, dtensor5 = _prefixed(tensor5)
btensor5s, wtensor5s, itensor5s, ltensor5s, ftensor5s, dtensor5s = _plurals(tensor5)
