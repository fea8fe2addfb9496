"""Ops as a user would write them."""

import numpy as np

import symgrad.tensor as st
from symgrad.gradient import DisconnectedType
from symgrad.graph import Op


class Cube(Op):
    """Has only `grad`."""

    __props__ = ()
    itypes, otypes = (st.dvector,), (st.dvector,)

    def perform(self, node, inputs, output_storage):
        output_storage[0][0] = inputs[0] ** 3

    def grad(self, inputs, output_grads):
        return [3 * inputs[0] ** 2 * output_grads[0]]


class SumAndProduct(Op):
    __props__ = ()
    itypes, otypes = (st.dvector, st.dvector), (st.dvector, st.dvector)

    def perform(self, node, inputs, output_storage):
        output_storage[0][0], output_storage[1][0] = np.add(*inputs), np.multiply(*inputs)

    def grad(self, inputs, output_grads):
        x, y = inputs
        g, h = (x.zeros_like() if isinstance(g.type, DisconnectedType) else g for g in output_grads)
        return [g + h * y, g + h * x]
