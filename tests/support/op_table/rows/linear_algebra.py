import numpy as np
import scipy.linalg

import symgrad.tensor as st
from tests.support.op_table.case import case, positive, real, whole


def dominant(*shape, **settings):
    """Well conditioned, and no item of its inverse comes from a cancellation."""
    return (4 * shape[-1] * np.eye(shape[-1]) - positive(*shape, **settings)) / 8


def row(name, *arguments, reference=None, build=None, **keywords):
    reference = reference or getattr(np.linalg, name, None) or getattr(scipy.linalg, name)
    return case(f"linalg.{name}", *arguments, reference=reference, build=build, **keywords)


def shifted(name, **keywords):
    """A factor's error is relative to its largest item, so these rows move all items from zero."""

    def of(library):
        return lambda a: tuple(item + 2 for item in getattr(library.linalg, name)(a, **keywords))

    return {"build": of(st), "reference": of(np)}


A, STACK, B, V = dominant(3, 3), dominant(2, 3, 3), positive(3, 2), positive(3)
PIVOTED, TALL, WIDE = A[[1, 2, 0]], real(3, 2), real(2, 3)

CASES = [
    row("inv", PIVOTED),
    row("det", STACK),
    row("slogdet", PIVOTED),
    row("solve", PIVOTED, V),
    row("solve", STACK, B),
    row("solve_triangular", A, B, lower=True, trans=1),
    row(
        "cho_solve",
        A,
        V,
        build=lambda c, b: st.linalg.cho_solve((c, True), b),
        reference=lambda c, b: scipy.linalg.cho_solve((c, True), b),
    ),
    row("cholesky", STACK),
    row("qr", TALL, **shifted("qr", mode="complete")),
    row("qr", WIDE, **shifted("qr")),
    row("svd", WIDE, **shifted("svd")),
    row("eigh", real(3, 3), **shifted("eigh")),
    row("eigvalsh", A, "U"),
    row("pinv", TALL),
    row("expm", positive(2, 2)),
    row("kron", TALL, WIDE, reference=np.kron),
    row("matrix_power", A, -2),
    row("matrix_power", whole(3, 3), 5),
    row("norm", TALL),
    row("norm", TALL, "nuc"),
    row("norm", TALL, np.inf, 0, True),
]
