"""Probes for a maximum that does not exist: a pole at the bound of a transform, or a supremum at infinity."""

from typing import NamedTuple

import numpy as np

from ...closed_form.validation import Array
from ..core.model import LogDensity
from ..core.structure import ArrayFunctions
from ..numerics.newton import estimate_derivatives, shift_points
from .mode import Mode

# Distances along a transformed coordinate, which near a bound is the logarithm of the distance to it.
_OFFSETS = np.array([6.0, 12, 16, 20, 24, 28, 32, 36, 80, 84])
_SCREENING_COUNT = 3  # of those offsets, which exclude almost every ray
_MIN_POLE_ORDER = 1e-3  # the least a in a density ∝ distance^-a; less is the remainder of a smooth term
_MAX_ORDER_CHANGE = 0.01  # relative, between two intervals; a log-normal prior with sd under 5 changes it more
_CHUNK_ELEMENTS = 1_000_000  # coordinates in one batch of rays
_MAX_OPERATIONS = 1e9  # of all rays, and of each Jacobian: about one second

_DIFFERENCE_STEP = 1e-6  # in widths; the Jacobian's error only slows convergence
_MAX_NEWTON_STEPS = 8  # an affine residual needs two
_MAX_UNEXPLAINED = 1e-4  # of the norm of the residuals: 100 times the Jacobian's error

_RAY_LENGTHS = np.array([1e-2, 1, 30, 1e3])  # in widths; along a proper concave tail, the last is 50 nats lower
_MAX_LEVEL_DROP = 1e-3  # nats along such a ray, which the error of its direction may explain
_ZERO_CURVATURE = 1e-5  # whitened: below the accuracy of the Hessian


class PoleProbe(NamedTuple):
    point: Array
    log_density: float  # infinite if the density is unbounded beyond `point`


def find_residual_roots(functions: ArrayFunctions, point: Array, scales: Array, operation_count: int) -> Array:
    """Points near `point` at which residuals vanish, so that their scale can tend to zero. Shape (n, coordinate).

    Each whole array of residuals is solved by Gauss-Newton steps of least norm, as the effects of a group collapse on
    their mean. Each coordinate alone solves the nearest residual of each array, as a mixture component collapses
    on one datum.
    """
    dimension, sizes = len(scales), [each[0].size for each in functions(point[None])]
    if not sizes or dimension * (operation_count + dimension * sum(sizes)) > _MAX_OPERATIONS:
        return np.empty((0, len(point)))
    steps = _DIFFERENCE_STEP * np.diag(scales)

    def evaluate(points: Array) -> Array:
        return np.nan_to_num(
            np.hstack([each.reshape(len(points), -1) for each in functions(points)]), posinf=0, neginf=0
        )

    def linearize(origin: Array) -> tuple[Array, Array]:
        values = evaluate(np.vstack([origin, shift_points(origin, steps)]))
        return values[0], (values[1:] - values[0]).T / _DIFFERENCE_STEP

    initial, roots, arrays = linearize(point), [], np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    for rows in arrays:
        root, (residuals, jacobian) = point, initial
        for index in range(_MAX_NEWTON_STEPS):
            step = -np.linalg.lstsq(jacobian[rows], residuals[rows])[0]
            unexplained = np.linalg.norm(residuals[rows] + jacobian[rows] @ step)
            if index == 0 and unexplained > _MAX_UNEXPLAINED * np.linalg.norm(residuals[rows]):
                break
            root = shift_points(root, scales * step)
            if np.abs(step).max() < _DIFFERENCE_STEP:  # the error that remains is about its square
                roots.append(root)
                break
            residuals, jacobian = linearize(root)

    distances = np.where(initial[1] != 0, np.abs(initial[0][:, None] / initial[1]), np.inf)
    nearest = np.array([rows[distances[rows].argmin(axis=0)] for rows in arrays])
    array_indices, axes = np.nonzero(np.isfinite(distances[nearest, np.arange(dimension)]))
    rows, indices = nearest[array_indices, axes], np.arange(len(axes))
    singles = np.repeat(point[None], len(axes), axis=0)
    for _ in range(_MAX_NEWTON_STEPS if len(axes) else 0):
        values = evaluate(np.vstack([singles, shift_points(singles, steps[axes])]))
        here, beside = values[indices, rows], values[len(axes) + indices, rows]
        moves = np.where(here != beside, _DIFFERENCE_STEP * here / (here - beside), 0)
        singles[indices, axes] += scales[axes] * moves
        if np.abs(moves).max() < _DIFFERENCE_STEP:
            break
    return np.vstack([*roots, singles])


def _has_pole(density: LogDensity, points: Array, values: Array) -> bool:
    """Whether `values` at `points` along a ray rise linearly in `_OFFSETS`, and do not level off at the top.

    They may fall or overflow afterwards, where the rounding error of a residual or of the bound exceeds the distance.
    """
    orders = (np.diff(values) / np.diff(_OFFSETS))[1:]
    is_linear = (orders[1:] > _MIN_POLE_ORDER) & (np.abs(np.diff(orders)) < _MAX_ORDER_CHANGE * orders[1:])
    is_level = abs(orders[-1]) < _MIN_POLE_ORDER and values[-1] > values.max() - _MIN_POLE_ORDER
    is_level = is_level and np.any(np.diff(density.constrain(points[-2:]), axis=0) != 0)
    return bool(is_linear.any() and not is_level)


def probe_bounds(density: LogDensity, origins: Array, log_density: float, *, has_walls: bool) -> PoleProbe | None:
    """Move each transformed coordinate of each origin toward its bounds, on the density without the Jacobian.

    Returns a pole, or else the highest point above `log_density`, or else None.

    Args:
        origins: Shape (n, coordinate_count), in the order of priority under the work limit.
        has_walls: Whether a coordinate without a transform may be bounded. It is then scaled toward 0 and away from it.
    """
    axes = np.flatnonzero(density.is_transformed | has_walls)
    ray_count = int(min(len(origins) * 2 * len(axes), _MAX_OPERATIONS / (_SCREENING_COUNT * density.operation_count)))
    chunk_size, best = max(_CHUNK_ELEMENTS // (len(_OFFSETS) * density.coordinate_count), 1), None
    for start in range(0, ray_count, chunk_size):
        rays = np.arange(start, min(start + chunk_size, ray_count))
        origin_indices, axis_indices, sides = np.unravel_index(rays, (len(origins), len(axes), 2))
        points = np.repeat(origins[origin_indices, None], len(_OFFSETS), axis=1)
        moved, offsets = (np.arange(len(rays)), slice(None), axes[axis_indices]), (2 * sides[:, None] - 1) * _OFFSETS
        is_transformed = density.is_transformed[axes[axis_indices], None]
        points[moved] = np.where(is_transformed, points[moved] + offsets, points[moved] * np.exp(offsets))
        values = density.log_density(points[:, :_SCREENING_COUNT], jacobian=False)
        is_suspect = (values[:, -1] - values[:, -2] > _MIN_POLE_ORDER) | (values.max(axis=1) > log_density)
        if not is_suspect.any():
            continue
        points = points[is_suspect]
        for ray, values in zip(points, density.log_density(points, jacobian=False), strict=True):
            if _has_pole(density, ray, values):
                return PoleProbe(ray[_SCREENING_COUNT], np.inf)
            if values[highest := np.argmax(np.where(values < np.inf, values, -np.inf))] > log_density:
                best, log_density = PoleProbe(ray[highest], values[highest]), values[highest]
    return best


def has_level_ray(density: LogDensity, point: Array, mode: Mode) -> bool:
    """Whether the log density never falls along a ray from `point` in the coordinates without a transform.

    A search toward a supremum at infinity stops where the gain underflows, as under separation in logistic regression
    (Albert and Anderson 1984). It has come from about the origin, and the Hessian has vanished along its path. So the
    rays are `point`, its projection on the Hessian's null space, and the direction of least curvature.
    """
    dimension = density.continuous_count
    model = estimate_derivatives(density, point[None], mode.basis[None], _DIFFERENCE_STEP, jacobian=False)
    curvatures, vectors = np.linalg.eigh(model.negative_hessian[0])
    axes = mode.basis @ vectors
    null_space = axes[:, curvatures < _ZERO_CURVATURE]
    projection = null_space @ np.linalg.lstsq(null_space, point[:dimension])[0]
    directions = np.stack([point[:dimension], projection, axes[:, 0], -axes[:, 0]]) * ~density.is_transformed
    lengths = np.abs(directions / mode.scales).max(axis=1)
    directions = directions[lengths > 0] / np.minimum(lengths[lengths > 0], 1)[:, None]
    if not len(directions):
        return False
    offsets = np.append(0, _RAY_LENGTHS)[:, None, None] * directions
    values = density.log_density(shift_points(point, offsets), jacobian=False)
    return bool(np.any(np.all(values[1:] >= values[0] - _MAX_LEVEL_DROP, axis=0)))
