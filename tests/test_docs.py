import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import symgrad

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_example(name):
    command = [sys.executable, "-W", "error", str(ROOT / "examples" / name)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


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
    assert {*public_names(symgrad), *methods} - set(re.findall(r"\w+", code)) == set()


def test_the_quickstart_reaches_the_published_fit():
    output = run_example("quickstart.py")
    assert "gradient: X.T @ (sigmoid(X @ w) - y)" in output
    assert "intercept 15.04, slope -0.232" in output
    assert "GradUndefinedError: cannot differentiate with respect to k" in output


def errors_in(output):
    return [float(error) for error in re.findall(r"error .*: (\S+)", output)]


def test_guided_backpropagation_matches_numpy_and_is_not_the_plain_gradient():
    output = run_example("guided_backpropagation.py")
    plain, guided = re.findall(r"\[.*\]", output)
    assert plain != guided
    assert max(errors_in(output)) < 1e-13


def test_layer_norm_gradients_match_their_closed_forms():
    errors = errors_in(run_example("layer_norm_gradients.py"))
    assert len(errors) == 8
    assert all(error < 1e-12 for error in errors)


def test_finite_differences_approach_the_jacobian_vector_product():
    coarse, finer, finest = errors_in(run_example("jacobian_vector_product.py"))
    assert finest < 1e-9 < finer < coarse / 1000


def test_the_ode_fit_recovers_the_true_rates():
    assert "rates: 1.10 0.40 0.10 0.60" in run_example("fit_ode.py")
