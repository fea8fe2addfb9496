"""From a document back to variables and functions. Nothing in it is taken on trust."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from symgrad.compile.closure import with_declared_shape
from symgrad.compile.function import Function, function
from symgrad.compile.signature import In
from symgrad.core import trees
from symgrad.core.conversion import conform
from symgrad.core.errors import NullTypeGradError
from symgrad.core.op import Op
from symgrad.core.shared import SharedVariable
from symgrad.core.traversal import graph_inputs
from symgrad.core.types import DTYPES, NullType, TensorType, Type, disconnected_type
from symgrad.core.variable import Apply, Constant, Variable
from symgrad.loops.scan import Scan
from symgrad.ops.elementwise import BY_NAME
from symgrad.ops.operands import are_of_kinds
from symgrad.ops.primitive import Primitive
from symgrad.sparse.matrix import SparseMatrix
from symgrad.sparse.pattern import pattern_of
from symgrad.storage import catalogue, users
from symgrad.storage.archive import Json

Item = TypeVar("Item")
_PARTS = set("types graph names weak recalled default_updates functions value".split())
_SETTINGS = {"name", "mode", "device", "profile", "allow_input_downcast"}


@contextlib.contextmanager
def refusing(lead: str) -> Iterator[None]:
    """Whatever a damaged file trips over, it is a ValueError. The machine's failures stay as is."""
    try:
        yield
    except Exception as error:
        # The OSError that bzip2 raises for damaged data has no number.
        is_system_error = isinstance(error, OSError) and error.errno is not None
        if is_system_error or type(error) is RuntimeError or isinstance(error, MemoryError):
            raise
        cause = error if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise ValueError(f"{lead}: {cause}") from error


def _require(condition: object, problem: str, culprit: object) -> None:
    if not condition:
        raise ValueError(f"{problem}: {culprit!r:.200}")


def _at(items: Sequence[Item], number: object) -> Item:
    if type(number) is int and 0 <= number < len(items):
        return items[number]
    raise ValueError(f"nothing has the number: {number!r:.200}")


@functools.lru_cache(maxsize=256)
def _named_tuple(name: str, *fields: str) -> type:
    """A new class, since a file may import nothing. `namedtuple` takes only identifiers."""
    return collections.namedtuple(name, fields, rename=True)


def _sparse_matrix(height: int, width: int, keys: np.ndarray, values: Any) -> SparseMatrix:
    """In a function's layout, it has no values."""
    is_sorted = (
        keys.dtype == "int64"
        and min(height, width) >= 0
        and (np.diff(keys, prepend=-1, append=height * width) > 0).all()
    )
    _require(is_sorted and keys.ndim == 1, "a sparse matrix cannot have the entries", keys)
    _require(values is None or values.type.shape == keys.shape, "the values do not fit", values)
    return SparseMatrix(pattern_of((height, width), *np.divmod(keys, max(width, 1)))[0], values)


def _type(entry: Any) -> Type:
    match entry:
        case ["tensor", dtype, list(shape)] if dtype in DTYPES:
            _require(all(n is None or n < 2**63 for n in shape), "a length is too large", shape)
            return TensorType(dtype, shape)
        case ["null", dtype, shape, error, str(reason)]:
            model, kind = _type(["tensor", dtype, shape]), catalogue.ERRORS[error]
            if issubclass(kind, NullTypeGradError):
                return NullType(reason, kind, model.dtype, model.shape)
        case ["disconnected"]:
            return disconnected_type
    raise ValueError(f"there is no such type: {entry!r:.200}")


class Reader:
    """Making one builds the whole graph. `result` then compiles the functions."""

    def __init__(self, document: dict[str, Any], array: Callable[[int], np.ndarray]) -> None:
        _require(document.keys() == _PARTS, "parts are missing or unknown", _PARTS ^ {*document})
        self.document, self.array = document, array
        self.types = [_type(entry) for entry in document["types"]]
        self.variables: list[Variable] = []
        self.ops: list[Op] = []
        self.functions: list[Function] = []
        self._arrays_read: set[int] = set()
        # Each use of a loop walks its body, so loops that share bodies could take for ever.
        self._steps_left = 100_000 + 100 * len(document["graph"])
        for entry in document["graph"]:
            self._read(entry)
        for number, name in document["names"]:
            _require(isinstance(name, str), "a name is not a string", name)
            _at(self.variables, number).name = name
        for variable in self._variables(document["weak"]):
            variable.weak = True
        for group, inputs in document["recalled"]:
            recalled = frozenset(self._variables(inputs))
            for variable in self._variables(group):
                variable.recalled = recalled
        for shared, update in map(self._variables, document["default_updates"]):
            _require(isinstance(shared, SharedVariable), "it is not shared", shared)
            shared.default_update = update  # type: ignore[attr-defined]
        self._compilers = [self._function(**entry) for entry in document["functions"]]

    def result(self) -> object:
        self.functions = [compiler() for compiler in self._compilers]
        return self._value(self.document["value"])

    def _variables(self, numbers: Sequence[Json]) -> list[Variable]:
        return [_at(self.variables, number) for number in numbers]

    def _value(self, item: object) -> Any:
        if not isinstance(item, dict):
            return [self._value(part) for part in item] if isinstance(item, list) else item
        match list(item.items()):
            case [("tuple", list(parts))]:
                return tuple(self._value(parts))
            case [("named_tuple", [str(name), list(fields), list(parts)])]:
                return _named_tuple(name, *fields)(*self._value(parts))
            case [("dict", list(pairs))]:
                return dict(self._value(pairs))
            case [("sparse", list(parts))]:
                return _sparse_matrix(*self._value(parts))
            case [("float", "nan" | "inf" | "-inf" as text)]:
                return float(text)
            case [("scalar", [dtype, number])] if dtype in DTYPES:
                number = self._value(number)
                with np.errstate(all="ignore"):
                    scalar = np.dtype(dtype).type(number)
                if not scalar.ndim and (scalar.item() == number or number != number):
                    return scalar
            # One use of each array keeps the memory that is taken within the file's size.
            case [("array", int(number))] if number not in self._arrays_read:
                self._arrays_read.add(number)
                return self.array(number)
            case [("variable", number)]:
                return _at(self.variables, number)
            case [("function", number)]:
                return _at(self.functions, number)
            case [("type", number)]:
                return _at(self.types, number)
            case [("dtype", dtype)] if dtype in DTYPES:
                return np.dtype(dtype)
            case [("error", name)]:
                return catalogue.ERRORS[name]
        raise ValueError(f"there is no such value: {item!r:.200}")

    def _read(self, entry: object) -> None:
        match entry:
            case ["node", number, list(inputs), list(types)]:
                kinds = [_at(self.types, item) for item in types]
                self.variables += self._outputs(_at(self.ops, number), inputs, kinds)
            case ["op", str(name), dict(fields)]:
                values = {key: self._value(item) for key, item in fields.items()}
                self.ops.append(self._op(name, values))
            case ["input", number]:
                self.variables.append(_at(self.types, number)())
            case ["constant" | "shared" as role, number, dict(value)]:
                kind, data = _at(self.types, number), self._value(value)
                if not isinstance(kind, TensorType) or data.dtype.name != kind.dtype:
                    raise ValueError(f"a value is not of its type, {kind}")
                data = conform(data, kind, f"a {role} value")
                self.variables.append(
                    SharedVariable(kind, data, None, borrow=True)
                    if role == "shared"
                    else Constant(kind, data)
                )
            case _:
                raise ValueError(f"there is no such entry: {entry!r:.200}")

    def _op(self, name: str, fields: dict[str, Any]) -> Op:
        if name == "user":
            return users.found(**fields)
        if name in BY_NAME and not fields:
            return BY_NAME[name]
        kinds = catalogue.op_classes()
        _require(name in kinds, "upgrade symgrad, as this release has no such op", name)
        are_right = catalogue.are_fields_of(kinds[name], fields)
        _require(are_right, f"{name} cannot have the fields", fields)
        op = kinds[name](**fields)
        if isinstance(op, Scan):
            self._spend(op)
        if inner := op.inner_graph:
            for root in set(graph_inputs(inner.outputs)).difference(inner.inputs):
                is_own = isinstance(root, Constant) or not isinstance(root.type, TensorType)
                _require(is_own, "a loop reads what is not among its inputs", root)
        return op

    def _spend(self, op: Scan) -> None:
        self._steps_left -= op.size
        _require(self._steps_left >= 0, "loops repeat their bodies too often", op)

    def _outputs(self, op: Op, numbers: Sequence[Json], kinds: list[Type]) -> list[Variable]:
        """Kernels trust types, so they are worked out anew. Those of the file only have to fit."""
        inputs = self._variables(numbers)
        if not isinstance(op, Primitive) and type(op).make_node is not Op.make_node:
            # A user's make_node may take more than the node's inputs. Each call checks the results.
            return Apply(op, inputs, [kind() for kind in kinds]).outputs
        if isinstance(op, Primitive) and not (
            are_of_kinds(inputs, op.operands) and op.accepts(*inputs)
        ):
            raise ValueError(f"{op!r:.200} cannot take {[x.type for x in inputs[:12]]}")
        if isinstance(op, Scan):
            self._spend(op)
            rows = (TensorType(x.dtype, (None, *x.type.shape))() for x in op.items)
            pairs = zip([*op.carries, *rows, *op.constants], inputs[1:], strict=True)
            inputs[1:] = (
                outer if outer.type == inner.type else with_declared_shape(inner, outer, "an input")
                for inner, outer in pairs
            )
        outputs = op.make_node(*inputs).outputs
        for y, kind in zip(outputs, kinds, strict=True):
            if y.dtype != kind.dtype or not y.type.admits(kind.shape):
                raise ValueError(f"{op} is said to give {kind}, but it gives {y.type}")
        return outputs

    def _function(
        self, inputs: Any, outputs: Any, layout: str, keys: Any, updates: Any, **settings: Any
    ) -> Callable[[], Function]:
        _require(settings.keys() == _SETTINGS, "a function cannot have the settings", settings)
        names = [settings["name"], *(name for _, name, _ in inputs)]
        _require(all(isinstance(name, str | None) for name in names), "names are wrong", names)
        parameters = [
            In(_at(self.variables, number), name, self._value(default))
            for number, name, default in inputs
        ]
        results: Any = self._variables(outputs)
        if layout == "one":
            (results,) = results
        elif layout == "dict":
            results = dict(zip(self._value(keys), results, strict=True))
        elif layout == "nested":
            structure = trees.flatten(self._value(keys))[1]
            _require(structure.leaf_count == len(results), "the layout does not fit", keys)
            results = trees.unflatten(structure, results)
        else:
            _require(layout == "list", "there is no such layout", layout)
        settings |= {"no_default_updates": True, "on_unused_input": "ignore"}
        pairs = [(old, new) for old, new in map(self._variables, updates)]
        return functools.partial(function, parameters, results, updates=pairs, **settings)
