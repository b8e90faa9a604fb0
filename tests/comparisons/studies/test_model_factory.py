"""Models that depend on their data, or cannot be simulated."""

import sys

import numpy as np
import pymc as pm
import pytest
from bayesverify import models
from bayesverify.comparisons import InputError, calibrate, check_estimator


def estimate_rate(counts):
    return {"rate": (2 + counts.sum()) / (1 + counts.size)}


def build_normal_model(y=(0.0, 0.0, 0.0)):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 1, 1), 1, observed=y)
    return model


def estimate_mu(y):
    return {"mu": (1 + y.sum()) / (1 + y.size)}


def build_pareto_model(data):
    with pm.Model() as model:
        transform = pm.distributions.transforms.Interval(max(1.0, np.max(data)), None)
        pm.Uniform("data", 0, pm.Pareto("upper", 3, 1, default_transform=transform), observed=data)
    return model


def estimate_pareto_mode(data):
    """The posterior is Pareto(3 + n, max(1, data))."""
    return max(1.0, data.max())


def estimate_pareto_mean(data):
    return estimate_pareto_mode(data) * (3 + data.size) / (2 + data.size)


def build_lagged_model(y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 0, 0.5) * np.append(0, y[:-1]), 1, observed=y)
    return model


def estimate_slope(y):
    return {"a": y[1:] @ y[:-1] / (y[:-1] @ y[:-1] + 4)}


def simulate_lagged(rng):
    a, y = rng.normal(0, 0.5), [0.0]
    for noise in rng.normal(size=8):
        y.append(a * y[-1] + noise)
    return {"a": a, "y": y[1:]}


def build_log_model(y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 1, 1), 1, observed=np.log(y))
    return model


def simulate_log_normal(rng):
    mu = rng.normal(1, 1)
    return {"mu": mu, "y": rng.lognormal(mu, 1, 3)}


PARETO_DATA = [0.5, 3.0, 1.2]
SERIES = np.sin(np.arange(1, 9.0))


def test_flat_prior_cannot_be_simulated():
    with pytest.raises(InputError, match=r"flat prior.*datasets="):
        check_estimator(models.gaussian_linear.model(np.ones(2), [0, 0], noise_cov=1), mmse=np.mean)


def test_flat_prior_is_checked_on_supplied_datasets():
    model = models.gaussian_linear.model(np.ones(2), [0, 0], noise_cov=1)
    check_estimator(model, mmse=lambda data: data.mean(), datasets=[[1, 2], {"data": [5.5, -3]}]).assert_agrees()


@pytest.mark.parametrize("study", [lambda model: check_estimator(model, mmse=estimate_pareto_mean), calibrate])
def test_fixed_bound_from_the_data_is_rejected(study):
    with pytest.raises(InputError, match=r"maximum of data.*stale"):
        study(build_pareto_model(PARETO_DATA))


def test_builder_with_a_bound_from_the_data_agrees_and_has_risks():
    result = check_estimator(
        build_pareto_model, data=PARETO_DATA, mmse=estimate_pareto_mean, map=estimate_pareto_mode, simulations=60
    )
    assert result.verdict == "agree" and result.risks


def test_builder_with_a_bound_from_the_data_is_calibrated():
    calibrate(build_pareto_model, data=PARETO_DATA, bound=0.25).assert_agrees()


def test_fixed_lagged_regressor_is_rejected():
    with pytest.raises(InputError, match="repeats values of y"):
        check_estimator(build_lagged_model(SERIES), mmse=estimate_slope)


def test_builder_with_a_lagged_regressor_agrees_without_risks():
    result = check_estimator(build_lagged_model, data=SERIES, mmse=estimate_slope, simulations=30)
    assert result.verdict == "agree" and not result.risks and result.notes


def test_builder_with_a_lagged_regressor_needs_a_simulator_for_calibration():
    with pytest.raises(InputError, match="simulator="):
        calibrate(build_lagged_model, data=SERIES)


def test_builder_with_a_lagged_regressor_is_calibrated_with_a_simulator():
    calibrate(build_lagged_model, simulator=simulate_lagged, bound=0.25).assert_agrees()


@pytest.mark.filterwarnings("ignore:Data in y contains missing values")
@pytest.mark.parametrize(("divisor", "expected"), [(1, "inconclusive"), (2, "disagree")])
def test_simulations_outside_the_domain_of_a_builder_refute_nothing(divisor, expected):
    result = check_estimator(
        build_log_model, data=[0.5, 2.0, 7.0], mmse=lambda y: estimate_mu(np.log(y) / divisor), simulations=10
    )
    assert result.verdict == expected and not result.risks
    assert all((failure.data["y"] > 0).all() for failure in result.failures)


def test_transforming_builder_agrees_with_a_simulator():
    result = check_estimator(
        build_log_model, simulator=simulate_log_normal, mmse=lambda y: estimate_mu(np.log(y)), simulations=5
    )
    assert result.verdict == "agree" and result.risks


def test_transforming_builder_needs_a_simulator_for_calibration():
    with pytest.raises(InputError, match="simulator="):
        calibrate(build_log_model, data=[0.5, 2.0, 7.0])


@pytest.mark.parametrize(
    "arguments",
    [
        {"model": lambda: sys.exit(0)},
        {"model": lambda y: sys.exit(0), "data": [1.0]},
        {"model": build_normal_model, "simulator": lambda rng: sys.exit(0)},
    ],
    ids=["factory", "builder", "simulator"],
)
def test_function_that_exits_during_setup_is_rejected(arguments):
    with pytest.raises(InputError, match="SystemExit"):
        check_estimator(mmse=estimate_mu, **arguments)


def test_builder_that_exits_on_one_dataset_leaves_it_undecided():
    result = check_estimator(
        lambda y: build_normal_model(y) if y[0] > 0 else sys.exit(0), mmse=estimate_mu, datasets=[[1, 2], [-1, 2]]
    )
    assert result.verdict == "inconclusive" and [example.data["y"][0] for example in result.undecided] == [-1]


def test_fractional_data_after_integer_data_are_not_truncated():
    datasets = [[1, 2, 3], [1.9, 2.9, 0.5]]
    check_estimator(build_normal_model([1, 2, 3]), mmse=estimate_mu, datasets=datasets).assert_agrees()


def test_builder_accepts_datasets_of_different_sizes():
    check_estimator(build_normal_model, mmse=estimate_mu, datasets=[[1, 2, 3], [1.9, 2.9]]).assert_agrees()


def test_fractional_counts_are_rejected(poisson_model):
    with pytest.raises(InputError, match=r"datasets\[1\].*whole numbers"):
        check_estimator(poisson_model, mmse=estimate_rate, datasets=[[1, 2, 3, 0], [1.9, 2, 3, 0]])


@pytest.fixture
def tilted_model():
    with build_normal_model() as model:
        pm.Potential("tilt", 2 * model["mu"])
    return model


@pytest.mark.parametrize("study", [lambda model: check_estimator(model, mmse=estimate_mu), calibrate])
def test_potential_cannot_be_simulated(tilted_model, study):
    with pytest.raises(InputError, match="Potential 'tilt'"):
        study(tilted_model)


@pytest.mark.parametrize(("tilt", "expected"), [(2, "agree"), (0, "disagree")])
def test_potential_counts_on_supplied_datasets(tilted_model, tilt, expected):
    assert (
        check_estimator(tilted_model, mmse=lambda y: (1 + tilt + y.sum()) / 4, datasets=[[1, 2, 3]]).verdict == expected
    )


@pytest.mark.parametrize("shape", [(), (3,)])
def test_prior_that_overflows_cannot_be_simulated(shape):
    with pm.Model() as model:
        variance = pm.InverseGamma("variance", 0.001, 0.001, shape=shape)
        pm.Normal("y", 0, pm.math.sqrt(variance), observed=np.ones((6, *shape)))
    with pytest.raises(InputError, match=r"very vague prior.*datasets="):
        check_estimator(model, mmse=lambda y: (0.001 + np.sum(y**2, axis=0) / 2) / 2.001)
