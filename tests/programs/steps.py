"""The kinds of step. To add one, write a function from the program to a new variable.

A step may draw operands that do not fit: it is then dropped, and another is drawn.
"""

import operator

import numpy as np

import symgrad
import symgrad.tensor as st
from symgrad.graph import Apply, Op

STEPS = []


def step(weight=1, rounds=False):
    """A step `rounds` if a back end may differ in the last bit, even where the result is simple."""

    def register(function):
        function.rounds = rounds
        STEPS.extend([function] * weight)
        return function

    return register


def _numeric(x):
    return x.astype("int32") if x.dtype == "bool" else x


@step(5)
def arithmetic(p):
    x = p.pick()
    combine = p.choice([operator.add, operator.sub, operator.mul])
    return combine(_numeric(x.variable), p.beside(x.shapes))


@step(3, rounds=True)
def smooth(p):
    functions = [
        st.tanh,
        st.sigmoid,
        st.softplus,
        lambda x: st.exp(-x * x),
        lambda x: x / (1 + x * x),
    ]
    return p.choice(functions)(p.pick(floats=True).variable)


@step(2)
def select(p):
    x = p.pick(exact=True)
    other = p.input(x.shapes) if p.chance(0.5) else 0
    if p.chance(0.5):
        return p.choice([st.maximum, st.minimum])(x.variable, other)
    return st.where(x.variable > other, p.beside(x.shapes), x.variable)


@step()
def cast(p):
    return p.pick(exact=True).variable.astype(p.choice(["float32", "float64", "int32", "bool"]))


@step(2)
def transpose(p):
    x = p.pick(2).variable
    return x.transpose(p.rng.permutation(x.ndim).tolist())


@step(2)
def reshape(p):
    x = p.pick(1).variable
    lengths = [x.shape[axis] for axis in p.rng.permutation(x.ndim).tolist()]
    return x.reshape(p.choice([[-1], lengths, [lengths[0], -1], [-1, 1, lengths[0]]]))


@step(3)
def broadcast(p):
    x = p.pick()
    if p.chance(0.3):
        return st.expand_dims(x.variable, int(p.rng.integers(x.variable.ndim + 1)))
    axis, lengths = int(p.rng.integers(x.variable.ndim + 1)), list(x.variable.shape)
    lengths.insert(axis, p.integer(p.rng.choice([0, 1, 3, 40], 3)))
    return st.broadcast_to(st.expand_dims(x.variable, axis), lengths)


def _entry(p):
    if p.chance(0.15):
        return p.integer(p.rng.integers(-2, 2, 3))
    start, stop = (p.integer(p.rng.integers(-4, 5, 3)) for _ in range(2))
    stride = p.integer(p.rng.choice([-3, -2, -1, 1, 2], 3))
    common = [np.s_[:], np.s_[1:], np.s_[:-1], np.s_[::-1], np.s_[1:-1], np.s_[::2]]
    return p.choice(
        [*common, np.s_[start:], np.s_[:stop], np.s_[start::stride], np.s_[:stop:stride]]
    )


def _basic_key(p, x):
    return tuple(_entry(p) for _ in range(p.axis(x) + 1))


def _array_key(p, x):
    axis = p.axis(x)
    count = p.choice([1, 1, x.variable.ndim - axis])
    tail = p.choice([(), (), (2,)])
    shapes = [(p.choice([shape[axis], 5]) * (shape[axis] > 0), *tail) for shape in x.shapes]
    indices = []
    for place in range(axis, axis + count):
        limits = [max(shape[place], 1) for shape in x.shapes]
        dtype = p.choice(["int64", "int32"])
        pairs = zip(limits, shapes, strict=True)
        indices.append(p.given([p.rng.integers(-n, n, shape, dtype) for n, shape in pairs]))
    if count > 1 and p.chance(0.5):
        indices[0] = st.arange(x.variable.shape[axis])
    return (*[slice(None)] * axis, *indices)


@step(4)
def index(p):
    x = p.pick(1)
    return x.variable[p.choice([_basic_key, _array_key])(p, x)]


@step(4)
def update(p):
    x = p.pick(1, floats=True)
    part = x.variable[p.choice([_basic_key, _array_key])(p, x)]
    new = p.choice([part * 2, 1.5, None, None])
    new = p.beside(p.evaluated(part).shapes, part.dtype) if new is None else new
    return p.choice([st.set_subtensor, st.inc_subtensor])(part, new)


@step(2)
def shifted(p):
    x = p.pick(1)
    before, items = [slice(None)] * p.axis(x), _numeric(x.variable)
    return items[(*before, slice(1, None))] - items[(*before, slice(None, -1))]


@step(2)
def concatenate(p):
    x = p.pick(1)
    axis = p.axis(x)
    other = p.input([(*n[:axis], p.choice([0, 1, 3, 17]), *n[axis + 1 :]) for n in x.shapes])
    parts = [x.variable, other, p.choice([x.variable, other]), other * 2]
    return st.concatenate([parts[at] for at in p.rng.permutation(p.rng.integers(2, 5))], axis)


def _axes(p, x):
    return tuple(axis for axis in range(x.variable.ndim) if p.chance(0.5)) or None


@step(4)
def total(p):
    x = p.pick(1)
    return x.variable.sum(_axes(p, x), keepdims=p.chance(0.5))


@step(2, rounds=True)
def normalise(p):
    x = p.pick(1, floats=True)
    axes, items = _axes(p, x), x.variable
    return (items - items.mean(axes, keepdims=True)) / st.sqrt(items.var(axes, keepdims=True) + 1)


@step(2)
def extreme(p):
    x = p.pick(1, exact=True)
    if p.chance(0.3):
        return p.choice([st.argmax, st.argmin])(x.variable, p.axis(x))
    return p.choice([st.max, st.min, st.max, st.any])(
        x.variable, _axes(p, x), keepdims=p.chance(0.5)
    )


@step(2, rounds=True)
def softmax(p):
    x = p.pick(1, exact=True, floats=True)
    function = p.choice([st.special.softmax, st.special.log_softmax, st.logsumexp])
    return function(x.variable, axis=p.axis(x))


@step(3)
def product(p):
    x = p.pick(1)
    if x.variable.ndim > 1 and max(shape[-1] for shape in x.shapes) < 200 and p.chance(0.3):
        return x.variable.mT @ x.variable
    columns = p.choice([[()] * 3, [(p.choice([1, 2, 9, 33]),) for _ in range(3)], [(6,)] * 3])
    shapes = [(shape[-1], *tail) for shape, tail in zip(x.shapes, columns, strict=True)]
    if p.chance(0.3):
        return x.variable @ p.input([shape[::-1] for shape in shapes]).T
    return x.variable @ p.input(shapes)


@step(2)
def order(p):
    x = p.pick(1, exact=True)
    if p.chance(0.5):
        return p.choice([st.sort, st.sort, st.argsort])(x.variable, p.integer([p.axis(x)] * 3))
    k = p.integer(p.rng.choice([-2, -1, 1, 2, 3], 3))
    return p.choice([st.topk, st.topk, st.argtopk])(x.variable, k, p.axis(x))


@step(2)
def index_from_data(p):
    x, y = p.pick(1).variable, p.pick(1, exact=True).variable
    place = st.argmax(y) % st.maximum(x.shape[0], 1)
    return p.choice([lambda: x[place], lambda: x[: place + 1], lambda: x[place:]])()


@step()
def running(p):
    x = p.pick(1)
    return x.variable.cumsum(p.axis(x))


@step(2)
def masked(p):
    x = p.pick(1, exact=True, floats=True).variable
    part = x[p.choice([x > 0, (..., (x > 0).all(tuple(range(x.ndim - 1))))])]
    return p.choice([part, part, part.set(1.5), part.inc(part)])


@step()
def search(p):
    x, y = p.pick(exact=True).variable, p.pick(1, exact=True).variable
    return st.searchsorted(st.unique(y), x, p.choice(["left", "right"]))


@step()
def triangle(p):
    x, offset = p.pick(2, floats=True).variable, p.integer(p.rng.integers(-2, 3, 3))
    if x.ndim == 2 and p.chance(0.5):
        return st.fill_diagonal_offset(x, 1.5, offset)
    return p.choice([st.tril, st.triu, st.diagonal])(x, offset)


@step(3, rounds=True)
def loop(p):
    x = p.pick(1, floats=True)
    rows, shapes = x.variable[: p.choice([1, 4, 7])], [shape[1:] for shape in x.shapes]
    start, weight = p.input(shapes, "float64"), p.beside(shapes)
    limit = p.integer(p.rng.integers(0, 5, 3)) if p.chance(0.3) else None

    def turn(row, state, count):
        new = st.tanh(state * weight + row)
        outputs = [new, count + 1, (new * row).sum()]
        return outputs if limit is None else (outputs, symgrad.until(count >= limit))

    starts = [start, np.int64(0), None]
    (states, _, totals), _ = symgrad.scan(turn, rows, starts, go_backwards=p.chance(0.3))
    return p.choice([lambda: states, lambda: states[-1], lambda: totals])()


@step(3)
def branch(p):
    x, y = p.pick(1), p.pick(exact=True).variable
    items = _numeric(x.variable)
    condition = p.choice([y.sum() > 0, p.given([np.array(p.chance(0.5)) for _ in x.shapes])])
    other = p.choice([items * p.beside(x.shapes), items[1:] * 2, items.T, p.input(x.shapes)])
    return symgrad.ifelse(condition, *p.choice([(items, other), (other, items)]))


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
    return Twice()(p.pick(floats=True).variable)
