"""The old `config`, where it is read from, and the old modes."""

from __future__ import annotations

import configparser
import os
import shlex
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from symgrad.compat.standing import refuse
from symgrad.core.configuration import config as core

_OLD_MODES: dict[str | None, str] = {
    "Mode": "FAST_RUN",
    "DEBUG_MODE": "DebugMode",
    "NUMBA": "FAST_RUN",
}
# These would change results, so they have one value.
_FIXED = {"cast_policy": "custom", "int_division": "int"}
_DEFAULTS = _FIXED | {
    "allow_gc": True, "compute_test_value": "off", "cxx": "", "cycle_detection": "regular",
    "device": "cpu", "exception_verbosity": "low", "force_device": False, "linker": "cvm",
    "on_unused_input": "raise", "openmp": False, "optimizer": "fast_run",
    "optimizer_excluding": "", "optimizer_including": "", "profile": False,
    "unittests__rseed": 666, "warn_float64": "ignore",
}  # fmt: skip
_SECTIONS = "blas cmodule cuda dnn gcc gpuarray lib nvcc scan traceback unittests warn".split()


class _Section:
    """`config.scan.allow_gc` is `config.scan__allow_gc`."""

    def __init__(self, prefix: str) -> None:
        vars(self)["prefix"] = prefix

    def __getattr__(self, name: str) -> Any:
        key = f"{vars(self).get('prefix')}__{name}"
        return _Section(key) if key == "dnn__conv" else getattr(config, key)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(config, f"{self.prefix}__{name}", value)


class Config:
    """`floatX` and `mode` are symgrad's own. Those that tuned the old compiler are only kept."""

    def __getattr__(self, name: str) -> Any:
        if name in ("floatX", "mode"):
            return getattr(core, name)
        if name in _SECTIONS:
            return _Section(name)
        if name not in _DEFAULTS:
            raise AttributeError(f"config has no setting {name!r} under symgrad")
        return _DEFAULTS[name]

    def __setattr__(self, name: str, value: Any) -> None:
        refuse("config", **{name: name in _FIXED and value != _FIXED[name]})
        if name in ("floatX", "mode"):
            setattr(core, name, mode_name(value) if name == "mode" else value)
        elif name == "device" and value != "cpu":
            refuse("config", force_device=str(self.force_device).lower() in ("true", "1"))
            warnings.warn(f"device={value} is not honoured: this runs on the CPU", stacklevel=2)
        else:
            vars(self)[name] = value

    @contextmanager
    def change_flags(
        self, flags: Mapping[str, object] | Iterable[tuple[str, object]] = (), /, **more: object
    ) -> Iterator[None]:
        """Change settings for a `with` block, or for each call of a decorated function."""
        before = dict(vars(self))
        try:
            with core.change_flags():
                for name, value in dict(flags, **more).items():
                    setattr(self, name.replace(".", "__"), value)
                yield
        finally:
            vars(self).clear()
            vars(self).update(before)


config = Config()


def read_flags(library: str) -> None:
    """Apply the library's settings file, and then its variable, such as THEANO_FLAGS."""
    files = os.environ.get(f"{library.upper()}RC", f"~/.{library}rc").split(os.pathsep)
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#", ";"))
    for path in map(os.path.expanduser, files):
        # A comment or a folder's name may be in any encoding, whatever the locale is.
        with suppress(OSError), open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            parser.read_file(file)
    options = parser.items("global") if parser.has_section("global") else []
    # configparser puts names in lower case, and only one setting has a capital.
    flags = {"floatX" if name == "floatx" else name: value for name, value in options}
    items = shlex.shlex(os.environ.get(f"{library.upper()}_FLAGS", ""), posix=True)
    items.whitespace, items.whitespace_split = ",", True
    for name, is_set, value in (item.partition("=") for item in items):
        if is_set:
            flags[name.strip().replace(".", "__")] = value.strip()
    for name in sorted(flags, key="device".__eq__):  # force_device comes before device.
        setattr(config, name, {"True": True, "False": False}.get(flags[name], flags[name]))


class Mode:
    """Kernels, unless Python or no optimiser is asked for. Rewrites cannot be picked by name."""

    name: str | None = None

    def __init__(self, linker: object = None, optimizer: object = "default") -> None:
        self.linker, self.optimizer = linker, optimizer
        if linker == "py" or optimizer in (None, "None", "fast_compile"):
            self.name = "FAST_COMPILE"

    def including(self, *rewrites: object) -> Mode:
        return self

    excluding = requiring = including


class DebugMode(Mode):
    def __init__(self, *checks: object, **more: object) -> None:
        super().__init__()
        self.name = "DebugMode"


class NanGuardMode(Mode):
    def __init__(self, nan_is_error: object = True, *checks: object, **more: object) -> None:
        refuse("NanGuardMode", nan_is_error=nan_is_error is False)
        super().__init__()
        self.name = "NanGuardMode"


def mode_name(mode: Mode | str | None) -> str | None:
    return mode.name if isinstance(mode, Mode) else _OLD_MODES.get(mode, mode)


def get_mode(mode: Mode | str | None = None) -> Mode:
    result = Mode()
    result.name = mode_name(mode)
    return result
