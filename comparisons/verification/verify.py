"""A claim against a model: deterministic methods first, then draws where they are needed or asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ...closed_form.validation import Array
from ..claims.claim import Claim, ClaimContext, Comparison
from ..claims.registry import create_claims
from ..claims.specification import ClaimSpecification
from ..core.check import Check, ClaimKey
from ..core.estimate import EXISTENCE_METHOD, NO_METHOD_NAME, Unavailable
from ..core.reasons import ReasonCode
from ..core.settings import IMPLIED_TOLERANCE, Settings
from ..core.verdict import Cause, Verdict
from ..modes.problem import Problem, Stream
from ..reference.posterior import Reference
from .decision import Allowance, Measurement, create_check, measure_comparison, resolve_conflict
from .hints import create_hint
from .precision import compute_rounding_allowance, measure_sensitivity
from .sampling_rounds import SamplingResult, sample_until_decided

_CLAIM_DRAW_COUNT = 4  # from a claimed distribution, as start points of the search for missed modes
_ESTIMATOR_ORDER = ("mmse", "mmae", "map", "mmue", "posterior")


@dataclass(frozen=True)
class Verification:
    """All measurements of a claim, before they become rows."""

    reference: Reference
    specification: ClaimSpecification
    measurements: list[Measurement]
    sampling: SamplingResult

    def create_checks(self, *, with_hints: bool) -> list[Check]:
        """The rows, by variable and estimator. A row without a method is kept only if its key has no other."""
        covered = {each.key for each in self.measurements if each.method != NO_METHOD_NAME}
        kept = [each for each in self.measurements if each.method != NO_METHOD_NAME or each.key not in covered]
        names = {name: index for index, name in enumerate(self.specification.names)}
        kept.sort(
            key=lambda m: (
                names.get(m.key.variable, len(names)),
                _ESTIMATOR_ORDER.index(m.key.estimator),
                m.key.aspect,
                m.is_sampled,
            )
        )
        checks, hinted = [], set()
        for measurement in kept:
            is_required, hint = self.specification.is_required(measurement.key), ""
            if with_hints and is_required and measurement.verdict is Verdict.DISAGREE and measurement.key not in hinted:
                hinted.add(measurement.key)
                hint = create_hint(measurement, self.reference, self.sampling.draws)
            checks.append(create_check(measurement, required=is_required, hint=hint))
        return checks


@dataclass(frozen=True)
class _Measurer:
    """Applies the decision rule with the tolerance that each claim is due."""

    specification: ClaimSpecification
    settings: Settings
    model_epsilon: float
    sensitivities: Mapping[ClaimKey, Allowance]

    def __call__(self, comparison: Comparison) -> Measurement:
        key, settings, allowance = comparison.key, self.settings, Allowance()
        if settings.follows_precision:
            allowance = compute_rounding_allowance(comparison, self.specification, self.model_epsilon)
            allowance = max(allowance, self.sensitivities.get(key, allowance))
        if not self.specification.is_required(key):
            settings = replace(settings, tolerance=max(settings.tolerance, IMPLIED_TOLERANCE))
        return measure_comparison(comparison, settings, allowance)


def _list_claimed_vectors(problem: Problem, specification: ClaimSpecification) -> Array:
    """Constrained vectors at the claimed estimates and at draws from the claim. The mode supplies the rest."""
    model = problem.model
    centre = model.unflatten(model.constrain(problem.search.modes[0].point))
    draws = specification.draws(problem.create_generator(Stream.CLAIM, 1), _CLAIM_DRAW_COUNT)
    claims = [
        *specification.estimates.values(),
        *({name: each[i] for name, each in draws.items()} for i in range(_CLAIM_DRAW_COUNT)),
    ]
    vectors = [model.flatten(centre | dict(claim)) for claim in claims if claim.keys() & centre.keys()]
    return np.reshape(vectors, (len(vectors), len(model.flatten(centre))))


def _compare_all(claims: Sequence[Claim], reference: Reference) -> list[tuple[Claim, list[Comparison]]]:
    if reference.obstacle is None:
        return [(claim, claim.compare(reference)) for claim in claims]
    answer = Unavailable(reference.obstacle, EXISTENCE_METHOD)
    return [(claim, [Comparison(key, value, answer) for key, value in claim.values.items()]) for claim in claims]


def _select_claims_to_sample(
    claims: Sequence[Claim], measurements: Sequence[Measurement], specification: ClaimSpecification, settings: Settings
) -> tuple[list[Claim], set[ClaimKey]]:
    """The claims that get sampled rows, and the keys among them on which the verdict still depends."""
    decided = {each.key for each in measurements if each.verdict is not Verdict.INCONCLUSIVE}
    undefined = {each.key for each in measurements if each.reason and each.reason.cause is Cause.UNDEFINED}
    pending = {
        key
        for claim in claims
        for key in claim.values
        if key not in decided | undefined and specification.is_required(key)
    }
    is_refuted = any(each.verdict is Verdict.DISAGREE for each in measurements)
    if settings.sampling == "never" or (settings.sampling == "if needed" and is_refuted):
        return [], set()
    is_shown = settings.sampling == "always"
    selected = [
        claim
        for claim in claims
        if (pending & claim.values.keys() and (claim.is_always_sampled or claim.count_draw_tests()))
        or (is_shown and claim.is_always_sampled and not claim.values.keys() <= undefined)
    ]
    return selected, {key for claim in selected for key in claim.values if key in pending}


def _merge_measurements(deterministic: list[Measurement], sampled: Sequence[Measurement]) -> list[Measurement]:
    merged, resolved = list(deterministic), []
    for measurement in sampled:
        for index, rival in enumerate(merged):
            if rival.key == measurement.key:
                merged[index], measurement = resolve_conflict(rival, measurement)
        resolved.append(measurement)
    return merged + resolved


def verify_claims(
    reference: Reference,
    specification: ClaimSpecification,
    settings: Settings,
    report_status: Callable[[str], None] = lambda _: None,
) -> Verification:
    """Measure every claim by every method that it needs. `reference` must cover `specification.names`."""
    unaided = reference.problem
    claims = create_claims(
        ClaimContext(specification, unaided.model.space, settings, unaided.create_generator(Stream.CLAIM))
    )
    measure = _Measurer(specification, settings, unaided.model.machine_epsilon, {})

    @cache
    def extend_problem() -> Problem:
        vectors = _list_claimed_vectors(unaided, specification)
        return unaided.extend(vectors) if len(vectors) else unaided

    def measure_all(compared: Sequence[tuple[Claim, Sequence[Comparison]]]) -> list[Measurement]:
        return [measure(comparison) for _, comparisons in compared for comparison in comparisons]

    report_status("deterministic checks")
    compared = _compare_all(claims, reference)
    measurements = measure_all(compared)
    if any(each.verdict is Verdict.DISAGREE for each in measurements):
        # Before a formula is blamed, look for a mode that was missed, and for imprecision in the model itself.
        if extend_problem() is not unaided:
            reference = Reference(extend_problem(), reference.names)
            compared = _compare_all(claims, reference)
        if settings.follows_precision:
            refuted = [
                pair for pair in compared if any(each.verdict is Verdict.DISAGREE for each in measure_all([pair]))
            ]
            measure = replace(measure, sensitivities=measure_sensitivity(reference, refuted))
        measurements = measure_all(compared)

    sampling = SamplingResult()
    selected, pending = _select_claims_to_sample(claims, measurements, specification, settings)
    if reference.obstacle is None and (selected or settings.sampling == "always"):
        sampling = sample_until_decided(
            reference, unaided, selected, pending, settings, extend_problem=extend_problem, report_status=report_status
        )
        if sampling.chains and sampling.draws:
            later = [
                measure(each)
                for claim in selected
                for each in claim.compare_after_sampling(reference, sampling.chains, sampling.draws)
            ]
            replaced = {(each.key, each.method) for each in later}
            measurements = [each for each in measurements if (each.key, each.method) not in replaced] + later
        measurements = _merge_measurements(measurements, sampling.measurements)
    return Verification(
        reference, specification, [restrict_refutation(each, specification) for each in measurements], sampling
    )


def restrict_refutation(measurement: Measurement, specification: ClaimSpecification) -> Measurement:
    """What was derived numerically from a claim cannot refute it."""
    return (
        measurement
        if specification.can_refute(measurement.key)
        else replace(measurement, cannot_refute=ReasonCode.NUMERICAL_CLAIM())
    )
