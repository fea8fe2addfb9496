"""Users' ops, which a file names and the program that loads it must have imported."""

from __future__ import annotations

import dataclasses
import inspect
import sys

from symgrad.core.op import Op
from symgrad.ops.primitive import Primitive
from symgrad.transforms.from_function import FromFunction


def description(op: Op) -> dict[str, object]:
    """The arguments for which `found` gives an op like this."""
    if isinstance(op, FromFunction):
        module, name = getattr(op.function, "__module__", ""), op.__name__
        if _in_module(module, name) is not op:
            raise ValueError(
                f"cannot save {op}: a file holds no code, so as_op must decorate a function at the "
                "top level of a module"
            )
        return {"module": module, "name": name, "properties": {}}
    if not _is_users(kind := type(op)):
        raise ValueError(f"cannot save {op}: the format has no such op")
    if (names := _property_names(kind)) is None and vars(op):
        raise ValueError(
            f"cannot save {op}: give {kind.__name__} __props__, or make it a dataclass, so that it "
            "can be made again"
        )
    properties = {name: getattr(op, name) for name in names or ()}
    try:
        copy = _made(kind, properties)
        is_alike = [getattr(copy, name) for name in properties] == list(properties.values())
    except (TypeError, ValueError):
        is_alike = False
    if not is_alike:
        raise ValueError(
            f"cannot save {op}: calling {kind.__name__} with its properties must make it again"
        )
    return {"module": kind.__module__, "name": kind.__qualname__, "properties": properties}


def found(module: str, name: str, properties: dict[str, object]) -> Op:
    if isinstance(op := _in_module(module, name), FromFunction):
        return op
    kinds: list[type[Op]] = [Op]
    for kind in kinds:
        kinds += type.__subclasses__(kind)
    named = [kind for kind in kinds if kind.__qualname__ == name and _is_users(kind)]
    matches = [kind for kind in named if kind.__module__ == module]
    if not matches and module == "__main__" and len({kind.__module__ for kind in named}) == 1:
        matches = named  # The script that saved it has been imported.
    if not matches:
        raise ValueError(f"it needs the op {name} of the module {module}: import that first")
    # A class that was defined again, as in a notebook, leaves its older selves behind.
    kind = next((kind for kind in matches if kind is op), matches[-1])
    if set(properties) != set(names := _property_names(kind) or ()):
        raise ValueError(f"{name} has the properties {names}, but was saved with {[*properties]}")
    return _made(kind, {name: properties[name] for name in names})


def _in_module(module: str, name: str) -> object:
    """Not `getattr`, which may make a module import others."""
    return getattr(sys.modules.get(module), "__dict__", {}).get(name)


def _is_users(kind: type[Op]) -> bool:
    return not issubclass(kind, Primitive) and kind not in (Op, FromFunction)


def _property_names(kind: type[Op]) -> list[str] | None:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind) if field.init]
    return None if kind.__props__ is None else list(kind.__props__)


def _made(kind: type[Op], properties: dict[str, object]) -> Op:
    try:
        inspect.signature(kind).bind(**properties)
    except TypeError:
        return kind(*properties.values())
    return kind(**properties)
