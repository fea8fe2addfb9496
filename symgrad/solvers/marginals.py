"""The Laplace approximation of a marginal density."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import symgrad.tensor as st
from symgrad.autodiff.results import Variables, mirroring, points_for, variables_of
from symgrad.autodiff.reverse import downstream
from symgrad.core.errors import DisconnectedInputError
from symgrad.core.origins import printed
from symgrad.core.replacement import replaced
from symgrad.core.types import is_float
from symgrad.core.variable import Constant, Variable, toposort
from symgrad.ops.arguments import OnError
from symgrad.ops.elementwise import common_dtype
from symgrad.solvers.minima import minimum_of
from symgrad.solvers.newton import Settings
from symgrad.sparse.matrix import declared_shape


@printed()
def laplace(
    cost: Variable, effects: Variables, *, on_error: OnError = "raise", start: Any = None,
    max_steps: int = 100, return_mode: bool = False,
) -> Any:  # fmt: skip
    """The negative log marginal density, given the negative log joint one, `cost`.

    The `effects`, which are inputs with declared shapes, are integrated out around their mode. The
    search for it begins at `start`, or else at 0. With `return_mode`, that is a second result.
    """
    settings, variables = (
        Settings.of("laplace", None, max_steps, on_error),
        variables_of(effects, "effects"),
    )
    if not isinstance(cost, Variable):
        raise TypeError(f"the cost must be a scalar variable, not {cost!r:.80}")
    if not variables or len({*variables}) < len(variables):
        raise ValueError("laplace needs at least one effect, and none twice")
    for x in variables:
        if x.owner or isinstance(x, Constant) or not is_float(x.dtype):
            raise TypeError(f"an effect must be an input of floats, and {x} is not")
        if cost not in downstream(toposort([cost]), [x]):
            raise DisconnectedInputError(f"the cost does not depend on the effect {x}")
    shapes = [declared_shape(x, "laplace") for x in variables]
    ends, dtype = (
        np.cumsum([0, *map(math.prod, shapes)]).tolist(),
        common_dtype([x.dtype for x in variables]),
    )

    def pieces(flat: Variable) -> dict[Variable, Variable]:
        spans = zip(variables, shapes, ends, ends[1:], strict=False)
        return {
            x: st.cast(flat[first:last].reshape(shape), x.dtype) for x, shape, first, last in spans
        }

    start = [start] if isinstance(effects, Variable) and start is not None else start
    given = [0] * len(variables) if start is None else points_for(effects, start, "effects")
    first = st.concatenate(
        [
            st.broadcast_to(st.cast(x, dtype), shape).ravel()
            for x, shape in zip(given, shapes, strict=True)
        ]
    )
    u = first.type("effects")
    mode, values, form = minimum_of(
        st.cast(replaced([cost], pieces(u))[0], dtype), u, first, settings
    )
    (least,) = replaced([cost], modes := pieces(mode))
    marginal = least + 0.5 * (form.logdet(values, on_error) - ends[-1] * math.log(2 * math.pi))
    return (marginal, mirroring(effects, [*modes.values()])) if return_mode else marginal
