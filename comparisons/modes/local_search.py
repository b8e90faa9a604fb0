"""Local maximisation from a batch of points, over continuous and discrete coordinates."""

from dataclasses import replace

import numpy as np

from ...closed_form.validation import EPS, Array
from ..numerics.line_search import maximize_discrete
from ..numerics.newton import BatchResult, Iterates, Termination, run_newton_batch
from .boundary import MAX_BOUNDARY_DIMENSION, find_interior_point, is_on_boundary, maximize_on_boundary
from .maxima import Maximum, MaximumSet
from .mode import Mode
from .widths import rescale_basis
from .work import CountingDensity

_MAX_ALTERNATIONS = 10  # between the discrete and the continuous coordinates
_INWARD_FRACTION = 1e-11  # of the way to an interior point: rounding then cannot put a mode outside its support


def _maximize_continuous(density: CountingDensity, points: Array, bases: Array, *, is_limited: bool) -> BatchResult:
    if density.continuous_count:
        return run_newton_batch(density, points, bases, should_stop=lambda: is_limited and density.is_exhausted())
    iterates = Iterates(points, density.log_density(points), np.empty((len(points), 0, 0)))
    return BatchResult(iterates, iterates, np.full(len(points), Termination.STALLED))


def _list_maxima(result: BatchResult, start_hits: int) -> list[Maximum]:
    """The valid end points: highest first, then those of the degenerate runs, heaviest first."""
    maxima = [
        Maximum(Mode(point, value, basis, is_stationary=code is Termination.STATIONARY), code, start_hits)
        for point, value, basis, code in zip(*result.best, map(Termination, result.terminations), strict=True)
    ]
    maxima = [maximum for maximum in maxima if maximum.mode.log_density > -np.inf and maximum.mode.scales.all()]
    regular = [maximum for maximum in maxima if maximum.termination != Termination.DEGENERATE]
    degenerate = [maximum for maximum in maxima if maximum.termination == Termination.DEGENERATE]
    return sorted(regular, key=lambda m: -m.mode.log_density) + sorted(degenerate, key=lambda m: -m.mode.log_mass)


class LocalSearch:
    """Runs local searches and collects their end points in `found`."""

    def __init__(self, density: CountingDensity, found: MaximumSet) -> None:
        self._density, self.found = density, found
        self._highest_degenerate: Mode | None = None
        self._feasible = np.empty((0, density.coordinate_count))  # the first start of the current run

    def run(self, points: Array, basis: Array, *, start_hits: int = 0) -> int:
        """Maximise from each point, and return the number of runs that the work limit did not interrupt.

        Args:
            points: Shape (n, coordinate_count).
            basis: The initial basis of Newton's method, one for all points or one for each.
            start_hits: 1 if the points are dispersed starts, which count towards saturation.
        """
        density, is_limited = self._density, bool(self.found.maxima)  # the first mode is needed at any cost
        self._feasible = points[:1]
        first = result = _maximize_continuous(density, points, basis, is_limited=is_limited)
        for _ in range(_MAX_ALTERNATIONS if density.coordinate_count > density.continuous_count else 0):
            moved = maximize_discrete(density, result.best.points, jacobian=True)
            if np.array_equal(moved, result.best.points):
                break
            result = _maximize_continuous(density, moved, basis, is_limited=is_limited)
            if not density.continuous_count or density.is_exhausted():
                break
        for maximum in _list_maxima(result, start_hits):
            self._add(maximum, basis if basis.ndim == 2 else maximum.mode.basis)
        if result is not first and density.continuous_count:
            # Each discrete state has a continuous mode of its own, which holds mass but is no joint maximum.
            has_moved = (first.best.points != result.best.points)[:, density.continuous_count :].any(axis=1)
            best = Iterates(*(array[has_moved] for array in first.best))
            for maximum in _list_maxima(BatchResult(best, best, first.terminations[has_moved]), 0):
                self._add(maximum, maximum.mode.basis)
        self._record_degenerate(result)
        is_interrupted = (result.terminations == Termination.WORK_LIMIT) & density.is_exhausted()
        return int(np.count_nonzero(~is_interrupted & (result.best.log_densities > -np.inf)))

    def _add(self, maximum: Maximum, initial_basis: Array) -> None:
        density, mode = self._density, maximum.mode
        if mode.is_stationary and self.found.count_duplicate(maximum):
            return
        if (
            maximum.termination == Termination.STALLED
            and 1 < density.continuous_count <= MAX_BOUNDARY_DIMENSION
            and is_on_boundary(density, mode.point, mode.basis)
        ):
            # The basis of a run that stalls at a vertex is arbitrary, so the widths are measured again.
            scales = np.linalg.norm(initial_basis, axis=1)
            unmeasured = replace(maximum, mode=replace(mode, basis=np.diag(EPS * scales)))
            if not self.found.count_duplicate(unmeasured):
                self.found.add(self._follow_boundary(maximum, scales))
            return
        basis = rescale_basis(density, mode.point, mode.log_density, mode.basis)
        maximum = replace(maximum, mode=replace(mode, basis=basis))
        if mode.is_stationary:
            self.found.insert(maximum)
        elif maximum.mode.scales.all():
            self.found.add(maximum)

    def _follow_boundary(self, maximum: Maximum, scales: Array) -> Maximum:
        density, point, log_density = self._density, maximum.mode.point, maximum.mode.log_density
        is_strict = False
        if not density.is_exhausted():
            result = maximize_on_boundary(density, point, scales, self.found.noise, self._feasible)
            if result.log_density > -np.inf:
                point, log_density, is_strict = result.point, result.log_density, result.is_strict
        interior, basis = find_interior_point(density, point, log_density, scales, self._feasible)
        mode = Mode(point + _INWARD_FRACTION * (interior - point), log_density, basis, is_stationary=is_strict)
        return replace(maximum, mode=mode)

    def _record_degenerate(self, result: BatchResult) -> None:
        for index in np.flatnonzero(result.terminations == Termination.DEGENERATE):
            point, value, basis = (array[index] for array in result.last)
            mode = Mode(point, value, basis, is_degenerate=True)
            highest = self._highest_degenerate
            if mode.scales.all() and (highest is None or mode.log_density > highest.log_density):
                self._highest_degenerate = mode

    def list_maxima(self) -> list[Maximum]:
        """The distinct maxima, and the last point of a degenerate run if it is higher than all of them."""
        maxima, highest = self.found.maxima, self._highest_degenerate
        if highest is not None and all(highest.log_density > m.mode.log_density + 1 for m in maxima):
            return [*maxima, Maximum(highest, Termination.DEGENERATE)]
        return maxima
