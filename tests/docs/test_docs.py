import doctest
import inspect
import re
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
    assert not doctest.DocTestRunner(optionflags=flags).run(sample).failed
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def public_names(module):
    for name in module.__all__:
        yield name
        if inspect.ismodule(item := getattr(module, name)):
            yield from public_names(item)


def test_every_public_name_is_documented():
    text = "\n".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    methods = [name for name in vars(symgrad.tensor.random.RandomStream) if name[0] != "_"]
    words = set(re.findall(r"\w+", code))
    # The reference gives the rule for the prefixes and plurals of these.
    makers = words & {"scalar", "vector", "matrix", "row", "col", "tensor3", "tensor4", "tensor5"}
    forms = [*makers, *(f"{name}s".replace("matrixs", "matrices") for name in makers)]
    words |= {prefix + name for prefix in ["", *"bwilfd"] for name in forms}
    assert {*public_names(symgrad), *methods} - words == set()
