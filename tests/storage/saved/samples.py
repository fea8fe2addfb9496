"""Graphs to save. `python -m tests.storage.saved.samples PATH` keeps them for a new format."""

import dataclasses
import sys

import numpy as np

import symgrad
import symgrad.tensor as st
from symgrad import gradient
from symgrad.core.variable import toposort
from symgrad.graph import Apply, Op
from symgrad.ops.elementwise import BY_NAME, named
from symgrad.storage.writing import written
from symgrad.transforms.custom import NoTangent
from tests.support.op_table import checks
from tests.support.op_table.case import real, whole
from tests.support.op_table.rows import CASES


@dataclasses.dataclass(frozen=True)
class Scaled(Op):
    factor: float
    extras: tuple = ()

    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, output_storage):
        output_storage[0][0] = self.factor * inputs[0]

    def grad(self, inputs, output_grads):
        return [self(output_grads[0])]


def row(case, declared=False, order=1):
    """The inputs of a row of the op table, and its outputs with their derivatives."""
    inputs = [checks.variable_for(array, declared) for array in case.inputs]
    outputs = case.build(inputs)
    if checks.has_gradient(case) and order:
        outputs += checks.gradients(case, checks.cost(case, outputs), inputs)
    return inputs, outputs, case.inputs


def loops():
    x, start, rate = st.dmatrix("x"), st.dmatrix("start"), st.dscalar("rate")

    def step(item, older, old):
        inner = symgrad.reduce(lambda a, total: st.tanh(total + rate * a), item, old.sum())[0]
        new = symgrad.ifelse(inner > 0, old * inner, older + item)
        return new, symgrad.until(new.sum() > 50)

    states = dict(initial=start, taps=[-2, -1])
    history = symgrad.scan(step, x, states, truncate_gradient=3, name="outer")[0]
    slopes = symgrad.grad((history**2).sum(), [x, rate])
    return [x, start, rate], [history, *slopes], [real(5, 3), real(2, 3), np.array(0.5)]


def draws():
    rng, p = st.random.RandomStream(3), st.dvector("p")
    outputs = [rng.normal(p), rng.uniform(size=3, dtype="float32"), rng.exponential(p)]
    outputs += [rng.gamma(p), rng.beta(p, 2), rng.bernoulli(p), rng.binomial(9, p), rng.poisson(p)]
    outputs += [rng.integers(9, size=2), rng.categorical(p), rng.permutation(p)]
    outputs += [symgrad.scan(lambda item: item + rng.normal(), p)[0]]
    return [p], outputs, [np.array([0.25, 0.75])]


def curvature():
    a = st.dmatrix("a")
    slope = symgrad.grad(st.linalg.det(a), a)
    return [a], [symgrad.grad((slope**2).sum(), a)], [real(2, 2)]


def marks():
    x, y = st.dvector("x"), st.dvector("y")
    kinds = gradient.zero_grad, gradient.disconnected_grad, gradient.undefined_grad, NoTangent()
    outputs = [kind(x) for kind in kinds] + [gradient.grad_clip(x, -1, 1)]
    outputs += [gradient.grad_scale(x, 2), symgrad.printing.Print("x")(x)]
    outputs += [symgrad.OpFromGraph([y], [y * y], name="squared")(x)]
    extras = None, "text", np.inf, np.int8(3), np.dtype("uint8"), st.dvector, IndexError
    outputs += [Scaled(2.5, extras)(x), st.unique(st.stack([x, x]), axis=0), st.isnan(x + np.nan)]
    outputs += [symgrad.Lop(x[1:], x, x[x > -9][1:])]
    return [x], outputs, [real(3)]


def elementwise():
    x, n = st.dvector(), st.lvector()
    outputs = []
    for op in map(named, sorted(BY_NAME)):
        is_bitwise = op.name.startswith("bitwise") or op.name.endswith(("shift", "invert"))
        operands = [n if is_bitwise or op.name == "polygamma" else x, n if is_bitwise else x / 2, x]
        outputs.append(op(*(operands * 2)[: op.arity]))
    return [x, n], outputs, [real(3, low=0.1, high=0.9), whole(3, low=0, high=3)]


def model():
    x, rate = st.fmatrix("x", shape=(None, 2)), st.fscalar()
    weights = symgrad.shared(np.float32([1, -2]), "weights", shape=(2,))
    calls = symgrad.shared(0, "calls")
    calls.default_update = calls + 1
    cost = ((x @ weights) ** 2).sum()
    slope = symgrad.grad(cost, weights)
    train = symgrad.function(
        [x, symgrad.In(rate, "rate", 0.125)],
        {"cost": cost, ("calls", 1): calls},
        "FAST_COMPILE",
        {weights: weights - rate * slope},
        name="train",
        allow_input_downcast=True,
    )
    k = st.lscalar("k")
    null = symgrad.grad(st.topk(x, k).sum(), k, null_gradients="return")
    others = (null, gradient.disconnected_type(), x.shape[0], None)
    return {"train": train, "x": x, "slope": slope, "shared": [weights, calls], "others": others}


def evaluated(inputs, outputs, arguments):
    return checks.evaluator(inputs, outputs)(*arguments)


def features(document):
    """The ops in a file, and the flags and words that their fields take."""
    found = set()
    for _, name, fields in (entry for entry in document["graph"] if entry[0] == "op"):
        found.add(name)
        for key in fields.keys() - {"subject", "template", "dtype"}:
            found.add((name, key, fields[key] if isinstance(fields[key], str | bool) else None))
    return found


def kept():
    """A few rows that have every op between them, with what they give."""
    chosen = [loops(), draws(), curvature(), marks(), elementwise()]
    covered = features(written(chosen)[0])
    rows = [row(case, order=order) for case in CASES for order in (0, 1)]
    for sample in sorted(rows, key=lambda it: len(toposort(it[1])) + sum(x.size for x in it[2])):
        if not (found := features(written(sample)[0])) <= covered:
            chosen.append(sample)
            covered |= found
    samples = []
    for inputs, outputs, arguments in chosen:
        f = symgrad.function(
            inputs, outputs, "FAST_COMPILE", (), (), True, on_unused_input="ignore"
        )
        samples.append((inputs, outputs, arguments, f(*arguments)))
    return {"samples": samples, "model": model()}


if __name__ == "__main__":
    from tests.storage.saved import samples  # So that the file names Scaled by this module.

    symgrad.save(sys.argv[1], samples.kept())
