"""Solvers that run as native loops, and whose results have derivatives."""

from symgrad.core.errors import ConvergenceError
from symgrad.solvers.marginals import laplace
from symgrad.solvers.minima import minimize
from symgrad.solvers.ode import odeint
from symgrad.solvers.roots import root

__all__ = ["ConvergenceError", "laplace", "minimize", "odeint", "root"]
