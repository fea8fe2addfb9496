"""Ops with inner graphs or rules of their own, and batching, whose last resort is a loop."""

from symgrad.control import loop_derivatives  # noqa: F401  (It registers its rules.)
