"""Describe the hardware and the versions that a run's figures belong to."""

import os
import platform
import re
from importlib import metadata
from pathlib import Path

from benchmarks.libraries import LIBRARIES


def processor_name() -> str:
    path = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", path.read_text()) if path.exists() else []
    return names[0] if names else platform.machine()


def version_of(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "(not installed)"


def describe_machine(libraries: list[str]) -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    packages = dict.fromkeys(["numpy", "numba", *(LIBRARIES[name].package for name in libraries)])
    versions = ", ".join(f"{package} {version_of(package)}" for package in packages)
    return f"{processor_name()}, {cores} cores. Python {platform.python_version()}, {versions}."
