"""The widths of a peak and the rounding error near it, measured from values of the log density."""

import numpy as np

from ...closed_form.validation import EPS, Array
from ..core.model import LogDensity
from ..numerics.newton import shift_points
from .mode import Mode

# A width is accepted if the log density falls by an amount in this range over it. A Gaussian's falls by ½.
_MIN_DROP, _MAX_DROP = 0.05, 2.0
_RESCALE_FACTOR = 4.0  # changes a quadratic drop 16-fold, so it cannot step over the accepted range
_MAX_RESCALINGS = 80  # a factor of 1e48
_NARROW_FACTORS = 8.0 ** np.arange(-9, 1)  # down to 1e-8 of the given scale
_NOISE_STEP_ULPS = 30  # so that the points of the difference are distinct and almost evenly spaced

_NOISE_STEP_RANGE = (1e-3, 0.03)  # in widths: the sixth power is near rounding error, and the points are distinct
_NOISE_POINT_COUNT = 14  # on each side, for eight sixth differences
_NOISE_OFFSET = 0.7  # in widths: off the maximum, where the log density may not be differentiable
_MAX_NOISE_DROP = 20  # in log density, plus 2 per dimension; a side that falls more has a discontinuity


def rescale_basis(density: LogDensity, point: Array, log_density: float, basis: Array) -> Array:
    """Scale each column of `basis` until the log density falls by about ½ along it, on the side where it falls less.

    The Hessian gives no width at a non-differentiable point, a support boundary or a constant region.
    """
    basis, pending = basis.copy(), np.arange(basis.shape[1])
    has_shrunk = np.zeros(basis.shape[1], dtype=bool)
    for _ in range(_MAX_RESCALINGS):
        if not pending.size:
            break
        offsets = basis.T[pending]
        drops = log_density - density.log_density(shift_points(point, np.stack([offsets, -offsets]))).max(axis=0)
        too_wide = pending[drops > _MAX_DROP]
        too_narrow = pending[(drops < _MIN_DROP) & ~has_shrunk[pending]]
        basis[:, too_wide] /= _RESCALE_FACTOR
        basis[:, too_narrow] *= _RESCALE_FACTOR
        has_shrunk[too_wide] = True
        pending = np.concatenate([too_wide, too_narrow])
    return basis


def find_narrowest_widths(density: LogDensity, points: Array, scales: Array) -> Array:
    """For each point and axis, the least distance at which the log density is lower on both sides, at most `scales`.

    The distances are tried in ascending order, so that a narrow peak on top of a wide one gives its own width.
    Shapes: `points` (n, coordinate_count), `scales` (continuous_count,), result (n, continuous_count).
    """
    thresholds = density.log_density(points)[:, None] - _MIN_DROP
    widths = np.tile(scales, (len(points), 1))
    for factor in _NARROW_FACTORS[::-1]:
        offsets = np.diag(factor * scales)
        values = density.log_density(shift_points(points[:, None], np.stack([offsets, -offsets])[:, None]))
        widths = np.where(values.max(axis=0) < thresholds, factor * scales, widths)
    return widths


def estimate_rounding_noise(density: LogDensity, mode: Mode, rng: np.random.Generator) -> float:
    """The rounding error of the log density near `mode`.

    Sixth differences over a small step cancel the smooth part and leave the rounding error (Moré and Wild 2011,
    "Estimating computational noise"). Discrete coordinates have no small step, so the largest term bounds their part.
    """
    dimension = density.continuous_count
    floor = 4 * EPS * (abs(mode.log_density) + 1)
    if density.coordinate_count > dimension:
        floor += 4 * EPS * density.largest_term(mode.point)
    if not dimension:
        return 4 * floor
    direction = mode.basis @ rng.choice([-1, 1], dimension)
    step = np.clip(_NOISE_STEP_ULPS * EPS * np.max(np.abs(mode.point[:dimension]) / mode.scales), *_NOISE_STEP_RANGE)
    distances = np.array([[_NOISE_OFFSET], [-_NOISE_OFFSET]]) + step * np.arange(_NOISE_POINT_COUNT)
    values = density.log_density(shift_points(mode.point, distances[..., None] * direction))
    differences = np.abs(np.diff(values, 6))
    is_continuous = mode.log_density - values[:, -1] < _MAX_NOISE_DROP + 2 * dimension
    is_usable = is_continuous & np.isfinite(differences).all(axis=1)
    # The median sixth difference of independent errors is 20 sd, so a quarter of it is a bound of 5 sd.
    return floor + (float(np.median(differences[is_usable])) / 4 if is_usable.any() else 0)
