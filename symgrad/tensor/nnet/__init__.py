"""Building blocks of neural networks."""

from symgrad.tensor.nnet.activations import elu, gelu, log_softmax, relu, selu, silu, softmax
from symgrad.tensor.nnet.attending import attention
from symgrad.tensor.nnet.images import (
    conv1d,
    conv2d,
    conv2d_transpose,
    images2neibs,
    neibs2images,
    pool_2d,
)
from symgrad.tensor.nnet.losses import (
    absolute_error,
    binary_crossentropy,
    categorical_crossentropy,
    cross_entropy,
    ctc,
    squared_error,
)
from symgrad.tensor.nnet.noise import dropout
from symgrad.tensor.nnet.normalisation import batch_norm, group_norm, layer_norm, rms_norm
from symgrad.tensor.nnet.sparse_blocks import (
    sparse_block_dot,
    sparse_block_gemv,
    sparse_block_outer,
)

__all__ = [
    "absolute_error", "attention", "batch_norm", "binary_crossentropy", "categorical_crossentropy",
    "conv1d", "conv2d", "conv2d_transpose", "cross_entropy", "ctc", "dropout", "elu", "gelu",
    "group_norm", "images2neibs", "layer_norm", "log_softmax", "neibs2images", "pool_2d", "relu",
    "rms_norm", "selu", "silu", "softmax", "sparse_block_dot", "sparse_block_gemv",
    "sparse_block_outer", "squared_error",
]  # fmt: skip
