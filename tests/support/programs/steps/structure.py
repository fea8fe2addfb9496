"""Sparse factorisations and solvers."""

import numpy as np
import scipy.sparse

import symgrad.tensor as st
from symgrad import solvers, sparse
from tests.support.programs.steps.common import step


@step(rounds=True)
def sparse_factor(p):
    count = p.choice([5, 1, 30])
    items = st.tanh(p.pick(floats=True, most=1500).variable).ravel()
    x = st.specify_shape(st.concatenate([items, st.zeros(count, items.dtype)])[:count], [count])
    ring = scipy.sparse.csr_array(np.roll(np.eye(count, dtype=x.dtype), 1, 0))
    Q = (ring + ring.T) * x[0] + sparse.diags(4 + x)
    return sparse.logdet(Q) if p.chance(0.5) else sparse.solve(Q, x)


@step(rounds=True)
def implicit(p):
    x = st.tanh(p.pick(floats=True, most=1500).variable)
    return solvers.root(lambda u: u + st.sin(u) / 2 - x, x)
