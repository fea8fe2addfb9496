"""Symbolic arrays, and NumPy's functions on them: `import symgrad.tensor as st`."""

# ruff: noqa: F403
import inspect as _inspect

from symgrad.autodiff.gradients import grad
from symgrad.core.conversion import as_tensor_variable, constant
from symgrad.core.types import TensorType
from symgrad.core.variable import Variable as TensorVariable
from symgrad.ops.arithmetic import *  # `elementwise` has these too, but mypy cannot tell.
from symgrad.ops.transcendental import *
from symgrad.tensor import binding, extra_ops, linalg, nnet, random, special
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

as_tensor = as_tensor_variable

__all__ = [
    "TensorType", "TensorVariable", "as_tensor", "as_tensor_variable", "constant", "extra_ops",
    "grad", "linalg", "nnet", "random", "special",
]  # fmt: skip
# All else that the star imports have brought.
_names = {name for name, x in globals().items() if name[0] != "_" and not _inspect.ismodule(x)}
__all__ += sorted(_names - {*__all__})

binding.bind(globals())
