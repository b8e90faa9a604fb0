"""Points with positive density from which to search a posterior."""

from contextlib import suppress

import numpy as np

from ...closed_form.validation import Array, InputError
from ..core.model import Model
from ..numerics.line_search import LOG_SPACED_OFFSETS
from .feasibility import move_inside_walls

_PRIOR_DRAW_COUNT = 32  # twice the number that a saturated search needs, since some have zero density
_MAX_START_COUNT = 2 * _PRIOR_DRAW_COUNT
_NOISE_SCALES = (0.3, 1, 3)  # for a coordinate without prior draws: around the unit scale of most models
_DIRECTION_COUNT = 16  # random directions in which a support is searched for at every scale
_WALL_START_COUNT = 3  # one suffices for a convex support; each costs a few linear programs
_DATA_GRID_COUNT = 33  # odd, so that the midrange is a grid point
_MAX_CONSTANT_SIZE = 32  # a larger array is data, whose values are no likelier positions of a peak than others
_MAX_CANDIDATE_COUNT = 64


def _round_discrete(model: Model, points: Array) -> Array:
    return np.hstack([points[:, : model.continuous_count], np.round(points[:, model.continuous_count :])])


def draw_dispersed_points(model: Model, rng: np.random.Generator, count: int = _PRIOR_DRAW_COUNT) -> Array:
    """Prior draws, of shape (count, coordinate_count). Gaussian noise replaces a coordinate that has no finite draw."""
    points = np.full((count, model.coordinate_count), np.nan)
    # A variable that depends on one with an improper prior cannot be simulated.
    with suppress(ValueError, TypeError, IndexError, NotImplementedError):
        points = model.unconstrain(model.flatten(model.simulate(rng, count, list(model.free), lenient=True)))
    noise = _round_discrete(model, rng.standard_normal(points.shape) * rng.choice(_NOISE_SCALES, (count, 1)))
    return np.clip(np.where(np.isfinite(points), points, noise), *model.limits)


def get_candidates_from_constants(model: Model) -> Array:
    """Zero and the model's small constants and data: the constrained values at which a narrow peak is likely."""
    constants = [np.ravel(number).real for number in model.numbers if number.size <= _MAX_CONSTANT_SIZE]
    return np.unique(np.concatenate([[0.0], *constants]))[:_MAX_CANDIDATE_COUNT]


def _create_points_in_data_range(model: Model) -> Array:
    """Points whose constrained values all equal one value between the extremes of the data.

    A support that depends on the data can be narrow, but it then usually lies in that range.
    """
    grids = [np.linspace(data.min(), data.max(), _DATA_GRID_COUNT) for data in model.observed.values() if data.size]
    values = np.concatenate([[0.0], *grids])[:, None]
    size = max(variable.constrained.stop for variable in model.free.values())
    return np.nan_to_num(model.unconstrain(np.repeat(values, size, axis=1)))


def _displace_at_all_scales(points: Array, rng: np.random.Generator) -> Array:
    """Random ones of `points`, moved by each of LOG_SPACED_OFFSETS along the diagonal and along random directions."""
    size = points.shape[1]
    directions = np.vstack([np.ones(size), rng.standard_normal((_DIRECTION_COUNT, size))])
    origins = points[rng.integers(len(points), size=(len(LOG_SPACED_OFFSETS), len(directions)))]
    return (origins + LOG_SPACED_OFFSETS[:, None, None] * directions).reshape(-1, size)


def filter_feasible_points(model: Model, points: Array, rng: np.random.Generator) -> Array:
    """Those of `points` and the model's initial values that have positive density, highest first.

    If there are none, the support is searched for at every scale, and through the walls in the model's graph.

    Raises:
        InputError: If no point with positive density is found.
    """
    if model.initial_values:
        given = {name: np.broadcast_to(value, model.free[name].shape) for name, value in model.initial_values.items()}
        constrained = model.flatten(model.unflatten(model.constrain(points[:1])[0]) | given)
        points = np.vstack([points, np.nan_to_num(model.unconstrain(constrained[None]))])
    log_densities = model.log_density(points)
    if log_densities.max() == -np.inf:
        inside = move_inside_walls(model, points[:_WALL_START_COUNT])
        points = np.vstack([_displace_at_all_scales(points, rng), _create_points_in_data_range(model), inside])
        points = np.clip(_round_discrete(model, points), *model.limits)
        log_densities = model.log_density(points)
    if log_densities.max() == -np.inf:
        raise InputError(
            "model: its density is zero at every point tried. The data may be impossible under it, or a "
            "parameter invalid (see model.debug()); if the support is narrow, give a variable an initval"
        )
    order = np.argsort(-log_densities, kind="stable")[:_MAX_START_COUNT]
    return points[order[log_densities[order] > -np.inf]]
