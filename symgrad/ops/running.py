"""Running sums and products."""

from __future__ import annotations

from typing import Any

import numpy as np

from symgrad.core.primitive import Primitive
from symgrad.core.records import value_record
from symgrad.core.types import dtype_name, is_float
from symgrad.core.variable import Variable
from symgrad.ir.arrays import Array
from symgrad.ir.emitter import Emitter
from symgrad.ir.statements import accumulator_of
from symgrad.ops.arithmetic import isfinite, not_equal, where
from symgrad.ops.elementwise import cast
from symgrad.ops.reductions import Recurrence, backwards, delayed, product_of_earlier


@value_record
class Running(Primitive):
    """Accumulates numbers along the last axis, in their dtype. `combine` is add or multiply."""

    combine: str
    maps_leading_axes = True

    def __str__(self) -> str:
        return "cumsum" if self.combine == "add" else "cumprod"

    def compute(self, x: np.ndarray) -> np.ndarray:
        wide = accumulator_of(self.combine, dtype_name(x.dtype))
        return getattr(np, self.combine).accumulate(x, -1, wide)

    def grad(self, inputs: list[Variable], output_grads: list[Variable]) -> list[Any]:
        (x,), g = inputs, backwards(output_grads[0])
        if not is_float(x.dtype):
            return [0]
        if self.combine == "add":
            return [backwards(self(g))]
        # Items after the last one that was selected contribute zero, whatever they hold.
        is_live = Running("add")(cast(not_equal(g, 0), "int64")) > 0
        factors = where(is_live | isfinite(backwards(x)), backwards(x), 0)
        return [backwards(Recurrence()(delayed(factors), g)) * product_of_earlier(x)]

    def lower(self, emit: Emitter, x: Array) -> Array:
        batch, count = x.shape[:-1], x.shape[-1]
        outputs = [(x.dtype, (count,))]
        return emit.routine(f"running.{self}", batch, [x], outputs, [count], 4 * count)[0]
