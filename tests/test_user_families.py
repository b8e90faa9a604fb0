"""A quick slice of benchmarks/user_reliability.py, and tests of its generator and its scoring."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

sys.path.append(str(Path(__file__).parent.parent / "benchmarks"))

from user_families import FAMILIES, VARIANTS, generate_problem
from user_families.claims import Claim, draw_right_claims, draw_wrong_claim
from user_families.evaluation import evaluate_problem, record_claim
from user_families.summaries import TRUTH_ACCURACY, summarize_density

SEED = 0
QUICK_FAMILIES = [
    "spike_scalar",
    "clutter_scalar",
    "cutout_interval",
    "event_interval",
    "tone_frequency",
    "unrolled_chain",
    "local_level",
    "cauchy_location",
    "mean_direction",
    "dose_response",
    "censored_lifetimes",
    "thinned_count",
]
EXPECTED_VERDICT = {"right": "agree", "wrong": "disagree"}


def assert_reliable(calls):
    """No exception, no wrong verdict, no understated resolution, and most claims of each kind decided."""
    assert [call.exception for call in calls if call.exception] == []
    for kind, expected in EXPECTED_VERDICT.items():
        claims = [claim for call in calls if call.kind == kind for claim in call.claims if claim.is_counted]
        assert [claim for claim in claims if claim.verdict not in (expected, "inconclusive")] == []
        assert [claim for claim in claims if max(claim.resolution_coverage, default=0) > 1] == []
        assert sum(claim.verdict == expected for claim in claims) > len(claims) / 2


@pytest.mark.parametrize("family", QUICK_FAMILIES)
def test_verdicts_without_sampling_are_right(family):
    assert_reliable([call for index in range(2) for call in evaluate_problem(family, SEED, index, sample=False)])


def test_verdicts_at_default_settings_are_right():
    assert_reliable(list(evaluate_problem("normal_gamma", SEED, 0)))


def test_verdicts_are_right_under_every_variant():
    assert_reliable(list(evaluate_problem("spike_scalar", SEED, 0, sample=False, with_variants=True)))


@pytest.mark.parametrize("family", FAMILIES)
def test_map_covers_all_free_variables_or_none(family):
    problem = generate_problem(family, SEED, 0, "extended")
    free_names = {variable.name for variable in problem.build_model().free_RVs}
    assert set(Claim("map").get_true_values(problem)) in (free_names, set())


@pytest.mark.parametrize("family", FAMILIES)
def test_wrong_claim_is_at_least_three_resolutions_from_the_truth(family):
    problem, rng = generate_problem(family, SEED, 0), np.random.default_rng(SEED)
    for right in draw_right_claims(problem, rng):
        for resolution in (1e-6, 0.05):
            wrong = draw_wrong_claim(problem, right, dict.fromkeys(problem.truths, resolution), rng)
            assert max(error.max() for error in wrong.compute_errors(problem).values()) >= 3 * resolution


def test_variants_change_the_free_variables_as_named():
    models = {variant: generate_problem("dose_response", SEED, 0, variant).build_model() for variant in VARIANTS}
    assert {variant: [variable.name for variable in model.free_RVs] for variant, model in models.items()} == {
        "plain": ["intercept", "slope"],
        "extended": ["independent", "intercept", "slope"],
        "reordered": ["slope", "intercept"],
        "rescaled": ["intercept", "slope"],
    }


def test_quadrature_truth_matches_a_gamma_distribution():
    truth, expected = summarize_density(lambda x: 2.5 * np.log(x) - x, [1e-12, 1, 80]), stats.gamma(3.5)
    assert [truth.mmse, truth.mmae, truth.map, truth.sd] == pytest.approx(
        [expected.mean(), expected.median(), 2.5, expected.std()], abs=TRUTH_ACCURACY, rel=0
    )


@pytest.mark.parametrize(
    ("slope_verdict", "resolution", "expected"),
    [
        ("agree", 0.01, ("agree", True)),
        ("agree", 0.05, ("agree", False)),
        ("disagree", 0.01, ("disagree", True)),
        ("inconclusive", np.inf, ("inconclusive", True)),
    ],
)
def test_wrong_map_is_scored_by_the_rows_of_all_variables(slope_verdict, resolution, expected):
    rows = [
        SimpleNamespace(
            variable=name, estimator="map", method="sampled", verdict=verdict, resolution=resolution, reason=""
        )
        for name, verdict in (("intercept", "agree"), ("slope", slope_verdict))
    ]
    record = record_claim(generate_problem("dose_response", SEED, 0), Claim("map", shift=("slope", 0, 0.1)), rows)
    assert (record.verdict, record.is_counted) == expected
