"""From variables and functions to a document of plain values, and its arrays."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from symgrad.compile.function import Function
from symgrad.compile.signature import Layout
from symgrad.core import trees
from symgrad.core.op import Op
from symgrad.core.shared import SharedVariable
from symgrad.core.types import DTYPES, DisconnectedType, NullType, TensorType, Type
from symgrad.core.variable import Apply, Constant, Variable, toposort
from symgrad.ops.primitive import Primitive
from symgrad.sparse.matrix import SparseMatrix
from symgrad.storage import catalogue, users
from symgrad.storage.archive import Json
from symgrad.transforms.custom import Custom
from symgrad.transforms.stored_rules import StoredRules, stored_rules

_MOST_NESTED_RULES = 3
_ERROR_NAMES = {error: name for name, error in catalogue.ERRORS.items()}


def written(obj: object) -> tuple[int, dict[str, Json], list[np.ndarray]]:
    """The version of the format, the document and its arrays."""
    writer = _Writer()
    value = writer.value(obj)
    # A function has its updates within it, so those of its shared variables are left behind.
    default_updates = [
        writer.variables([shared, shared.default_update])
        for shared in writer.shared
        if shared.default_update is not None
    ]
    functions = [writer.function(function) for function in writer.functions]
    numbers, recalling = writer.numbers, defaultdict(list)
    for variable, number in numbers.items():
        if variable.recalled:
            recalling[variable.recalled].append(number)
    document: dict[str, Json] = {
        "types": [writer.described(kind) for kind in writer.types],
        "graph": writer.graph,
        "names": [[number, x.name] for x, number in numbers.items() if x.name is not None],
        "weak": [number for x, number in numbers.items() if x.weak],
        "recalled": [
            [group, sorted(numbers[x] for x in inputs if x in numbers)]
            for inputs, group in recalling.items()
        ],
        "default_updates": default_updates,
        "functions": functions,
        "value": value,
    }
    return writer.version, document, writer.arrays


class _Writer:
    def __init__(self) -> None:
        self.version = 1  # The lowest that holds the graph, so that older releases can open it.
        self.graph: list[Json] = []
        self.arrays: list[np.ndarray] = []
        self.shared: list[SharedVariable] = []
        self.numbers: dict[Variable, int] = {}
        self.ops: dict[Op, int] = {}
        self.types: dict[Type, int] = {}
        self.functions: dict[Function, int] = {}
        self._open_rules: list[Custom] = []  # Those whose graphs are being written.

    def value(self, item: object) -> Json:
        if isinstance(item, np.ndarray | np.generic) and item.dtype.name in DTYPES:
            return self._numbers(item)
        match item:
            case None | str() | int():
                return item
            case float():
                return item if math.isfinite(item) else {"float": str(item)}
            case list():
                return [self.value(part) for part in item]
            case tuple() if trees.is_named_tuple(item):
                self.version, fields = max(self.version, 2), [*item._fields]  # type: ignore[attr-defined]
                return {"named_tuple": [type(item).__name__, fields, self.value(list(item))]}
            case tuple():
                return {"tuple": self.value(list(item))}
            case Mapping():
                return {"dict": [self.value(list(pair)) for pair in item.items()]}
            case Variable():
                return {"variable": self.variables([item])[0]}
            case SparseMatrix(pattern=pattern):
                parts = [*pattern.shape, pattern.keys, item.values]
                self.version = max(self.version, 2)
                return {"sparse": self.value(parts)}
            case Function():
                return {"function": self.functions.setdefault(item, len(self.functions))}
            case TensorType():
                return {"type": self._type(item)}
            case np.dtype() if item.name in DTYPES:
                return {"dtype": item.name}
            case type() if item in _ERROR_NAMES:
                return {"error": _ERROR_NAMES[item]}
        raise TypeError(
            f"cannot save {item!r:.80}: a file holds variables, what symgrad.function gives, "
            "arrays, numbers and strings, and lists, tuples and dicts of them"
        )

    def _numbers(self, item: np.ndarray | np.generic) -> Json:
        if isinstance(item, np.generic):
            return {"scalar": [item.dtype.name, self.value(item.item())]}
        if isinstance(item, np.ma.MaskedArray):
            raise TypeError("cannot save a masked array: save its data and its mask")
        self.arrays.append(item)
        return {"array": len(self.arrays) - 1}

    def variables(self, variables: Sequence[Variable]) -> list[int]:
        for node in toposort(variables, self.numbers):
            # A loop's inner graph may have brought it in already.
            if node.outputs[0] not in self.numbers:
                entry: list[Json] = ["node", self._op(node), [self._number(x) for x in node.inputs]]
                self.graph.append([*entry, [self._type(y.type) for y in node.outputs]])
                for output in node.outputs:
                    self.numbers[output] = len(self.numbers)
        return [self._number(variable) for variable in variables]

    def _number(self, x: Variable) -> int:
        if x not in self.numbers:
            if isinstance(x, Constant):
                # A member of the zip for each number would be slow. Only it keeps a NaN's bits.
                data = x.data if x.data.ndim or x.data != x.data else x.data[()]
                self.graph.append(["constant", self._type(x.type), self._numbers(data)])
            elif isinstance(x, SharedVariable):
                self.shared.append(x)
                self.graph.append(["shared", self._type(x.type), self._numbers(x.get_value(True))])
            else:
                self.graph.append(["input", self._type(x.type)])
            self.numbers[x] = len(self.numbers)
        return self.numbers[x]

    def _type(self, kind: Type) -> int:
        return self.types.setdefault(kind, len(self.types))

    def described(self, kind: Type) -> Json:
        if isinstance(kind, TensorType):
            return ["tensor", kind.dtype, list(kind.shape)]
        if isinstance(kind, NullType):
            return ["null", kind.dtype, list(kind.shape), _ERROR_NAMES[kind.error], kind.why_null]
        if isinstance(kind, DisconnectedType):
            return ["disconnected"]
        raise TypeError(f"cannot save a variable of the type {kind}")

    def _op(self, node: Apply) -> int:
        if (op := node.op) in self.ops:
            return self.ops[op]
        if (
            isinstance(op, Custom)
            and (op.reverse or op.forward)
            and not isinstance(op, StoredRules)
        ):
            self._open_rules.append(op.origin)
            stored = stored_rules(op, node, self._open_rules.count(op.origin) > _MOST_NESTED_RULES)
            number = self._op(node.copied(node.inputs, stored))
            self._open_rules.pop()
            return number
        if (
            isinstance(op, Primitive)
            and op.stored_name
            and (catalogue.is_ours(type(op)) or isinstance(op, Custom))
        ):
            self.variables([x for group in op.inner_graph or () for x in group])
            name, fields = op.stored_name, {key: getattr(op, key) for key in op.stored_fields()}
            self.version = max(self.version, op.format_version)
        else:
            name, fields = "user", users.description(op)
        self.graph.append(["op", name, {key: self.value(item) for key, item in fields.items()}])
        return self.ops.setdefault(op, len(self.ops))

    def _layout(self, layout: Layout) -> dict[str, Json]:
        if not isinstance(layout, trees.Structure):
            return {"layout": "one" if layout is Variable else "list", "keys": []}
        if layout.kind is dict and not any(child.kind for child in layout.children):
            return {"layout": "dict", "keys": self.value(list(layout.keys))}
        self.version = max(self.version, 2)
        return {
            "layout": "nested",
            "keys": self.value(trees.unflatten(layout, itertools.repeat(None))),
        }

    def function(self, function: Function) -> Json:
        signature, closure, layout, settings = function._parts()
        inputs = self.variables(closure.inputs)
        numbers, count = self.variables(closure.results), closure.output_count
        return {
            "name": settings.name,
            "inputs": [
                [number, name, self.value(signature.defaults.get(index))]
                for index, (number, name) in enumerate(zip(inputs, signature.names, strict=True))
            ],
            "outputs": numbers[:count],
            **self._layout(layout),
            "updates": [
                list(pair)
                for pair in zip(self.variables(closure.updated), numbers[count:], strict=True)
            ],
            "allow_input_downcast": signature.allow_downcast,
            "mode": settings.mode,
            "device": settings.device,
            "profile": settings.profile,
        }
