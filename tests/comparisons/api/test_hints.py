"""A refuted claim gets a hint that names what it matches."""

import pytest
from bayesverify import closed_form, models
from bayesverify.comparisons import assert_agrees, compare

from .examples import GAMMA, REGRESSION_INPUTS


def compute_hint(model, **claim):
    (check,) = compare(model, sample=False, **claim).checks
    return check.hint


@pytest.mark.parametrize(
    ("claim", "phrase"),
    [
        ({"mmse": {"rate": GAMMA.median()}}, "the posterior median"),
        ({"mmae": {"rate": 0.8}}, "the posterior mode"),
        ({"mmse": {"rate": 2}}, "the prior mean"),
        ({"map": {"rate": 0.75}}, "maximum-likelihood"),
        ({"mmae": {"rate": 0.934}}, "tolerance=0.001"),
    ],
)
def test_hint_names_what_the_claim_matches(poisson_model, claim, phrase):
    assert phrase in compute_hint(poisson_model, **claim)


def test_rounded_claim_agrees_at_the_hinted_tolerance(poisson_model):
    assert_agrees(poisson_model, mmae={"rate": 0.934}, tolerance=1e-3)


@pytest.mark.parametrize("column_count", [1, 3])
@pytest.mark.parametrize("phrase", ["the marginal mode", "Jacobian included"])
def test_hint_names_another_mode_of_a_variance(column_count, phrase):
    inputs = REGRESSION_INPUTS | {"design": REGRESSION_INPUTS["design"][:, :column_count]}
    marginal = closed_form.linear_regression.posterior(**inputs).marginals["noise_var"]
    shape, scale = marginal.args[0], marginal.kwds["scale"]
    modes = {"the marginal mode": scale / (shape + 1), "Jacobian included": scale / (shape + column_count / 2)}
    assert phrase in compute_hint(models.linear_regression.model(**inputs), map={"noise_var": modes[phrase]})
