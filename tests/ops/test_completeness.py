"""Every primitive has every part, so that no driver meets one that it cannot handle."""

import dataclasses
from collections import Counter

import numpy as np
import pytest

from symgrad.autodiff.rules import WithOwnDerivatives
from symgrad.dialect.source import SCALAR_FUNCTIONS
from symgrad.loops.scan import Scan
from symgrad.ops.choice import IfElse
from symgrad.ops.elementwise import BY_NAME, Elementwise
from symgrad.ops.linalg.matrices import Composite
from symgrad.ops.primitive import Primitive
from symgrad.storage.catalogue import is_ours, op_classes

KINDS = [Primitive]
for kind in KINDS:
    KINDS += filter(is_ours, kind.__subclasses__())
OPS = [
    kind
    for kind in KINDS
    if not issubclass(kind, Elementwise)
    and (vars(kind).get("stored_name") or not any(map(is_ours, kind.__subclasses__())))
]
# The drivers take the gradient of control flow, and lower it, by calling themselves.
CONTROL_FLOW = Scan | IfElse


def missing_parts(kind):
    def has(*methods):
        return any(getattr(kind, name) is not getattr(Primitive, name) for name in methods)

    is_control_flow, is_composite = issubclass(kind, CONTROL_FLOW), issubclass(kind, Composite)
    has_parts = is_composite and kind.parts is not Composite.parts
    parts = {
        "stored name": hasattr(kind, "stored_name"),
        "operands": hasattr(kind, "operands"),
        "reference": has_parts if is_composite else has("compute", "perform"),
        "gradient": has("grad", "L_op")
        or kind.differentiable_inputs == 0
        or issubclass(kind, WithOwnDerivatives | CONTROL_FLOW),
        "lowering": has("lower", "expand") or has_parts or is_control_flow or not kind.is_native,
        "axis labels": has("axis_labels"),
    }
    return [name for name, is_present in parts.items() if not is_present]


@pytest.mark.parametrize("kind", OPS, ids=lambda kind: kind.__name__)
def test_a_primitive_has_every_part(kind):
    assert missing_parts(kind) == []
    if kind.stored_name and dataclasses.is_dataclass(kind):
        assert op_classes()[kind.stored_name] is kind


@pytest.mark.parametrize("op", BY_NAME.values(), ids=str)
def test_an_elementwise_row_has_one_way_to_native_code(op):
    assert (op.kernel is None) != (op.formula is None)
    assert op.formula or SCALAR_FUNCTIONS[op.kernel.__name__] is op.kernel
    assert "NumPy's" not in op.__doc__ or hasattr(np, op.name)


def test_no_two_ops_share_a_stored_name():
    names = Counter([*(vars(kind).get("stored_name") for kind in KINDS), *BY_NAME, "user"])
    assert [name for name, count in names.items() if name and count > 1] == []


def test_a_bare_primitive_lacks_them_all():
    assert len(missing_parts(type("Bare", (Primitive,), {}))) == 6
