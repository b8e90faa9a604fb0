import inspect

import numpy as np
import pytest
from bayesverify import closed_form, models
from bayesverify.comparisons import compare
from bayesverify.comparisons.catalog.cases import CASES, MODELS
from bayesverify.comparisons.catalog.derivations import statement
from bayesverify.comparisons.catalog.derivations.cases import CASES as STATEMENTS
from bayesverify.comparisons.report.images import render_formula

parametrize_models = pytest.mark.parametrize("built_in", list(MODELS.values()), ids=list(MODELS))


def test_every_model_has_both_halves_and_a_registration():
    closed_forms = {name for name in closed_form.__all__ if inspect.ismodule(getattr(closed_form, name))}
    assert closed_forms == set(models.__all__) == set(MODELS)


@pytest.mark.parametrize("cases", [CASES, STATEMENTS], ids=["cases", "statements"])
def test_command_line_names_are_unique(cases):
    assert len({case.name for case in cases}) == len(cases)


@parametrize_models
def test_both_halves_have_the_same_density_on_random_inputs(built_in):
    inputs = built_in.draw_inputs(np.random.default_rng(0))
    posterior = built_in.compute_posterior(inputs)
    compare(built_in.build_model(inputs), logpdf=posterior.logpdf, sample=False).assert_agrees()


@parametrize_models
def test_every_formula_can_be_typeset(built_in):
    assert built_in.formulas
    assert [formula for formula in built_in.formulas if render_formula(formula) is None] == []


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_case_shows_the_source_of_its_claim_and_of_its_model(case):
    claim_source, model_source = case.get_sources().values()
    assert "Posterior" in claim_source
    assert "pm.Model" in model_source


@pytest.mark.parametrize(("mean", "expected"), [(1, "agree"), (0, "inconclusive"), (-1, "disagree")])
def test_a_positive_mean_needs_a_significant_difference(mean, expected):
    assert statement.check_positive_mean("mean", np.random.default_rng(0).normal(mean, 1, 400)).verdict == expected


@pytest.mark.parametrize(("value", "expected"), [(1 + 1e-12, "agree"), (1 + 1e-6, "disagree"), (np.nan, "disagree")])
def test_equality_allows_only_rounding_error(value, expected):
    assert statement.check_equal("value", value, 1).verdict == expected
