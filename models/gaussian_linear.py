"""x = H θ + w, with θ ~ N(μ, R_θ) or flat, and w ~ N(0, R_w)."""

import pymc as pm
from numpy.typing import ArrayLike

from ..closed_form import inputs, validation
from .normal import normal, normal_prior


def model(
    design: ArrayLike,
    data: ArrayLike,
    *,
    noise_cov: ArrayLike,
    prior_mean: ArrayLike | None = None,
    prior_cov: ArrayLike | None = None,
) -> pm.Model:
    H, x, mu, R_theta, singular = inputs.linear(design, data, prior_mean, prior_cov)
    R_w = inputs.noise_cov(noise_cov, len(x))
    with pm.Model(model=None) as built:
        if R_theta is None:
            validation.require_full_rank(H)
            theta = pm.Flat("theta", shape=len(mu))
        else:
            theta = normal_prior("theta", mu, R_theta, singular)
        normal("data", pm.math.dot(H, theta), R_w, observed=x)
    return built
