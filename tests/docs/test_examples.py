"""Each example, run as a user runs it, reaches a result that is known by other means."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose
from safetensors.numpy import save_file
from scipy.integrate import odeint
from scipy.optimize import least_squares
from scipy.special import log_softmax, softmax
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


def numbers_in(output):
    return np.array(re.findall(r"(?:: |\+- )(\S+)", output), float)


def test_the_ode_fit_is_that_of_scipy():
    text = (ROOT / "examples" / "fit_ode.py").read_text()
    counts = [ast.literal_eval(item) for item in re.findall(r"S = (\[.*?\])", text, re.DOTALL)]

    def misfit(p):
        def change(y, _):
            return y * [p[0] - p[1] * y[1], p[3] * y[0] - p[2]]

        return np.log(odeint(change, p[4:], np.arange(21), rtol=1e-11).T / counts).ravel()

    best = least_squares(misfit, [0.55, 0.028, 0.8, 0.024, 34, 6], x_scale="jac", diff_step=1e-6)
    assert_allclose(numbers_in(run_example("fit_ode.py"))[:6], best.x, rtol=1e-3)


def test_the_mixed_model_reaches_the_fit_of_lme4():
    published = [-1.3983, 0.2312, -0.9919, 0.3032, -1.1282, 0.3228, -1.5797, 0.4220, 0.6421]
    *found, log_likelihood = numbers_in(run_example("fit_mixed_model.py"))
    assert_allclose(found[::2], published[::2], atol=1e-3)
    assert_allclose(found[1::2], published[1::2], rtol=0.02)
    assert round(log_likelihood, 1) == -92.0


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


def random_gpt2(words, positions, width, layers):
    shapes = {"wte.weight": (words, width), "wpe.weight": (positions, width)}
    parts = {"ln_f": (width,)}
    for layer in range(layers):
        parts[f"h.{layer}.ln_1"] = parts[f"h.{layer}.ln_2"] = (width,)
        parts[f"h.{layer}.attn.c_attn"] = (width, 3 * width)
        parts[f"h.{layer}.attn.c_proj"] = (width, width)
        parts[f"h.{layer}.mlp.c_fc"] = (width, 4 * width)
        parts[f"h.{layer}.mlp.c_proj"] = (4 * width, width)
    for name, shape in parts.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.4, shape).astype("float32") for name, shape in shapes.items()}
    # With strong positions and weak biases, the likeliest token varies from step to step.
    weights["wpe.weight"] *= 4
    return {name: x / 10 if name.endswith("bias") else x for name, x in weights.items()}


def gpt2_logits(weights, tokens, heads, layers):
    """Reads the whole text in float64, one head at a time and with no cache."""

    def linear(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def normalize(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][tokens].astype(float) + weights["wpe.weight"][: len(tokens)]
    future = np.triu(np.full((len(x), len(x)), -np.inf), 1)
    for name in (f"h.{layer}" for layer in range(layers)):
        parts = np.hsplit(linear(normalize(x, f"{name}.ln_1"), f"{name}.attn.c_attn"), 3 * heads)
        mixed = [
            softmax(q @ k.T / np.sqrt(q.shape[1]) + future, axis=1) @ v
            for q, k, v in (parts[head::heads] for head in range(heads))
        ]
        x = x + linear(np.hstack(mixed), f"{name}.attn.c_proj")
        h = linear(normalize(x, f"{name}.ln_2"), f"{name}.mlp.c_fc")
        h = h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3)))
        x = x + linear(h, f"{name}.mlp.c_proj")
    return normalize(x, "ln_f")[-1] @ weights["wte.weight"].T


def test_gpt2_continues_a_prompt_as_numpy_does(tmp_path):
    words = "abcdefghijklmnopqrstuvwxyz"
    weights = random_gpt2(len(words), positions=16, width=12, layers=2)
    config = dict(
        n_positions=16, n_embd=12, n_layer=2, n_head=3, layer_norm_epsilon=1e-5, eos_token_id=None
    )
    vocabulary = {word: token for token, word in enumerate(words)}
    tokenizer = dict(
        version="1.0",
        added_tokens=[],
        pre_tokenizer=dict(type="Whitespace"),
        model=dict(type="WordLevel", vocab=vocabulary, unk_token="z"),
    )
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    save_file({f"transformer.{k}": x for k, x in weights.items()}, tmp_path / "model.safetensors")

    tokens, total = [vocabulary[word] for word in "graph"], 0
    for _ in range(10):
        logits = gpt2_logits(weights, tokens, heads=3, layers=2)
        tokens.append(logits.argmax())
        total += log_softmax(logits).max()
    assert len(set(tokens[5:])) > 2, "a text that repeats one token would hide a wrong cache"

    output = run_example("generate_text.py", "g r a p h", "--model", tmp_path, "--tokens=10")
    text, score = output.splitlines()
    assert text.split() == [words[token] for token in tokens]
    assert float(score.split()[-1]) == pytest.approx(total, abs=1e-4)
