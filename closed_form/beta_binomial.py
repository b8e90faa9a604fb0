"""k successes in n trials with p ~ Beta(α, β), so p | k ~ Beta(α + k, β + n - k)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from . import inputs
from .records import Posterior, from_distribution


def posterior(
    successes: ArrayLike,
    trials: ArrayLike,
    *,
    prior_alpha: float,
    prior_beta: float,
    batch_axis: int | None = None,
) -> Posterior:
    """The posterior of `p`. Several entries in `successes` are several experiments with the same p.

    >>> float(posterior(0, 4, prior_alpha=0.5, prior_beta=0.5).map["p"])
    0.0
    """
    k, n, alpha, beta = inputs.beta_binomial(successes, trials, prior_alpha, prior_beta, batch_axis)
    a = alpha + k.sum(axis=-1)
    b = beta + (n - k).sum(axis=-1)

    # With a or b at most 1 the density peaks at an end. Where it is flat, ½ is one of its modes.
    interior = (a > 1) & (b > 1)
    at_an_end = np.where((a == 1) & (b == 1), 0.5, a > b)
    mode = np.where(interior, (a - 1) / np.where(interior, a + b - 2, 1), at_an_end)

    log_choose = -np.log1p(n) - special.betaln(k + 1, n - k + 1)
    return from_distribution(
        "p",
        stats.beta(a, b),
        mean=a / (a + b),
        median=special.betaincinv(a, b, 0.5),
        mode=mode,
        variance=a * b / ((a + b) ** 2 * (a + b + 1)),
        log_evidence=log_choose.sum(axis=-1) + special.betaln(a, b) - special.betaln(alpha, beta),
    )
