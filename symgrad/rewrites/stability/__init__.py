"""Hand-written formulas become forms that neither overflow nor cancel."""

from symgrad.rewrites import algebra, linear_algebra
from symgrad.rewrites.engine import Rules
from symgrad.rewrites.stability import complements, logarithms, quotients

rules = Rules(
    linear_algebra.stable, algebra.negations, quotients.rules, complements.rules, logarithms.rules
)
