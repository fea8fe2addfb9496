"""Fit a binomial model with a random intercept for each herd, by the Laplace approximation.

The data are new cases of contagious bovine pleuropneumonia in 15 herds of Ethiopian zebu, over
four periods: M. Lesnoff and others (2004), Preventive Veterinary Medicine 64, 27-40. They are
`cbpp` in R's lme4, whose fit is -1.398, -0.992, -1.128 and -1.580, with a spread of 0.642.
"""

import numpy as np
import scipy.optimize
import scipy.special

import symgrad
import symgrad.tensor as st

# For each herd, the cases and the animals in each period.
HERDS = [
    [(2, 14), (3, 12), (4, 9), (0, 5)],
    [(3, 22), (1, 18), (1, 21)],
    [(8, 22), (2, 16), (0, 16), (2, 20)],
    [(2, 10), (0, 10), (2, 9), (0, 6)],
    [(5, 18), (0, 25), (0, 24), (1, 4)],
    [(3, 17), (0, 17), (0, 18), (1, 20)],
    [(8, 16), (1, 10), (3, 9), (0, 5)],
    [(12, 34)],
    [(2, 9), (0, 6), (0, 8), (0, 6)],
    [(1, 22), (1, 22), (0, 18), (2, 22)],
    [(0, 25), (5, 27), (3, 22), (1, 22)],
    [(2, 10), (1, 8), (0, 6), (0, 5)],
    [(1, 21), (2, 24), (0, 19), (0, 23)],
    [(11, 19), (0, 2), (0, 3), (0, 2)],
    [(1, 19), (1, 15), (1, 15), (0, 15)],
]
rows = [(at, period, *pair) for at, pairs in enumerate(HERDS) for period, pair in enumerate(pairs)]
herd, period, cases, animals = np.array(rows).T
design = np.column_stack([np.ones(len(rows)), np.eye(4)[period, 1:]])

slopes, log_spread = st.vector("slopes", shape=(4,)), st.scalar("log_spread")
effects = st.vector("effects", shape=(len(HERDS),))
logits = design @ slopes + st.exp(log_spread) * effects[herd]
log_likelihood = (
    cases * logits - animals * st.softplus(logits) + np.log(scipy.special.comb(animals, cases))
)
log_prior = -(effects**2 + np.log(2 * np.pi)) / 2
marginal = symgrad.solvers.laplace(-log_likelihood.sum() - log_prior.sum(), effects)

cost = symgrad.optimizers.objective(marginal, [slopes, log_spread], hessian=True)
best = scipy.optimize.minimize(cost, np.zeros(5), jac=True, hess=cost.hess, method="trust-exact")
errors = np.sqrt(np.diag(np.linalg.inv(cost.hess(best.x))))
for name, value, error in zip(
    ["intercept", "period 2", "period 3", "period 4"], best.x, errors, strict=False
):
    print(f"{name}: {value:.4f} +- {error:.4f}")
print(f"spread between herds: {np.exp(best.x[4]):.4f}")
print(f"log-likelihood: {-best.fun:.4f}")
