"""x_i ~ Uniform(0, θ) with θ ~ Pareto(α, m), so θ | x ~ Pareto(α + n, max(m, x_1, ..., x_n))."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from . import inputs
from .records import Posterior, from_distribution


def posterior(data: ArrayLike, *, prior_shape: float, prior_scale: float) -> Posterior:
    """The posterior of `upper`, the θ above. Its support starts at the largest observation.

    >>> float(posterior([1.0, 3.0], prior_shape=2, prior_scale=1).mmse["upper"])
    4.0
    """
    x, alpha, m = inputs.uniform_pareto(data, prior_shape, prior_scale)
    a = alpha + x.size
    least = x.max(initial=m)
    return from_distribution(
        "upper",
        stats.pareto(a, scale=least),
        mean=a * least / (a - 1) if a > 1 else np.inf,
        median=least * 2 ** (1 / a),
        mode=least,
        variance=(least / (a - 1)) ** 2 * a / (a - 2) if a > 2 else np.inf,
        log_evidence=np.log(alpha / a) + alpha * np.log(m) - a * np.log(least),
    )
