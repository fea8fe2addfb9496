"""Building blocks of neural networks."""

from symgrad.tensor.nnet.activations import log_softmax, relu, softmax

__all__ = ["log_softmax", "relu", "softmax"]
