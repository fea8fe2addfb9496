"""Pickles a graph for the workers, with the code that they could not import."""

from __future__ import annotations

import io

import cloudpickle

from symgrad.transforms.from_function import FromFunction


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, item: object) -> object:
        # An `as_op` pickles by its name, but a worker has no script or notebook to look that up in.
        if isinstance(item, FromFunction) and _is_local(item.function):
            return FromFunction, (item.function, item.itypes, item.otypes, item.shape_rule)
        return super().reducer_override(item)


def _is_local(function: object) -> bool:
    package = str(getattr(function, "__module__", None)) + "."
    local = ("__main__", *cloudpickle.list_registry_pickle_by_value())
    return package.startswith(tuple(f"{name}." for name in local))


def pickled(item: object) -> bytes:
    _Pickler(stream := io.BytesIO()).dump(item)
    return stream.getvalue()
