"""The distinct maxima among the end points of local searches, and whether a multi-start search has saturated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.model import LogDensity
from ..numerics.newton import DEGENERATE_DISTANCE, Termination, is_resolvable, shift_points
from ..numerics.rounding import SUM_ROUNDING
from .mode import INTERIOR_OFFSET, Mode

_COINCIDENT_DISTANCE = 0.01  # in widths: the accuracy of a converged run
_MIN_DEPTH = 1e-3  # of a local minimum between two maxima, in log density; a run does not resolve less
_MIN_UNFINISHED_DEPTH = 1.0  # the same for a run that was still ascending, whose path was not a straight line
_COLLAPSED_RATIO = 1e-3  # of widths: a peak this much narrower says nothing about the mass around it
# Fractions of the segment between two end points: geometric near the ends, where a narrow peak falls off.
_END_FRACTIONS = 4.0 ** np.arange(-10, -1)
_SEGMENT_FRACTIONS = np.concatenate([_END_FRACTIONS, np.arange(1.5, 15) / 16, 1 - _END_FRACTIONS])[:, None]
_COMPARED_COUNT = 3  # a run is compared with this many nearest maxima, and as many highest ones

MIN_START_COUNT = 16  # a basin that holds a quarter of the starts is then missed with probability 0.01
_MIN_BEST_HITS = 3  # two runs can end at the same one of many maxima by coincidence
_COMPETITIVE_DROP = 10.0  # in log density below the best maximum
_MAX_SINGLETON_FRACTION = 0.05  # of the starts

_NEGLIGIBLE_LOG_MASS = 45.0  # a mode with e^-45 of the mass moves no estimator
_MAP_CANDIDATE_DROP = 5.0  # in log density: removing the Jacobian can reorder maxima this close


@dataclass(frozen=True)
class Maximum:
    """Where one or more local searches ended. `start_hits` counts those that began at a dispersed start."""

    mode: Mode
    termination: Termination
    start_hits: int = 0

    @property
    def is_unfinished(self) -> bool:
        return self.termination in (Termination.DEGENERATE, Termination.WORK_LIMIT)


def _has_local_minimum(density: LogDensity, first: Mode, second: Mode, depth: float) -> bool:
    """Whether the log density between the two points falls more than `depth` below the lower of them."""
    points = first.point + _SEGMENT_FRACTIONS * (second.point - first.point)
    discrete = points[:, density.continuous_count :]
    # A different rounding threshold for each discrete coordinate makes them change one after another.
    discrete[:] = np.floor(discrete + (np.arange(discrete.shape[1]) + 0.5) / max(discrete.shape[1], 1))
    level = min(first.log_density, second.log_density)
    return bool(density.log_density(points).min() < level - depth - SUM_ROUNDING * abs(level))


def is_same_mode(density: LogDensity, kept: Maximum, other: Maximum, noise: float) -> bool:
    """Whether `other` is a less accurate result for the mode of `kept`.

    It is if no local minimum lies on the segment between them (the hill-valley test of Ursem 1999), unless it is a
    mode in its own right: a verified maximum more than one width away, a discrete state that is no tie, or the wide
    base of a much narrower peak.
    """
    first, second = kept.mode, other.mode
    distance = max(first.distance(second.point), second.distance(first.point))
    if distance < _COINCIDENT_DISTANCE:
        return True
    if second.is_stationary and distance > 1:
        return False
    has_other_state = np.any((first.point != second.point)[density.continuous_count :])
    if has_other_state and abs(first.log_density - second.log_density) > _MIN_DEPTH:
        return False
    if second.log_mass > first.log_mass and np.any(first.scales < _COLLAPSED_RATIO * second.scales):
        return False
    depth = _MIN_UNFINISHED_DEPTH if other.is_unfinished else _MIN_DEPTH
    return not _has_local_minimum(density, first, second, depth + 4 * noise)


class MaximumSet:
    """Merges the end points of local searches into distinct maxima.

    Args:
        noise: The rounding error of the log density.
        min_gain: By how much an end point must be higher than a stored one of the same mode to replace it.
    """

    def __init__(self, density: LogDensity, noise: float, min_gain: float = 0.0) -> None:
        self._density, self.noise, self._min_gain = density, noise, min_gain
        self.maxima: list[Maximum] = []

    def _order_pair(self, stored: Maximum, new: Maximum) -> tuple[Maximum, Maximum]:
        """The better representative of a mode, then the other. Toward a degenerate scale the heavier is better."""
        if Termination.DEGENERATE in (stored.termination, new.termination):
            is_better = new.mode.log_mass > stored.mode.log_mass + self._min_gain
        else:
            is_better = new.mode.log_density > stored.mode.log_density + self._min_gain
        return (new, stored) if is_better else (stored, new)

    def _select_comparisons(self, new: Maximum) -> list[int]:
        distances = new.mode.distance(np.array([maximum.mode.point for maximum in self.maxima]))
        highest = np.argsort([-maximum.mode.log_density for maximum in self.maxima], kind="stable")
        nearest = np.argsort(distances, kind="stable")
        return list(dict.fromkeys([*nearest[:_COMPARED_COUNT], *highest[:_COMPARED_COUNT]]))

    def count_duplicate(self, new: Maximum) -> bool:
        """Add the hits of `new` to a stored maximum of the same mode that is at least as good, if there is one."""
        for index in self._select_comparisons(new) if self.maxima else []:
            stored = self.maxima[index]
            is_coincident = stored.mode.is_stationary and stored.mode.distance(new.mode.point) < _COINCIDENT_DISTANCE
            if (is_coincident and abs(new.mode.log_density - stored.mode.log_density) < _MIN_DEPTH) or (
                self._order_pair(stored, new)[0] is stored and is_same_mode(self._density, stored, new, self.noise)
            ):
                self.maxima[index] = _add_hits(stored, new)
                return True
        return False

    def insert(self, new: Maximum) -> None:
        """Store a maximum that is no duplicate, in place of the stored ones that are duplicates of it."""
        replaced = []
        for index in self._select_comparisons(new) if self.maxima else []:
            stored = self.maxima[index]
            if self._order_pair(stored, new)[0] is new and is_same_mode(self._density, new, stored, self.noise):
                new = _add_hits(new, stored)
                replaced.append(index)
        self.maxima = [*(maximum for index, maximum in enumerate(self.maxima) if index not in replaced), new]

    def add(self, new: Maximum) -> None:
        if not self.count_duplicate(new):
            self.insert(new)


def _add_hits(kept: Maximum, other: Maximum) -> Maximum:
    mode = replace(kept.mode, hit_count=kept.mode.hit_count + other.mode.hit_count)
    return Maximum(mode, kept.termination, kept.start_hits + other.start_hits)


def count_singletons(maxima: list[Maximum]) -> int:
    """The number of maxima that one start led to. Divided by the number of starts, it estimates the probability that
    another start leads to a new maximum (Good 1953).
    """
    return sum(1 for maximum in maxima if maximum.start_hits == 1 and not _is_degenerate(maximum))


def _is_degenerate(maximum: Maximum) -> bool:
    return maximum.termination == Termination.DEGENERATE or maximum.mode.is_degenerate


def has_saturated(maxima: list[Maximum], start_count: int) -> bool:
    """Whether there were enough starts, the best maximum was reached repeatedly, no competitive maximum was reached
    only once, and few maxima of any height were.

    Runs toward a degenerate scale end at arbitrary points, so they are not counted as maxima.
    """
    best = max(maxima, key=lambda maximum: maximum.mode.log_density)
    competitive = [m for m in maxima if m.mode.log_density > best.mode.log_density - _COMPETITIVE_DROP]
    is_best_repeated = best.start_hits >= _MIN_BEST_HITS and best.termination != Termination.WORK_LIMIT
    return (
        start_count >= MIN_START_COUNT
        and (is_best_repeated or _is_degenerate(best))
        and not count_singletons(competitive)
        and count_singletons(maxima) <= max(1, _MAX_SINGLETON_FRACTION * start_count)
    )


def _has_measurable_mass(density: LogDensity, mode: Mode) -> bool:
    """Whether the peak is wider than the floating-point spacing, and than an eighth of its basis."""
    offsets = np.stack([mode.basis.T, -mode.basis.T]) * INTERIOR_OFFSET
    inside = density.log_density(shift_points(mode.point, offsets)).max(axis=0)
    is_wide = is_resolvable(density, mode.point[None], np.array([mode.log_density]))[0]
    return bool(is_wide and np.all(inside > mode.log_density - 1))


def mark_degenerate(density: LogDensity, maxima: list[Maximum]) -> list[Maximum]:
    """Set `is_degenerate` on the modes that have no measurable mass and lie far from the heaviest one that has."""
    points = np.array([maximum.mode.point[: density.continuous_count] for maximum in maxima])
    if density.continuous_count < 2 or np.ptp(points, axis=0).max() < DEGENERATE_DISTANCE:
        return maxima
    is_measurable = np.array(
        [not m.mode.is_degenerate and _has_measurable_mass(density, m.mode) for m in maxima], dtype=bool
    )
    if not is_measurable.any():
        return maxima
    heaviest = max(np.flatnonzero(is_measurable), key=lambda index: maxima[index].mode.log_mass)
    is_degenerate = ~is_measurable & (np.abs(points - points[heaviest]).max(axis=1) > DEGENERATE_DISTANCE)
    return [
        replace(maximum, mode=replace(maximum.mode, is_degenerate=True)) if is_marked else maximum
        for maximum, is_marked in zip(maxima, is_degenerate, strict=True)
    ]


def rank_modes(modes: Sequence[Mode]) -> tuple[Mode, ...]:
    """Sort by descending mass. A mode of negligible mass is dropped unless it is high enough to be the MAP."""
    modes = sorted(modes, key=lambda mode: -mode.log_mass)
    min_log_mass = modes[0].log_mass - _NEGLIGIBLE_LOG_MASS
    min_log_density = max(mode.log_density for mode in modes) - _MAP_CANDIDATE_DROP
    return tuple(mode for mode in modes if mode.log_mass >= min_log_mass or mode.log_density >= min_log_density)
