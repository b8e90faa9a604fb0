"""k successes in n trials, with p ~ Beta(α, β)."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from ..closed_form import inputs


def model(successes: ArrayLike, trials: ArrayLike, *, prior_alpha: float, prior_beta: float) -> pm.Model:
    k, n, alpha, beta = inputs.beta_binomial(successes, trials, prior_alpha, prior_beta)
    if np.ndim(successes) == 0:
        k, n = k[0], n[0]
    with pm.Model(model=None) as built:
        p = pm.Beta("p", alpha, beta)
        pm.Binomial("successes", n.astype(int), p, observed=k.astype(int))
    return built
