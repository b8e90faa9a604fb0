"""The distribution function of one element on a grid, and the location estimators that follow from it.

Each estimator returns a value and its uncertainty. Among tied values it returns the one nearest to `near`.
"""

from collections.abc import Callable
from functools import cached_property, reduce

import numpy as np
from scipy.optimize import elementwise

from ....closed_form.validation import Array
from ...numerics import chebyshev, line_search
from ...numerics.chebyshev import NODE_COUNT, NODES, estimate_panel_errors, split_panels
from .atoms import SAME_VALUE_TOLERANCE, approximate_cdf, merge_atoms
from .grid import Grid

_AXIS_CHOICE_PROBABILITIES = np.array([1e-4, 0.5, 1 - 1e-4])  # a level curve may turn back only in a tail
MAX_TIE_ERROR = 5e-8  # probabilities that agree within an error this small are treated as equal
_SUMMATION_ERROR = 1e-14  # of a sum of the nodes' masses
_CUMULATIVE_SUM_ERROR = 1e-13  # of a running sum, which NumPy does not add pairwise

# Candidate radii of the interval that encloses an estimator, in units of the spread.
_ENCLOSURE_RADII = 10.0 ** np.array([-10, -8.5, -7.3, -6.5, -5, -4, -3, -2, -1, 0, 1, 3])
_MAX_LEVEL = 720  # exceeds asinh of the largest float
_NEAR_ZERO = 1e-3  # in spreads; subtracting the centre from a smaller value loses digits
_MAX_BATCH_SIZE = 2**22  # levels times nodes in one array
_CROSSING_ITERATION_COUNT = 4  # Newton steps from a secant between adjacent nodes; the residual counts as error
_NODE_SPACINGS = np.maximum(np.diff(NODES, prepend=-1), np.diff(NODES, append=1))  # to the farther adjacent node
_INTERVAL_MASS_FACTOR = 5  # the interval next to a panel's end node has five times the weight of that node

_MEDIAN_ITERATION_COUNT = 5  # Newton steps from the approximate median, of which a smooth density needs two
_MEDIAN_STEP_TOLERANCE = 1e-6  # the error after a Newton step is about the square of the step
_MAX_NEWTON_MEDIAN_ERROR = 2e-7  # a larger error is not extrapolated from the density at one point
_ROOT_TOLERANCE = 1e-13

_MIN_WINDOW_MASS_RATIO = 0.7  # a window with less of the best approximate mass cannot be the best
_MIN_WINDOW_SEPARATION = 0.3  # in spreads; closer starts lead to the same maximum
_MAX_WINDOW_START_COUNT = 4
_WINDOW_MASS_ROUNDING = 4 * _SUMMATION_ERROR  # comparing two windows involves four probabilities
_SLOPE_ERROR_FACTOR = 8  # the error of a density, relative to that of its integral over one spread


def find_enclosing_radius(compute_slopes: Callable[[Array], tuple[Array, Array]], centre: float, unit: float) -> float:
    """The least candidate radius at which a loss falls to the left of `centre` and rises to the right, or infinity.

    `compute_slopes` gives the derivative of the loss and its error. The radii are multiples of `unit`.
    """
    slopes, errors = compute_slopes(centre + unit * np.concatenate([-_ENCLOSURE_RADII, _ENCLOSURE_RADII]))
    is_falling, is_rising = np.split(slopes < -errors, 2)[0], np.split(slopes > errors, 2)[1]
    return float(unit * _ENCLOSURE_RADII[is_falling & is_rising].min(initial=np.inf))


def _compute_jump_mass(grid: Grid, element: int) -> float:
    """The mass of the panels in which a piecewise constant element changes its value."""
    total = 0.0
    for index in range(len(grid.axes.continuous_axes)):
        values = split_panels(np.moveaxis(grid.nodes.values[..., element], index, -1))
        masses = split_panels(np.moveaxis(grid.nodes.mass, index, -1))
        total += masses[(values != values[..., :1]).any(axis=-1)].sum()
    return float(total)


class DiscreteDistribution:
    """An element that takes separate values. `error` applies to the probability of any set of them."""

    def __init__(self, values: Array, masses: Array, error: float) -> None:
        self.values, self.masses = merge_atoms(values, masses)
        # Summing in extended precision, where the platform has it, keeps the error independent of the atom count.
        self._cumulative = np.append(0, np.cumsum(self.masses, dtype=np.longdouble)).astype(float)
        self.error = error + _CUMULATIVE_SUM_ERROR

    def compute_cdf(self, values: Array) -> tuple[Array, Array]:
        counts = np.searchsorted(self.values, values + SAME_VALUE_TOLERANCE * np.abs(values), side="right")
        return self._cumulative[counts], np.full(len(values), self.error)

    def find_median(self, near: float) -> tuple[float, float]:
        lower, upper = self.values[np.searchsorted(self._cumulative[1:-1], [0.5 - self.error, 0.5 + self.error])]
        return float(np.clip(near, lower, upper)), float(upper - lower) if self.error > MAX_TIE_ERROR else 0.0

    def _compute_window_masses(self, epsilon: float) -> tuple[Array, Array]:
        """The mass of the window that starts at each value, and the greatest value in that window."""
        ends = np.searchsorted(self.values, self.values + 2 * epsilon * (1 + SAME_VALUE_TOLERANCE), side="right")
        return self._cumulative[ends] - self._cumulative[:-1], self.values[ends - 1]

    def estimate_window_centre(self, epsilon: float) -> float:
        return self.find_window_centre(epsilon, float(self.values @ self.masses))[0]

    def find_window_centre(self, epsilon: float, near: float) -> tuple[float, float]:
        masses, last_values = self._compute_window_masses(epsilon)
        is_best = masses >= masses.max() - 2 * self.error
        centres = np.clip(near, last_values[is_best] - epsilon, self.values[is_best] + epsilon)
        uncertainty = float(np.ptp(centres)) if self.error > MAX_TIE_ERROR else 0.0
        return float(centres[np.abs(centres - near).argmin()]), uncertainty


def _compute_overshoots(levels: Array, axis_index: int) -> Array:
    """How far the interpolant along an axis can pass the value at each node next to one of its extrema; else 0."""
    panels = split_panels(np.moveaxis(levels, axis_index, -1))
    slopes = (panels - panels[..., :1]) @ chebyshev.TO_DERIVATIVE_VALUES
    has_extremum = slopes[..., :-1] * slopes[..., 1:] < 0
    is_adjacent = np.zeros(panels.shape, dtype=bool)
    is_adjacent[..., :-1] = has_extremum
    is_adjacent[..., 1:] |= has_extremum
    overshoots = np.where(is_adjacent, np.abs(slopes) * _NODE_SPACINGS, 0)
    return np.moveaxis(overshoots.reshape(*panels.shape[:-2], -1), -1, axis_index)


def _compute_level_steps(levels: Array, axis_index: int) -> Array:
    """At each node, the change of the level over the widest node spacing of its panel along an axis."""
    panels = split_panels(np.moveaxis(levels, axis_index, -1))
    steps = np.abs((panels - panels[..., :1]) @ chebyshev.TO_DERIVATIVE_VALUES) * _NODE_SPACINGS.max()
    return np.moveaxis(steps.reshape(*panels.shape[:-2], -1), -1, axis_index)


class ContinuousDistribution:
    """An element g that varies along a continuous axis, the inner axis.

    It is interpolated as the level y = asinh((g - centre) / spread), which is smooth on the grid even where g spans
    many orders of magnitude. P(y ≤ c) integrates each grid line along the inner axis up to its crossings of c.

    Args:
        varying: The indices of the axes along which the element varies. The others are integrated out.
        inner: The index of the inner axis.
    """

    def __init__(self, grid: Grid, element: int, varying: tuple[int, ...], inner: int) -> None:
        self._grid, self._element, self._varying, self._inner = grid, element, varying, inner
        self.centre, self.spread = float(grid.centres[element]), float(grid.spreads[element])
        self.error = grid.mass_error + _SUMMATION_ERROR
        axes = grid.axes.axes
        values = grid.nodes.values[..., element][tuple(slice(None) if i in varying else 0 for i in range(len(axes)))]
        heights = grid.axes.integrate(grid.nodes.height, keep=varying)
        masses = heights * reduce(np.multiply.outer, [axes[i].weights for i in varying])
        self.knots, self.probabilities = approximate_cdf(np.nan_to_num(values.ravel()), masses.ravel())

        levels = self._to_levels(values)
        self._levels, self._heights = self._to_lines(levels), self._to_lines(heights)
        self._cumulative = self._heights @ chebyshev.TO_INTEGRAL_VALUES
        self._interval_masses = np.diff(self._cumulative)
        continuous = [i for i in varying if i < len(grid.axes.continuous_axes)]
        # A second continuous axis precedes every discrete one, so its index varies slowest among the lines.
        self._outer_weights = next((axes[i].weights for i in continuous if i != inner), None)

        overshoots = _compute_overshoots(levels, varying.index(inner))
        for outer in set(continuous) - {inner}:
            # A level curve that moves by less than a node spacing also crosses the adjacent lines, so it is not missed.
            across = _compute_overshoots(levels, varying.index(outer))
            overshoots += np.where(across > _compute_level_steps(levels, varying.index(inner)), across, 0)
        is_extremum = (overshoots > 0) & (masses > 0)
        self._extrema = levels[is_extremum], overshoots[is_extremum], _INTERVAL_MASS_FACTOR * masses[is_extremum]

    def _to_lines(self, array: Array) -> Array:
        """Reshape an array over the varying axes to (line_count, panel_count, NODE_COUNT)."""
        panels = split_panels(np.moveaxis(array, self._varying.index(self._inner), -1))
        return panels.reshape(-1, *panels.shape[-2:])

    def _to_levels(self, values: Array) -> Array:
        levels = np.arcsinh((values - self.centre) / self.spread)
        return np.where(np.isnan(levels), 0, np.clip(levels, -_MAX_LEVEL, _MAX_LEVEL))

    def _to_value(self, level: float) -> float:
        return float(self.centre + self.spread * np.sinh(level))

    def _integrate_crossings(self, levels: Array, line: Array, panel: Array, node: Array) -> tuple[Array, Array, Array]:
        """For intervals from `node` to the next in which y crosses a level: mass below it, density of y, and error."""
        rows = np.arange(len(levels))
        residuals, heights = self._levels[line, panel] - levels[:, None], self._heights[line, panel]
        lower, upper = NODES[node], NODES[node + 1]
        first, second = residuals[rows, node], residuals[rows, node + 1]
        position = lower + (upper - lower) * first / (first - second)
        coefficients = residuals @ chebyshev.TO_COEFFICIENTS
        slope_coefficients = residuals @ chebyshev.TO_DERIVATIVE_COEFFICIENTS
        for _ in range(_CROSSING_ITERATION_COUNT):
            basis = chebyshev.evaluate_basis(position)
            residual, slope = np.vecdot(coefficients, basis[:, :-1]), np.vecdot(slope_coefficients, basis[:, :-2])
            position = np.fmin(np.fmax(position - residual / slope, lower), upper)
        partial = np.vecdot(heights @ chebyshev.TO_INTEGRAL_COEFFICIENTS, basis)
        cumulative = self._cumulative[line, panel]
        masses = np.where(first <= 0, partial - cumulative[rows, node], cumulative[rows, node + 1] - partial)
        densities = np.abs(np.vecdot(heights @ chebyshev.TO_COEFFICIENTS, basis[:, :-1]) / slope)
        errors = np.fmin(densities * (estimate_panel_errors(residuals) + 2 * np.abs(residual)), cumulative[:, -1])
        return masses, np.where(np.isfinite(densities), densities, 0), errors

    def _integrate_below(self, levels: Array) -> tuple[Array, Array, Array]:
        """P(y ≤ level), the density of y there, and the error of the former that is not part of `error`."""
        if len(levels) > 1 and len(levels) * self._levels.size > _MAX_BATCH_SIZE:
            halves = [self._integrate_below(half) for half in np.array_split(levels, 2)]
            probabilities, densities, errors = np.concatenate(halves, axis=1)
            return probabilities, densities, errors
        is_below = self._levels <= levels[:, None, None, None]
        left, right = is_below[..., :-1], is_below[..., 1:]
        totals = np.zeros((3, len(levels), len(self._levels)))
        totals[0] = np.einsum("clpn,lpn->cl", left & right, self._interval_masses)
        level, line, panel, node = np.unravel_index(np.flatnonzero(left != right), left.shape)
        for total, part in zip(totals, self._integrate_crossings(levels[level], line, panel, node), strict=True):
            np.add.at(total, (level, line), part)

        if self._outer_weights is None:
            probabilities, densities, errors = totals.sum(axis=2)
        else:
            totals = totals.reshape(3, len(levels), len(self._outer_weights), -1).sum(axis=3)
            probabilities, densities, errors = totals @ self._outer_weights
            errors += estimate_panel_errors(split_panels(totals[0])).sum(axis=1)
        # Near an extremum, y can cross a level twice between two nodes.
        extremum_levels, overshoots, masses = self._extrema
        errors += (np.abs(levels[:, None] - extremum_levels) < overshoots) @ masses
        return probabilities, densities, errors

    @cached_property
    def _panel_errors(self) -> Array:
        """The part of `error` that arises in each panel of each line. Shape (line_count, panel_count)."""
        axes, height = self._grid.axes, self._grid.nodes.height
        error_height = np.zeros(height.shape)
        for index in range(len(axes.continuous_axes)):
            errors = estimate_panel_errors(split_panels(np.moveaxis(height, index, -1)))
            error_height += np.moveaxis(np.repeat(errors / chebyshev.WEIGHTS.sum(), NODE_COUNT, axis=-1), -1, index)
        errors = self._to_lines(axes.integrate(error_height, keep=self._varying)) @ chebyshev.WEIGHTS
        if self._outer_weights is None:
            return errors
        return errors * np.repeat(self._outer_weights, len(errors) // len(self._outer_weights))[:, None]

    @cached_property
    def _logarithmic(self) -> ContinuousDistribution | None:
        """None unless g is non-negative and monotonic, since log g is singular at a zero between two nodes."""
        values = self._grid.nodes.values[..., self._element]
        steps = [np.diff(values, axis=index) for index in range(len(self._grid.axes.continuous_axes))]
        if self.knots[0] < 0 or any(np.any(step > 0) and np.any(step < 0) for step in steps):
            return None
        return _LogarithmicDistribution(self._grid, self._element, self._varying, self._inner)

    def compute_cdf(self, values: Array) -> tuple[Array, Array]:
        """Near 0, where a positive element can have a pole, log g is interpolated too, and the better result kept."""
        probabilities, errors = self._interpolate_cdf(values)
        indices = np.flatnonzero((values > 0) & (values < _NEAR_ZERO * self.spread))
        if indices.size and self._logarithmic:
            log_probabilities, log_errors = self._logarithmic._interpolate_cdf(values[indices])
            is_better = log_errors < errors[indices]
            probabilities[indices[is_better]] = log_probabilities[is_better]
            errors[indices[is_better]] = log_errors[is_better]
        return probabilities, errors

    def _interpolate_cdf(self, values: Array) -> tuple[Array, Array]:
        """P = A / (A + B) has the error (1 - P) δA + P δB, so the error of the bulk hardly affects a tail."""
        levels = self._to_levels(values)
        probabilities, _, errors = self._integrate_below(levels)
        probabilities, panel_errors = np.clip(probabilities, 0, 1), self._panel_errors.ravel()
        error_below = (self._levels.min(axis=2).ravel() <= levels[:, None]) @ panel_errors
        error_above = (self._levels.max(axis=2).ravel() > levels[:, None]) @ panel_errors
        unlocated_error = max(self.error - panel_errors.sum(), _SUMMATION_ERROR)
        return probabilities, errors + (1 - probabilities) * error_below + probabilities * error_above + unlocated_error

    def _compute_median_slopes(self, levels: Array) -> tuple[Array, Array]:
        probabilities, _, errors = self._integrate_below(levels.ravel())
        return probabilities.reshape(levels.shape) - 0.5, errors + self.error

    def find_median(self, near: float) -> tuple[float, float]:
        """Newton's method where the density is smooth and positive, and otherwise a bracketing root finder."""
        level = self._to_levels(np.interp([0.5], self.probabilities, self.knots))
        for _ in range(_MEDIAN_ITERATION_COUNT):
            probability, density, error = self._integrate_below(level)
            step, level_error = (0.5 - probability[0]) / density[0], (error[0] + self.error) / density[0]
            if not abs(step) < 1:
                break
            level = level + step
            if abs(step) < _MEDIAN_STEP_TOLERANCE and level_error < _MAX_NEWTON_MEDIAN_ERROR:
                radius = _ENCLOSURE_RADII[0] + level_error
                return self._to_value(level[0]), float(self.spread * np.cosh(level[0]) * radius)
        root = elementwise.find_root(
            lambda levels: self._compute_median_slopes(levels)[0],
            (-_MAX_LEVEL - 1.0, _MAX_LEVEL + 1.0),
            tolerances={"xatol": _ROOT_TOLERANCE},
        ).x
        radius = find_enclosing_radius(self._compute_median_slopes, root, 1)
        median = self._to_value(root)
        return median, max(self._to_value(root + radius) - median, median - self._to_value(root - radius))

    def _approximate_window_masses(self, epsilon: float) -> tuple[Array, Array]:
        """Increasing centres, and the approximate probability within `epsilon` of each."""
        centres = np.sort(np.concatenate([self.knots - epsilon, self.knots + epsilon]))
        upper, lower = (np.interp(centres + offset, self.knots, self.probabilities) for offset in (epsilon, -epsilon))
        return centres, upper - lower

    def estimate_window_centre(self, epsilon: float) -> float:
        centres, masses = self._approximate_window_masses(epsilon)
        return float(centres[masses.argmax()])

    def _list_window_starts(self, epsilon: float) -> list[float]:
        centres, masses = self._approximate_window_masses(epsilon)
        starts = [centres[masses.argmax()]]
        for peak in line_search.find_local_maxima(masses):
            is_separate = all(abs(centres[peak] - start) > _MIN_WINDOW_SEPARATION * self.spread for start in starts)
            if is_separate and masses[peak] > _MIN_WINDOW_MASS_RATIO * masses.max():
                starts.append(centres[peak])
        return starts[:_MAX_WINDOW_START_COUNT]

    def find_window_centre(self, epsilon: float, near: float) -> tuple[float, float]:
        """Maximise F(c + epsilon) - F(c - epsilon), whose derivative is f(c + epsilon) - f(c - epsilon)."""

        def compute_masses_and_slopes(centres: Array) -> tuple[Array, Array]:
            levels = self._to_levels(np.concatenate([centres + epsilon, centres - epsilon]))
            probabilities, densities, _ = self._integrate_below(levels)
            densities = densities / self.spread / np.cosh(levels)
            return np.subtract(*probabilities.reshape(2, -1)), np.subtract(*densities.reshape(2, -1))

        starts = self._list_window_starts(epsilon)
        end_levels = self._to_levels(starts[0] + np.array([-epsilon, epsilon]))
        mass_error = self._integrate_below(end_levels)[2].max() + self.error + _WINDOW_MASS_ROUNDING
        slope_error = np.array(_SLOPE_ERROR_FACTOR * mass_error / self.spread)
        maxima = np.array(
            [
                line_search.maximize_on_line(compute_masses_and_slopes, start, self.spread, mass_error, 0)[0]
                for start in starts
            ]
        )
        masses = compute_masses_and_slopes(maxima)[0]
        tied = maxima[masses >= masses.max() - mass_error]
        best = float(tied[np.abs(tied - near).argmin()])
        radius = find_enclosing_radius(lambda c: (-compute_masses_and_slopes(c)[1], slope_error), best, self.spread)
        return best, max(radius, float(np.ptp(tied))) if mass_error > MAX_TIE_ERROR else radius


class _LogarithmicDistribution(ContinuousDistribution):
    """The distribution function of a non-negative element with the level y = log g, which resolves tiny values."""

    def _to_levels(self, values: Array) -> Array:
        return np.fmin(np.fmax(np.log(values), -_MAX_LEVEL), _MAX_LEVEL)

    def _to_value(self, level: float) -> float:
        return float(np.exp(level))


type Distribution = DiscreteDistribution | ContinuousDistribution


def _create_discrete_distribution(grid: Grid, element: int) -> DiscreteDistribution:
    error = grid.mass_error + _compute_jump_mass(grid, element) + grid.noise
    return DiscreteDistribution(grid.nodes.values[..., element].ravel(), grid.nodes.mass.ravel(), error)


def create_distribution(grid: Grid, element: int) -> Distribution:
    """If the element varies along both continuous axes, the inner one is that which gives the smaller errors."""
    if grid.is_discrete[element]:
        return _create_discrete_distribution(grid, element)
    values = grid.nodes.values[..., element]
    varying = tuple(i for i in range(values.ndim) if np.any(values != values.take([0], axis=i)))
    options = [ContinuousDistribution(grid, element, varying, i) for i in varying if i < len(grid.axes.continuous_axes)]
    if not options:
        return _create_discrete_distribution(grid, element)
    if len(options) == 1:
        return options[0]
    quantiles = np.interp(_AXIS_CHOICE_PROBABILITIES, options[0].probabilities, options[0].knots)
    return min(options, key=lambda option: option.compute_cdf(quantiles)[1].max())
