"""Tests of a claimed mean, median or sd on one set of draws. The caller replicates a rejection."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import special

from ...closed_form.validation import EPS, Array
from ..core.check import ClaimKey, convert_to_sd
from ..core.reasons import Reason, ReasonCode
from ..core.settings import Settings
from ..core.structure import QuantityProperties
from ..numerics.summaries import Summary

CONFIDENCE = 3.29  # standard errors: an error of one margin passes one round in 2,000
_ALARM_SHARES = 8  # of the false-alarm rate: two sides, and headroom of 4 for errors in the standard error
_DRAWS_PER_DEGREE_OF_FREEDOM = 10  # effective draws; an estimated MCSE is about as noisy as that many batch means
_MIN_DEGREES_OF_FREEDOM = 3
_RULE_OF_THREE = 3.0  # an event that n draws never show has a probability under 3 / n, with 95% confidence
_RARE_VALUE_SKEWNESS = 5.0  # a discrete element this skewed leaves its usual value too seldom to measure its own ESS
# Hill's tail index above which the moment may not exist, and above which it may have no standard error. Each is the
# value in theory, raised where Hill's estimate is known to overstate a tail such as the log-normal's.
_TAIL_INDEX_LIMITS = {"mean": (0.65, 0.5), "standard deviation": (0.65, 0.4)}


@dataclass(frozen=True)
class BonferroniTest:
    """Shares the false-alarm rate among `quantity_count` two-sided tests."""

    settings: Settings
    quantity_count: int

    def threshold(self, ess: Array, skewness: Array | float = 0.0) -> Array:
        """The |z| that rejects: a t quantile, plus the first Cornish-Fisher term for the skewness of the mean."""
        level = self.settings.false_alarm_rate / (_ALARM_SHARES * self.quantity_count)
        z = -special.stdtrit(np.maximum(ess / _DRAWS_PER_DEGREE_OF_FREEDOM, _MIN_DEGREES_OF_FREEDOM), level)
        return z + z**2 * np.abs(skewness) / (3 * np.sqrt(ess))


@dataclass(frozen=True)
class SampleTestResult:
    """What one set of draws shows about each flattened element.

    Attributes:
        flags: The sign of the error where it is significant, and otherwise 0.
        resolution: The smallest error that would be flagged. This and the next two are in sd.
        bound: The error is no larger than this, at `CONFIDENCE` standard errors.
        obstacle: Why these draws can neither confirm nor refute the claim.
        cannot_confirm: Why they can only refute it.
    """

    key: ClaimKey
    claimed: Array
    found: Array
    scale: Array
    flags: Array
    resolution: Array
    bound: Array
    standard_error: Array
    obstacle: Reason | None = None
    labels: Sequence[str] = ()
    diagnostics: Mapping[str, Array] = field(default_factory=dict)
    cannot_confirm: Reason | None = None
    note: str = ""

    def compute_growth(self, margin: float, error_z: float) -> float:
        """How many times more draws would confirm a claim that is `error_z` standard errors off."""
        return float(np.max((CONFIDENCE + error_z) * self.standard_error / margin) ** 2)


@dataclass(frozen=True)
class DrawSet:
    """Draws of shape (chain, draw, ...) by variable.

    Attributes:
        known_scales: The posterior sd of the variables for which it is known without these draws.
        properties: What the model's graph shows about each variable. Empty without a model.
        unseen_moments: For a nonlinear Deterministic, bounds on the first two moments of each element's distance
            beyond the range of its draws. Shape (2, element).
    """

    values: Mapping[str, Array]
    known_scales: Mapping[str, Array] = field(default_factory=dict)
    properties: Mapping[str, QuantityProperties] = field(default_factory=dict)
    unseen_moments: Mapping[str, Array] = field(default_factory=dict)

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        is_discrete = {name: each.is_discrete for name, each in self.properties.items() if each.is_analysed}
        return {name: Summary(values, is_discrete.get(name)) for name, values in self.values.items()}

    @cached_property
    def min_ess(self) -> float:
        return min(float(summary.ess.min()) for summary in self.summaries.values())

    def find_unobserved_variation(self, name: str) -> Array:
        """The elements whose draws are all equal, although they could differ, and whose sd is not known otherwise."""
        is_unknown = self.summaries[name].is_constant & ~(self.known_scales.get(name, np.zeros(1)) > 0)
        if (properties := self.properties.get(name)) is None:
            return is_unknown
        return is_unknown & properties.is_piecewise & (properties.lower != properties.upper)

    def get_scale(self, name: str) -> Array:
        """The posterior sd. Where all draws are equal it is the largest sd that the rule of three allows."""
        summary = self.summaries[name]
        scale = self.known_scales.get(name, summary.scale)
        if (scale > 0).all():
            return scale
        step = np.maximum(np.abs(summary.median), 1)
        if (properties := self.properties.get(name)) is not None:
            value_range = properties.upper - properties.lower
            step = np.where(np.isfinite(value_range) & (value_range > 0), value_range, step)
        share = np.where(self.find_unobserved_variation(name), np.sqrt(_RULE_OF_THREE / self.min_ess), 0)
        return np.where(scale > 0, scale, step * np.maximum(share, np.sqrt(EPS)))


def _test_interval(
    key: ClaimKey,
    claimed: Array,
    found: Array,
    acceptance: Array,
    confidence: Array,
    scale: Array,
    test: BonferroniTest,
) -> SampleTestResult:
    """Flag a claim outside the `acceptance` interval, and bound its error by the far end of `confidence`."""
    flat = claimed.ravel()
    tolerance = test.settings.tolerance * scale + 4 * EPS * np.abs(flat)
    return SampleTestResult(
        key,
        claimed,
        found,
        scale,
        flags=np.select([flat > acceptance[1] + tolerance, flat < acceptance[0] - tolerance], [1.0, -1.0]),
        resolution=convert_to_sd(np.maximum(acceptance[1] - found, found - acceptance[0]) + tolerance, scale),
        bound=convert_to_sd(np.maximum(np.maximum(flat - confidence[0], confidence[1] - flat) - tolerance, 0), scale),
        standard_error=convert_to_sd((confidence[1] - confidence[0]) / (2 * CONFIDENCE), scale),
    )


def _diagnose_tails(summary: Summary, properties: QuantityProperties | None, moment: str) -> Reason | None:
    is_bounded = (
        False if properties is None else np.isfinite(properties.upper - properties.lower) & properties.is_discrete
    )
    tail_index = np.nanmax(np.where(is_bounded, 0, summary.tail_index), initial=0)
    undefined_limit, imprecise_limit = _TAIL_INDEX_LIMITS[moment]
    if tail_index > undefined_limit:
        return ReasonCode.HEAVY_TAILS(moment=moment)
    return ReasonCode.POSSIBLY_HEAVY_TAILS(moment=moment) if tail_index > imprecise_limit else None


def _bound_unseen_bias(draws: DrawSet, name: str, order: int, standard_error: Array) -> tuple[Array, Reason | None]:
    """By how much values that no draw took may move the moment of that order, and a reason if that is significant.

    A bias under one standard error is left to the headroom of the test's level. Shape (2, element): down and up.
    """
    bias = draws.unseen_moments[name][order - 1] if name in draws.unseen_moments else np.zeros(len(standard_error))
    bias = np.where(bias > standard_error, bias, 0)
    return np.stack([-bias, bias]), ReasonCode.UNSEEN_VALUES(name=name) if bias.any() else None


def _describe_constant_draws(draws: DrawSet, name: str) -> Reason | None:
    if not draws.find_unobserved_variation(name).any():
        return None
    return ReasonCode.CONSTANT_DRAWS(name=name, count=draws.summaries[name].count, bound=_RULE_OF_THREE / draws.min_ess)


def run_mean_test(key: ClaimKey, claimed: Array, draws: DrawSet, test: BonferroniTest) -> SampleTestResult:
    """A z test with the Monte Carlo standard error."""
    name = key.variable
    summary, scale, is_unobserved = draws.summaries[name], draws.get_scale(name), draws.find_unobserved_variation(name)
    skewness = np.where(is_unobserved, np.sqrt(draws.min_ess / _RULE_OF_THREE), summary.skewness)
    has_rare_values = is_unobserved | (summary.is_discrete & (np.abs(skewness) > _RARE_VALUE_SKEWNESS))
    ess = np.where(has_rare_values, draws.min_ess, summary.ess)
    mcse = np.maximum(summary.mcse, scale / np.sqrt(ess))  # draws that missed a rare event understate the spread
    signed_mcse = np.array([[-1], [1]]) * mcse
    bias, unseen_values = _bound_unseen_bias(draws, name, 1, mcse)
    acceptance, confidence = (
        summary.mean + bias + z * signed_mcse for z in (test.threshold(ess, skewness), CONFIDENCE)
    )
    return replace(
        _test_interval(key, claimed, summary.mean, acceptance, confidence, scale, test),
        obstacle=_diagnose_tails(summary, draws.properties.get(name), "mean"),
        cannot_confirm=_describe_constant_draws(draws, name) or unseen_values,
        diagnostics={"mcse": mcse, "ess": ess, "r_hat": summary.r_hat},
    )


def run_median_test(key: ClaimKey, claimed: Array, draws: DrawSet, test: BonferroniTest) -> SampleTestResult:
    """Tests the share of draws below the claim, through the order statistics that bound it.

    The median's own standard error is 0 on discrete draws. This test holds for them, and for their ties.
    """
    summary = draws.summaries[key.variable]
    ess = summary.median_ess
    acceptance, confidence = (
        np.array([summary.get_quantile(0.5 + side * z * 0.5 / np.sqrt(ess)) for side in (-1, 1)])
        for z in (test.threshold(ess), CONFIDENCE)
    )
    result = _test_interval(key, claimed, summary.median, acceptance, confidence, draws.get_scale(key.variable), test)
    mcse = (confidence[1] - confidence[0]) / (2 * CONFIDENCE)
    return replace(result, diagnostics={"mcse": mcse, "ess": ess, "r_hat": summary.r_hat})


def run_sd_test(key: ClaimKey, claimed: Array, draws: DrawSet, test: BonferroniTest) -> SampleTestResult:
    """A z test of the mean squared deviation, whose intervals are then put through the square root."""
    name = key.variable
    summary, scale = draws.summaries[name], draws.get_scale(name)
    deviations = summary.centred - (summary.mean - summary.median)[:, None, None]
    squares = Summary(np.moveaxis(np.square(deviations), 0, -1), summary.is_discrete)
    # For a variable with two equally likely values, the squares are constant and the error of the mean dominates.
    mcse = np.maximum(squares.mcse, CONFIDENCE * np.maximum(summary.sd, scale) ** 2 / summary.ess)
    signed_mcse = np.array([[-1], [1]]) * mcse
    bias, unseen_values = _bound_unseen_bias(draws, name, 2, mcse)
    acceptance, confidence = (
        np.sqrt(np.maximum(squares.mean + bias + z * signed_mcse, 0))
        for z in (test.threshold(squares.ess, squares.skewness), CONFIDENCE)
    )
    constant_draws = _describe_constant_draws(draws, name)
    return replace(
        _test_interval(key, claimed, summary.sd, acceptance, confidence, np.maximum(summary.sd, scale), test),
        obstacle=constant_draws or _diagnose_tails(summary, draws.properties.get(name), "standard deviation"),
        cannot_confirm=unseen_values,
        diagnostics={
            "mcse": (confidence[1] - confidence[0]) / (2 * CONFIDENCE),
            "ess": squares.ess,
            "r_hat": summary.r_hat,
        },
    )
