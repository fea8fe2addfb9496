"""`python -m tests.support.op_table.sample STEP[:FIRST]` checks part of the table in kernels.

It reports as it goes, and visits every family early, so a run that is cut short still tells.
"""

import itertools
import sys
import traceback
import warnings

from tests.support.op_table.checks import check_compiled
from tests.support.op_table.rows import FAMILIES


def sampled(step, first=0):
    """Every `step`th row of each family, with the families taking turns."""
    chosen = [cases[first::step] for cases in FAMILIES.values()]
    return [case for turn in itertools.zip_longest(*chosen) for case in turn if case]


def main(selection):
    warnings.simplefilter("error")
    cases, failures = sampled(*map(int, selection.split(":"))), 0
    for number, case in enumerate(cases, 1):
        verdict = "passed"
        try:
            check_compiled([case], declared=False)
        except Exception:
            traceback.print_exc()
            verdict, failures = "FAILED", failures + 1
        print(f"{number}/{len(cases)} {verdict} {case}", flush=True)
    print(f"{len(cases) - failures} of {len(cases)} rows passed")
    return 1 if failures or not cases else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
