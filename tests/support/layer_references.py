"""Layers and losses in plain NumPy."""

import itertools

import numpy as np
from scipy import special


def standardised(x, axis, eps=1e-5):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + eps)


def block_gemv(o, grid, h, rows, columns):
    return o + np.einsum("bik,bijkm->bjm", h, grid[rows[:, :, None], columns[:, None]])


def block_outer(o, x, y, rows, columns, alpha=1):
    terms = alpha * np.einsum("bik,bjm->bijkm", x, y)
    result = o.astype(np.result_type(o, terms))
    np.add.at(result, (rows[:, :, None], columns[:, None]), terms)
    return result


def block_dot(grid, h, rows, b, columns):
    return block_gemv(b[columns], grid, h, rows, columns)


def ctc_by_paths(x, labels, lengths):
    """The costs and their gradients, from every path through the activations."""
    costs, slopes = np.full(len(labels), np.inf), np.zeros(x.shape)
    for b, (row, length) in enumerate(zip(labels, lengths, strict=True)):
        scores = special.log_softmax(x[:length, b].astype("float64"), axis=1)
        paths = [
            np.eye(x.shape[2], dtype=bool)[list(path)]
            for path in itertools.product(range(x.shape[2]), repeat=length)
            if [symbol for symbol, _ in itertools.groupby(path) if symbol] == list(row[row > 0])
        ]
        weights = np.array([scores[path].sum() for path in paths])
        if (weights > -np.inf).any():
            costs[b] = -special.logsumexp(weights)
            slopes[:length, b] = np.exp(scores) - np.tensordot(special.softmax(weights), paths, 1)
    return costs.astype(x.dtype), slopes.astype(x.dtype)


def attended(q, k, v, mask=0.0, causal=False, scale=None):
    scores = q @ k.mT * (q.shape[-1] ** -0.5 if scale is None else scale)
    scores = np.where(mask, scores, -np.inf) if np.result_type(mask).kind == "b" else scores + mask
    weights = np.tril(np.exp(scores)) if causal else np.exp(scores)
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300) @ v
