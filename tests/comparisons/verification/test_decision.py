"""The decision rule on synthetic estimates. The true value is 10 and the posterior sd is 2."""

from dataclasses import replace

import numpy as np
import pytest
from bayesverify.comparisons import Cause
from bayesverify.comparisons.claims.claim import Comparison
from bayesverify.comparisons.claims.sample_tests import SampleTestResult
from bayesverify.comparisons.core.check import ClaimKey
from bayesverify.comparisons.core.estimate import Basis, Estimate, Support, Unavailable
from bayesverify.comparisons.core.reasons import ReasonCode
from bayesverify.comparisons.core.settings import Settings
from bayesverify.comparisons.verification.decision import (
    Allowance,
    create_check,
    measure_comparison,
    measure_sample_test,
    resolve_conflict,
)
from hypothesis import given
from hypothesis import strategies as st

KEY = ClaimKey("x", "mmse")
SETTINGS = Settings(margin=0.1, tolerance=1e-6, seed=0, sampling="always")
VALUE, SD = 10.0, 2.0
RESTRICTION = ReasonCode.UNSATURATED_SEARCH()


def measure_estimate(
    error, uncertainty=0.0, *, rounding=0.0, scale=SD, support=Support.ESTIMATED, allowance=0.0, **fields
):
    """A claim that is `error` above the estimate. All numbers but `scale` are in units of SD."""
    arrays = np.broadcast_arrays(
        VALUE + SD * np.atleast_1d(error), VALUE, SD * np.array(uncertainty), SD * rounding, scale
    )
    estimate = Estimate(*arrays[1:], "quadrature", Basis(support, ""), **fields)
    return measure_comparison(Comparison(KEY, arrays[0], estimate), SETTINGS, Allowance(allowance, "float32"))


def measure_draws(error=0.0, *, flag=0, bound=0.05, is_replicated=True, **fields):
    """Draws with a resolution of 0.04 sd, whose mean is `error` sd above VALUE."""
    arrays = np.array([[VALUE], [VALUE + SD * error], [SD], [flag], [0.04], [bound], [0.01]])
    return measure_sample_test(SampleTestResult(KEY, *arrays, **fields), np.array([is_replicated]), SETTINGS, 1000, "")


@pytest.mark.parametrize(
    ("error", "uncertainty", "expected"),
    [
        (0, 0, "agree"),
        (0.9e-6, 0, "agree"),
        (1.1e-6, 0, "disagree"),
        (-1.1e-6, 0, "disagree"),
        (1.4e-6, 0.5e-6, "agree"),
        (0, 2e-6, "inconclusive"),
        (0.9e-3, 1e-3, "inconclusive"),
        (1.1e-3, 1e-3, "disagree"),
        (1e6, np.inf, "inconclusive"),
        (0, np.nan, "inconclusive"),
        (np.nan, 0, "inconclusive"),
    ],
)
def test_verdict_follows_the_error_and_the_uncertainty(error, uncertainty, expected):
    assert measure_estimate(error, uncertainty).verdict == expected


@given(st.floats(-12, 2), st.floats(-1, 1))
def test_claim_within_the_uncertainty_is_never_refuted(log_uncertainty, fraction):
    assert measure_estimate(fraction * 10**log_uncertainty, 10**log_uncertainty).verdict != "disagree"


@given(st.floats(-12, 2), st.floats(1.01, 1e6))
def test_error_beyond_the_reported_resolution_is_refuted(log_uncertainty, factor):
    resolution = measure_estimate(0, 10**log_uncertainty).resolution
    assert measure_estimate(factor * resolution, 10**log_uncertainty).verdict == "disagree"


@pytest.mark.parametrize("scale", [0.0, np.inf, np.nan])
@pytest.mark.parametrize("error", [0, 5])
def test_no_verdict_without_a_positive_finite_scale(scale, error):
    assert measure_estimate(error, scale=scale).reason.code is ReasonCode.NO_SCALE


@pytest.mark.parametrize(("rounding", "expected"), [(1e-3, "agree"), (0.5, "inconclusive")])
def test_rounding_error_is_accepted_up_to_the_margin(rounding, expected):
    assert measure_estimate(0, rounding, rounding=rounding).verdict == expected


@pytest.mark.parametrize(
    ("error", "allowance", "expected"),
    [(5e-5, 1e-4, "agree"), (2e-4, 1e-4, "disagree"), (0, 0.5, "inconclusive"), (1, 0.5, "disagree")],
)
def test_allowance_widens_the_tolerance_up_to_the_margin(error, allowance, expected):
    measurement = measure_estimate(error, allowance=allowance)
    assert (measurement.verdict, measurement.tolerance) == (expected, allowance)


@pytest.mark.parametrize(
    ("restriction", "expected"),
    [("cannot_confirm", ["inconclusive", "disagree"]), ("cannot_refute", ["agree", "inconclusive"])],
)
def test_restriction_removes_one_verdict(restriction, expected):
    assert [measure_estimate(error, **{restriction: RESTRICTION}).verdict for error in (0, 1)] == expected


def test_unavailable_estimate_gives_its_cause():
    measurement = measure_comparison(Comparison(KEY, np.array(1.0), Unavailable(ReasonCode.NO_MEAN())), SETTINGS)
    check = create_check(measurement, required=True)
    assert (check.verdict, check.cause, check.basis) == ("inconclusive", Cause.UNDEFINED, None)


def test_worst_element_is_a_refuted_one_and_not_a_larger_uncertain_one():
    check = create_check(measure_estimate([0, 0.5, 0.01], [0, 1, 0]), required=True)
    assert (check.verdict, check.cause, check.worst) == ("disagree", Cause.FORMULA, 2)


def test_refutation_reports_its_own_basis():
    certificate = Basis(Support.PROVED, "")
    supports = [measure_estimate(error, refutation_basis=certificate).basis.support for error in (0, 1)]
    assert supports == [Support.ESTIMATED, Support.PROVED]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "agree"),
        ({"bound": 0.11}, "inconclusive"),
        ({"bound": np.nan}, "inconclusive"),
        ({"flag": 1}, "disagree"),
        ({"flag": 1, "is_replicated": False}, "inconclusive"),
        ({"obstacle": RESTRICTION}, "inconclusive"),
        ({"flag": 1, "obstacle": RESTRICTION}, "inconclusive"),
        ({"cannot_confirm": RESTRICTION}, "inconclusive"),
        ({"flag": -1, "cannot_confirm": RESTRICTION}, "disagree"),
    ],
    ids=str,
)
def test_draws_confirm_within_the_margin_and_refute_after_replication(fields, expected):
    assert measure_draws(**fields).verdict == expected


def list_verdicts(measurements):
    return [measurement.verdict for measurement in measurements]


@pytest.mark.parametrize("support", [Support.BOUNDED, Support.PROVED])
def test_bounded_confirmation_overrules_the_draws(support):
    deterministic, sampled = resolve_conflict(measure_estimate(0, support=support), measure_draws(1, flag=-1))
    check = create_check(sampled, required=True)
    assert deterministic.verdict == "agree"
    assert (check.verdict, check.cause, check.overruled) == ("inconclusive", Cause.SAMPLER, True)


@pytest.mark.parametrize("support", [Support.BOUNDED, Support.PROVED])
def test_bounded_refutation_survives_draws_that_confirm(support):
    assert resolve_conflict(measure_estimate(1, support=support), measure_draws(1))[0].verdict == "disagree"


@pytest.mark.parametrize(("error", "flag"), [(0, -1), (1, 0)], ids=["draws refute", "draws confirm"])
def test_estimate_that_conflicts_with_draws_is_inconclusive(error, flag):
    resolved = resolve_conflict(measure_estimate(error), measure_draws(1, flag=flag))
    assert [measurement.reason.code for measurement in resolved] == [ReasonCode.CONFLICT] * 2


def test_error_below_the_resolution_of_the_draws_is_no_conflict():
    assert list_verdicts(resolve_conflict(measure_estimate(1e-3), measure_draws(0.01))) == ["disagree", "agree"]


def test_invalid_draws_do_not_contradict_an_estimate():
    sampled = measure_draws(1, flag=-1, obstacle=ReasonCode.MISSED_MODE())
    assert list_verdicts(resolve_conflict(measure_estimate(0), sampled)) == ["agree", "inconclusive"]


def test_inconclusive_estimate_leaves_the_verdict_to_the_draws():
    resolved = resolve_conflict(measure_estimate(0, 1e-2, support=Support.PROVED), measure_draws(1, flag=-1))
    assert list_verdicts(resolved) == ["inconclusive", "disagree"]


def test_precedence_does_not_depend_on_the_name_of_the_method():
    deterministic = replace(measure_estimate(0), method="gaussian")
    assert list_verdicts(resolve_conflict(deterministic, measure_draws(1, flag=-1))) == ["inconclusive"] * 2


def test_heavy_tails_do_not_make_a_computed_mean_undefined():
    _, sampled = resolve_conflict(measure_estimate(0), measure_draws(obstacle=ReasonCode.HEAVY_TAILS(moment="mean")))
    assert sampled.reason.cause is Cause.IMPRECISE
