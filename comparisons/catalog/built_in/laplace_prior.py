"""The registration of a Laplace prior."""

import numpy as np

from ..registration import BuiltInModel, Example, Inputs


def _draw_inputs(rng: np.random.Generator) -> Inputs:
    scale, noise = 10 ** rng.uniform(-1, 0.5), rng.uniform(0.5, 4)
    return {
        "data": rng.normal(rng.laplace(0, scale), np.sqrt(noise), 3),
        "noise_var": noise,
        "prior_scale": scale,
    }


MODEL = BuiltInModel(
    name="laplace_prior",
    sort_key=100,
    formulas=[
        r"\bar x \sim N(\theta, v), \quad p(\theta) \propto e^{-|\theta| / b}",
        r"\mathrm{MAP} = \mathrm{sign}(\bar x) \max(|\bar x| - v / b, 0)",
    ],
    examples=[
        Example(
            "laplace-thresholded",
            "The MAP is exactly 0, and the MMSE is not",
            {"data": [0.9], "noise_var": 1, "prior_scale": 0.8},
        ),
        Example(
            "laplace-shrunk",
            "Past the threshold, the MAP is shifted by it",
            {"data": [2.1, 1.3], "noise_var": 2, "prior_scale": 1},
        ),
    ],
    draw_inputs=_draw_inputs,
)
