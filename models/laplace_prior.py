"""x_i = θ + w_i, with θ ~ Laplace(0, b) and white Gaussian noise."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from ..closed_form import inputs, validation


def model(data: ArrayLike, *, noise_var: float, prior_scale: float) -> pm.Model:
    x, variance = inputs.repeated_measurements(data, noise_var)
    b = validation.positive_scalar("prior_scale", prior_scale)
    with pm.Model(model=None) as built:
        theta = pm.Laplace("theta", 0, b)
        pm.Normal("data", theta, np.sqrt(variance), observed=x)
    return built
