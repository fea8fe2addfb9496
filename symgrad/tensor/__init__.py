"""Symbolic arrays, and NumPy's functions on them: `import symgrad.tensor as st`."""

from symgrad.autodiff.gradients import grad
from symgrad.core.conversion import as_tensor_variable, constant
from symgrad.core.types import TensorType
from symgrad.core.variable import Variable as TensorVariable
from symgrad.tensor import (
    binding,
    creation,
    elementwise,
    indexing,
    nnet,
    products,
    reductions,
    shapes,
    sorting,
    special,
    variables,
)
from symgrad.tensor.creation import *  # noqa: F403
from symgrad.tensor.elementwise import *  # noqa: F403
from symgrad.tensor.indexing import *  # noqa: F403
from symgrad.tensor.products import *  # noqa: F403
from symgrad.tensor.reductions import *  # noqa: F403
from symgrad.tensor.shapes import *  # noqa: F403
from symgrad.tensor.sorting import *  # noqa: F403
from symgrad.tensor.variables import *  # noqa: F403

as_tensor = as_tensor_variable

__all__ = [
    "TensorType", "TensorVariable", "as_tensor", "as_tensor_variable", "constant", "grad", "nnet",
    "special",
]  # fmt: skip
__all__ += creation.__all__
__all__ += elementwise.__all__
__all__ += indexing.__all__
__all__ += products.__all__
__all__ += reductions.__all__
__all__ += shapes.__all__
__all__ += sorting.__all__
__all__ += variables.__all__

binding.bind()
