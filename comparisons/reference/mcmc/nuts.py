"""NUTS (Hoffman and Gelman, 2014) in coordinates that a mode's Gaussian approximation whitens."""

import numpy as np

from ....closed_form.validation import Array
from ...core.model import LogDensity, Model
from ...core.sampler import Chains, NutsOptions
from ...modes.mode import Mode

TARGET_ACCEPT_RATES = (0.8, 0.95, 0.99)  # nutpie's default, then smaller steps for each repeated round
_FIRST_TREE_DEPTH, _LATER_TREE_DEPTH = 8, 10  # whitened coordinates need few steps, unless the steps are small
_MAX_DENSE_DIMENSION = 200  # beyond this a dense basis costs more than a small model's gradient
_MIN_CONDITION_FOR_DENSE = 20  # at which a dense basis pays off in a large model
_ILL_CONDITIONED = 10  # beyond this even a poor Gaussian approximation is a better metric than a diagonal one
_FIT_POINT_COUNT = 16


def is_near_gaussian(density: LogDensity, mode: Mode, rng: np.random.Generator) -> bool:
    """Whether the Gaussian approximation is off by less than 1 + d / 4 nats at three quarters of its own draws."""
    u = rng.standard_normal((_FIT_POINT_COUNT, density.continuous_count))
    misfit = density.log_density(mode.point + u @ mode.basis.T) - mode.log_density + np.sum(u**2, axis=1) / 2
    return bool(np.quantile(np.abs(misfit), 0.75, method="lower") < 1 + density.continuous_count / 4)


def needs_dense_basis(mode: Mode) -> bool:
    """A small model always gets a matrix, so that other data never need another compilation."""
    return len(mode.basis) <= _MAX_DENSE_DIMENSION or mode.condition >= _MIN_CONDITION_FOR_DENSE


def _choose_basis(model: Model, mode: Mode, rng: np.random.Generator) -> Array:
    if not needs_dense_basis(mode):
        return mode.scales
    if model.continuous_count > 1 and (mode.condition > _ILL_CONDITIONED or is_near_gaussian(model, mode, rng)):
        return mode.basis
    return np.diag(mode.scales)


def sample_nuts(
    model: Model,
    mode: Mode,
    starts: Array,
    rng: np.random.Generator,
    *,
    draws: int,
    tune: int,
    target_accept_index: int,
    max_evaluations: float,
) -> Chains:
    """One chain from each of `starts`, of shape (chain, coordinate)."""
    basis = _choose_basis(model, mode, rng)
    options = NutsOptions(
        centre=mode.point,
        basis=basis,
        starts=mode.whiten(starts) if basis is mode.basis else (starts - mode.point) / mode.scales,
        seeds=rng.integers(2**63, size=len(starts)).tolist(),
        draws=draws,
        tune=tune,
        target_accept=TARGET_ACCEPT_RATES[min(target_accept_index, len(TARGET_ACCEPT_RATES) - 1)],
        max_tree_depth=_LATER_TREE_DEPTH if target_accept_index else _FIRST_TREE_DEPTH,
        max_evaluations=max_evaluations,
    )
    return model.run_nuts(options)
