"""Gives variables their operators and methods, and NumPy's and SciPy's functions their dispatch."""

import functools
from collections.abc import Mapping
from typing import Any

from symgrad.core.binding import functions
from symgrad.core.critical_sections import deferred
from symgrad.core.methods import DELEGATES
from symgrad.ops import arithmetic, log_domain  # noqa: F401 (A pickle finds its ops by name.)
from symgrad.tensor import (
    dispatch,
    equality,
    extreme_updates,
    foreign_operators,
    indexing,
    python_numbers,
    scipy_functions,
    searching,
    shapes,
    special,
)


def bind(tensor: Mapping[str, Any]) -> None:
    """`tensor` is the namespace of `symgrad.tensor`."""
    for module in (vars(special), tensor):
        vars(functions).update({name: module[name] for name in module["__all__"] if name in module})
    # NumPy's functions of these names mean something else, so they must not reach ours.
    del functions.fill_diagonal, functions.split
    for name in "absolute invert left_shift right_shift rint".split():
        setattr(functions, name, getattr(arithmetic, name))
    vars(functions).update(
        as_in_python=python_numbers.as_in_python,
        call_numpy_function=dispatch.call_numpy_function,
        call_ufunc=dispatch.call_ufunc,
        compared=equality.compared,
        compress=searching.compress,
        copy=lambda x: arithmetic.identity(x),
        dimshuffle=shapes.dimshuffle,
        dprint=deferred("symgrad.printing", "dprint"),
        evaluate_variable=deferred("symgrad.compile.evaluation", "evaluate_variable"),
        extreme_update=extreme_updates.extreme_update,
        getitem=indexing.getitem,
        is_update=extreme_updates.is_update,
        ndim=lambda x: x.ndim,
        notebook_latex=deferred("symgrad.printing.typesetting", "notebook_latex"),
        pprint=deferred("symgrad.printing", "pprint"),
        settled_truth=equality.settled_truth,
        settled_value=equality.settled_value,
        size=shapes.size,
        with_sparse=foreign_operators.with_sparse,
    )
    foreign_operators.install()
    scipy_functions.install()
    for method in DELEGATES:
        functools.update_wrapper(method, getattr(functions, method.__name__), ["__doc__"], [])
