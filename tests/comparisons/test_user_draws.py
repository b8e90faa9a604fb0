"""Another sampler's draws are under test."""

import arviz as az
import emcee
import numpy as np
import pymc as pm
import pytest
from bayesverify import closed_form
from bayesverify.comparisons import Cause, InputError, assert_agrees, compare
from scipy import stats

GAMMA = {"rate": stats.gamma(5, scale=0.2)}
LINEAR = closed_form.gaussian_linear.posterior([[1, 1], [1, 1.5], [1, 2]], [1, 2, 2], noise_cov=0.5, prior_cov=4)


@pytest.fixture
def rng(bayesverify_seed):
    return np.random.default_rng(bayesverify_seed)


def sample_metropolis(rng, log_density, temperature=1, step_count=6000, chain_count=16):
    z, draws = rng.normal(size=chain_count), []
    for _ in range(step_count):
        proposal = z + rng.normal(size=chain_count)
        z = np.where(
            np.log(rng.random(chain_count)) < (log_density(proposal) - log_density(z)) / temperature, proposal, z
        )
        draws.append(z)
    return {"rate": np.exp(np.transpose(draws)[:, 200:])}


def compute_log_density(z):
    """Of z = log(rate), Jacobian included."""
    return 5 * z - 5 * np.exp(z)


def test_emcee_draws_agree(bayesverify_seed, rng):
    sampler = emcee.EnsembleSampler(32, 2, lambda theta: LINEAR.logpdf(theta=theta), vectorize=True)
    sampler.random_state = np.random.RandomState(bayesverify_seed).get_state()
    sampler.run_mcmc(rng.normal(size=(32, 2)), 10_500)
    idata = az.from_emcee(sampler, var_names=["theta"], slices=[slice(0, 2)]).sel(draw=slice(500, None))
    assert_agrees(None, LINEAR, idata=idata)


def test_correct_metropolis_sampler_agrees(rng):
    assert_agrees(None, GAMMA, idata=sample_metropolis(rng, compute_log_density))


@pytest.mark.parametrize(
    "create_draws",
    [
        pytest.param(lambda rng: sample_metropolis(rng, lambda z: compute_log_density(z) - z), id="missing Jacobian"),
        pytest.param(
            lambda rng: sample_metropolis(rng, compute_log_density, temperature=1.3), id="wrong acceptance ratio"
        ),
        pytest.param(
            lambda rng: {"rate": np.vstack([rng.gamma(5, 0.2, (3, 9000)), np.ones((1, 9000))])},
            id="constant chain",
        ),
        pytest.param(lambda rng: {"rate": np.ones((4, 9000))}, id="always the mean"),
    ],
)
def test_incorrect_sampler_is_the_cause_of_disagreement(rng, create_draws):
    result = compare(None, GAMMA, idata=create_draws(rng))
    assert result.verdict == "disagree"
    assert {check.cause for check in result.checks if check.verdict == "disagree"} == {Cause.SAMPLER}


@pytest.mark.parametrize(
    "variances",
    [np.diag(LINEAR.cov), 1 / np.diag(np.linalg.inv(LINEAR.cov))],
    ids=["right marginals", "mean field"],
)
def test_draws_with_the_right_mean_and_a_wrong_covariance_disagree(rng, variances):
    result = compare(None, LINEAR, idata={"theta": rng.normal(LINEAR.mean, np.sqrt(variances), (4, 5000, 2))})
    assert result.verdict == "disagree" and result.checks[0].verdict == "agree"


@pytest.mark.parametrize("draw_count", [1, 20, 300])
def test_too_few_draws_report_the_required_count(rng, draw_count):
    result = compare(None, GAMMA, idata={"rate": rng.gamma(5, 0.2, (2, draw_count))})
    assert result.verdict == "inconclusive" and "are needed" in str(result)


@pytest.mark.parametrize(
    ("distribution", "shape"),
    [(stats.gamma(5, scale=0.2), (1, 30_000)), (stats.cauchy(), (4, 8000)), (stats.poisson(2.3), (4, 8000))],
    ids=["one chain", "heavy tails", "discrete"],
)
def test_independent_draws_of_the_claimed_distribution_agree(rng, distribution, shape):
    assert_agrees(None, {"x": distribution}, idata={"x": distribution.rvs(shape, random_state=rng)})


def test_discrete_draws_with_only_the_right_mean_disagree(rng):
    assert compare(None, {"x": stats.poisson(2.3)}, idata={"x": rng.binomial(5, 0.46, (4, 8000))}).verdict == "disagree"


def test_map_is_not_checkable_without_a_model(rng):
    result = compare(None, mmse={"rate": 1}, map={"rate": 0.8}, idata={"rate": rng.gamma(5, 0.2, (4, 8000))})
    assert result.verdict == "inconclusive"
    assert {check.estimator: check.cause for check in result.checks} == {"mmse": None, "map": Cause.UNCHECKABLE}


def test_map_is_checked_against_the_model(rng, poisson_model):
    assert_agrees(poisson_model, mmse={"rate": 1}, map={"rate": 0.8}, idata={"rate": rng.gamma(5, 0.2, (4, 8000))})


def test_wrong_draws_disagree_although_the_model_confirms_the_claim(rng, poisson_model):
    assert compare(poisson_model, GAMMA, idata={"rate": rng.gamma(5, 0.24, (4, 8000))}).verdict == "disagree"


def test_netcdf_file_of_pymc_draws_agrees(poisson_model, tmp_path, bayesverify_seed):
    pm.sample(8000, chains=4, model=poisson_model, random_seed=bayesverify_seed, progressbar=False).to_netcdf(
        tmp_path / "draws.nc"
    )
    assert_agrees(None, GAMMA, idata=tmp_path / "draws.nc")


@pytest.mark.parametrize(
    ("idata", "message"),
    [
        ({"rate": np.ones(100)}, r"shape \(chain, draw"),
        ({"rates": np.ones((2, 100))}, "Did you mean 'rates'"),
        ({"rate": np.full((2, 100), np.nan)}, "must be finite"),
        ({"rate": np.ones((2, 100, 3))}, "shape"),
        ("missing.nc", "there is no file"),
        (__file__, "not a netCDF file"),
        (np.ones((2, 100)), "must be a DataTree"),
    ],
)
def test_invalid_draws_are_refused(idata, message):
    with pytest.raises(InputError, match=message):
        compare(None, GAMMA, idata=idata)
