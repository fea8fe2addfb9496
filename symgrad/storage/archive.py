"""The container: a zip of `graph.json` and `.npy` arrays."""

from __future__ import annotations

import contextlib
import io
import json
import math
import os
import shutil
import zipfile
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

import numpy as np

from symgrad.core.types import DTYPES

VERSION = 1


def write(path: str, document: dict[str, Any], arrays: Sequence[np.ndarray]) -> None:
    header = {"format": "symgrad", "version": VERSION}
    text = json.dumps(header | document, separators=(",", ":"), allow_nan=False)
    path = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(path), f".symgrad-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            # A bare ZipInfo has no date, so equal graphs give equal files.
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(zipfile.ZipInfo("graph.json"), text)
                for number, array in enumerate(arrays):
                    entry = zipfile.ZipInfo(f"{number}.npy")
                    entry.file_size = array.nbytes  # It decides whether ZIP64 is needed.
                    with archive.open(entry, "w") as member:
                        np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(draft)


def opened(file: BinaryIO) -> tuple[dict[str, Any], Callable[[int], np.ndarray]]:
    """The document, and a reader of arrays. Neither can give more data than the file holds."""
    archive, size = zipfile.ZipFile(file), os.fstat(file.fileno()).st_size
    entries = archive.infolist()
    if any(entry.compress_type != zipfile.ZIP_STORED or entry.flag_bits & 1 for entry in entries):
        raise ValueError("its members must be neither compressed nor encrypted")
    if sum(max(entry.file_size, entry.compress_size) for entry in entries) > size or not all(
        0 <= entry.header_offset < size for entry in entries
    ):
        raise ValueError("it claims more data than it holds")
    document = json.loads(archive.read("graph.json"))
    if not isinstance(document, dict) or document.pop("format", None) != "symgrad":
        raise ValueError("it is not a symgrad file")
    version = document.pop("version")
    if type(version) is not int or not 1 <= version <= VERSION:
        raise ValueError(
            f"it has format version {version!r:.20}, and this release reads up to {VERSION}: "
            "a newer symgrad may open it"
        )
    return document, lambda number: _array(archive.read(f"{number}.npy"))


def _array(content: bytes) -> np.ndarray:
    """`np.load` would allocate what the header claims, before it finds the data missing."""
    stream = io.BytesIO(content)
    if np.lib.format.read_magic(stream) != (1, 0):
        raise ValueError("an array is not in version 1.0 of NumPy's format")
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.name not in DTYPES:
        raise ValueError(f"an array has the dtype {dtype}")
    if math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError(f"an array claims the shape {shape}, which its data does not fit")
    flat = np.frombuffer(content, dtype, offset=stream.tell())
    if dtype.kind == "b" and flat.view("uint8").max(initial=0) > 1:
        raise ValueError("an array of bools holds other numbers")
    return flat.reshape(shape, order="F" if is_fortran else "C").astype(dtype.name, order="C")
