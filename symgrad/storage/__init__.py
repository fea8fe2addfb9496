"""Files of variables and functions, in the format that docs/saving.md describes."""

from __future__ import annotations

import os
from typing import Any

from symgrad.core.gc_pause import with_gc_paused


@with_gc_paused
def save(path: str | os.PathLike[str], obj: object) -> None:
    """Store variables and functions, or lists and dicts of them, with their shared values.

    The file is replaced in one step, so a save that fails leaves the old one as it was. A file
    that is read-only, or is no regular file, is an OSError.
    """
    from symgrad.storage import archive, reading, replacing, writing

    version, document, arrays = writing.written(obj)
    # What cannot be read back is better refused now than found when the file is needed.
    with reading.refusing("cannot save this, as it would not load again"):
        reading.Reader(document, lambda number: arrays[number])
    replacing.replace(
        os.fsdecode(path), lambda file: archive.write(file, version, document, arrays)
    )


@with_gc_paused
def load(path: str | os.PathLike[str]) -> Any:
    """What `save` stored. It imports nothing, and runs no code from the file.

    A file that is damaged, or of a newer format, is a ValueError.
    """
    from symgrad.storage import archive, reading

    with open(os.fspath(path), "rb") as file, reading.refusing(f"cannot load {file.name!r}"):
        return reading.Reader(*archive.opened(file)).result()
