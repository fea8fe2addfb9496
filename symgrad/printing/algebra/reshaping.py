"""Reshapes that merge axes or split them again, as those of `einsum` and `tensordot` do."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from symgrad.core import sizes
from symgrad.core.sizes import Shape, Size
from symgrad.printing.algebra.monomials import (
    Factor,
    Polynomial,
    free_lengths,
    index_lengths,
    total,
)
from symgrad.printing.algebra.polynomials import key_of, renumbered
from symgrad.printing.algebra.translation import Translator
from symgrad.printing.forms import Call, Form

_SPARE = 100  # Indices from here on are free, and belong to no array yet.


class _Merged(NamedTuple):
    """An atom is `inner`, with each run of axes that have these lengths made one."""

    inner: Polynomial
    runs: list[Shape]


def _merged(at: Translator, inner: Polynomial, runs: list[Shape]) -> Polynomial:
    """Its indices are the numbers of the runs."""
    used, starts = free_lengths(inner), [*itertools.accumulate(map(len, runs), initial=0)]
    spans = {at: range(*ends) for at, ends in enumerate(itertools.pairwise(starts))}
    spans = {place: span for place, span in spans.items() if not used.keys().isdisjoint(span)}
    if all(len(span) == 1 for span in spans.values()):
        return at.algebra.renamed(inner, {span[0]: place for place, span in spans.items()})
    own = renumbered(inner, [index for span in spans.values() for index in span])
    runs = [runs[place] for place in spans]
    shape = tuple(map(sizes.product, runs))

    def form() -> Form:
        part = at.written(own, tuple(itertools.chain(*runs)))
        if len(runs) == 1:
            return Call("flatten", [part])
        first = -1 if all(len(run) == 1 for run in runs[1:]) else at.algebra.size_form(shape[0])
        return Call("reshape", [part, (first, *map(at.algebra.size_form, shape[1:]))])

    atom = at.algebra.atom((key_of(own), *runs), form, shape)
    at.notes[atom] = _Merged(own, runs)
    return {(Factor(atom, (*spans,)),): 1}


def _split(
    at: Translator, value: Polynomial, index: int, finer: dict[int, Size]
) -> Polynomial | None:
    """With those indices in place of one, if all that has it was merged from such axes."""
    terms = []
    for monomial, number in value.items():
        lengths = index_lengths(monomial)
        names = {old: 2 * _SPARE + ~old for old in lengths if old < 0}
        factors = [factor.renamed(names) for factor in monomial]
        term = at.algebra.term(number, [x for x in factors if index not in x.indices])
        for atom, indices, power in (x for x in factors if index in x.indices):
            merged, place = at.notes.get(atom), indices.index(index)
            if not merged or merged.runs[place] != (*finer.values(),) or indices.count(index) > 1:
                return None
            runs = [
                *merged.runs[:place],
                *((n,) for n in finer.values()),
                *merged.runs[place + 1 :],
            ]
            own = dict(enumerate([*indices[:place], *finer, *indices[place + 1 :]]))
            inner = at.algebra.renamed(at.algebra.grouped(_merged(at, merged.inner, runs)), own)
            term = at.algebra.expanded_product(term, at.algebra.power(inner, power))
        terms.append(at.algebra.summed(term, {new: lengths[old] for old, new in names.items()}))
    return total(*terms)


def unmerged(
    at: Translator, value: Polynomial, lengths: dict[int, Size]
) -> tuple[Polynomial, dict[int, Size]]:
    """A sum over a merged axis, as one over the axes that it was made of."""
    result: dict[int, Size] = {}
    for index, length in lengths.items():
        users = (x for own in value for x in own if index in x.indices and x.atom in at.notes)
        run = next((at.notes[x.atom].runs[x.indices.index(index)] for x in users), ())
        finer = dict(enumerate(run, _SPARE + len(result)))
        if len(run) > 1 and (split := _split(at, value, index, finer)) is not None:
            value, result = split, result | finer
        else:
            result[index] = length
    return value, result


def _matching_runs(before: Shape, after: Shape) -> list[tuple[list[int], list[int]]] | None:
    """Pairs of runs of long axes that hold equally many items. One of two is a single axis."""
    old, new = ([axis for axis, n in enumerate(shape) if n != 1] for shape in (before, after))
    pairs = []
    while old and new:
        options = [(count, 1) for count in range(1, len(old) + 1)]
        for left, right in options + [(1, count) for count in range(2, len(new) + 1)]:
            if _count(before, old[:left]) == _count(after, new[:right]):
                pairs.append((old[:left], new[:right]))
                old, new = old[left:], new[right:]
                break
        else:
            return None
    return None if old or new else pairs


def _count(shape: Shape, axes: Sequence[int]) -> Size:
    return sizes.product(shape[axis] for axis in axes)


def reshaped(at: Translator, value: Polynomial, before: Shape, after: Shape) -> Polynomial | None:
    if not free_lengths(value):
        return value
    if (pairs := _matching_runs(before, after)) is None:
        return None
    order, runs = list[int](), list[Shape]()
    for old, new in pairs:
        if len(new) == 1:
            order, runs = order + old, [*runs, tuple(before[axis] for axis in old)]
            continue
        finer = {_SPARE + axis: after[axis] for axis in new}
        if (split := _split(at, value, old[0], finer)) is None:
            return None
        value, order, runs = split, [*order, *finer], [*runs, *((n,) for n in finer.values())]
    merged = _merged(
        at, at.algebra.renamed(value, {old: new for new, old in enumerate(order)}), runs
    )
    return at.algebra.renamed(merged, dict(enumerate(axis for _, new in pairs for axis in new)))
