"""Shows how a call's time and memory grow when a case is made ten times as large.

    python -m benchmarks.orders [part of a name ...]

A case takes a size and returns a call. Sizes are not declared, so each case compiles once.
"""

import functools
import sys
import time
import timeit
import tracemalloc
from collections.abc import Callable

import numpy as np

import symgrad
import symgrad.tensor as st
from symgrad import ifelse
from symgrad.gradient import jacobian

SIZE, MOST_GROWTH = 20_000, 13
Case = Callable[[int], Callable[[], object]]

x, A, W, idx = st.dvector("x"), st.dmatrix("A"), st.dmatrix("W"), st.lmatrix("idx")
steps = st.arange(x.shape[0])


def arguments(size):
    """x, A and idx have so many items, columns and rows. W is a small square."""
    rng = np.random.default_rng(0)
    square = rng.normal(size=(32, 32)) / 8
    return (
        rng.normal(size=size),
        rng.normal(size=(4, size)),
        square,
        rng.integers(size, size=(size, 3)),
    )


def called(build, with_gradient=False):
    def case(size):
        cost, inputs = build(), [x, A, W, idx]
        slopes = (
            symgrad.grad(cost, inputs[:3], disconnected_inputs="ignore") if with_gradient else []
        )
        f = symgrad.function(inputs, [cost, *slopes], on_unused_input="ignore")
        return functools.partial(f, *arguments(size))

    return case


def written(step, start=x):
    return lambda: (symgrad.scan(step, steps, start)[0][-1] ** 2).sum()


def summed(read):
    def step(t, total):
        return total / 2 + st.sin(read(t)).sum()

    return lambda: symgrad.scan(step, steps, np.float64(0))[0][-1]


def recurrence(rows=-1, **options):
    def step(item, state):
        return st.tanh(W @ state + item)

    return lambda: symgrad.scan(step, x, W[0], **options)[0][rows].sum()


def cached(key):
    """The size is the number of columns, so a call that writes a few should take the same time."""

    def case(size):
        cache, at, value = symgrad.shared(np.zeros((16, size))), st.lscalar(), st.dscalar()
        f = symgrad.function([at, value], [], updates={cache: cache[key(at)].set(value)})
        return functools.partial(f, 7, 1.0)

    return case


def by_parameters():
    """Many outputs of a loop, by a few parameters."""
    p = W[0, :3]
    states, _ = symgrad.scan(lambda item, s: p[0] * st.tanh(s) + p[1] * item + p[2], x, x[0])
    return jacobian(states, p)


LOOPS = {
    "b[t].set": written(lambda t, b: b[t].set(st.tanh(b[t - 1]) + x[t])),
    "b[t].inc": written(lambda t, b: b[t].inc(st.sin(b[t // 2]))),
    "B[:, t].set": written(lambda t, B: B[:, t].set(st.tanh(B[:, t - 1] + x[t])), A),
    "b[t:t + 3].inc": written(lambda t, b: b[t : t + 3].inc(st.sin(b[t - 1]))),
    "b[idx[t]].inc": written(lambda t, b: b[idx[t]].inc(st.sin(b[t]) / 4)),
    "b[idx[t]].set": written(lambda t, b: b[idx[t]].set(st.sin(b[idx[t - 1]]))),
    "B[0, idx[t]].inc": written(lambda t, B: B[0, idx[t]].inc(st.sin(B[1, t])), A),
    "two writes": written(
        lambda t, b: (c := b[t].set(st.sin(b[0])))[t // 2].inc(st.sin(c[t] * b[t]))
    ),
    "a write under ifelse": written(lambda t, b: ifelse(b[t] > 0, b[t].set(st.sin(b[t - 1])), b)),
    "A[:, t]": summed(lambda t: A[:, t]),
    "exp(A).T[t]": summed(lambda t: st.exp(A).T[t]),
    "A[j, t] in an inner loop": summed(
        lambda t: symgrad.foldl(lambda j, s: s * A[j, t], st.arange(4), np.float64(1))[0]
    ),
    "x[t:t + 3]": summed(lambda t: x[t : t + 3]),
    "x[idx[t]]": summed(lambda t: x[idx[t]]),
    "x[t] under ifelse": summed(lambda t: ifelse(t % 3, x[t], 0.0)),
}
CASES: dict[str, Case] = {
    **{name: called(build) for name, build in LOOPS.items()},
    **{f"gradient, {name}": called(build, True) for name, build in LOOPS.items()},
    "states[-2]": called(recurrence(-2)),
    "states[-3:]": called(recurrence(np.s_[-3:])),
    "truncate_gradient=3": called(recurrence(truncate_gradient=3), True),
    "checkpoint=True": called(recurrence(checkpoint=True), True),
    "jacobian by three parameters": called(by_parameters),
    "diag(A.T @ A)": called(lambda: st.diag(A.T @ A)),
    "gradient, trace(A.T @ sin(A))": called(lambda: st.trace(A.T @ st.sin(A)), True),
    "gradient, A @ diag(x) @ A.T": called(lambda: st.sin(A @ st.diag(x) @ A.T).sum(), True),
    "eye(n) @ x": called(lambda: st.eye(x.shape[0]) @ x),
    "cache[:, i].set": cached(lambda at: np.s_[:, at]),
    "cache[2:6, i:i + 4].set": cached(lambda at: np.s_[2:6, at : at + 4]),
}


def measured(call):
    """The processor's seconds for a call, and the bytes that the first one takes."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(timeit.repeat(call, timer=time.process_time, number=1, repeat=7)), peak


def main(words):
    print("| Case | Call (ms) | Growth | Memory (MB) | Growth | |\n|---|--:|--:|--:|--:|---|")
    for name, case in CASES.items():
        if not words or any(word in name for word in words):
            case(SIZE)()  # So that no row counts a compilation.
            small, large = (measured(case(size)) for size in (SIZE, 10 * SIZE))
            slower, larger = np.divide(large, small)
            verdict = "missed" if max(slower, larger) > MOST_GROWTH else ""
            cells = f"{1e3 * large[0]:.3g} | {slower:.1f} | {large[1] / 1e6:.3g} | {larger:.1f}"
            print(f"| {name} | {cells} | {verdict} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
