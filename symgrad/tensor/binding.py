"""Gives variables their operators and methods, and NumPy's and SciPy's functions their dispatch."""

import functools

from symgrad.compile.evaluation import evaluate_variable
from symgrad.core.binding import functions
from symgrad.core.methods import DELEGATES
from symgrad.ops import arithmetic
from symgrad.printing import dprint
from symgrad.printing.typesetting import notebook_latex
from symgrad.tensor import (
    contractions,
    counting,
    creation,
    diagonals,
    elementwise,
    equality,
    indexing,
    linalg,
    padding,
    products,
    rearranging,
    reductions,
    running,
    searching,
    shapes,
    sorting,
    special,
    special_elementwise,
)


def bind() -> None:
    for module in (
        contractions, counting, creation, diagonals, elementwise, indexing, padding, products,
        rearranging, reductions, running, searching, shapes, sorting, special, special_elementwise,
    ):  # fmt: skip
        vars(functions).update({name: getattr(module, name) for name in module.__all__})
    # NumPy's functions of these names mean something else, so they must not reach ours.
    del functions.fill_diagonal, functions.split
    for name in "absolute identity invert left_shift remainder right_shift rint".split():
        setattr(functions, name, getattr(arithmetic, name))
    vars(functions).update(
        compared=equality.compared,
        compress=searching.compress,
        dimshuffle=shapes.dimshuffle,
        dprint=dprint,
        evaluate_variable=evaluate_variable,
        getitem=indexing.getitem,
        linalg=linalg,
        ndim=lambda x: x.ndim,
        notebook_latex=notebook_latex,
        ravel=lambda x: shapes.flatten(x),
        settled_truth=equality.settled_truth,
        size=shapes.size,
    )
    for method in DELEGATES:
        functools.update_wrapper(method, getattr(functions, method.__name__), ["__doc__"], [])
