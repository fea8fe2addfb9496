"""What the old spellings share: classes that stand for the core's, and refusals."""

from __future__ import annotations

from typing import Any


class StandIn(type):
    """A class with an old constructor, which counts those of `stands_for` as its instances."""

    def __instancecheck__(cls, item: object) -> bool:
        own = vars(cls)
        if isinstance(item, own.get("stands_for", ())):
            return not isinstance(item, own.get("but_not_for", ()))
        return super().__instancecheck__(item)


def refuse(subject: str, **is_asked_for: object) -> None:
    """Raise for an old argument whose meaning has no counterpart."""
    for name, is_asked in is_asked_for.items():
        if is_asked:
            raise NotImplementedError(f"symgrad cannot honour this value of {name} in {subject}")


def either(new: Any, old: Any, default: Any = None) -> Any:
    """The value of an argument that has had two names."""
    if new is not None and old is not None:
        raise TypeError("an argument is given under both its old name and its new one")
    return next((item for item in (new, old) if item is not None), default)
