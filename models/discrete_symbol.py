"""x_i = s + w_i, with s one of a few known symbols and white Gaussian noise."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from ..closed_form import inputs


def model(data: ArrayLike, *, symbols: ArrayLike, noise_var: float, prior_probs: ArrayLike | None = None) -> pm.Model:
    x, variance = inputs.repeated_measurements(data, noise_var)
    levels, prior = inputs.constellation(symbols, prior_probs)
    with pm.Model(model=None) as built:
        index = pm.Categorical("index", prior)
        symbol = pm.Deterministic("symbol", pt.as_tensor(levels)[index])
        pm.Normal("data", symbol, np.sqrt(variance), observed=x)
    return built
