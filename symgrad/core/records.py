"""Frozen dataclasses that are quick to define.

`dataclass` compiles six methods for each class, which for all the ops takes as long as importing
NumPy. These classes share theirs.
"""

from __future__ import annotations

import dataclasses
from typing import Protocol, TypeVar, dataclass_transform

_Class = TypeVar("_Class", bound=type)


class _Record(Protocol):
    _record_fields: dict[str, object]  # Each with its default.


def _initialise(self: _Record, /, *values: object, **named: object) -> None:
    fields, state = self._record_fields, vars(self)
    state.update(zip(fields, values, strict=False))
    for name in list(fields)[len(values) :]:
        state[name] = named.pop(name, fields[name])
        if state[name] is dataclasses.MISSING:
            raise TypeError(f"{type(self).__name__} needs its field {name}")
    if named or len(values) > len(fields):
        raise TypeError(f"{type(self).__name__} has only the fields {list(fields)}")
    if hasattr(self, "__post_init__"):
        self.__post_init__()


def _values(self: _Record) -> tuple[object, ...]:
    return tuple(map(vars(self).__getitem__, self._record_fields))


def _equals(self: _Record, other: _Record) -> bool:
    return _values(self) == _values(other) if type(self) is type(other) else NotImplemented


def _hash(self: _Record) -> int:
    return hash(_values(self))


def _describe(self: _Record) -> str:
    settings = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._record_fields)
    return f"{type(self).__name__}({settings})"


def _refuse(self: _Record, name: str, *_: object) -> None:
    raise dataclasses.FrozenInstanceError(f"cannot change the field {name}")


def _given(kind: _Class, **methods: object) -> _Class:
    """The class, with those of the methods that it does not define itself."""
    for name, method in methods.items():
        if name not in vars(kind):
            setattr(kind, name, method)
    return kind


@dataclass_transform(frozen_default=True, eq_default=False)
def record(kind: _Class) -> _Class:
    """As `dataclass(frozen=True, eq=False)`."""
    kind.__doc__ = kind.__doc__ or kind.__name__  # Or `dataclass` would work out a signature.
    fields = dataclasses.fields(dataclasses.dataclass(kind, init=False, repr=False, eq=False))
    _given(kind, _record_fields={field.name: field.default for field in fields})
    return _given(
        kind, __init__=_initialise, __repr__=_describe, __setattr__=_refuse, __delattr__=_refuse
    )


@dataclass_transform(frozen_default=True)
def value_record(kind: _Class) -> _Class:
    """As `dataclass(frozen=True)`: equal fields make equal instances."""
    return _given(record(kind), __eq__=_equals, __hash__=_hash)
