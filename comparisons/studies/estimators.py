"""`check_estimator`: a function of the data against the model, on many data sets."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...closed_form import validation as valid
from ...closed_form.validation import InputError
from ..claims.specification import ESTIMATORS
from ..core import session
from ..core.settings import FALSE_ALARM_RATE, MARGIN, Settings, read_settings
from ..core.verdict import Verdict
from ..execution.scheduling import Scheduler, create_scheduler
from ..numerics.threads import limit_blas_threads
from ..report.estimator_result import Counterexample, EstimatorResult
from ..report.result import Result
from .datasets import Dataset, Origin, collect_datasets, list_supplied_datasets
from .estimates import Estimator, EstimatorSet
from .model_factory import Data
from .risk import STANDARD_LOSS_NAMES
from .risk_table import RiskSample, compute_risk_table
from .simulation import JointSampler, Simulator, create_joint_sampler
from .stale_constants import explain_failures
from .trial import Trial, TrialResult, TrialVerifier, compute_posterior_sd

# Default numbers of simulations, for a run of a few seconds. One unknown is verified fastest.
_SCALAR_SIMULATION_COUNT, _VECTOR_SIMULATION_COUNT = 1000, 200
# The default epsilon needs only the order of magnitude of the posterior sd.
_EPSILON_DATASET_COUNT = 5


class _NewVariableError(Exception):
    """An estimator returned a variable that it omitted for the data sets before."""


def _compute_default_epsilon(verifier: TrialVerifier, datasets: Sequence[Dataset]) -> float:
    """The median norm of the posterior sd, to two digits, so that the uniform loss is neither always 0 nor 1."""
    norms = []
    for index, dataset in enumerate([dataset for dataset in datasets if dataset.truths][:_EPSILON_DATASET_COUNT]):
        with suppress(InputError):  # the trial of this data set reports it
            sd = compute_posterior_sd(verifier.factory, dataset.data, verifier.names, [verifier.settings.seed, index])
            norms.append(float(np.linalg.norm(sd)))
    return float(f"{np.median(norms or [1]):.2g}") or 1.0


@dataclass(frozen=True)
class _EstimatorStudy:
    """The validated arguments of `check_estimator`."""

    joint: JointSampler
    estimators: EstimatorSet
    claimed: tuple[str, ...]
    losses: Mapping[str, Callable[..., float]]
    supplied: Sequence[Data]
    simulation_count: int
    epsilon: float | None
    settings: Settings
    scheduler: Scheduler

    def run(self) -> EstimatorResult:
        example = self.supplied[0] if self.supplied else self.joint.factory.example
        self.estimators.register_variables(self.estimators.create_trial(example, 0, strict=True))
        while True:  # each restart adds one of the model's variables
            with suppress(_NewVariableError):
                return self._run_with_variables(self.estimators.list_variables())

    def _run_with_variables(self, names: Sequence[str]) -> EstimatorResult:
        rng = np.random.default_rng(self.settings.seed)
        datasets, mismatch = collect_datasets(
            self.joint, self.supplied, self.simulation_count, names, rng, with_extremes=bool(self.claimed)
        )
        settings = replace(self.settings, false_alarm_rate=FALSE_ALARM_RATE / len(datasets))
        verifier = TrialVerifier(self.joint.factory, settings, self.claimed, tuple(names), 1.0)
        verifier = replace(verifier, epsilon=self.epsilon or _compute_default_epsilon(verifier, datasets))
        trials: dict[int, Trial] = {}

        def create_trial(index: int) -> Trial:
            dataset = datasets[index]
            trials[index] = self.estimators.create_trial(dataset.data, index, for_risk=bool(dataset.truths))
            if self.estimators.register_variables(trials[index]):
                raise _NewVariableError
            return trials[index]

        run = self.scheduler.map(verifier, create_trial, len(datasets), "data sets")
        verified = [(trials[index], result) for index, result in run.by_index.items()]
        failures, undecided = self._list_counterexamples(verifier, datasets, verified)
        samples = [
            RiskSample(truth, trial, result.optimal)
            for trial, result in verified
            for truth in datasets[trial.dataset_index].truths
            if not run.stop_reason  # equal data sets were merged, so the finished ones are a biased sample
        ]
        risks, biases, notes = compute_risk_table(
            samples, self.estimators.required_variables, self.joint.factory.base.space, verifier.epsilon, self.losses
        )
        if mismatch:
            notes.append(f"No Bayes risk: {mismatch}. Pass simulator= for it, or datasets= to choose the data.")
        resolutions = [result.resolution for _, result in verified if result.verdict is Verdict.AGREE]
        return EstimatorResult(
            claimed=list(self.claimed),
            failures=failures,
            undecided=undecided,
            checked=len(verified),
            planned=len(datasets),
            resolution=max(resolutions, default=np.inf),
            risks=risks,
            biases=biases,
            simulations=len(samples),
            epsilon=verifier.epsilon,
            seed=settings.seed,
            stopped=run.stop_reason,
            notes=notes,
        )

    def _list_counterexamples(
        self, verifier: TrialVerifier, datasets: Sequence[Dataset], verified: Sequence[tuple[Trial, TrialResult]]
    ) -> tuple[list[Counterexample], list[Counterexample]]:
        """Return the failures and the undecided data sets."""

        def create_counterexample(trial: Trial, result: TrialResult) -> Counterexample:
            settings = self.settings
            table = Result(result.checks, settings.seed, settings.margin, settings.tolerance) if result.checks else None
            return Counterexample(trial.data, datasets[trial.dataset_index].origin.value, result.reason, table)

        def create_control_trial(data: Data) -> Trial:
            trial = self.estimators.create_trial(data, len(datasets))
            estimates = {
                estimator: {name: value for name, value in values.items() if name in verifier.names}
                for estimator, values in trial.estimates.items()
            }
            return trial._replace(estimates=estimates)

        refuted = [(trial, result) for trial, result in verified if result.verdict is Verdict.DISAGREE]
        undecided = [
            create_counterexample(trial, result)
            for trial, result in verified
            if result.verdict is Verdict.INCONCLUSIVE and datasets[trial.dataset_index].origin is not Origin.CONSTRUCTED
        ]
        if not refuted:
            return [], undecided
        if reason := explain_failures(verifier, create_control_trial, verified):
            excused = TrialResult(Verdict.INCONCLUSIVE, reason=reason)
            return [], [*(create_counterexample(trial, excused) for trial, _ in refuted), *undecided]
        first_trial, first_result = refuted[0]
        if first_result.checks:  # hints are expensive, and only the first failure is printed
            refuted[0] = first_trial, verifier(first_trial, explain=True)
        return [create_counterexample(trial, result) for trial, result in refuted], undecided


def _read_named_functions(argument: str, functions: Any, reserved_names: Collection[str]) -> dict[str, Any]:
    if functions is None:
        return {}
    if not (isinstance(functions, Mapping) and all(map(callable, functions.values()))):
        raise InputError(f"{argument} must be a dict from names to functions")
    if reserved := [name for name in functions if name in reserved_names]:
        raise InputError(f"{argument}: the name {reserved[0]!r} is reserved")
    return dict(functions)


def check_estimator(
    model: Any,
    *,
    mmse: Estimator | None = None,
    mmae: Estimator | None = None,
    map: Estimator | None = None,
    mmue: Estimator | None = None,
    epsilon: float | None = None,
    rivals: Mapping[str, Estimator] | None = None,
    losses: Mapping[str, Callable[..., float]] | None = None,
    simulations: int | None = None,
    datasets: Any = None,
    data: Any = None,
    simulator: Simulator | None = None,
    margin: float = MARGIN,
    tolerance: float | None = None,
    seed: int | None = None,
    executor: Any = None,
    jobs: int | None = None,
    progress: bool = True,
) -> EstimatorResult:
    """Check estimators on many data sets, with one false-alarm rate for the whole run.

    Args:
        model: A PyMC model; or, where it depends on the data, a function of the observed variables.
        mmse, mmae, map, mmue: Functions of the observed variables, by name, that return estimates.
        epsilon: The radius for `mmue` and for the uniform loss. By default, for the loss, a typical sd.
        rivals: More estimators by name. They claim nothing, and are only ranked by risk.
        losses: More losses by name, each `loss(estimate, truth)` on dicts.
        simulations: Plain simulations: by default 1,000 for one unknown, 200 for more, none with `datasets`.
        datasets: Data sets of your own, each a dict from observed names to values.
        data: An example data set, when `model` is a function.
        simulator: `simulator(rng)` returns all free and observed variables, if the model cannot.
        executor: A `concurrent.futures.Executor` or a Dask client. By default, `jobs` local processes.
    """
    arguments = zip(ESTIMATORS, (mmse, mmae, map, mmue), strict=True)
    claims = {name: function for name, function in arguments if function is not None}
    functions = claims | _read_named_functions("rivals", rivals, claims)
    losses = _read_named_functions("losses", losses, STANDARD_LOSS_NAMES)
    if not functions:
        raise InputError("there is no estimator to check: pass mmse, mmae, map or mmue")
    if mmue is not None and epsilon is None:
        raise InputError("mmue needs epsilon, the radius of its ball")
    settings = replace(read_settings(margin, tolerance, seed, True), sampling="if needed")
    scheduler = create_scheduler(executor, jobs, progress, [model])
    supplied = list_supplied_datasets(datasets)
    example = supplied[0] if data is None and supplied else data
    joint = create_joint_sampler(model, example, simulator, "pass datasets= or simulator=")
    factory = joint.factory
    if simulations is not None:
        simulation_count = valid.integer("simulations", simulations, 0 if supplied else 2)
    elif supplied:
        simulation_count = 0
    else:
        simulation_count = _SCALAR_SIMULATION_COUNT if factory.base.coordinate_count == 1 else _VECTOR_SIMULATION_COUNT
    study = _EstimatorStudy(
        joint=joint,
        estimators=EstimatorSet(functions, factory),
        claimed=tuple(claims),
        losses=losses,
        supplied=[factory.read_data(dataset, f"datasets[{index}]") for index, dataset in enumerate(supplied)],
        simulation_count=simulation_count,
        epsilon=None if epsilon is None else valid.positive_scalar("epsilon", epsilon),
        settings=settings,
        scheduler=scheduler,
    )
    with limit_blas_threads():
        result = study.run()
    if claims:
        session.runner.record(result)
    return result


def rank_estimators(model: Any, estimators: Mapping[str, Estimator], **options: Any) -> EstimatorResult:
    """Bayes risks of several estimators in one table. Nothing is claimed, so the verdict is never "agree".

    Takes the options of `check_estimator`.
    """
    if not estimators:
        raise InputError("estimators is empty")
    return check_estimator(model, rivals=estimators, **options)
