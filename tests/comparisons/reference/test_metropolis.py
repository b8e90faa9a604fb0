"""Chains that start from exact draws keep the target distribution, so their last points are independent draws of it."""

import numpy as np
import pytest
from bayesverify.comparisons.modes.mode import Mode
from bayesverify.comparisons.reference.mcmc.metropolis import ModeMixture, sample_metropolis
from numpy.testing import assert_array_equal
from scipy import stats

from ..numpy_density import NumpyDensity

CHAIN_COUNT, SWEEP_COUNT = 2000, 20
MIN_P_VALUE = 1e-4
TWO_MODES = stats.Mixture([stats.Normal(mu=-30, sigma=0.1), stats.Normal(mu=30, sigma=2)], weights=[0.2, 0.8])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def create_mode(point, sd, log_density=0.0):
    return Mode(np.array(point, dtype=float), log_density, np.diag(np.array(sd, dtype=float)))


def run_chains(density, starts, rng, mixtures=(), tune=0):
    """The last point of each chain."""
    basis, starts = np.eye(density.continuous_count), np.reshape(starts, (CHAIN_COUNT, -1)).astype(float)
    with np.errstate(all="ignore"):
        return sample_metropolis(density, basis, mixtures, starts, rng, draws=SWEEP_COUNT, tune=tune).points[:, -1]


def assert_distributed_as(values, cdf):
    assert stats.kstest(values, cdf).pvalue > MIN_P_VALUE


def assert_discretely_distributed_as(values, distribution, rng):
    """The randomised probability integral transform is uniform."""
    assert_distributed_as(distribution.cdf(values) - rng.random(len(values)) * distribution.pmf(values), "uniform")


def test_random_walk_preserves_a_density_with_a_support_boundary(rng):
    density = NumpyDensity(lambda x: -x[..., 0], 1, support=lambda x: x[..., 0] > 0)
    starts = rng.exponential(size=CHAIN_COUNT)
    points = run_chains(density, starts, rng)[:, 0]
    assert_distributed_as(points, "expon")
    assert np.mean(points != starts) > 0.99


@pytest.mark.parametrize(
    "distribution", [stats.binom(6, 0.15, loc=-2), stats.poisson(1.5)], ids=["finite", "unbounded"]
)
def test_discrete_moves_converge_to_the_distribution(rng, distribution):
    density = NumpyDensity(lambda x: distribution.logpmf(x[..., 0]), 1, discrete_limits=[distribution.support()])
    points = run_chains(density, np.full(CHAIN_COUNT, 3), rng, tune=40)
    assert_discretely_distributed_as(points[:, 0], distribution, rng)


def test_proposals_with_wrong_masses_give_separated_modes_their_true_weights(rng):
    mixture = ModeMixture([create_mode([-30], [0.15], 3), create_mode([30.5], [2])], np.arange(1))
    density = NumpyDensity(lambda x: TWO_MODES.logpdf(x[..., 0]), 1)
    assert_distributed_as(run_chains(density, np.full(CHAIN_COUNT, -30), rng, [mixture])[:, 0], TWO_MODES.cdf)


def test_proposals_for_separate_blocks_preserve_each_marginal(rng):
    mixtures = [ModeMixture([create_mode([1], [0.7])], np.array([index])) for index in range(2)]
    density = NumpyDensity(lambda x: -(x[..., 0] ** 2) / 2 - np.abs(x[..., 1]), 2)
    points = run_chains(density, np.c_[rng.normal(size=CHAIN_COUNT), rng.laplace(size=CHAIN_COUNT)], rng, mixtures)
    assert_distributed_as(points[:, 0], "norm")
    assert_distributed_as(points[:, 1], "laplace")


def test_proposals_move_a_label_together_with_its_continuous_coordinate(rng):
    def compute_log_density(points):
        x, label = np.moveaxis(points, -1, 0)
        return stats.bernoulli.logpmf(label, 0.8) + stats.norm.logpdf(x, 60 * label - 30, 0.1 + 1.9 * label)

    mixture = ModeMixture([create_mode([-30, 0], [0.1]), create_mode([30, 1], [2], -4)], np.arange(2))
    density = NumpyDensity(compute_log_density, 2, discrete_limits=[(0, 1)])
    points = run_chains(density, np.tile([-30, 0], (CHAIN_COUNT, 1)), rng, [mixture])
    assert_distributed_as(points[:, 0], TWO_MODES.cdf)


@pytest.mark.parametrize("sd", [1e-2, 1e2])
def test_tuning_adapts_the_step_to_the_scale(rng, sd):
    density = NumpyDensity(lambda x: -((x[..., 0] / sd) ** 2) / 2, 1)
    assert_distributed_as(run_chains(density, np.zeros(CHAIN_COUNT), rng, tune=200)[:, 0] / sd, "norm")


def test_starts_are_not_modified(rng):
    starts = np.zeros((4, 1))
    sample_metropolis(NumpyDensity(lambda x: -(x[..., 0] ** 2), 1), np.eye(1), [], starts, rng, draws=5, tune=5)
    assert_array_equal(starts, 0)
