"""Grows a random graph. Each value is evaluated as it is made, so steps can fit their operands."""

import math
from dataclasses import dataclass

import numpy as np

import symgrad
import symgrad.tensor as st
from symgrad.core.evaluator import Evaluator

CALLS = 3
_EDGES = [0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65]
_DTYPES = ["float64"] * 8 + ["float32"] * 3 + ["int64", "int32", "int8", "uint8", "bool"]
_MOST_ITEMS, _LARGEST = 1_000_000, 1e6


class Unfit(Exception):
    """The step cannot be taken with the operands that it drew."""


@dataclass(eq=False)
class Value:
    """`samples` has an array for each call. In an `exact` value nothing has been rounded."""

    variable: object
    samples: list
    exact: bool

    @property
    def shapes(self):
        return [sample.shape for sample in self.samples]


class Program:
    def __init__(self, seed, steps):
        self.rng = np.random.default_rng(seed)
        self.declares = self.chance(0.3)
        self.inputs, self.values, self.log = {}, {}, []
        rank, is_large = self.choice([1, 2, 2, 2, 3, 3, 4]), self.chance(0.5)
        shapes = [self._shape(rank, is_large and call != 1) for call in range(CALLS)]
        self.input(shapes[:1] * CALLS if self.declares else shapes, self.choice(_DTYPES[:11]))
        wanted = self.rng.integers(2, 9)
        while len(self.log) < wanted:
            self._try(self.choice(steps))
        self.outputs = self._outputs()

    def chance(self, probability):
        return self.rng.random() < probability

    def choice(self, items):
        return items[self.rng.integers(len(items))]

    def dtype(self):
        return self.choice(_DTYPES)

    def _shape(self, rank, is_large):
        shape = [self.choice(_EDGES[is_large : None if rank < 3 else 13]) for _ in range(rank)]
        if is_large:
            items, axis = 10 ** self.rng.uniform(4, 5.7), self.rng.integers(rank)
            shape[axis] = max(int(items * shape[axis] / math.prod(shape)), 1)
            if rank > 1 and self.chance(0.4):
                factor = int(math.sqrt(shape[axis]))
                shape[axis], shape[axis - 1] = shape[axis] // factor, shape[axis - 1] * factor
        return tuple(shape)

    def given(self, samples):
        """An input with these values. Some programs declare the lengths that never change."""
        columns = zip(*(sample.shape for sample in samples), strict=True)
        shape = [n[0] if len(set(n)) == 1 and self.declares else None for n in columns]
        variable = st.tensor(f"x{len(self.inputs)}", dtype=samples[0].dtype, shape=shape)
        self.inputs[variable] = self.values[variable] = Value(variable, samples, exact=True)
        return variable

    def input(self, shapes, dtype=None):
        """Its items are eighths, so that sums and products of a few are exact in any order."""
        dtype = np.dtype(dtype or self.dtype())
        if max(map(math.prod, shapes)) > _MOST_ITEMS:
            raise Unfit
        low, high, unit = {"f": (-16, 17, 8), "i": (-3, 4, 1)}.get(dtype.kind, (0, 2, 1))
        return self.given([np.array(self.rng.integers(low, high, n) / unit, dtype) for n in shapes])

    def beside(self, shapes, dtype=None):
        """An old value or a new input that broadcasts to these shapes, perhaps only at run time."""
        old = [value.variable for value in self.values.values() if value.shapes == shapes]
        if old and not dtype and self.chance(0.5):
            return self.choice(old)
        first = self.rng.integers(len(shapes[0]) + 1) * self.chance(0.4)
        ones = self.rng.random((CALLS, len(shapes[0]))) < self.choice([0, 0, 0.4])
        ones = ones[[0] * CALLS] if self.declares else ones
        return self.input([tuple(row[first:]) for row in np.where(ones, 1, shapes)], dtype)

    def pick(self, rank=0, exact=False, floats=False):
        """A value with at least so many axes. A step that jumps must ask for an exact one."""
        found = [
            value
            for value in self.values.values()
            if value.variable.ndim >= rank
            and value.exact >= exact
            and (value.variable.dtype[0] == "f") >= floats
        ]
        if not found:
            raise Unfit
        return found[-1] if self.chance(0.6) else self.choice(found)

    def axis(self, value):
        return int(self.rng.integers(value.variable.ndim))

    def integer(self, numbers):
        """A symbolic integer with a number for each call, or a plain one."""
        if self.chance(0.5):
            return int(min(numbers, key=abs))
        return self.given([np.array(number, "int64") for number in numbers])

    def evaluated(self, variable):
        evaluator = Evaluator(list(self.values), [variable])
        known = self.values.values()
        try:
            samples = [
                evaluator([item.samples[call] for item in known])[0] for call in range(CALLS)
            ]
        except (ValueError, IndexError) as error:
            raise Unfit from error
        for sample in samples:
            if sample.size > _MOST_ITEMS or not np.all(np.abs(sample * 1.0) < _LARGEST):
                raise Unfit
        used = {item for node in evaluator.nodes for item in node.inputs} | {variable}
        exact = all(item.exact for item in known if item.variable in used)
        exact &= all(np.all((item * 64.0 % 1 == 0) & (item * 1.0 * item < 1e6)) for item in samples)
        return Value(variable, samples, exact)

    def _try(self, step):
        before = dict(self.inputs), dict(self.values)
        try:
            value = self.evaluated(step(self))
        except (Unfit, ValueError, IndexError):  # Declared lengths fail as the node is made.
            self.inputs, self.values = before
            return
        value.exact &= not step.rounds
        self.values.pop(value.variable, None)
        self.values[value.variable] = value
        self.log.append(f"{step.__name__}: {value.variable.dtype} {value.shapes}")

    def _outputs(self):
        values = list(self.values.values())
        chosen = [values[-1], *(self.choice(values) for _ in range(self.rng.integers(3)))]
        outputs = [value.variable for value in chosen]
        floats = [value for value in chosen if value.variable.dtype[0] == "f"]
        wrt = [variable for variable in self.inputs if variable.dtype[0] == "f"]
        if floats and self.chance(0.8):
            cost = sum(
                (item.variable * self.input(item.shapes, "float64")).sum() for item in floats
            )
            outputs += [cost, *symgrad.grad(cost, wrt, disconnected_inputs="ignore")]
        return outputs + [st.constant(np.arange(3.0))] * self.chance(0.1)

    def arguments(self, call):
        return [value.samples[call] for value in self.inputs.values()]

    def __str__(self):
        inputs = [f"{key}: {key.dtype} {value.shapes}" for key, value in self.inputs.items()]
        values = [symgrad.pp(key)[:300] for key in self.values if key not in self.inputs]
        return "\n".join([*inputs, *self.log, *values])
