"""x_i = s + w_i, where s is one of a few known symbols: P(s_j | x) ∝ π_j N(x̄; s_j, σ² / n)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from . import inputs
from .measurements import sufficient_statistic
from .records import Estimates, Posterior
from .validation import Array


def posterior(
    data: ArrayLike, *, symbols: ArrayLike, noise_var: float, prior_probs: ArrayLike | None = None
) -> Posterior:
    """The posterior of `symbol`, and of `index`, its position in `symbols`.

    The MAP is the detector with the fewest errors. The MMSE is a soft decision between the symbols.

    >>> float(posterior([0.2], symbols=[-1, 1], noise_var=1).map["symbol"])
    1.0
    """
    x_bar, v, log_c = sufficient_statistic(data, noise_var)
    levels, prior = inputs.constellation(symbols, prior_probs)

    log_joint = special.xlogy(1, prior) + stats.norm.logpdf(x_bar, levels, np.sqrt(v))
    log_probs = special.log_softmax(log_joint)
    probs = np.exp(log_probs)
    values = {"index": np.arange(len(levels), dtype=float), "symbol": levels}
    means = {name: probs @ value for name, value in values.items()}

    def median(value: Array) -> float:
        order = np.argsort(value)
        return float(value[order][np.searchsorted(np.cumsum(probs[order]), 0.5)])

    def logpdf(index: ArrayLike) -> Array:
        return np.where(np.asarray(index)[..., None] == values["index"], log_probs, -np.inf).max(axis=-1)

    def sample(rng: np.random.Generator, size: int) -> Estimates:
        index = rng.choice(len(levels), size, p=probs)
        return {name: value[index] for name, value in values.items()}

    return Posterior(
        mmse=means,
        mmae={name: median(value) for name, value in values.items()},
        map={name: value[probs.argmax()] for name, value in values.items()},
        sd={name: np.sqrt(probs @ (value - means[name]) ** 2) for name, value in values.items()},
        log_evidence=lambda: log_c + special.logsumexp(log_joint),
        logpdf=logpdf,
        sample=sample,
    )
