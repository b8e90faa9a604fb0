"""x_i ~ Uniform(0, θ), with θ ~ Pareto(α, m)."""

import pymc as pm
from numpy.typing import ArrayLike

from ..closed_form import inputs


def model(data: ArrayLike, *, prior_shape: float, prior_scale: float) -> pm.Model:
    x, alpha, m = inputs.uniform_pareto(data, prior_shape, prior_scale)
    with pm.Model(model=None) as built:
        upper = pm.Pareto("upper", alpha, m, initval=2 * (m + x.sum()))  # `pm.sample` needs a start above the data
        pm.Uniform("data", 0, upper, observed=x)
    return built
