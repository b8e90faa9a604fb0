"""Chooses a sampler and its start points from the model alone, and checks that its chains visited every mode."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ....closed_form.validation import Array
from ...core.reasons import ReasonCode
from ...core.sampler import Chains, SamplerError
from ...modes.block_search import BlockProblem, Coverage
from ...modes.mode import Mode
from ...modes.problem import Problem, Stream
from ...modes.search import create_prior_guide
from . import metropolis
from .metropolis import ModeMixture, estimate_sweep_cost, sample_metropolis
from .nuts import is_near_gaussian, needs_dense_basis, sample_nuts
from .unvisited import MIN_RELEVANT_SHIFT, MIN_VISIT_RATIO

DEFAULT_TUNE = 200  # whitened coordinates leave little to adapt
MIN_TUNE = 10  # nutpie adapts its step size on no fewer
_RETRY_TUNE_FACTOR = 4
# Work is counted in nanoseconds on a typical core, from counts alone, so that a limit never depends on the host.
_NUTS_STEP_OVERHEAD = 5_000
_COMPILED_OPERATION_COST = 0.5

_START_LOG_MASS = -10.0  # relative to the heaviest mode; lighter modes get no chain
_START_SPREADS = np.array([2, 2, 1, 1, 0.5, 0.1, 0.01, 0])[:, None]  # tried in turn, in widths of the mode
_MAX_START_DROP, _MAX_START_DROP_PER_DIMENSION = 50, 4  # in nats; twice the width costs 2 per dimension
_PROPOSAL_LOG_MASS = -25.0
_MAX_PROPOSAL_MODES = 48
_SUPPORT_POINT_COUNT = 64  # draws from the Gaussian approximation that look for a boundary of the support
_MAX_CONNECTED_DISTANCE = 6.0  # in widths; NUTS crosses between equal Gaussians that are closer
_MAX_CONNECTED_WIDTH_RATIO = 8.0

_DISCRETE_MISMATCH = 1e6  # nats for each discrete value that differs, so that the nearest state decides first
_MAX_VISIT_DRAWS = 4000


@dataclass(frozen=True)
class SamplerPlan:
    """How to run one round.

    Attributes:
        retry_count: The number of invalid rounds before this one. A retry tunes for longer.
        target_accept_index: NUTS takes smaller steps as this grows.
    """

    use_metropolis: bool
    retry_count: int = 0
    target_accept_index: int = 0


def _select_modes(part: BlockProblem, min_log_mass: float) -> list[Mode]:
    modes = part.search.modes
    return [mode for mode in modes if mode is modes[0] or mode.log_mass > modes[0].log_mass + min_log_mass]


def _has_separated_modes(part: BlockProblem) -> bool:
    best, *others = _select_modes(part, _START_LOG_MASS)
    return any(
        best.distance(mode.point) > _MAX_CONNECTED_DISTANCE
        or np.abs(np.log(np.linalg.svdvals(best.whiten(best.point + mode.basis.T)))).max()
        > np.log(_MAX_CONNECTED_WIDTH_RATIO)
        for mode in others
    )


def plan_first_round(problem: Problem) -> SamplerPlan:
    """NUTS, unless the model has discrete variables, no gradient, a boundary within its bulk, or separated modes."""
    model = problem.model
    if any(part.block.has_jumps for part in problem.parts):
        points = problem.search.modes[0].draw_points(problem.create_generator(Stream.SAMPLER), _SUPPORT_POINT_COUNT)
        if np.any(model.log_density(points) == -np.inf):
            return SamplerPlan(use_metropolis=True)
    if model.coordinate_count > model.continuous_count:
        return SamplerPlan(use_metropolis=True)
    if any(part.coverage is not Coverage.INCOMPLETE and _has_separated_modes(part) for part in problem.parts):
        return SamplerPlan(use_metropolis=True)
    return SamplerPlan(use_metropolis=not model.can_run_nuts(is_dense=needs_dense_basis(problem.search.modes[0])))


def plan_retry(problem: Problem, plan: SamplerPlan) -> SamplerPlan:
    """After an invalid round. Smaller steps do not help NUTS across a jump or between modes."""
    needs_metropolis = any(
        part.block.has_jumps or len(_select_modes(part, _START_LOG_MASS)) > 1 for part in problem.parts
    )
    return SamplerPlan(plan.use_metropolis or needs_metropolis, plan.retry_count + 1, plan.target_accept_index + 1)


def _draw_starts(part: BlockProblem, count: int, rng: np.random.Generator) -> Array:
    """Overdispersed around each mode in turn. If modes may be missing, prior draws, so that R-hat can show it."""
    if part.coverage is Coverage.INCOMPLETE:
        return rng.choice(part.search.starts, count, replace=count > len(part.search.starts))
    modes, starts = _select_modes(part, _START_LOG_MASS), []
    max_drop = _MAX_START_DROP + _MAX_START_DROP_PER_DIMENSION * part.density.continuous_count
    for chain in range(count):
        mode = modes[chain % len(modes)]
        candidates = mode.draw_points(rng, len(_START_SPREADS), _START_SPREADS)
        starts.append(candidates[np.argmax(part.density.log_density(candidates) > mode.log_density - max_drop)])
    return np.array(starts)


def _create_mixtures(problem: Problem) -> list[ModeMixture]:
    """Jumps between known modes would hide missing ones from R-hat, so an incomplete part has none."""
    parts = [part for part in problem.parts if part.coverage is not Coverage.INCOMPLETE]
    return [
        ModeMixture(modes, part.block.coordinates)
        for part in parts
        if (
            modes := [mode for mode in _select_modes(part, _PROPOSAL_LOG_MASS) if not mode.is_degenerate][
                :_MAX_PROPOSAL_MODES
            ]
        )
        and (part.density.continuous_count or len(modes) > 1)
    ]


def estimate_evaluation_cost(problem: Problem, plan: SamplerPlan, chain_count: int) -> float:
    """The work of one evaluation of the density in one chain."""
    if plan.use_metropolis:
        return metropolis.estimate_evaluation_cost(problem.model, chain_count)
    return _COMPILED_OPERATION_COST * problem.model.operation_count + _NUTS_STEP_OVERHEAD


def draw_chains(
    problem: Problem,
    plan: SamplerPlan,
    chain_count: int,
    draws: int,
    *,
    round_index: int = 0,
    tune: int = DEFAULT_TUNE,
    max_work: float = np.inf,
) -> Chains:
    """Fresh chains of `draws` each. Metropolis makes them shorter, if that keeps them within `max_work`.

    Raises:
        SamplerError: If the sampler fails or exceeds `max_work`.
    """
    model, rng = problem.model, problem.create_generator(Stream.SAMPLER, 1 + round_index)
    evaluation_cost = estimate_evaluation_cost(problem, plan, chain_count)
    max_evaluations = max_work / evaluation_cost
    starts = problem.combine_points([_draw_starts(part, chain_count, rng) for part in problem.parts])
    mode = problem.search.modes[0]
    if plan.use_metropolis:
        mixtures = _create_mixtures(problem)
        sweep_cost = estimate_sweep_cost(model, mixtures, chain_count)
        max_sweeps = max_work / (chain_count * sweep_cost)
        if max_sweeps < tune + min(draws, tune):
            raise SamplerError(ReasonCode.WORK_LIMIT(sampler="Metropolis", limit=max_evaluations))
        tune = int(max(tune, min(tune * _RETRY_TUNE_FACTOR, max_sweeps / 4))) if plan.retry_count else tune
        chains = sample_metropolis(
            model, mode.basis, mixtures, starts, rng, draws=int(min(draws, max_sweeps - tune)), tune=tune
        )
        return replace(chains, work=chains.evaluation_count * sweep_cost)

    if plan.retry_count == 1 and len(problem.search.modes) == 1 and not is_near_gaussian(model, mode, rng):
        # The mode may be far from the mass, as in a funnel, so start from the prior instead.
        mode = create_prior_guide(model, problem.search).modes[0]
        starts = problem.starts[rng.integers(max(len(problem.starts) // 2, 1), size=chain_count)]
    tune *= _RETRY_TUNE_FACTOR if plan.retry_count else 1
    chains = sample_nuts(
        model,
        mode,
        starts,
        rng,
        draws=draws,
        tune=tune,
        target_accept_index=plan.target_accept_index,
        max_evaluations=max_evaluations,
    )
    return replace(chains, work=chains.evaluation_count * evaluation_cost)


def has_missed_mode(part: BlockProblem, chains: Chains) -> bool:
    """Whether a mode that matters has far fewer draws than its Laplace mass predicts.

    A draw belongs to the mode whose Gaussian approximation is highest there.
    """
    modes = [mode for mode in part.search.modes if not mode.is_degenerate]
    if len(modes) < 2:
        return False
    points = chains.points.reshape(-1, chains.points.shape[-1])
    points, dimension = (
        points[:: -(-len(points) // _MAX_VISIT_DRAWS), part.block.coordinates],
        part.density.continuous_count,
    )
    log_heights = [
        mode.log_density
        - np.sum(mode.whiten(points) ** 2, axis=1) / 2
        - _DISCRETE_MISMATCH * np.sum(points[:, dimension:] != mode.point[dimension:], axis=1)
        for mode in modes
    ]
    shares = np.bincount(np.argmax(log_heights, axis=0), minlength=len(modes)) / len(points)
    weights = special.softmax([mode.log_mass for mode in modes])
    offsets = np.abs([mode.point for mode in modes] - points.mean(axis=0))[:, :dimension]
    distances = np.max(offsets / points[:, :dimension].std(axis=0), axis=1, initial=1)
    is_relevant = weights * distances > MIN_RELEVANT_SHIFT
    return bool(np.any(is_relevant & (shares < MIN_VISIT_RATIO * weights)))
