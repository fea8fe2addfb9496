"""Every public op has a row."""

import inspect
import operator

import symgrad.tensor as st
from symgrad.core.types import DTYPES
from symgrad.tensor import variables
from tests.support.op_table.rows import CASES

NOT_OPS = {*variables.__all__, *"TensorType TensorVariable as_tensor as_tensor_variable".split()}
NOT_OPS |= {"constant", "grad", "inf", "nan", "newaxis", "pi"}
NOT_OPS |= {"e", *DTYPES, "can_cast", "finfo", "iinfo", "isdtype", "result_type"}
NOT_OPS |= {"random.RandomStream"}  # Draws have no fixed values: test_random.py checks them.


def public_functions(module, prefix=""):
    for name in module.__all__:
        item = getattr(module, name)
        if inspect.ismodule(item):
            yield from public_functions(item, f"{prefix}{name}.")
        elif prefix + name not in NOT_OPS:
            yield prefix + name


def test_every_public_op_has_a_row():
    names = set(public_functions(st))
    # Going by the object lets one row stand for all of an op's names.
    covered = [operator.attrgetter(case.name)(st) for case in CASES if case.name in names]
    assert {name for name in names if operator.attrgetter(name)(st) not in covered} == set()
