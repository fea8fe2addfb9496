"""Traces a function on variables, and compiles it once for each kind of arguments."""

from __future__ import annotations

import enum
import functools
import inspect
import operator
import types
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from symgrad.compile.function import Function, function
from symgrad.core import trees
from symgrad.core.conversion import as_tensor_variable
from symgrad.core.errors import MissingInputError
from symgrad.core.foreign import to_numpy
from symgrad.core.methods import NotConcreteError, trace
from symgrad.core.traversal import ancestors
from symgrad.core.types import TensorType, dtype_name
from symgrad.core.variable import TracedNumber, Variable
from symgrad.func.aliasing import Trace

Plain: TypeAlias = Callable[..., Any]
_Shortcut: TypeAlias = tuple[Callable[..., object], Callable[[list[Any]], Any]]
_STATIC = bool, np.bool_, str, type(None), enum.Enum, type, np.dtype, types.FunctionType, np.ufunc
_WEAK = {float: "float64", int: "int64"}


class Options(NamedTuple):
    static_names: frozenset[str] = frozenset()
    static_shapes: bool = False
    device: str = "cpu"


class _Fixed(NamedTuple):
    """An argument that is passed as it is. Its type tells 1 from 1.0 and True."""

    kind: type
    value: Hashable


class _Compiled(NamedTuple):
    function: Function
    build: Callable[[list[Any]], Any]  # From its results, to what the plain function returns.
    minds_weakness: bool  # Whether a Python float and a float64 array could give different dtypes.


def _no_shortcut(*_: object) -> None:
    return None


def traced(fn: Plain, arguments: Sequence[object], keywords: Mapping[str, object]) -> Any:
    token = trace.set(current := Trace(trace.get()))
    try:
        results = fn(*arguments, **keywords)
        leaves = trees.flatten(results)[0] if current.changed else []
        current.refuse_changed(x for x in leaves if isinstance(x, Variable) and x.ndim)
        return results
    except ValueError as error:
        if isinstance(error.__cause__, NotConcreteError):  # NumPy's own words would hide it.
            raise error.__cause__ from None
        raise
    finally:
        trace.reset(token)


def _as_leaf(item: Any) -> Any:
    """An array, a Python number, a variable, or something fixed."""
    if type(item) in (np.ndarray, float, int, _Fixed) or isinstance(item, Variable):
        return item
    if isinstance(item, _STATIC):
        return _Fixed(type(item), item)
    if not hasattr(item, "__array__") and not isinstance(item, int | float):
        raise TypeError(
            f"a traced function takes arrays and numbers, in any containers, not {item!r:.80}: "
            "close over it, or name the argument in jit's static_argnames"
        )
    return to_numpy(item, "an argument")


def _kind(leaf: Any) -> object:
    if type(leaf) is np.ndarray:
        return leaf.dtype, leaf.ndim
    return leaf if type(leaf) is _Fixed else type(leaf)


def _stand_in(leaf: Any, has_shape: bool) -> Variable:
    if type(leaf) is np.ndarray:
        return TensorType(
            dtype_name(leaf.dtype), leaf.shape if has_shape else (None,) * leaf.ndim
        )()
    variable = TracedNumber(TensorType(_WEAK[type(leaf)], ()))
    variable.weak = True
    return variable


def _builder(leaves: Sequence[object], structure: trees.Structure) -> Callable[[list[Any]], Any]:
    def build(results: list[Any]) -> Any:
        arrays = iter(results)
        return trees.unflatten(structure, (x if _is_kept(x) else next(arrays) for x in leaves))

    if any(map(_is_kept, leaves)) or any(child.kind for child in structure.children):
        return (
            build if any(map(_is_kept, leaves)) else functools.partial(trees.unflatten, structure)
        )
    quick: dict[Any, Any] = {None: operator.itemgetter(0), tuple: tuple, list: list}
    return quick.get(structure.kind, build)


def _is_kept(result: object) -> bool:
    return result is None or isinstance(result, str)


class _Cache:
    """None in `compiled` says that the function needs the lengths of such arguments."""

    def __init__(self, fn: Plain, options: Options) -> None:
        self.fn, self.options = fn, options
        self.compiled: dict[Hashable, _Compiled | None] = {}
        self.shortcut: _Shortcut = _no_shortcut, list
        self._places = _places(fn, options.static_names) if options.static_names else ()

    def _with_fixed(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        def fixed(item: Any) -> _Fixed:
            if not isinstance(item, Hashable):
                raise TypeError(f"a static argument must be hashable, and {item!r:.80} is not")
            return _Fixed(type(item), item)

        names = self.options.static_names
        positional = [fixed(x) if at in self._places else x for at, x in enumerate(arguments)]
        return positional, {key: fixed(x) if key in names else x for key, x in keywords.items()}

    def call(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        has_fixed = bool(self.options.static_names)
        tree = self._with_fixed(arguments, keywords) if has_fixed else (arguments, keywords)
        leaves, structure = trees.flatten(tree, _is_fixed if has_fixed else None)
        if any(isinstance(leaf, Variable) for leaf in leaves):
            return traced(self.fn, arguments, keywords)
        leaves = [*map(_as_leaf, leaves)]
        try:
            compiled = self._found(leaves, structure)
        except MissingInputError:  # It closes over variables, so its result is a graph too.
            return traced(self.fn, arguments, keywords)
        arrays = [leaf for leaf in leaves if type(leaf) is not _Fixed]
        results = compiled.function(*arrays)
        is_flat = not keywords and not any(child.kind for child in structure.children[0].children)
        if is_flat and len(arrays) == len(leaves) and (entry := compiled.function._direct()):
            self.shortcut = (
                _for_types(entry, arguments) if compiled.minds_weakness else entry,
                compiled.build,
            )
        return compiled.build(results)

    def _found(self, leaves: list[Any], structure: trees.Structure) -> _Compiled:
        key: Hashable = structure, *map(_kind, leaves)
        if key not in self.compiled and not self.options.static_shapes:
            try:
                self.compiled[key] = self._compile(leaves, structure, has_shapes=False)
            except MissingInputError:
                raise
            except Exception:  # Any error that is not about lengths comes again below.
                self.compiled[key] = None
        if compiled := self.compiled.get(key):
            return compiled
        key = key, *(leaf.shape for leaf in leaves if type(leaf) is np.ndarray)
        if not (compiled := self.compiled.get(key)):
            compiled = self.compiled[key] = self._compile(leaves, structure, has_shapes=True)
        return compiled

    def _compile(
        self, leaves: list[Any], structure: trees.Structure, has_shapes: bool
    ) -> _Compiled:
        given: list[Any] = [
            x.value if type(x) is _Fixed else _stand_in(x, has_shapes) for x in leaves
        ]
        inputs = [x for x, leaf in zip(given, leaves, strict=True) if type(leaf) is not _Fixed]
        results, layout = trees.flatten(traced(self.fn, *trees.unflatten(structure, given)))
        outputs = [as_tensor_variable(x) for x in results if not _is_kept(x)]
        name = getattr(self.fn, "__name__", None)
        made = function(
            inputs, outputs, name=name, on_unused_input="ignore", device=self.options.device
        )
        has_scalars = any(not x.ndim and x.dtype == "float64" for x in inputs)
        has_singles = any(x.dtype == "float32" for x in ancestors(outputs))
        kept = [x if _is_kept(x) else ... for x in results]
        return _Compiled(made, _builder(kept, layout), has_scalars and has_singles)


def _is_fixed(item: object) -> bool:
    return type(item) is _Fixed


def _for_types(entry: Callable[..., object], arguments: Sequence[object]) -> Callable[..., object]:
    kinds = [*map(type, arguments)]
    return lambda *given: entry(*given) if [*map(type, given)] == kinds else None


def _places(fn: Plain, names: Collection[str]) -> set[int]:
    parameters = inspect.signature(fn).parameters
    is_open = any(x.kind is x.VAR_KEYWORD for x in parameters.values())
    if not is_open and (unknown := {*names} - {*parameters}):
        raise ValueError(f"static_argnames has {sorted(unknown)}, which the function does not take")
    listed = enumerate(parameters.values())
    return {at for at, x in listed if x.name in names and x.kind <= x.POSITIONAL_OR_KEYWORD}


def compiling(fn: Plain, model: Plain, options: Options | None = None) -> Plain:
    """`fn` transforms `model`, and takes its name, its signature and, by default, its options."""
    if not callable(model):
        raise TypeError(f"a transformation takes a function, not {model!r:.80}")
    options = options or getattr(model, "_options", Options())
    cache = _Cache(fn if fn is model else functools.wraps(model, updated=())(fn), options)

    @functools.wraps(model, updated=())
    def call(*arguments: Any, **keywords: Any) -> Any:
        entry, build = cache.shortcut
        if not keywords and type(results := entry(*arguments)) is list:
            return build(results)
        return cache.call(arguments, keywords)

    call._options = options  # type: ignore[attr-defined]
    return call


def jit(
    fn: Plain, *, static_argnames: str | Collection[str] = (), static_shapes: bool = False,
    device: str = "cpu",
) -> Plain:  # fmt: skip
    """`fn`, compiled once for each nesting, dtypes and ranks of its arguments.

    Bools, strings, None and the arguments in `static_argnames` are passed as they are. Each value
    of those compiles again, and so does each shape with `static_shapes`, or if `fn` needs a length.
    """
    if device not in ("cpu", "cuda"):
        raise ValueError(f'device is "cpu" or "cuda", not {device!r}')
    inner: Options = getattr(fn, "_options", Options())
    names = frozenset([static_argnames] if isinstance(static_argnames, str) else static_argnames)
    options = Options(names | inner.static_names, static_shapes or inner.static_shapes, device)
    return compiling(fn, fn, options)
