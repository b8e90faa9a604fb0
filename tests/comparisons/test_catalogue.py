import numpy as np
import pytest
from bayesverify.comparisons import case_tests, compare
from bayesverify.comparisons.catalog.cases import CASES
from bayesverify.comparisons.catalog.derivations.cases import CASES as STATEMENTS

test_derivations = case_tests(STATEMENTS)
test_cases = case_tests(CASES)

parametrize_cases = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
CASES_BY_NAME = {case.name: case for case in CASES}


def get_sampled_verdicts(result):
    return {(check.estimator, str(check.verdict)) for check in result.checks if check.method == "sampled"}


@parametrize_cases
def test_the_sampled_rows_agree_on_ten_seeds(case, bayesverify_seed):
    for seed in range(bayesverify_seed, bayesverify_seed + 10):
        result = case.run(seed=seed)
        verdicts = get_sampled_verdicts(result) - {("posterior", "agree")}
        assert verdicts == {("mmse", "agree"), ("mmae", "agree"), ("map", "agree")}, result


@parametrize_cases
@pytest.mark.parametrize("estimator", ["mmse", "mmae", "map"])
def test_a_shifted_estimator_disagrees_only_in_its_own_rows(case, estimator):
    posterior = case.claim()
    name = list(posterior.mmse)[-1]
    shifted = np.array(getattr(posterior, estimator)[name])
    shifted.flat[-1] += 0.2 * np.ravel(posterior.sd[name])[-1]
    result = case.run(**{estimator: {name: shifted}})
    assert {(check.variable, check.estimator) for check in result.checks if check.verdict == "disagree"} == {
        (name, estimator)
    }
    assert (estimator, "disagree") in get_sampled_verdicts(result)


@pytest.mark.parametrize(("first", "second"), [("mmse", "mmae"), ("mmse", "map"), ("mmae", "map")])
def test_swapped_estimators_disagree_by_sampling_on_a_skewed_case(first, second):
    case = CASES_BY_NAME["binomial-boundary"]
    posterior = case.claim()
    result = compare(case.model, **{first: getattr(posterior, second), second: getattr(posterior, first)})
    assert get_sampled_verdicts(result) == {(first, "disagree"), (second, "disagree")}


@pytest.fixture(scope="module")
def swapped_rows():
    """The refuting rows, by estimator, for a swapped mean and median that are 0.002 sd apart."""
    case = CASES_BY_NAME["placenta-previa"]
    posterior = case.claim()
    result = compare(case.model, mmse=posterior.mmae, mmae=posterior.mmse)
    return {check.estimator: check for check in result.checks if check.verdict == "disagree"}


def test_a_swapped_mean_and_median_disagree_although_they_are_close(swapped_rows):
    assert set(swapped_rows) == {"mmse", "mmae"}


@pytest.mark.parametrize(("estimator", "statistic"), [("mmse", "median"), ("mmae", "mean")])
def test_the_hint_names_the_statistic_that_a_swapped_estimator_equals(swapped_rows, estimator, statistic):
    assert statistic in swapped_rows[estimator].hint
