"""x_i = θ + w_i, with θ ~ Σ_j w_j N(m_j, v_j) and white Gaussian noise."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from ..closed_form import inputs


def model(
    data: ArrayLike,
    *,
    noise_var: float,
    prior_weights: ArrayLike,
    prior_means: ArrayLike,
    prior_vars: ArrayLike,
) -> pm.Model:
    x, variance = inputs.repeated_measurements(data, noise_var)
    w, m, v = inputs.mixture_prior(prior_weights, prior_means, prior_vars)
    with pm.Model(model=None) as built:
        theta = pm.NormalMixture("theta", w=w, mu=m, sigma=np.sqrt(v))
        pm.Normal("data", theta, np.sqrt(variance), observed=x)
    return built
