import numpy as np
import pytest
from bayesverify.closed_form import InputError, gaussian_linear, wiener
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg
from skimage import restoration


@pytest.mark.parametrize(
    ("data", "kernel", "noise", "expected"),
    [
        ([0, 0.75, 0.25, 0], [0.75, 0.25], 0.25, [0.075, 0.682143, 0.075, -0.032143]),  # phase, scalar noise
        ([1, 2, 3, 4, 5], [1], 1, [0.5, 1, 1.5, 2, 2.5]),  # odd length
        ([0] * 5, [1], 1, [0] * 5),  # zero data
    ],
)
def test_filter_output_matches_known_values(data, kernel, noise, expected):
    assert_allclose(
        wiener.posterior(data, kernel=kernel, signal_psd=1, noise_psd=noise).mmse["signal"],
        expected,
        atol=1e-6,
    )


def create_circulant(first):
    return np.array([np.roll(first, shift, range(first.ndim)).ravel() for shift in np.ndindex(first.shape)]).T


@given(st.integers(0, 2**32), st.lists(st.integers(2, 5), min_size=1, max_size=3))
def test_posterior_equals_the_linear_model_in_the_time_domain(seed, shape):
    rng = np.random.default_rng(seed)
    y, kernel = rng.normal(size=shape), rng.normal(size=[rng.integers(1, n + 1) for n in shape])
    S_x, S_e = np.abs(np.fft.fftn(rng.normal(size=(2, *shape)), axes=range(1, len(shape) + 1))) ** 2 + 0.1
    posterior = wiener.posterior(y, kernel=kernel, signal_psd=S_x, noise_psd=S_e)
    dense = gaussian_linear.posterior(
        create_circulant(np.pad(kernel, [(0, n - k) for n, k in zip(shape, kernel.shape, strict=True)])),
        y.ravel(),
        prior_cov=create_circulant(np.fft.ifftn(S_x).real),
        noise_cov=create_circulant(np.fft.ifftn(S_e).real),
    )
    assert_allclose(posterior.mean.ravel(), dense.mean, atol=1e-9)
    assert_allclose(posterior.sd["signal"].ravel(), dense.sd["theta"])
    assert_allclose(posterior.cov, dense.cov, atol=1e-9)
    assert_allclose(
        [posterior.log_evidence, posterior.logpdf(signal=y)], [dense.log_evidence, dense.logpdf(theta=y.ravel())]
    )


def test_filter_output_equals_that_of_scikit_image():
    rng = np.random.default_rng(0)
    image, kernel = rng.normal(size=(300, 256)), rng.uniform(size=(3, 3))
    expected = restoration.wiener(image, kernel, 0.2, reg=np.ones((1, 1)), clip=False)
    actual = wiener.posterior(image, kernel=kernel, signal_psd=1, noise_psd=0.2).mean
    assert_allclose(np.roll(actual, (1, 1), (0, 1)), expected, atol=1e-12)  # scikit-image centres the kernel


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_batch_equals_a_loop(axis):
    frames, inputs = (
        np.random.default_rng(0).normal(size=(3, 4, 5)),
        {"kernel": [[1, 0.5]], "signal_psd": 1, "noise_psd": 1},
    )
    batch = wiener.posterior(np.moveaxis(frames, 0, axis), batch_axis=axis, **inputs)
    assert_allclose(np.moveaxis(batch.mean, axis, 0), [wiener.posterior(frame, **inputs).mean for frame in frames])


def test_reusing_the_data_array_does_not_change_a_posterior():
    data, inputs = np.arange(4.0), {"kernel": [1], "signal_psd": 1, "noise_psd": 1}
    posterior, expected = wiener.posterior(data, **inputs), wiener.posterior(data, **inputs).log_evidence
    data[:] = 0
    assert posterior.log_evidence == expected


@given(st.integers(0, 2**32), st.integers(1, 12))
def test_fir_solves_the_wiener_hopf_equations(seed, tap_count):
    rng = np.random.default_rng(seed)
    series, cross_correlation = rng.normal(size=40), rng.normal(size=tap_count)
    autocorrelation = np.correlate(series, series, "full")[39:]
    assert_allclose(
        linalg.toeplitz(autocorrelation[:tap_count]) @ wiener.fir(autocorrelation, cross_correlation),
        cross_correlation,
        atol=1e-10,
    )


@pytest.mark.parametrize("autocorrelation", [[1, 2], [0, 0], [-1, 0], [1, 1]])
def test_fir_rejects_an_autocorrelation_that_is_not_positive_definite(autocorrelation):
    with pytest.raises(InputError, match="autocorrelation is not positive definite"):
        wiener.fir(autocorrelation, [1, 1])
