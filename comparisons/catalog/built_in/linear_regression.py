"""The registration of linear regression with an unknown noise variance."""

import numpy as np

from ..example_data import create_fixed_noise, create_parabola_inputs
from ..registration import BuiltInModel, Example, Inputs


def _draw_inputs(rng: np.random.Generator) -> Inputs:
    p, shape, scale = rng.choice([1, 3]), rng.uniform(2, 5), rng.uniform(0.5, 5)
    H, sigma = rng.normal(size=(16, p)), np.sqrt(scale / rng.gamma(shape))
    inputs: Inputs = {"design": H, "data": rng.normal(H @ rng.normal(0, sigma, p), sigma)}
    return inputs if rng.random() < 0.3 else inputs | {"prior_cov": 1, "prior_shape": shape, "prior_scale": scale}


MODEL = BuiltInModel(
    name="linear_regression",
    sort_key=60,
    formulas=[
        (
            r"x \sim N(H\theta, \sigma^2 I), \quad \theta \sim N(\mu, \sigma^2 V), "
            r"\quad \sigma^2 \sim \mathrm{InvGamma}(a_0, b_0)"
        ),
        (
            r"\sigma^2 \mid x \sim \mathrm{InvGamma}(a, b), \quad \mathrm{MMSE} = \dfrac{b}{a - 1}, "
            r"\quad \mathrm{MAP} = \dfrac{b}{a + 1 + p/2}"
        ),
    ],
    examples=[
        Example(
            "regression-conjugate",
            "Unknown noise: the joint and marginal modes of the variance differ",
            {
                **create_parabola_inputs(),
                "prior_mean": [0.5, 1, 0],
                "prior_cov": 10,
                "prior_shape": 3,
                "prior_scale": 1,
            },
        ),
        Example(
            "regression-flat",
            "Unknown noise under the improper prior 1 / σ²",
            {
                "design": np.vander(np.linspace(-1, 1, 24), 2, increasing=True),
                "data": 1 + 2 * np.linspace(-1, 1, 24) + create_fixed_noise(24),
            },
        ),
    ],
    draw_inputs=_draw_inputs,
)
