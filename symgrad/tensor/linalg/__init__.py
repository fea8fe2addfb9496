"""Linear algebra, after `numpy.linalg` and `scipy.linalg`.

The last two axes are matrices, and the others a batch, which broadcasts. Integers become float64.
A function of a symmetric or triangular matrix reads one triangle, and its gradient is that of the
function as computed: the triangle that is not read gets zeros.

With `on_error="nan"`, a matrix that would raise LinAlgError gives NaN for all of its own result.
SciPy's `overwrite_a`, `overwrite_b` and `check_finite`, where they are taken, change nothing.
"""

# ruff: noqa: F403
from symgrad.tensor.linalg import array_api, basic, structured, systems
from symgrad.tensor.linalg.array_api import *
from symgrad.tensor.linalg.basic import *
from symgrad.tensor.linalg.basic import EighResult as EighResult
from symgrad.tensor.linalg.basic import QRResult as QRResult
from symgrad.tensor.linalg.basic import SlogdetResult as SlogdetResult
from symgrad.tensor.linalg.basic import SVDResult as SVDResult
from symgrad.tensor.linalg.structured import *
from symgrad.tensor.linalg.systems import *

__all__: list[str] = []
__all__ += array_api.__all__
__all__ += basic.__all__
__all__ += structured.__all__
__all__ += systems.__all__
