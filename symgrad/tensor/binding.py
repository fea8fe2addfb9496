"""Gives variables their operators and methods, and NumPy's functions something to dispatch to."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from symgrad.core.binding import functions
from symgrad.ops import arithmetic
from symgrad.tensor import creation, elementwise, indexing, products, reductions, shapes, sorting


def _later(module: str, name: str) -> Any:
    return lambda *arguments, **keywords: getattr(import_module(module), name)(
        *arguments, **keywords
    )


def bind() -> None:
    for module in (creation, elementwise, indexing, products, reductions, shapes, sorting):
        vars(functions).update({name: getattr(module, name) for name in module.__all__})
    for name in "absolute identity invert left_shift remainder right_shift rint".split():
        setattr(functions, name, getattr(arithmetic, name))
    vars(functions).update(
        dimshuffle=shapes.dimshuffle,
        dprint=_later("symgrad.printing", "dprint"),
        evaluate_variable=_later("symgrad.compile.evaluation", "evaluate_variable"),
        getitem=indexing.getitem,
        ndim=lambda x: x.ndim,
        ravel=lambda x: shapes.flatten(x),
        size=shapes.size,
    )
