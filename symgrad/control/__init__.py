"""Ops with inner graphs or rules of their own, and batching, whose last resort is a loop."""

from symgrad.control import loop_derivatives, matrix_derivatives  # noqa: F401  (They register rules.)
