"""Quadrature and enumeration of a block with at most two continuous coordinates, as a reference method."""

from dataclasses import dataclass

import numpy as np

from ...core.estimate import Basis, Estimate, LogEvidenceQuery, MarginalQuery, Query, Statistic, Support, Unavailable
from ...core.reasons import ReasonCode
from ...modes.block_search import BlockProblem, Coverage, create_block_axes, is_small_enough_for_grid, partition_block
from ...modes.problem import Problem
from ..method import NO_METHOD, Targets, evaluate_targets
from .grid import Grid, build_grid, is_within_budget
from .marginals import Marginal, Summary, get_marginal

_EVIDENCE_ROUNDING_PER_NOISE = 200  # the panels' tolerances add up to this multiple of the density's rounding error
_CIRCULAR = (Statistic.CIRCULAR_MEAN, Statistic.CIRCULAR_MEDIAN)
_NO_MOMENT = {Statistic.MEAN: ReasonCode.NO_MEAN, Statistic.SD: ReasonCode.NO_VARIANCE}


def _summarize(marginal: Marginal, statistic: Statistic, near: float, radius: float) -> Summary:
    match statistic:
        case Statistic.MEAN:
            return marginal.mean()
        case Statistic.SD:
            return marginal.sd()
        case Statistic.MEDIAN:
            return marginal.median(near)
        case Statistic.WINDOW_CENTRE:
            return marginal.window_centre(radius, near)
        case Statistic.ROUGH_WINDOW_CENTRE:
            return Summary(marginal.estimate_window_centre(radius), np.inf, 0.0)
        case Statistic.CIRCULAR_MEAN:
            return marginal.circular_mean()
        case _:
            return marginal.circular_median(near)


@dataclass(frozen=True)
class GridPosterior:
    grid: Grid
    marginals: dict[tuple[str, int], Marginal]  # by variable and flat index
    basis: Basis

    @property
    def _method(self) -> str:
        return "quadrature" if self.grid.axes.continuous_axes else "enumeration"

    def estimate(self, query: Query) -> Estimate | Unavailable:
        grid, method = self.grid, self._method
        if grid.is_divergent:
            return Unavailable(ReasonCode.IMPROPER(), method)
        if isinstance(query, LogEvidenceQuery):
            arrays = np.array(
                [[grid.log_evidence], [grid.log_evidence_error], [_EVIDENCE_ROUNDING_PER_NOISE * grid.noise], [1]]
            )
            return Estimate(arrays[0], arrays[1], arrays[2], arrays[3], method, self.basis)
        if not isinstance(query, MarginalQuery) or query.elements is None:
            return NO_METHOD
        if any((query.variable, element) not in self.marginals for element in query.elements):
            return NO_METHOD
        marginals = [self.marginals[query.variable, element] for element in query.elements]
        if any(marginal.has_nan for marginal in marginals):
            return Unavailable(ReasonCode.NAN_VALUES(), method)
        scale = np.array([each.circular_scale if query.statistic in _CIRCULAR else each.scale for each in marginals])

        if query.statistic is Statistic.CDF:
            value, uncertainty = np.stack([m.cdf(query.values[:, i]) for i, m in enumerate(marginals)], axis=-1)
            rounding = np.broadcast_to(_EVIDENCE_ROUNDING_PER_NOISE * grid.noise, value.shape)
            return Estimate(value, uncertainty, rounding, scale, method, self.basis)
        radii = np.broadcast_to(query.radius, len(marginals))
        summaries = [_summarize(m, query.statistic, query.values[i], radii[i]) for i, m in enumerate(marginals)]
        value, uncertainty, rounding = np.transpose(summaries)
        imprecision = None
        if query.statistic in _NO_MOMENT:
            if np.isinf(uncertainty).any():
                return Unavailable(_NO_MOMENT[query.statistic](), method)
        elif query.statistic is not Statistic.ROUGH_WINDOW_CENTRE and any(
            map(Marginal.is_loss_constant, marginals, summaries, strict=True)
        ):
            imprecision = ReasonCode.CONSTANT_LOSS()
        return Estimate(value, uncertainty, rounding, scale, method, self.basis, imprecision)


def _fit_targets(problem: Problem, part: BlockProblem, targets: Targets) -> GridPosterior | None:
    properties = {name: problem.analysis.describe_quantity(name) for name in targets}
    with_features = tuple(name for name in targets if properties[name].has_features)
    axes = part.partition.axes if part.partition else create_block_axes(part)
    is_bounded = part.coverage.support >= Support.BOUNDED and all(each.is_analysed for each in properties.values())
    if with_features:
        if any(properties[name].is_piecewise for name in with_features) and axes.shear:
            axes = create_block_axes(part, allow_shear=False)
        if not (partition := partition_block(part, problem.analysis, axes, with_features)):
            return None
        axes, is_bounded = partition.axes, is_bounded and partition.is_bounded

    keys = [(name, int(element)) for name, elements in targets.items() for element in elements]
    if not is_within_budget(part.density, axes, len(keys)):
        return None
    is_discrete = np.array([properties[name].is_discrete[element] for name, element in keys], dtype=bool)
    grid = build_grid(
        part.density,
        lambda points: evaluate_targets(problem, part, targets, points),
        len(keys),
        axes,
        part.search.noise,
        is_discrete,
    )
    if grid is None:
        return None
    if grid.is_enumeration:
        basis = Basis(Support.PROVED, f": all {grid.point_count:,} states were enumerated")
    else:
        coverage = (Coverage.INTERVALS if with_features else part.coverage) if is_bounded else Coverage.SCAN
        detail = f" from {grid.point_count:,} points; {coverage.description}"
        basis = Basis(Support.BOUNDED if is_bounded else Support.ESTIMATED, detail)
    return GridPosterior(grid, {key: get_marginal(grid, index) for index, key in enumerate(keys)}, basis)


def fit_quadrature(problem: Problem, part: BlockProblem, targets: Targets) -> GridPosterior | Unavailable:
    """Applies only where no feature of the density can lie unseen between the nodes, as far as the graph is known."""
    is_resolved = part.partition is not None or part.coverage.support is Support.PROVED
    if not (is_resolved and is_small_enough_for_grid(part.density)):
        return NO_METHOD
    posterior = _fit_targets(problem, part, targets)
    free_targets = {name: elements for name, elements in targets.items() if name in problem.model.free}
    if posterior is None and len(free_targets) < len(targets):  # a Deterministic must not cost the others their grid
        posterior = _fit_targets(problem, part, free_targets)
    return posterior or NO_METHOD
