"""x_i = θ + w_i with the prior θ ~ Σ_j w_j N(m_j, v_j).

The posterior is a mixture again: each component is updated as a Gaussian, and reweighted by how well it
predicts the mean of the data.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special, stats

from . import inputs
from .measurements import sufficient_statistic
from .records import Estimates, Posterior
from .validation import Array


def posterior(
    data: ArrayLike,
    *,
    noise_var: float,
    prior_weights: ArrayLike,
    prior_means: ArrayLike,
    prior_vars: ArrayLike,
) -> Posterior:
    """The posterior of `theta`. The median and the mode have no formula, and are found as roots."""
    x_bar, v, log_c = sufficient_statistic(data, noise_var)
    w0, m0, v0 = inputs.mixture_prior(prior_weights, prior_means, prior_vars)

    log_joint = special.xlogy(1, w0) + stats.norm.logpdf(x_bar, m0, np.sqrt(v0 + v))
    log_w = log_joint - special.logsumexp(log_joint)
    w = np.exp(log_w)
    m = m0 + v0 / (v0 + v) * (x_bar - m0)
    s = np.sqrt(v0 * v / (v0 + v))

    def log_components(theta: ArrayLike) -> Array:
        z = (np.asarray(theta)[..., None] - m) / s
        return log_w - z**2 / 2 - np.log(s * np.sqrt(2 * np.pi))

    def logpdf(theta: ArrayLike) -> Array:
        return special.logsumexp(log_components(theta), axis=-1)

    def slope(theta: ArrayLike) -> Array:
        responsibility = special.softmax(log_components(theta), axis=-1)
        return np.sum(responsibility * (m - np.asarray(theta)[..., None]) / s**2, axis=-1)

    def excess_below(theta: float) -> float:
        """P(θ ≤ theta) - ½, summed from tails so that it keeps its digits between far-apart modes."""
        z = (theta - m) / s
        return float((w[z > 0].sum() - 0.5) - w @ (np.where(z > 0, 1, -1) * special.ndtr(-np.abs(z))))

    def sample(rng: np.random.Generator, size: int) -> Estimates:
        component = rng.choice(len(w), size, p=w / w.sum())
        return {"theta": rng.normal(m[component], s[component])}

    precision = 1e-14 * s.min()
    grid = np.unique(m[:, None] + s[:, None] * np.linspace(-4, 4, 161))
    rising = slope(grid) > 0
    peaks = [
        optimize.brentq(slope, grid[i], grid[i + 1], xtol=precision, maxiter=500)
        for i in np.flatnonzero(rising[:-1] & ~rising[1:])
    ]
    mean = w @ m
    return Posterior(
        mmse={"theta": mean},
        mmae={"theta": optimize.brentq(excess_below, grid[0], grid[-1], xtol=precision, maxiter=500)},
        map={"theta": peaks[logpdf(peaks).argmax()]},
        sd={"theta": np.sqrt(w @ (s**2 + (m - mean) ** 2))},
        log_evidence=lambda: log_c + special.logsumexp(log_joint),
        logpdf=logpdf,
        sample=sample,
    )
