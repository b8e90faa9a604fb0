"""x_i = θ + w_i with the prior θ ~ Laplace(0, b).

With v the variance of x̄, the posterior is N(x̄ - v / b, v) on θ > 0 and N(x̄ + v / b, v) on θ < 0, joined
continuously. Its mode is x̄ soft-thresholded at v / b; its mean is never exactly 0 unless x̄ is.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from . import validation
from .measurements import sufficient_statistic
from .records import Posterior
from .validation import Array


def _half_normal_piece(c: float) -> tuple[float, float, float]:
    """log(Φ(c) / φ(c)), mean and variance of N(c, 1) restricted to positive values."""
    if c > -5:
        log_ratio = special.log_ndtr(c) + (c**2 + np.log(2 * np.pi)) / 2
        hazard = np.exp(-log_ratio)
        return log_ratio, c + hazard, 1 - hazard * (c + hazard)
    # Far below 0 those differences cancel. The continued fraction of Mills' ratio gives them directly.
    second = 0.0
    for k in range(60, 1, -1):
        second = k / (-c + second)
    mean = 1 / (-c + second)
    return -np.log(mean - c), mean, mean * (second - mean)


def _upper_quantile(c: float, tail: Array) -> Array:
    """The t with P(T > t) = tail, for T ~ N(c, 1) restricted to positive values."""
    if c > -5:
        return c - special.ndtri_exp(np.log(tail) + special.log_ndtr(c))
    t = np.log(tail) / c
    for _ in range(8):  # Newton's method on the log tail, which is nearly linear
        mills = special.erfcx((t - c) / np.sqrt(2))
        log_tail = np.log(mills / special.erfcx(-c / np.sqrt(2))) + t * (c - t / 2)
        t = t + (log_tail - np.log(tail)) * mills * np.sqrt(np.pi / 2)
    return t


def posterior(data: ArrayLike, *, noise_var: float, prior_scale: float) -> Posterior:
    """The posterior of `theta`.

    >>> float(posterior([3.0], noise_var=1, prior_scale=0.5).map["theta"])
    1.0
    """
    x_bar, v, log_c = sufficient_statistic(data, noise_var)
    b = validation.positive_scalar("prior_scale", prior_scale)
    s, threshold = np.sqrt(v), v / b

    signs = np.array([1.0, -1.0])  # the piece above 0, and the mirrored piece below
    centres = (signs * x_bar - threshold) / s
    log_masses, means, variances = np.transpose([_half_normal_piece(c) for c in centres])
    weights = special.softmax(log_masses)
    mean = s * weights @ (signs * means)
    variance = v * (weights @ variances + weights.prod() * means.sum() ** 2)

    # Normalise through the heavier piece, whose terms stay small however far x̄ is from 0.
    heavy = log_masses.argmax()
    c, sign = centres[heavy], signs[heavy]
    anchor = sign * s * max(c, 0)
    log_peak = np.log(weights[heavy] / s) - (
        special.log_ndtr(c) + np.log(2 * np.pi) / 2 if c > 0 else log_masses[heavy]
    )

    def logpdf(theta: ArrayLike) -> Array:
        t = np.asarray(theta)
        return log_peak - (t - anchor) * (t + anchor - 2 * x_bar) / (2 * v) - (np.abs(t) - abs(anchor)) / b

    def quantile(p: Array) -> Array:
        above = p > weights[1]
        t = np.empty_like(p)
        t[above] = _upper_quantile(centres[0], (1 - p[above]) / weights[0])
        t[~above] = -_upper_quantile(centres[1], p[~above] / weights[1])
        return s * t

    log_joint_at_peak = (
        log_c - ((x_bar - anchor) ** 2 / v + np.log(2 * np.pi * v)) / 2 - abs(anchor) / b - np.log(2 * b)
    )
    return Posterior(
        mmse={"theta": mean},
        mmae={"theta": quantile(np.array([0.5]))[0]},
        map={"theta": np.sign(x_bar) * max(abs(x_bar) - threshold, 0)},
        sd={"theta": np.sqrt(variance)},
        log_evidence=lambda: log_joint_at_peak - log_peak,
        logpdf=logpdf,
        sample=lambda rng, size: {"theta": quantile(rng.uniform(size=size))},
    )
