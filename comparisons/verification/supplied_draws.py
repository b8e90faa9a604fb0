"""Tests another sampler's draws against a claim. There is no second round, so one flag refutes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...closed_form.validation import Array, InputError
from ..claims.claim import Claim, ClaimContext, Comparison, encode_error
from ..claims.impossible_draws import find_impossible_draws
from ..claims.kinds.distribution import DistributionClaim
from ..claims.registry import create_claims
from ..claims.sample_tests import BonferroniTest, DrawSet
from ..claims.specification import ClaimSpecification
from ..core.check import Check, ClaimKey
from ..core.estimate import NO_METHOD_NAME, Basis, Support, Unavailable
from ..core.model import Model
from ..core.reasons import ReasonCode
from ..core.settings import Settings
from ..core.space import ParameterSpace
from ..core.verdict import Cause, Verdict
from .decision import Measurement, create_check, measure_comparison, measure_nothing, measure_sample_test
from .diagnostics import diagnose_draws
from .sampling_rounds import estimate_draws_needed
from .verify import restrict_refutation

_MIN_CHAIN_LENGTH = 8  # for any diagnostic
_MIN_STUCK_LENGTH = 50  # a working sampler does not reject this many proposals from the start of a chain
_NEEDED_DRAWS_AT_UNIT_MARGIN = 48  # independent draws that confirm a median, times margin²
_IF_REFUTED = "the draws do not follow the claim"


def _create_draw_set(values: Mapping[str, Array], distributions: Sequence[DistributionClaim]) -> DrawSet:
    """Errors are in the claim's sd where it has one, so that wide draws cannot widen their own margin."""
    scales: dict[str, Array] = {}
    for claim in distributions:
        stops = np.cumsum([values[name][0, 0].size for name in claim.law.names])
        scales |= dict(zip(claim.law.names, np.split(claim.draw_test.scale, stops[:-1]), strict=True))
    return DrawSet(values, scales)


def _describe_stuck_chain(values: Mapping[str, Array], claim: DistributionClaim) -> str:
    series = np.concatenate([values[name].reshape(*values[name].shape[:2], -1) for name in claim.law.names], axis=2)
    stuck = np.argwhere((np.ptp(series, axis=1) == 0) & ~claim.draw_test.discrete)
    if not len(stuck) or series.shape[1] < _MIN_STUCK_LENGTH:
        return ""
    return f"chain {stuck[0, 0]} never moves in {', '.join(claim.law.names)}, though the claim is continuous"


def _refute(key: ClaimKey, note: str, draw_count: int, settings: Settings) -> Measurement:
    estimate = encode_error(np.inf, 0, "sampled", Basis(Support.SAMPLED, f": {draw_count:,} draws"))
    return measure_comparison(Comparison(key, np.zeros(()), estimate, is_numeric=False, if_refuted=note), settings)


def _run_tests(claims: Sequence[Claim], values: Mapping[str, Array], settings: Settings) -> list[Measurement]:
    chain_count, length = next(iter(values.values())).shape[:2]
    draw_count = chain_count * length
    if length < _MIN_CHAIN_LENGTH:
        needed = _NEEDED_DRAWS_AT_UNIT_MARGIN / settings.margin**2
        answer = Unavailable(ReasonCode.TOO_FEW_DRAWS(chains=chain_count, length=length, needed=needed), "sampled")
        basis = Basis(Support.SAMPLED, f": {draw_count:,} draws")
        return [measure_nothing(key, value, answer, basis) for claim in claims for key, value in claim.values.items()]

    distributions = [claim for claim in claims if isinstance(claim, DistributionClaim)]
    draws, test = (
        _create_draw_set(values, distributions),
        BonferroniTest(settings, sum(claim.count_draw_tests() for claim in claims)),
    )
    results = [result for claim in claims for result in claim.test_draws(draws, test)]
    needed = max(estimate_draws_needed(results, draw_count, test), 2 * draw_count)
    advice = f"about {float(f'{needed:.2g}'):,.0f} such draws are needed, and there are {draw_count:,}"
    if invalidity := diagnose_draws(draws):
        results = [replace(result, obstacle=invalidity.with_advice(advice)) for result in results]
    measurements = [
        replace(measure_sample_test(result, np.array(True), settings, draw_count, advice), if_refuted=_IF_REFUTED)
        for result in results
    ]
    for claim in distributions:
        if note := _describe_stuck_chain(values, claim):
            measurements.append(_refute(next(iter(claim.values)), note, draw_count, settings))
    return measurements


def verify_supplied_draws(
    values: Mapping[str, Array],
    specification: ClaimSpecification,
    space: ParameterSpace,
    model: Model | None,
    settings: Settings,
) -> list[Measurement]:
    """Measure the draws, of shape (chain, draw, ...), against each claim that draws can test.

    Without a `model`, each other claim gets a row that says so.

    Raises:
        InputError: If there is a model, and nothing is claimed that draws can test.
    """
    context = ClaimContext(specification, space, settings, np.random.default_rng(settings.seed), of_supplied_draws=True)
    claims = create_claims(context)
    tested = [claim for claim in claims if claim.count_draw_tests()]
    if not tested and model is not None:
        raise InputError(
            "idata can test a distribution, a mean, a median, an sd or an MMUE, and none of those is claimed"
        )
    measurements = _run_tests(tested, values, settings) if tested else []
    for record in find_impossible_draws(specification, values, model):
        note = f"{record.count:,} draws are impossible under the {record.source}, such as {record.example}"
        measurements.append(
            _refute(ClaimKey(", ".join(record.names), "posterior", "support"), note, record.draw_count, settings)
        )
    if model is None:
        answer = Unavailable(ReasonCode.NEEDS_MODEL())
        untested = [claim for claim in claims if not claim.count_draw_tests()]
        measurements += [
            measure_nothing(key, value, answer) for claim in untested for key, value in claim.values.items()
        ]
    return [restrict_refutation(measurement, specification) for measurement in measurements]


def create_supplied_checks(
    measurements: Sequence[Measurement], model_checks: Sequence[Check], specification: ClaimSpecification
) -> list[Check]:
    """The draws settle what no deterministic method reached, and are not blamed for a formula that one refutes."""
    tested = {measurement.key for measurement in measurements}
    checks = [row for row in model_checks if row.method != NO_METHOD_NAME or row.key not in tested]
    blame = Cause.FORMULA if any(row.verdict is Verdict.DISAGREE for row in checks) else Cause.SAMPLER
    return checks + [
        create_check(each, required=specification.is_required(each.key), of_supplied_draws=True, blame=blame)
        for each in measurements
    ]
