"""Start points at remote modes of a discrete coordinate whose support is too large to enumerate."""

import numpy as np

from ...closed_form.validation import Array
from ..core.model import LogDensity
from ..numerics.line_search import replace_coordinate
from .mode import Mode

_MAX_ENUMERATED_RANGE = 64  # a local search tries every value of a smaller support
_MAX_DISTANCE = 1e12  # from the mode; the log-gamma terms of a count's density cancel beyond it
_POINT_COUNT_RANGE = (64, 1024)  # on each side, in geometric steps of at least 3%
_MAX_WORK = 2e8  # operations in all scans
_PEAKS_PER_SCAN = 4
_MIN_PEAK_RISE = 1e-9  # relative to the log density; a smaller one may be rounding error


def scan_discrete_tails(density: LogDensity, mode: Mode, candidates: Array) -> Array:
    """The local maxima, other than `mode`, of a scan along each such coordinate. Shape (n, coordinate).

    A component of a mixture shows as a local maximum on a geometric grid however narrow it is, since its log density
    falls only polynomially. A spike at one value does not, so the integers near `candidates` are scanned too.
    """
    is_wide = density.limits[1] - density.limits[0] > _MAX_ENUMERATED_RANGE
    coordinates = np.flatnonzero(is_wide & (np.arange(len(is_wide)) >= density.continuous_count))
    peaks = [np.empty((0, density.coordinate_count))]
    for j in coordinates.tolist():
        count = np.clip(_MAX_WORK / (2 * len(coordinates) * density.operation_count), *_POINT_COUNT_RANGE)
        distances = np.geomspace(1, _MAX_DISTANCE, int(count))
        values = np.concatenate(
            [mode.point[j] + np.concatenate([-distances, [0], distances]), np.add.outer(candidates, [-1, 0, 1]).ravel()]
        )
        points = replace_coordinate(mode.point, j, np.unique(np.clip(np.round(values), *density.limits[:, j])))
        heights = density.log_density(points)
        lowered = heights - _MIN_PEAK_RISE * np.abs(heights)
        is_peak = (lowered > np.append(-np.inf, heights[:-1])) & (heights >= np.append(heights[1:], -np.inf))
        is_peak &= points[:, j] != mode.point[j]
        peaks.append(points[is_peak][np.argsort(-heights[is_peak], kind="stable")[:_PEAKS_PER_SCAN]])
    return np.vstack(peaks)
