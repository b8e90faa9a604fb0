import tracemalloc

import numpy as np
import pytest
from bayesverify.closed_form import InputError, gaussian_linear, linear_regression, signal_in_noise
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import inv
from numpy.testing import assert_allclose
from scipy import stats

seeds, sizes = st.integers(0, 2**32), st.integers(1, 7)
kinds = st.sampled_from(["scalar", "vector", "matrix"])


def draw_covariance(rng, size, kind):
    """A covariance in the form `kind`, and the same covariance as a matrix."""
    if kind == "matrix":
        root = rng.normal(size=(size, size))
        return (root @ root.T + 0.3 * np.eye(size),) * 2
    variances = rng.uniform(0.2, 3, size if kind == "vector" else None)
    return variances, np.eye(size) * variances


@given(seeds, sizes, sizes, kinds, kinds, st.sampled_from(["auto", "gain", "information"]))
def test_posterior_equals_the_conditional_of_the_joint_gaussian(seed, n, p, noise_kind, prior_kind, form):
    rng = np.random.default_rng(seed)
    H, x, mu = rng.normal(size=(n, p)), rng.normal(size=n), rng.normal(size=p)
    (noise, R_w), (prior, R) = draw_covariance(rng, n, noise_kind), draw_covariance(rng, p, prior_kind)
    posterior = gaussian_linear.posterior(H, x, noise_cov=noise, prior_mean=mu, prior_cov=prior, form=form)
    gain = R @ H.T @ inv(H @ R @ H.T + R_w)
    mean, cov = mu + gain @ (x - H @ mu), R - gain @ H @ R
    assert_allclose(posterior.mmse["theta"], mean, atol=1e-10)
    assert_allclose(posterior.cov, cov, atol=1e-10)
    assert_allclose([*posterior.sd["theta"] ** 2, posterior.bayes_mse], [*np.diag(cov), np.trace(cov)], atol=1e-10)
    assert_allclose(posterior.log_evidence, stats.multivariate_normal.logpdf(x, H @ mu, H @ R @ H.T + R_w))
    assert_allclose(posterior.logpdf(theta=mu), stats.multivariate_normal.logpdf(mu, mean, cov))
    assert_allclose(gaussian_linear.lmmse_matrix(R @ H.T, H @ R @ H.T + R_w), gain, atol=1e-10)


@given(seeds, sizes, st.integers(2, 7), st.integers(0, 6))
def test_a_singular_prior_gives_the_gain_form_posterior(seed, n, p, rank):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(p, min(rank, p - 1)))
    H, x, mu, R = rng.normal(size=(n, p)), rng.normal(size=n), rng.normal(size=p), root @ root.T
    posterior = gaussian_linear.posterior(H, x, noise_cov=1, prior_mean=mu, prior_cov=R)
    gain = R @ H.T @ inv(H @ R @ H.T + np.eye(n))
    assert_allclose(posterior.mean, mu + gain @ (x - H @ mu), atol=1e-9)
    assert_allclose(posterior.cov, R - gain @ H @ R, atol=1e-9)


@pytest.mark.parametrize("shape", [(6, 2), (2, 5)])
def test_draws_have_the_stated_moments(shape):
    rng = np.random.default_rng(0)
    posterior = gaussian_linear.posterior(rng.normal(size=shape), rng.normal(size=shape[0]), noise_cov=0.5, prior_cov=2)
    draws = posterior.sample(rng, 200_000)["theta"]
    assert_allclose(draws.mean(axis=0), posterior.mean, atol=0.02)
    assert_allclose(np.cov(draws.T), posterior.cov, atol=0.03)


def test_unobserved_directions_keep_their_variance():
    assert_allclose(
        gaussian_linear.posterior([[1, 2, 2]], [1], noise_cov=1, prior_cov=1).sd["theta"] ** 2,
        [0.9, 0.6, 0.6],
    )


def test_the_gain_form_keeps_a_tiny_variance():
    posterior = gaussian_linear.posterior([[1, 0, 0]], [1], noise_cov=1e-10, prior_cov=1e10)
    assert_allclose(posterior.sd["theta"] ** 2, [1e-10, 1e10, 1e10], rtol=1e-9)
    assert_allclose(posterior.cov[0, 0], 1e-10, rtol=1e-9)


@pytest.mark.parametrize("condition", [1, 1e3, 1e5, 1e9])
@pytest.mark.parametrize("prior_cov", [None, 1e6])
def test_the_fast_path_for_tall_designs_loses_no_digits(condition, prior_cov):
    rng = np.random.default_rng(0)
    H = rng.normal(size=(30_000, 30)) * np.geomspace(1, 1 / condition, 30) @ stats.ortho_group.rvs(30, random_state=rng)
    x = H @ rng.normal(size=30) + rng.normal(size=len(H))
    q, r = np.linalg.qr(np.vstack([H, np.eye(30) / np.sqrt(prior_cov or np.inf)]))
    posterior, sd = (
        gaussian_linear.posterior(H, x, noise_cov=1, prior_cov=prior_cov),
        np.linalg.norm(inv(r), axis=1),
    )
    assert_allclose(posterior.sd["theta"], sd, rtol=1e-13 * condition)
    assert_allclose((posterior.mean - inv(r) @ (x @ q[: len(x)])) / sd, 0, atol=1e-11 * condition)


def test_a_wide_design_allocates_no_square_matrix():
    rng = np.random.default_rng(0)
    H, x = rng.normal(size=(40, 40_000)), rng.normal(size=40)
    tracemalloc.start()
    posterior = gaussian_linear.posterior(H, x, noise_cov=1, prior_cov=1)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * H.nbytes
    assert_allclose(posterior.mean, H.T @ np.linalg.solve(H @ H.T + np.eye(40), x), atol=1e-13)


def test_a_covariance_beyond_the_size_limit_is_rejected():
    posterior = gaussian_linear.posterior(np.ones((1, 40_000)), [1], noise_cov=1, prior_cov=1)
    with pytest.raises(InputError, match="limit"):
        _ = posterior.cov


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("p", [2, 6])
def test_a_batch_equals_a_loop(axis, p):
    rng = np.random.default_rng(0)
    H, data = rng.normal(size=(4, p)), rng.normal(size=(3, 4))
    inputs = {"noise_cov": np.eye(4) + 0.3, "prior_mean": 1, "prior_cov": 2}
    batch = gaussian_linear.posterior(H, np.moveaxis(data, 0, axis), batch_axis=axis, **inputs)
    singles = [gaussian_linear.posterior(H, x, **inputs) for x in data]
    assert_allclose(np.moveaxis(batch.mean, axis, 0), [single.mean for single in singles])
    assert_allclose(batch.log_evidence, [single.log_evidence for single in singles])


@given(seeds, sizes, kinds, kinds)
def test_signal_in_noise_equals_the_linear_model_with_an_identity_design(seed, n, signal_kind, noise_kind):
    rng = np.random.default_rng(seed)
    x, signal, noise = (
        rng.normal(size=n),
        draw_covariance(rng, n, signal_kind)[0],
        draw_covariance(rng, n, noise_kind)[0],
    )
    posterior = signal_in_noise.posterior(x, signal_cov=signal, noise_cov=noise)
    general = gaussian_linear.posterior(np.eye(n), x, noise_cov=noise, prior_cov=signal)
    for get_value in (lambda e: e.mean, lambda e: e.cov, lambda e: e.log_evidence):
        assert_allclose(get_value(posterior), get_value(general), atol=1e-12)
    assert_allclose(posterior.logpdf(signal=x), general.logpdf(theta=x))


def test_a_shared_eigenbasis_is_found_despite_repeated_eigenvalues():
    U = stats.ortho_group.rvs(4, random_state=0)
    basis = signal_in_noise.shared_eigenbasis(signal_cov=U * [1, 1, 3, 3] @ U.T, noise_cov=U * [1, 3, 1, 3] @ U.T)
    assert_allclose(basis.shrinkage, [0.75, 0.5, 0.5, 0.25])


def test_covariances_without_a_shared_eigenbasis_are_rejected():
    with pytest.raises(InputError, match="do not commute"):
        signal_in_noise.shared_eigenbasis(signal_cov=[[2, 1], [1, 2]], noise_cov=[1, 2])


def test_the_joint_mode_of_the_variance_is_not_the_marginal_one():
    posterior = linear_regression.posterior([[1]], [0], prior_cov=1, prior_shape=2.5, prior_scale=9)
    assert posterior.marginals["noise_var"].args == (3,)
    assert_allclose(posterior.map["noise_var"], 2)


@pytest.mark.parametrize("p", [3, 600])
def test_a_large_batch_is_solved_without_copying_the_data(p):
    rng = np.random.default_rng(0)
    H, data = rng.normal(size=(500, p)), rng.normal(size=(4001, 500))
    tracemalloc.start()
    batch = gaussian_linear.posterior(H, data, noise_cov=2, prior_mean=1, prior_cov=1, batch_axis=0)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    predictive = stats.multivariate_normal(H.sum(axis=1), H @ H.T + 2 * np.eye(500))
    assert_allclose(batch.mean, 1 + (data - predictive.mean) @ inv(predictive.cov) @ H, atol=1e-9)
    assert_allclose(batch.log_evidence, predictive.logpdf(data))
    assert peak_bytes < 2 * batch.mean.nbytes + 4 * H.nbytes + data.nbytes / 2


@given(seeds, st.sampled_from([8, 40, 3000]), sizes, st.sampled_from([0, 5, 1e4]))
def test_an_exact_fit_is_rejected_despite_cancellation(seed, n, p, offset):
    rng = np.random.default_rng(seed)
    H, theta = offset + rng.normal(size=(n, p)), rng.normal(size=p)
    with pytest.raises(InputError, match="fitted exactly"):
        linear_regression.posterior(H, H @ (theta - theta.mean()))


def test_small_noise_on_large_values_is_not_rejected_as_an_exact_fit():
    ticks = np.arange(10**6)
    timestamps = 1.7e9 + ticks + 1e-3 * np.random.default_rng(0).normal(size=len(ticks))
    posterior = linear_regression.posterior(np.column_stack([np.ones(len(ticks)), ticks]), timestamps)
    assert_allclose(posterior.mmse["noise_var"], 1e-6, rtol=0.01)
