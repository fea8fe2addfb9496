"""Building blocks of neural networks."""

from symgrad.tensor.nnet.activations import elu, gelu, log_softmax, relu, selu, softmax
from symgrad.tensor.nnet.images import conv2d, conv2d_transpose, images2neibs, neibs2images, pool_2d
from symgrad.tensor.nnet.losses import (
    absolute_error,
    binary_crossentropy,
    categorical_crossentropy,
    ctc,
    squared_error,
)
from symgrad.tensor.nnet.noise import dropout
from symgrad.tensor.nnet.normalisation import batch_norm, layer_norm
from symgrad.tensor.nnet.sparse_blocks import (
    sparse_block_dot,
    sparse_block_gemv,
    sparse_block_outer,
)

__all__ = [
    "absolute_error", "batch_norm", "binary_crossentropy", "categorical_crossentropy", "conv2d",
    "conv2d_transpose", "ctc", "dropout", "elu", "gelu", "images2neibs", "layer_norm",
    "log_softmax", "neibs2images", "pool_2d", "relu", "selu", "softmax", "sparse_block_dot",
    "sparse_block_gemv", "sparse_block_outer", "squared_error",
]  # fmt: skip
