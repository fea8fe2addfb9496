import doctest
import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import symgrad

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_tells_the_truth(page):
    text = page.read_text()
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert all(block.startswith(">>> ") for block in blocks)
    sample = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, page.name, None, 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    if page.name != "pymc.md":  # The tests that have PyMC run that one.
        assert not doctest.DocTestRunner(optionflags=flags).run(sample).failed
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_the_ops_that_extending_adds_need_only_the_files_that_it_names(tmp_path):
    text = (ROOT / "docs" / "extending.md").read_text()
    shutil.copytree(Path(symgrad.__file__).parent, tmp_path / "symgrad")
    for path, code in re.findall(r"```py\n# (\S+)\n(.*?)```", text, re.DOTALL):
        with open(tmp_path / path, "a") as file:
            file.write(code)
    (session,) = re.findall(r"```pycon\n(.*?)```", text, re.DOTALL)
    (tmp_path / "session.txt").write_text(session)
    command = [sys.executable, "-m", "doctest", "session.txt"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_paths_on_a_page_exist(page):
    """A path is relative to the repository or to the package."""
    for path in re.findall(r"`([\w.]+/[\w./]*)`", page.read_text()):
        assert (ROOT / path).exists() or (ROOT / "symgrad" / path).exists(), path


def public_names(module):
    for name in module.__all__:
        yield name
        if inspect.ismodule(item := getattr(module, name)):
            yield from public_names(item)


def test_every_public_name_is_documented():
    text = "\n".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    methods = [name for name in dir(symgrad.tensor.random.RandomStream) if name[0] != "_"]
    words = set(re.findall(r"\w+", code))
    # The reference gives the rule for the prefixes and plurals of these.
    makers = words & {"scalar", "vector", "matrix", "row", "col", "tensor3", "tensor4", "tensor5"}
    forms = [*makers, *(f"{name}s".replace("matrixs", "matrices") for name in makers)]
    words |= {prefix + name for prefix in ["", *"bwilfd"] for name in forms}
    assert {*public_names(symgrad), *methods} - words == set()
