"""Functions of single items, applied to whole arrays."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

from symgrad.control.batching import vectorize_graph
from symgrad.core.conversion import as_tensor_variable
from symgrad.core.types import TensorType
from symgrad.core.variable import Variable
from symgrad.ops.views import BroadcastLength, BroadcastTo, SpecifyShape, length, lengths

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


def vectorize(func: Callable[..., Any], signature: str | None = None) -> Callable[..., Any]:
    """`func`, applied across the leading axes of its arguments, which broadcast together.

    It takes and returns scalars, or the arrays that a signature such as "(m,n),(n)->(m)" names.
    The result is one graph on whole arrays, not a Python loop.
    """
    cores = None if signature is None else _parsed(signature)

    @functools.wraps(func)
    def vectorized(*arguments: Any) -> Any:
        names = cores[0] if cores else [[] for _ in arguments]
        if len(arguments) != len(names):
            raise TypeError(
                f"the signature {signature} takes {len(names)} arguments, not {len(arguments)}"
            )
        pairs, known, batch = {}, {}, {}  # type: ignore[var-annotated]
        for argument, own in zip(map(as_tensor_variable, arguments), names, strict=True):
            if (extra := argument.ndim - len(own)) < 0:
                raise ValueError(
                    f"{signature} needs {len(own)} axes, but {argument} is {argument.type}"
                )
            pairs[TensorType(argument.dtype, argument.type.shape[extra:])()] = _with_named_lengths(
                argument, own, known
            )
            for axis in range(extra):
                batch.setdefault(axis - extra, []).append(length(argument, axis))
        result = func(*pairs)
        outputs = [
            as_tensor_variable(x)
            for x in (result if isinstance(result, list | tuple) else [result])
        ]
        ranks = [len(own) for own in cores[1]] if cores else [0] * len(outputs)
        if [x.ndim for x in outputs] != ranks:
            raise ValueError(
                f"the function must return arrays of ranks {ranks}, not {[x.ndim for x in outputs]}"
            )
        shape = [functools.reduce(BroadcastLength(), batch[axis]) for axis in sorted(batch)]
        whole = [
            BroadcastTo()(x, *shape, *lengths(x)[x.ndim - rank :])
            for x, rank in zip(vectorize_graph(outputs, pairs), ranks, strict=True)
        ]
        return tuple(whole) if isinstance(result, list | tuple) else whole[0]

    return vectorized
