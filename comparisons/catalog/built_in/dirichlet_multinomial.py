"""The registration of the Dirichlet-multinomial model."""

import numpy as np

from ..registration import BuiltInModel, Example, Inputs


def _draw_inputs(rng: np.random.Generator) -> Inputs:
    alpha = rng.uniform(1, 3, rng.choice([3, 5]))
    return {"counts": rng.multinomial(rng.integers(3, 60), rng.dirichlet(alpha)), "prior_alpha": alpha}


MODEL = BuiltInModel(
    name="dirichlet_multinomial",
    sort_key=70,
    formulas=[
        r"k \sim \mathrm{Multinomial}(n, p), \quad p \sim \mathrm{Dirichlet}(\alpha), \quad a = \alpha + k",
        r"\mathrm{MMSE}_j = \dfrac{a_j}{\sum a_i}, \quad \mathrm{MAP}_j = \dfrac{a_j - 1}{\sum (a_i - 1)}",
    ],
    examples=[
        Example("dirichlet", "Three proportions from six counts", {"counts": [3, 2, 1], "prior_alpha": [1, 1.5, 0.8]}),
    ],
    draw_inputs=_draw_inputs,
)
