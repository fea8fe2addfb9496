"""Building blocks of neural networks."""

from symgrad.tensor.nnet.activations import log_softmax, relu, softmax
from symgrad.tensor.nnet.images import conv2d, conv2d_transpose, images2neibs, neibs2images, pool_2d

__all__ = [
    "conv2d",
    "conv2d_transpose",
    "images2neibs",
    "log_softmax",
    "neibs2images",
    "pool_2d",
    "relu",
    "softmax",
]
