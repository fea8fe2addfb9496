"""A rough count of work, in simple operations on one item."""

from __future__ import annotations

import functools

from symgrad.core import sizes
from symgrad.core.sizes import Atom, Operation, Shape
from symgrad.ir.emitter import Thresholds
from symgrad.ir.expressions import AXIS_SYMBOLS, Call, Load

THRESHOLDS = Thresholds(unrolled_items=9, narrow_row=4, tiny_product=256, chosen_parts=3)
_TYPICAL_LENGTH = 100
_SIMPLE = frozenset(
    """add subtract multiply negative absolute square where cast maximum minimum floor ceil trunc
    rint equal not_equal less less_equal greater greater_equal isnan isinf isfinite invert sign
    bitwise_and bitwise_or bitwise_xor left_shift right_shift masked_multiply""".split()
)
_DIVISIONS = frozenset("divide masked_divide reciprocal sqrt".split())


@functools.lru_cache(maxsize=256)
def typical_size(shape: Shape) -> int:
    size = sizes.product(shape)
    return sizes.substitute(size, dict.fromkeys(sizes.symbols_in(size), _TYPICAL_LENGTH))


def is_gather(load: Load) -> bool:
    atoms = sizes.all_atoms(load.indices) if any(x.reads_data for x in load.inner) else ()
    return any(isinstance(atom, Load) and varies(atom) for atom in atoms)


def varies(atom: Atom) -> bool:
    return not AXIS_SYMBOLS.isdisjoint(atom.symbols)


def cost_of_call(name: str) -> int:
    return 1 if name in _SIMPLE or name.startswith("to_") else 8 if name in _DIVISIONS else 40


def _weight(atom: Atom) -> int:
    if isinstance(atom, Call):
        return cost_of_call(atom.name)
    if isinstance(atom, Load):
        return 8 if is_gather(atom) else 1
    is_division = isinstance(atom, Operation) and atom.operands[0] in ("floor_divide", "remainder")
    return 8 if is_division else 0


def cost(item: object, everything: bool = False) -> int:
    """Of one iteration of the loops. What no index changes is counted only with `everything`."""
    return sum(_weight(atom) for atom in sizes.all_atoms(item) if everything or varies(atom))
