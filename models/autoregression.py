"""y[n] = g[0] x[n] + g[1] x[n - 1] + e[n] for n = 1, ..., N, where x is an AR(1) process with unit variance."""

from collections.abc import Mapping

import numpy as np
import pymc as pm
from scipy import linalg

from ..closed_form.validation import Array


def build_blurred_autoregression(
    data: Array, *, kernel: Array, pole: float, noise_var: float, targets: Mapping[str, int]
) -> pm.Model:
    """`targets` maps the name of each Deterministic to the n of the x[n] that it selects."""
    with pm.Model(model=None) as built:
        x = pm.MvNormal("x", 0, linalg.toeplitz(pole ** np.arange(len(data) + 1)))
        pm.Normal("y", kernel[0] * x[1:] + kernel[1] * x[:-1], np.sqrt(noise_var), observed=data)
        for name, n in targets.items():
            pm.Deterministic(name, x[n])
    return built
