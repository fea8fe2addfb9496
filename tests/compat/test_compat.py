"""`install` changes the whole process, so the programs that need it run in others."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.children import in_child

ROOT = Path(__file__).parents[2]


def run(*arguments, **environment):
    settings = {"THEANORC": os.devnull, "AESARARC": os.devnull, "THEANO_FLAGS": ""}
    return subprocess.run(
        [sys.executable, "-m", "symgrad.compat", *map(str, arguments)],
        env=os.environ | settings | {"AESARA_FLAGS": ""} | environment,
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=120,
    )


def test_old_programs():
    files = sorted((Path(__file__).with_name("old_programs")).glob("*.py"))
    options = "-q", "-p", "no:cacheprovider", "-p", "no:hypothesispytest"
    done = run("-m", "pytest", *options, *files, THEANO_FLAGS="mode=FAST_COMPILE")
    assert done.returncode == 0, done.stdout + done.stderr


SCRIPT = """
import os, sys
os.environ["THEANO_FLAGS"] = "device=gpu0, lib.cnmem=1,blas.ldflags='-la,b',optimizer=None"
import theano.tensor as T, theano, neighbour
x = T.vector()
f = theano.function([x], T.grad(T.sqr(x).sum(), x))
print(__name__, sys.argv[1:], neighbour.NAME, theano.config.device, repr(f([1, 2])), bool(f.source))
sys.exit(3)
"""


def test_a_script_runs_on_kernels_with_its_arguments_neighbours_flags_and_status(tmp_path):
    (tmp_path / "old.py").write_text(SCRIPT)
    (tmp_path / "neighbour.py").write_text("NAME = 'next'")
    (tmp_path / "rc").write_text("[global]\nfloatX = float32\n")
    done = run(tmp_path / "old.py", "-m", "7", THEANORC=str(tmp_path / "rc"))
    assert done.stdout == "__main__ ['-m', '7'] next cpu array([2., 4.], dtype=float32) True\n"
    assert "device=gpu0 is not honoured" in done.stderr
    assert done.returncode == 3


@pytest.mark.parametrize("arguments", [[], ["absent.py"]])
def test_a_wrong_command_gets_the_usage(arguments):
    done = run(*arguments)
    assert done.returncode == 1
    assert "usage: python -m symgrad.compat" in done.stderr


def test_nothing_changes_before_install():
    script = """
print("symgrad.compat" in sys.modules)
from symgrad.compat import install
print(hasattr(x, "tag"))
sys.modules["theano"] = os
try:
    install()
except RuntimeError as error:
    print("already imported" in str(error), hasattr(x, "tag"))
del sys.modules["theano"]
install(), install()
import aesara.tensor as at
print(hasattr(x, "tag"), at.vector().dtype)
"""
    printed = in_child(script, AESARA_FLAGS="floatX=float32")
    assert printed == "False False True False True float32".split()
