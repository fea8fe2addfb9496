"""Check two claims about symgrad's memory: `python -m benchmarks.memory` exits with 1 if one fails.

A fused chain needs no array beyond its argument and its gradient, and calls leak nothing.
"""

import sys
import tracemalloc

from benchmarks import probes
from benchmarks.libraries import LIBRARIES, ON_CPU
from benchmarks.workloads.chain import Chain64
from benchmarks.workloads.radon import Radon

CALLS = 100_000
READINGS = 5
# Room for partial sums and Python objects. One temporary of the chain would take 8 MB, and the
# smallest leak, of 16 bytes a call, 1.6 MB.
ALLOWANCE_BYTES = 256_000


def check_chain(library: str) -> bool:
    workload = Chain64()
    (x,) = workload.arguments
    build = LIBRARIES[library].load()
    build(workload)(x)  # Compiling is slow under tracemalloc, so fill the cache first.

    # Trace a new function from its birth, or the workspace that it keeps would go unseen.
    tracemalloc.start()
    function = build(workload)
    function(x)
    kept = probes.traced_array_bytes()
    before, _ = tracemalloc.get_traced_memory()
    tracemalloc.reset_peak()
    function(x)
    during = tracemalloc.get_traced_memory()[1] - before
    tracemalloc.stop()

    extra = kept + during - x.nbytes
    print(
        f"{library}, chain64: {kept:,} bytes kept between calls and {during:,} more during one, "
        f"which is {extra:,} beyond the gradient's {x.nbytes:,}"
    )
    return extra <= ALLOWANCE_BYTES


def check_growth(library: str) -> bool:
    if not probes.CAN_READ_RESIDENT:
        print(f"{library}, radon: skipped, as resident memory cannot be read on this system")
        return True
    workload = Radon()
    function = LIBRARIES[library].load()(workload)

    def resident_after(calls: int) -> int:
        for _ in range(calls):
            function(*workload.arguments)
        return probes.resident_bytes()

    before = resident_after(1000)  # Lets the allocator's pools fill.
    growth = [resident_after(CALLS // READINGS) - before for _ in range(READINGS)]
    print(
        f"{library}, radon: {before:,} bytes resident; growth over {CALLS:,} calls, "
        f"read every {CALLS // READINGS:,}: {growth}"
    )
    return max(growth) <= ALLOWANCE_BYTES


def main() -> int:
    libraries = [name for name in ON_CPU if not LIBRARIES[name].is_peer]
    outcomes = [check(library) for check in (check_chain, check_growth) for library in libraries]
    print("passed" if all(outcomes) else "FAILED")
    return int(not all(outcomes))


if __name__ == "__main__":
    sys.exit(main())
