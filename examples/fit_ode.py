"""Fit the predator-prey equations of Lotka and Volterra to counts of hares and lynxes.

The counts are thousands of pelts that the Hudson's Bay Company bought from 1900 to 1920, as given
in the Lotka-Volterra case study of Stan's example models, which has them from P. Howard's notes.
"""

import numpy as np
import scipy.optimize

import symgrad
import symgrad.tensor as st
from symgrad.gradient import jacobian

HARES = [
    30.0, 47.2, 70.2, 77.4, 36.3, 20.6, 18.1, 21.4, 22.0, 25.4, 27.1,
    40.3, 57.0, 76.6, 52.3, 19.5, 11.2, 7.6, 14.6, 16.2, 24.7,
]  # fmt: skip
LYNXES = [
    4.0, 6.1, 9.8, 35.2, 59.4, 41.7, 19.0, 13.0, 8.3, 9.1, 7.4,
    8.0, 12.3, 19.5, 45.7, 51.1, 29.7, 15.8, 9.7, 10.1, 8.6,
]  # fmt: skip
NAMES = "hare birth", "predation", "lynx death", "lynx birth", "hares in 1900", "lynxes in 1900"

logarithms = st.vector("logarithms", shape=(6,))
birth, predation, death, feeding, *start = st.exp(logarithms)


def change(year, state):
    hares, lynxes = state
    return [(birth - predation * lynxes) * hares, (feeding * hares - death) * lynxes]


path = symgrad.solvers.odeint(change, start, np.arange(1900, 1921), rtol=1e-8)
misfit = st.log(path / np.column_stack([HARES, LYNXES])).ravel()
residuals, slopes = (
    symgrad.function([logarithms], y) for y in (misfit, jacobian(misfit, logarithms))
)

best = scipy.optimize.least_squares(residuals, np.log([0.5, 0.03, 1, 0.03, 30, 4]), slopes)
for name, value in zip(NAMES, np.exp(best.x), strict=True):
    print(f"{name}: {value:.4g}")
print(f"spread of the log counts: {best.fun.std():.3f}")
