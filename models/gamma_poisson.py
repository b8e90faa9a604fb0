"""Counts k_i ~ Poisson(λ), with λ ~ Gamma(α, rate β)."""

import pymc as pm
from numpy.typing import ArrayLike

from ..closed_form import inputs


def model(counts: ArrayLike, *, prior_shape: float, prior_rate: float) -> pm.Model:
    k, alpha, beta = inputs.gamma_poisson(counts, prior_shape, prior_rate)
    with pm.Model(model=None) as built:
        rate = pm.Gamma("rate", alpha=alpha, beta=beta)
        pm.Poisson("counts", rate, observed=k.astype(int))
    return built
