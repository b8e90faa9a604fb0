"""n measurements x_i = θ + w_i of one number, in white Gaussian noise."""

import numpy as np
from numpy.typing import ArrayLike

from . import inputs


def sufficient_statistic(data: ArrayLike, noise_var: float) -> tuple[float, float, float]:
    """x̄, its variance v and log c, such that the likelihood is c N(x̄; θ, v)."""
    x, variance = inputs.repeated_measurements(data, noise_var)
    mean, n = float(x.mean()), x.size
    log_c = -(np.sum((x - mean) ** 2) / variance + (n - 1) * np.log(2 * np.pi * variance) + np.log(n)) / 2
    return mean, variance / n, float(log_c)
