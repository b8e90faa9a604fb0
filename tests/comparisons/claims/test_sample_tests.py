"""Tests of a mean, median and sd on synthetic draws whose distribution is known."""

import numpy as np
import pytest
from bayesverify.comparisons.claims.sample_tests import (
    BonferroniTest,
    DrawSet,
    run_mean_test,
    run_median_test,
    run_sd_test,
)
from bayesverify.comparisons.core.check import ClaimKey
from bayesverify.comparisons.core.reasons import ReasonCode
from bayesverify.comparisons.core.settings import Settings
from scipy import signal, stats

SETTINGS = Settings(margin=0.1, tolerance=1e-6, seed=0, sampling="always")
SHAPE = (4, 4000, 20)  # chain, draw, element
GAMMA = stats.gamma(5)
STATISTICS = pytest.mark.parametrize(
    ("run_test", "true_value"),
    [(run_mean_test, GAMMA.mean()), (run_median_test, GAMMA.median()), (run_sd_test, GAMMA.std())],
    ids=["mean", "median", "sd"],
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def gamma_draws():
    return DrawSet({"x": GAMMA.rvs(SHAPE, random_state=0)})


def apply_test(run_test, claimed, draws):
    shape = draws.values["x"].shape[2:]
    with np.errstate(all="ignore"):
        test = BonferroniTest(SETTINGS, int(np.prod(shape)))
        return run_test(ClaimKey("x", "mmse"), np.full(shape, claimed, dtype=float), draws, test)


@STATISTICS
def test_true_value_is_bounded_within_the_margin(gamma_draws, run_test, true_value):
    result = apply_test(run_test, true_value, gamma_draws)
    assert not result.flags.any() and result.bound.max() < SETTINGS.margin
    assert result.obstacle is None and result.cannot_confirm is None


@STATISTICS
@pytest.mark.parametrize("sign", [-1, 1])
def test_error_of_one_margin_is_flagged_with_its_sign(gamma_draws, run_test, true_value, sign):
    result = apply_test(run_test, true_value + sign * SETTINGS.margin * GAMMA.std(), gamma_draws)
    assert (result.flags == sign).all()


@STATISTICS
def test_bound_covers_an_error_that_is_too_small_to_flag(gamma_draws, run_test, true_value):
    result = apply_test(run_test, true_value + 0.02, gamma_draws)
    assert np.all(result.bound * result.scale >= 0.02)


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_standard_error_of_a_mean_follows_the_autocorrelation(rng, correlation):
    values = signal.lfilter([1], [1, -correlation], rng.standard_normal(SHAPE), axis=1)
    expected = np.sqrt((1 + correlation) / (1 - correlation) / (SHAPE[0] * SHAPE[1]))
    assert apply_test(run_mean_test, 0, DrawSet({"x": values})).standard_error.mean() == pytest.approx(
        expected, rel=0.1
    )


@pytest.mark.parametrize(("claimed", "expected_flag"), [(1, -1), (2, 0), (3, 1)])
def test_median_of_discrete_draws_is_tested_despite_ties(rng, claimed, expected_flag):
    assert apply_test(run_median_test, claimed, DrawSet({"x": rng.poisson(2.2, SHAPE[:2])})).flags == expected_flag


@pytest.mark.parametrize("claimed", [0, 0.5, 1])
def test_no_tied_median_is_flagged(rng, claimed):
    assert not apply_test(run_median_test, claimed, DrawSet({"x": rng.integers(2, size=SHAPE)})).flags.any()


def test_sd_of_two_equally_likely_values_is_not_flagged(rng):
    assert not apply_test(run_sd_test, 0.5, DrawSet({"x": rng.integers(2, size=SHAPE)})).flags.any()


def test_probability_of_a_rare_event_is_not_flagged(rng):
    assert not apply_test(run_mean_test, 1e-4, DrawSet({"x": rng.binomial(1, 1e-4, SHAPE)})).flags.any()


@pytest.mark.parametrize("run_test", [run_mean_test, run_sd_test])
def test_cauchy_draws_cannot_test_a_moment(rng, run_test):
    result = apply_test(run_test, 1, DrawSet({"x": rng.standard_cauchy(SHAPE[:2])}))
    assert result.obstacle.code is ReasonCode.HEAVY_TAILS


def test_constant_draws_cannot_confirm_a_mean():
    result = apply_test(run_mean_test, 0, DrawSet({"x": np.zeros(SHAPE[:2])}))
    assert result.cannot_confirm.code is ReasonCode.CONSTANT_DRAWS


def test_constant_draws_refute_a_large_probability():
    assert apply_test(run_mean_test, 0.05, DrawSet({"x": np.zeros(SHAPE[:2])})).flags == 1


@pytest.mark.parametrize("quantity_count", [1, 1000])
def test_threshold_keeps_the_total_false_alarm_rate(quantity_count):
    threshold = BonferroniTest(SETTINGS, quantity_count).threshold(np.array(1e6))
    assert 0.1 < 2 * quantity_count * stats.norm.sf(threshold) / SETTINGS.false_alarm_rate <= 1
