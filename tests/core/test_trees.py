"""Nested containers, wherever a flat one works."""

import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import symgrad
import symgrad.tensor as st
from symgrad import gradient
from symgrad.func import tree_map
from symgrad.graph import graph_replace, vectorize_graph
from symgrad.optimizers import objective

x, s = st.vector("x", shape=(2,)), st.scalar("s")
X, NESTED = np.array([1.0, 2]), {"a": [x], "b": (s,)}
COST = s * (x**2).sum()


class Pair(NamedTuple):
    first: Any
    second: Any


def listed(tree):
    return tree_map(lambda array: array.tolist(), tree)


def run(outputs):
    return listed(symgrad.function([x, s], outputs, "FAST_COMPILE", on_unused_input="ignore")(X, 3))


def test_the_outputs_of_a_function():
    assert run((s, [x, 2 * x])) == (3, [[1, 2], [2, 4]])
    assert run({"a": Pair(s, {"b": [s, [4, 5]]}), "c": []}) == {
        "a": (3, {"b": [3, [4, 5]]}),
        "c": [],
    }
    assert type(run(Pair(s, s))) is Pair
    assert run((s, s)) == [3, 3]


def test_grad_and_its_kin():
    directions = {"b": [1.0], "a": ([1.0, 0.0],)}
    assert run(symgrad.grad(COST, NESTED)) == {"a": [[6, 12]], "b": (5,)}
    assert run(symgrad.Rop(Pair(COST, [s]), NESTED, directions)) == (11, [1])
    assert run(symgrad.Lop([COST, {"s": s}], NESTED, [2.0, {"s": 1.0}])) == {
        "a": [[12, 24]],
        "b": (11,),
    }
    assert run(gradient.jacobian(s * x, NESTED)) == {"a": [[[3, 0], [0, 3]]], "b": ([1, 2],)}
    assert run(gradient.hessian_vector_product(COST, NESTED, directions)) == {
        "a": [[8, 4]],
        "b": (2,),
    }
    assert symgrad.pp(symgrad.grad(COST, Pair([x], {"s": s}))) == "2 * s * x\nsum(x ** 2)"
    with pytest.raises(ValueError, match=r"nested as wrt is, {'a': \[\*\], 'b': \(\*,\)}"):
        symgrad.Rop(COST, NESTED, {"a": [X], "c": [1.0]})


def test_replacing_and_batching():
    assert run(graph_replace(NESTED, {s: 2 * s})) == {"a": [[1, 2]], "b": (6,)}
    assert run(vectorize_graph({"y": [s + 1]}, {s: x})) == {"y": [[2, 3]]}


def scan(*arguments, **options):
    return symgrad.scan(*arguments, **options, return_updates=False)


def test_the_state_of_a_loop():
    def step(item, state, given):
        total = state["total"] + item.first * given["rate"]
        return {"last": Pair(item.second, state["last"].first), "total": total}, {
            "twice": [2 * total]
        }

    start = {"total": s, "last": Pair(s, s)}
    states, extra = scan(step, Pair(x, -x), [start, None], {"rate": s})
    assert run(states) == {"total": [6, 12], "last": ([-1, -2], [3, -1])}
    assert run(extra) == {"twice": [[12, 24]]}
    assert run(symgrad.grad(states["total"][-1], x)) == [3, 3]
    swapped = scan(
        lambda pair: (pair[::-1], symgrad.until(pair[0] > 3)), None, [(s, 2 * s)], n_steps=9
    )
    assert run([swapped]) == [([6, 3], [3, 6])]
    assert run(symgrad.reduce(lambda u, p: Pair(p.first + u, u), x, Pair(s, s))[0]) == (6, 2)
    with pytest.raises(ValueError, match="nested as outputs_info is"):
        scan(lambda state: {"other": s}, None, {"total": s}, n_steps=2)


def test_an_objective():
    a, b = symgrad.shared(X), symgrad.shared(3.0)
    f = objective(b * (a**2).sum(), {"a": [a], "b": (b,)})
    assert_allclose(f(f.pack({"b": [3], "a": [X]}))[1], [6, 12, 5])
    assert listed(f.unpack(f.pack())) == {"a": [[1, 2]], "b": (3,)}


def test_saving(tmp_path):
    f = symgrad.function([x, s], {"a": Pair(s, [x])}, "FAST_COMPILE")
    symgrad.save(tmp_path / "f.zip", Pair(f, [1]))
    kept = Path(__file__).parents[1] / "storage" / "saved" / "version_2.zip"
    for copy in (
        *map(symgrad.load, (tmp_path / "f.zip", kept)),
        pickle.loads(pickle.dumps(Pair(f, [1]))),
    ):
        result = copy.first(X, 3)["a"]
        assert (result.first, listed(result.second), copy.second) == (3, [[1, 2]], [1])
