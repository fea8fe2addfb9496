"""Functions of single items, applied to whole arrays."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

from symgrad.core.conversion import TensorLike, as_tensor_variable
from symgrad.core.critical_sections import deferred
from symgrad.core.types import TensorType
from symgrad.core.variable import Variable
from symgrad.ops.views import BroadcastLength, BroadcastTo, SpecifyShape, length, lengths

_vectorized = deferred("symgrad.transforms.vectorize", "vectorize_graph")
__all__ = ["vectorize"]

_GROUPS = r"\((?:\w+(?:,\w+)*)?\)(?:,\((?:\w+(?:,\w+)*)?\))*"


def _parsed(signature: str) -> list[list[list[str]]]:
    text = re.sub(r"\s", "", signature)
    if not re.fullmatch(f"{_GROUPS}->{_GROUPS}", text):
        raise ValueError(f'a signature is like "(m,n),(n)->(m)", not {signature!r}')
    return [
        [re.findall(r"\w+", group) for group in re.findall(r"\(.*?\)", side)]
        for side in text.split("->")
    ]


def _with_named_lengths(x: Variable, names: list[str], known: dict[str, Variable]) -> Variable:
    for axis, name in enumerate(names, x.ndim - len(names)):
        if name in known:
            x = SpecifyShape((axis,))(x, known[name])
        known.setdefault(name, length(x, axis))
    return x


def _batch_shape(arguments: list[Variable], names: list[list[str]]) -> list[Variable]:
    """What the axes before the named ones broadcast to."""
    leading = [lengths(x)[: x.ndim - len(own)] for x, own in zip(arguments, names, strict=True)]
    return [
        functools.reduce(BroadcastLength(), [own[axis] for own in leading if len(own) >= -axis])
        for axis in range(-max(map(len, leading), default=0), 0)
    ]


def vectorize(func: Callable[..., Any], signature: str | None = None) -> Callable[..., Any]:
    """`func`, applied across the leading axes of its arguments, which broadcast together.

    It takes and returns scalars, or the arrays that a signature such as "(m,n),(n)->(m)" names.
    The result is one graph on whole arrays, not a Python loop.
    """
    cores = None if signature is None else _parsed(signature)

    @functools.wraps(func)
    def vectorized(*arguments: TensorLike) -> Any:
        names = cores[0] if cores else [[] for _ in arguments]
        if len(arguments) != len(names):
            raise TypeError(
                f"the signature {signature} takes {len(names)} arguments, not {len(arguments)}"
            )
        arrays = [as_tensor_variable(argument) for argument in arguments]
        wholes: dict[Variable, Variable] = {}
        known: dict[str, Variable] = {}
        for x, own in zip(arrays, names, strict=True):
            if x.ndim < len(own):
                raise ValueError(f"{signature} needs {len(own)} axes, but {x} is {x.type}")
            item = TensorType(x.dtype, x.type.shape[x.ndim - len(own) :])()
            wholes[item] = _with_named_lengths(x, own, known)
        result = func(*wholes)
        is_sequence = isinstance(result, list | tuple)
        outputs = [as_tensor_variable(x) for x in (result if is_sequence else [result])]
        ranks = [len(own) for own in cores[1]] if cores else [0] * len(outputs)
        if [x.ndim for x in outputs] != ranks:
            raise ValueError(
                f"the function must return arrays of ranks {ranks}, not {[x.ndim for x in outputs]}"
            )
        shape = _batch_shape(arrays, names)
        results = [
            BroadcastTo()(x, *shape, *lengths(x)[x.ndim - rank :])
            for x, rank in zip(_vectorized(outputs, wholes), ranks, strict=True)
        ]
        return tuple(results) if is_sequence else results[0]

    return vectorized
