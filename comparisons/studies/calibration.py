"""`calibrate`: simulation-based calibration, with a verdict."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...closed_form import validation as valid
from ...closed_form.validation import InputError
from ..core import session
from ..core.sampler import SamplerError
from ..core.settings import FALSE_ALARM_RATE, read_seed
from ..core.space import list_element_names
from ..core.verdict import Verdict
from ..execution.scheduling import Scheduler, create_scheduler
from ..numerics.threads import limit_blas_threads
from ..reference.mcmc.sampler import MIN_TUNE
from ..report.calibration_result import Calibration
from .data_statistics import PASS_A_BUILDER
from .fit import DrawSource, FitFailure, RankTask, ReferenceSampler, UserPosterior, UserSampler, thin_chains
from .model_factory import Data
from .ranks import check_uniformity, compute_resolution, compute_simulation_count
from .simulation import Simulation, Simulator, create_joint_sampler
from .stale_constants import is_round_literal, may_hold_stale_constants, rescale_data
from .trial import sample_reference_posterior
from .user_functions import DataFunction

_MIN_DRAWS = 20  # per chain; fewer cannot reach the effective sample size that a fit needs

# The reference run for one fixed data set: 16 draws for each truth allow an efficiency of 1/8 before thinning.
_REFERENCE_CHAINS, _REFERENCE_DRAWS_PER_TRUTH, _REFERENCE_TUNE = 4, 4, 200
# Most wrong samplers are rejected on one data set by this many fits, which saves the full number.
_PILOT_FIT_COUNT = 100
_STALE_CONSTANT_NOTE = (
    "The ranks are not uniform, but were not refuted on the model's own data. A constant of the model may have been "
    f"computed from those data, and would then be stale. {PASS_A_BUILDER}."
)


@dataclass(frozen=True)
class _CalibrationStudy:
    task: RankTask
    scheduler: Scheduler
    bound: float

    @cached_property
    def quantity_names(self) -> list[str]:
        """The log likelihood detects a sampler that ignores the data (Modrák et al. 2025, Bayesian Analysis)."""
        free = self.task.factory.base.free
        elements = [element for name, variable in free.items() for element in list_element_names(name, variable.shape)]
        return [*elements, "log likelihood"]

    @property
    def needed_count(self) -> int:
        return compute_simulation_count(len(self.quantity_names), self.bound, FALSE_ALARM_RATE)

    def run(self, simulations: Sequence[Simulation], description: str) -> Calibration:
        run = self.scheduler.map(self.task, lambda index: (index, simulations[index]), len(simulations), description)
        fits, names = list(run.by_index.values()), self.quantity_names
        rows = [fit for fit in fits if not isinstance(fit, FitFailure)]
        ranks = dict(zip(names, np.transpose(rows), strict=True)) if rows else {}
        return Calibration(
            checks=[
                check_uniformity(name, values, len(fits), len(names), self.bound, FALSE_ALARM_RATE)
                for name, values in ranks.items()
            ],
            ranks=ranks,
            failed=dict(Counter(fit.reason for fit in fits if isinstance(fit, FitFailure)).most_common()),
            simulations=len(fits),
            planned=len(simulations),
            needed=self.needed_count,
            resolution=compute_resolution(len(fits), len(names), FALSE_ALARM_RATE),
            bound=self.bound,
            seed=self.task.seed,
            stopped=run.stop_reason,
        )

    def _run_on_dataset(self, data: Data, count: int, description: str) -> Calibration | None:
        """Calibrate on fixed data, with truths from the reference sampler. None if that fails."""
        factory = self.task.factory
        try:
            model = factory.get_model(data)
            chains = sample_reference_posterior(
                model,
                factory.prior_points,
                [self.task.seed],
                chains=_REFERENCE_CHAINS,
                draws=_REFERENCE_DRAWS_PER_TRUTH * max(count, _PILOT_FIT_COUNT),
                tune=_REFERENCE_TUNE,
                attempt=0,
            )
        except SamplerError, InputError:
            return None
        if (truths := thin_chains(chains, count)) is None:
            return None
        simulations = [Simulation(model.unflatten(truth), data) for truth in truths]
        pilot = self.run(simulations[:_PILOT_FIT_COUNT], description)
        if pilot.verdict is Verdict.DISAGREE or pilot.stopped or len(simulations) <= _PILOT_FIT_COUNT:
            return pilot
        return self.run(simulations, description)

    def suspects_stale_constant(self, count: int) -> bool:
        """Whether a refutation may be due to a constant that was computed from the model's own data.

        It is not if the draws are also wrong on those data. Nor is it if they are right on rescaled copies, for
        which such a constant would differ. Each test has up to `count` fits, for the power of the calibration.
        """
        factory = self.task.factory
        if isinstance(self.task.source, ReferenceSampler) or not may_hold_stale_constants(factory):
            return False
        result = self._run_on_dataset(factory.example, count, "fits of the model's own data")
        if result is not None and (result.stopped or result.verdict is Verdict.DISAGREE):
            return result.verdict is not Verdict.DISAGREE
        are_round = all(map(is_round_literal, factory.base.parameters))
        controls = rescale_data(factory.example, None if are_round else np.random.default_rng(self.task.seed))
        for data in controls:
            result = self._run_on_dataset(data, count, "fits of rescaled data")
            if result is None or result.verdict is Verdict.DISAGREE or result.failed or result.stopped:
                return True
        return not controls


def _withdraw_refutation(result: Calibration) -> Calibration:
    checks = [
        check._replace(verdict=Verdict.INCONCLUSIVE) if check.verdict is Verdict.DISAGREE else check
        for check in result.checks
    ]
    return replace(result, checks=checks, notes=[_STALE_CONSTANT_NOTE])


def calibrate(
    model: Any,
    *,
    sampler: Callable[..., Any] | None = None,
    posterior: Callable[..., Any] | None = None,
    simulations: int | None = None,
    bound: float = 0.1,
    data: Any = None,
    simulator: Simulator | None = None,
    chains: int = 2,
    draws: int = 250,
    tune: int = 200,
    seed: int | None = None,
    executor: Any = None,
    jobs: int | None = None,
    progress: bool = True,
) -> Calibration:
    """Simulate truths and data from the model, fit each, and test that the truths' ranks are uniform.

    Args:
        model: A PyMC model; or, where it depends on the data, a function of the observed variables.
        sampler: A function of the observed variables, and of `rng` if it has that parameter, that returns
            draws of every free variable. By default, NUTS with `chains`, `draws` and `tune`.
        posterior: Instead, a function of the observed variables that returns a claim as `compare` takes it.
        simulations: By default, as many as it takes to decide: about 1,100 for the default bound.
        bound: The largest gap between a rank ECDF and the diagonal that "agree" may leave.
        data, simulator, executor, jobs: As in `check_estimator`.
    """
    if sampler is not None and posterior is not None:
        raise InputError("pass sampler or posterior, not both")
    seed, bound = read_seed(seed), valid.positive_scalar("bound", bound)
    if bound >= 0.5:
        raise InputError(f"bound must be below 0.5, since it is a gap in probability, not {bound:g}")
    chains, draws, tune = (
        valid.integer("chains", chains, 1),
        valid.integer("draws", draws, _MIN_DRAWS),
        valid.integer("tune", tune, MIN_TUNE),
    )
    scheduler = create_scheduler(executor, jobs, progress, [model, sampler, posterior])
    joint = create_joint_sampler(model, data, simulator, "pass simulator=")
    factory = joint.factory
    source: DrawSource
    if sampler is not None:
        source = UserSampler(DataFunction("sampler", sampler, factory.example, accepts_generator=True))
    elif posterior is not None:
        source = UserPosterior(DataFunction("posterior", posterior, factory.example, accepts_generator=True))
    else:
        source = ReferenceSampler(factory, chains, draws, tune)
    study = _CalibrationStudy(RankTask(factory, source, seed), scheduler, bound)
    count = study.needed_count if simulations is None else valid.integer("simulations", simulations, 1)
    with limit_blas_threads():
        simulated = joint.simulate(np.random.default_rng(seed), count, factory.base.free)
        if mismatch := joint.find_mismatch(simulated):
            raise InputError(f"model cannot be simulated: {mismatch}; {joint.remedy}")
        result = study.run(simulated, "simulations")
        if result.verdict is Verdict.DISAGREE and study.suspects_stale_constant(result.simulations):
            result = _withdraw_refutation(result)
    session.runner.record(result)
    return result
