"""Derivatives, and what gradient rules are written with."""

from symgrad.autodiff.gradients import Lop, grad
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
from symgrad.ops.gradient_control import disconnected_grad, zero_grad

pullback = Lop

__all__ = [
    "DisconnectedInputError",
    "DisconnectedType",
    "GradNotImplementedError",
    "GradUndefinedError",
    "GradientError",
    "Lop",
    "NullType",
    "NullTypeGradError",
    "disconnected_grad",
    "disconnected_type",
    "grad",
    "grad_not_implemented",
    "grad_undefined",
    "pullback",
    "verify_grad",
    "zero_grad",
]
