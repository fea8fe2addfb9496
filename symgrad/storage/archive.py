"""The container: a zip of `graph.json` and `.npy` arrays."""

from __future__ import annotations

import io
import json
import math
import os
import shutil
import zipfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from symgrad.core.types import DTYPES

Json: TypeAlias = float | str | Sequence["Json"] | Mapping[str, "Json"] | None

VERSION = 2  # The latest that this release reads.
# A compressed file may expand to so many times its size, and by a fixed allowance beyond that,
# since arrays of zeros shrink a thousandfold. Parsed JSON takes far more memory than its text.
_EXPANSION = 32
_ALLOWANCE, _DOCUMENT_ALLOWANCE = 256 * 2**20, 4 * 2**20
_SMALL_READ = 64


def write(
    file: BinaryIO, version: int, document: dict[str, Json], arrays: Sequence[np.ndarray]
) -> None:
    header: dict[str, Json] = {"format": "symgrad", "version": version}
    text = json.dumps(header | document, separators=(",", ":"), allow_nan=False)
    # A bare ZipInfo has no date, so equal graphs give equal files.
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("graph.json"), text)
        for number, array in enumerate(arrays):
            entry = zipfile.ZipInfo(f"{number}.npy")
            entry.file_size = array.nbytes  # It decides whether ZIP64 is needed.
            with archive.open(entry, "w") as member:
                np.lib.format.write_array(member, array, (1, 0), allow_pickle=False)


def opened(file: BinaryIO) -> tuple[dict[str, Any], Callable[[int], np.ndarray]]:
    """The document, and a reader of arrays. The file's size bounds the data that they give."""
    archive = zipfile.ZipFile(file)
    _check_members(archive, os.fstat(file.fileno()).st_size)
    document = json.loads(_content(archive, "graph.json"))
    if not isinstance(document, dict) or document.pop("format", None) != "symgrad":
        raise ValueError("it is not a symgrad file")
    version = document.pop("version")
    if type(version) is not int or not 1 <= version <= VERSION:
        raise ValueError(
            f"it has format version {version!r:.20}, and this release reads up to {VERSION}: "
            "a newer symgrad may open it"
        )
    return document, lambda number: _array(_content(archive, f"{number}.npy"))


def _check_members(archive: zipfile.ZipFile, size: int) -> None:
    entries = archive.infolist()
    if any(entry.flag_bits & 1 for entry in entries):
        raise ValueError("its members are encrypted")
    if sum(entry.compress_size for entry in entries) > size or not all(
        0 <= entry.header_offset < size for entry in entries
    ):
        raise ValueError("it claims more data than it holds")
    for subject, expanded, allowance in [
        ("its members", sum(entry.file_size for entry in entries), _ALLOWANCE),
        ("its graph", archive.getinfo("graph.json").file_size, _DOCUMENT_ALLOWANCE),
    ]:
        if expanded > (limit := _EXPANSION * size + allowance):
            raise ValueError(
                f"{subject} would expand to {expanded} bytes, and the limit for a file of this "
                f"size is {limit}: if you trust it, zip it again without compression"
            )


def _content(archive: zipfile.ZipFile, name: str) -> bytes:
    """`ZipFile.read` would expand all of a member, and only then cut it to its claimed size."""
    entry = archive.getinfo(name)
    with archive.open(entry) as member:
        if entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            return member.read(entry.file_size)
        # For bzip2 and LZMA, zipfile bounds only what goes into the decompressor.
        member.MIN_READ_SIZE = _SMALL_READ  # type: ignore[attr-defined]
        shutil.copyfileobj(member, content := io.BytesIO(), _SMALL_READ)
        return content.getvalue()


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
