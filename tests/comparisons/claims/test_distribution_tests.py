"""`DistributionTest` on draws whose distribution is known."""

import numpy as np
import pytest
from bayesverify.comparisons.claims.distribution_tests import DistributionTest, compute_binomial_interval
from bayesverify.comparisons.claims.sample_tests import BonferroniTest
from bayesverify.comparisons.claims.specification import ClaimedDistribution
from bayesverify.comparisons.core.settings import Settings
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, special, stats

MARGIN = 0.1
SHAPE = (4, 5000)


def run_test(sample_claim, draws, seed, joint=False):
    law = ClaimedDistribution(("x",), lambda rng, size: {"x": sample_claim(size=size, random_state=rng)}, joint)
    test = DistributionTest(law, np.random.default_rng([seed, 1]))
    return test.test_draws({"x": draws}, BonferroniTest(Settings(MARGIN, 1e-6, seed, "always"), test.quantity_count))


def is_confirmed(result):
    return not result.flags.any() and result.bound.max() < MARGIN


@given(st.integers(0, 50), st.integers(0, 50))
def test_the_binomial_interval_equals_scipys(successes, failures):
    count = successes + failures + 1
    expected = stats.binomtest(successes, count).proportion_ci(1 - 2 * special.ndtr(-3))
    found = compute_binomial_interval(np.array([successes / count]), np.array([count]), 3)
    assert found[:, 0] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "distribution", [stats.norm(1e6, 2), stats.expon(), stats.cauchy(), stats.poisson(2.3), stats.bernoulli(0.5)]
)
def test_right_draws_are_confirmed(distribution, seed):
    (result,) = run_test(distribution.rvs, distribution.rvs(SHAPE, random_state=seed), seed)
    assert is_confirmed(result)


@pytest.mark.parametrize("seed", range(5))
def test_autocorrelated_right_draws_are_not_flagged(seed):
    noise = np.random.default_rng(seed).normal(0, np.sqrt(1 - 0.95**2), (4, 5200))
    (result,) = run_test(stats.norm().rvs, signal.lfilter([1], [1, -0.95], noise)[:, 200:], seed)
    assert not result.flags.any() and result.bound.max() > MARGIN


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("df", "claimed_sd"), [(6, np.sqrt(6 / 4)), (5, 1.2), (8, 1.1)])
def test_a_normal_claim_for_student_t_draws_is_flagged(df, claimed_sd, seed):
    (result,) = run_test(stats.norm(0, claimed_sd).rvs, stats.t(df).rvs(SHAPE, random_state=seed), seed)
    assert result.flags.any()


@pytest.mark.parametrize("seed", range(3))
def test_a_claim_that_differs_only_beyond_two_sd_is_flagged(seed):
    def sample_claim(size, random_state):
        z = random_state.normal(size=size)
        return np.where(z > 2.1, 5 * z, z)

    (result,) = run_test(sample_claim, stats.norm().rvs(SHAPE, random_state=seed), seed)
    assert result.flags.any()


def test_the_bound_covers_the_error_at_the_84_percent_quantile():
    z = stats.norm().rvs(SHAPE, random_state=0)
    (result,) = run_test(stats.norm().rvs, z + 0.15 * np.exp(-8 * (z - 1) ** 2), 0)
    assert result.bound.max() > 0.13


def test_results_are_probabilities_with_errors_in_sd():
    (result,) = run_test(stats.norm().rvs, stats.norm(0.2).rvs((4, 50_000), random_state=0), 0)
    index = np.abs(result.claimed - special.ndtr(1)).argmin()
    assert result.claimed[index] == pytest.approx(special.ndtr(1), abs=1e-4)
    assert result.found[index] == pytest.approx(special.ndtr(0.8), abs=0.005)
    assert (result.claimed - result.found)[index] / result.scale[index] == pytest.approx(0.2, abs=0.04)


@pytest.mark.parametrize(("correlation", "is_right"), [(0.99, True), (0.98, False)])
def test_a_strong_correlation_is_resolved(correlation, is_right):
    claim, truth = (stats.multivariate_normal([0, 0], [[1, rho], [rho, 1]]) for rho in (0.99, correlation))
    marginal, joint = run_test(claim.rvs, truth.rvs(SHAPE, random_state=0), 0, joint=True)
    assert is_confirmed(marginal)
    assert is_confirmed(joint) if is_right else joint.flags.any()
