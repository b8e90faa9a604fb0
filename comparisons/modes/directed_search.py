"""Start points at the features of a density that random starts would miss: its spikes, jumps and oscillations."""

from collections.abc import Sequence

import numpy as np

from ...closed_form.validation import Array
from ..core.model import LogDensity
from ..core.structure import ArrayFunctions
from ..numerics.line_search import replace_coordinate
from ..numerics.newton import shift_points
from .mode import Mode, ModeSearchResult

_DIFFERENCE_STEP = 1e-3  # in widths of the mode, for the Jacobian of the root functions
_GAUSS_NEWTON_STEPS = 6  # an affine function needs one
_CONVERGED_STEP = 1e-9  # in widths
_MIN_SYSTEMS, _MAX_SYSTEMS = 8, 512  # of each kind; more than the elements of a model with a few hundred observations
_MAX_ROOT_WORK = 5e8  # operations in all Gauss-Newton steps
_MAX_GROUPED_LENGTH = 32  # of an axis along which each slice, such as one component of a mixture, is a system
_BESIDE_ROOT = np.array([0, -1e-7, 1e-7])  # relative positions along the step, to land on both sides of a jump
_PATH_FRACTIONS = 1 - 2.0 ** -np.array([0, 0.4, 1, 2, 3, 5, 7, 10, 14])  # from the mode towards a candidate
_MIN_RISE = 0.1  # in nats above the lowest point of that path; a smaller bump does not trap a sampler
_MAX_CANDIDATES = 48  # from one mode; each costs a local maximisation

_COARSE_POINT_COUNT = 65  # at which the rate of oscillation is measured; a phase is usually affine in a frequency
_PHASE_STEP = 0.7  # radians of the fastest oscillation between scan points; a peak is then sampled within 6% of its top
_MIN_SCAN_CYCLES = 3  # random starts cover a coordinate with fewer cycles
_SCAN_COUNT = 6  # along each coordinate, with the other coordinates at different values
_PEAKS_PER_SCAN = 6  # the side lobes of the highest peak take up to four
_MAX_SCAN_WORK = 2e9  # operations: a few seconds
_RANGE_MARGIN = 0.15  # of the range of the starts; 32 uniform draws leave more than this at an end once in 200 times


def _list_systems(shapes: Sequence[tuple[int, ...]]) -> list[Array]:
    """Sets of flat indices of functions that may vanish together: each whole array, and its slices."""
    systems, start = [], 0
    for shape in shapes:
        indices = start + np.arange(int(np.prod(shape))).reshape(shape)
        start += indices.size
        systems.append(indices.ravel())
        for axis, length in enumerate(shape):
            if 1 < length <= _MAX_GROUPED_LENGTH and length < indices.size:
                systems += list(np.moveaxis(indices, axis, 0).reshape(length, -1))
    return systems


def find_roots(functions: ArrayFunctions, mode: Mode, operation_count: int) -> Array:
    """Points, nearest to `mode` in its own metric, at which one function or one group of them vanishes.

    Each system is solved in the least-squares sense by Gauss-Newton steps of least norm. Shape (n, coordinate).
    """
    dimension = len(mode.basis)
    shapes = [values.shape[1:] for values in functions(mode.point[None])]
    if not shapes or not dimension:
        return np.empty((0, len(mode.point)))
    stencil = np.vstack([np.zeros(dimension), _DIFFERENCE_STEP * mode.basis.T])

    def linearize(point: Array) -> tuple[Array, Array]:
        values = np.hstack([each.reshape(len(stencil), -1) for each in functions(shift_points(point, stencil))])
        jacobian = (values[1:] - values[0]).T / _DIFFERENCE_STEP
        is_usable = np.isfinite(jacobian).all(axis=1)
        return np.where(is_usable, values[0], 0), np.where(is_usable[:, None], jacobian, 0)

    at_mode = residuals, jacobian = linearize(mode.point)
    slopes = np.linalg.norm(jacobian, axis=1)
    singles = np.flatnonzero(slopes > 0)
    singles = singles[np.argsort(np.abs(residuals[singles]) / slopes[singles], kind="stable")]
    systems = [system for system in _list_systems(shapes) if np.count_nonzero(slopes[system]) > 1]
    max_count = int(
        np.clip(_MAX_ROOT_WORK / (_GAUSS_NEWTON_STEPS * len(stencil) * operation_count), _MIN_SYSTEMS, _MAX_SYSTEMS)
    )
    if len(singles) > max_count:  # spread over all distances from the mode
        singles = singles[np.linspace(0, len(singles) - 1, max_count).astype(int)]
    systems = [*systems[:max_count], *singles[:, None]]

    def solve(system: Array, residuals: Array, jacobian: Array) -> Array:
        return -np.linalg.lstsq(jacobian[system], residuals[system])[0]

    if not systems:
        return np.empty((0, len(mode.point)))
    steps = np.array([solve(system, *at_mode) for system in systems])
    points = shift_points(mode.point, steps @ mode.basis.T)
    reached = np.hstack([each.reshape(len(points), -1) for each in functions(points)])
    for index, system in enumerate(systems):
        if not np.abs(solve(system, np.nan_to_num(reached[index]), jacobian)).max() > _CONVERGED_STEP:
            continue
        for _ in range(_GAUSS_NEWTON_STEPS - 1):
            step = solve(system, *linearize(points[index]))
            points[index] = shift_points(points[index], mode.basis @ step)
            if not np.abs(step).max() > _CONVERGED_STEP:
                break
    return points[np.isfinite(points).all(axis=1)]


def find_feature_points(density: LogDensity, functions: ArrayFunctions, search: ModeSearchResult, mode: Mode) -> Array:
    """The roots of `functions` that a local minimum or a jump separates from `mode`, away from known modes."""
    roots = find_roots(functions, mode, density.operation_count)
    if not len(roots):
        return roots
    steps = roots - mode.point
    beside = roots[:, None] + _BESIDE_ROOT[:, None] * steps[:, None]
    values = density.log_density(beside)
    points, values = beside[np.arange(len(roots)), values.argmax(axis=1)], values.max(axis=1)
    path = density.log_density(mode.point + _PATH_FRACTIONS[:, None] * steps[:, None])
    is_candidate = values > path.min(axis=1) + _MIN_RISE
    for known in search.modes:
        is_candidate &= ~((known.distance(points) < 1) & (values < known.log_density + _MIN_RISE))
    return points[is_candidate][np.argsort(-values[is_candidate], kind="stable")[:_MAX_CANDIDATES]]


def scan_oscillations(density: LogDensity, phases: ArrayFunctions, search: ModeSearchResult) -> Array | None:
    """The highest peaks of dense scans along each coordinate on which the density oscillates, such as a frequency.

    The scans cover the range of the prior's draws, in the constrained value.

    Returns:
        Start points, none if no coordinate oscillates; or None if the scans would exceed the limit on work.
    """
    best, dimension = search.modes[0], density.continuous_count
    peaks = [np.empty((0, density.coordinate_count))]
    if not phases(best.point[None]):
        return peaks[0]
    constrained_starts, work = density.constrain(search.starts), 0
    if constrained_starts.shape[1] != density.coordinate_count:
        return None
    origins = np.vstack(
        [best.point, search.starts[np.linspace(0, len(search.starts) - 1, _SCAN_COUNT - 1).astype(int)]]
    )
    for j in range(dimension):
        least, greatest = np.quantile(constrained_starts[:, j], [0, 1])
        margin = _RANGE_MARGIN * (greatest - least)

        def create_line(
            count: int, j: int = j, ends: tuple[float, float] = (least - margin, greatest + margin)
        ) -> Array:
            line = replace_coordinate(density.constrain(best.point), j, np.linspace(*ends, count))
            coordinates = density.unconstrain(line)[:, j]
            return coordinates[np.isfinite(coordinates)]

        coarse = replace_coordinate(best.point, j, create_line(_COARSE_POINT_COUNT))
        change = max(np.abs(np.diff(each, axis=0)).max(initial=0) for each in phases(coarse)) * _COARSE_POINT_COUNT
        if change < 2 * np.pi * _MIN_SCAN_CYCLES:
            continue
        work += _SCAN_COUNT * change / _PHASE_STEP * density.operation_count
        if not work <= _MAX_SCAN_WORK:
            return None
        line = create_line(int(change / _PHASE_STEP))
        for origin in origins:
            points = replace_coordinate(origin, j, line)
            values = density.log_density(points)
            is_peak = (values >= np.append(-np.inf, values[:-1])) & (values > np.append(values[1:], -np.inf))
            peaks.append(points[is_peak][np.argsort(-values[is_peak], kind="stable")[:_PEAKS_PER_SCAN]])
    return np.vstack(peaks)
