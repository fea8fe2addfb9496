"""Derivatives of plain functions."""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

from symgrad import gradient
from symgrad.core import trees
from symgrad.core.conversion import as_tensor_variable
from symgrad.core.traversal import graph_inputs
from symgrad.core.trees import tree_map
from symgrad.core.types import is_float
from symgrad.core.variable import Variable
from symgrad.func.compiling import Options, Plain, compiling, traced
from symgrad.ops.arithmetic import identity

Places: TypeAlias = int | Sequence[int]


def _own(leaf: Any) -> Variable | None:
    """A variable of its own, since the function may get the same one by another way too."""
    if leaf is None:
        return None
    x = as_tensor_variable(leaf)
    if not is_float(x.dtype):
        raise TypeError(
            f"a derivative is for floats, but an argument is {x.dtype}: write 2.0 for 2"
        )
    own = identity.make_node(x).outputs[0]
    own.weak = x.weak or type(leaf) is float
    return own


def _singled_out(arguments: Sequence[Any], argnums: Places) -> tuple[list[Any], Any]:
    """All the arguments, and those to differentiate by."""
    given, places = list(arguments), [argnums] if isinstance(argnums, int) else list(argnums)
    for place in places:
        if not -len(given) <= place < len(given):
            raise TypeError(f"argnums has {place}, but there are {len(given)} positional arguments")
        given[place] = tree_map(_own, given[place])
    return given, given[argnums] if isinstance(argnums, int) else tuple(given[at] for at in places)


def _for_each(derivative: Plain, tree: Any) -> Any:
    """`derivative` takes and gives lists. A None stays one."""
    leaves, structure = trees.flatten(tree)
    results = iter(derivative([x for x in leaves if x is not None]))
    return trees.unflatten(structure, (x if x is None else next(results) for x in leaves))


def _with_gradient(fn: Plain, argnums: Places, has_aux: bool) -> Plain:
    def both(*arguments: Any, **keywords: Any) -> tuple[Any, Any]:
        given, wrt = _singled_out(arguments, argnums)
        result = traced(fn, given, keywords)
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(
                "with has_aux, the function must return a pair: its value, and the rest"
            )
        if trees.flatten(value := result[0] if has_aux else result)[1].kind:
            raise TypeError(
                "grad needs a function that returns one scalar: use has_aux or jacobian"
            )
        slopes = functools.partial(
            gradient.grad, as_tensor_variable(value), disconnected_inputs="ignore"
        )
        return result, _for_each(slopes, wrt)

    return both


def value_and_grad(fn: Plain, argnums: Places = 0, has_aux: bool = False) -> Plain:
    """A function that gives `fn`'s result, and the gradient for the arguments at `argnums`.

    With `has_aux`, `fn` returns a pair, and the first of the two is differentiated.
    """
    return compiling(_with_gradient(fn, argnums, has_aux), fn)


def grad(fn: Plain, argnums: Places = 0, has_aux: bool = False) -> Plain:
    """A function that gives the gradient, or with `has_aux` that and the rest of `fn`'s result."""
    both = _with_gradient(fn, argnums, has_aux)

    def slopes(*arguments: Any, **keywords: Any) -> Any:
        result, gradients = both(*arguments, **keywords)
        return (gradients, result[1]) if has_aux else gradients

    return compiling(slopes, fn)


def jacobian(fn: Plain, argnums: Places = 0) -> Plain:
    """For each of `fn`'s results, its derivative by each argument. The result's axes come first."""

    def matrices(*arguments: Any, **keywords: Any) -> Any:
        given, wrt = _singled_out(arguments, argnums)

        def rows(y: Any) -> Any:
            of_y = functools.partial(
                gradient.jacobian, as_tensor_variable(y), disconnected_inputs="ignore"
            )
            return _for_each(of_y, wrt)

        return _for_each(lambda results: map(rows, results), traced(fn, given, keywords))

    return compiling(matrices, fn)


def hessian(fn: Plain, argnums: Places = 0) -> Plain:
    """The Jacobian of the Jacobian, so it has a block for each pair of arguments."""
    return jacobian(jacobian(fn, argnums), argnums)


def _variables(tree: Any) -> Any:
    return _for_each(lambda leaves: map(as_tensor_variable, leaves), tree)


def _directions(
    tree: Any, given: Any, subject: str, model: str
) -> tuple[list[Variable], list[Variable]]:
    leaves, structure = trees.flatten(tree)
    pairs = zip(leaves, trees.matched(structure, given, subject, model), strict=True)
    kept = [(x, as_tensor_variable(direction)) for x, direction in pairs if x is not None]
    return [x for x, _ in kept], [direction for _, direction in kept]


def _paired(fn: Plain, transformed: Plain) -> Plain:
    """These take the arguments in a tuple, so none can be static by its name."""
    options = getattr(fn, "_options", Options())._replace(static_names=frozenset())
    return compiling(transformed, transformed, options)


@functools.lru_cache(maxsize=64)
def _pushing(fn: Plain) -> Plain:
    def pushed(primals: Any, tangents: Any) -> tuple[Any, Any]:
        own = tree_map(_own, primals)
        wrt, points = _directions(own, tangents, "tangents", "primals")
        results = _variables(traced(fn, own, {}))
        return results, _for_each(lambda ys: gradient.Rop(ys, wrt, points, "ignore"), results)

    return _paired(fn, pushed)


def jvp(fn: Plain, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`fn(*primals)`, and its derivative in the direction of the tangents."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("primals and tangents are tuples, with an entry for each argument")
    return _pushing(fn)(tuple(primals), tuple(tangents))


def _pulled(results: Any, wrt: Any, cotangents: Any) -> Any:
    outputs, points = _directions(results, cotangents, "the cotangents", "the result")
    return _for_each(lambda xs: gradient.Lop(outputs, xs, points, None, "ignore"), wrt)


@functools.lru_cache(maxsize=64)
def _pulling(fn: Plain) -> tuple[Plain, Plain]:
    def pulled(primals: Any, cotangents: Any) -> Any:
        results = _variables(traced(fn, own := tree_map(_own, primals), {}))
        roots = graph_inputs([y for y in trees.flatten(results)[0] if y is not None])
        if any(getattr(x, "default_update", None) is not None for x in roots):
            raise ValueError("a pullback would draw other random numbers: call vjp inside jit")
        return _pulled(results, own, cotangents)

    return _paired(fn, lambda primals: fn(*primals)), _paired(fn, pulled)


def vjp(fn: Plain, *primals: Any) -> tuple[Any, Plain]:
    """`fn(*primals)`, and a function from cotangents of that to those of the primals."""
    if any(isinstance(leaf, Variable) for leaf in trees.flatten(primals)[0]):
        results = _variables(traced(fn, own := tree_map(_own, primals), {}))
        return results, functools.partial(_pulled, results, own)
    forward, backward = _pulling(fn)
    return forward(primals), functools.partial(backward, tree_map(copy.copy, primals))
