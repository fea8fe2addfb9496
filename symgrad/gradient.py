"""Derivatives, and what gradient rules are written with."""

from symgrad.autodiff.gradients import Lop, Rop, grad, hessian_vector_product, subgraph_grad
from symgrad.autodiff.report import grad_report
from symgrad.compile.verification import verify_grad
from symgrad.core.errors import (
    DisconnectedInputError,
    GradientError,
    GradNotImplementedError,
    GradUndefinedError,
    NullTypeGradError,
)
from symgrad.core.nulls import grad_not_implemented, grad_undefined
from symgrad.core.types import DisconnectedType, NullType, disconnected_type
from symgrad.ops.gradient_control import (
    disconnected_grad,
    grad_clip,
    grad_scale,
    undefined_grad,
    zero_grad,
)
from symgrad.sparse.derivatives import sparse_hessian, sparse_jacobian
from symgrad.transforms.jacobians import hessian, jacobian

pullback, pushforward = Lop, Rop

__all__ = [
    "DisconnectedInputError", "DisconnectedType", "GradNotImplementedError", "GradUndefinedError",
    "GradientError", "Lop", "NullType", "NullTypeGradError", "Rop", "disconnected_grad",
    "disconnected_type", "grad", "grad_clip", "grad_not_implemented", "grad_report", "grad_scale",
    "grad_undefined", "hessian", "hessian_vector_product", "jacobian", "pullback", "pushforward",
    "sparse_hessian", "sparse_jacobian", "subgraph_grad", "undefined_grad", "verify_grad",
    "zero_grad",
]  # fmt: skip
