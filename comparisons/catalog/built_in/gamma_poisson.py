"""The registration of the gamma-Poisson model."""

import numpy as np

from ..registration import BuiltInModel, Example, Inputs


def _draw_inputs(rng: np.random.Generator) -> Inputs:
    shape, rate = rng.uniform(0.5, 4), 10 ** rng.uniform(-1, 0.5)
    return {"counts": rng.poisson(rng.gamma(shape, 1 / rate), 5), "prior_shape": shape, "prior_rate": rate}


MODEL = BuiltInModel(
    name="gamma_poisson",
    sort_key=50,
    formulas=[
        (
            r"k_i \sim \mathrm{Poisson}(\lambda), \quad \lambda \sim \mathrm{Gamma}(\alpha, \beta), "
            r"\quad a = \alpha + \sum k_i, \quad b = \beta + n"
        ),
        (
            r"\mathrm{MMSE} = \dfrac{a}{b}, \quad \mathrm{MMAE} = \dfrac{P^{-1}(a, 1/2)}{b}, "
            r"\quad \mathrm{MAP} = \dfrac{\max(a - 1, 0)}{b}"
        ),
    ],
    examples=[
        Example(
            "poisson-skewed",
            "A rate from a few small counts",
            {"counts": [0, 1, 0], "prior_shape": 1.5, "prior_rate": 0.5},
        ),
        Example(
            "poisson-boundary",
            "No event at all: the mode is 0",
            {"counts": [0, 0, 0], "prior_shape": 1, "prior_rate": 2},
        ),
    ],
    draw_inputs=_draw_inputs,
)
