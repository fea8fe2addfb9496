"""Each row in generated kernels. Rows are compiled in batches, to keep the suite quick."""

import pytest

import symgrad
from tests.support.bounds.build import checked_if
from tests.support.op_table.checks import (
    assert_near,
    assert_same,
    cost,
    evaluator,
    gradients,
    has_gradient,
    is_single,
    term_sizes,
    variable_for,
)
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
    """Gradients are held to the evaluator's, which are held to finite differences."""
    arrays = {id(array): array for case in BATCHES[batch] for array in case.inputs}
    inputs = {key: variable_for(array, declared) for key, array in arrays.items()}
    outputs, checks = [], []
    for case in BATCHES[batch]:
        variables = [inputs[id(array)] for array in case.inputs]
        values = case.build(variables)
        outputs += values
        checks += [
            (case, *pair, None) for pair in zip(case.expected(), term_sizes(case), strict=True)
        ]
        if has_gradient(case):
            slopes = gradients(case, cost(case, values), variables)
            outputs += slopes
            tolerance = 1e-5 if is_single(case) else 1e-13
            references = evaluator(variables, slopes)(*case.inputs)
            checks += [(case, expected, None, tolerance) for expected in references]

    compiled = symgrad.function(
        list(inputs.values()), outputs, mode="FAST_RUN", on_unused_input="ignore", **options
    )
    for result, (case, expected, terms, tolerance) in zip(
        compiled(*arrays.values()), checks, strict=True
    ):
        if tolerance is None:
            assert_same(result, expected, str(case), terms)
        else:
            assert result.dtype == expected.dtype, f"the gradient of {case}"
            assert_near(result, expected, tolerance, f"the gradient of {case}")
