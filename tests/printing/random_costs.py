"""Random costs, as source text. s is a scalar, v a vector, and m a square matrix."""

_RULES = {
    "s": [
        "sum({v})", "mean({v})", "{v} @ {v}", "trace({m})", "sum({m})", "mean({m})", "norm({v})",
        "var({v})", "std({v})", "logsumexp({v})", "{v}[0]", "{m}[1, -1]", "prod({v})", "max({v})",
        "slogdet({m} + 9 * eye(3))[1]", "det({m})", "{v} @ {m} @ {v}", "{s} * {s}", "{s} + {s}",
        "{s} / (2 + {s} ** 2)", "sin({s})", "sum({v}[1:] * {v}[:-1])", "mean({m}[arange(3), k])",
        "sum(log(diag(cholesky({p}))))", "sum(eigvalsh({p}) ** 2)", "{s} * x.shape[0]",
    ],
    "v": [
        "{m} @ {v}", "{v} @ {m}", "diag({m})", "sum({m}, 0)", "mean({m}, 1)", "softmax({v})",
        "solve({m} + 9 * eye(3), {v})", "{v} * {v}", "{v} - {v}", "{s} * {v}", "{v} + {s}",
        "exp(-{v} ** 2)", "tanh({v})", "sqrt(1 + {v} ** 2)", "{v} / (1 + exp({v}))", "{v}[k]",
        "where({v} > 0.55, {v}, {v})", "cumsum({v})", "{m}[0]", "M @ ({v} @ M)", "abs({v})",
        "cho_solve((cholesky({p}), True), {v})", "layer_norm({v})", "var({m}, 1)", "{v}[::-1]",
        "log_softmax({v})", "maximum({v}, 0.55)", "norm({m}, axis=0)", "{v} / 3", "{v} ** 3",
        "solve_triangular({m} + 9 * eye(3), {v}, lower=True)", "{v}[0].set({s})",
        "concatenate([{v}[:1], {v}[1:]])", "stack([{s}, {s}, a])", "sigmoid({v})",
    ],
    "m": [
        "{m} @ {m}", "{m}.T", "{m} * {m}", "{m} + {m}", "{m} - {v}", "{m} * {v}[:, None]",
        "outer({v}, {v})", "diag({v})", "inv({m} + 9 * eye(3))", "tril({m})", "triu({m}, 1)",
        "softmax({m}, axis=1)", "sin({m})", "{s} * {m}", "M @ M.T", "cholesky({p})", "{m} ** 2",
        "{v}[:, None] - {v}", "{m} - mean({m}, 1, keepdims=True)", "einsum('ij,kj->ik', {m}, {m})",
        "reshape(flatten({m}), (3, 3))", "{m} / (1 + {m} ** 2)", "{m}[k]",
    ],
    "p": ["A @ A.T + {s} ** 2 * eye(3)", "K", "K + diag({v} ** 2)", "exp({s} / 9) * K"],
}  # fmt: skip
_LEAVES = {"s": "ab", "v": "xy", "m": "AB", "p": "K"}


def random_source(random, kind="s", depth=3):
    if not depth or (depth < 3 and random.random() < 0.25):
        return random.choice(_LEAVES[kind])
    first, *others = random.choice(_RULES[kind]).split("{")
    parts = (f"({random_source(random, part[0], depth - 1)}){part[2:]}" for part in others)
    return first + "".join(parts)
