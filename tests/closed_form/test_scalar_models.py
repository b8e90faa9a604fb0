"""Each closed form against prior times likelihood on a fine grid."""

import numpy as np
import pytest
from bayesverify import closed_form
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

positive, real = st.floats(1.1, 6), st.floats(-4, 4)
counts = st.lists(st.integers(0, 9), min_size=1, max_size=5)


def assert_matches_grid(posterior, low, high, compute_log_joint):
    edges = np.linspace(low, high, 200_001)
    grid, step = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    log_joint = compute_log_joint(grid)
    (name,), weights = posterior.mmse, special.softmax(log_joint)
    mean = weights @ grid
    sd = np.sqrt(weights @ (grid - mean) ** 2)
    expected = [mean, np.interp(0.5, np.cumsum(weights), edges[1:]), sd]
    assert_allclose([posterior.mmse[name], posterior.mmae[name], posterior.sd[name]], expected, atol=1e-3 * sd)
    assert posterior.logpdf(**posterior.map) >= posterior.logpdf(**{name: grid}).max() - 1e-12
    assert_allclose(posterior.log_evidence, special.logsumexp(log_joint) + np.log(step), atol=1e-3)
    assert_allclose(posterior.logpdf(**{name: grid[::9999]}), log_joint[::9999] - posterior.log_evidence, atol=1e-9)
    assert (
        stats.kstest(
            posterior.sample(np.random.default_rng(0), 4000)[name],
            lambda x: np.interp(x, edges[1:], np.cumsum(weights)),
        ).statistic
        < 0.04
    )


@given(counts, positive, positive)
def test_beta_binomial_matches_the_grid(k, a, b):
    posterior = closed_form.beta_binomial.posterior(k, 9, prior_alpha=a, prior_beta=b)
    assert_matches_grid(
        posterior, 0, 1, lambda p: stats.beta.logpdf(p, a, b) + sum(stats.binom.logpmf(value, 9, p) for value in k)
    )


@given(counts, positive, positive)
def test_gamma_poisson_matches_the_grid(k, a, b):
    posterior = closed_form.gamma_poisson.posterior(k, prior_shape=a, prior_rate=b)
    assert_matches_grid(
        posterior,
        0,
        30,
        lambda r: stats.gamma.logpdf(r, a, scale=1 / b) + sum(stats.poisson.logpmf(value, r) for value in k),
    )


@given(st.lists(st.floats(0, 3), min_size=6, max_size=9), positive, positive)
def test_uniform_pareto_matches_the_grid(x, a, m):
    posterior = closed_form.uniform_pareto.posterior(x, prior_shape=a, prior_scale=m)
    assert_matches_grid(
        posterior, max(m, *x), 40 * max(m, *x), lambda t: stats.pareto.logpdf(t, a, scale=m) - len(x) * np.log(t)
    )


@given(st.lists(real, min_size=1, max_size=3), positive, st.floats(0.05, 5))
def test_laplace_prior_matches_the_grid(x, variance, b):
    posterior = closed_form.laplace_prior.posterior(x, noise_var=variance, prior_scale=b)
    assert_matches_grid(
        posterior,
        -20,
        20,
        lambda t: stats.laplace.logpdf(t, scale=b) + sum(stats.norm.logpdf(value, t, variance**0.5) for value in x),
    )


@given(st.lists(real, min_size=1, max_size=3), positive, real, st.floats(0.05, 0.95))
def test_gaussian_mixture_matches_the_grid(x, variance, centre, weight):
    posterior = closed_form.gaussian_mixture.posterior(
        x,
        noise_var=variance,
        prior_weights=[weight, 1 - weight],
        prior_means=[centre, 1],
        prior_vars=[0.25, 1],
    )

    def compute_log_joint(t):
        prior = weight * stats.norm.pdf(t, centre, 0.5) + (1 - weight) * stats.norm.pdf(t, 1, 1)
        return np.log(prior) + sum(stats.norm.logpdf(value, t, variance**0.5) for value in x)

    assert_matches_grid(posterior, -12, 12, compute_log_joint)


@given(real, positive)
def test_the_mmse_of_a_binary_symbol_is_a_tanh(x, variance):
    posterior = closed_form.discrete_symbol.posterior([x], symbols=[1, -1], noise_var=variance)
    assert_allclose(posterior.mmse["symbol"], np.tanh(x / variance), atol=1e-12)
    assert posterior.map["symbol"] * x >= -1e-12 and posterior.mmae["symbol"] * x >= -1e-12


@given(st.integers(0, 9), st.integers(0, 9), st.floats(0.2, 3), st.floats(0.2, 3))
def test_two_categories_equal_the_beta_binomial(k, rest, a, b):
    dirichlet = closed_form.dirichlet_multinomial.posterior([k, rest], prior_alpha=[a, b])
    beta = closed_form.beta_binomial.posterior(k, k + rest, prior_alpha=a, prior_beta=b)
    assert_allclose(
        [dirichlet.mmse["p"][0], dirichlet.mmae["p"][0], dirichlet.log_evidence],
        [beta.mmse["p"], beta.mmae["p"], beta.log_evidence],
        atol=1e-12,
    )
    assert_allclose(dirichlet.map["p"][0], beta.map["p"], atol=1e-9)


@pytest.mark.parametrize(("successes", "reflect"), [(0, lambda p: p), (4, lambda p: 1 - p)])
def test_an_unbounded_density_has_its_mode_on_the_boundary(successes, reflect):
    posterior = closed_form.beta_binomial.posterior(successes, 4, prior_alpha=0.5, prior_beta=0.5)
    assert_allclose(
        reflect(np.array([posterior.map["p"], posterior.mmse["p"], posterior.mmae["p"]])), [0, 0.1, 0.052015], atol=1e-6
    )


def test_a_laplace_posterior_is_accurate_for_data_far_from_the_prior():
    posterior = closed_form.laplace_prior.posterior([1e8], noise_var=1, prior_scale=1)
    assert (posterior.mmse["theta"], posterior.mmae["theta"], posterior.sd["theta"]) == (1e8 - 1, 1e8 - 1, 1)


def test_a_laplace_posterior_is_accurate_for_a_very_narrow_prior():
    posterior = closed_form.laplace_prior.posterior([1.0], noise_var=1, prior_scale=1e-6)
    assert_allclose([posterior.mmse["theta"], posterior.sd["theta"]], [2e-12, np.sqrt(2) * 1e-6], rtol=1e-6)


def test_a_mean_that_does_not_exist_is_infinite():
    assert closed_form.uniform_pareto.posterior([], prior_shape=0.5, prior_scale=1).mmse["upper"] == np.inf
