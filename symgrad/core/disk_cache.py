"""Compiled code on disk. Processes share it without locks, and a damaged entry is a miss."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import itertools
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

MOST_BYTES = 256 * 2**20
_DIGEST_BYTES, _BLOCK_BYTES = 32, 4096
_TRIMS_A_FILLING = 128
_DRAFT_SECONDS = 3600  # An older draft was left by a process that died.
_PROCESSOR_LINES = b"vendor", b"cpu family", b"model", b"flags", b"features", b"cpu part"
_OURS = re.compile(r"[0-9a-f]{64}\.symgrad(?P<draft>\.\w+\.draft)?")


def folder() -> Path:
    if chosen := os.environ.get("SYMGRAD_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("symgrad")


def processor_by_llvm() -> bytes:
    """Its name, a space, and its features."""
    import llvmlite.binding as llvm

    return f"{llvm.get_host_cpu_name()} {llvm.get_host_cpu_features().flatten()}".encode()


def _processor() -> bytes:
    """Linux lists the model and the features sooner than LLVM can be imported."""
    if sys.platform != "linux":
        return processor_by_llvm()
    with open("/proc/cpuinfo", "rb") as file:
        first = itertools.takewhile(bytes.strip, file)
        listed = b"".join(line for line in first if line.lower().startswith(_PROCESSOR_LINES))
    # NumPy asks the processor itself, which under an emulator is not the listed one.
    return listed + repr(_multiarray_umath.__cpu_features__).encode()


@functools.cache
def _toolchain() -> bytes:
    """Numba's version is read from its files, since importing it takes longer than a warm start."""
    digest = hashlib.sha256(f"{sys.version}{sys.platform}{np.__version__}".encode() + _processor())
    package = os.path.dirname(os.path.dirname(__file__))
    files = sorted(
        os.path.join(parent, name)
        for parent, _, names in os.walk(package)
        for name in names
        if name.endswith(".py")
    )
    for compiler in ("numba", "llvmlite"):
        specification = importlib.util.find_spec(compiler)
        files.append(f"{os.path.dirname(str(specification and specification.origin))}/_version.py")
    for name in files:
        with open(name, "rb", buffering=0) as file:
            digest.update(file.read())
    return digest.digest()


def _key(description: str) -> bytes:
    return hashlib.sha256(_toolchain() + description.encode()).digest()


def fetch(description: str) -> bytes | None:
    """`description` must hold all that decides the code, besides the tools and the processor."""
    key = _key(description)
    with contextlib.suppress(OSError, RuntimeError):  # The second is for a user with no home.
        entry = (folder() / f"{key.hex()}.symgrad").read_bytes()
        # Object code is run as it is found.
        if entry[:_DIGEST_BYTES] == hashlib.sha256(key + entry[_DIGEST_BYTES:]).digest():
            return entry[_DIGEST_BYTES:]
    return None


def keep(description: str, code: bytes) -> bytes:
    key = _key(description)
    with contextlib.suppress(OSError, RuntimeError):
        # Listing the folder is slow, so the key draws a lot, in proportion to the entry's size.
        if int.from_bytes(key) % (MOST_BYTES // _TRIMS_A_FILLING) < _on_disk(len(code)):
            _trim(folder())
        _write(folder() / f"{key.hex()}.symgrad", hashlib.sha256(key + code).digest() + code)
    return code


def cached(description: str, build: Callable[[], bytes]) -> bytes:
    return keep(description, build()) if (code := fetch(description)) is None else code


def _on_disk(size: int) -> int:
    return (size // _BLOCK_BYTES + 1) * _BLOCK_BYTES


def _trim(directory: Path) -> None:
    """Keeps the newest entries, with room to spare for those that come before the next trim."""
    entries = []
    for file in list(os.scandir(directory)) if directory.is_dir() else ():
        with contextlib.suppress(OSError):  # Another process may be trimming too.
            if (match := _OURS.fullmatch(file.name)) and file.is_file(follow_symlinks=False):
                status = file.stat()
                if not match["draft"]:
                    entries.append((status.st_mtime, status.st_size, file.path))
                elif status.st_mtime < time.time() - _DRAFT_SECONDS:
                    os.unlink(file)
    budget = MOST_BYTES * 7 // 8
    for _, size, path in sorted(entries, reverse=True):
        if (budget := budget - _on_disk(size)) < 0:
            with contextlib.suppress(OSError):
                os.unlink(path)


def _write(path: Path, entry: bytes) -> None:
    import tempfile

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(".draft", f"{path.name}.", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(entry)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
