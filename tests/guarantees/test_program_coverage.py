"""Some step reaches every primitive, every elementwise function and every sampler."""

import contextlib
import inspect
import itertools
import random

import symgrad
from symgrad.autodiff.stable import Boundary
from symgrad.core.variable import toposort
from symgrad.dialect import samplers
from symgrad.gradient import NullTypeGradError
from symgrad.ops.elementwise import BY_NAME, Elementwise
from symgrad.ops.primitive import Primitive
from symgrad.pipeline import prepared
from symgrad.transforms.stored_rules import StoredRules
from tests.support.programs.program import Program
from tests.support.programs.steps import STEPS


def _primitives(kind=Primitive):
    """The classes that no other one extends."""
    children = [item for item in kind.__subclasses__() if item.__module__.startswith("symgrad.")]
    return set().union(*map(_primitives, children)) if children else {kind}


class OneStep(Program):
    """Small, and ready for any step. Its choices come from decks, so all soon come up."""

    def __init__(self, step, seed, decks):
        self.seed, self.declares, self._decks = seed, False, decks
        self.inputs, self.values, self.log = {}, {}, []
        self.input(self.shapes(2), "float64")
        self._try(step)

    def below(self, count):
        if not self._decks.get(count):
            self._decks[count] = random.Random(self.seed).sample(range(count), count)
        return self._decks[count].pop()

    def _shape(self, rank, is_large):
        return (3,) * rank


def _ops(outputs):
    ops = [node.op for node in toposort(outputs)]
    names = {op for op in ops if isinstance(op, Elementwise)}
    return frozenset({*map(type, ops), *names, *(getattr(op, "sampler", None) for op in ops)})


def _derived(program, result):
    """The ops that only derivatives and rewrites make count too."""
    outputs, wrt = [result], [x for x in program.inputs if x.dtype[0] == "f"]
    with contextlib.suppress(NullTypeGradError):
        for _ in range(2):
            cost = sum((item * 1.0 * item).sum() for item in outputs)
            outputs = outputs + symgrad.grad(cost, wrt[:1], disconnected_inputs="ignore")
    return _ops([*outputs, *prepared(outputs)[0]])


def test_every_primitive_has_a_step():
    missing = _primitives() - {Boundary, StoredRules}  # One stays in `grad`, and one in files.
    missing = {kind for kind in missing if not kind.__module__.startswith("symgrad.printing")}
    missing |= set(BY_NAME.values()) - {BY_NAME["masked_divide"]}  # Only saved files hold it.
    missing |= {
        name
        for name, item in inspect.getmembers(samplers, inspect.isfunction)
        if name[0] != "_" and "source" in inspect.signature(item).parameters
    }
    decks, seen = {step: {} for step in STEPS}, set()
    for seed, step in itertools.product(range(150), decks):
        program = OneStep(step, seed, decks[step])
        result = list(program.values)[-1]
        if not (ops := {(step, op) for op in _ops([result])}) <= seen:
            seen |= ops
            missing -= _derived(program, result)
        if not missing:
            break
    assert missing == set()
