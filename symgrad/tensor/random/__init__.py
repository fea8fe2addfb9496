"""Random variables, which are drawn anew at each call."""

from symgrad.tensor.random.stream import RandomStream

__all__ = ["RandomStream"]
