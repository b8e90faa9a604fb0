"""x = s + w, with s ~ N(0, R_s) and w ~ N(0, R_w)."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from ..closed_form import inputs, validation
from .normal import normal, normal_prior


def model(data: ArrayLike, *, signal_cov: ArrayLike, noise_cov: ArrayLike) -> pm.Model:
    x = inputs.signal_data(data)
    R_s, singular = validation.covariance("signal_cov", signal_cov, len(x))
    R_w = inputs.noise_cov(noise_cov, len(x))
    with pm.Model(model=None) as built:
        signal = normal_prior("signal", np.zeros(len(x)), R_s, singular)
        normal("data", signal, R_w, observed=x)
    return built
