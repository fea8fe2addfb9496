"""Grows a random graph. Each value is evaluated as it is made, so steps can fit their operands."""

import contextlib
import math
from dataclasses import dataclass

import numpy as np

import symgrad
import symgrad.tensor as st
from symgrad.core.evaluator import Evaluator
from symgrad.core.traversal import ancestors
from symgrad.ops.display import quietly
from tests.support.programs.choices import Choices

CALLS = 3
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (64, 32, 16, 8)]
_EDGES = [2, 3, 1, 1, 0, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65]
_DTYPES = ["float64"] * 11 + ["float32"] * 4 + ["int64", "int32", "int8", "uint8", "bool"]
_MOST_ITEMS, _LARGEST = 1_000_000, 1e6


class Unfit(Exception):
    """The step cannot be taken with the operands that it drew."""


@contextlib.contextmanager
def refusing():
    """Turns the errors for shapes and indices that do not fit into Unfit."""
    try:
        yield
    except (ValueError, IndexError, OverflowError, TypeError) as error:
        if isinstance(error, TypeError) and not str(error).startswith("images2neibs: patches"):
            raise
        raise Unfit from error


@dataclass(eq=False)
class Value:
    """`samples` has an array for each call. In an `exact` value nothing has been rounded."""

    variable: object
    samples: list
    exact: bool

    @property
    def shapes(self):
        return [sample.shape for sample in self.samples]

    @property
    def size(self):
        return max(sample.size for sample in self.samples)


class Program(Choices):
    """`results` are some of its values. `outputs` also has the `cost` and its `slopes`, if any."""

    def __init__(self, source, steps):
        super().__init__(source)
        self.turn_to(0)
        self.seed = self.below(256)
        self.declares = self.chance(0.3)
        self.inputs, self.values, self.log, self.results = {}, {}, [], []
        rank, is_large = self.choice([1, 2, 2, 2, 2, 1, 3, 3, 3, 4, 4, 0]), self.chance(0.4)
        self.input(self.shapes(rank, is_large and rank > 0), self.choice(_DTYPES[:15]))
        for block in range(2, len(self.made)):
            self.turn_to(block)
            self._try(self.choice(steps))
        self.turn_to(1)
        self._finish()

    @property
    def contents(self):
        """A generator for the items of the next input, which Hypothesis does not shrink."""
        return np.random.default_rng([self.seed, len(self.inputs)])

    def dtype(self):
        return self.choice(_DTYPES)

    def each(self, items):
        """A choice for each call."""
        if self.declares:
            return [self.choice(items)] * CALLS
        return [self.choice(items) for _ in range(CALLS)]

    def shapes(self, rank, is_large=False):
        """The second call is always small."""
        if self.declares:
            return [self._shape(rank, is_large)] * CALLS
        return [self._shape(rank, is_large and call != 1) for call in range(CALLS)]

    def _shape(self, rank, is_large):
        edges = [n for n in _EDGES[: None if rank < 3 else 13] if n or not is_large]
        shape = [self.choice(edges) for _ in range(rank)]
        if is_large:  # Tiles and chunks end at powers of two, and at their multiples.
            items, axis = self.choice([2, 2, 3, 5]) << (9 + self.below(8)), self.below(rank)
            shape[axis] = max(items * shape[axis] // math.prod(shape), 2) + self.choice([0, 1, -1])
            if rank > 1 and self.chance(0.4):
                factor = math.isqrt(shape[axis])
                shape[axis], shape[axis - 1] = shape[axis] // factor, shape[axis - 1] * factor
        return tuple(shape)

    def given(self, samples, is_operand=True):
        """An input with these values. Some programs declare the lengths that never change."""
        columns = zip(*(sample.shape for sample in samples), strict=True)
        shape = [n[0] if len(set(n)) == 1 and self.declares else None for n in columns]
        variable = st.tensor(f"x{len(self.inputs)}", dtype=samples[0].dtype, shape=shape)
        self.inputs[variable] = Value(variable, samples, exact=True)
        if is_operand:
            self.values[variable] = self.inputs[variable]
        return variable

    def input(self, shapes, dtype=None):
        """Its items are eighths, so that sums and products of a few are exact in any order."""
        dtype, contents = np.dtype(dtype or self.dtype()), self.contents
        if max(map(math.prod, shapes)) > _MOST_ITEMS:
            raise Unfit
        low, high, unit = {"f": (-16, 17, 8), "i": (-3, 4, 1)}.get(dtype.kind, (0, 2, 1))
        return self.given([np.array(contents.integers(low, high, n) / unit, dtype) for n in shapes])

    def indices(self, limits, shapes, dtype=None):
        """An input of places along axes of these lengths, counted from either end."""
        dtype, contents = dtype or self.choice(["int64", "int32"]), self.contents
        pairs = zip((max(limit, 1) for limit in limits), shapes, strict=True)
        return self.given([contents.integers(-n, n, shape, dtype) for n, shape in pairs])

    def beside(self, shapes, dtype=None):
        """An old value or a new input that broadcasts to these shapes, perhaps only at run time."""
        old = [value.variable for value in self.values.values() if value.shapes == shapes]
        if old and not dtype and self.chance(0.5):
            return self.choice(old)
        rank = len(shapes[0])
        first = self.below(rank + 1) if self.chance(0.4) else 0
        if self.chance(0.35):
            ones = np.array([self.each([False, False, True]) for _ in range(rank)]).T
            shapes = np.where(ones.reshape(CALLS, rank), 1, shapes).tolist()
        return self.input([tuple(shape[first:]) for shape in shapes], dtype)

    def pick(self, rank=0, exact=False, floats=False, most=_MOST_ITEMS):
        """A value with at least so many axes. A step that jumps must ask for an exact one."""
        found = [
            value
            for value in self.values.values()
            if value.variable.ndim >= rank
            and value.exact >= exact
            and (value.variable.dtype[0] == "f") >= floats
            and value.size <= most
        ]
        if not found or (rank > 2 and self.chance(0.2)):
            return self.values[self.input(self.shapes(rank), self.choice(_DTYPES[:15]))]
        return self.choice(found) if self.chance(0.3) else found[-1]

    def axis(self, value):
        return self.below(value.variable.ndim)

    def integer(self, options):
        """One of these numbers, or a symbolic integer that is one of them at each call."""
        if self.chance(0.5):
            numbers = [np.array(self.choice(options), "int64") for _ in range(CALLS)]
            return self.given(numbers, is_operand=False)
        return self.choice(options)

    def evaluated(self, variable):
        known = self.inputs | self.values
        evaluator = Evaluator(list(known), [variable])
        samples = [
            evaluator([item.samples[call] for item in known.values()])[0] for call in range(CALLS)
        ]
        for sample in samples:
            is_wild = sample.dtype.kind == "f" and not np.all(np.abs(sample) < _LARGEST)
            if is_wild or sample.size > _MOST_ITEMS or sample.ndim > 5:
                raise Unfit
        used = {item for node in evaluator.nodes for item in node.inputs} | {variable}
        exact = all(item.exact for item in known.values() if item.variable in used)
        exact &= all(np.all((item * 64.0 % 1 == 0) & (item * 1.0 * item < 1e6)) for item in samples)
        return Value(variable, samples, exact)

    def _try(self, step):
        before = dict(self.inputs), dict(self.values)
        try:
            with refusing(), quietly():
                value = self.evaluated(step(self))
        except Unfit:
            self.inputs, self.values = before
            return
        value.exact &= not step.rounds
        self.values.pop(value.variable, None)
        self.values[value.variable] = value
        self.log.append(f"{step.__name__}: {value.variable.dtype} {value.shapes}")

    def _finish(self):
        values = list(self.values.values())
        chosen = [values[-1], *(self.choice(values[::-1]) for _ in range(self.below(3)))]
        self.results = [value.variable for value in chosen]
        self.wrt = [variable for variable in self.inputs if variable.dtype[0] == "f"]
        self.cost, self.slopes = None, []
        floats = [value for value in chosen if value.variable.dtype[0] == "f"]
        if floats and self.chance(0.8):
            cost = sum(
                (item.variable * self.input(item.shapes, "float64")).sum() for item in floats
            )
            self.slopes = symgrad.grad(cost, self.wrt, disconnected_inputs="ignore")
            self.cost = cost
        self.outputs = [*self.results, *[self.cost] * bool(self.slopes), *self.slopes]
        self.outputs += [st.constant(np.arange(3.0))] * self.chance(0.1)

    @property
    def is_single(self):
        """Whether anything is rounded to float32, as the functions of small integers are too."""
        return any(item.dtype == "float32" for item in ancestors(self.outputs))

    def arguments(self, call):
        return [value.samples[call] for value in self.inputs.values()]

    def __str__(self):
        inputs = [
            f"{key}: {key.dtype} {value.shapes if key.ndim else [x.item() for x in value.samples]}"
            for key, value in self.inputs.items()
        ]
        return "\n".join([*inputs, *self.log, *(symgrad.pp(item)[:2000] for item in self.results)])
