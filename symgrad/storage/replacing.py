"""Replaces a file in one step, by writing a draft beside it and renaming that."""

from __future__ import annotations

import errno
import fcntl
import hashlib
import os
import re
import stat
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO


def replace(path: str, write: Callable[[BinaryIO], None]) -> None:
    """Errors name `path`, and never the draft. Of a symbolic link, the target is replaced."""
    try:
        if not os.path.basename(path):  # `realpath` would drop the slash that asks for a folder.
            raise _error(errno.EISDIR)
        _replace(os.path.realpath(path), write)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, path) from None


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _replace(target: str, write: Callable[[BinaryIO], None]) -> None:
    old = _replaceable(target)
    folder, name = os.path.split(target)
    # A digest, since the name may already be as long as the file system allows.
    prefix = f".symgrad-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}-"
    _remove_stale_drafts(folder, prefix)
    while True:
        draft = os.path.join(folder, f"{prefix}{os.urandom(8).hex()}.tmp")
        try:
            with open(draft, "xb") as file:
                with suppress(OSError):  # Where there are no locks, no draft is taken for stale.
                    fcntl.flock(file, fcntl.LOCK_EX)
                if not os.path.exists(draft):  # Another save found it before it was locked.
                    continue
                if old:
                    _copy_permissions(old, file.fileno())
                write(file)
                file.flush()
                os.fsync(file.fileno())
                return os.replace(draft, target)
        finally:
            with suppress(OSError):
                os.remove(draft)


def _replaceable(target: str) -> os.stat_result | None:
    """The old file's status. Its permissions are checked here, as a rename ignores them."""
    try:
        status = os.stat(target)
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(status.st_mode):
        raise _error(errno.EISDIR)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file, so save cannot replace it")
    # Root may write to any file, but one that nobody has permission to write is meant to stay.
    if not status.st_mode & 0o222 or not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, "The file is read-only, so save will not replace it")
    return status


def _copy_permissions(old: os.stat_result, descriptor: int) -> None:
    with suppress(OSError):  # Any member may choose a group, but only root an owner.
        os.fchown(descriptor, -1, old.st_gid)
        os.fchown(descriptor, old.st_uid, -1)
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


def _remove_stale_drafts(folder: str, prefix: str) -> None:
    """A save locks its draft, and the system drops that lock if the process is killed."""
    is_draft = re.compile(re.escape(prefix) + r"[0-9a-f]{16}\.tmp").fullmatch
    with suppress(PermissionError), os.scandir(folder) as entries:
        for entry in entries:
            if is_draft(entry.name) and entry.is_file(follow_symlinks=False):
                with suppress(OSError), open(entry, "rb") as draft:
                    fcntl.flock(draft, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    os.remove(entry)
