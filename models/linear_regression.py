"""x = H θ + w, with w ~ N(0, σ² I), θ | σ² ~ N(μ, σ² V) or flat, and σ² ~ InvGamma(a, b)."""

import pymc as pm
from numpy.typing import ArrayLike

from ..closed_form import inputs, validation
from .normal import normal


def model(
    design: ArrayLike,
    data: ArrayLike,
    *,
    prior_mean: ArrayLike | None = None,
    prior_cov: ArrayLike | None = None,
    prior_shape: float = 0.0,
    prior_scale: float = 0.0,
) -> pm.Model:
    given = inputs.linear(design, data, prior_mean, prior_cov)
    a, b = inputs.noise_prior(prior_shape, prior_scale, given)
    H, x, mu, V, _ = given
    with pm.Model(model=None) as built:
        if a > 0 and b > 0:
            noise_var = pm.InverseGamma("noise_var", alpha=a, beta=b)
        else:
            noise_var = pm.HalfFlat("noise_var")
            pm.Potential("improper_prior", -(a + 1) * pm.math.log(noise_var) - b / noise_var)
        sigma = pm.math.sqrt(noise_var)
        if V is None:
            validation.require_full_rank(H)
            theta = pm.Flat("theta", shape=len(mu))
        else:
            theta = normal("theta", mu, V, scale=sigma)
        pm.Normal("data", pm.math.dot(H, theta), sigma, observed=x)
    return built
