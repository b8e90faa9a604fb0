"""The reference computations of a study on one data set. They may run in a worker process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...closed_form.records import Estimates
from ...closed_form.validation import Array, InputError
from ..claims.specification import ClaimSpecification
from ..core.check import Check, compute_verdict, list_decisive_checks
from ..core.estimate import Estimate, MarginalQuery, Statistic, Unavailable
from ..core.model import Model
from ..core.settings import Settings
from ..core.verdict import Cause, Verdict
from ..modes.problem import create_problem
from ..reference.mcmc.sampler import SamplerPlan, draw_chains, plan_first_round
from ..reference.posterior import Reference
from ..verification.verify import verify_claims
from .model_factory import Data, ModelFactory

_RISK_CHAIN_COUNT, _RISK_CHAIN_LENGTH = 4, 500  # an optimum from these draws has 0.1% more risk than the true one


class Trial(NamedTuple):
    """One data set, and what the user's estimators returned for it.

    Attributes:
        dataset_index: Selects the random stream.
        estimates: By estimator, then by variable. A claimed estimator has the name "mmse", "mmae", "map" or "mmue".
        machine_epsilons: Of the type in which each estimate was returned, with the keys of `estimates`.
        errors: By estimator, why it gave no complete estimate.
        for_risk: Whether the optimal estimates are needed for the Bayes risk.
    """

    dataset_index: int
    data: Data
    estimates: Mapping[str, Estimates]
    machine_epsilons: Mapping[str, Mapping[str, float]]
    errors: Mapping[str, str]
    for_risk: bool


@dataclass(frozen=True)
class TrialResult:
    verdict: Verdict
    resolution: float = 0.0
    checks: list[Check] = field(default_factory=list)  # only where the verdict is not "agree"
    reason: str = ""
    optimal: dict[str, Estimates] = field(default_factory=dict)  # by loss


def _fit_reference(factory: ModelFactory, data: Data, names: Sequence[str], seed: Sequence[int]) -> Reference:
    return Reference(create_problem(factory.get_model(data), seed, factory.prior_points), names)


def compute_posterior_sd(factory: ModelFactory, data: Data, names: Sequence[str], seed: Sequence[int]) -> Array:
    """The posterior sd of all elements of the variables `names`, as one flat array."""
    reference = _fit_reference(factory, data, names, seed)
    return np.concatenate([reference.get_scale(name) for name in names])


def sample_reference_posterior(
    model: Model, prior_points: Array | None, seed: Sequence[int], *, chains: int, draws: int, tune: int, attempt: int
) -> Array:
    """Constrained vectors of shape (chain, draw, element). An `attempt` above 0 tunes longer and takes smaller steps.

    Raises:
        SamplerError: If the sampler cannot run.
    """
    problem = create_problem(model, seed, prior_points)
    plan = SamplerPlan(plan_first_round(problem).use_metropolis, 2 * attempt, attempt)
    return model.constrain(draw_chains(problem, plan, chains, draws, round_index=attempt, tune=tune).points)


def _find_mode(reference: Reference, name: str) -> Array | None:
    problem = reference.problem
    optima = [
        max(reference.get_optima(part), key=lambda each: each.log_density, default=None) for part in problem.parts
    ]
    points = [optimum.point for optimum in optima if optimum is not None]
    if len(points) < len(optima):
        return None
    return problem.model.evaluate_quantities(problem.combine_points(points), [name])[name].ravel()


@dataclass(frozen=True)
class TrialVerifier:
    """Verifies the `claimed` estimators of the variables `names`. `epsilon` is the radius of the uniform loss."""

    factory: ModelFactory
    settings: Settings
    claimed: tuple[str, ...]
    names: tuple[str, ...]
    epsilon: float

    def _create_specification(self, trial: Trial) -> ClaimSpecification:
        specification = ClaimSpecification()
        for estimator in (name for name in self.claimed if name in trial.estimates):
            specification.estimates[estimator] = trial.estimates[estimator]
            for variable, machine_epsilon in trial.machine_epsilons[estimator].items():
                specification.set_machine_epsilon((estimator, variable), machine_epsilon)
        specification.epsilon = self.epsilon if specification.estimates["mmue"] else None
        return specification

    def __call__(self, trial: Trial, *, explain: bool = False) -> TrialResult:
        try:
            reference = _fit_reference(self.factory, trial.data, self.names, [self.settings.seed, trial.dataset_index])
        except InputError as error:
            return TrialResult(Verdict.INCONCLUSIVE, reason=str(error))
        if reference.obstacle:
            return TrialResult(Verdict.INCONCLUSIVE, reason=reference.obstacle.text)
        verification = verify_claims(reference, self._create_specification(trial), self.settings)
        checks, draws = verification.create_checks(with_hints=explain), verification.sampling.draws
        optimal = self._compute_optimal_estimates(reference, draws.values if draws else {}) if trial.for_risk else {}

        if errors := {name: error for name, error in trial.errors.items() if name in self.claimed}:
            # An estimator may return NaN for a mean that does not exist.
            means = (reference.estimate(MarginalQuery(Statistic.MEAN, name)) for name in self.names)
            reasons = (mean.reason for mean in means if isinstance(mean, Unavailable))
            absence = next((reason for reason in reasons if reason.cause is Cause.UNDEFINED), None)
            if absence is None or set(errors) != {"mmse"}:
                return TrialResult(Verdict.DISAGREE, reason="; ".join(errors.values()), optimal=optimal)
            if compute_verdict(checks) is not Verdict.DISAGREE:
                return TrialResult(Verdict.INCONCLUSIVE, reason=absence.text, optimal=optimal)
        verdict = compute_verdict(checks) if checks else Verdict.AGREE
        resolution = max((float(np.max(row.resolution)) for row in list_decisive_checks(checks)), default=0.0)
        return TrialResult(verdict, resolution, [] if verdict else checks, optimal=optimal)

    def _compute_optimal_estimates(self, reference: Reference, draws: Mapping[str, Array]) -> dict[str, Estimates]:
        """From the model alone. For the uniform loss on several non-Gaussian elements, the mode stands in."""
        problem = reference.problem
        optimal: dict[str, Estimates] = {"squared": {}, "absolute": {}, "uniform": {}}
        for name in self.names:
            mean_answer = reference.estimate(MarginalQuery(Statistic.MEAN, name))
            mean = mean_answer.value if isinstance(mean_answer, Estimate) else np.full(1, np.nan)
            median_answer = reference.estimate(MarginalQuery(Statistic.MEDIAN, name, np.nan_to_num(mean)))
            if isinstance(median_answer, Estimate):
                median = median_answer.value
                mean = np.broadcast_to(mean, median.shape)
            else:
                if name not in draws:
                    chains = draw_chains(problem, plan_first_round(problem), _RISK_CHAIN_COUNT, _RISK_CHAIN_LENGTH)
                    draws = problem.model.evaluate_quantities(chains.points, self.names)
                mean, median = (np.ravel(summarize(draws[name], axis=(0, 1))) for summarize in (np.mean, np.median))

            window = None
            if reference.is_gaussian(name) or len(self.names) == median.size == 1:
                answer = reference.estimate(MarginalQuery(Statistic.ROUGH_WINDOW_CENTRE, name, median, self.epsilon))
                window = answer.value if isinstance(answer, Estimate) else None
            if window is None:
                window = _find_mode(reference, name)
            for loss, value in zip(optimal, (mean, median, median if window is None else window), strict=True):
                optimal[loss][name] = value
        return optimal
