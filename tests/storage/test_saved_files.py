"""What `save` does to the files that are already there, and what `load` makes of other zips."""

import fcntl
import os
import signal
import stat
import tracemalloc
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from symgrad import load, save
from symgrad.storage import archive
from tests.storage.test_saving import members_of, write_members
from tests.support.children import in_child

METHODS = [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.zip"


def read_only(path):
    save(path, "old")
    path.chmod(0o444)


def socket_file(path):
    os.mknod(path, stat.S_IFSOCK | 0o644)


@pytest.mark.parametrize("is_linked", [False, True])
@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (read_only, PermissionError, "read-only"),
        (os.mkfifo, OSError, "Not a regular file"),
        (socket_file, OSError, "Not a regular file"),
        (os.mkdir, IsADirectoryError, "directory"),
        (lambda path: path.symlink_to(path), OSError, "symbolic links"),
    ],
)
def test_only_a_writable_file_is_replaced(make, error, words, is_linked, path):
    make(path)
    (link := path.with_name("link")).symlink_to(path)
    given, before = link if is_linked else path, path.lstat()
    with pytest.raises(error, match=words) as caught:
        save(given, "new")
    assert caught.value.filename == str(given)
    assert (path.lstat()[:2], {*path.parent.iterdir()}) == (before[:2], {path, link})


@pytest.mark.parametrize("name", ["absent/model.zip", "model.zip/inner", "absent/", "n" * 300])
def test_an_error_names_the_path_that_was_given(name, path, monkeypatch):
    path.touch()
    monkeypatch.chdir(path.parent)
    with pytest.raises(OSError) as caught:
        save(name, 1)
    assert str(caught.value).endswith(f": {name!r}") and os.listdir() == [path.name]


def test_the_longest_name_and_a_link_to_nothing_are_saved(tmp_path):
    (link := tmp_path / "link").symlink_to("n" * 255)
    save(link, 1)
    assert link.is_symlink() and load(tmp_path / ("n" * 255)) == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_file_keeps_its_owner(path):
    path.touch(0o600)
    os.chown(path, 1234, 4321)
    save(path, 1)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 4321)


def test_the_next_save_of_a_path_removes_the_draft_of_a_killed_one(path):
    other = path.with_name("other.zip")
    script = f"""
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
for path in {str(path), str(other)}:
    if os.fork() == 0:
        symgrad.save(path, "killed")
    print(os.wait()[1])
"""
    assert in_child(script) == [str(signal.SIGKILL.value)] * 2
    assert len(os.listdir(path.parent)) == 2
    save(path, 1)
    assert len(os.listdir(path.parent)) == 2
    save(other, 2)
    assert {*path.parent.iterdir()} == {path, other}


@pytest.mark.parametrize(("owner", "step"), [(fcntl, "flock"), (os, "fsync"), (os, "replace")])
def test_a_save_under_way_survives_another(owner, step, path, monkeypatch):
    def after_another_save(*arguments):
        monkeypatch.undo()
        save(path, "inner")
        assert load(path) == "inner"
        return getattr(owner, step)(*arguments)

    monkeypatch.setattr(owner, step, after_another_save)
    save(path, "outer")
    assert (load(path), [*path.parent.iterdir()]) == ("outer", [path])


@pytest.mark.parametrize("method", METHODS)
def test_a_file_that_is_zipped_again_loads(method, path):
    arrays = [np.zeros(100_000), np.random.default_rng(0).normal(size=1000), np.ones((0, 2))]
    save(path, arrays)
    write_members(path, members_of(path), method)
    for loaded, array in zip(load(path), arrays, strict=True):
        assert_array_equal(loaded, array, strict=True)
    whole = path.read_bytes()
    path.write_bytes(whole[:50] + bytes(20) + whole[70:])
    with pytest.raises(ValueError, match="cannot load"):
        load(path)


@pytest.mark.parametrize("member", ["graph.json", "0.npy"])
def test_a_file_cannot_expand_without_limit(member, path, monkeypatch):
    monkeypatch.setattr(archive, "_ALLOWANCE", 2**23)
    save(path, np.zeros(1))
    padding = b" " * (5 * 2**20 if member == "graph.json" else 9 * 2**20)
    members = members_of(path)
    write_members(path, members | {member: members[member] + padding}, zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match=r"would expand to .* without compression"):
        load(path)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_a_member_that_understates_its_size_is_not_expanded(method, path):
    with zipfile.ZipFile(path, "w", method) as file:
        file.writestr("graph.json", bytes(2**24))
        file.filelist[0].file_size = 100
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="CRC"):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()
