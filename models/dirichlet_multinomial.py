"""Counts k ~ Multinomial(n, p), with p ~ Dirichlet(α)."""

import pymc as pm
from numpy.typing import ArrayLike

from ..closed_form import inputs


def model(counts: ArrayLike, *, prior_alpha: ArrayLike) -> pm.Model:
    k, alpha = inputs.dirichlet_multinomial(counts, prior_alpha)
    with pm.Model(model=None) as built:
        p = pm.Dirichlet("p", alpha)
        pm.Multinomial("counts", int(k.sum()), p, observed=k.astype(int))
    return built
