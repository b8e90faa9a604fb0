"""The registration of the uniform-Pareto model."""

import numpy as np

from ..registration import BuiltInModel, Example, Inputs


def _draw_inputs(rng: np.random.Generator) -> Inputs:
    shape, scale = rng.uniform(1, 4), 10 ** rng.uniform(-1, 1)
    return {
        "data": rng.uniform(0, scale * (1 + rng.pareto(shape)), 6),
        "prior_shape": shape,
        "prior_scale": scale,
    }


MODEL = BuiltInModel(
    name="uniform_pareto",
    sort_key=80,
    formulas=[
        (
            r"x_i \sim U(0, \theta), \quad \theta \sim \mathrm{Pareto}(\alpha, m), \quad a = \alpha + n, "
            r"\quad c = \max(m, x_1, \ldots, x_n)"
        ),
        r"\mathrm{MMSE} = \dfrac{a c}{a - 1}, \quad \mathrm{MMAE} = 2^{1/a} c, \quad \mathrm{MAP} = c",
    ],
    examples=[
        Example(
            "uniform-pareto",
            "The upper end of a uniform: the support starts at the largest observation",
            {"data": [0.8, 2.6, 1.9, 0.3, 2.2, 1.1], "prior_shape": 2, "prior_scale": 1},
        ),
    ],
    draw_inputs=_draw_inputs,
)
