"""What symgrad reads from the machine: bounds on its threads, and Theano's settings file."""

import os

import pytest

from symgrad.backends.cpu.runtime import quotas, system
from tests.support.children import in_child


@pytest.fixture
def threads(tmp_path, monkeypatch):
    """The pool's size on 16 cores, given the process's cgroups, their files, and variables."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(quotas, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(quotas, "_CGROUPS", tmp_path)

    def threads(files=(), **variables):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        for library in ("SYMGRAD", "OMP", "NUMBA"):
            monkeypatch.setenv(f"{library}_NUM_THREADS", variables.get(library, ""))
        return quotas.thread_count.__wrapped__()

    return threads


def version_1(group, quota):
    return {f"cpu/{group}cpu.cfs_quota_us": quota, f"cpu/{group}cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("membership", "files", "count"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "9000000 100000"}, 16),
        ("0::/a/b:c", {"a/b:c/cpu.max": "10000 100000", "a/cpu.max": "400000 100000"}, 1),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "400000 100000"}, 4),
        ("0::/a", {"b/cpu.max": "100000 100000"}, 16),
        ("2:cpuset:/b\n1:cpu,cpuacct:/a\n0::/", version_1("a/", 200_000) | version_1("b/", 1), 2),
        ("1:cpu:/docker/unseen", version_1("", 500_000), 5),
        ("1:cpu:/a", version_1("a/", -1) | version_1("", -1), 16),
    ],
)
def test_a_quota_bounds_the_pool(membership, files, count, threads):
    assert threads({"membership": membership} | files) == count
    assert threads(SYMGRAD="20") == 20


@pytest.mark.parametrize(
    ("variables", "count"),
    [
        ({"OMP": "1"}, 1),
        ({"NUMBA": "1"}, 1),
        ({"OMP": " 4,2", "NUMBA": "8"}, 4),
        ({"OMP": "100"}, 16),
        ({"OMP": "0", "NUMBA": "many"}, 16),
        ({"OMP": "1", "SYMGRAD": "3"}, 3),
    ],
)
def test_other_libraries_variables_bound_the_pool(variables, count, threads):
    assert threads(**variables) == count


def test_theanorc_is_read_as_people_write_it(tmp_path):
    texts = [
        b"[global]\nFLOATX = float32\n",
        b"[global]\nfloatx: float32  # for speed\nMODE = FAST_RUN ; the default\n",
        "# réglages\n[global]\nfloatX = float32\nbase_compiledir = ~/é\n".encode("utf-8-sig"),
        "# réglages\r\n[global]\r\nfloatX = float32\r\n".encode("latin-1"),
    ]
    for number, text in enumerate(texts):
        (tmp_path / str(number)).write_bytes(text)
    script = f"""
from symgrad.compat.settings import read_flags
for name in [*range({len(texts)}), "absent"]:
    symgrad.config.floatX, os.environ["THEANORC"] = "float64", f"{tmp_path}/{{name}}"
    read_flags("theano")
    print(symgrad.config.floatX)
"""
    in_ascii = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert in_child(script, THEANO_FLAGS="", **in_ascii) == ["float32"] * len(texts) + ["float64"]
