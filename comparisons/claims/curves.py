"""The claim as plain arrays, so that a result can be plotted and pickled without the user's functions."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from ...closed_form.validation import Array
from ..core.check import Check
from ..core.estimate import IQR_PER_SD
from ..core.space import ParameterSpace
from .specification import ClaimSpecification, Marginal

_POINT_COUNT = 200
_END_PROBABILITIES = np.array([0.002, 0.998])
_HALF_WIDTH = 4.0  # sd on each side of an estimate


def _choose_range(name: str, marginal: Marginal | None, draws: Array | None, checks: Sequence[Check]) -> Array | None:
    """The ends of the curve: from the draws, the claimed marginal or an estimate. None for integer draws."""
    if draws is not None:
        return None if np.all(draws == np.round(draws)) else np.quantile(draws, _END_PROBABILITIES)
    if marginal is not None:
        return marginal.quantile(_END_PROBABILITIES[:, None])[:, 0]
    for check in checks:
        if check.variable == name and check.estimator != "posterior" and check.scale is not None:
            ends = check.found.flat[0] + _HALF_WIDTH * np.array([-1, 1]) * check.scale.flat[0]
            if np.isfinite(ends).all():
                return ends
    return None


def compute_claimed_curves(
    specification: ClaimSpecification, space: ParameterSpace, draws: Mapping[str, Array], checks: Sequence[Check]
) -> dict[str, tuple[Array, Array]]:
    """A grid and the claimed density on it, for each continuous scalar whose density is claimed."""
    curves = {}
    for name in specification.names or draws:
        marginal = specification.marginals.get(name)
        logpdf = specification.logpdf if list(space.free) == [name] else None
        has_density = not marginal.discrete if marginal is not None else logpdf is not None
        if not has_density or prod(space.shape(name)) != 1:
            continue
        if (ends := _choose_range(name, marginal, draws.get(name), checks)) is None:
            continue
        grid = np.linspace(ends[0], ends[1], _POINT_COUNT)
        if marginal is not None:
            curves[name] = grid, np.exp(marginal.logpdf(grid[:, None])[:, 0])
        elif logpdf is not None:
            log_density = logpdf({name: grid.reshape(-1, *space.shape(name))})
            density = np.exp(log_density if specification.normalised else log_density - np.nanmax(log_density))
            curves[name] = grid, density if specification.normalised else density / np.trapezoid(density, grid)
    return curves


def compute_claimed_sd(specification: ClaimSpecification, space: ParameterSpace) -> dict[str, Array]:
    """The claimed sd of each variable, or else IQR / 1.349 of its claimed marginal."""
    sd = dict(specification.sd)
    for name, marginal in specification.marginals.items():
        if name not in sd:
            lower, upper = marginal.quantile(np.array([[0.25], [0.75]]))
            sd[name] = ((upper - lower) / IQR_PER_SD).reshape(space.shape(name))
    return sd
