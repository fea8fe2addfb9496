"""Sizes as Python functions of their symbols' values, as the host works them out at each call."""

from __future__ import annotations

import functools
from collections.abc import Callable

from symgrad.core import sizes
from symgrad.core.sizes import Atom, Operation, Size

_TEMPLATES = {
    "maximum": "max({0}, {1})",
    "minimum": "min({0}, {1})",
    "floor_divide": "{0} // {1} if {1} else 0",
    "remainder": "{0} % {1} if {1} else 0",
    "less": "int({0} < {1})",
    "equal": "int({0} == {1})",
}


def as_function(items: tuple[Size, ...]) -> Callable[[dict[Atom, int]], tuple[int, ...]]:
    atoms = sizes.all_atoms(items)
    names = {atom: f"v{index}" for index, atom in enumerate(atoms)}

    def text(size: Size) -> str:
        terms = sizes.terms_of(size).items()
        products = (" * ".join([str(n), *map(names.__getitem__, key)]) for key, n in terms)
        return f"({' + '.join(products)})"

    lines = ["def function(atoms, values):"]
    for index, atom in enumerate(atoms):
        value = f"values[atoms[{index}]]"
        if isinstance(atom, Operation):
            value = _TEMPLATES[atom.operands[0]].format(*map(text, atom.operands[1:]))
        lines.append(f"    {names[atom]} = {value}")
    lines.append(f"    return ({''.join(text(item) + ', ' for item in items)})")
    scope: dict[str, Callable[..., tuple[int, ...]]] = {}
    exec("\n".join(lines), scope)
    return functools.partial(scope["function"], atoms)
