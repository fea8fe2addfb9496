"""Read the memory use of this process. Resident sizes need Linux and glibc."""

import ctypes
import gc
import platform
import re
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np

CAN_READ_RESIDENT = platform.libc_ver()[0] == "glibc" and Path("/proc/self/clear_refs").exists()


def resident_bytes(field: str = "VmRSS") -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", status)[0])


def resident_peak_bytes(call: Callable[[], object]) -> int:
    """How far one call raises resident memory, whichever allocator it uses."""
    gc.collect()
    # Freed pages that malloc has kept would be reused unseen.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = resident_bytes()
    call()
    return max(0, resident_bytes("VmHWM") - before)


def traced_array_bytes() -> int:
    """The size of the NumPy arrays that were made since tracemalloc started, and still exist."""
    gc.collect()
    arrays = tracemalloc.DomainFilter(inclusive=True, domain=np.lib.tracemalloc_domain)
    return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([arrays]).traces)
