"""A derivative makes the shape checks of what it was taken of.

The gradient of `x @ y` for x is y, which does not compare the two lengths. So each condition that
the cost states and a derivative does not is written out as arithmetic on lengths, and put in front
of the derivative as a `Precaution`. Nothing of the cost is computed for that.
"""

from __future__ import annotations

import functools
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Sequence
from typing import NamedTuple

from symgrad.core import sizes
from symgrad.core.conversion import as_tensor_variable
from symgrad.core.laziness import Path, paths_to
from symgrad.core.shapes import CANNOT_BROADCAST, Failure, Shapes, escaped
from symgrad.core.sizes import Atom, Operation, Polynomial, Size, Symbol
from symgrad.core.source_line import inheriting
from symgrad.core.variable import Apply, Variable, toposort
from symgrad.ops.arithmetic import floor_divide, maximum, minimum, remainder
from symgrad.ops.checks import Precaution
from symgrad.ops.choice import IfElse
from symgrad.ops.elementwise import cast
from symgrad.ops.views import length
from symgrad.rewrites.facts import Facts, members_of

_OPERATIONS: dict[str, Callable[..., Variable]] = {
    "maximum": maximum,
    "minimum": minimum,
    "floor_divide": floor_divide,
    "remainder": remainder,
    # A comparison would be a bool that a kernel computes. These are worked out with the lengths.
    "less": lambda left, right: minimum(maximum(right - left, 0), 1),
    "equal": lambda left, right: 1 - minimum(abs(left - right), 1),
}
_DEEPEST_SIZE = 16


class _Check(NamedTuple):
    """Checks with one `key` are alike. That of a broadcast is the set of the lengths that meet."""

    key: Hashable
    condition: Size
    failure: Failure


class _Recorder(Facts):
    """Notes what each node's shape rule requires, and where each symbol can be read."""

    def __init__(self, around: _Recorder | None = None, runs: Size = 1) -> None:
        super().__init__()
        self.checks: dict[Apply, list[_Check]] = defaultdict(list)
        self.origins: dict[Atom, tuple[Variable, int | None]] = {}
        self._around, self._runs = around, runs

    def of(self, variable: Variable) -> sizes.Shape:
        shape = super().of(variable)
        for axis, size in enumerate(shape):
            if isinstance(size, Polynomial) and isinstance(size.atom, Symbol):
                self.origins.setdefault(size.atom, (variable, axis))
        return shape

    def read(self, variable: Variable) -> Size:
        symbol = sizes.symbol("k", signed=True)
        self.origins[symbol.atom] = variable, None
        return symbol

    def body(self, count: Size) -> Shapes:
        return _Recorder(self, sizes.less(0, count))

    def _note(self, key: Hashable, condition: Size, failure: Failure) -> None:
        if self._around:
            self._around._note(key, sizes.at_most(self._runs, condition), failure)
        elif condition != 1:
            self.checks[self._node].append(_Check(key, condition, failure))

    def require(
        self, condition: Size, template: str, *details: object, error: type[Exception] = ValueError
    ) -> None:
        if template and condition != 1:
            self._note(condition, condition, self.failure(error, template, *details))

    def same(self, left: Size, right: Size, template: str, *details: object) -> Size:
        if left != right:
            failure = self.failure(ValueError, template, *(details or (left, right)))
            self._note(("same", frozenset([left, right])), sizes.equal(left, right), failure)
        return right if isinstance(right, int) else left

    def meet(self, left: Size, right: Size) -> Size:
        if (key := members_of(left) | members_of(right)) not in map(members_of, (left, right)):
            options = sizes.equal(left, right), sizes.equal(left, 1), sizes.equal(right, 1)
            failure = self.failure(ValueError, CANNOT_BROADCAST, left, right)
            self._note(key, functools.reduce(sizes.maximum, options), failure)
        return super().meet(left, right)

    def stretch(self, length: Size, target: Size, template: str, *details: object) -> None:
        if not members_of(length) <= members_of(target):
            Shapes.stretch(self, length, target, template, *details)


class _Writer:
    """Writes sizes as graphs, from the lengths of inputs and of what is `computed` anyway."""

    def __init__(self, recorder: _Recorder, computed: Container[Apply]) -> None:
        self.origins, self.computed = recorder.origins, computed
        self._atom = functools.cache(self._written_atom)

    def can_write(self, size: Size) -> bool:
        atoms = sizes.all_atoms(size)
        return all(atom.depth <= _DEEPEST_SIZE and self._can_write(atom) for atom in atoms)

    def _can_write(self, atom: Atom) -> bool:
        if isinstance(atom, Operation):
            return True
        if not isinstance(atom, Symbol):
            return all(map(self.can_write, members_of(sizes.from_atom(atom))))
        if (x := self.origins.get(atom, (None,))[0]) is None:
            return False
        # Reading a shared variable would make its default update.
        return x.owner in self.computed if x.owner else getattr(x, "default_update", None) is None

    def written(self, size: Size) -> Variable | int:
        terms = []
        for atoms, number in sizes.ordered_terms(size):
            factors: list[Variable | int] = [
                *([number] if number != 1 or not atoms else []),
                *map(self._atom, atoms),
            ]
            terms.append(functools.reduce(operator.mul, factors))
        return functools.reduce(operator.add, terms)

    def _written_atom(self, atom: Atom) -> Variable:
        if isinstance(atom, Operation):
            return _OPERATIONS[atom.operands[0]](*map(self.written, atom.operands[1:]))
        if isinstance(atom, Symbol):
            x, axis = self.origins[atom]
            return cast(x, "int64") if axis is None else length(x, axis)
        # Not a BroadcastLength, whose own check may belong to a branch that is not taken.
        members = [*map(self.written, sorted(members_of(sizes.from_atom(atom)), key=_age))]
        return functools.reduce(maximum, members) * minimum(functools.reduce(minimum, members), 1)

    def after(self, token: Variable, check: _Check) -> Variable:
        """The integer `token`, once the check has passed."""
        failure, details = check.failure, []

        def shown(item: object) -> str:
            if isinstance(item, tuple):
                return f"({', '.join(map(shown, item))}{',' if len(item) == 1 else ''})"
            if isinstance(item, Polynomial) and self.can_write(item):
                details.append(self.written(item))
                return "{}"
            return "?" if isinstance(item, Polynomial) else escaped(str(item))

        template = failure.template.replace("{{", "{{{{").replace("}}", "}}}}")
        template = template.format(*map(shown, failure.details))
        arrays = [(x, shape) for x, shape in failure.operands if shape][:8]
        if operands := [f"{escaped(str(x))} with shape {shown(shape)}" for x, shape in arrays]:
            template += f"\n  operands: {', '.join(operands)}"
        precaution = Precaution(re.sub(r"\W", "_", str(failure.op)), template, failure.error)
        with inheriting(failure.source):
            return precaution(token, 1, self.written(check.condition), *details)


def _age(size: Size) -> list[int]:
    """An order that is the same in every process."""
    return [size] if isinstance(size, int) else [-atom.serial for atom in sizes.atoms_in(size)]


def _readers(results: Sequence[Variable]) -> dict[Apply, int]:
    """For each node in order, a bit for each of the results that depends on it."""
    readers = dict.fromkeys(toposort(results), 0)
    for index, result in enumerate(results):
        if result.owner:
            readers[result.owner] |= 1 << index
    for node in reversed(readers):
        for x in node.inputs:
            if x.owner:
                readers[x.owner] |= readers[node]
    return readers


def _unmade(
    originals: Sequence[Variable], results: Sequence[Variable]
) -> tuple[_Writer, dict[Path, list[_Check]], int]:
    """The checks of the originals that some results do not make, and a bit for each of those."""
    recorder, readers, everyone = _Recorder(), _readers(results), (1 << len(results)) - 1
    nodes, paths = toposort(originals), paths_to(list(readers), results)
    writer = _Writer(recorder, {node for node in readers if () in paths[node]})
    for x in originals:
        recorder.shape(x)
    doubtful = [node for node in nodes if node in recorder.checks and readers.get(node) != everyone]
    if not doubtful:
        return writer, {}, 0
    for result in results:
        recorder.shape(result)
    makers: dict[tuple[Hashable, Path], int] = defaultdict(int)
    broadcasts: dict[Size, set[frozenset[Size]]] = defaultdict(set)
    for node, bits in readers.items():
        for key, _, _ in recorder.checks.get(node, ()):
            makers.update({(key, path): makers[key, path] | bits for path in paths[node]})
            if isinstance(key, frozenset):
                for member in key:
                    broadcasts[member].add(key)
    unmade: dict[Path, list[_Check]] = defaultdict(list)
    lacking, paths = 0, paths_to(nodes, originals)
    for node in doubtful:
        for check, path in ((c, p) for c in recorder.checks[node] for p in paths[node]):
            keys = [key := check.key]
            if isinstance(key, frozenset):
                keys = [other for other in broadcasts[next(iter(key))] if other >= key]
            made = (makers[other, path[:end]] for other in keys for end in range(len(path) + 1))
            missing = everyone & ~functools.reduce(operator.or_, made, makers[key, path])
            if missing and writer.can_write(check.condition):
                unmade[path].append(check)
                lacking, makers[key, path] = lacking | missing, everyone
    return writer, unmade, lacking


def with_checks_of(originals: Sequence[Variable], results: Sequence[Variable]) -> list[Variable]:
    """The results, each behind the shape checks of the originals that it would not make."""
    writer, unmade, lacking = _unmade(originals, results)
    token = as_tensor_variable(0)
    for path, checks in unmade.items():
        with inheriting(checks[0].failure.source):
            passed = functools.reduce(writer.after, checks, as_tensor_variable(0))
            for condition, side in reversed(path):
                passed = IfElse()(condition, *((passed, 0) if side else (0, passed)))
            token = _behind(token, passed)
    return [_behind(x, token) if lacking >> index & 1 else x for index, x in enumerate(results)]


def _behind(x: Variable, token: Variable) -> Variable:
    with inheriting(token.source._replace(in_gradient=True)):
        return Precaution("shapes_checked", "")(x, 0, 0, token)
