"""The decision rule: from a claim and an estimate, or a test on draws, to a row with its verdict.

Each method's result first becomes a `Measurement`. `resolve_conflict` weighs a deterministic one against a sampled
one, and `create_check` then makes the row, which is not edited afterwards.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...closed_form.validation import EPS, Array
from ..claims.claim import Comparison
from ..claims.sample_tests import SampleTestResult
from ..core.check import LOG_EVIDENCE, Check, ClaimKey, convert_to_sd
from ..core.estimate import Basis, Support, Unavailable
from ..core.reasons import Reason, ReasonCode
from ..core.settings import FINEST_TOLERANCE, Settings
from ..core.verdict import Cause, Verdict

_COMPARISON_ULPS = 4  # of the larger of the two values: the rounding of the claim, and of the subtraction
_RELATIVE_ROUNDING_LIMIT = 1e-8  # rounding may excuse this share of a value, even where that exceeds the margin


class Allowance(NamedTuple):
    """An error, in sd, that the limited precision of `source` explains."""

    error: float = 0.0
    source: str = ""


@dataclass(frozen=True)
class Measurement:
    """One claim against one method. The arrays are flat, and those from `error` to `tolerance` are in sd.

    Attributes:
        is_refuted: The elements whose error is significant.
        is_unresolved: The elements whose error is not known to be small enough.
        cannot_refute, cannot_confirm: Why the method may not give that verdict.
        imprecision: The reason if some element is unresolved.
    """

    key: ClaimKey
    method: str
    basis: Basis | None
    claimed: Array  # in the variable's shape
    found: Array
    scale: Array | None
    error: Array
    resolution: Array
    uncertainty: Array
    tolerance: Array
    is_refuted: Array
    is_unresolved: Array
    imprecision: Reason | None = None
    cannot_refute: Reason | None = None
    cannot_confirm: Reason | None = None
    if_refuted: str = ""
    if_confirmed: str = ""
    labels: Sequence[str] = ()
    diagnostics: Mapping[str, Array] = field(default_factory=dict)

    @cached_property
    def reason(self) -> Reason | None:
        """Why the verdict is inconclusive, or None if it is not."""
        if self.is_refuted.any():
            return self.cannot_refute
        return self.cannot_confirm or (self.imprecision if self.is_unresolved.any() else None)

    @property
    def verdict(self) -> Verdict:
        if self.reason is not None:
            return Verdict.INCONCLUSIVE
        return Verdict.DISAGREE if self.is_refuted.any() else Verdict.AGREE

    @property
    def is_sampled(self) -> bool:
        return self.basis is not None and self.basis.support is Support.SAMPLED

    def invalidate(self, reason: Reason) -> Measurement:
        return replace(self, cannot_refute=reason, cannot_confirm=reason)


def measure_nothing(key: ClaimKey, claimed: Array, answer: Unavailable, basis: Basis | None = None) -> Measurement:
    blank, nothing = np.full(claimed.size, np.nan), np.zeros(claimed.size, dtype=bool)
    measurement = Measurement(
        key, answer.method, basis, claimed, blank, None, blank, blank, blank, blank, nothing, nothing
    )
    return measurement.invalidate(answer.reason)


def measure_comparison(comparison: Comparison, settings: Settings, allowance: Allowance = Allowance()) -> Measurement:  # noqa: B008
    """Refute beyond the tolerance plus the uncertainty. Confirm only if that uncertainty is within the tolerance.

    Uncertainty that rounding alone explains cannot be reduced, and is accepted up to the margin. Either verdict needs a
    positive, finite scale.
    """
    estimate, claimed = comparison.answer, comparison.claimed
    if isinstance(estimate, Unavailable):
        return measure_nothing(comparison.key, claimed if comparison.is_numeric else np.array(np.nan), estimate)
    scale, tolerance = estimate.scale, max(settings.tolerance, allowance.error)
    difference = claimed.ravel() - estimate.value
    magnitude = np.maximum(np.abs(claimed.ravel()), np.abs(np.nan_to_num(estimate.value, posinf=0, neginf=0)))
    last_digits = _COMPARISON_ULPS * EPS * magnitude
    threshold = tolerance * scale + estimate.uncertainty + last_digits
    has_scale = (scale > 0) & np.isfinite(scale)
    is_refuted = (np.abs(difference) > threshold) & has_scale
    rounding_allowance = np.minimum(estimate.rounding, settings.margin * scale + _RELATIVE_ROUNDING_LIMIT * magnitude)
    max_uncertainty = np.maximum(max(tolerance, FINEST_TOLERANCE) * scale, rounding_allowance) + last_digits
    is_unresolved = ~(estimate.uncertainty <= max_uncertainty) | np.isnan(difference) | ~has_scale
    resolution = convert_to_sd(threshold, scale)

    cannot_confirm, if_confirmed = estimate.cannot_confirm, comparison.if_confirmed
    if allowance.error > max(settings.margin, settings.tolerance):
        cannot_confirm = ReasonCode.COARSE_PRECISION(
            source=allowance.source, allowance=allowance.error, margin=settings.margin
        )
    elif allowance.error > settings.tolerance:
        if_confirmed = "; ".join(
            filter(None, [if_confirmed, f"the tolerance is {tolerance:.1g} sd, which follows {allowance.source}"])
        )
    if has_scale.all():
        worst_resolution = np.nanmax(np.where(is_unresolved, resolution, 0), initial=0)
        imprecision = estimate.imprecision or ReasonCode.COARSE_ESTIMATE(
            method=estimate.method, resolution=worst_resolution
        )
    else:
        imprecision = ReasonCode.NO_SCALE(method=estimate.method)
    is_numeric = comparison.is_numeric
    return Measurement(
        comparison.key,
        estimate.method,
        (is_refuted.any() and estimate.refutation_basis) or estimate.basis,
        claimed if is_numeric else np.array(np.nan),
        estimate.value if is_numeric else np.full(1, np.nan),
        scale if is_numeric and comparison.key != LOG_EVIDENCE else None,
        convert_to_sd(difference, scale),
        resolution,
        convert_to_sd(estimate.uncertainty + last_digits, scale),
        np.full(len(scale), tolerance),
        is_refuted,
        is_unresolved,
        imprecision=imprecision,
        cannot_refute=estimate.cannot_refute,
        cannot_confirm=cannot_confirm,
        if_refuted=comparison.if_refuted,
        if_confirmed=if_confirmed,
        labels=comparison.labels,
        diagnostics=comparison.diagnostics or {},
    )


def measure_sample_test(
    result: SampleTestResult, is_replicated: Array, settings: Settings, draw_count: int, advice: str
) -> Measurement:
    """Refute an element whose flag `is_replicated`. Confirm if none is flagged and every error is within the margin."""
    is_flagged = result.flags != 0
    is_unresolved = is_flagged | ~(result.bound < settings.margin)
    if is_flagged.any():
        imprecision = ReasonCode.NOT_REPLICATED(advice=advice)
    else:
        imprecision = ReasonCode.ABOVE_MARGIN(bound=result.bound.max(), margin=settings.margin, advice=advice)
    # An error of one margin would not have been confirmed, even where it would not have been flagged either.
    is_confirmed = not (is_unresolved.any() or result.obstacle or result.cannot_confirm)
    return Measurement(
        result.key,
        "sampled",
        Basis(Support.SAMPLED, f": {draw_count:,} draws"),
        result.claimed,
        result.found,
        result.scale,
        convert_to_sd(result.claimed.ravel() - result.found, result.scale),
        np.minimum(result.resolution, settings.margin) if is_confirmed else result.resolution,
        result.resolution,
        np.full(len(result.found), settings.tolerance),
        is_flagged & is_replicated,
        is_unresolved,
        imprecision=imprecision,
        cannot_refute=result.obstacle,
        cannot_confirm=result.obstacle or result.cannot_confirm,
        labels=result.labels,
        diagnostics=result.diagnostics,
    )


def _excludes(sampled: Measurement, deterministic: Measurement) -> bool:
    """Whether the draws would reject the value that the deterministic method found."""
    if sampled.labels or deterministic.labels or sampled.scale is None:  # they test different statistics
        return False
    return bool(np.any(np.abs(deterministic.found - sampled.found) > sampled.uncertainty * sampled.scale))


def resolve_conflict(deterministic: Measurement, sampled: Measurement) -> tuple[Measurement, Measurement]:
    """Where valid draws contradict a deterministic verdict, only a bounded or proved result prevails."""
    if deterministic.verdict is Verdict.INCONCLUSIVE or deterministic.basis is None:
        return deterministic, sampled
    if sampled.reason and sampled.reason.code is ReasonCode.HEAVY_TAILS:  # the moment is known to exist
        return deterministic, sampled.invalidate(ReasonCode.POSSIBLY_HEAVY_TAILS(**sampled.reason.values))
    if deterministic.verdict:
        is_conflict = sampled.verdict is Verdict.DISAGREE
    else:  # an error too small for the draws to see is no conflict
        is_conflict = bool(sampled.verdict) and _excludes(sampled, deterministic)
    if not is_conflict:
        return deterministic, sampled
    if deterministic.basis.support >= Support.BOUNDED:
        return deterministic, sampled.invalidate(
            ReasonCode.OVERRULED(method=deterministic.method)
        ) if deterministic.verdict else sampled
    conflict = ReasonCode.CONFLICT(method=deterministic.method)
    return deterministic.invalidate(conflict), sampled.invalidate(conflict)


def _find_worst_element(measurement: Measurement) -> int:
    """The largest error among the refuted elements, or else the unresolved ones, or else the confirmed ones.

    A far quantile of a sampled marginal is none of those: it can only refute.
    """
    masks = measurement.is_refuted, measurement.is_unresolved, np.abs(measurement.error) <= measurement.resolution
    mask = next((mask for mask in masks if mask.any()), True)
    return int(np.where(mask, np.nan_to_num(np.abs(measurement.error)), -1).argmax())


def create_check(
    measurement: Measurement,
    *,
    required: bool,
    hint: str = "",
    of_supplied_draws: bool = False,
    blame: Cause = Cause.FORMULA,
) -> Check:
    """The finished row. `blame` is the cause of a refutation."""
    verdict, reason, shape = measurement.verdict, measurement.reason, measurement.claimed.shape
    cause: Cause | None
    if reason is not None:
        cause, text = reason.cause, reason.text
    else:
        cause, text = (None, measurement.if_confirmed) if verdict else (blame, measurement.if_refuted)
    arrays = (
        measurement.found,
        measurement.error,
        measurement.resolution,
        measurement.uncertainty,
        measurement.tolerance,
    )
    found, error, resolution, uncertainty, tolerance = (array.reshape(shape) for array in arrays)
    return Check(
        measurement.key,
        measurement.method,
        verdict,
        measurement.claimed,
        found,
        error,
        resolution,
        uncertainty,
        tolerance,
        basis=measurement.basis,
        worst=_find_worst_element(measurement),
        cause=cause,
        reason=text,
        hint=hint,
        required=required,
        of_supplied_draws=of_supplied_draws,
        overruled=reason is not None and reason.code is ReasonCode.OVERRULED,
        scale=None if measurement.scale is None else measurement.scale.reshape(shape),
        labels=measurement.labels,
        diagnostics=measurement.diagnostics,
    )
