"""Compiled code on disk. Processes share it without locks, and a damaged entry is a miss."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

_DIGEST_BYTES = 32


def folder() -> Path:
    if chosen := os.environ.get("SYMGRAD_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("symgrad")


@functools.cache
def _toolchain() -> bytes:
    """Numba's version is read from its files, since importing it takes longer than a warm start."""
    digest = hashlib.sha256(sys.version.encode())
    backends = Path(__file__).parent
    # The samplers, which kernels trace, are in the loop language's folder.
    files = sorted([*backends.rglob("*.py"), *backends.with_name("ir").glob("*.py")])
    for package in ("numba", "llvmlite"):
        specification = importlib.util.find_spec(package)
        files.append(Path(str(specification and specification.origin)).with_name("_version.py"))
    for file in files:
        digest.update(file.read_bytes())
    return digest.digest()


def cached(description: str, build: Callable[[], bytes]) -> bytes:
    """`description` must hold all that decides the code, besides symgrad and its compilers."""
    key = hashlib.sha256(_toolchain() + description.encode()).digest()
    path = folder() / key.hex()
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        # LLVM trusts the object code that it loads.
        if entry[:_DIGEST_BYTES] == hashlib.sha256(key + entry[_DIGEST_BYTES:]).digest():
            return entry[_DIGEST_BYTES:]
    code = build()
    with contextlib.suppress(OSError):
        _write(path, hashlib.sha256(key + code).digest() + code)
    return code


def _write(path: Path, entry: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(entry)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
