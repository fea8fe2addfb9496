"""Loops, branches, batching, derivatives as values, and users' own rules."""

import numpy as np

import symgrad
import symgrad.tensor as st
from symgrad import gradient
from symgrad.graph import Apply, Op, ancestors, vectorize_graph
from symgrad.ops.ctc import CTC
from symgrad.ops.incomplete import TAILS
from symgrad.printing import Print
from tests.support.programs.program import Unfit
from tests.support.programs.steps.common import numeric, step


@step(3, rounds=True)
def loop(p):
    x = p.pick(1, floats=True)
    rows, shapes = x.variable[: p.choice([4, 1, 7, 0])], [shape[1:] for shape in x.shapes]
    start, weight = p.input(shapes, "float64"), p.beside(shapes)
    limit = p.integer([2, 0, 1, 4]) if p.chance(0.3) else None

    def turn(row, state, count):
        new = st.tanh(state * st.tanh(weight) + row)
        outputs = [new, count + 1, (new * row).sum()]
        return outputs if limit is None else (outputs, symgrad.until(count >= limit))

    starts = [start, np.int64(0), None]
    (states, _, totals), _ = symgrad.scan(turn, rows, starts, go_backwards=p.chance(0.3))
    return p.choice([lambda: states, lambda: states[-1], lambda: totals])()


@step(2, rounds=True)
def loop_with_taps(p):
    x = p.pick(1, floats=True, most=100_000)
    read = p.choice([[0], [-1, 0], [-2, 1], [1]])
    recalled = p.choice([[-2, -1], [-3, -1], [-2], [-1, -4]])
    start = p.input([(-min(recalled), *shape[1:]) for shape in x.shapes], "float64")

    def turn(*items):
        return st.tanh(sum(item / (place + 2) for place, item in enumerate(items)))

    rows = {"input": x.variable[: p.choice([6, 3, 40])], "taps": read}
    states, _ = symgrad.scan(
        turn, [rows], [{"initial": start, "taps": recalled}], go_backwards=p.chance(0.3)
    )
    return states[p.choice([np.s_[:], -1, np.s_[-2:], np.s_[::2]])]


def _body(p, rank):
    """A smooth function that keeps the shape, for a loop or a batch to apply."""
    options = [
        lambda x: st.sin(x) * x.sum() / (1 + x.size),
        lambda x: symgrad.ifelse(x.size % 2, st.tanh(x), x / 2),
        lambda x: symgrad.scan(lambda y: st.sin(y) + x / 4, None, [x], n_steps=2)[0][-1],
        lambda x: Twice()(st.sin(x)) / 2,
        lambda x: st.special.softmax(st.sin(x), -1),
        lambda x: st.inc_subtensor(x[::2], st.cos(x[::-2])),
        lambda x: st.sin(st.roll(x, 1, 0).cumsum(-1) / (1 + x.size)),
        lambda x: st.concatenate([x[1:], x[:1] / 2]),
        lambda x: st.inc_subtensor(x[st.arange(x.shape[0]) // 2], st.sin(x) / 4),
        lambda x: st.tanh(x @ st.sin(x.mT @ x / (1 + x.size)) / (1 + x.shape[-1])),
    ]
    return p.choice(options[: {0: 4, 1: -1}.get(rank)])


@step(rounds=True)
def fails_only_in_a_step(p):
    """The maximum of no items is an error, which a loop over those items never meets."""
    x = p.pick(1, floats=True, most=1500).variable[:9]
    return symgrad.map(lambda row: st.sin(row) * st.tanh(x).max(0), x)[0]


@step(2, rounds=True)
def repeated(p):
    x = p.pick(floats=True, most=1500)
    items = x.variable.astype("float64")
    if items.ndim and p.chance(0.4):
        return symgrad.map(_body(p, items.ndim - 1), items[:9])[0]
    body, count = _body(p, items.ndim), p.integer([2, 1, 3, 0])
    states, _ = symgrad.scan(body, None, [items], n_steps=count, checkpoint=items.ndim == 2)
    return states[-1] if p.chance(0.5) else states


@step(2, rounds=True)
def vectorized(p):
    x = p.pick(1, floats=True, most=1500).variable.astype("float64")
    core = p.below(min(x.ndim, 3))
    axes = ",".join("mn"[:core])
    return st.vectorize(_body(p, core), f"({axes})->({axes})")(x)


def _float_input(p, y):
    floats = [item for item in p.inputs.values() if item.variable.dtype[0] == "f"]
    roots = set(ancestors([y]))
    return p.choice([item for item in floats if item.variable in roots] or floats)


@step(3, rounds=True)
def batched(p):
    """The graph so far, for several values of one of its inputs."""
    y = p.pick(most=2000)
    x = _float_input(p, y.variable)
    if max(item.size for item in p.values.values()) > 20_000:
        raise Unfit
    pairs = zip(p.each([2, 1, 3]), x.shapes, strict=True)
    rows = p.input([(n, *shape) for n, shape in pairs], x.variable.dtype)
    return vectorize_graph(y.variable, {x.variable: rows})


@step(3)
def branch(p):
    x, y = p.pick(1), p.pick(exact=True).variable
    items = numeric(x.variable)
    condition = (
        y.sum() > 0 if p.chance(0.5) else p.given([np.array(p.chance(0.5)) for _ in x.shapes])
    )
    others = [
        lambda: items * p.beside(x.shapes),
        lambda: items[1:] * 2,
        lambda: items.T,
        lambda: p.input(x.shapes),
    ]
    other = p.choice(others)()
    return symgrad.ifelse(condition, *p.choice([(items, other), (other, items)]))


@step(3, rounds=True)
def derivative(p):
    """The program's own gradient is then of the second order."""
    y = p.pick(floats=True, most=100_000).variable
    x = _float_input(p, y)
    if any(item.owner and isinstance(item.owner.op, CTC) for item in ancestors([y])):
        raise Unfit  # It has no second derivative.
    slopes = {distribution.shape_slope for distribution, _ in TAILS.values()}
    if any(item.owner and item.owner.op in slopes for item in ancestors([y])):
        raise Unfit  # Nor have these.
    if p.chance(0.4):
        direction = p.input(x.shapes, x.variable.dtype)
        return symgrad.Rop(y, x.variable, direction, disconnected_outputs="ignore")
    return symgrad.grad((y * y).sum() / (1 + y.size), x.variable, disconnected_inputs="ignore")


@step(rounds=True)
def whole_jacobian(p):
    """Its mode depends on the sizes."""
    x, y = (p.pick(floats=True, most=50).variable for _ in range(2))
    x = x.flatten()[:3]
    return gradient.jacobian(st.cumsum(st.sin(y.flatten()[:4] + st.tanh(x).sum())), x)


@step(2, rounds=True)
def custom_rule(p):
    """Each rule is the true one, so finite differences still apply."""
    x = p.pick(floats=True).variable
    inner = x.type()

    def reverse(inputs, outputs, gradients):
        return [gradients[0] * st.cos(inputs[0])]

    def forward(inputs, tangents):
        return [tangents[0] * st.cos(inputs[0])]

    options = [
        symgrad.custom_grad(st.sin, reverse),
        symgrad.custom_grad(st.sin, reverse, forward),
        symgrad.OpFromGraph([inner], [st.sin(inner)]),
        symgrad.OpFromGraph([inner], [st.sin(inner)], lop_overrides=reverse),
        symgrad.OpFromGraph([inner], [st.sin(inner)], rop_overrides=forward),
    ]
    return p.choice(options)(x)


@step()
def marked(p):
    """The marks are put where they leave the true derivative."""
    x = p.pick(exact=True, floats=True).variable
    options = [
        lambda: gradient.grad_scale(gradient.grad_scale(x, 2), 0.5),
        lambda: gradient.grad_clip(x, -1e30, 1e30),
        lambda: x + gradient.zero_grad(st.floor(x)),
        lambda: x + gradient.disconnected_grad(st.floor(x)),
        lambda: x + gradient.undefined_grad(st.constant(np.float32(1))),
    ]
    return p.choice(options)()


class Twice(Op):
    __props__ = ()

    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, output_storage):
        output_storage[0][0] = inputs[0] * 2

    def grad(self, inputs, output_grads):
        return [self(output_grads[0])]


@step()
def in_python(p):
    return p.choice([Twice(), Twice(), Print()])(p.pick(floats=True).variable)
