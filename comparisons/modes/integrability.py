"""Whether a density, or a moment of a function under it, has an infinite integral.

These are numerical tests of the tails. True means that the integrand does not decay as far out as floating point
can follow it. False means that no such direction was found, which is no proof that the integral is finite.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...closed_form.validation import Array
from ..core.model import LogDensity
from ..numerics.newton import MAX_PROBED_AXES, shift_points
from ..numerics.rounding import MIN_STEP_SPACINGS, SUM_ROUNDING
from .mode import Mode
from .profiles import has_divergent_funnel, has_divergent_ridge

# Distances along a ray in widths, and values of a transformed coordinate, which is a logarithm. The near ones serve
# for a function that overflows early. At 24, a distance to a non-zero bound still has five digits.
_RADII = np.array([*2.0 ** np.arange(11), 1e6, 1e12, 1e24, 1e36, 1e48])
_TRANSFORMED_POSITIONS = np.array([1.0, 2, 3, 4, 5, 6, 9, 12, 15, 18, 21, 24, 50, 100, 200, 300])
_SCREENING_COLUMNS = np.array([8, 9, -2, -1])
_MAX_DECAY_RATE = 1e-8  # of the log integrand per unit of log distance; that of a Gamma(0.001) density is 1e-3
_MAX_NEAR_DECAY_RATE = 1e-4  # the same before an overflow, where values have few correct digits
_MAX_NOISE = 1e-4  # in log density; a ray ends before the first position with more
_MAX_NOISY_DECAY_RATE = 1e-2  # on such a ray, whose last positions are not yet asymptotic
_NOISE_STEPS = 1e-6 * np.arange(5)
_RELATIVE_SECOND_DIFFERENCE = 1e-8  # far above that of a smooth function over those steps
_MAX_POLYNOMIAL_DROP = 1e5  # in log density at the last radius: a tail of degree up to 900
_MAX_LINEAR_RISE = 1e4  # in log density; a larger one is either faster than any power or cancellation error
_OVERFLOWING_LOG_DENSITY = 1e100  # a search ends this high only where the log density rises without bound
_OBLIQUE_RAY_COUNT = 8
_ORIGIN_OFFSETS = np.outer(10.0 ** np.array([-1, -3, -6, -12]), [1, -1]).reshape(-1, 1)  # in widths
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class _Rays(NamedTuple):
    """n rays from one origin, each with m positions."""

    directions: Array  # (n, continuous_count)
    lengths: Array  # (n, m): the multiples of each direction
    log_distances: Array  # (n, m): the variable of integration t
    volume_powers: Array  # (n,): the volume element is exp(power × t) dt
    is_transformed: Array  # (n,)

    def select(self, indices: Array) -> _Rays:
        return _Rays(*(array[indices] for array in self))

    def create_points(self, origin: Array, columns: slice | Array) -> Array:
        return shift_points(origin, self.lengths[:, columns, None] * self.directions[:, None])


def _create_generic_vectors(count: int, dimension: int) -> Array:
    """Fixed vectors with entries in (-1, 1) that satisfy no simple linear relation. Shape (count, dimension)."""
    indices = np.arange(1, count * dimension + 1).reshape(count, dimension)
    return 2 * (_GOLDEN_RATIO * indices**1.5 % 1) - 1


def _select_origin(density: LogDensity, mode: Mode) -> Array:
    """A generic point near the mode.

    Divergence along a line through it holds for the parallel lines nearby, and so for the whole integral (Tonelli's
    theorem). A line through the mode itself can be special: the axis of a funnel has an unbounded density.
    """
    dimension = density.continuous_count
    direction = _create_generic_vectors(1, dimension)[0]
    min_offset = MIN_STEP_SPACINGS * np.spacing(np.abs(mode.point[:dimension])) * np.sign(direction)
    points = shift_points(mode.point, _ORIGIN_OFFSETS * (mode.basis @ direction) + min_offset)
    points = np.vstack([points, mode.point])
    return points[np.argmax(density.log_density(points) > mode.log_density - 1 - dimension)]


def _create_axis_rays(density: LogDensity, origin: Array, scales: Array) -> _Rays:
    axes = np.eye(min(len(scales), MAX_PROBED_AXES), len(scales))
    directions, is_transformed = np.vstack([axes, -axes]), np.tile(density.is_transformed[: len(axes)], 2)
    transformed_lengths = _TRANSFORMED_POSITIONS - (directions @ origin[: len(scales)])[:, None]
    lengths = np.where(is_transformed[:, None], transformed_lengths, np.tile(scales[: len(axes)], 2)[:, None] * _RADII)
    log_distances = np.where(is_transformed[:, None], _TRANSFORMED_POSITIONS, np.log(_RADII))
    return _Rays(directions, lengths, log_distances, np.where(is_transformed, 0, 1), is_transformed)


def _create_oblique_rays(scales: Array, is_included: Array) -> _Rays:
    """Generic rays in the subspace of k coordinates, whose volume element is r^k d(log r)."""
    directions = _create_generic_vectors(_OBLIQUE_RAY_COUNT // 2, len(scales)) * np.where(is_included, scales, 0)
    lengths = np.tile(_RADII, (_OBLIQUE_RAY_COUNT, 1))
    powers = np.full(_OBLIQUE_RAY_COUNT, np.count_nonzero(is_included))
    return _Rays(np.vstack([directions, -directions]), lengths, np.log(lengths), powers, np.zeros(len(powers), bool))


def _find_divergent_elements(
    rays: _Rays, log_densities: Array, log_factors: Array, peak: float, near_tolerance: float = _MAX_NEAR_DECAY_RATE
) -> Array:
    """Which elements' log integrands end in a non-decreasing, convex sequence along some ray. Shape (elements,).

    The last three positions before the factor overflows are used. Convexity excludes a wide log-normal integrand
    that still rises there.

    Args:
        log_densities: Shape (n, m).
        log_factors: The logarithm of the function that multiplies the density, of shape (n, m, elements).
        peak: The log density at the mode.
        near_tolerance: The decay rate that counts as none on a ray that ends early.
    """
    position_count = log_densities.shape[1]
    usable_counts = np.count_nonzero(np.logical_and.accumulate(log_factors < np.inf, axis=1), axis=1)
    indices = np.maximum(usable_counts[:, None] + np.arange(-3, 0)[:, None], 0)
    rows = np.arange(len(log_densities))[:, None, None]
    log_distances = rays.log_distances[rows, indices]
    terms = log_densities[rows, indices] + np.take_along_axis(log_factors, indices, axis=1)
    terms += rays.volume_powers[:, None, None] * log_distances
    previous_rate, last_rate = (np.diff(terms, axis=1) / np.diff(log_distances, axis=1)).swapaxes(0, 1)
    is_complete = usable_counts == position_count
    tolerance = np.where(is_complete, _MAX_DECAY_RATE, near_tolerance) + SUM_ROUNDING * np.abs(terms[:, -1])
    is_convex = last_rate >= previous_rate - tolerance - _MAX_NEAR_DECAY_RATE * np.abs(previous_rate)
    is_divergent = (usable_counts >= 3) & np.isfinite(terms).all(axis=1) & (last_rate >= -tolerance) & is_convex

    # The factor must end by overflow inside the support. A transformed coordinate also ends by rounding to its bound.
    next_indices = np.minimum(usable_counts, position_count - 1)
    has_overflowed = np.take_along_axis(log_factors, next_indices[:, None], axis=1)[:, 0] == np.inf
    is_inside = (log_densities[rows[:, 0], next_indices] > -np.inf) | rays.is_transformed[:, None]
    is_plausible = (log_densities.max(axis=1) < peak + _MAX_LINEAR_RISE) | (np.diff(log_densities) >= 0).all(axis=1)
    return np.any(is_divergent & (is_complete | (has_overflowed & is_inside)) & is_plausible[:, None], axis=0)


def _find_noisy_positions(density: LogDensity, rays: _Rays, origin: Array) -> Array:
    """Where cancellation, as between the log-gamma terms of a Student's t, has made the log density unreliable.

    The noise is measured by second differences. Shape (n, m).
    """
    shifted = [rays._replace(lengths=rays.lengths + step).create_points(origin, slice(None)) for step in _NOISE_STEPS]
    values = density.log_density(np.stack(shifted))
    noise = np.abs(np.diff(values, n=2, axis=0)).max(axis=0)
    return noise > _MAX_NOISE + _RELATIVE_SECOND_DIFFERENCE * np.abs(values[0])


def _test_rays(
    density: LogDensity, mode: Mode, origin: Array, rays: _Rays, compute_log_factors: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Which elements diverge along some ray, and the log density at the end of each ray."""

    def evaluate(selected: _Rays, columns: slice | Array) -> tuple[Array, Array]:
        points = selected.create_points(origin, columns)
        log_factors = compute_log_factors(points.reshape(-1, points.shape[-1]))
        return density.log_density(points), log_factors.reshape(*points.shape[:2], -1)

    # Two positions at the end, and two before cancellation sets in, suffice to exclude most rays.
    log_densities, log_factors = evaluate(rays, _SCREENING_COLUMNS)
    log_volumes = rays.volume_powers[:, None] * rays.log_distances[:, _SCREENING_COLUMNS]
    terms = (log_densities + log_volumes)[:, :, None] + log_factors
    is_divergent = np.zeros(log_factors.shape[2], dtype=bool)
    if (is_suspect := ((terms[:, 3] > terms[:, 2] - 1) | (log_factors[:, 3] == np.inf)).any(axis=1)).any():
        suspects = rays.select(is_suspect)
        is_divergent |= _find_divergent_elements(suspects, *evaluate(suspects, slice(None)), mode.log_density)
    if (is_suspect := rays.is_transformed & (terms[:, 1] > terms[:, 0] - _MAX_NOISY_DECAY_RATE).any(axis=1)).any():
        suspects = rays.select(is_suspect)
        values, factors = evaluate(suspects, slice(None))
        factors = np.where(_find_noisy_positions(density, suspects, origin)[:, :, None], np.inf, factors)
        is_divergent |= _find_divergent_elements(suspects, values, factors, mode.log_density, _MAX_NOISY_DECAY_RATE)
    return is_divergent, log_densities[:, 3]


def _diverges_along_rays(
    density: LogDensity, mode: Mode, origin: Array, compute_log_factors: Callable[[Array], Array]
) -> Array:
    """Test the axes, then generic rays in the subspace of the coordinates whose tails are polynomial."""
    axis_rays = _create_axis_rays(density, origin, mode.scales)
    is_divergent, end_values = _test_rays(density, mode, origin, axis_rays, compute_log_factors)
    is_polynomial = (end_values > mode.log_density - _MAX_POLYNOMIAL_DROP) & ~axis_rays.is_transformed
    is_included = axis_rays.directions[is_polynomial].any(axis=0)
    if np.count_nonzero(is_included) > 1 and not is_divergent.all():
        oblique_rays = _create_oblique_rays(mode.scales, is_included)
        is_divergent |= _test_rays(density, mode, origin, oblique_rays, compute_log_factors)[0]
    return is_divergent


@np.errstate(all="ignore")
def has_infinite_mass(density: LogDensity, mode: Mode, *, is_concave: bool = False) -> bool:
    """Whether the mass fails to decay along a ray, along a straight or curved ridge, or toward a degenerate scale.

    A log density that `is_concave` has no degenerate scale.
    """
    if not density.continuous_count:
        return False
    if mode.log_density > _OVERFLOWING_LOG_DENSITY:
        return True
    origin = _select_origin(density, mode)
    return (
        bool(_diverges_along_rays(density, mode, origin, lambda points: np.zeros((len(points), 1)))[0])
        or has_divergent_ridge(density, mode)
        or (not is_concave and has_divergent_funnel(density, mode))
    )


@np.errstate(all="ignore")
def has_infinite_moment(density: LogDensity, mode: Mode, evaluate: Callable[[Array], Array], order: float) -> Array:
    """For each element g of a function, whether E|g|^order is infinite. A boolean array of shape (elements,).

    It is if order × log|g| + log density + log volume does not decay along a ray, to infinity or to the bound of a
    transformed coordinate. A pole of g inside the support is not detected.

    Args:
        evaluate: Maps points (n, coordinate_count) to the values of g, of shape (n, elements).
    """
    if not density.continuous_count:
        return np.zeros(evaluate(mode.point[None]).shape[1], dtype=bool)
    origin = _select_origin(density, mode)
    return _diverges_along_rays(density, mode, origin, lambda points: order * np.log(np.abs(evaluate(points))))
