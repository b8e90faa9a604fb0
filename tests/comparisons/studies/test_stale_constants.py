"""A constant computed from a fixed model's data refutes no right estimator, and excuses no wrong one."""

import numpy as np
import pymc as pm
import pytest
from bayesverify.comparisons import calibrate, check_estimator
from scipy import stats

MEASUREMENTS = np.array([2.4, 0.7, 3.9, 1.6])
COUNTS = np.array([3, 1, 4, 1])


def build_normal_model(y, prior_mean, prior_sd):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", prior_mean, prior_sd), 1, observed=y)
    return model


def get_normal_posterior(y, prior_mean, prior_sd):
    precision = y.size + prior_sd**-2.0
    return stats.norm((y.sum() + prior_mean / prior_sd**2) / precision, precision**-0.5)


def build_poisson_model(counts, alpha, beta):
    with pm.Model() as model:
        pm.Poisson("counts", pm.Gamma("rate", alpha, beta), observed=counts)
    return model


def assert_inconclusive_with_remedy(result):
    assert result.verdict == "inconclusive" and "data=" in result.undecided[0].reason


@pytest.mark.parametrize(
    "get_prior",
    [
        pytest.param(lambda y: (0, 3 * stats.median_abs_deviation(y) + 0.01), id="MAD"),
        pytest.param(lambda y: (np.tanh(y).mean(), 2), id="nonlinear"),
        pytest.param(lambda y: (0, 1 + stats.skew(y) ** 2), id="scale-invariant"),
        pytest.param(lambda y: (y[0], 2), id="data value"),
        pytest.param(lambda y: (int(y.max()), 2), id="truncated maximum"),
        pytest.param(lambda y: (round(np.percentile(y, 70), 1), np.ceil(np.ptp(y))), id="two rounded constants"),
        pytest.param(lambda y: (0, np.ceil(y.std())), id="rounded sd"),
    ],
)
def test_right_estimator_with_a_prior_from_the_data_is_inconclusive(get_prior):
    model = build_normal_model(MEASUREMENTS, *get_prior(MEASUREMENTS))
    result = check_estimator(model, mmse=lambda y: get_normal_posterior(y, *get_prior(y)).mean(), simulations=20)
    assert_inconclusive_with_remedy(result)


def test_rounded_statistic_that_is_equal_on_most_datasets_is_inconclusive():
    y = MEASUREMENTS / 3
    model = build_normal_model(y, 0, np.ceil(y.std()))
    result = check_estimator(model, mmse=lambda y: get_normal_posterior(y, 0, np.ceil(y.std())).mean(), simulations=30)
    assert_inconclusive_with_remedy(result)


@pytest.mark.parametrize(
    "get_prior",
    [lambda counts: (1 + counts.sum(), 2), lambda counts: (2, 1 / (0.5 + counts.mean()))],
    ids=["sum", "reciprocal mean"],
)
def test_right_estimator_with_a_prior_from_the_counts_is_inconclusive(get_prior):
    def estimate_rate(counts):
        alpha, beta = get_prior(counts)
        return (alpha + counts.sum()) / (beta + counts.size)

    model = build_poisson_model(COUNTS, *get_prior(COUNTS))
    assert_inconclusive_with_remedy(check_estimator(model, mmse=estimate_rate, simulations=20))


def test_right_estimator_with_bounds_from_the_data_is_inconclusive():
    def get_bounds(y):
        return np.floor(y.min()) - 5, np.ceil(y.max()) + 5

    def estimate_mu(y):
        return stats.truncnorm.mean(*(2 * (np.array(get_bounds(y)) - y.mean())), y.mean(), 0.5)

    with pm.Model() as model:
        pm.Normal("y", pm.Uniform("mu", *get_bounds(MEASUREMENTS)), 1, observed=MEASUREMENTS)
    assert_inconclusive_with_remedy(check_estimator(model, mmse=estimate_mu, simulations=20))


def test_right_estimator_with_weights_from_the_data_is_inconclusive():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1), np.sqrt(1 + MEASUREMENTS**2), observed=MEASUREMENTS)
    result = check_estimator(
        model, mmse=lambda y: np.sum(y / (1 + y**2)) / (1 + np.sum(1 / (1 + y**2))), simulations=10
    )
    assert_inconclusive_with_remedy(result)


@pytest.mark.parametrize(("factor", "expected"), [(2, "agree"), (3, "disagree")])
def test_builder_decides_an_estimator_with_a_prior_from_the_data(factor, expected):
    result = check_estimator(
        lambda y: build_normal_model(y, 0, 2 * y.std()),
        data=MEASUREMENTS,
        mmse=lambda y: get_normal_posterior(y, 0, factor * y.std()).mean(),
        simulations=5,
    )
    assert result.verdict == expected


@pytest.mark.parametrize(("alpha", "beta"), [(2, 1), (3, 10), (np.e, np.sqrt(2))])
def test_counting_only_nonzero_entries_disagrees(alpha, beta):
    result = check_estimator(
        build_poisson_model(COUNTS, alpha, beta),
        mmse=lambda counts: (alpha + counts.sum()) / (beta + np.count_nonzero(counts)),
        simulations=20,
    )
    assert result.verdict == "disagree"


@pytest.mark.parametrize(
    ("y", "estimate_mu"),
    [
        pytest.param([1, 2, 3], lambda y: 3 * np.median(y) / 4, id="median on symmetric data"),
        pytest.param([1, 2, 3], lambda y: np.abs(y).sum() / 4, id="absolute values on positive data"),
        pytest.param([1, 2, 3], lambda y: 1.5, id="constant"),
        pytest.param([0.3, -0.1, 0.2], lambda y: np.clip(y, -1, 1).sum() / 4, id="clipping on small data"),
        pytest.param([0, 0, 0], np.mean, id="no shrinkage on placeholder data"),
    ],
)
def test_wrong_estimator_that_is_right_on_the_models_data_disagrees(y, estimate_mu):
    assert check_estimator(build_normal_model(y, 0, 1), mmse=estimate_mu, simulations=20).verdict == "disagree"


def test_ignoring_a_bound_of_zero_disagrees():
    with pm.Model() as model:
        pm.Normal("y", pm.TruncatedNormal("mu", 1, 1, lower=0), 1, observed=MEASUREMENTS + 10)
    assert check_estimator(model, mmse=lambda y: (1 + y.sum()) / 5, simulations=10).verdict == "disagree"


@pytest.mark.parametrize("is_wrong", [lambda y: True, lambda y: y[0] < 0], ids=["always", "on other data"])
def test_wrong_estimator_with_an_arbitrary_design_disagrees(is_wrong):
    design, prior_sd = np.random.default_rng(0).normal(size=(4, 2)), np.pi
    with pm.Model() as model:
        pm.Normal("y", design @ pm.Normal("beta", 0, prior_sd, shape=2), 1, observed=MEASUREMENTS)

    def estimate_beta(y):
        penalty = 1 / prior_sd if is_wrong(y) else prior_sd**-2
        return np.linalg.solve(design.T @ design + penalty * np.eye(2), design.T @ y)

    assert check_estimator(model, mmse=estimate_beta, simulations=10).verdict == "disagree"


def test_right_sampler_with_a_prior_from_the_data_is_inconclusive():
    def sample_mu(y, rng):
        return {"mu": get_normal_posterior(y, y.max() + 2, 0.5).rvs(100, rng)}

    model = build_normal_model(MEASUREMENTS, MEASUREMENTS.max() + 2, 0.5)
    result = calibrate(model, sampler=sample_mu, simulations=100)
    assert result.verdict == "inconclusive" and result.p_value < 1e-3 and "data=" in result.notes[0]


def test_sampler_that_is_wrong_only_on_other_data_disagrees():
    def sample_rate(counts, rng):
        return {"rate": rng.gamma(2 + counts.sum(), 1 / (2 + np.count_nonzero(counts)), 100)}

    assert calibrate(build_poisson_model(COUNTS, 2, 2), sampler=sample_rate, simulations=150).verdict == "disagree"
