"""Makes a program into a function of NumPy arrays, in each library. Results are in C order."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.survey.programs import Program

Built = Callable[..., list[Any]]


def _names(*modules: Any, **own: Any) -> dict[str, Any]:
    found = {name: getattr(x, name) for x in modules for name in dir(x) if not name.startswith("_")}
    return {"triangle_of_qr": lambda x: abs(found["qr"](x)[1])} | found | own


def _function(program: Program, names: dict[str, Any]) -> Callable[..., Any]:
    return eval(f"lambda {', '.join(program.specifications)}: {program.expression}", names)


def _floats(program: Program) -> list[int]:
    return [at for at, text in enumerate(program.specifications.values()) if text[0] != "i"]


def with_symgrad(program: Program) -> Built:
    import symgrad
    import symgrad.tensor as st

    names = _names(
        *(st.special, st.linalg, st),
        amax=st.max,
        pad_edges=lambda x, width: st.pad(x, width, "edge"),
        convolve=lambda x, filters: st.nnet.conv2d(x, filters, filter_flip=False),
        max_pool=lambda x: st.nnet.pool_2d(x, (2, 2), ignore_border=True),
    )
    arrays = program.arguments().values()
    inputs = [st.tensor(dtype=x.dtype.name, shape=[None] * x.ndim) for x in arrays]
    result = _function(program, names)(*inputs)
    if not program.has_gradient:
        return symgrad.function(inputs, [result])
    cost = (result * result).sum()
    return symgrad.function(inputs, [cost, *st.grad(cost, [inputs[at] for at in _floats(program)])])


def with_numpy(program: Program) -> Built | None:
    from scipy import special

    if program.has_gradient or "convolve" in program.expression:
        return None
    function = _function(program, _names(special, np.linalg, np))
    return lambda *arrays: [np.asarray(function(*arrays), order="C")]


def with_jax(program: Program) -> Built | None:
    import jax
    from jax.scipy import special

    if "bincount" in program.expression:  # It cannot be compiled without the result's length.
        return None
    jax.config.update("jax_enable_x64", True)
    window = 1, 1, 2, 2
    names = _names(
        *(special, jax.numpy.linalg, jax.numpy),
        softmax=jax.nn.softmax,
        pad_edges=lambda x, width: jax.numpy.pad(x, width, "edge"),
        convolve=lambda x, filters: jax.lax.conv(x, filters, (1, 1), "VALID"),
        max_pool=lambda x: jax.lax.reduce_window(x, -np.inf, jax.lax.max, window, window, "VALID"),
    )
    function = _function(program, names)

    def results(*arrays: Any) -> list[Any]:
        if not program.has_gradient:
            return [function(*arrays)]
        both = jax.value_and_grad(lambda *x: (function(*x) ** 2).sum(), _floats(program))
        cost, gradients = both(*arrays)
        return [cost, *gradients]

    compiled = jax.jit(results)
    return lambda *arrays: list(map(np.asarray, compiled(*arrays)))


def with_torch(program: Program) -> Built:
    import torch
    from torch.nn import functional

    names = _names(
        *(torch.special, torch, torch.linalg),
        var=lambda x, axis: torch.var(x, axis, correction=0),
        sort=lambda x, axis: torch.sort(x, axis).values,
        argsort=lambda x, axis: torch.argsort(x, dim=axis, stable=True),
        repeat=torch.repeat_interleave,
        take_along_axis=torch.take_along_dim,
        pad_edges=lambda x, width: functional.pad(x[None], [width] * 4, "replicate")[0],
        convolve=functional.conv2d,
        max_pool=lambda x: functional.max_pool2d(x, 2),
    )
    function, floats = _function(program, names), _floats(program)

    def results(*arrays: np.ndarray) -> list[Any]:
        tensors = list(map(torch.from_numpy, arrays))
        if not program.has_gradient:
            return [function(*tensors).contiguous().numpy()]
        leaves = [tensors[at].requires_grad_() for at in floats]
        cost = function(*tensors).square().sum()
        return [x.numpy() for x in (cost.detach(), *torch.autograd.grad(cost, leaves))]

    return results


BUILDERS = {"symgrad": with_symgrad, "numpy": with_numpy, "jax": with_jax, "torch": with_torch}
