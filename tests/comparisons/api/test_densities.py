"""Claims of a distribution, a log density or the log evidence."""

import numpy as np
import pymc as pm
import pytest
from bayesverify import closed_form, models
from bayesverify.comparisons import compare
from scipy import stats

from .examples import (
    COVARIANCE,
    GAMMA,
    MEAN,
    REGRESSION_INPUTS,
    build_gaussian_model,
    build_model,
    compute_verdict,
)

VARIANCES = np.diag(COVARIANCE)


@pytest.fixture(scope="module")
def regression():
    """A model with four coupled unknowns, and its posterior."""
    module, inputs = models.linear_regression, REGRESSION_INPUTS
    return module.model(**inputs), closed_form.linear_regression.posterior(**inputs)


@pytest.mark.parametrize(
    "create_claim",
    [
        lambda a: {"claim": {"rate": stats.gamma(a, scale=0.2)}},
        lambda a: {"claim": {"rate": stats.make_distribution(stats.gamma)(a=a) * 0.2}},
        lambda a: {"logpdf": stats.gamma(a, scale=0.2).logpdf},
        lambda a: {"logpdf": lambda rate: (a - 1) * np.log(rate) - 5 * rate},
        lambda a: {"logpdf": lambda point: stats.gamma.logpdf(point["rate"], a, scale=0.2)},
    ],
    ids=["frozen distribution", "random variable", "method", "unnormalised function", "function of a dict"],
)
def test_density_is_checked_in_each_form(poisson_model, create_claim):
    verdicts = [compute_verdict(poisson_model, **create_claim(shape)) for shape in (5, 5 + 3e-5, 6)]
    assert verdicts == ["agree", "disagree", "disagree"]


def test_wrong_estimator_beside_a_right_density_disagrees(poisson_model):
    assert compute_verdict(poisson_model, {"rate": GAMMA}, mmae={"rate": 1.0}) == "disagree"


def test_right_density_does_not_confirm_an_unchecked_estimator(regression):
    result = compare(*regression, sample=False)
    assert [check.verdict for check in result.checks if check.key.aspect == "density"] == ["agree"]
    assert result.verdict == "inconclusive"


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        pytest.param(stats.multivariate_normal(MEAN, COVARIANCE), "agree", id="joint"),
        pytest.param(stats.multivariate_normal(MEAN, np.diag(VARIANCES)), "disagree", id="joint without correlations"),
        pytest.param(stats.norm(MEAN, np.sqrt(VARIANCES)), "agree", id="marginals"),
        pytest.param(stats.norm(MEAN, 1), "disagree", id="marginals with a wrong sd"),
    ],
)
def test_distribution_of_a_vector_is_checked(distribution, expected):
    assert compute_verdict(build_gaussian_model(), {"x": distribution}) == expected


def test_distribution_on_a_simplex_is_checked():
    model = models.dirichlet_multinomial.model([3, 2, 1, 0, 4], prior_alpha=1)
    verdicts = [compute_verdict(model, {"p": stats.dirichlet([4, 3, 2, 1, last])}) for last in (5, 5.001)]
    assert verdicts == ["agree", "disagree"]


def test_discrete_distribution_is_checked():
    model = build_model(lambda: pm.Binomial("detected", pm.Poisson("n", 8), 0.25, observed=3))
    assert [compute_verdict(model, {"n": stats.poisson(mean, loc=3)}) for mean in (6, 6.001)] == ["agree", "disagree"]


@pytest.mark.parametrize(
    "add_variable",
    [lambda x: pm.Normal("y"), lambda x: pm.Gamma("y", 2, 1), lambda x: pm.Gumbel("y", x[0], 1)],
    ids=["Gaussian", "independent", "coupled"],
)
def test_multivariate_marginal_claims_its_correlations(add_variable):
    with build_gaussian_model() as model:
        add_variable(model["x"])
    claims = [{"x": stats.multivariate_normal(MEAN, covariance)} for covariance in (COVARIANCE, np.diag(VARIANCES))]
    assert [compute_verdict(model, claim, sample=True) for claim in claims] == ["agree", "disagree"]


@pytest.mark.parametrize(
    ("define", "distribution"),
    [
        pytest.param(lambda: pm.NormalMixture("x", w=[0.9, 0.1], mu=[0, 80]), stats.norm(), id="mode"),
        pytest.param(lambda: pm.Normal("x"), stats.truncnorm(-9, 4), id="tail"),
    ],
)
def test_density_that_omits_mass_disagrees(define, distribution):
    assert compute_verdict(build_model(define), {"x": distribution}) == "disagree"
    assert compute_verdict(build_model(define), logpdf=distribution.logpdf) == "disagree"


def test_distribution_that_omits_a_truncation_disagrees():
    model = build_model(lambda: pm.TruncatedNormal("x", 0, 1, lower=-3))
    assert compute_verdict(model, {"x": stats.norm()}) == "disagree"


def test_logpdf_is_read_on_the_declared_support():
    model = build_model(lambda: pm.TruncatedNormal("x", 0, 1, lower=-3))
    assert compute_verdict(model, logpdf=lambda x: -(x**2) / 2) == "agree"


def test_log_evidence_is_checked_through_a_normalised_density(regression):
    model, posterior = regression
    values = posterior.log_evidence + np.array([0, 1e-5])
    assert [compute_verdict(model, logpdf=posterior.logpdf, log_evidence=each) for each in values] == [
        "agree",
        "disagree",
    ]


def test_log_evidence_without_a_method_asks_for_the_density(regression):
    model, posterior = regression
    (check,) = compare(model, log_evidence=posterior.log_evidence, sample=False).checks
    assert check.verdict == "inconclusive" and "pass logpdf" in check.reason


def test_log_evidence_of_a_gaussian_is_checked():
    assert [compute_verdict(build_gaussian_model(), log_evidence=value) for value in (0, 1e-5)] == ["agree", "disagree"]


def test_density_beside_a_log_evidence_must_be_normalised():
    distribution = stats.multivariate_normal(MEAN, COVARIANCE)
    verdict = compute_verdict(build_gaussian_model(), logpdf=lambda x: 1 + distribution.logpdf(x), log_evidence=0)
    assert verdict == "disagree"


def test_closed_form_with_an_ill_conditioned_covariance_agrees():
    times = np.linspace(0, 1, 30)
    covariance, data = np.exp(-(np.subtract.outer(times, times) ** 2) / 0.18) + 1e-10 * np.eye(30), np.sin(6 * times)
    model = build_model(lambda: pm.Normal("y", pm.MvNormal("signal", 0, covariance), 0.1, observed=data))
    posterior = closed_form.signal_in_noise.posterior(data, signal_cov=covariance, noise_cov=0.01)
    compare(model, posterior, sample=False).assert_agrees()


@pytest.mark.parametrize("estimator", ["mmse", "map"])
def test_closed_form_with_nan_for_an_existing_estimator_disagrees(poisson_model, estimator):
    posterior = closed_form.gamma_poisson.posterior([0, 1, 2, 0], prior_shape=2, prior_rate=1)
    getattr(posterior, estimator)["rate"] = np.nan
    assert compute_verdict(poisson_model, posterior) == "disagree"
