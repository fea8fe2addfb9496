"""Functions of more data than one machine holds, on Dask."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from symgrad.compile.signature import In
from symgrad.core.replacement import Pairs
from symgrad.core.variable import Variable

if TYPE_CHECKING:
    from dask.distributed import Client

__all__ = ["function"]


def function(
    inputs: Sequence[Variable | In],
    outputs: Any,
    data: Pairs,
    *,
    updates: Pairs | None = None,
    client: Client | None = None,
) -> Callable[..., Any]:
    """Like `symgrad.function`, where `data` maps further inputs to Dask arrays of as many rows.

    With a `client` the chunks stay on its workers. Without one, they stream through this machine.
    An op that mixes rows other than by reducing them, such as a sort, is a ValueError.
    """
    try:
        from symgrad.distributed.rounds import DistributedFunction
    except ModuleNotFoundError as error:
        error.add_note("symgrad.distributed needs Dask: install symgrad with [distributed]")
        raise
    return DistributedFunction(inputs, outputs, data, updates, client)
