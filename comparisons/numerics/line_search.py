"""Maximisation along one coordinate. It needs no smoothness, so it also works at non-differentiable points,
support boundaries and constant regions.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...closed_form.validation import EPS, Array
from ..core.model import LogDensity
from .rounding import SUM_ROUNDING, VALUE_ROUNDING


def _mirror(offsets: Array) -> Array:
    return np.concatenate([-offsets[::-1], [0], offsets])


LOG_SPACED_OFFSETS = _mirror(10.0 ** np.arange(-15, 16, 0.5))  # two per decade, over all digits of a float
MAX_PEAKS = 24  # that a scan resolves and returns
_SUBDIVISION = np.linspace(0, 1, 17)  # of an interval in one refinement: 16 points cost about as much as one
_MAX_FINITE = 1e300  # stands for infinity in differences
_MIN_DIFFERENCE = 1e-9  # between neighbouring values of a scan; less is taken for rounding error
_PEAK_DROP = 0.3  # in log density: the top of a peak, which a scan must cover with at least three intervals
_MAX_SCAN_REFINEMENTS = 30  # 16^30 covers the ratio of the largest to the smallest of LOG_SPACED_OFFSETS

# The first grid of `maximize_on_line`, in units of its `scale`: densest around one unit.
_BRACKET_OFFSETS = _mirror(2.0 ** np.array([-30, -24, -18, -12, -8, -5, -3, -2, -1, 0, 1, 2, 3, 5, 8, 12]))
# Around the secant estimate of a root, as fractions of the interval: one pair brackets it, whatever its error.
_SECANT_OFFSETS = _mirror(10.0 ** np.array([-8, -6, -4.5, -3, -1.5]))
_MAX_BRACKET_REFINEMENTS = 40  # each shrinks the bracket at least eightfold
_BRACKET_TOLERANCE = 1e-10  # in units of `scale`: four digits below the default tolerance of a check
_ZERO_SLOPE = 1e-12  # per unit of `scale`: two digits below _BRACKET_TOLERANCE at a regular maximum
_MIN_SEPARATION = 1e-12  # of grid points, as a fraction of the bracket

# Moves of a discrete coordinate: each up to 16, then two per octave up to 1e12.
_STRIDES = np.unique(np.concatenate([np.arange(1, 17), np.round(2 ** np.arange(4, 40, 0.5))]))
_DISCRETE_MOVES = np.concatenate([[0], _STRIDES, -_STRIDES])
_MAX_DISCRETE_SWEEPS = 50  # each sweep at least halves the distance of a coordinate to its maximum


class Peak(NamedTuple):
    position: float
    log_density: float
    width: float


def replace_coordinate(point: Array, coordinate: int, values: Array) -> Array:
    """Copies of `point` with each of `values` at the index `coordinate`. Shape (len(values), len(point))."""
    points = np.repeat(point[None], len(values), axis=0)
    points[:, coordinate] = values
    return points


def find_local_maxima(values: Array) -> list[int]:
    """Indices of the MAX_PEAKS highest local maxima of a sequence, highest first. Rounding error makes none."""
    finite = np.maximum(values, -_MAX_FINITE)
    differences = np.diff(finite, prepend=-_MAX_FINITE, append=-_MAX_FINITE)
    magnitudes = np.where(np.abs(differences) < _MAX_FINITE / 2, np.abs(np.append(finite, 0)), 0)
    changes = np.flatnonzero(np.abs(differences) > _MIN_DIFFERENCE + SUM_ROUNDING * magnitudes)
    turns = np.flatnonzero((differences[changes[:-1]] > 0) & (differences[changes[1:]] < 0))
    indices = [int(changes[i] + values[changes[i] : changes[i + 1]].argmax()) for i in turns]
    return sorted(indices, key=lambda index: -values[index])[:MAX_PEAKS]


def _subdivide_peak(x: Array, f: Array, index: int) -> list[Array]:
    """New positions in each interval that covers more than a third of the top of the peak at x[index]."""
    outside = np.flatnonzero(~(np.abs(f - f[index]) < _PEAK_DROP + SUM_ROUNDING * abs(f[index])))
    position = np.searchsorted(outside, index)
    first = outside[position - 1] if position else 0
    last = outside[position] if position < len(outside) else len(x) - 1
    lengths = np.diff(x[first : last + 1])
    wide = first + np.flatnonzero(lengths > lengths.sum() / 3)
    if first == 0 or last == len(x) - 1:  # the top has no end, so only the intervals next to the peak matter
        wide = wide[(wide == index) | (wide == index - 1)] if last - first > 2 else wide[:0]
    return [x[i] + (x[i + 1] - x[i]) * _SUBDIVISION[1:-1] for i in wide]


def _estimate_width(x: Array, f: Array, index: int) -> float:
    """The mean distance from x[index] at which the log density has changed by ½, as a Gaussian's has at one sd."""
    widths = []
    for side in (slice(index, None), slice(index, None, -1)):
        distances, changes = np.abs(x[side] - x[index]), np.abs(f[index] - f[side])
        beyond = np.flatnonzero(changes > 0.5)
        if beyond.size:
            i = beyond[0]
            widths.append(max(distances[i - 1], distances[i] * np.sqrt(0.5 / changes[i])))
    return max(float(np.mean(widths)) if widths else np.inf, 4 * EPS * abs(x[index]), 1 / _MAX_FINITE)


def find_peaks(log_density: Callable[[Array], Array], candidates: Array) -> list[Peak]:
    """Evaluate `log_density` at `candidates` (n,), and refine the grid until each local maximum's width is resolved.

    Returns at most MAX_PEAKS peaks, highest first. A position is accurate to a fraction of the width.
    """
    x = np.unique(candidates[np.isfinite(candidates)])
    f = log_density(x)
    indices = find_local_maxima(f)
    for _ in range(_MAX_SCAN_REFINEMENTS):
        parts = [positions for index in indices for positions in _subdivide_peak(x, f, index)]
        if not parts:
            break
        previous_count, added = len(x), np.concatenate(parts)
        x, source = np.unique(np.concatenate([x, added]), return_index=True)
        f = np.concatenate([f, log_density(added)])[source]
        indices = find_local_maxima(f)
        if len(x) == previous_count:
            break
    return [Peak(x[index], f[index], _estimate_width(x, f, index)) for index in indices]


def _select_best_index(values: Array, slopes: Array, current: int, noise: float, zero_slope: float) -> int:
    """The index of the highest value. Among values within `noise` of it, the slopes decide."""
    is_tied = values >= values.max() - noise
    index = current if is_tied[current] else int(values.argmax())
    direction = 1 if slopes[index] > 0 else -1
    while direction * slopes[index] > zero_slope and 0 <= index + direction < len(values):
        if not is_tied[index + direction]:
            break
        index += direction
    return index


def maximize_on_line(
    function: Callable[[Array], tuple[Array, Array]], start: float, scale: float, noise: float, zero_slope: float
) -> tuple[float, float]:
    """Maximise a function of one variable by subdividing a bracket, with secant steps on its slope.

    Args:
        function: Maps positions (n,) to values (n,) and slopes (n,). A slope may be NaN.
        start: The centre of the first grid.
        scale: The approximate width of the maximum.
        noise: Values that differ by less count as equal.
        zero_slope: Slopes of smaller magnitude count as zero.

    Returns:
        The best position and the length of its last bracket, which is 0 where the slope is zero.
    """
    best = start
    grid = np.unique(best + scale * _BRACKET_OFFSETS)
    for _ in range(_MAX_BRACKET_REFINEMENTS):
        values, slopes = function(grid)
        has_slope = np.isfinite(slopes)
        slopes = np.where(has_slope, slopes, 0)
        index = _select_best_index(values, slopes, int(np.searchsorted(grid, best)), noise, zero_slope)
        best = grid[index]
        low, high = max(index - 1, 0), min(index + 1, len(grid) - 1)
        width = 0.0 if has_slope[index] and abs(slopes[index]) <= zero_slope else grid[high] - grid[low]
        if width <= max(_BRACKET_TOLERANCE * scale, VALUE_ROUNDING * abs(best)) or values[index] == -np.inf:
            break
        parts = [[best], grid[low] + width * _SUBDIVISION]
        uphill = high if slopes[index] > 0 else low
        if slopes[index] * slopes[uphill] < 0:
            root_fraction = slopes[index] / (slopes[index] - slopes[uphill])
            parts.append(best + (grid[uphill] - best) * (root_fraction + _SECANT_OFFSETS))
        positions = np.concatenate(parts)
        # A position that differs from `best` by rounding error would become an end of the next bracket.
        is_separate = (positions == best) | (np.abs(positions - best) > _MIN_SEPARATION * width)
        grid = np.unique(np.clip(positions[is_separate], grid[low], grid[high]))
    return best, width


def maximize_coordinate(
    density: LogDensity, point: Array, coordinate: int, scale: float, noise: float, *, jacobian: bool
) -> tuple[Array, float]:
    """`maximize_on_line` along one continuous coordinate. Returns the new point and the length of the bracket."""

    def evaluate_line(positions: Array) -> tuple[Array, Array]:
        points = replace_coordinate(point, coordinate, positions)
        values, gradients = density.log_density_and_gradient(points, jacobian=jacobian)
        return values, gradients[:, coordinate]

    best, width = maximize_on_line(evaluate_line, point[coordinate], scale, noise, _ZERO_SLOPE / scale)
    return replace_coordinate(point, coordinate, np.array([best]))[0], width


def maximize_discrete(density: LogDensity, points: Array, *, jacobian: bool, noise: float = 0) -> Array:
    """Coordinate ascent on the discrete coordinates of `points` (n, coordinate_count), until no move gains `noise`."""
    points, active = points.copy(), np.arange(len(points))
    for _ in range(_MAX_DISCRETE_SWEEPS):
        current = points[active]
        for j in range(density.continuous_count, density.coordinate_count):
            low, high = density.limits[:, j]
            moves = _DISCRETE_MOVES[np.abs(_DISCRETE_MOVES) <= high - low]
            trials = np.repeat(current[:, None], len(moves), axis=1)
            trials[:, :, j] += moves
            is_allowed = (trials[:, :, j] >= low) & (trials[:, :, j] <= high)
            values = np.full(is_allowed.shape, -np.inf)
            values[is_allowed] = density.log_density(trials[is_allowed], jacobian=jacobian)
            values[:, 0] += noise
            current = trials[np.arange(len(current)), values.argmax(axis=1)]
        has_moved = (current != points[active]).any(axis=1)
        points[active] = current
        active = active[has_moved]
        if not active.size:
            break
    return points
