"""How `compare` reads its model and claims, and which it refuses."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from bayesverify.comparisons import InputError, assert_agrees, compare
from scipy import stats

from .examples import build_gaussian_model, build_model, compute_verdict


@pytest.fixture
def labelled_model():
    with pm.Model(coords={"group": ["a", "b"], "side": ["l", "r"]}) as model:
        pm.Normal("x", [1, 2], dims="group")
        pm.Normal("m", [[1, 2], [3, 4]], dims=("group", "side"))
    return model


def test_series_is_matched_by_label(labelled_model):
    claims = [{"x": pd.Series(values, index=["b", "a"])} for values in ([2, 1], [1, 2])]
    assert [compute_verdict(labelled_model, mmse=claim) for claim in claims] == ["agree", "disagree"]


def test_data_array_is_matched_by_dimension(labelled_model):
    transposed = xr.DataArray([[1, 3], [2, 4]], coords={"side": ["l", "r"], "group": ["a", "b"]})
    assert_agrees(labelled_model, mmse={"m": transposed}, sample=False)


def test_draws_have_the_dimensions_of_the_model(labelled_model):
    result = assert_agrees(labelled_model, mmse={"m": [[1, 2], [3, 4]]})
    assert result.idata.posterior["m"].dims == ("chain", "draw", "group", "side")


def test_set_data_changes_the_checked_posterior():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x"), observed=pm.Data("values", [2.0]))
        assert_agrees(model, mmse={"x": 1}, sample=False)
        pm.set_data({"values": [1.5, 3.0]})
    assert_agrees(model, mmse={"x": 1.5}, sample=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "no claim"),
        ({"claim": {}}, "no claim"),
        ({"mmse": {}}, "mmse is empty"),
        ({"mmse": {"xx": [1, 2, 3]}}, "Did you mean 'x'"),
        ({"mmse": {"x": 2}}, r"mmse\['x'\] has shape \(\), but x has shape \(3,\)"),
        ({"mmse": {"x": [[1, 2, 3]] * 2}}, "has shape"),
        ({"claim": {"x": stats.norm()}}, r"distribution of shape \(\)"),
        ({"claim": {"x": stats.norm([0] * 3, -1)}}, "invalid parameters"),
        ({"claim": {"x": stats.gamma}}, "needs its parameters"),
        ({"claim": {"x": [1, 2, 3]}}, "pass numbers as mmse="),
        ({"map": {"x": [1, np.nan, 3]}}, r"map\['x'\] must be finite"),
        ({"mmse": [1, 2, 3]}, "mmse must be a dict"),
        ({"mmue": {"x": [1, 2, 3]}}, "mmue and epsilon go together"),
        ({"logpdf": lambda x: -x}, "logpdf must return one number"),
        ({"logpdf": lambda a, b: 0}, "logpdf failed when called with x"),
        ({"mmse": {"x": [1, 2, 3]}, "margin": 0}, "margin must be positive"),
        ({"mmse": {"x": [1, 2, 3]}, "seed": -1}, "seed must be at least 0"),
    ],
)
def test_invalid_argument_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        compare(build_gaussian_model(), **arguments)


@pytest.mark.parametrize(
    ("create_model", "message"),
    [
        (lambda: build_model(lambda: pm.Exponential("y", pm.Gamma("x", 1, 1), observed=-1)), "density is zero"),
        (lambda: build_model(lambda: pm.Normal("x", shape=10**6)), "the limit is 5,000"),
        (lambda: "text", "must be a PyMC model"),
        (lambda: None, "nothing to check"),
    ],
)
def test_invalid_model_is_refused(create_model, message):
    with pytest.raises(InputError, match=message):
        compare(create_model(), mmse={"x": 1})


@pytest.mark.skipif(sys.platform != "linux", reason="needs an address-space limit")
def test_sampling_that_exceeds_the_memory_limit_is_refused():
    code = """
import resource, numpy as np, psutil, pymc as pm
from bayesverify.comparisons import compare
with pm.Model() as model:
    pm.Normal("x", shape=4000)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9,) * 2)
compare(model, mmse={"x": np.zeros(4000)})
"""
    stderr = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "InputError" in stderr and "would not fit in memory" in stderr
