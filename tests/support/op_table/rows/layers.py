import numpy as np
from scipy import special

from tests.support.layer_references import (
    block_dot,
    block_gemv,
    block_outer,
    ctc_by_paths,
    standardised,
)
from tests.support.op_table.case import case, given, positive, real, single, whole

X, CUBE = real(3, 4), real(2, 3, 4)
CHANCES, TARGETS = (real(3, 4, low=0.1, high=0.9, seed=seed) for seed in range(2))
# Positive terms, so that no sum cancels.
GRID, H, OUT = positive(3, 2, 2, 3), positive(2, 2, 2), positive(2, 3, 3)
ROWS, COLUMNS = given([[2, 2], [0, -2]]), given([[1, 0, 1], [0, 0, 1]], "int8")


def layer(name, reference, *arguments, **keywords):
    return case(f"nnet.{name}", *arguments, reference=reference, **keywords)


def over_outer_axes(x, scale, axis):
    return standardised(x, axis) * scale[:, None]


def by_channel(x, scale, bias):
    return standardised(x, (0, 2)) * scale[:, None] + bias[:, None]


def with_statistics(x, mean, variance, axis, eps):
    return (x - mean) / np.sqrt(variance + eps)


def elu(x, alpha=1):
    return np.where(x > 0, x, alpha * np.expm1(x))


def tanh_gelu(x, approximate):
    return x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2


CASES = [
    layer("elu", elu, X, positive(4)),
    layer("selu", lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772), single(3, 4)),
    layer("gelu", lambda x: x * special.ndtr(x), X),
    layer("gelu", tanh_gelu, X, approximate=True),
    layer("layer_norm", lambda x, a, b: standardised(x, -1) * a + b, X, real(4), positive(4)),
    layer("layer_norm", over_outer_axes, CUBE, real(2, 4), axis=(2, 0)),
    layer("batch_norm", by_channel, CUBE, real(3), positive(3)),
    layer("batch_norm", with_statistics, X, mean=real(4), variance=positive(4), axis=-1, eps=0.1),
    layer("squared_error", lambda x, y: (x - y) ** 2, X, real(4)),
    layer("absolute_error", lambda x, y: abs(x - y), X, whole(3, 4)),
    layer(
        "binary_crossentropy",
        lambda p, t: -special.xlogy(t, p) - special.xlog1py(1 - t, -p),
        CHANCES,
        TARGETS,
    ),
    layer("categorical_crossentropy", lambda p, t: -special.xlogy(t, p).sum(-1), CHANCES, TARGETS),
    layer(
        "categorical_crossentropy", lambda p, t: -np.log(p[range(3), t]), CHANCES, given([3, 0, 3])
    ),
    layer("sparse_block_gemv", block_gemv, OUT, GRID, H, ROWS, COLUMNS),
    layer("sparse_block_outer", block_outer, GRID, H, OUT, ROWS, COLUMNS, positive()),
    layer("sparse_block_dot", block_dot, GRID, H, ROWS, positive(2, 3), COLUMNS),
    # It has no second derivative. test_ctc.py holds the first to the enumeration of paths.
    layer(
        "ctc",
        lambda *arguments: ctc_by_paths(*arguments)[0],
        real(4, 2, 3),
        given([[1, 1], [2, -1]]),
        given([4, 3]),
        smooth=False,
    ),
]
