"""The registration of a discrete symbol in Gaussian noise."""

import numpy as np

from ..registration import BuiltInModel, Example, Inputs


def _draw_inputs(rng: np.random.Generator) -> Inputs:
    symbols, probs, noise = np.array([-3, -1, 1, 3]), rng.dirichlet([4] * 4), rng.uniform(1, 6)
    return {
        "data": rng.normal(rng.choice(symbols, p=probs), np.sqrt(noise), 2),
        "symbols": symbols,
        "noise_var": noise,
        "prior_probs": probs,
    }


MODEL = BuiltInModel(
    name="discrete_symbol",
    sort_key=110,
    formulas=[
        r"\bar x \sim N(s, v), \quad P(s_j \mid x) \propto \pi_j N(\bar x; s_j, v)",
        r"\mathrm{MMSE} = \sum_j s_j P(s_j \mid x), \quad \mathrm{MAP} = \arg\max_{s_j} P(s_j \mid x)",
    ],
    examples=[
        Example(
            "symbol-detection",
            "One of four symbols in Gaussian noise",
            {"data": [0.9], "symbols": [-3, -1, 1, 3], "noise_var": 2.5, "prior_probs": [0.1, 0.4, 0.3, 0.2]},
        ),
    ],
    draw_inputs=_draw_inputs,
)
