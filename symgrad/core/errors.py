"""The errors that users catch by name."""

import numpy as np


class MissingInputError(ValueError):
    """The graph needs a variable that is not among the function's inputs."""


class UnusedInputError(ValueError):
    """No output or update depends on one of the function's inputs."""


class DisconnectedInputError(ValueError):
    """The cost does not depend on a variable whose gradient was asked for."""


class NullTypeGradError(TypeError):
    """A gradient that was asked for does not exist."""


class GradUndefinedError(NullTypeGradError):
    """The gradient is mathematically undefined."""


class GradNotImplementedError(NullTypeGradError):
    """The gradient exists, but an op has no rule for it."""


class GradientError(AssertionError):
    """`verify_grad` found a gradient that disagrees with finite differences."""


class ConvergenceError(np.linalg.LinAlgError, RuntimeError):
    """A solver stopped without a solution."""
