"""Symbolic arrays, and NumPy's functions on them: `import symgrad.tensor as st`."""

from symgrad.autodiff.gradients import grad
from symgrad.core.conversion import as_tensor_variable, constant
from symgrad.core.types import TensorType
from symgrad.core.variable import Variable as TensorVariable
from symgrad.tensor import (
    binding,
    contractions,
    counting,
    creation,
    cumulative,
    diagonals,
    elementwise,
    extra_ops,
    indexing,
    linalg,
    nnet,
    padding,
    products,
    random,
    rearranging,
    reductions,
    searching,
    shapes,
    sorting,
    special,
    special_elementwise,
    variables,
    vectorization,
)
from symgrad.tensor.contractions import *  # noqa: F403
from symgrad.tensor.counting import *  # noqa: F403
from symgrad.tensor.creation import *  # noqa: F403
from symgrad.tensor.cumulative import *  # noqa: F403
from symgrad.tensor.diagonals import *  # noqa: F403
from symgrad.tensor.elementwise import *  # noqa: F403
from symgrad.tensor.indexing import *  # noqa: F403
from symgrad.tensor.padding import *  # noqa: F403
from symgrad.tensor.products import *  # noqa: F403
from symgrad.tensor.rearranging import *  # noqa: F403
from symgrad.tensor.reductions import *  # noqa: F403
from symgrad.tensor.searching import *  # noqa: F403
from symgrad.tensor.shapes import *  # noqa: F403
from symgrad.tensor.sorting import *  # noqa: F403
from symgrad.tensor.special_elementwise import *  # noqa: F403
from symgrad.tensor.variables import *  # noqa: F403
from symgrad.tensor.vectorization import *  # noqa: F403

as_tensor = as_tensor_variable

__all__ = [
    "TensorType", "TensorVariable", "as_tensor", "as_tensor_variable", "constant", "extra_ops",
    "grad", "linalg", "nnet", "random", "special",
]  # fmt: skip
__all__ += contractions.__all__
__all__ += counting.__all__
__all__ += diagonals.__all__
__all__ += padding.__all__
__all__ += rearranging.__all__
__all__ += cumulative.__all__
__all__ += searching.__all__
__all__ += creation.__all__
__all__ += elementwise.__all__
__all__ += indexing.__all__
__all__ += products.__all__
__all__ += reductions.__all__
__all__ += shapes.__all__
__all__ += sorting.__all__
__all__ += special_elementwise.__all__
__all__ += variables.__all__
__all__ += vectorization.__all__

binding.bind()
