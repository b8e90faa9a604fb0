"""The registration of the Gaussian linear model."""

import numpy as np

from ..example_data import create_ar1_correlation, create_parabola_inputs, draw_covariance
from ..registration import BuiltInModel, Example, Inputs


def _draw_inputs(rng: np.random.Generator) -> Inputs:
    n, p = rng.choice(np.array([(8, 3), (2, 4)]), size=1)[0]
    H = rng.normal(size=(n, p))
    mean = rng.normal(size=p)
    prior = draw_covariance(rng, p)
    noise = draw_covariance(rng, n)
    inputs: Inputs = {
        "design": H,
        "data": rng.multivariate_normal(H @ rng.multivariate_normal(mean, prior), noise),
        "noise_cov": noise,
    }
    return inputs if n > p and rng.random() < 0.3 else inputs | {"prior_mean": mean, "prior_cov": prior}


MODEL = BuiltInModel(
    name="gaussian_linear",
    sort_key=10,
    formulas=[
        r"x = H\theta + w, \quad \theta \sim N(\mu, R_\theta), \quad w \sim N(0, R_w)",
        r"\hat\theta = \mu + R_\theta H^T (H R_\theta H^T + R_w)^{-1} (x - H\mu)",
        r"C = R_\theta - R_\theta H^T (H R_\theta H^T + R_w)^{-1} H R_\theta = (H^T R_w^{-1} H + R_\theta^{-1})^{-1}",
    ],
    examples=[
        Example(
            "linear-correlated",
            "A parabola with correlated noise and a nonzero prior mean",
            {
                **create_parabola_inputs(),
                "noise_cov": 0.3 * create_ar1_correlation(12, 0.5),
                "prior_mean": [0.5, 1, -0.5],
                "prior_cov": 2 * create_ar1_correlation(3, 0.4),
            },
        ),
        Example(
            "linear-underdetermined",
            "Fewer observations than unknowns",
            {
                "design": [[1, 2, 2, 0], [0, 1, -1, 3]],
                "data": [4, -1],
                "noise_cov": [0.5, 2],
                "prior_mean": [1, 0, 0, -1],
                "prior_cov": 1,
            },
        ),
        Example(
            "linear-singular-prior",
            "A prior that confines the coefficients to a plane",
            {**create_parabola_inputs(), "noise_cov": 0.3, "prior_mean": [1, 1, 0], "prior_cov": np.eye(3) - 1 / 3},
        ),
        Example(
            "linear-flat-prior",
            "The flat-prior limit: generalised least squares",
            {**create_parabola_inputs(), "noise_cov": 0.3 * create_ar1_correlation(12, 0.5)},
        ),
    ],
    draw_inputs=_draw_inputs,
)
