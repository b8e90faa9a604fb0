"""The registration of a Gaussian signal in Gaussian noise."""

from typing import Any

import numpy as np

from ..example_data import create_ar1_correlation, create_fixed_noise, draw_covariance
from ..registration import BuiltInModel, Example, Inputs

_SMOOTH_COVARIANCES: Inputs = {"signal_cov": create_ar1_correlation(24, 0.9), "noise_cov": 0.4}


def _plot_shrinkage() -> Any:
    from ...report.filters import plot_shrinkage

    return plot_shrinkage(**_SMOOTH_COVARIANCES)


def _draw_inputs(rng: np.random.Generator) -> Inputs:
    signal, noise = draw_covariance(rng, 6), rng.uniform(0.1, 2, 6)
    return {
        "data": rng.multivariate_normal(np.zeros(6), signal + np.diag(noise)),
        "signal_cov": signal,
        "noise_cov": noise,
    }


MODEL = BuiltInModel(
    name="signal_in_noise",
    sort_key=20,
    formulas=[
        r"x = s + w, \quad s \sim N(0, R_s), \quad w \sim N(0, R_w)",
        (
            r"\hat s = R_s (R_s + R_w)^{-1} x"
            r" = U \,\mathrm{diag}\left(\dfrac{\lambda^s_i}{\lambda^s_i + \lambda^w_i}\right) U^T x"
        ),
    ],
    examples=[
        Example(
            "signal-smooth",
            "A correlated signal in white noise",
            {"data": 1.5 * np.sin(np.arange(24) / 3) + 0.8 * create_fixed_noise(24), **_SMOOTH_COVARIANCES},
            figures=[_plot_shrinkage],
        ),
        Example(
            "signal-independent",
            "Independent components, each shrunk by its own factor",
            {"data": [2, -1.5, 0.7, 1.1], "signal_cov": [9, 4, 1, 0.25], "noise_cov": 1},
        ),
    ],
    draw_inputs=_draw_inputs,
)
