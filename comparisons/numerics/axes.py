"""The axes of a product quadrature grid: their nodes, weights, truncation errors and refinement."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from ...closed_form.validation import Array
from .chebyshev import NODE_COUNT, NODES, WEIGHTS

# Limits on one grid. Work is counted in elementwise floating-point operations, of which about 1e9 take a second.
MAX_WORK = 1e10
_MAX_VALUE_COUNT = 6e7  # stored floats: 0.5 GB
_ALWAYS_ALLOWED_POINT_COUNT = 2000  # on a single axis, where any sampler would need more evaluations
INTEGRANDS_PER_ELEMENT = 3  # u, u² and asinh u

# Panel edges in t. The central ones span ±10 scales, and the outer ones ±3e27.
_CENTRAL_EDGES = np.array([0, 1, 1.7, 2.3, 3])
_OUTER_EDGES = np.array([4.5, 7, 11, 18, 30, 45, 64])
_MODE_EDGES = np.array([-8, -3, -1, 1, 3, 8])  # around a further mode, in its own scale
_MAX_PANEL_WIDTH_AT_MODE = 6  # in the mode's scale; a narrower panel resolves the mode without further edges
_MIN_PANEL_WIDTH = 1e-13  # relative to 1 + |t|: a few hundred floats, so that the nodes are distinct
_MAX_OPERATIONS_FOR_OUTER_EDGES = 1e5  # below this cost per point, more nodes are cheaper than more rounds
_MIN_SHEAR_CORRELATION = 0.9  # a product grid resolves weaker correlations without a shear

_SATURATION_VALUE = 30  # beyond this, a log or logit transform can round to a bound of the support
_NEGLIGIBLE_TAIL_HEIGHT = 1e-40  # contributes nothing to a normalised integral, whatever its rate of decay
_DECAY_INTERVAL = 0.25  # in t, over which a tail's rate of decay is measured
_MIN_DECAY_RATE = 0.01  # a tail that decays more slowly than x^-1.01 is treated as divergent

_DISCRETE_MARGIN = 2  # values beyond the outermost mode, from which the tail is estimated
_MAX_START_RANGE = 4096  # a wider range of starts comes from a diffuse prior, and says little about the posterior


@dataclass(frozen=True)
class ContinuousAxis:
    """Clenshaw-Curtis panels in t, where value = centre + scale · sinh t: linear in the bulk, logarithmic far out.

    Attributes:
        edges: The panels' edges in t, increasing.
        is_transformed: Whether the coordinate passes through a transform, which overflows or saturates far out.
    """

    centre: float
    scale: float
    edges: Array
    is_transformed: bool

    @property
    def size(self) -> int:
        return (len(self.edges) - 1) * NODE_COUNT

    @cached_property
    def t(self) -> Array:
        """The nodes in t. An interior edge appears twice, once for each of its panels."""
        lower, upper = self.edges[:-1, None], self.edges[1:, None]
        return (lower * (1 - NODES) / 2 + upper * (1 + NODES) / 2).ravel()

    @cached_property
    def values(self) -> Array:
        return self.to_values(self.t)

    @cached_property
    def _half_widths(self) -> Array:
        return np.repeat(np.diff(self.edges) / 2, NODE_COUNT)

    @cached_property
    def jacobian(self) -> Array:
        """d value / d s at each node, where s in [-1, 1] is the position in the panel."""
        return self.scale * np.cosh(self.t) * self._half_widths

    @cached_property
    def weights(self) -> Array:
        """Quadrature weights with respect to s."""
        return np.tile(WEIGHTS, len(self.edges) - 1)

    @cached_property
    def is_splittable(self) -> Array:
        """Which panels are wide enough to be split."""
        return np.diff(self.edges) > _MIN_PANEL_WIDTH * (1 + np.abs(self.edges[:-1]))

    @property
    def is_extendable(self) -> Array:
        """Whether a panel can be added at the lower and at the upper end."""
        return np.array([-self.edges[0], self.edges[-1]]) < _OUTER_EDGES[-1]

    def to_values(self, t: Array) -> Array:
        return self.centre + self.scale * np.sinh(t)

    def to_t(self, values: Array) -> Array:
        return np.arcsinh((values - self.centre) / self.scale)

    def with_edges(self, extra_edges: Array) -> ContinuousAxis:
        """The same axis with further panel edges, given in t."""
        return replace(self, edges=np.union1d(self.edges, extra_edges))

    def refine(self, split: Array, extend: Array, part_count: int) -> ContinuousAxis:
        """Divide the panels marked in `split` into `part_count`, and add one at each end marked in `extend`."""
        split = split & self.is_splittable
        fractions = np.arange(1, part_count) / part_count
        new_edges = [(self.edges[:-1][split, None] + np.diff(self.edges)[split, None] * fractions).ravel()]
        if extend[0]:
            new_edges.append(-_OUTER_EDGES[-self.edges[0] < _OUTER_EDGES][:1])
        if extend[1]:
            new_edges.append(_OUTER_EDGES[self.edges[-1] < _OUTER_EDGES][:1])
        extra_edges = np.concatenate(new_edges)
        return self.with_edges(extra_edges) if extra_edges.size else self

    def estimate_tails(self, integrands: Array, nodes: slice = slice(None)) -> Array:
        """The integral of each non-negative integrand beyond the lower and the upper end of `nodes`.

        A tail h · exp(-r t) has the integral h / r, where the rate r is measured on the last nodes.

        Args:
            integrands: With respect to s. Shape (integrand_count, size).

        Returns:
            Shape (2, integrand_count). Infinite where an integrand does not decay.
        """
        t, values, heights = self.t[nodes], self.values[nodes], (integrands / self._half_widths)[:, nodes]
        lower = self._estimate_upper_tail(-t[::-1], values[::-1], heights[:, ::-1])
        return np.array([lower, self._estimate_upper_tail(t, values, heights)])

    def _estimate_upper_tail(self, t: Array, values: Array, heights: Array) -> Array:
        tails = np.zeros(len(heights))
        last_positive = len(t) - 1 - (heights[:, ::-1] > 0).argmax(axis=1)
        # Far out on a transformed axis, a drop to zero is an overflow and not a boundary of the support.
        has_overflowed = self.is_transformed & (np.abs(values[last_positive]) > _SATURATION_VALUE)
        is_truncated = (last_positive == len(t) - 1) | has_overflowed
        last_heights = heights[np.arange(len(heights)), last_positive]
        for row in np.flatnonzero(is_truncated & (last_heights > _NEGLIGIBLE_TAIL_HEIGHT)):
            last = last_positive[row]
            inner = max(np.searchsorted(t, t[last] - _DECAY_INTERVAL) - 1, 0)
            rate = np.log(heights[row, inner] / last_heights[row]) / (t[last] - t[inner])
            tails[row] = last_heights[row] / rate if rate > _MIN_DECAY_RATE else np.inf
        return tails


@dataclass(frozen=True)
class DiscreteAxis:
    """The integers from `low` to `high`, within a support whose least and greatest values are `limits`."""

    low: float
    high: float
    limits: Array

    @property
    def size(self) -> int:
        return int(self.high - self.low) + 1

    @cached_property
    def values(self) -> Array:
        return np.arange(self.low, self.high + 1, dtype=float)

    @cached_property
    def weights(self) -> Array:
        return np.ones(self.size)

    @property
    def jacobian(self) -> Array:
        return self.weights

    @property
    def is_extendable(self) -> Array:
        """Whether the support continues beyond the lower and the upper end."""
        return self.limits != np.array([self.low, self.high])

    @property
    def is_complete(self) -> bool:
        """Whether the axis holds every value of the support."""
        return not self.is_extendable.any()

    def refine(self, extend: Array) -> DiscreteAxis:
        """Add `size` values, or as many as the support has, at each end marked in `extend`."""
        low = max(self.low - self.size, self.limits[0]) if extend[0] else self.low
        high = min(self.high + self.size, self.limits[1]) if extend[1] else self.high
        return replace(self, low=low, high=high)

    def estimate_tails(self, integrands: Array) -> Array:
        """The sum of each non-negative integrand beyond each end. Shapes are as for `ContinuousAxis`.

        Terms h (k / n)^-(1 + r) beyond k = n sum to at most n h / r, which is evaluated at the least accepted rate r.
        The first integrand is the density, from whose maximum k is counted.
        """
        tails = np.zeros((2, len(integrands)))
        for end in np.flatnonzero(self.is_extendable):
            terms = integrands if end else integrands[:, ::-1]
            midpoint = (terms[0].argmax() + self.size - 1) // 2
            # The greater of two terms, since a support may hold only every second integer.
            last, middle = terms[:, -2:].max(axis=1), terms[:, midpoint : midpoint + 2].max(axis=1)
            is_divergent = (last > _NEGLIGIBLE_TAIL_HEIGHT) & (last * 2 ** (1 + _MIN_DECAY_RATE) > middle)
            tails[end] = np.where(is_divergent, np.inf, self.size * last / _MIN_DECAY_RATE)
        return tails


type Axis = ContinuousAxis | DiscreteAxis


@dataclass(frozen=True)
class ProductAxes:
    """One axis per coordinate, the continuous ones first.

    A point's second coordinate is its axis value plus shear · (first coordinate - first centre). The determinant of
    that map is 1.
    """

    axes: tuple[Axis, ...]
    shear: float = 0.0

    @property
    def point_count(self) -> int:
        return prod(axis.size for axis in self.axes)

    @property
    def is_small(self) -> bool:
        """Whether the grid is exempt from the limits on work."""
        return len(self.axes) == 1 and self.point_count <= _ALWAYS_ALLOWED_POINT_COUNT

    @cached_property
    def continuous_axes(self) -> tuple[ContinuousAxis, ...]:
        return tuple(axis for axis in self.axes if isinstance(axis, ContinuousAxis))

    def to_points(self, coordinates: Array) -> Array:
        """Apply the shear to axis values of shape (..., coordinate_count). The argument is not modified."""
        if not self.shear:
            return coordinates
        points = np.array(coordinates, dtype=float)
        points[..., 1] += self.shear * (points[..., 0] - self.continuous_axes[0].centre)
        return points

    def with_axis(self, index: int, axis: Axis) -> ProductAxes:
        return replace(self, axes=(*self.axes[:index], axis, *self.axes[index + 1 :]))

    def integrate(self, integrands: Array, keep: tuple[int, ...] = ()) -> Array:
        """Integrate over every axis whose index is not in `keep`. The grid's axes are the last of `integrands`."""
        leading_count = integrands.ndim - len(self.axes)
        for index in reversed(range(len(self.axes))):
            if index not in keep:
                integrands = np.moveaxis(integrands, leading_count + index, -1) @ self.axes[index].weights
        return integrands

    def is_within_limits(self, operation_count: float, element_count: int, growth: int = 1) -> bool:
        """Whether `growth` times as many points fit the limits on work and memory."""
        point_count = growth * self.point_count
        values_per_point = 2 + INTEGRANDS_PER_ELEMENT * element_count
        if point_count * values_per_point > _MAX_VALUE_COUNT:
            return False
        return self.is_small or point_count * operation_count <= MAX_WORK


def _create_continuous_axis(centres: Array, scales: Array, is_transformed: bool, *, whole_line: bool) -> ContinuousAxis:
    """Centred on the first mode, with edges around each other mode that its panel would not resolve."""
    positive_edges = np.concatenate([_CENTRAL_EDGES, _OUTER_EDGES]) if whole_line else _CENTRAL_EDGES
    axis = ContinuousAxis(centres[0], scales[0], np.union1d(-positive_edges, positive_edges), is_transformed)
    for centre, scale in zip(centres[1:], scales[1:], strict=True):
        lower, upper = axis.to_t(np.array([centre - scale, centre + scale]))
        panel = np.searchsorted(axis.edges, lower)
        max_width = _MAX_PANEL_WIDTH_AT_MODE * (upper - lower) / 2
        if not 0 < panel < len(axis.edges) or axis.edges[panel] - axis.edges[panel - 1] > max_width:
            axis = axis.with_edges(axis.to_t(centre + scale * _MODE_EDGES))
    return axis


def _create_discrete_axis(modes: Array, starts: Array, limits: Array) -> DiscreteAxis:
    """Around the modes, and around the starts too unless they are widely dispersed."""
    covered = np.append(modes, starts)
    if not np.ptp(covered) <= _MAX_START_RANGE:
        covered = modes
    low, high = np.clip([covered.min() - _DISCRETE_MARGIN, covered.max() + _DISCRETE_MARGIN], *limits)
    return DiscreteAxis(low, high, limits)


def _compute_shear(basis: Array) -> float:
    """The regression coefficient of the second coordinate on the first, or 0 if their correlation is weak."""
    if len(basis) != 2:
        return 0.0
    first, second = basis
    if abs(first @ second) > _MIN_SHEAR_CORRELATION * np.hypot.reduce(basis, axis=1).prod():
        return float(first @ second / (first @ first))
    return 0.0


def create_axes(
    centres: Array, bases: Array, starts: Array, limits: Array, is_transformed: Array, operation_count: float
) -> ProductAxes:
    """Initial axes that cover the modes of a density with d continuous coordinates.

    A discrete axis covers its whole support if that is finite and the limits on work and memory allow it.

    Args:
        centres: The modes, the one with the most mass first. Shape (mode_count, coordinate_count).
        bases: centre + basis @ N(0, I) approximates the density near each mode. Shape (mode_count, d, d).
        starts: Further points, such as prior draws, for the discrete axes to cover. Shape (n, coordinate_count).
        limits: The least and greatest value of each coordinate. Shape (2, coordinate_count).
        is_transformed: Which continuous coordinates pass through a transform. Shape (d,).
        operation_count: The cost of the density at one point.
    """
    centres, bases = np.array(centres, dtype=float), np.array(bases, dtype=float)
    continuous_count, coordinate_count = len(is_transformed), centres.shape[1]
    shear = _compute_shear(bases[0])
    if shear:
        centres[:, 1] -= shear * (centres[:, 0] - centres[0, 0])
        bases[:, 1] -= shear * bases[:, 0]
    scales = np.hypot.reduce(bases, axis=2, initial=0)  # a sum of squares could underflow
    whole_line = continuous_count == 1 and operation_count < _MAX_OPERATIONS_FOR_OUTER_EDGES
    discrete_indices = range(continuous_count, coordinate_count)
    continuous_axes = [
        _create_continuous_axis(centres[:, j], scales[:, j], bool(is_transformed[j]), whole_line=whole_line)
        for j in range(continuous_count)
    ]
    discrete_axes = [_create_discrete_axis(centres[:, j], starts[:, j], limits[:, j]) for j in discrete_indices]
    axes = ProductAxes((*continuous_axes, *discrete_axes), shear)

    finite_indices = [j for j in discrete_indices if np.isfinite(limits[:, j]).all()]
    for j in sorted(finite_indices, key=lambda j: np.ptp(limits[:, j])):
        completed = axes.with_axis(j, DiscreteAxis(limits[0, j], limits[1, j], limits[:, j]))
        # Allow for one element per coordinate, and for refinement to double each continuous axis.
        if completed.is_within_limits(operation_count, coordinate_count, growth=2**continuous_count):
            axes = completed
    return axes
