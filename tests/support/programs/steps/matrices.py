"""Linear algebra, on matrices that are made to be well conditioned."""

import symgrad.tensor as st
from symgrad.tensor import linalg
from tests.support.programs.steps.common import step


def _matrices(p, is_square=True):
    """Their diagonal dominates, and keeps eigenvalues and singular values apart."""
    x = p.pick(2, floats=True, most=6000).variable[..., :70, :70]
    if is_square:
        x = x[..., : x.shape[-1], : x.shape[-2]]
    rows, columns = x.shape[-2], x.shape[-1]
    diagonal = st.eye(rows, columns, dtype=x.dtype) * (2 + st.arange(columns)).astype(x.dtype)
    return (diagonal + st.tanh(x) / (2 + rows + columns)) / 4


def _pivoted(p):
    return st.roll(_matrices(p), p.choice([0, 1, 3]), -2)


@step(3, rounds=True)
def solve(p):
    a, kind = _matrices(p), p.below(6)
    tails = [()] * 3 if p.chance(0.3) else [(n,) for n in p.each([2, 1, 0, 9, 50])]
    first = p.choice([0, -2]) if tails[0] else -2
    pairs = zip(p.evaluated(a).shapes, tails, strict=True)
    b = p.input([(*shape[first:-1], *tail) for shape, tail in pairs], a.dtype)
    options = [
        lambda: linalg.solve(st.roll(a, p.choice([0, 1]), -2), b),
        lambda: linalg.inv(a.mT) @ b,
        lambda: linalg.inv(a, on_error="nan") @ b,
        lambda: linalg.solve(a, b, assume_a=p.choice(["pos", "sym"])),
        lambda: linalg.cho_solve((a, p.chance(0.5)), b),
        lambda: linalg.solve_triangular(a, b, lower=p.chance(0.5), trans=p.below(2)),
        lambda: linalg.solve_triangular(a, b, lower=p.chance(0.5), unit_diagonal=True),
    ]
    return options[kind]()


@step(2, rounds=True)
def of_a_matrix(p):
    functions = [
        linalg.inv,
        lambda a: linalg.det(a[..., :9, :9]),
        lambda a: linalg.lu_solve(linalg.lu_factor(a), a.mT, p.below(2)),
        lambda a: linalg.slogdet(a)[p.below(2)],
        lambda a: linalg.expm(a / 8),
        lambda a: linalg.matrix_power(a, p.choice([2, -1, 0, 3])),
        lambda a: linalg.norm(a, "fro", (-2, -1)),
        lambda a: linalg.kron(a[..., :3, :2], a),
    ]
    return p.choice(functions)(_pivoted(p))


@step(2, rounds=True)
def by_a_diagonal(p):
    a = _matrices(p)
    x = st.diagonal(a, 0, -2, -1).reshape((-1,))[: a.shape[-1]]
    d = st.diag(st.concatenate([x, st.ones(a.shape[-1] - x.shape[0], a.dtype)]))
    options = [
        lambda: st.diagonal(st.tanh(a @ a.mT) + d, p.choice([0, 1, -2]), -2, -1),
        lambda: a.mT @ d @ a,
        lambda: linalg.solve(d, a),
        lambda: (a @ a * st.eye(a.shape[-1], k=p.below(2), dtype=a.dtype)).sum(p.choice([-1, -2])),
        lambda: linalg.slogdet(d @ d)[1] + st.trace(linalg.inv(d)),
    ]
    return p.choice(options)()


@step(2, rounds=True)
def of_tiny_matrices(p):
    a = _matrices(p)[..., : (order := p.choice([3, 2, 4, 6, 9])), :order]
    functions = [linalg.det, linalg.inv, linalg.cholesky, lambda a: linalg.solve(a.mT, a)]
    return p.choice(functions)(st.stack([a, a.mT, 2 * a]))


def _logarithm(a):
    values, vectors = linalg.eigh(a)
    return vectors * st.log(values)[..., None, :] @ vectors.mT


@step(2, rounds=True)
def at_a_tie(p):
    """Functions of a matrix whose eigenvalues and singular values come in equal pairs."""
    a = _matrices(p)[..., :6, :6]
    a = linalg.kron(st.eye(2, dtype=a.dtype), (a + a.mT) / 2)

    def polar(a):
        u, _, vh = linalg.svd(a, full_matrices=False)
        return u @ vh

    def entropy(a):
        values = linalg.eigvalsh(a)
        return (values * st.log(values)).sum(-1)

    return p.choice([_logarithm, polar, entropy])(a)


@step(3, rounds=True)
def factorise(p):
    """Vectors are squared, since their signs are anyone's choice."""
    of_squares = [
        lambda a: linalg.cholesky(a, p.chance(0.5), on_error=p.choice(["raise", "nan"])),
        lambda a: linalg.eigh(a, p.choice("LU"))[p.below(2)] ** 2,
        linalg.eigvalsh,
        lambda a: st.cos(linalg.eigh(a)[1]),
        _logarithm,
    ]
    of_any = [
        lambda a: linalg.qr(a)[p.below(2)] ** 2,
        lambda a: linalg.qr(a, "r") ** 2,
        lambda a: linalg.svd(a, full_matrices=False)[p.below(3)] ** 2,
        lambda a: linalg.svd(a, compute_uv=False),
        linalg.pinv,
    ]
    function = p.choice(of_squares + of_any)
    return function(_matrices(p, function in of_squares))
