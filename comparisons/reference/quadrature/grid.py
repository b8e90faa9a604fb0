"""Adaptive quadrature on a product grid, over at most two continuous coordinates and any discrete ones that fit.

Each element g is standardised to u = (g - centre) / spread. The integrands are the density p, then p u for each
element, then each p u², then each p asinh u, which is the function that quantiles interpolate. Each round splits the
panels and extends the ends at which an integrand's error exceeds its tolerance.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

import numpy as np

from ....closed_form.validation import EPS, Array
from ...core.model import LogDensity
from ...numerics.axes import INTEGRANDS_PER_ELEMENT, Axis, DiscreteAxis, ProductAxes
from ...numerics.chebyshev import WEIGHTS, split_panels
from ...numerics.newton import is_resolvable
from .atoms import approximate_cdf, compute_median_and_gap, compute_median_and_spread
from .integrals import AxisErrors, Integrals, Nodes, add_ridge_errors, compute_integrals, create_nodes

type ElementFunction = Callable[[Array], Array]

MAX_CONTINUOUS_COUNT = 2
_MAX_COORDINATE_COUNT = 24  # 2^24 points are about as many as fit in memory

# Relative tolerances of one panel. Both leave the sum over all panels far below the default tolerance of 1e-6 sd.
_TOLERANCE_1D = 3e-11
_TOLERANCE_2D = 4e-9
_TAIL_PROBABILITY = 0.01
_TAIL_PANEL_TOLERANCE = 1e-10  # a probability of 1e-4 changes by 4e-10 when its normal score changes by 1e-6
_TOLERANCE_PER_NOISE = 11  # rounding error in the log density appears as interpolation error, which no split removes
_VARIANCE_TOLERANCE_FACTOR = 30  # the variance only sets the unit of error and checks a claimed sd
_TRUNCATION_TOLERANCE_FACTOR = 0.01  # extending an axis is cheap, and its tail is extrapolated
_MIN_EVENT_PROBABILITY = 1e-9  # a discrete element's moments have relative accuracy down to this probability
_MAX_RELATIVE_TAIL = 1e-3  # panels are not split for a moment whose tail is larger, since it may diverge
_MAX_MASS_ERROR = 0.05  # beyond this, neither error estimates nor scales are reliable
_MIN_PEAK_WIDTH_IN_FLOATS = 4  # a narrower ridge cannot be resolved by any grid
_LOG_INTEGRAL_ROUNDING = 4 * EPS  # relative; from adding the log Jacobians, the maximum and the log of the sum

_MAX_ROUND_COUNT = 40  # narrowing a panel around a jump to the least width takes about 22 rounds
_PART_COUNT = 4  # into which a panel is split
_BISECTION_ROUND_COUNT = 3  # in two dimensions, the first rounds only bisect, which suffices for a smooth density

# Work is counted in elementwise operations, as in `axes.MAX_WORK`.
_WORK_PER_INTEGRAND_VALUE = 40  # forming it, integrating it and estimating its error
_FAST_ERROR_REDUCTION = 30  # per round; a jump gives 4 and a kink 16, so more indicates spectral convergence
_MAX_WORK_IF_SLOW = 1.5e9  # in all rounds together
_MAX_WORK_IF_STALLED = 2e8  # less work is always allowed, since the error can rise before a narrow peak is resolved
_STALL_ROUND_COUNT = 2  # rounds over which the fall of the error is compared with the growth of the grid

_HIGHEST_POINT_COUNT = 4
_MAX_LOG_DENSITY_GAP = 30  # the nodes of a discrete state can miss its maximum by several nats, but not by this many
_TIE_TOLERANCE = 1e-9  # in the log density of two discrete states


@dataclass(frozen=True)
class Grid:
    """The result of `build_grid`.

    Attributes:
        integrals: Of the integrands that the module's docstring lists, in that order.
        centres, spreads: The standardisation of each element.
        is_discrete: Which elements are piecewise constant.
        noise: The rounding error of the log density.
    """

    nodes: Nodes
    integrals: Integrals
    centres: Array
    spreads: Array
    is_discrete: Array
    noise: float

    @property
    def axes(self) -> ProductAxes:
        return self.nodes.axes

    @property
    def point_count(self) -> int:
        return self.axes.point_count

    @property
    def mass_error(self) -> float:
        """The relative error of the integral of the density, from quadrature and truncation."""
        return float(self.integrals.uncertainties[0])

    @property
    def log_evidence(self) -> float:
        return self.nodes.log_integral

    @property
    def log_evidence_error(self) -> float:
        """Includes `noise`. Infinite if the integral diverges."""
        return self.mass_error + self.noise + _LOG_INTEGRAL_ROUNDING * (1 + abs(self.log_evidence))

    @property
    def is_divergent(self) -> bool:
        """Whether the density does not decay towards an end at which its axis has the greatest possible extent."""
        return any(
            np.any(np.isinf(errors.tails[:, 0]) & ~axis.is_extendable)
            for axis, errors in zip(self.axes.axes, self.integrals.by_axis, strict=True)
        )

    @property
    def is_enumeration(self) -> bool:
        """Whether the nodes are all points of the support."""
        return all(isinstance(axis, DiscreteAxis) and axis.is_complete for axis in self.axes.axes)

    def get_moment_index(self, element: int, order: int) -> int:
        """The index in `integrals` of E u^order, for order 1 or 2."""
        return 1 + (order - 1) * len(self.centres) + element

    def find_highest_points(self, max_count: int = _HIGHEST_POINT_COUNT) -> Array:
        """The node of highest density in each of the best discrete states, best first. Shape (n, coordinate_count)."""
        shape, continuous_count = self.nodes.log_density.shape, len(self.axes.continuous_axes)
        by_state = self.nodes.log_density.reshape(prod(shape[:continuous_count]), -1)
        maxima = by_state.max(axis=0)
        states = np.argsort(-maxima, kind="stable")[:max_count]
        max_gap = _MAX_LOG_DENSITY_GAP if continuous_count else _TIE_TOLERANCE
        states = states[maxima[states] >= maxima.max() - max_gap]
        indices = np.unravel_index(by_state[:, states].argmax(axis=0) * len(maxima) + states, shape)
        coordinates = [axis.values[index] for axis, index in zip(self.axes.axes, indices, strict=True)]
        return self.axes.to_points(np.stack(coordinates, axis=1))


@dataclass(frozen=True)
class _Evaluator:
    """Evaluates the log density and the elements on grids."""

    density: LogDensity
    evaluate: ElementFunction
    element_count: int

    def _evaluate_product(self, axes: ProductAxes, axis_values: Sequence[Array]) -> tuple[Array, Array]:
        shape = tuple(len(values) for values in axis_values)
        coordinates = np.stack(np.meshgrid(*axis_values, indexing="ij", copy=False), axis=-1)
        points = axes.to_points(coordinates.reshape(-1, len(shape)))
        values = np.asarray(self.evaluate(points), dtype=float) if self.element_count else np.empty(0)
        return self.density.log_density(points).reshape(shape), values.reshape(*shape, self.element_count)

    def evaluate_nodes(self, axes: ProductAxes) -> Nodes:
        return create_nodes(axes, *self._evaluate_product(axes, [axis.values for axis in axes.axes]))

    def update_nodes(self, nodes: Nodes, refined_axes: ProductAxes) -> Nodes:
        """The nodes of `refined_axes`. Only those that `nodes` lacks are evaluated."""
        log_density, values = nodes.log_density, nodes.values
        axis_values = [axis.values for axis in nodes.axes.axes]
        for index, axis in enumerate(refined_axes.axes):
            known = axis_values[index]
            if axis.size == len(known):
                continue
            source = np.minimum(np.searchsorted(known, axis.values), len(known) - 1)
            is_new = known[source] != axis.values
            if is_new.any():
                source[is_new] = len(known) + np.arange(np.count_nonzero(is_new))
                axis_values[index] = axis.values[is_new]
                new_log_density, new_values = self._evaluate_product(refined_axes, axis_values)
                log_density = np.concatenate([log_density, new_log_density], axis=index)
                values = np.concatenate([values, new_values], axis=index)
            log_density, values = log_density.take(source, axis=index), values.take(source, axis=index)
            axis_values[index] = axis.values
        return create_nodes(refined_axes, log_density, values)


class _Round(NamedTuple):
    point_count: int
    error: float  # the largest ratio of an integral's error to its tolerance
    is_truncated: bool  # a finite tail exceeds its tolerance, so the error can rise as the axes grow


def _compute_standardisation(nodes: Nodes, is_discrete: Array) -> tuple[Array, Array]:
    """The approximate median and a positive spread of each element."""
    centres, spreads = np.zeros((2, len(is_discrete)))
    for element, has_discrete_values in enumerate(is_discrete):
        values, masses = nodes.values[..., element].ravel(), nodes.mass.ravel()
        values = np.where(np.isfinite(values), values, 0)
        if has_discrete_values:
            centre, spread = compute_median_and_gap(values, masses)
        else:
            centre, spread = compute_median_and_spread(*approximate_cdf(values, masses))
        centres[element], spreads[element] = centre, spread or abs(centre) or 1
    return centres, spreads


def _compute_integrands(nodes: Nodes, centres: Array, spreads: Array) -> Array:
    u = np.moveaxis((nodes.values - centres) / spreads, -1, 0)
    u = np.where(np.isfinite(u) & (nodes.height > 0), u, 0)
    first_moments = nodes.height * u
    return np.concatenate([nodes.height[None], first_moments, first_moments * u, nodes.height * np.arcsinh(u)])


def _compute_tolerances(grid: Grid) -> Array:
    """The absolute error that one panel may contribute to each integral."""
    tolerance = _TOLERANCE_2D if len(grid.axes.continuous_axes) == MAX_CONTINUOUS_COUNT else _TOLERANCE_1D
    tolerance = max(tolerance, _TOLERANCE_PER_NOISE * grid.noise)
    element_count = len(grid.centres)
    moment_floors = np.where(grid.is_discrete, _MIN_EVENT_PROBABILITY, 1)
    floors = np.concatenate([[1], moment_floors, moment_floors, np.ones(element_count)])
    factors = np.repeat([1, 1, _VARIANCE_TOLERANCE_FACTOR, 1], [1, element_count, element_count, element_count])
    return tolerance * factors * np.maximum(grid.integrals.magnitudes, floors)


def _find_imprecise_tail_panels(errors: AxisErrors, noise: float) -> Array:
    """The panels in the tails of one axis whose error in the mass is too large for a small tail probability."""
    masses = split_panels(errors.marginals[0]) @ WEIGHTS
    cumulative = np.cumsum(masses)
    is_tail = np.minimum(cumulative, 1 - cumulative + masses) < _TAIL_PROBABILITY
    return is_tail & (errors.panel_errors[0] > max(_TAIL_PANEL_TOLERANCE, _TOLERANCE_PER_NOISE * noise))


def _propose_axes(grid: Grid, part_count: int) -> tuple[ProductAxes, float]:
    """Axes refined wherever an error exceeds its tolerance, and the largest ratio of an error to its tolerance."""
    integrals, tolerances = grid.integrals, _compute_tolerances(grid)
    is_convergent = integrals.tails < _MAX_RELATIVE_TAIL * integrals.magnitudes
    is_convergent[0] = True
    refined: list[Axis] = []
    for axis, errors in zip(grid.axes.axes, integrals.by_axis, strict=True):
        extend = (errors.tails > _TRUNCATION_TOLERANCE_FACTOR * tolerances).any(axis=1)
        if isinstance(axis, DiscreteAxis):
            refined.append(axis.refine(extend))
        else:
            split = (errors.panel_errors > tolerances[:, None])[is_convergent].any(axis=0)
            split |= _find_imprecise_tail_panels(errors, grid.noise)
            refined.append(axis.refine(split, extend, part_count))
    return ProductAxes(tuple(refined), grid.axes.shear), float((integrals.errors / tolerances)[is_convergent].max())


def _is_refinement_worthwhile(rounds: Sequence[_Round], next_total_work: float) -> bool:
    """Whether the error has been falling fast enough to justify `next_total_work`.

    Along a jump that is oblique to the axes, the error falls only as the square root of the number of points.
    """
    if len(rounds) == 1 or rounds[-1].error * _FAST_ERROR_REDUCTION < rounds[-2].error:
        return True
    latest, earlier = rounds[-1], rounds[-1 - _STALL_ROUND_COUNT :][0]
    is_stalled = not latest.is_truncated and latest.error * latest.point_count > earlier.error * earlier.point_count
    if is_stalled and len(rounds) > _STALL_ROUND_COUNT:
        return next_total_work <= _MAX_WORK_IF_STALLED
    return next_total_work <= _MAX_WORK_IF_SLOW


def _refine_grid(evaluator: _Evaluator, nodes: Nodes, noise: float, is_discrete: Array) -> Grid:
    """Refine until every error is within its tolerance, or until a limit on work is reached."""
    density, element_count = evaluator.density, evaluator.element_count
    centres, spreads = _compute_standardisation(nodes, is_discrete)
    work_per_point = _WORK_PER_INTEGRAND_VALUE * (1 + INTEGRANDS_PER_ELEMENT * element_count)
    total_work = nodes.axes.point_count * (work_per_point + density.operation_count)
    rounds: list[_Round] = []
    while True:
        integrals = compute_integrals(nodes.axes, _compute_integrands(nodes, centres, spreads))
        grid = Grid(nodes, integrals, centres, spreads, is_discrete, noise)
        should_bisect = density.continuous_count == MAX_CONTINUOUS_COUNT and len(rounds) < _BISECTION_ROUND_COUNT
        axes, error = _propose_axes(grid, 2 if should_bisect else _PART_COUNT)
        is_truncated = np.any(np.isfinite(integrals.tails) & (integrals.tails > _compute_tolerances(grid)))
        rounds.append(_Round(grid.point_count, error, bool(is_truncated)))
        added_count = axes.point_count - grid.point_count
        total_work += axes.point_count * work_per_point + added_count * density.operation_count
        if not added_count or len(rounds) == _MAX_ROUND_COUNT or not is_within_budget(density, axes, element_count):
            return grid
        if not axes.is_small and not _is_refinement_worthwhile(rounds, total_work):
            return grid
        nodes = evaluator.update_nodes(nodes, axes)


def is_within_budget(density: LogDensity, axes: ProductAxes, element_count: int) -> bool:
    """Whether a grid on `axes` with `element_count` elements fits the limits on dimension, work and memory."""
    if density.continuous_count > MAX_CONTINUOUS_COUNT or density.coordinate_count > _MAX_COORDINATE_COUNT:
        return False
    return axes.is_within_limits(density.operation_count, element_count)


@np.errstate(all="ignore")
def build_grid(
    density: LogDensity,
    evaluate: ElementFunction,
    element_count: int,
    axes: ProductAxes,
    noise: float,
    is_discrete: Array,
) -> Grid | None:
    """Integrate a density and the moments of some functions of its points, the elements.

    Errors are estimated from the values at the nodes. A feature that lies between two nodes of `axes` is missed.

    Args:
        evaluate: Maps points of shape (n, coordinate_count) to elements of shape (n, element_count). It is not called
            if `element_count` is 0.
        axes: The initial axes.
        noise: The rounding error of the log density.
        is_discrete: Which elements are piecewise constant. Shape (element_count,).

    Returns:
        None if `axes` exceed the budget, or if the integral of the density neither converges nor clearly diverges.
    """
    if not is_within_budget(density, axes, element_count):
        return None
    evaluator = _Evaluator(density, evaluate, element_count)
    nodes = evaluator.evaluate_nodes(axes)
    if not np.isfinite(nodes.log_integral):
        return None
    grid = _refine_grid(evaluator, nodes, noise, np.asarray(is_discrete, dtype=bool))
    if density.continuous_count == MAX_CONTINUOUS_COUNT:
        grid = replace(grid, integrals=add_ridge_errors(grid.nodes, grid.integrals))
        maximum = grid.nodes.log_density.max()
        if not is_resolvable(density, grid.find_highest_points(1), maximum[None], _MIN_PEAK_WIDTH_IN_FLOATS):
            return None
    return grid if grid.mass_error < _MAX_MASS_ERROR or grid.is_divergent else None
