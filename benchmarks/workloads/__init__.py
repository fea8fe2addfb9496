"""The workloads. Each subclass of Workload in this folder that sets `name` is found and run."""

import importlib
import pkgutil

from benchmarks.workload import Workload


def find_workloads(package: str = __name__) -> dict[str, type[Workload]]:
    found = {}
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
        for value in vars(importlib.import_module(module.name)).values():
            if isinstance(value, type) and issubclass(value, Workload) and "name" in vars(value):
                found[value.name] = value
    return dict(sorted(found.items()))
