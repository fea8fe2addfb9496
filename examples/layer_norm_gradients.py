"""The gradients of a layer norm at its input, gain, bias and output, beside their closed forms."""

import numpy as np

import symgrad
import symgrad.tensor as st

EPSILON = 1e-5
rng = np.random.default_rng(0)


def closed_forms(x, gain, bias, target, axes):
    spread = np.sqrt(x.var(axes, keepdims=True) + EPSILON)
    unit = (x - x.mean(axes, keepdims=True)) / spread
    by_output = unit * gain + bias - target
    by_unit = by_output * gain
    along = unit * (by_unit * unit).mean(axes, keepdims=True)
    by_x = (by_unit - by_unit.mean(axes, keepdims=True) - along) / spread
    return by_x, (by_output * unit).sum(0), by_output.sum(0), by_output


for shape in [(5, 8), (2, 3, 4, 4)]:
    axes = tuple(range(1, len(shape)))
    arrays = [rng.normal(size=size) for size in (shape, shape[1:], shape[1:], shape)]
    x, gain, bias, target = inputs = [st.tensor(dtype="float64", shape=a.shape) for a in arrays]
    output = st.nnet.layer_norm(x, gain, bias, axis=axes, eps=EPSILON)
    loss = ((output - target) ** 2).sum() / 2

    # The output is no input of the graph, but it has a gradient like any other variable.
    gradients = symgrad.grad(loss, {"input": x, "gain": gain, "bias": bias, "output": output})
    results = symgrad.function(inputs, gradients)(*arrays)
    for name, expected in zip(results, closed_forms(*arrays, axes), strict=True):
        print(f"{len(shape)}-D error at the {name}: {np.abs(results[name] - expected).max():.1e}")
