"""Symbolic arrays, and NumPy's functions on them: `import symgrad.tensor as st`."""

# ruff: noqa: F403
import inspect as _inspect
import typing as _typing

from symgrad.core.conversion import as_tensor_variable, constant
from symgrad.core.critical_sections import lazy_names as _lazy_names
from symgrad.core.types import TensorType
from symgrad.core.variable import Variable as TensorVariable
from symgrad.ops.arithmetic import *  # `elementwise` has these too, but mypy cannot tell.
from symgrad.ops.transcendental import *
from symgrad.tensor import binding, extra_ops, random, special
from symgrad.tensor.array_api import *
from symgrad.tensor.checks import *
from symgrad.tensor.composites import *
from symgrad.tensor.contractions import *
from symgrad.tensor.counting import *
from symgrad.tensor.creation import *
from symgrad.tensor.cumulative import *
from symgrad.tensor.diagonals import *
from symgrad.tensor.elementwise import *
from symgrad.tensor.indexing import *
from symgrad.tensor.joining import *
from symgrad.tensor.numerics import *
from symgrad.tensor.padding import *
from symgrad.tensor.products import *
from symgrad.tensor.rearranging import *
from symgrad.tensor.reductions import *
from symgrad.tensor.searching import *
from symgrad.tensor.shapes import *
from symgrad.tensor.sorting import *
from symgrad.tensor.special_elementwise import *
from symgrad.tensor.statistics import *
from symgrad.tensor.variables import *
from symgrad.tensor.vectorization import *

if _typing.TYPE_CHECKING:
    from symgrad.autodiff.gradients import grad
    from symgrad.tensor import linalg, nnet
else:
    _HOMES = {name: f"{__name__}.{name}" for name in ("linalg", "nnet")}
    __getattr__, __dir__ = _lazy_names(globals(), _HOMES | {"grad": "symgrad.autodiff.gradients"})

as_tensor = as_tensor_variable

__all__ = [
    "TensorType", "TensorVariable", "as_tensor", "as_tensor_variable", "constant", "extra_ops",
    "grad", "linalg", "nnet", "random", "special",
]  # fmt: skip
# All else that the star imports have brought.
_names = {name for name, x in globals().items() if name[0] != "_" and not _inspect.ismodule(x)}
__all__ += sorted(_names - {*__all__})

binding.bind(globals())
