"""Functions that were written for ndarrays run on variables unchanged, and have gradients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, gammaln, logsumexp

import symgrad
from tests.support.op_table.case import real
from tests.support.op_table.checks import evaluator, variable_for

POINTS, TIMES, COUNTS = real(6, 3, seed=3), np.linspace(0, 2, 6), np.array([0, 2, 1, 4, 3, 1])


def lennard_jones(positions):
    gaps = positions[:, np.newaxis, :] - positions[np.newaxis, :, :]
    r = np.linalg.norm(gaps[np.triu_indices(len(positions), k=1)], axis=-1)
    return np.sum(4 * (r**-12 - r**-6), dtype=np.float64)


def gaussian_process(theta):
    scale, width, noise = np.exp(theta)
    K = scale * np.exp(-0.5 * np.subtract.outer(TIMES, TIMES) ** 2 / width**2)
    K += noise * np.eye(K.shape[0])
    L = np.linalg.cholesky(K)
    alpha = np.linalg.solve(L.T, np.linalg.solve(L, COUNTS))
    return 0.5 * alpha.dot(COUNTS) + np.log(np.diag(L)).sum() + 0.5 * len(K) * np.log(2 * np.pi)


def mixture(parameters):
    logits, means = np.split(parameters, [2])
    gaps = POINTS[:, None] - means.reshape(2, -1)
    scores = logits - logsumexp(logits) - 0.5 * np.einsum("nkd,nkd->nk", gaps, gaps, optimize=True)
    return -logsumexp(scores, axis=1).mean()


def poisson_regression(beta):
    rate = np.exp(np.column_stack([np.ones(6), POINTS]) @ beta)
    penalty = np.where(np.abs(beta) < 1, 0.5 * beta**2, np.abs(beta) - 0.5)
    return np.sum(rate - COUNTS * np.log(np.clip(rate, 1e-9, None)) + gammaln(COUNTS + 1)) + sum(
        penalty[1:]
    )


def heat_equation(u):
    dx = 1 / (u.size - 1)
    for _ in range(3):
        u = u + 0.01 * np.diff(np.pad(u, 1, mode="edge"), n=2) / dx**2
    return np.trapezoid(np.gradient(u, dx) ** 2, dx=dx)


def portfolio(scores):
    weights = expit(scores) / expit(scores).sum()
    returns = np.dot(POINTS / 10, weights)
    wealth = np.append(1.0, np.cumprod(1 + returns))
    risk = np.sqrt(weights @ np.cov(POINTS, rowvar=False) @ weights)
    return returns.mean() / returns.std(ddof=1) + np.percentile(returns, 5) + np.ptp(wealth) - risk


def kalman_filter(noise):
    F, H = np.block([[1.0, noise[0]], [0.0, 1.0]]), np.array([[1.0, 0.0]])
    mean, P, total = np.zeros_like(noise[:2]), np.diag(noise[1:] ** 2), 0.0
    for observed in COUNTS[:2]:
        mean, P = F @ mean, F @ P @ F.T + np.outer(noise[1:], noise[1:])
        S, miss = H @ P @ H.T + 1, observed - H @ mean
        gain = P @ H.T @ np.linalg.inv(S)
        mean, P = mean + gain @ miss, (np.identity(2) - gain @ H) @ P
        total += np.linalg.slogdet(S)[1] + miss @ np.linalg.solve(S, miss)
    return total


def rotation(vector):
    angle = np.linalg.norm(vector)
    axis = vector / angle
    turned = POINTS * np.cos(angle) + np.cross(axis, POINTS) * np.sin(angle)
    turned += np.outer(POINTS @ axis, axis) * (1 - np.cos(angle))
    x, y, z = turned.T
    return np.rad2deg(np.arctan2(z, np.hypot(x, y))).max()


def principal_components(X):
    n, _ = X.shape
    centred = X - X.mean(axis=0, keepdims=True)
    values, vectors = np.linalg.eigh(centred.T.dot(centred) / (n - 1))
    leading = vectors[:, np.argsort(values)[::-1][:2]]
    residual = centred - centred @ leading @ leading.T
    return np.square(residual).flatten().sum() + np.corrcoef(X[:, 0], X[:, 1])[0, 1]


def smoothing(coefficients):
    curve = np.polyval(coefficients, TIMES).astype(float)
    smooth = np.convolve(np.sinc(curve), np.ones(3) / 3, mode="same")
    X, Y = np.meshgrid(smooth, np.interp([0.3, 1.1], TIMES, curve))
    image = np.where(X > Y, X * Y, np.nan)
    return (
        np.nansum(image) + np.average(np.roll(smooth, 1), weights=COUNTS) + curve[curve > 0].sum()
    )


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lennard_jones, (4, 3)), (gaussian_process, (3,)), (mixture, (8,)),
        (poisson_regression, (4,)), (heat_equation, (5,)), (portfolio, (3,)), (kalman_filter, (3,)),
        (rotation, (3,)), (principal_components, (5, 3)), (smoothing, (3,)),
    ],
)  # fmt: skip
def test_the_value_and_the_slope(function, shape):
    point, direction = real(*shape), 1e-6 * real(*shape, seed=1)
    # Python's `len`, unpacking and `sum` need declared lengths.
    counts = function in (lennard_jones, gaussian_process, poisson_regression, rotation)
    x = variable_for(point, declared=counts)
    cost = function(x)
    value, slope = evaluator([x], [cost, symgrad.grad(cost, x)])(point)
    assert_allclose(value, function(point), 1e-12)
    change = (function(point + direction) - function(point - direction)) / 2
    assert_allclose(np.vdot(slope, direction), change, 1e-6)
