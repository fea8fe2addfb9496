"""Time symgrad against its peers, and print Markdown tables. Exits with 1 if a library failed."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks import report
from benchmarks.comparison import Comparison, Settings
from benchmarks.libraries import LIBRARIES, ON_CPU
from benchmarks.machine import describe_machine
from benchmarks.workloads import find_workloads


def parse_arguments() -> argparse.Namespace:
    workloads = list(find_workloads())
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=workloads, help=f"of {', '.join(workloads)} (default: all)")
    add("--libraries", nargs="+", choices=LIBRARIES, default=ON_CPU, help="default: the CPU's")
    add("--scale", type=float, default=1.0, help="factor on the size of the data (default: 1)")
    add("--rounds", type=int, default=5, help="timed turns of each library (default: 5)")
    add("--no-warm", action="store_true", help="skip the warm start")
    add("--quick", action="store_true", help="report only the time per call")
    add("--json", type=Path, metavar="FILE", help="also write the measurements to this file")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in workloads]:
        parser.error(f"no workload named {unknown[0]}; choose from {', '.join(workloads)}")
    if not options.scale > 0 or options.rounds < 1:
        parser.error("--scale and --rounds must be positive")
    return options


def main() -> int:
    options = parse_arguments()
    settings = Settings(
        libraries=options.libraries,
        scale=options.scale,
        rounds=options.rounds,
        warm=not (options.quick or options.no_warm),
        memory=not options.quick,
    )
    results = {name: Comparison(name, settings).run() for name in options.names}

    wanted = {
        report.PER_CALL: True,
        report.COLD: not options.quick,
        report.WARM: settings.warm,
        report.MEMORY: settings.memory,
    }
    machine = describe_machine(settings.libraries)
    print(f"{machine} Scale {settings.scale:g}.\n")
    print(report.format_report([table for table, shown in wanted.items() if shown], results))
    if options.json:
        record = {"machine": machine, "settings": settings, "results": results}
        options.json.write_text(json.dumps(record, default=asdict, indent=2) + "\n")
    return int(any(cell.error is not None for row in results.values() for cell in row.values()))


if __name__ == "__main__":
    sys.exit(main())
