"""The registration of a Gaussian mixture prior."""

import numpy as np

from ..registration import BuiltInModel, Example, Inputs


def _draw_inputs(rng: np.random.Generator) -> Inputs:
    weights = rng.dirichlet([3, 3])
    means = rng.uniform(1, 3) * np.array([-1, 1])
    variances = rng.uniform(0.5, 2, 2)
    noise = rng.uniform(1, 8)
    component = rng.choice(2, p=weights)
    data = rng.normal(rng.normal(means[component], np.sqrt(variances[component])), np.sqrt(noise), 2)
    return {
        "data": data,
        "noise_var": noise,
        "prior_weights": weights,
        "prior_means": means,
        "prior_vars": variances,
    }


MODEL = BuiltInModel(
    name="gaussian_mixture",
    sort_key=90,
    formulas=[
        (
            r"\bar x \sim N(\theta, v), \quad \theta \sim \sum_j w_j N(m_j, v_j), "
            r"\quad w_j^\prime \propto w_j N(\bar x; m_j, v_j + v)"
        ),
        r"\mathrm{MMSE} = \sum_j w_j^\prime \left(m_j + \dfrac{v_j}{v_j + v} (\bar x - m_j)\right)",
    ],
    examples=[
        Example(
            "mixture-two-modes",
            "A prior with two modes, and data that keep both",
            {
                "data": [0.6, -0.1],
                "noise_var": 6,
                "prior_weights": [0.45, 0.55],
                "prior_means": [-1.6, 1.6],
                "prior_vars": [1.1, 0.8],
            },
        ),
    ],
    draw_inputs=_draw_inputs,
)
