"""The views of a result."""

import json
import pickle

import pymc as pm
import pytest
from bayesverify.comparisons import assert_agrees, compare

from .examples import GAMMA, build_gaussian_model, build_model


@pytest.fixture(scope="module")
def result():
    model = build_model(lambda: pm.Poisson("counts", pm.Gamma("rate", alpha=2, beta=1), observed=[0, 1, 2, 0]))
    return assert_agrees(model, {"rate": GAMMA}, seed=7)


@pytest.fixture(scope="module")
def refuted_result():
    return compare(build_gaussian_model(), mmse={"x": [1, 2.5, 3]})


def test_agreement_is_truthy(result):
    assert result and result.verdict and result.verdict == "agree"


def test_disagreement_is_falsy(refuted_result):
    assert not refuted_result and not refuted_result.verdict and refuted_result.verdict == "disagree"


def test_resolution_is_that_of_the_sharpest_method(result):
    assert result.resolution == pytest.approx(1e-6, rel=0.01)


def test_text_names_the_seed_and_the_claims(result):
    assert "seed 7" in str(result) and "rate MMAE" in repr(result)


def test_html_has_a_table(result):
    assert "<table" in result._repr_html_()


def test_idata_holds_the_draws(result):
    assert result.idata.posterior["rate"].shape == result.draws["rate"].shape


def test_dataframe_has_the_sample_mean_and_its_diagnostics(result):
    row = result.to_dataframe().query("estimator == 'mmse' and method == 'sampled'").iloc[0]
    assert row.found == pytest.approx(result.draws["rate"].mean(), rel=1e-12) and row.r_hat < 1.01


def test_dict_is_strict_json(result):
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["verdict"] == "agree"


def test_result_survives_pickling(result):
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


@pytest.mark.parametrize("phrase", ["x[1] MMSE (gaussian)", "formula wrong", "Claimed 2.5", "found 2", "+0.354 sd"])
def test_assertion_message_describes_the_refuted_element(refuted_result, phrase):
    with pytest.raises(AssertionError) as error:
        refuted_result.assert_agrees()
    assert phrase in str(error.value)
