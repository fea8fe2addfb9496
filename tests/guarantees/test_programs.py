"""SYMGRAD_TEST_PROGRAMS=50:7 searches for 50 seconds from the seed 7, in place of the usual run.

A failure is shrunk for as long as the time lasts. To go on shrinking, give its seed more seconds.
"""

import os
import time
from collections import Counter

import hypothesis
import pytest

from tests.support.bounds.build import checked_if
from tests.support.programs.checks import assert_close, check
from tests.support.programs.choices import BLOCKS
from tests.support.programs.program import Program
from tests.support.programs.steps import STEPS

__all__ = ["assert_close"]

SEARCH = os.environ.get("SYMGRAD_TEST_PROGRAMS")


class TimeIsUp(BaseException):
    """Hypothesis takes no BaseException for a failure."""


def search(seed, is_checked=False, most=10**9, seconds=float("inf")):
    """Raises the smallest failure that it finds, or counts the checks of distinct programs."""
    counts, seen, failures, end = Counter(), {}, [], time.monotonic() + seconds

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=most,
        deadline=None,
        database=None,
        phases=["generate", "shrink"],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(BLOCKS)
    def run(blocks):
        if time.monotonic() > end:
            raise TimeIsUp
        program = Program.__new__(Program)  # Its choices are wanted even if it cannot be built.
        try:
            program.__init__(blocks, STEPS)
            if str(program.made) not in seen:
                with checked_if(is_checked):
                    counts.update(check(program))
                seen[str(program.made)] = None
        except (Exception, pytest.fail.Exception) as error:
            error.add_note(f"{program}\nTo repeat it: check(Program({program.made}, STEPS))")
            seen[str(program.made)] = error
            failures.append(((len(blocks), blocks), error))
        assert seen[str(program.made)] is None

    try:
        run()
    except (TimeIsUp, AssertionError, hypothesis.errors.Flaky):  # Stopping may look flaky.
        if failures:
            error = min(failures, key=lambda failure: failure[0])[1]
            error.add_note(f"{counts['programs']} programs passed.")
            raise error from None
        if time.monotonic() <= end:
            raise
    return counts


@pytest.mark.skipif(bool(SEARCH), reason="a longer search was asked for")
@pytest.mark.parametrize("seed", range(4))
def test_programs(seed):
    assert search(seed, is_checked=seed % 2 == 1, most=15)["programs"]


@pytest.mark.skipif(not SEARCH, reason="SYMGRAD_TEST_PROGRAMS asks for it")
def test_a_longer_search(capsys):
    seconds, seed = map(int, SEARCH.split(":"))
    counts = search(seed, seconds=seconds)
    with capsys.disabled():
        print(f"\nseed {seed}:", ", ".join(f"{count} {name}" for name, count in counts.items()))
    assert counts["programs"]
