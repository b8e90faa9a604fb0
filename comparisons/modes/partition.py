"""Panel edges at which quadrature cannot miss a feature, found by interval arithmetic in one or two dimensions.

Cells are bisected until each is negligible or resolved (see `backend.analysis.features`). A jump is enclosed between
two edges that are a few hundred floating-point numbers apart, so the panels on both sides of it are smooth.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ...closed_form.validation import Array
from ..core.model import LogDensity
from ..core.structure import CellAssessment
from ..numerics.axes import ProductAxes
from .mode import Mode

_OUTER_EDGES = np.array([3, 4.5, 7, 11, 18, 30, 45, 64])  # in t; with these an axis spans ±3e27 scales
_NEGLIGIBLE_LOG_MASS = -40.0  # a cell with this share of the variance moves no estimator, nor do a million of them
_MIN_CELL_WIDTH = 1e-13  # relative to 1 + |t|
_JUMP_PART_COUNT = 8  # a cell with a jump alone is split this many ways, since no edge is kept until the last round
_MAX_ROUNDS = 80
_MAX_WORK = 2e8  # cells × operations, each of which takes about 10 ns in interval arithmetic
# In two dimensions an oblique jump crosses more cells in every round. An axis-parallel one stays in a few dozen.
_MAX_JUMP_CELLS_PER_STATE = 400
_SCAN_NODE_COUNTS = (12, 6, 3)  # per panel, in order of preference
_MAX_SCAN_WORK = 1.5e9  # points × operations
_MAX_SCAN_POINTS = 4e6
_PREFERRED_SCAN_POINTS = 1e4  # beyond which a finer scan costs more than it finds

_MIN_CELL_SPACINGS = 64  # floating-point numbers across a cell, so that its 21 nodes are distinct


class Partition(NamedTuple):
    """The result of `partition_axes`.

    Attributes:
        axes: The given axes with the further edges.
        extents: The range in t, for each continuous axis, of the cells that are not negligible. Shape (axis, 2).
        is_bounded: False if a two-dimensional cell may still hold an oblique kink or change of formula.
    """

    axes: ProductAxes
    extents: Array
    is_bounded: bool


class Scan(NamedTuple):
    """Local maxima on the nodes, highest first. Shape (n, coordinate)."""

    maxima: Array
    maxima_without_jacobian: Array
    point_count: int


@dataclass(frozen=True)
class _Cells:
    """Boxes in t, of shape (cell, continuous axis), each with the values of the discrete coordinates."""

    lower: Array
    upper: Array
    states: Array

    def select(self, mask: Array) -> _Cells:
        return _Cells(self.lower[mask], self.upper[mask], self.states[mask])

    def collapse(self, axis: int) -> _Cells:
        """The segments through the cells' centres along the other axis."""
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[:, axis] = upper[:, axis] = (lower[:, axis] + upper[:, axis]) / 2
        return replace(self, lower=lower, upper=upper)

    def split(self, axis: int, part_counts: Array) -> tuple[_Cells, Array]:
        """Each cell in that many equal parts, and the index of each part's parent."""
        parents = np.repeat(np.arange(len(part_counts)), part_counts)
        part = np.arange(len(parents)) - np.repeat(np.cumsum(part_counts) - part_counts, part_counts)
        parts, start, stop = self.select(parents), self.lower[parents, axis], self.upper[parents, axis]
        for bound, fraction in (
            (parts.lower, part / part_counts[parents]),
            (parts.upper, (part + 1) / part_counts[parents]),
        ):
            bound[:, axis] = start * (1 - fraction) + stop * fraction
        return parts, parents


def _extend_to_whole_line(axes: ProductAxes) -> list[Array]:
    return [np.union1d(axis.edges, np.append(-_OUTER_EDGES, _OUTER_EDGES)) for axis in axes.continuous_axes]


def _create_cells(axes: ProductAxes) -> _Cells:
    edges = _extend_to_whole_line(axes)
    discrete_values = [axis.values for axis in axes.axes[len(edges) :]]
    lower, upper = (
        np.stack(np.meshgrid(*(each[ends] for each in edges), *discrete_values, indexing="ij"), axis=-1).reshape(
            -1, len(axes.axes)
        )
        for ends in (slice(-1), slice(1, None))
    )
    return _Cells(lower[:, : len(edges)], upper[:, : len(edges)], lower[:, len(edges) :])


def _to_values(axes: ProductAxes, t: Array) -> Array:
    return np.stack([axis.to_values(t[..., j]) for j, axis in enumerate(axes.continuous_axes)], axis=-1)


def _list_corners(axes: ProductAxes, cells: _Cells) -> Array:
    is_upper = np.array(list(product((False, True), repeat=cells.lower.shape[1])))
    values = _to_values(axes, np.where(is_upper, cells.upper[:, None], cells.lower[:, None]))
    states = np.broadcast_to(cells.states[:, None], (*values.shape[:2], cells.states.shape[1]))
    return axes.to_points(np.concatenate([values, states], axis=-1))


def _bound_log_variance(axes: ProductAxes, cells: _Cells, max_log_density: Array) -> Array:
    """A bound on each cell's mass times 1 + its squared distance from the centre in scales, which is about cosh² t."""
    log_volume = np.log(_to_values(axes, cells.upper) - _to_values(axes, cells.lower)).sum(axis=1)
    return max_log_density + log_volume + 2 * np.log(np.cosh(np.maximum(-cells.lower, cells.upper).max(axis=1)))


def partition_axes(
    density: LogDensity, assess: Callable[[Array], CellAssessment], axes: ProductAxes, mode: Mode
) -> Partition | None:
    """Refine `axes` until every cell is negligible or resolved. None if that exceeds the limits on work.

    Args:
        assess: Bounds the density in cells, given their corners as points of `density`.
        mode: The heaviest known mode. A cell is negligible if it can neither hold mass beside it nor exceed it.
    """
    dimension = density.continuous_count
    state_count = prod(axis.size for axis in axes.axes[dimension:])
    work = 0
    if state_count * prod(map(len, _extend_to_whole_line(axes))) * density.operation_count > _MAX_WORK:
        return None
    cells = _create_cells(axes)
    mode_log_density = density.log_density(mode.point, jacobian=False)
    new_edges: list[list[Array]] = [[] for _ in range(dimension)]
    extents, is_bounded = np.zeros((dimension, 2)), True

    def assess_cells(batch: _Cells) -> tuple[CellAssessment, Array]:
        assessment = assess(_list_corners(axes, batch))
        # An oblique branch cannot be put on an edge. It is visible, so adaptive quadrature measures its error.
        return assessment, assessment.has_jump | (assessment.has_branch & (dimension == 1))

    for round_index in range(_MAX_ROUNDS):
        work += len(cells.lower) * density.operation_count
        if work > _MAX_WORK:
            return None
        assessment, has_jump = assess_cells(cells)
        has_mass = ~(
            _bound_log_variance(axes, cells, assessment.max_log_density) < mode.log_mass + _NEGLIGIBLE_LOG_MASS
        )
        is_relevant = has_mass | (assessment.max_log_density_without_jacobian >= mode_log_density)
        if round_index == 0 and is_relevant.any():
            extents = np.stack([cells.lower[is_relevant].min(axis=0), cells.upper[is_relevant].max(axis=0)], axis=1)
        is_active = is_relevant & (assessment.is_steep | has_jump)
        is_bounded &= not np.any(is_relevant & assessment.has_branch & ~has_jump)
        if not is_active.any():
            break
        if dimension == 2 and np.count_nonzero(is_active & has_jump) > _MAX_JUMP_CELLS_PER_STATE * state_count:
            return None

        cells, is_steep = cells.select(is_active), assessment.is_steep[is_active]
        needs_split = np.ones(cells.lower.shape, dtype=bool)
        if dimension == 2:  # split along each axis that is unresolved by itself, or else along both
            work += 2 * len(cells.lower) * density.operation_count
            segments = [assess_cells(cells.collapse(1 - axis)) for axis in range(2)]
            needs_split = np.stack([each.is_steep | jumps for each, jumps in segments], axis=1)
            needs_split |= ~needs_split.any(axis=1, keepdims=True)
        is_narrowest = cells.upper - cells.lower < _measure_min_widths(axes, cells)
        for axis in range(dimension):
            is_enclosed = needs_split[:, axis] & is_narrowest[:, axis]
            new_edges[axis] += [cells.lower[is_enclosed, axis], cells.upper[is_enclosed, axis]]
        needs_split &= ~is_narrowest
        parents = np.flatnonzero(needs_split.any(axis=1))
        if not parents.size:
            break
        cells = cells.select(parents)
        part_counts = np.where(needs_split, np.where(is_steep, 2, _JUMP_PART_COUNT)[:, None], 1)
        for axis in range(dimension):
            cells, sources = cells.split(axis, part_counts[parents, axis])
            parents = parents[sources]
            is_kept = is_steep[parents] & needs_split[parents, axis]
            new_edges[axis] += [cells.lower[is_kept, axis], cells.upper[is_kept, axis]]
    else:
        return None

    for axis, edges in enumerate(new_edges):
        if edges:
            axes = axes.with_axis(axis, axes.continuous_axes[axis].with_edges(np.concatenate(edges)))
    return Partition(axes, extents, is_bounded)


def _measure_min_widths(axes: ProductAxes, cells: _Cells) -> Array:
    """In t. A cell also ends when its values are a few floating-point numbers apart, as at a large offset."""
    scales = np.array([axis.scale for axis in axes.continuous_axes])
    spacing = _MIN_CELL_SPACINGS * np.spacing(np.abs(_to_values(axes, cells.lower))) / (scales * np.cosh(cells.lower))
    return np.maximum(_MIN_CELL_WIDTH * (1 + np.abs(cells.lower)), spacing)


def scan_partition(density: LogDensity, partition: Partition) -> Scan | None:
    """Find the local maxima of the log density on nodes in every panel.

    The log density is resolved in each panel, so it has a local maximum on the nodes near each of its own, however
    narrow the peak of the density is. None if the scan exceeds the limits on work.
    """
    axes, dimension = partition.axes, density.continuous_count
    edges = [
        each[(each >= lower) & (each <= upper)]
        for each, (lower, upper) in zip(_extend_to_whole_line(axes), partition.extents, strict=True)
    ]
    discrete_values = [axis.values for axis in axes.axes[dimension:]]
    cell_count = prod(map(len, [*edges, *discrete_values]))
    preferred = [count for count in _SCAN_NODE_COUNTS if cell_count * count**dimension <= _PREFERRED_SCAN_POINTS]
    node_count = preferred[0] if preferred else _SCAN_NODE_COUNTS[0 if dimension == 1 else -1]
    point_count = cell_count * node_count**dimension
    if point_count > _MAX_SCAN_POINTS or point_count * density.operation_count > _MAX_SCAN_WORK:
        return None

    nodes = [
        axis.to_values(np.interp(np.arange((len(each) - 1) * node_count + 1) / node_count, np.arange(len(each)), each))
        for axis, each in zip(axes.continuous_axes, edges, strict=True)
    ]
    points = axes.to_points(np.stack(np.meshgrid(*nodes, *discrete_values, indexing="ij"), axis=-1))
    neighbourhood = [3] * dimension + [1] * len(discrete_values)

    def find_maxima(jacobian: bool) -> Array:
        values = density.log_density(points, jacobian=jacobian)
        is_maximum = (values == ndimage.maximum_filter(values, neighbourhood, mode="nearest")) & (values > -np.inf)
        _, first_of_each_value = np.unique(-values[is_maximum], return_index=True)  # a plateau counts once
        return points[is_maximum][first_of_each_value]

    maxima = find_maxima(True)
    return Scan(maxima, find_maxima(False) if density.is_transformed.any() else maxima, points[..., 0].size)
