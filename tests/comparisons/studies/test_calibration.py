"""The verdict of calibrate."""

import sys

import numpy as np
import pytest
from bayesverify import closed_form, models
from bayesverify.comparisons import InputError, calibrate
from bayesverify.comparisons.studies.ranks import compute_ecdf_gap
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats


def get_rate_posterior(counts, spread=1):
    return {"rate": stats.gamma((2 + counts.sum()) / spread**2, scale=spread**2 / 5)}


@pytest.fixture(scope="module")
def nuts_result():
    return calibrate(models.gamma_poisson.model([0, 1, 2, 0], prior_shape=2, prior_rate=1))


def test_nuts_is_calibrated(nuts_result):
    nuts_result.assert_agrees()
    assert nuts_result.p_value > 1e-3 and nuts_result.resolution < 0.1


def test_each_quantity_has_ranks_and_a_panel(nuts_result):
    assert list(nuts_result.ranks) == ["rate", "log likelihood"] and len(nuts_result.plot().axes) == 2


def test_ten_simulations_are_inconclusive(poisson_model):
    result = calibrate(poisson_model, simulations=10)
    assert result.verdict == "inconclusive" and f"{result.needed:,}" in str(result)


def test_right_posterior_agrees(poisson_model):
    calibrate(poisson_model, posterior=get_rate_posterior, bound=0.15).assert_agrees()


def test_narrow_posterior_disagrees(poisson_model):
    result = calibrate(poisson_model, posterior=lambda counts: get_rate_posterior(counts, 0.6), bound=0.15)
    assert result.verdict == "disagree" and result.checks[0].shape == "draws too narrow"


def test_sampler_that_ignores_the_data_fails_on_the_likelihood(poisson_model):
    result = calibrate(poisson_model, sampler=lambda rng: {"rate": rng.gamma(2, 1, 200)})
    assert [str(check.verdict) for check in result.checks] == ["agree", "disagree"]


def test_autocorrelated_draws_agree(poisson_model):
    calibrate(
        poisson_model, sampler=lambda counts, rng: {"rate": np.repeat(rng.gamma(2 + counts.sum(), 0.2, 100), 20)}
    ).assert_agrees()


def test_tied_draws_agree():
    inputs = {"symbols": [-1, 1], "noise_var": 1}
    model = models.discrete_symbol.model([0.0], **inputs)
    calibrate(
        model, posterior=lambda data: closed_form.discrete_symbol.posterior(data, **inputs), bound=0.15
    ).assert_agrees()


def test_failed_fits_are_counted_and_prevent_agreement(poisson_model):
    def sample_unless_zero(counts, rng):
        assert counts[0]
        return {"rate": rng.gamma(2 + counts.sum(), 0.2, 200)}

    result = calibrate(poisson_model, sampler=sample_unless_zero, simulations=500)
    assert result.verdict == "inconclusive" and f"{sum(result.failed.values())} of 500" in str(result)
    assert sum(result.failed.values()) + len(result.ranks["rate"]) == 500


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param({"sampler": lambda counts: sys.exit(0)}, id="sampler exits"),
        pytest.param({"posterior": lambda counts: sys.exit(0)}, id="posterior exits"),
        pytest.param({"sampler": lambda counts: {"rate": np.full(100, np.nan)}}, id="NaN draws"),
        pytest.param({"posterior": lambda counts: {"rate": stats.gamma(-1)}}, id="invalid parameters"),
    ],
)
def test_function_without_valid_draws_is_a_failed_fit(poisson_model, arguments):
    result = calibrate(poisson_model, simulations=3, **arguments)
    assert result.verdict == "inconclusive" and sum(result.failed.values()) == 3


def test_draws_of_an_unknown_variable_are_rejected(poisson_model):
    with pytest.raises(InputError, match="rate"):
        calibrate(poisson_model, sampler=lambda rng: {"NaN": rng.random(100)}, simulations=3)


@given(st.lists(st.floats(0, 1), min_size=2, max_size=30))
def test_ecdf_gap_equals_the_kolmogorov_statistic(ranks):
    assert compute_ecdf_gap(np.array(ranks), len(ranks)) == pytest.approx(stats.kstest(ranks, "uniform").statistic)


@given(st.lists(st.floats(0, 1), min_size=2, max_size=30), st.integers(1, 29))
def test_missing_ranks_never_increase_the_ecdf_gap(ranks, kept_count):
    assert (
        compute_ecdf_gap(np.array(ranks[:kept_count]), len(ranks))
        <= compute_ecdf_gap(np.array(ranks), len(ranks)) + 1e-12
    )
