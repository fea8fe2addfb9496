"""The kinds of step. To add one, write a function from the program to a new variable.

A step may draw operands that do not fit: it is then dropped, and another is drawn.
"""

from tests.support.programs.steps import arrays, control, layers, matrices, scalars, structure
from tests.support.programs.steps.control import Twice

__all__ = ["STEPS", "Twice"]

STEPS = [
    function
    for module in (scalars, arrays, control, matrices, layers, structure)
    for function in vars(module).values()
    for _ in range(getattr(function, "weight", 0))
]
