"""Steps that move, index, reduce and multiply arrays."""

import numpy as np

import symgrad.tensor as st
from tests.support.programs.steps.common import numeric, some_axes, step


@step(2)
def transpose(p):
    x = p.pick(2).variable
    return x.transpose(p.shuffled(x.ndim))


@step(2)
def reshape(p):
    x = p.pick(1).variable
    lengths = [x.shape[axis] for axis in p.shuffled(x.ndim)]
    return x.reshape(p.choice([[-1], lengths, [lengths[0], -1], [-1, 1, lengths[0]]]))


@step(3)
def broadcast(p):
    x = p.pick()
    if p.chance(0.3):
        return st.expand_dims(x.variable, p.below(x.variable.ndim + 1))
    axis, lengths = p.below(x.variable.ndim + 1), list(x.variable.shape)
    lengths.insert(axis, p.integer([3, 1, 0, 40]))
    return st.broadcast_to(st.expand_dims(x.variable, axis), lengths)


def _entry(p):
    if p.chance(0.15):
        return p.integer([0, -1, 1, -2])
    if not p.chance(0.45):
        return p.choice([np.s_[:], np.s_[1:], np.s_[:-1], np.s_[::-1], np.s_[1:-1], np.s_[::2]])
    ends, strides = [1, 0, -1, 2, -2, 3, -3, 4, -4], [2, 1, -1, -2, 3, -3]
    return slice(*(p.integer(item) if p.chance(0.5) else None for item in (ends, ends, strides)))


def _basic_key(p, x):
    return tuple(_entry(p) for _ in range(p.axis(x) + 1))


def _array_key(p, x):
    axis = p.axis(x)
    count = p.choice([1, 1, x.variable.ndim - axis])
    tail = p.choice([(), (), (2,)])
    shapes = [(p.choice([shape[axis], 5]) * (shape[axis] > 0), *tail) for shape in x.shapes]
    indices = [
        p.indices([shape[place] for shape in x.shapes], shapes)
        for place in range(axis, axis + count)
    ]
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
    before, items = [slice(None)] * p.axis(x), numeric(x.variable)
    return items[(*before, slice(1, None))] - items[(*before, slice(None, -1))]


@step(2)
def concatenate(p):
    x = p.pick(1)
    axis = p.axis(x)
    other = p.input([(*n[:axis], p.choice([0, 1, 3, 17]), *n[axis + 1 :]) for n in x.shapes])
    parts = [x.variable, other, p.choice([x.variable, other]), other * 2]
    return st.concatenate([parts[at] for at in p.shuffled(2 + p.below(3))], axis)


@step(4)
def total(p):
    x = p.pick(1)
    return x.variable.sum(some_axes(p, x), keepdims=p.chance(0.5))


@step(2, rounds=True)
def normalise(p):
    x = p.pick(1, floats=True)
    axes, items = some_axes(p, x), x.variable
    return (items - items.mean(axes, keepdims=True)) / st.sqrt(items.var(axes, keepdims=True) + 1)


@step(2)
def extreme(p):
    x = p.pick(1, exact=True)
    if p.chance(0.3):
        return p.choice([st.argmax, st.argmin])(x.variable, p.axis(x))
    return p.choice([st.max, st.min, st.max, st.any, st.all])(
        x.variable, some_axes(p, x), keepdims=p.chance(0.5)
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
    columns = p.choice([[()] * 3, [(n,) for n in p.each([2, 1, 0, 9, 33])], [(6,)] * 3])
    shapes = [(shape[-1], *tail) for shape, tail in zip(x.shapes, columns, strict=True)]
    if p.chance(0.3):
        return x.variable @ p.input([shape[::-1] for shape in shapes]).T
    return x.variable @ p.input(shapes)


@step(2)
def order(p):
    x = p.pick(1, exact=True)
    if p.chance(0.5):
        return p.choice([st.sort, st.sort, st.argsort])(x.variable, p.integer([p.axis(x)]))
    k = p.integer([1, 2, 3, -1, -2])
    return p.choice([st.topk, st.topk, st.argtopk])(x.variable, k, p.axis(x))


@step(2)
def index_from_data(p):
    x, y = p.pick(1).variable, p.pick(1, exact=True).variable
    place = st.argmax(y) % st.maximum(x.shape[0], 1)
    return p.choice([lambda: x[place], lambda: x[: place + 1], lambda: x[place:]])()


@step()
def running(p):
    x = p.pick(1)
    return x.variable.cumsum(p.choice([p.axis(x), None]))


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
    x, offset = p.pick(2, floats=True).variable, p.integer([0, 1, -1, 2, -2])
    if x.ndim == 2 and p.chance(0.5):
        return st.fill_diagonal_offset(x, 1.5, offset)
    return p.choice([st.tril, st.triu, st.diagonal])(x, offset)


@step(2)
def pad(p):
    x = p.pick(1, exact=True, floats=True, most=50_000)
    widths = [(0, 0)] * x.variable.ndim
    for _ in range(1 + p.below(2)):
        widths[p.axis(x)] = p.integer([1, 0, 2, 9]), p.integer([0, 1, 3])
    modes = "constant constant edge reflect symmetric wrap maximum minimum".split()
    return st.pad(x.variable, widths, p.choice(modes))


@step(3)
def rearrange(p):
    x = p.pick(1, most=300_000)
    items, axis = x.variable, p.axis(x)
    options = [
        lambda: st.flip(items, axis),
        lambda: st.roll(items, p.integer([1, -2, 0, 40]), axis),
        lambda: st.repeat(items, p.integer([2, 1, 0, 3]), axis),
        lambda: st.repeat(items, st.arange(items.shape[axis]) % 3, axis),
        lambda: st.tile(items, p.integer([2, 1, 0, 3])),
        lambda: st.stack([items, numeric(items) * 2], axis),
        lambda: st.split(items, [1, items.shape[axis] - 1], 2, axis)[p.below(2)],
        lambda: st.specify_shape(items, list((items + p.input(x.shapes)).shape)),
        lambda: st.broadcast_arrays(p.beside(x.shapes), items)[0],
        lambda: st.take_along_axis(items, p.indices([n[axis] for n in x.shapes], x.shapes), axis),
    ]
    return p.choice(options)()


@step()
def create(p):
    x = p.pick(1, floats=True, most=5000).variable
    count, offset = x.shape[-1], p.integer([0, 1, -2])
    options = [
        lambda: x @ st.eye(count, 3, offset),
        lambda: x @ st.tri(count, 3, offset),
        lambda: x * st.arange(offset, offset + 2 * count, 2),
        lambda: x + st.ones_like(x) * count,
        lambda: st.alloc(x.sum(), 2, count),
    ]
    return p.choice(options)()


@step(2)
def einsum(p):
    x = p.pick(1, floats=True, most=100_000)
    own = "abcde"[: x.variable.ndim]
    operands, subscripts = [x.variable], [own]
    for extra in "yz"[: 1 + p.below(2)]:
        axes = [axis for axis in p.shuffled(len(own)) if p.chance(0.5)]
        pairs = zip(x.shapes, p.each([2, 1, 0, 5]), strict=True)
        operands.append(p.input([(*(shape[axis] for axis in axes), n) for shape, n in pairs]))
        subscripts.append("".join(own[axis] for axis in axes) + extra)
    letters = sorted(set("".join(subscripts)))
    kept = "".join(letters[at] for at in p.shuffled(len(letters)) if p.chance(0.5))
    return st.einsum(f"{','.join(subscripts)}->{kept}", *operands)


@step(2, rounds=True)
def products_of_items(p):
    x = p.pick(1, floats=True, most=5000)
    # Factors near 1, and some exact zeros.
    items = (1 + st.tanh(x.variable) / 64) * p.choice([1, 1, p.beside(x.shapes, "bool")])
    return p.choice([st.prod, st.cumprod])(items, p.axis(x))


@step(rounds=True)
def count(p):
    x = p.pick(1, exact=True, most=20_000).variable
    labels = x.astype("int64").flatten() % 7
    options = [
        lambda: st.bincount(labels, x.flatten(), p.integer([0, 9])),
        lambda: st.to_one_hot(labels, 7),
        lambda: st.unique(labels.reshape((-1, 1)) % np.array([2, 3]), axis=0),
        lambda: st.nonzero(x)[p.below(x.ndim)],
        lambda: st.median(x * 1.0, p.below(x.ndim)),
        lambda: st.interp(x, np.array([-1.0, 0, 2]), p.input([(3,)] * 3, "float64")),
    ]
    return p.choice(options)()
