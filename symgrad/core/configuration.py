"""Process-wide settings."""

from collections.abc import Iterator
from contextlib import contextmanager

MODES = ("FAST_RUN", "FAST_COMPILE", "NanGuardMode", "DebugMode")
_CHOICES = {"floatX": ("float32", "float64"), "mode": MODES}


class Config:
    """`floatX` is the default float dtype, and `mode` the default mode of `function`."""

    floatX: str = "float64"
    mode: str = "FAST_RUN"

    def __setattr__(self, name: str, value: str) -> None:
        if name not in _CHOICES:
            raise AttributeError(f"config has no setting {name!r}; it has {', '.join(_CHOICES)}")
        if value not in _CHOICES[name]:
            raise ValueError(f"config.{name} must be one of {_CHOICES[name]}, not {value!r}")
        super().__setattr__(name, str(value))

    @contextmanager
    def change_flags(self, **settings: str) -> Iterator[None]:
        """Change settings for a `with` block, or for each call of a decorated function."""
        before = dict(vars(self))
        try:
            for name, value in settings.items():
                setattr(self, name, value)
            yield
        finally:
            vars(self).clear()
            vars(self).update(before)


config = Config()
