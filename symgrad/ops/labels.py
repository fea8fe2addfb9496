"""Which axes of an op's operands and results go together, named as `einsum` would name them.

Batching derives an op's batched form from these labels, and `distributed` follows rows by them.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from symgrad.core.variable import Apply, Variable

# An axis with a number broadcasts, and one with a word does not. One with None cannot be split.
Label: TypeAlias = int | str | None


class Labels(NamedTuple):
    """The labels of each operand and result. Operands past the end of `inputs` are settings.

    Along a label that the results lack, the ufunc `combine` joins the results of the pieces. An op
    that `has_base` reads or changes its first operand, which never broadcasts, and counts once
    however many pieces there are. `leading` says that the op, once `shifted`, takes further
    leading axes: such as "broadcast", or such as are "equal" in all its operands.
    """

    inputs: Sequence[Sequence[Label]] = ()
    outputs: Sequence[Sequence[Label]] = ()
    combine: str | None = None
    has_base: bool = False
    leading: Literal["broadcast", "equal"] | None = None


def unlabelled(op: object, node: Apply) -> Labels:
    """The `axis_labels` of an op that has no axis to split or batch along."""
    return Labels()


def trailing(labels: Sequence[Label], operands: Iterable[Variable]) -> list[Sequence[Label]]:
    """For each operand, the last of the labels, as broadcasting lines them up."""
    return [labels[len(labels) - x.ndim :] for x in operands]


def words(x: Variable, but: Collection[int] = ()) -> list[Label]:
    return [None if axis in but else str(axis) for axis in range(x.ndim)]


def broadcasting(node: Apply, core_ranks: Iterable[int]) -> Labels:
    """As in a generalised ufunc: each operand ends in so many core axes, and the rest broadcast."""
    pairs = list(zip(node.inputs, core_ranks, strict=False))
    rank = max(x.ndim - core for x, core in pairs)
    inputs = [[*range(rank - x.ndim + core, rank), *[None] * core] for x, core in pairs]
    return Labels(inputs, [range(rank)] * len(node.outputs), leading="broadcast")


def mapping(node: Apply, count: int, core_rank: int) -> Labels:
    """The first `count` operands have one shape. The op maps over all but its last core axes."""
    x = node.inputs[0]
    own = words(x, range(x.ndim - core_rank, x.ndim))
    return Labels([own] * count, [own[: x.ndim - core_rank]] * len(node.outputs), leading="equal")


def shifted_axes(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axis + 1 for axis in axes)
