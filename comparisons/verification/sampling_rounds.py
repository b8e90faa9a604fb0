"""Samples with fresh chains, round after round, until every sampled row is decided or a limit is reached.

A claim is refuted only when two valid rounds in a row flag it with the same sign.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np
from scipy import special

from ...closed_form.validation import Array, InputError
from ..claims.claim import Claim
from ..claims.sample_tests import CONFIDENCE, BonferroniTest, DrawSet, SampleTestResult
from ..core.check import ClaimKey
from ..core.estimate import Basis, Support, Unavailable
from ..core.model import Model
from ..core.reasons import Reason
from ..core.sampler import Chains, SamplerError
from ..core.settings import MAX_DRAWS, Settings
from ..core.verdict import Cause, Verdict
from ..modes.problem import Problem
from ..reference.mcmc import sampler
from ..reference.mcmc.memory import describe_memory_shortfall
from ..reference.mcmc.sampler import SamplerPlan
from ..reference.mcmc.unvisited import estimate_unseen_moments
from ..reference.posterior import Reference
from .decision import Measurement, measure_nothing, measure_sample_test
from .diagnostics import diagnose_round

_MAX_ROUNDS = 6
_MAX_RETRIES = 2  # after invalid rounds
_METROPOLIS_CHAIN_FACTORS = (4, 32)  # times `chains`, at least and at most
_MIN_CHAIN_LENGTH = 50
_MIN_INITIAL_CHAIN_LENGTH = 500
_INITIAL_FAILURE_RATE = 0.05  # of right claims that the first round leaves undecided
_MEDIAN_ERROR_PER_MEAN_ERROR = np.sqrt(np.pi / 2)  # for a normal distribution
# Effective draws per draw, as measured on the built-in models: NUTS gains with the dimension.
_METROPOLIS_EFFICIENCY = 0.4
_NUTS_EFFICIENCY, _NUTS_EFFICIENCY_PER_DIMENSION, _MAX_NUTS_EFFICIENCY = 0.3, 0.15, 0.9
_REPLICATION_GROWTH = 1.5  # a round that only has to replicate a flag needs few more draws
_SUSPECT_LARGE_ENERGY_ERROR_RATE = (
    5e-4  # from here a flag is replicated with smaller steps, which move a sampler's bias
)
_MAX_RETRYABLE_DIVERGENCE_RATE = 0.25  # no step size helps

# The work of all rounds together, in the units of `sampler.estimate_evaluation_cost`.
_MIN_WORK_LIMIT = 1.2e10  # about 12 s, which bounds a call on a small model
_EVALUATIONS_PER_INITIAL_DRAW = 64  # a larger model may spend this much, which allows healthy rounds of several sizes
_MAX_WORK_LIMIT = 3e11  # a few minutes
_WORK_SAFETY = 0.8  # of the remaining work that a round is planned to use
# Shares of the limit when every claim is decided and the draws are only shown: for the first round, and for all.
_ILLUSTRATION_WORK_SHARES = (0.5, 0.2)


@dataclass(frozen=True)
class SamplingResult:
    """The sampled measurements, and the last round's draws, if there are any."""

    measurements: list[Measurement] = field(default_factory=list)
    chains: Chains | None = None
    draws: DrawSet | None = None


def compute_initial_draw_count(model: Model, quantity_count: int, settings: Settings, factor: float = 1.0) -> int:
    """Draws that usually decide at once, since one round costs less than two. The median needs the most."""
    error_z = -special.ndtri(_INITIAL_FAILURE_RATE / max(quantity_count, 2))
    ess = factor * ((CONFIDENCE + error_z) * _MEDIAN_ERROR_PER_MEAN_ERROR / settings.margin) ** 2
    efficiency = min(_NUTS_EFFICIENCY + _NUTS_EFFICIENCY_PER_DIMENSION * model.coordinate_count, _MAX_NUTS_EFFICIENCY)
    if model.coordinate_count > model.continuous_count:
        efficiency = _METROPOLIS_EFFICIENCY
    return int(min(max(ess / efficiency, _MIN_INITIAL_CHAIN_LENGTH * settings.chains), settings.max_draws / 2))


def estimate_draws_needed(results: Sequence[SampleTestResult], draw_count: int, test: BonferroniTest) -> float:
    """Enough that the unluckiest of all right quantities, at the expected maximum of |z|, would be confirmed."""
    error_z = np.sqrt(2 * np.log(2 * test.quantity_count + 2))
    return draw_count * max(result.compute_growth(test.settings.margin, error_z) for result in results)


def _count_values_per_draw(model: Model, names: Collection[str]) -> int:
    return max(model.coordinate_count, sum(prod(model.get_shape(name)) for name in {*model.free, *names}))


def require_memory(model: Model, names: Collection[str], settings: Settings) -> None:
    """Refuse before any work if the first round's draws would not fit."""
    value_count = _count_values_per_draw(model, names)
    if shortfall := describe_memory_shortfall(
        compute_initial_draw_count(model, 2 * value_count, settings), value_count
    ):
        raise InputError(f"sampling would not fit in memory: {shortfall}. Pass sample=False or a wider margin")


def _compute_work_limit(problem: Problem, draw_count: int, settings: Settings) -> float:
    cost = sampler.estimate_evaluation_cost(problem, SamplerPlan(use_metropolis=False), settings.chains)
    limit = np.clip(_EVALUATIONS_PER_INITIAL_DRAW * draw_count * cost, _MIN_WORK_LIMIT, _MAX_WORK_LIMIT)
    return float(limit * max(1, settings.max_draws / MAX_DRAWS))


def _choose_next_draw_count(
    undecided: Sequence[SampleTestResult], draw_count: int, plan: SamplerPlan, test: BonferroniTest
) -> int | None:
    """None where more draws would not help."""
    settings = test.settings
    retryable = [result for result in undecided if not (result.obstacle and result.obstacle.cause is Cause.UNDEFINED)]
    if any(result.obstacle for result in retryable):
        return min(2 * draw_count, settings.max_draws) if plan.retry_count < _MAX_RETRIES else None
    reachable = [
        result
        for result in retryable
        if not (result.flags.any() or result.cannot_confirm)
        and draw_count * result.compute_growth(settings.margin, 0) < settings.max_draws
    ]
    if reachable and draw_count < settings.max_draws:
        return int(min(max(estimate_draws_needed(reachable, draw_count, test), 2 * draw_count), settings.max_draws))
    is_flagged = any(result.flags.any() for result in retryable)
    return min(int(_REPLICATION_GROWTH * draw_count), settings.max_draws) if is_flagged else None


def _summarize(reference: Reference, chains: Chains) -> DrawSet:
    model, analysis = reference.problem.model, reference.problem.analysis
    names = list(dict.fromkeys([*model.free, *reference.names]))
    scales = {name: scale for name in reference.names if (scale := reference.get_computed_scale(name)) is not None}
    values = model.evaluate_quantities(chains.points, names)
    properties = {name: analysis.describe_quantity(name) for name in names}
    unseen_moments = {
        name: estimate_unseen_moments(reference.problem, name, values[name], chains)
        for name in names
        if name not in model.free and not properties[name].is_affine.all()
    }
    return DrawSet(values, scales, properties, unseen_moments)


def _report_failure(claims: Sequence[Claim], reason: Reason) -> list[Measurement]:
    answer, basis = Unavailable(reason, "sampled"), Basis(Support.SAMPLED, ": no draws")
    return [measure_nothing(key, value, answer, basis) for claim in claims for key, value in claim.values.items()]


def sample_until_decided(
    reference: Reference,
    sampled_problem: Problem,
    claims: Sequence[Claim],
    pending: Collection[ClaimKey],
    settings: Settings,
    *,
    extend_problem: Callable[[], Problem],
    report_status: Callable[[str], None],
) -> SamplingResult:
    """Test `claims` on our own sampler's draws.

    Args:
        sampled_problem: The modes that were found without the claim. They are all that the sampler uses.
        pending: The keys that no deterministic method has decided.
        extend_problem: Gives the modes that a search from the claimed values finds too. It is called once a claim is
            flagged, and the chains must have visited those modes as well.
    """
    model, tested = sampled_problem.model, [claim for claim in claims if claim.count_draw_tests()]
    test = BonferroniTest(settings, max(sum(claim.count_draw_tests() for claim in tested), 1))
    factor = max((claim.draw_count_factor for claim in tested), default=1)
    draw_count = compute_initial_draw_count(model, test.quantity_count, settings, factor)
    work_limit, spent_work = _compute_work_limit(sampled_problem, draw_count, settings), 0.0
    first_share, total_share = (1, 1) if pending else _ILLUSTRATION_WORK_SHARES
    remaining_work = first_share * work_limit
    plan, problem = sampler.plan_first_round(sampled_problem), reference.problem
    previous_flags: Mapping[ClaimKey, Array] = {}
    last, mixing_length = SamplingResult(), np.inf  # a chain length at which a round was valid
    for round_index in range(_MAX_ROUNDS):
        report_status(f"sampling round {round_index + 1}: {draw_count:,} draws")
        chain_count = settings.chains
        if plan.use_metropolis:  # more draws come from more chains, since a sweep costs about the same for any number
            chain_count *= int(np.clip(draw_count // (mixing_length * chain_count), *_METROPOLIS_CHAIN_FACTORS))
        length = max(draw_count // chain_count, _MIN_CHAIN_LENGTH)
        try:
            chains = sampler.draw_chains(
                sampled_problem, plan, chain_count, length, round_index=round_index, max_work=remaining_work
            )
        except SamplerError as error:
            return last if last.chains else SamplingResult(_report_failure(claims, error.reason))
        spent_work, was_nuts = spent_work + chains.work, not plan.use_metropolis
        remaining_work = total_share * work_limit - spent_work
        draw_count, draws = chains.diverging.size, _summarize(reference, chains)
        results = [result for claim in tested for result in claim.test_draws(draws, test)]
        if any(result.flags.any() and result.key in pending for result in results):
            problem = extend_problem()
        if invalidity := diagnose_round(problem, plan, chains, draws):
            results = [replace(result, obstacle=invalidity) for result in results]

        def measure_all(
            advice: str,
            results: list[SampleTestResult] = results,
            flags: Mapping[ClaimKey, Array] = previous_flags,
            count: int = draw_count,
        ) -> list[Measurement]:
            return [
                measure_sample_test(each, each.flags == flags.get(each.key, 0), settings, count, advice)
                for each in results
            ]

        last = SamplingResult(measure_all("raise max_draws or margin"), chains, draws)
        undecided = [
            each for each, row in zip(results, last.measurements, strict=True) if row.verdict is Verdict.INCONCLUSIVE
        ]
        next_count = _choose_next_draw_count(undecided, draw_count, plan, test) if undecided else None
        if next_count is None:
            break
        mixing_length = np.inf if invalidity else chains.diverging.shape[1]
        if invalidity:
            plan = sampler.plan_retry(sampled_problem, plan)
            if not plan.use_metropolis and chains.diverging.mean() > _MAX_RETRYABLE_DIVERGENCE_RATE:
                break
        elif chains.large_energy_error_rate > _SUSPECT_LARGE_ENERGY_ERROR_RATE and any(
            each.flags.any() for each in undecided
        ):
            plan = replace(plan, target_accept_index=plan.target_accept_index + 1)
        if was_nuts and not plan.use_metropolis:  # a round that exceeds the limit would be lost
            next_count = min(next_count, int(_WORK_SAFETY * draw_count * remaining_work / chains.work))
        if next_count < draw_count or (remaining_work < chains.work and not was_nuts):
            return replace(last, measurements=measure_all("the work limit was reached; raise max_draws or margin"))
        if shortfall := describe_memory_shortfall(next_count, _count_values_per_draw(model, reference.names)):
            return replace(last, measurements=measure_all(shortfall))
        previous_flags = {result.key: result.flags for result in results if not result.obstacle}
        draw_count = next_count
    return last
