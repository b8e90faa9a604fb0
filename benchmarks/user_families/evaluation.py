"""Runs `compare` on the claims about one problem, and records each verdict against the truth."""

import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from bayesverify.comparisons import compare

from .claims import MIN_ERROR_RATIO, Claim, compute_error, draw_right_claims, draw_wrong_claim
from .problem import Problem
from .summaries import TRUTH_ACCURACY
from .variants import VARIANTS, create_rng, generate_problem


@dataclass(frozen=True)
class ClaimRecord:
    """The outcome of one claim. Errors and resolutions are in units of the true scale.

    `error` and `resolution` are those of the element with the largest ratio of the two. A wrong claim `is_counted`
    unless it was decided at a resolution above a third of its error. The coverage lists have one entry for each
    agreeing row that does not rest on draws: its largest |found - truth|, divided by the bound that it states.
    """

    estimator: str
    variable: str | None
    verdict: str
    is_slip: bool = False
    is_counted: bool = True
    error: float | None = None
    resolution: float | None = None
    resolution_coverage: list[float] = field(default_factory=list)
    uncertainty_coverage: list[float] = field(default_factory=list)
    rows: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CallRecord:
    """One call of `compare`. `kind` is "right" or "wrong", and `verdict` is "exception" if it raised."""

    family: str
    index: int
    variant: str
    kind: str
    unknown_count: int
    verdict: str
    seconds: float
    claims: list[ClaimRecord]
    exception: str | None = None


def select_rows(checks: list, estimator: str, variable: str) -> list:
    return [row for row in checks if row.estimator == estimator and row.variable == variable]


def combine_rows(rows_by_variable: dict[str, list]) -> str:
    """Return "disagree" if any row disagrees, "agree" if each variable has an agreeing row, else "inconclusive"."""
    verdicts = [{str(row.verdict) for row in rows} for rows in rows_by_variable.values()]
    if any("disagree" in variable_verdicts for variable_verdicts in verdicts):
        return "disagree"
    return "agree" if all("agree" in variable_verdicts for variable_verdicts in verdicts) else "inconclusive"


def compute_resolution(rows: list, verdict: str) -> np.ndarray:
    """Return the smallest resolution of each element among the rows with `verdict`, or infinity if there is none."""
    resolution = np.array(np.inf)
    for row in rows:
        if row.verdict == verdict:
            resolution = np.fmin(resolution, row.resolution)
    return resolution


def record_claim(problem: Problem, claim: Claim, checks: list) -> ClaimRecord:
    errors = claim.compute_errors(problem)
    rows = {name: select_rows(checks, claim.estimator, name) for name in errors}
    verdict = combine_rows(rows)
    resolutions = [np.broadcast_to(compute_resolution(rows[name], verdict), errors[name].shape) for name in errors]
    error, resolution = (np.concatenate(list(arrays), axis=None) for arrays in (errors.values(), resolutions))
    is_stated = verdict != "inconclusive" and np.isfinite(resolution[error > 0]).any()
    worst = np.argmax(error / np.maximum(resolution, np.finfo(float).eps) if is_stated else error)
    resolution_coverage, uncertainty_coverage = [], []
    for name in rows:
        for row in rows[name]:
            if row.method != "sampled" and row.verdict == "agree":
                true_error = compute_error(row.found, problem.truths[name], claim.estimator)
                resolution_coverage.append(float(np.max(true_error / row.resolution)))
                if (uncertainty := getattr(row, "uncertainty", None)) is not None:
                    uncertainty_coverage.append(float(np.max(true_error / (uncertainty + TRUTH_ACCURACY))))
    return ClaimRecord(
        claim.estimator,
        claim.variable,
        verdict,
        is_slip=claim.is_slip,
        is_counted=bool(not is_stated or error[worst] >= MIN_ERROR_RATIO * resolution[worst]),
        error=float(error[worst]),
        resolution=float(resolution[worst]) if np.isfinite(resolution[worst]) else None,
        resolution_coverage=resolution_coverage,
        uncertainty_coverage=uncertainty_coverage,
        rows=[
            f"{name}, {row.method}: {row.verdict}. {row.reason or ''}".strip() for name in rows for row in rows[name]
        ],
    )


def check_claims(problem: Problem, claims: list[Claim], options: dict, **labels: object) -> tuple[CallRecord, list]:
    """Make one call of `compare` with `options`. Return its record, which carries `labels`, and its rows."""
    estimates: dict[str, dict] = {}
    for claim in claims:
        estimates.setdefault(claim.estimator, {}).update(claim.compute_values(problem))
    model = problem.build_model()
    start = time.perf_counter()
    try:
        result = compare(model, **estimates, **options)
    except Exception:
        verdict, checks, exception = "exception", [], traceback.format_exc()
    else:
        verdict, checks, exception = str(result.verdict), result.checks, None
    seconds = time.perf_counter() - start
    records = [record_claim(problem, claim, checks) for claim in claims]
    return CallRecord(**labels, verdict=verdict, seconds=seconds, claims=records, exception=exception), checks


def evaluate_problem(
    family: str, seed: int, index: int, sample: bool = True, with_variants: bool = False
) -> Iterator[CallRecord]:
    """Yield the call with the right claims and the call with the wrong ones.

    With `with_variants`, both are repeated on each variant that applies, and on the plain problem with another seed.
    """
    problem, rng = generate_problem(family, seed, index), create_rng(family, seed, index, "claims")
    labels = {"family": family, "index": index, "unknown_count": problem.count_unknowns()}

    def check(problem, claims, kind, variant="plain", stream="checker"):
        options = {"sample": sample, "seed": int(create_rng(family, seed, index, stream).integers(2**31))}
        return check_claims(problem, claims, options, kind=kind, variant=variant, **labels)

    right = draw_right_claims(problem, rng)
    record, checks = check(problem, right, "right")
    yield record
    wrong = []
    for claim in right:
        names = claim.get_true_values(problem)
        resolutions = {name: compute_resolution(select_rows(checks, claim.estimator, name), "agree") for name in names}
        wrong.append(draw_wrong_claim(problem, claim, resolutions, rng))
    yield check(problem, wrong, "wrong")[0]
    if with_variants:
        for kind, claims in (("right", right), ("wrong", wrong)):
            yield check(problem, claims, kind, "reseeded", "other checker")[0]
            for variant in VARIANTS[1:]:
                if (changed := generate_problem(family, seed, index, variant)) is not None:
                    yield check(changed, claims, kind, variant)[0]
