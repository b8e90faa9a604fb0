"""The registration of the beta-binomial model."""

import numpy as np

from ..registration import BuiltInModel, Example, Inputs


def _draw_inputs(rng: np.random.Generator) -> Inputs:
    (a, b), trials = rng.uniform(0.5, 4, 2), int(10 ** rng.uniform(0, 3))
    return {
        "successes": rng.binomial(trials, rng.beta(a, b)),
        "trials": trials,
        "prior_alpha": a,
        "prior_beta": b,
    }


MODEL = BuiltInModel(
    name="beta_binomial",
    sort_key=40,
    formulas=[
        (
            r"k \sim \mathrm{Binomial}(n, p), \quad p \sim \mathrm{Beta}(\alpha, \beta), \quad a = \alpha + k, "
            r"\quad b = \beta + n - k"
        ),
        (
            r"\mathrm{MMSE} = \dfrac{a}{a + b}, \quad \mathrm{MMAE} = I^{-1}_{1/2}(a, b), "
            r"\quad \mathrm{MAP} = \dfrac{a - 1}{a + b - 2} \;\mathrm{if}\; a, b > 1, \;\mathrm{else\ 0\ or\ 1}"
        ),
    ],
    examples=[
        Example(
            "placenta-previa",
            "437 girls in 980 births (Gelman et al., Bayesian Data Analysis)",
            {"successes": 437, "trials": 980, "prior_alpha": 1, "prior_beta": 1},
        ),
        Example(
            "binomial-skewed",
            "One success in twelve: mean, median and mode all differ",
            {"successes": 1, "trials": 12, "prior_alpha": 1, "prior_beta": 2},
        ),
        Example(
            "binomial-boundary",
            "No success under Jeffreys' prior: the density is unbounded at its mode, 0",
            {"successes": 0, "trials": 4, "prior_alpha": 0.5, "prior_beta": 0.5},
        ),
    ],
    draw_inputs=_draw_inputs,
)
