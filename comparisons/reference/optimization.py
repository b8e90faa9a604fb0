"""The joint mode, by local maximisation in each independent block.

A higher point refutes a claimed mode. Confirming one needs the block's `Coverage` to show that no maximum was missed.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...closed_form.validation import EPS, Array
from ..core.estimate import Basis, Estimate, JointModeQuery, Query, Support, Unavailable
from ..core.reasons import Reason, ReasonCode
from ..modes.block_search import BlockProblem, Coverage
from ..modes.map_optimizer import POSITION_ERROR_PER_NOISE, MapOptimizer, Optimum, approach_point
from ..modes.mode import INTERIOR_OFFSET
from ..modes.piecewise import PiecewiseMaximizer
from ..modes.problem import Problem, Stream
from ..modes.unbounded import find_residual_roots, has_level_ray, probe_bounds
from ..numerics.newton import shift_points
from .method import NO_METHOD

_METHOD = "optimisation"
_HIGHER_POINT = Basis(Support.PROVED, ": another point has a higher density")
_MAX_SCAN_STARTS = 4  # of the scan's highest maxima; the modes themselves are starts as well
_SAME_HEIGHT = 1e-9  # nats, beyond the noise, by which two converged maximisations of one peak may differ
_MISSED_HEIGHT = 1e-6  # nats by which the draws' best maximum may be below the known one
_ROUNDING_PER_UNCERTAINTY = 4
_MAX_DRAW_WORK = 2e7  # operations on draws to find the best among them
_DRAW_COUNT_RANGE = (64, 4096)


def _create_optimizer(problem: Problem, part: BlockProblem) -> MapOptimizer:
    form = problem.analysis.get_epigraph_form(part.block) if part.density.continuous_count > 1 else None
    return MapOptimizer(part.density, part.search, piecewise=PiecewiseMaximizer(part.density, form) if form else None)


def _find_local_optima(problem: Problem, part: BlockProblem, optimizer: MapOptimizer) -> list[Optimum]:
    optima = optimizer.find_optima(problem.create_generator(Stream.OPTIMIZER))
    if part.map_starts is None:
        return optima
    starts = part.map_starts[:_MAX_SCAN_STARTS]
    mode, highest = part.search.modes[0], max((optimum.log_density for optimum in optima), default=-np.inf)
    is_known = np.any([mode.distance(starts - optimum.point + mode.point) < 1 for optimum in optima], axis=0)
    is_known = is_known & (part.density.log_density(starts, jacobian=False) <= highest + optimizer.noise)
    return optima + optimizer.refine_all(starts[~is_known])


def _probe_poles(problem: Problem, part: BlockProblem, optimizer: MapOptimizer, best: Optimum) -> list[Optimum]:
    """A pole or a higher maximum toward the bound of a transform, from which a local minimum separates `best`."""
    density, origins = part.density, best.point[None]
    if not part.block.is_concave:
        residuals, scales = (
            problem.analysis.get_residual_functions(part.block),
            part.search.find_nearest(best.point).scales,
        )
        roots = find_residual_roots(lambda x: residuals(density.embed(x)), best.point, scales, density.operation_count)
        origins = np.vstack([origins, roots])
    probe = probe_bounds(
        density, origins, best.log_density + _MISSED_HEIGHT + optimizer.noise, has_walls=part.block.has_jumps
    )
    if probe is None:
        return []
    if probe.log_density < np.inf:
        return optimizer.refine_all(probe.point[None])
    return [Optimum(probe.point, density.constrain(probe.point), np.inf, np.zeros(density.continuous_count), True)]


def find_optima(problem: Problem, part: BlockProblem) -> list[Optimum]:
    """The block's highest local maxima without the Jacobian, from the model alone. None if they lie at infinity."""
    optimizer, density = _create_optimizer(problem, part), part.density
    optima = _find_local_optima(problem, part, optimizer)
    best = max(optima, key=lambda optimum: optimum.log_density, default=None)
    if best is None or best.log_density == np.inf or density.continuous_count < 2:  # one coordinate has been scanned
        return optima
    if not best.is_isolated and has_level_ray(density, best.point, part.search.find_nearest(best.point)):
        return []
    has_bounds = density.is_transformed.any() or part.block.has_jumps
    return optima + (_probe_poles(problem, part, optimizer, best) if has_bounds else [])


def refine_draws(problem: Problem, part: BlockProblem, draws: Array) -> list[Optimum]:
    """The local maxima above the best of the model's `draws`, of shape (chain, draw, coordinate)."""
    points, optimizer = draws.reshape(-1, draws.shape[-1]), _create_optimizer(problem, part)
    count = np.clip(_MAX_DRAW_WORK / part.density.operation_count, *_DRAW_COUNT_RANGE)
    points = points[:: int(np.ceil(len(points) / count)), part.block.coordinates]
    return optimizer.refine_all(optimizer.select_starts(points, part.density.log_density(points, jacobian=False)))


def carries_mode(problem: Problem, name: str) -> bool:
    """Whether a variable is affine in the free variables, or is seen to be one-to-one in discrete ones."""
    model = problem.model
    if name in model.free or problem.analysis.describe_quantity(name).is_affine_in_variables.all():
        return True
    is_used = problem.analysis.get_dependence(name).any(axis=1)
    if is_used[: model.continuous_count].any():
        return False
    mode = problem.search.modes[0].point
    neighbours = [mode + step * np.eye(len(mode))[is_used] for step in (-2, -1, 0, 1, 2)]
    states = np.unique(np.where(is_used, np.vstack([problem.starts, *neighbours]), mode), axis=0)
    states = states[model.log_density(states) > -np.inf]
    values = model.evaluate_quantities(states, [name])[name].reshape(len(states), -1)
    return len(np.unique(values, axis=0)) == len(states)


class _Choice(NamedTuple):
    """The maximum of one block against which the claim is measured."""

    optimum: Optimum
    cannot_confirm: Reason | None
    cannot_refute: Reason | None
    has_higher_point: bool


def _choose_optimum(
    problem: Problem,
    part: BlockProblem,
    optima: Sequence[Optimum],
    claimed: Array,
    measure_distance: Callable[[Optimum], float],
    tolerance: float,
) -> _Choice:
    """The highest maximum, or among equal maxima the one nearest to the claim.

    Args:
        claimed: The block's constrained vector, with NaN where nothing is claimed.
        measure_distance: From a maximum to the claim, in sd.
    """
    density, optimizer = part.density, _create_optimizer(problem, part)

    def select_nearest(candidates: Sequence[Optimum]) -> Optimum:
        highest = max(optimum.log_density for optimum in candidates)
        tied = [optimum for optimum in candidates if optimum.log_density >= highest - optimizer.noise]
        return tied[0] if len(tied) == 1 else min(tied, key=measure_distance)

    chosen = select_nearest(optima)
    unaided_log_density, has_higher_point, is_claim_higher = chosen.log_density, False, False
    if measure_distance(chosen) > tolerance:
        constrained = np.where(np.isnan(claimed), chosen.constrained, claimed)
        mode = part.search.find_nearest(chosen.point)
        interior = density.constrain(shift_points(mode.point, INTERIOR_OFFSET * mode.scales))
        log_density, start = approach_point(density, constrained, interior)
        if start is not None and log_density == np.inf:
            from_claim = [Optimum(start, constrained, log_density, np.zeros(density.continuous_count), True)]
        else:
            from_claim = [] if start is None else optimizer.refine_all(start[None])
        chosen = select_nearest([*optima, *from_claim])
        has_higher_point = not np.isnan(claimed).any() and log_density < chosen.log_density - optimizer.noise
        is_claim_higher = log_density > chosen.log_density + _SAME_HEIGHT + optimizer.noise

    cannot_confirm = cannot_refute = None
    if part.coverage is Coverage.INCOMPLETE:
        cannot_confirm = ReasonCode.UNSATURATED_SEARCH()
        # A complete claim that is no local maximum is wrong, whichever maximum is the highest.
        cannot_refute = cannot_confirm if np.isnan(claimed).any() else None
    elif part.partition is None and chosen.log_density > unaided_log_density + _SAME_HEIGHT + optimizer.noise:
        cannot_confirm = ReasonCode.CLAIM_IS_HIGHER()
    if not (has_higher_point or chosen.is_isolated) and measure_distance(chosen) > tolerance:
        cannot_refute = ReasonCode.NOT_CONVERGED()
    if is_claim_higher:
        cannot_confirm = cannot_refute = ReasonCode.NOT_CONVERGED()
    if part.block.has_null_sets:
        cannot_confirm = ReasonCode.NULL_SET()
        cannot_refute = None if has_higher_point else cannot_confirm
    return _Choice(chosen, cannot_confirm, cannot_refute, has_higher_point)


def _describe_coverage(part: BlockProblem) -> Basis:
    coverage = part.coverage
    if coverage.support is Support.PROVED:
        return Basis(Support.PROVED, f": {coverage.description}")
    unit = "starts" if part.partition is None else "points"
    return Basis(max(coverage.support, Support.ESTIMATED), f" from {part.point_count:,} {unit}; {coverage.description}")


@dataclass(frozen=True)
class ModePosterior:
    """Implements `ReferencePosterior` for `JointModeQuery`: each variable's value at the joint mode.

    Attributes:
        get_optima: The known local maxima of a block.
        get_scale: The posterior sd of a variable's elements.
    """

    problem: Problem
    get_optima: Callable[[BlockProblem], Sequence[Optimum]]
    get_scale: Callable[[str], Array]

    def _evaluate(self, points: Array, names: Sequence[str]) -> Array:
        values = self.problem.model.evaluate_quantities(points, names)
        return np.hstack([values[name].reshape(len(points), -1) for name in names])

    def _flatten_free_claims(self, claimed: Mapping[str, Array]) -> Array:
        model = self.problem.model
        return model.flatten({name: claimed.get(name, np.full(v.shape, np.nan)) for name, v in model.free.items()})

    def estimate(self, query: Query) -> Estimate | Unavailable:
        if not isinstance(query, JointModeQuery):
            return NO_METHOD
        problem, names = self.problem, list(query.claimed)
        claimed = np.concatenate([value.ravel() for value in query.claimed.values()])
        scale = np.concatenate([self.get_scale(name) for name in names])
        dependence = np.hstack([problem.analysis.get_dependence(name) for name in names])
        parts = [part for part in problem.parts if dependence[part.block.coordinates].any()] or problem.parts[:1]
        point, free_claims = problem.search.modes[0].point.copy(), self._flatten_free_claims(query.claimed)
        for part in parts:
            if not (optima := self.get_optima(part)):
                return Unavailable(ReasonCode.NO_FINITE_MAXIMUM(), _METHOD)
            point[part.block.coordinates] = max(optima, key=lambda optimum: optimum.log_density).point

        choices, step = [], np.zeros(len(point))
        for part in parts:

            def measure_distance(optimum: Optimum, coordinates: Array = part.block.coordinates) -> float:
                moved = point.copy()
                moved[coordinates] = optimum.point
                gaps = np.abs(self._evaluate(moved[None], names)[0] - claimed) - 4 * EPS * np.abs(claimed)
                return float(
                    np.max(np.where(gaps > 0, gaps / scale, 0), where=dependence[coordinates].any(axis=0), initial=0)
                )

            block_claims = free_claims[part.block.constrained_indices]
            choices.append(
                _choose_optimum(problem, part, self.get_optima(part), block_claims, measure_distance, query.tolerance)
            )
            optimum = choices[-1].optimum
            if optimum.log_density == np.inf and part.density.continuous_count > 1:
                return Unavailable(ReasonCode.UNBOUNDED_DENSITY(), _METHOD)
            point[part.block.coordinates] = optimum.point
            step[part.block.coordinates[: len(optimum.step)]] = optimum.step

        value, *beside = self._evaluate(np.stack([point, point + step, point - step]), names)
        floor = POSITION_ERROR_PER_NOISE * MapOptimizer(problem.model, problem.search).noise * scale
        has_higher_point = any(choice.has_higher_point for choice in choices)
        return Estimate(
            value,
            np.abs(beside - value).max(axis=0) + floor,
            _ROUNDING_PER_UNCERTAINTY * floor,
            scale,
            _METHOD,
            min(map(_describe_coverage, parts), key=lambda basis: basis.support),
            cannot_confirm=next(filter(None, (choice.cannot_confirm for choice in choices)), None),
            cannot_refute=None if has_higher_point else next(filter(None, (c.cannot_refute for c in choices)), None),
            refutation_basis=_HIGHER_POINT if has_higher_point else None,
        )


def has_missed_maximum(part: BlockProblem, from_draws: Sequence[Optimum], known: Sequence[Optimum]) -> bool:
    """Whether a known maximum is higher than all to which the draws led."""
    highest = max((optimum.log_density for optimum in from_draws), default=-np.inf)
    return any(optimum.log_density > highest + _MISSED_HEIGHT + 4 * part.search.noise for optimum in known)
