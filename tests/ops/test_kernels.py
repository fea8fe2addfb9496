"""Each row in generated kernels. Rows are compiled in batches, to keep the suite quick."""

import pytest

from tests.support.bounds.build import checked_if
from tests.support.op_table.checks import check_compiled
from tests.support.op_table.rows import FAMILIES

BATCH = 24
BATCHES = {
    f"{family}-{start // BATCH}": cases[start : start + BATCH]
    for family, cases in FAMILIES.items()
    for start in range(0, len(cases), BATCH)
}


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("declared", [True, False], ids=["declared", "rank-only"])
def test_values_and_gradients(batch, declared):
    with checked_if(declared):
        check_batch(batch, declared)


def check_batch(batch, declared, **options):
    check_compiled(BATCHES[batch], declared, **options)
