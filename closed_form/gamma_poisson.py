"""Counts k_i ~ Poisson(λ) with λ ~ Gamma(α, rate β), so λ | k ~ Gamma(α + Σ k_i, rate β + n)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from . import inputs
from .records import Posterior, from_distribution


def posterior(counts: ArrayLike, *, prior_shape: float, prior_rate: float, batch_axis: int | None = None) -> Posterior:
    """The posterior of `rate`.

    >>> float(posterior([0, 1, 2, 0], prior_shape=2, prior_rate=1).map["rate"])
    0.8
    """
    k, alpha, beta = inputs.gamma_poisson(counts, prior_shape, prior_rate, batch_axis)
    a = alpha + k.sum(axis=-1)
    b = beta + k.shape[-1]
    return from_distribution(
        "rate",
        stats.gamma(a, scale=1 / b),
        mean=a / b,
        median=special.gammaincinv(a, 0.5) / b,
        mode=np.maximum(a - 1, 0) / b,
        variance=a / b**2,
        log_evidence=(
            (special.gammaln(a) - a * np.log(b))
            - (special.gammaln(alpha) - alpha * np.log(beta))
            - special.gammaln(k + 1).sum(axis=-1)
        ),
    )
