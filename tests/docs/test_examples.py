"""Each example, run as a user runs it, reaches a result that is known by other means."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose
from statsmodels.datasets import randhie

ROOT = Path(__file__).parents[2]


def run_example(name, *arguments):
    command = [sys.executable, "-W", "error", ROOT / "examples" / name, *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def run_and_plot(tmp_path):
    def run(name, size):
        output = run_example(name, size, "--plot", tmp_path / "plot.png")
        assert np.ptp(imread(tmp_path / "plot.png")[..., :3], axis=-1).any(), "nothing in colour"
        return output

    return run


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


def accuracy_in(output):
    return float(re.search(r"held-out accuracy: (\S+)", output)[1])


def test_the_classifier_knows_held_out_digits(run_and_plot):
    assert accuracy_in(run_and_plot("classify_digits.py", "--epochs=5")) > 0.85  # Chance is 0.1.


def test_ctc_reads_lines_of_held_out_digits(run_and_plot):
    # Chance is 0.02 for one who is told how many digits each line has.
    assert accuracy_in(run_and_plot("read_digit_lines.py", "--steps=300")) > 0.6


def eight_schools_by_quadrature():
    """Given the mean and the spread the effects are normal, which leaves a grid of two axes."""
    estimates = np.array([28, 8, -3, 7, -1, 1, 18, 12])[:, None, None]
    errors = np.array([15, 10, 16, 11, 9, 11, 10, 18])[:, None, None]
    mean, spread = np.meshgrid(np.arange(-40, 50, 0.5), np.arange(0.05, 60, 0.1))
    total = errors**2 + spread**2
    misfit = ((estimates - mean) ** 2 / total + np.log(total)).sum(0)
    density = np.exp(-(misfit + (mean / 10) ** 2 + (spread / 10) ** 2) / 2)
    trust = spread**2 / total
    centres = np.array([mean, spread, *(mean + trust * (estimates - mean))])
    squares = centres**2
    squares[2:] += trust * errors**2
    first, second = ((x * density).sum((1, 2)) / density.sum() for x in (centres, squares))
    return np.column_stack([first, np.sqrt(second - first**2)])


def test_hamiltonian_monte_carlo_matches_numerical_integration(run_and_plot):
    output = run_and_plot("sample_eight_schools.py", "--draws=5000")
    moments = np.array(re.findall(r"(\S+) \+- (\S+)", output), float)
    # 80,000 independent draws would have standard errors of up to 0.024.
    assert_allclose(moments, eight_schools_by_quadrature(), rtol=0, atol=0.1)


def test_the_regression_on_a_cluster_matches_reweighted_least_squares(run_and_plot):
    output = run_and_plot("regress_on_cluster.py", "--copies=3")
    assert "60,570 rows in 3 chunks" in output
    fitted = {name: float(value) for name, value in re.findall(r"(\w+): +(\S+)", output)}
    table = randhie.load_pandas().data.assign(intercept=1.0)
    visits = table.pop("mdvis").to_numpy()
    design, logs = table.to_numpy(), np.log(visits + 0.5)
    for _ in range(15):
        root = np.exp(logs / 2)
        expected = np.linalg.lstsq(design * root[:, None], (logs - 1) * root + visits / root)[0]
        logs = design @ expected
    assert_allclose([fitted[name] for name in table], expected, rtol=0, atol=1e-6)
