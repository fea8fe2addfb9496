"""Gives variables their operators and methods, and NumPy's and SciPy's functions their dispatch."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from symgrad.compile.evaluation import evaluate_variable
from symgrad.core.binding import functions
from symgrad.core.methods import DELEGATES
from symgrad.core.variable import Variable
from symgrad.ops import arithmetic
from symgrad.printing import dprint, pprint
from symgrad.printing.typesetting import notebook_latex
from symgrad.tensor import dispatch, equality, indexing, pandas_matmul, searching, shapes, special


def _result_type(*operands: Any) -> np.dtype:
    """SciPy asks this first. With an answer, it goes on to the error that names the cause."""
    return np.result_type(*(_typed_like(x) if isinstance(x, Variable) else x for x in operands))


def _typed_like(x: Variable) -> np.ndarray | float:
    zero = np.zeros((), x.dtype)
    return zero.item() if x.weak else zero


def bind(tensor: Mapping[str, Any]) -> None:
    """`tensor` is the namespace of `symgrad.tensor`."""
    for module in (vars(special), tensor):
        vars(functions).update({name: module[name] for name in module["__all__"]})
    # NumPy's functions of these names mean something else, so they must not reach ours.
    del functions.fill_diagonal, functions.split
    for name in "absolute identity invert left_shift remainder right_shift rint".split():
        setattr(functions, name, getattr(arithmetic, name))
    vars(functions).update(
        call_numpy_function=dispatch.call_numpy_function,
        call_ufunc=dispatch.call_ufunc,
        compared=equality.compared,
        compress=searching.compress,
        dimshuffle=shapes.dimshuffle,
        dprint=dprint,
        evaluate_variable=evaluate_variable,
        getitem=indexing.getitem,
        ndim=lambda x: x.ndim,
        notebook_latex=notebook_latex,
        pprint=pprint,
        ravel=lambda x: shapes.flatten(x),
        result_type=_result_type,
        settled_truth=equality.settled_truth,
        settled_value=equality.settled_value,
        size=shapes.size,
    )
    pandas_matmul.install()
    for method in DELEGATES:
        functools.update_wrapper(method, getattr(functions, method.__name__), ["__doc__"], [])
