"""Regression with unknown noise: x = H θ + w, w ~ N(0, σ² I), θ | σ² ~ N(μ, σ² V), σ² ~ InvGamma(a, b).

Given σ² this is the Gaussian linear model. With m, C and the misfit Q of that model at σ² = 1:

    θ | σ², x ~ N(m, σ² C)        σ² | x ~ InvGamma(a + n / 2, b + Q / 2)

A flat prior on θ has n - p in place of n.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from . import inputs
from .gaussian_linear import Fit
from .records import Estimates, Posterior
from .validation import EPS, Array, InputError


def _rounding_of_a_fit(design: Array, theta: Array) -> float:
    """What rounding leaves of an exact fit follows the terms of H θ, and does not grow with n beyond their norms."""
    return float(16 * EPS * (np.sqrt(np.einsum("ij,ij->j", design, design)) @ np.abs(theta)))


def posterior(
    design: ArrayLike,
    data: ArrayLike,
    *,
    prior_mean: ArrayLike | None = None,
    prior_cov: ArrayLike | None = None,
    prior_shape: float = 0.0,
    prior_scale: float = 0.0,
) -> Posterior:
    """The posterior of `theta` and `noise_var`.

    Args:
        prior_cov: V, the prior covariance in units of σ², positive definite. Without it θ is flat.
        prior_shape, prior_scale: a and b in p(σ²) ∝ (σ²)^(-a-1) exp(-b / σ²). The default is
            p(σ²) ∝ 1 / σ²; a = -1/2 is flat on σ, and a = -1 flat on σ².
    """
    given = inputs.linear(design, data, prior_mean, prior_cov)
    a0, b0 = inputs.noise_prior(prior_shape, prior_scale, given)
    n, p = given.design.shape
    fit = Fit(given, np.ones(n))
    misfit = float(fit.misfit)
    if b0 == 0 and np.sqrt(misfit) <= _rounding_of_a_fit(given.design, fit.mean):
        raise InputError("data is fitted exactly, so a proper posterior needs a positive prior_scale")

    a = a0 + (n - p * fit.flat) / 2
    b = b0 + misfit / 2
    variance_mean = b / (a - 1) if a > 1 else np.inf
    noise_var = stats.invgamma(a, scale=b)
    unit_sd = np.sqrt(fit.solution.variance)

    def logpdf(theta: Array, noise_var: Array) -> Array:
        given_variance = fit.log_normaliser() - (p * np.log(noise_var) + fit.mahalanobis(theta) / noise_var) / 2
        return given_variance + stats.invgamma.logpdf(noise_var, a, scale=b)

    def sample(rng: np.random.Generator, size: int) -> Estimates:
        variances = b / rng.gamma(a, size=size)
        return {
            "theta": fit.mean + np.sqrt(variances)[:, None] * fit.errors(rng, size),
            "noise_var": variances,
        }

    def log_evidence() -> float:
        log_gamma_ratio = (special.gammaln(a) - a * np.log(b)) - (special.gammaln(a0) - a0 * np.log(b0))
        return fit.log_evidence_at_zero_misfit() + log_gamma_ratio

    joint_mode = b / (a + 1 + p / 2)  # the marginal mode is b / (a + 1)
    return Posterior(
        mmse={"theta": fit.mean if a > 0.5 else np.full(p, np.nan), "noise_var": variance_mean},
        mmae={"theta": fit.mean, "noise_var": b / special.gammaincinv(a, 0.5)},
        map={"theta": fit.mean, "noise_var": joint_mode},
        sd={
            "theta": unit_sd * np.sqrt(variance_mean),
            "noise_var": variance_mean / np.sqrt(a - 2) if a > 2 else np.inf,
        },
        log_evidence=log_evidence if not fit.flat and a0 > 0 and b0 > 0 else None,
        logpdf=logpdf,
        sample=sample,
        marginals={"theta": stats.t(2 * a, fit.mean, unit_sd * np.sqrt(b / a)), "noise_var": noise_var},
    )
