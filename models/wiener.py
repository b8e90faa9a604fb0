"""y[n] = Σ_k g[k] x[n - k] + e[n] on a circular grid, with stationary Gaussian x and e."""

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from ..closed_form import inputs
from ..closed_form.validation import InputError
from .stationary import stationary

MAX_PRODUCTS = 2**26


def model(data: ArrayLike, *, kernel: ArrayLike, signal_psd: ArrayLike, noise_psd: ArrayLike) -> pm.Model:
    y, g, S_x, S_e = inputs.wiener(data, kernel, signal_psd, noise_psd)
    if y.size * g.size > MAX_PRODUCTS:
        raise InputError(
            f"data and kernel need {y.size * g.size:,} products in the time domain; the limit is {MAX_PRODUCTS:,}"
        )
    positions = np.arange(y.size).reshape(y.shape)
    delayed = np.array([np.roll(positions, lag, range(y.ndim)).ravel() for lag in np.ndindex(g.shape)])

    with pm.Model(model=None) as built:
        x = stationary("signal", 0.0, S_x, y.shape)
        blurred = pm.math.dot(g.ravel(), x.ravel()[delayed]).reshape(y.shape)
        stationary("data", blurred, S_e, y.shape, observed=y)
    return built
