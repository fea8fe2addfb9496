"""Compiles a function's kernels as a GPU would have them, with no driver."""

import re

from symgrad.backends.cuda import compiler, devices
from symgrad.backends.cuda.executable import Launch


def launches(function):
    return [step for step in function._runner.current.executable.steps if isinstance(step, Launch)]


def assembled(launch):
    """The PTX for sm_90, which must assemble with no spills and take one word for each argument."""
    ptx = compiler.ptx(launch.source, launch.dtypes, (9, 0), devices.Device.threads)
    parameters = re.search(r"\.entry \S+?\((.*?)\)", ptx, re.DOTALL)[1]
    assert re.findall(r"\.param \.(\w+)", parameters) == ["u64"] * len(launch.dtypes)
    _, log = compiler.assembled(ptx, (9, 0))
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}, log
    return ptx
