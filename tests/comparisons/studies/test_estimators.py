"""The verdict of check_estimator."""

import sys

import numpy as np
import pymc as pm
import pytest
from bayesverify import models
from bayesverify.comparisons import InputError, check_estimator
from numpy.testing import assert_array_equal
from scipy import stats


def estimate_rate(counts):
    return {"rate": (2 + counts.sum()) / (1 + counts.size)}


def get_rate_posterior(counts, spread=1):
    return {"rate": stats.gamma((2 + counts.sum()) / spread**2, scale=spread**2 / 5)}


def build_normal_model(y=(0.0, 0.0, 0.0)):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 1, 1), 1, observed=y)
    return model


def estimate_mu(y):
    return {"mu": (1 + y.sum()) / (1 + y.size)}


@pytest.fixture(scope="module")
def agreeing_result():
    return check_estimator(
        models.gamma_poisson.model([0, 1, 2, 0], prior_shape=2, prior_rate=1),
        mmse=estimate_rate,
        mmae=lambda counts: get_rate_posterior(counts)["rate"].median(),
        map=lambda counts: {"rate": (1 + counts.sum()) / 5},
        simulations=300,
    )


def test_right_estimators_agree(agreeing_result):
    agreeing_result.assert_agrees()
    assert agreeing_result.resolution < 2e-6


def test_result_renders_as_html(agreeing_result):
    assert "<table" in agreeing_result._repr_html_()


def test_risk_of_the_mean_is_the_expected_posterior_variance(agreeing_result):
    risk = agreeing_result.to_dataframe().query("estimator == 'mmse' and loss == 'squared'").iloc[0]
    assert abs(risk.risk - 0.4) < 4 * risk.risk_se and abs(risk.excess) < 1e-9


@pytest.fixture(scope="module")
def rare_bug_result():
    return check_estimator(build_normal_model([0.3, 1.7, -0.4]), mmse=estimate_with_rare_bug)


def estimate_with_rare_bug(y):
    return estimate_mu(y * (1.001 if 0.5 < y[0] % 1 < 0.51 else 1))


def test_error_on_one_percent_of_datasets_disagrees(rare_bug_result):
    assert rare_bug_result.verdict == "disagree" and len(rare_bug_result.failures) < 30
    assert rare_bug_result.failures[0].result.checks[0].cause == "formula wrong"


def test_printed_counterexample_reproduces_the_failure(rare_bug_result):
    namespace = {"np": np}
    exec(next(line for line in str(rare_bug_result).splitlines() if line.startswith("data = ")), namespace)
    assert_array_equal(namespace["data"]["y"], rare_bug_result.failures[0].data["y"])
    result = check_estimator(build_normal_model(), mmse=estimate_with_rare_bug, datasets=[namespace["data"]])
    assert result.verdict == "disagree"


@pytest.mark.parametrize(
    ("fault", "reason"),
    [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: {"rate": np.nan}, "NaN"), (lambda: sys.exit(0), "SystemExit")],
)
def test_estimator_without_a_result_on_rare_data_disagrees(fault, reason):
    model = models.gamma_poisson.model([0] * 5, prior_shape=20, prior_rate=1)  # all zeros never occur by chance
    result = check_estimator(
        model, mmse=lambda counts: {"rate": (20 + counts.sum()) / 6} if counts.any() else fault(), simulations=20
    )
    (failure,) = result.failures
    assert result.verdict == "disagree" and reason in failure.reason and not failure.data["counts"].any()


@pytest.mark.parametrize(("prior_alpha", "expected"), [(2, "agree"), (1, "disagree")])
def test_sampling_decides_where_no_deterministic_method_applies(prior_alpha, expected):
    model = models.dirichlet_multinomial.model([3, 2, 1, 0, 4], prior_alpha=2)
    result = check_estimator(model, mmse=lambda counts: (counts + prior_alpha) / (10 + 5 * prior_alpha), simulations=5)
    assert result.verdict == expected


def build_sum_model(y):
    """E[x | y] = E[z | y] = y / 3."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 0, 1) + pm.Normal("z", 0, 1), 1, observed=y)
    return model


@pytest.mark.parametrize("example", [2.0, -2.0], ids=["complete example", "incomplete example"])
@pytest.mark.parametrize("reduced_names", [("x",), ("z",)])
def test_variable_omitted_on_some_datasets_disagrees(example, reduced_names):
    result = check_estimator(
        build_sum_model(example),
        mmse=lambda y: dict.fromkeys(("x", "z") if y > 0 else reduced_names, y / 3),
        simulations=12,
    )
    assert result.verdict == "disagree" and all(failure.data["y"] <= 0 for failure in result.failures)


def test_alternating_variables_disagree_on_every_dataset():
    result = check_estimator(build_sum_model(2.0), mmse=lambda y: {"x" if y > 0 else "z": y / 3}, simulations=12)
    assert len(result.failures) == result.checked


def test_variable_omitted_on_all_datasets_is_not_claimed():
    check_estimator(build_sum_model(2.0), mmse=lambda y: {"x": y / 3}, simulations=12).assert_agrees()


def test_annotations_are_not_evaluated(poisson_model):
    def estimate(counts: UndefinedArray) -> UndefinedMapping:  # noqa: F821
        return estimate_rate(counts)

    check_estimator(poisson_model, mmse=estimate, simulations=2).assert_agrees()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "no estimator"),
        ({"mmse": {"rate": 1}}, "mmse must be a function"),
        ({"mmse": lambda count, other: 1}, "Did you mean 'counts'"),
        ({"mmse": lambda counts: {"rates": 1}}, "Did you mean 'rate'"),
        ({"mmse": lambda counts: {"rate": counts}}, "has shape"),
        ({"mmse": estimate_rate, "datasets": [[1, 2]]}, "has shape"),
        ({"mmse": estimate_rate, "executor": 4}, "executor must be"),
    ],
)
def test_invalid_argument_is_rejected(poisson_model, arguments, message):
    with pytest.raises(InputError, match=message):
        check_estimator(poisson_model, **arguments)
