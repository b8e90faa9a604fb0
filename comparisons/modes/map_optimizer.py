"""Maxima of the density in the model's own parameterisation, refined to the limit of floating-point precision."""

from dataclasses import dataclass

import numpy as np

from ...closed_form.validation import Array
from ..core.model import LogDensity
from ..numerics.line_search import maximize_coordinate, maximize_discrete
from ..numerics.newton import DEGENERATE_DISTANCE, refine_newton, shift_points
from ..numerics.rounding import MIN_STEP_SPACINGS
from .boundary import MAX_BOUNDARY_DIMENSION, is_on_boundary, maximize_on_boundary
from .mode import INTERIOR_OFFSET, Mode, ModeSearchResult
from .piecewise import PiecewiseMaximizer
from .work import CountingDensity

_APPROACH_FRACTIONS = np.array([1e-4, 1e-7, 1e-10, 0])[:, None]  # of the distance to the anchor
_MIN_POLE_GAIN = 1e-3  # in log density, for a 1,000-fold smaller distance or per unit of its logarithm
_UNDERFLOW_DISTANCE = 100.0  # in a transformed coordinate: only an unbounded density leads a search this far
_POLE_PROBE_STEP = 1e-3  # in a transformed coordinate
_SLOPE_DECAY_STEP = 0.5  # in a transformed coordinate
_DECAYING_SLOPE_RATIOS = (0.05, 0.9)  # over that step, for a term in the distance to a power from 0.2 to 6
_GRADIENT_JUMP_PER_NOISE = 100  # a gradient cancels more digits than the log density does
POSITION_ERROR_PER_NOISE = 16  # in widths: the effect of rounding in the gradient on the position of a maximum

_MAX_OPERATIONS = 1e9  # of one refinement by coordinate ascent or along a boundary: about one second
_MAX_SWEEPS = 60
_MAX_ALTERNATIONS = 10  # between the continuous and the discrete coordinates
# Distances in widths.
_NEWTON_TOLERANCE = 1e-8  # two digits below the default tolerance of a check
_SWEEP_TOLERANCE = 1e-9  # smaller, since coordinate ascent converges linearly
_CONSTANT_PROBE_STEP = 0.01  # a regular maximum falls by 5e-5 over it, far more than rounding error
_MIN_DISTINCT_DISTANCE = 1e-6  # maxima that are nearer are equal at the default tolerance
_SMOOTHNESS_PROBE_STEP = 1e-8
_MAX_GRADIENT_JUMP = 1e-6  # whitened: 50 times what the curvature explains over two probe steps
_ALIGNMENT_OFFSET = 30  # in probe steps: moves a kink that is inclined by 2° or more off the probe
_MAX_KINK_CHANGE = 1e-3  # relative: 15 times what that offset changes in a kink's weight, if that varies over a width
_ZERO_CURVATURE = 1e-5  # whitened: below the accuracy of the Hessian
_DIFFERENCE_ERROR = 1e-8  # the relative error of a maximum that was found with finite-difference gradients

_MAX_START_COUNT = 8
_MAX_SEARCHED_MODES = 64
_START_SPREADS = np.repeat([0, 1, 3], [1, 24, 8])[:, None]  # in widths, of the points drawn around each mode
_MAX_START_DROP = 30.0  # in log density below the best start, plus 2 per dimension


@dataclass(frozen=True)
class Optimum:
    """A local maximum.

    Attributes:
        point, constrained: Its position in both parameterisations.
        log_density: Infinite where the density is unbounded.
        step: How far the maximum may still be from `point`, in the continuous coordinates.
        is_isolated: Whether the optimality conditions show that no other maximum is nearby.
    """

    point: Array
    constrained: Array
    log_density: float
    step: Array
    is_isolated: bool


def estimate_constrained_scales(density: LogDensity, mode: Mode) -> Array:
    """The approximate sd of each constrained value near `mode`, by the delta method. It is 1 for a discrete value."""
    dimension = density.continuous_count
    ends = density.constrain(shift_points(mode.point, np.vstack([mode.basis.T, -mode.basis.T, np.zeros(dimension)])))
    widths = np.linalg.norm(ends[:dimension] - ends[dimension:-1], axis=0) / 2
    return np.where(widths > 0, widths, 1)


def approach_point(density: LogDensity, constrained: Array, anchor: Array) -> tuple[float, Array | None]:
    """The limit of the log density, without Jacobian, as `constrained` is approached from the vector `anchor`.

    The bound of a transform has no unconstrained point, so this also returns the last point on the way, or None if
    the density is zero there. The limit is infinite if each 1,000-fold smaller distance gains about as much.
    """
    gap = anchor - constrained
    gap[len(gap) - (density.coordinate_count - density.continuous_count) :] = 0
    points = density.unconstrain_or_nan(constrained + _APPROACH_FRACTIONS * gap)
    values = np.full(len(points), -np.inf)
    exists = ~np.isnan(points[:, 0])
    if exists.any():
        values[exists] = density.log_density(points[exists], jacobian=False)
    last = -1 if values[-1] > -np.inf else -2
    if values[last] == -np.inf:
        return -np.inf, None
    gains = np.diff(values[:-1])
    is_pole = np.isfinite(gains).all() and gains.min() > max(_MIN_POLE_GAIN, gains[0] / 2)  # a jump gains only once
    return (np.inf if is_pole else values[last]), points[last]


class MapOptimizer:
    """Refines points to local maxima of `density`, with the widths of the modes in `search` as units.

    Attributes:
        noise: Log densities that differ by less count as equal.
        piecewise: Maximises the density without the Jacobian on its kinks and walls, if the graph shows any.
    """

    def __init__(
        self,
        density: LogDensity,
        search: ModeSearchResult,
        jacobian: bool = False,
        piecewise: PiecewiseMaximizer | None = None,
    ) -> None:
        self.density, self.search, self.jacobian, self.piecewise = density, search, jacobian, piecewise
        self.noise = 4 * search.noise

    def _measure_steps(self, point: Array, steps: Array, scales: Array) -> Array:
        """The largest change of a constrained value under each of `steps` (n, continuous_count), in `scales`."""
        constrained = self.density.constrain(shift_points(point, np.vstack([np.zeros(steps.shape[1]), steps])))
        return np.nan_to_num(np.abs(constrained[1:] - constrained[0]) / scales, nan=np.inf).max(axis=1)

    def _is_constant_along(self, point: Array, directions: Array, scales: Array) -> bool:
        """Whether a step along one of `directions` changes the constrained vector without lowering the density."""
        steps = _CONSTANT_PROBE_STEP * np.vstack([directions, -directions])
        points = shift_points(point, np.vstack([np.zeros(steps.shape[1]), steps]))
        values = self.density.log_density(points, jacobian=self.jacobian)
        constant_steps = steps[values[1:] >= values[0] - self.noise]
        if not len(constant_steps):
            return False
        return bool(np.any(self._measure_steps(point, constant_steps, scales) > _MIN_DISTINCT_DISTANCE))

    def _find_smooth_coordinates(self, point: Array, mode: Mode) -> Array:
        """Which partial derivatives are continuous at `point`."""
        spacing = np.spacing(np.abs(point[: self.density.continuous_count]))
        steps = np.diag(_SMOOTHNESS_PROBE_STEP * mode.scales + MIN_STEP_SPACINGS * spacing)
        points = shift_points(point, np.stack([steps, -steps]))
        above, below = self.density.log_density_and_gradient(points, jacobian=self.jacobian)[1]
        jumps = np.abs(np.diag(above) - np.diag(below)) * mode.scales
        return jumps < _MAX_GRADIENT_JUMP * mode.condition**2 + _GRADIENT_JUMP_PER_NOISE * self.noise

    def _ascend_coordinates(self, point: Array, mode: Mode, scales: Array) -> tuple[Array, Array]:
        """Alternate line searches along all axes with Newton's method in the smooth ones. Returns point and step."""
        density = CountingDensity(self.density, _MAX_OPERATIONS)
        dimension = density.continuous_count
        step = np.zeros(dimension)
        for sweep in range(_MAX_SWEEPS):
            previous = point
            for j in range(dimension):
                point, step[j] = maximize_coordinate(
                    density, point, j, mode.scales[j], self.noise, jacobian=self.jacobian
                )
            if dimension == 1:
                return point, step
            is_smooth = self._find_smooth_coordinates(point, mode)
            if is_smooth.any():
                basis = np.diag(mode.scales)[:, is_smooth]
                point = refine_newton(density, point, basis, self.noise, jacobian=self.jacobian).point
            change = self._measure_steps(previous, (point - previous)[None, :dimension], scales)[0]
            if change < _SWEEP_TOLERANCE + self.noise:
                return point, step
            if sweep > 0 and density.is_exhausted():  # only a second sweep can confirm the first
                break
        return point, mode.scales

    def _refine_continuous(self, point: Array, mode: Mode) -> tuple[Array, Array, bool]:
        """Maximise over the continuous coordinates. Returns the point, its error and whether it is isolated."""
        density, scales = self.density, estimate_constrained_scales(self.density, mode)
        if density.continuous_count == 1:
            point, step = self._ascend_coordinates(point, mode, scales)
            return point, step, not self._is_constant_along(point, mode.basis, scales)

        if self.piecewise and (certified := self.piecewise.maximize(point, mode, scales, self.noise)):
            return certified
        point, step, negative_hessian = refine_newton(density, point, mode.basis, self.noise, jacobian=self.jacobian)
        is_boundary = density.continuous_count <= MAX_BOUNDARY_DIMENSION and is_on_boundary(
            density, point, mode.basis, jacobian=self.jacobian
        )
        if is_boundary:
            counting = CountingDensity(density, _MAX_OPERATIONS)
            result = maximize_on_boundary(
                counting, point, mode.scales, self.noise, self.search.starts[:1], jacobian=self.jacobian
            )
            if result.has_converged:
                return result.point, result.step, result.is_strict
        if (
            self._measure_steps(point, step[None], scales)[0]
            < _NEWTON_TOLERANCE + POSITION_ERROR_PER_NOISE * self.noise
        ):
            if np.array_equal(negative_hessian, np.eye(len(step))):
                return point, step, True
            curvatures, directions = np.linalg.eigh(negative_hessian)
            if curvatures[0] > -_ZERO_CURVATURE:
                flat = (mode.basis @ directions[:, curvatures < _ZERO_CURVATURE]).T
                return point, step, not (len(flat) and self._is_constant_along(point, flat, scales))
        # Coordinate ascent also stops on an oblique kink or boundary, at points that are no maxima.
        point, step = self._ascend_coordinates(result.point if is_boundary else point, mode, scales)
        return point, (step if self._is_axis_aligned(point, mode) else mode.scales), False

    def _is_axis_aligned(self, point: Array, mode: Mode) -> bool:
        """Whether each kink, jump and boundary at `point` stays on its axis when the other coordinates move.

        The second difference along each axis measures them. A maximum along every axis is then a local maximum
        (Tseng 2001, "Convergence of a block coordinate descent method for nondifferentiable minimization").
        """
        dimension = len(mode.scales)
        lengths = _MIN_DISTINCT_DISTANCE * mode.scales + MIN_STEP_SPACINGS * np.spacing(np.abs(point[:dimension]))
        stencil = np.array([-1, 0, 1])[:, None, None] * np.diag(lengths)
        before = self.density.log_density(shift_points(point, stencil), jacobian=self.jacobian)
        generic = np.random.default_rng(0).uniform(1, 2, dimension)  # fixed, and parallel to no likely kink
        offset = _ALIGNMENT_OFFSET * generic * lengths * np.where(before[2] >= before[0], 1, -1)
        after = self.density.log_density(
            shift_points(point, stencil + offset - np.diag(offset)), jacobian=self.jacobian
        )
        if not np.array_equal(np.isfinite(before), np.isfinite(after)):
            return False
        # Beside a boundary only the one-sided difference exists.
        first, second = (np.where(np.isfinite(each), each - each[1], 0).sum(axis=0) for each in (before, after))
        curvature = _ALIGNMENT_OFFSET * dimension * (_MIN_DISTINCT_DISTANCE * mode.condition) ** 2
        return bool(np.all(np.abs(second - first) <= _MAX_KINK_CHANGE * np.abs(first) + curvature + self.noise))

    def _is_near_pole(self, point: Array) -> bool:
        """Whether the density still rises far out along a transformed coordinate, where a bounded one is constant.

        A search ends there by underflow, or because a degenerate scale has made the peak too narrow for its steps.
        """
        density = self.density
        offsets = (point - self.search.modes[0].point)[: density.continuous_count]
        distances = np.where(density.is_transformed, np.abs(offsets), 0)
        if distances.max() < DEGENERATE_DISTANCE:
            return False
        value, slopes = density.log_density_and_gradient(point, jacobian=False)
        is_rising = (distances >= DEGENERATE_DISTANCE) & (np.abs(slopes) > _MIN_POLE_GAIN)
        if not is_rising.any():
            return False
        # Toward a bound at which the density is finite, the slope decays geometrically. At a pole it is constant.
        further = shift_points(point, np.diag(_SLOPE_DECAY_STEP * np.sign(slopes))[is_rising])
        ratios = np.diag(density.log_density_and_gradient(further, jacobian=False)[1][:, is_rising]) / slopes[is_rising]
        is_rising[is_rising] = ~((ratios > _DECAYING_SLOPE_RATIOS[0]) & (ratios < _DECAYING_SLOPE_RATIOS[1]))
        if not is_rising.any():
            return False
        # A non-zero slope also occurs at a support boundary or a non-differentiable point, but there a step loses.
        steps = np.diag(_POLE_PROBE_STEP * np.sign(slopes))[is_rising]
        beyond = density.log_density(shift_points(point, steps), jacobian=False)
        return bool(np.any((distances[is_rising] > _UNDERFLOW_DISTANCE) | (beyond > value + self.noise)))

    def refine(self, start: Array) -> Optimum:
        """The local maximum that is reached from the point `start`."""
        density, mode = self.density, self.search.find_nearest(start)
        dimension = density.continuous_count
        point, step, is_isolated = start, np.zeros(dimension), True
        for _ in range(_MAX_ALTERNATIONS):
            if dimension:
                point, step, is_isolated = self._refine_continuous(point, mode)
            if density.coordinate_count == dimension:
                break
            moved = maximize_discrete(density, point[None], jacobian=self.jacobian, noise=self.noise)[0]
            if np.array_equal(moved, point):
                break
            point = moved
        if dimension and not density.differentiable:
            step = np.abs(step) + _DIFFERENCE_ERROR * np.maximum(np.abs(point[:dimension]), 1)
        mode = self.search.find_nearest(point)
        constrained, anchor = density.constrain(
            np.stack([point, shift_points(mode.point, INTERIOR_OFFSET * mode.scales)])
        )
        log_density = density.log_density(point, jacobian=self.jacobian).item()
        can_be_pole = dimension > 0 and not self.jacobian
        if can_be_pole and (approach_point(density, constrained, anchor)[0] == np.inf or self._is_near_pole(point)):
            log_density = np.inf
        return Optimum(point, constrained, log_density, step, is_isolated)

    def refine_all(self, starts: Array) -> list[Optimum]:
        """The maxima from `starts` (n, coordinate_count) that have a finite position and a positive density."""
        optima = map(self.refine, starts)
        return [o for o in optima if np.isfinite(o.constrained).all() and o.log_density > -np.inf]

    def select_starts(self, points: Array, log_densities: Array) -> Array:
        """Of the `points` nearest to each mode the highest one, for the few best modes. Highest first."""
        modes = self.search.modes
        owners = np.zeros(len(points), dtype=int)
        if len(modes) > 1:
            owners = np.argmin([mode.distance(points) for mode in modes], axis=0)
        order = np.argsort(-log_densities, kind="stable")
        selected = order[np.sort(np.unique(owners[order], return_index=True)[1])][:_MAX_START_COUNT]
        threshold = log_densities.max() - _MAX_START_DROP - 2 * self.density.continuous_count
        return points[selected[log_densities[selected] > threshold]]

    def find_optima(self, rng: np.random.Generator) -> list[Optimum]:
        """The maxima near the modes. Removing the Jacobian moves a maximum, so the starts are drawn around them."""
        modes = self.search.modes
        if len(modes) > _MAX_SEARCHED_MODES:
            modes = tuple(sorted(modes, key=lambda mode: -mode.log_density)[:_MAX_SEARCHED_MODES])
        points = np.vstack([mode.draw_points(rng, len(_START_SPREADS), _START_SPREADS) for mode in modes])
        return self.refine_all(self.select_starts(points, self.density.log_density(points, jacobian=self.jacobian)))
