"""The search for all modes of one independent block, by the strongest strategy that its graph allows."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from ...closed_form.validation import Array
from ..core.estimate import Support
from ..core.model import Model
from ..core.structure import Block, Factor, GraphAnalysis
from ..numerics import elimination
from ..numerics.axes import DiscreteAxis, ProductAxes, create_axes
from ..numerics.newton import maximize_batch
from .block_density import BlockDensity
from .directed_search import find_feature_points, scan_oscillations
from .discrete_scan import scan_discrete_tails
from .integrability import has_infinite_mass
from .maxima import rank_modes
from .mode import Mode, ModeSearchResult
from .partition import Partition, partition_axes, scan_partition
from .search import find_modes, find_modes_from_points
from .starts import get_candidates_from_constants

MAX_GRID_DIMENSION = 2  # continuous coordinates; the cost of a product grid is exponential in it
_MAX_GRID_COORDINATES = 24  # binary coordinates beyond which no grid fits in memory
_MAX_SCAN_STARTS = 64  # local maxima of a scan from which to maximise
_MAX_DISCRETE_STARTS = 8
_MAX_SEARCHED_STATES = 4096
_NEWTON_EVALUATIONS_PER_DIMENSION = 60  # for one maximisation: about ten steps, each with differences and a line search
_MAX_STATE_WORK = 4e9
_MAX_FEATURE_ROUNDS = 6  # modes from which the roots of features are sought before the search counts as incomplete
_SIGNIFICANT_LOG_MASS = -12.0  # a lighter mode moves a mean by 0.01 sd only if it is 1,600 sd away
_COMPETITIVE_LOG_DENSITY = 3.0  # below the highest peak; a scan can misjudge a peak's height by about this much


class Coverage(Enum):
    """Why no mode was missed. Each has the support that it lends to a result, and a phrase for reports."""

    CONCAVE = Support.PROVED, "the log density is concave, up to a transform"
    CONCAVE_STATES = Support.PROVED, "the log density is concave, up to a transform, in each discrete state"
    ELIMINATION = Support.PROVED, "max-product elimination over all states"
    ENUMERATION = Support.PROVED, "all states were enumerated"
    INTERVALS = Support.BOUNDED, "interval bounds exclude features between the points"
    SCAN = Support.ESTIMATED, "no bounds between the points"
    SATURATION = Support.ESTIMATED, "a multi-start search saturated"
    INCOMPLETE = Support.SAMPLED, "the search did not saturate"

    @property
    def support(self) -> Support:
        return self.value[0]

    @property
    def description(self) -> str:
        return self.value[1]


class FactorGraph(NamedTuple):
    factors: list[Factor]
    sizes: Array
    order: list[int]  # of elimination


@dataclass(frozen=True, eq=False)
class BlockProblem:
    """One independent block with its modes.

    Attributes:
        point_count: The number of start or scan points on which `coverage` rests.
        partition: Axes on which quadrature sees every feature of the density, if there are such.
        map_starts: Further points from which to maximise the density without its Jacobian.
    """

    block: Block
    density: BlockDensity
    search: ModeSearchResult
    coverage: Coverage
    point_count: int
    is_improper: bool = False
    partition: Partition | None = None
    map_starts: Array | None = None
    factor_graph: FactorGraph | None = None


def create_block_axes(part: BlockProblem, *, allow_shear: bool = True) -> ProductAxes:
    """Axes that cover the known modes. A shear would make a jump that is parallel to an axis oblique."""
    density, modes = part.density, [mode for mode in part.search.modes if not mode.is_degenerate] or part.search.modes
    is_sheared = allow_shear and not part.block.has_jumps
    centres = np.array([mode.point for mode in modes])
    bases = np.array([mode.basis if is_sheared else np.diag(mode.scales) for mode in modes])
    return create_axes(
        centres, bases, part.search.starts, density.limits, density.is_transformed, density.operation_count
    )


def is_small_enough_for_grid(density: BlockDensity) -> bool:
    return density.continuous_count <= MAX_GRID_DIMENSION and density.coordinate_count <= _MAX_GRID_COORDINATES


def partition_block(
    part: BlockProblem, analysis: GraphAnalysis, axes: ProductAxes, names: tuple[str, ...] = ()
) -> Partition | None:
    """Refine `axes` for the features of the block's density and of the named quantities."""
    if not part.density.continuous_count:
        return Partition(axes, np.empty((0, 2)), is_bounded=True)
    assess = analysis.create_cell_assessor(part.block, names)
    return partition_axes(part.density, lambda corners: assess(part.density.embed(corners)), axes, part.search.modes[0])


def _search_by_elimination(part: BlockProblem, analysis: GraphAnalysis) -> BlockProblem | None:
    density = part.density
    factors = analysis.tabulate_factors(part.block, density.anchor, density.limits)
    if factors is None:
        return None
    sizes = (density.limits[1] - density.limits[0] + 1).astype(int)
    if (order := elimination.find_elimination_order(factors, sizes)) is None:
        return None
    best = (density.limits[0] + elimination.maximize_factors(factors, sizes, order))[None]
    search = find_modes_from_points(density, part.search, best)
    graph = FactorGraph(factors, sizes, order)
    return replace(part, search=search, coverage=Coverage.ELIMINATION, map_starts=best, factor_graph=graph)


def _search_each_state(part: BlockProblem) -> BlockProblem | None:
    """Maximise in every discrete state, in each of which the log density is concave."""
    density, best = part.density, part.search.modes[0]
    dimension, (lower, upper) = density.continuous_count, density.limits[:, density.continuous_count :]
    state_count = np.prod(upper - lower + 1)
    work = state_count * _NEWTON_EVALUATIONS_PER_DIMENSION * (dimension + 1) * density.operation_count
    if not (state_count <= _MAX_SEARCHED_STATES and work <= _MAX_STATE_WORK):
        return None
    states = lower + np.indices((upper - lower + 1).astype(int)).reshape(len(lower), -1).T
    origins = np.vstack([best.point, part.search.starts])[:, :dimension]
    starts, is_feasible = np.hstack([np.zeros((len(states), dimension)), states]), np.zeros(len(states), dtype=bool)
    for origin in origins if part.block.has_jumps else origins[:1]:  # a boundary of the support may move with the state
        starts[~is_feasible, :dimension] = origin
        is_feasible[~is_feasible] = density.log_density(starts[~is_feasible]) > -np.inf
    if part.block.has_jumps and not is_feasible.all():
        return None  # a state may have a support that no origin reached
    maxima = maximize_batch(density, starts[is_feasible], best.basis)
    modes = rank_modes([Mode(*maximum) for maximum in zip(*maxima, strict=True)])
    map_starts = maxima.points[np.argsort(-density.log_density(maxima.points, jacobian=False), kind="stable")]
    return replace(
        part, search=replace(part.search, modes=modes), coverage=Coverage.CONCAVE_STATES, map_starts=map_starts
    )


def _search_by_scan(part: BlockProblem, analysis: GraphAnalysis) -> BlockProblem | None:
    density = part.density
    partition = partition_block(part, analysis, create_block_axes(part))
    scan = partition and scan_partition(density, partition)
    if not partition or not scan:
        return None
    max_count = _MAX_SCAN_STARTS if density.continuous_count else _MAX_DISCRETE_STARTS
    starts = scan.maxima[:max_count]
    is_known = np.any([mode.distance(starts) < 1 for mode in part.search.modes], axis=0)
    is_known &= density.log_density(starts) <= part.search.modes[0].log_density
    search = find_modes_from_points(density, part.search, starts[~is_known])
    is_moved = search.modes[0].point is not part.search.modes[0].point or len(search.modes) != len(part.search.modes)
    part = replace(part, search=search)
    if is_moved and not (partition := partition_block(part, analysis, create_block_axes(part))):
        return None

    is_complete = all(axis.is_complete for axis in partition.axes.axes if isinstance(axis, DiscreteAxis))
    if is_complete and not density.continuous_count:
        coverage = Coverage.ENUMERATION
    else:
        coverage = (
            Coverage.INTERVALS if is_complete and part.block.is_analysed and partition.is_bounded else Coverage.SCAN
        )
    map_starts = scan.maxima_without_jacobian[:max_count]
    return replace(part, coverage=coverage, point_count=scan.point_count, partition=partition, map_starts=map_starts)


def _search_features(part: BlockProblem, analysis: GraphAnalysis) -> BlockProblem:
    """Add the modes at the density's oscillations, spikes and jumps, and decide whether the search is complete."""
    density, search = part.density, part.search
    phases, roots = analysis.get_phase_functions(part.block), analysis.get_root_functions(part.block)
    peaks = scan_oscillations(density, lambda points: phases(density.embed(points)), search)
    is_complete = peaks is not None and search.is_saturated
    if peaks is not None and len(peaks):
        # Random starts end on noise peaks, so the scans' own repeatability decides.
        search = find_modes_from_points(density, search, peaks)
        highest = max(mode.log_density for mode in search.modes)
        is_complete = all(m.hit_count > 1 for m in search.modes if m.log_density > highest - _COMPETITIVE_LOG_DENSITY)

    visited: list[Array] = []
    for round_index in range(_MAX_FEATURE_ROUNDS + 1):
        significant = [m for m in search.modes if m.log_mass > search.modes[0].log_mass + _SIGNIFICANT_LOG_MASS]
        pending = [mode for mode in significant if not any(mode.distance(point) < 1 for point in visited)]
        if not pending or round_index == _MAX_FEATURE_ROUNDS:
            break
        visited.append(pending[0].point)
        points = find_feature_points(density, lambda points: roots(density.embed(points)), search, pending[0])
        search = find_modes_from_points(density, search, points)
    return replace(
        part, search=search, coverage=Coverage.SATURATION if is_complete and not pending else Coverage.INCOMPLETE
    )


def _create_part(block: Block, density: BlockDensity, search: ModeSearchResult, coverage: Coverage) -> BlockProblem:
    return BlockProblem(
        block,
        density,
        search,
        coverage,
        search.start_count,
        has_infinite_mass(density, search.modes[0], is_concave=block.is_concave),
    )


def search_block(
    model: Model, analysis: GraphAnalysis, block: Block, anchor: Array, starts: Array, rng: np.random.Generator
) -> BlockProblem:
    """Find the block's modes.

    Args:
        anchor: A point of the model with positive density, which fixes the other blocks.
        starts: Points of the model with positive density. Shape (n, coordinate).
    """
    density, starts = BlockDensity(model, block, anchor), starts[:, block.coordinates]
    if density.coordinate_count < model.coordinate_count:
        starts = starts[np.argsort(-density.log_density(starts), kind="stable")]
    # One local search gives the noise and a first mode, which is all that an exhaustive method needs.
    is_exhaustive = block.is_concave or block.is_concave_in_each_state or not density.continuous_count
    if is_exhaustive:
        part = _create_part(block, density, find_modes(density, starts, rng, is_unimodal=True), Coverage.CONCAVE)
        if block.is_concave or part.is_improper:
            return part
        if solved := _search_each_state(part) if density.continuous_count else _search_by_elimination(part, analysis):
            return solved

    # Where the graph is not known, the model's own numbers are the likeliest positions of a spike.
    candidates = None if block.is_analysed else get_candidates_from_constants(model)
    search = find_modes(density, starts, rng, candidates=candidates)
    if density.coordinate_count > density.continuous_count:
        remote = scan_discrete_tails(density, search.modes[0], get_candidates_from_constants(model))
        search = find_modes_from_points(density, search, remote)
    part = _create_part(block, density, search, Coverage.SATURATION if search.is_saturated else Coverage.INCOMPLETE)
    if part.is_improper:
        return part
    if is_small_enough_for_grid(density) and (scanned := _search_by_scan(part, analysis)):
        return scanned
    return _search_features(part, analysis) if block.has_features and density.continuous_count else part


def extend_block(part: BlockProblem, analysis: GraphAnalysis, points: Array) -> BlockProblem:
    """Maximise from further points. The same problem if no new mode is found; otherwise the search was incomplete."""
    search = find_modes_from_points(part.density, part.search, points)
    threshold = search.modes[0].log_mass + _SIGNIFICANT_LOG_MASS
    if all(
        any(old.distance(new.point) < 1 for old in part.search.modes)
        for new in search.modes
        if new.log_mass > threshold
    ):
        return part
    extended = replace(part, search=search, coverage=Coverage.INCOMPLETE, partition=None)
    return (part.partition and _search_by_scan(extended, analysis)) or extended
