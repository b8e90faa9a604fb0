"""Counts k ~ Multinomial(n, p) with p ~ Dirichlet(α), so p | k ~ Dirichlet(α + k)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from . import inputs
from .records import Posterior
from .validation import Array


def _log_beta(a: Array) -> float:
    return float(special.gammaln(a).sum() - special.gammaln(a.sum()))


def _mode(a: Array) -> Array:
    if np.all(a == 1):
        return a / a.sum()  # flat: every point is a mode
    if np.all(a >= 1):
        return (a - 1) / (a - 1).sum()
    if len(a) == 2:
        return np.eye(2)[int(a[0] <= a[1])]
    return np.full(len(a), np.nan)  # the density is infinite on a whole face of the simplex


def posterior(counts: ArrayLike, *, prior_alpha: ArrayLike) -> Posterior:
    """The posterior of `p`. The MMAE is the vector of marginal medians, which need not add up to 1.

    >>> posterior([3, 1, 0], prior_alpha=1).map["p"]
    array([0.75, 0.25, 0.  ])
    """
    k, alpha = inputs.dirichlet_multinomial(counts, prior_alpha)
    a = alpha + k
    total = a.sum()
    log_arrangements = special.gammaln(k.sum() + 1) - special.gammaln(k + 1).sum()
    return Posterior(
        mmse={"p": a / total},
        mmae={"p": special.betaincinv(a, total - a, 0.5)},
        map={"p": _mode(a)},
        sd={"p": np.sqrt(a * (total - a) / (total**2 * (total + 1)))},
        log_evidence=lambda: log_arrangements + _log_beta(a) - _log_beta(alpha),
        logpdf=lambda p: np.where(np.less(p, 0), -np.inf, special.xlogy(a - 1, p)).sum(axis=-1) - _log_beta(a),
        sample=lambda rng, size: {"p": rng.dirichlet(a, size)},
        marginals={"p": stats.beta(a, total - a)},
    )
