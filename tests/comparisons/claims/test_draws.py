"""Reading supplied draws: labels, the layout of the chains, and draws with zero density."""

from functools import cache

import emcee
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from bayesverify.comparisons import InputError
from bayesverify.comparisons.backend.model import CompiledModel
from bayesverify.comparisons.claims.impossible_draws import find_impossible_draws
from bayesverify.comparisons.claims.parsing.arguments import read_claim
from bayesverify.comparisons.claims.parsing.chain_layout import find_period
from bayesverify.comparisons.claims.parsing.draws import SuppliedDraws
from bayesverify.comparisons.claims.specification import ClaimSpecification
from bayesverify.comparisons.core.space import ParameterSpace
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

COORDS = {"site": ["z", "b"], "arm": ["p", "q"]}
SPACE = ParameterSpace(["x"], lambda _: (2, 2), ["x"], {"x": list(COORDS)}, {"x": list(COORDS.values())})
LABELLED = xr.DataArray(np.random.default_rng(0).normal(size=(2, 50, 2, 2)), COORDS, ("chain", "draw", *COORDS))


def select_scalar(draws):
    return SuppliedDraws({"x": draws}).select({"x": ()})["x"]


def simulate_chains(chain_count, length, autocorrelation, seed=0):
    noise = np.random.default_rng(seed).normal(size=(chain_count, length))
    return signal.lfilter([1], [1, -autocorrelation], noise)


@cache
def run_emcee():
    """Shape (step, walker)."""
    sampler = emcee.EnsembleSampler(16, 1, lambda x: -(x[:, 0] ** 2) / 2, vectorize=True)
    sampler.random_state = np.random.RandomState(0).get_state()
    sampler.run_mcmc(np.random.default_rng(0).normal(size=(16, 1)), 1500)
    return sampler.get_chain()[..., 0]


@pytest.mark.parametrize("value", [LABELLED.sortby("site"), LABELLED.transpose("arm", "draw", "site", "chain")])
def test_draws_are_matched_to_the_model_by_label(value):
    assert np.array_equal(SuppliedDraws({"x": value}).select({"x": (2, 2)}, SPACE)["x"], LABELLED)


def test_draws_with_other_labels_are_rejected():
    with pytest.raises(InputError, match="'c'"):
        SuppliedDraws({"x": LABELLED.assign_coords(site=["z", "c"])}).select({"x": (2, 2)}, SPACE)


def test_complex_draws_have_both_parts():
    draws = SuppliedDraws({"h": np.full((2, 9), 1 + 2j)})
    space = draws.variables
    assert draws.select({"h": space.shape("h")}, space)["h"][0, 0].tolist() == [1, 2]


def test_emcee_walkers_are_accepted_as_chains():
    assert np.array_equal(select_scalar(run_emcee().T), run_emcee().T)


@pytest.mark.parametrize(
    "rearrange",
    [
        pytest.param(lambda steps: steps, id="transposed"),
        pytest.param(lambda steps: steps[::10], id="thinned and transposed"),
        pytest.param(lambda steps: steps.reshape(1, -1), id="flattened"),
        pytest.param(lambda steps: steps.reshape(4, -1), id="flattened and split"),
        pytest.param(lambda steps: np.tile(steps.T[:2], (2, 1)), id="repeated chains"),
        pytest.param(lambda steps: steps.T[1:] + 0.5 * steps.T[0], id="common component"),
    ],
)
def test_a_layout_that_overstates_the_ess_is_rejected(rearrange):
    with pytest.raises(InputError, match=r"idata\['x'\]"):
        select_scalar(rearrange(run_emcee()))


@given(st.integers(3, 60), st.integers(0, 1000))
def test_the_period_is_the_number_of_interleaved_chains(chain_count, seed):
    assert find_period(simulate_chains(chain_count, 400, 0.7, seed).T.reshape(1, -1)) == chain_count


@given(
    st.sampled_from([(1, 5000), (2, 20), (4, 1000), (300, 30), (2000, 1)]),
    st.sampled_from([-0.9, 0, 0.9, 0.999]),
    st.sampled_from([np.positive, np.round, lambda x: np.where(x > 3, 1.0, 0.0)]),
    st.integers(0, 1000),
)
def test_independent_chains_are_accepted(shape, autocorrelation, transform, seed):
    draws = transform(simulate_chains(*shape, autocorrelation, seed))
    assert np.array_equal(select_scalar(draws), draws)


@pytest.mark.parametrize(
    ("distribution", "value", "expected"),
    [
        (stats.gamma(3), -0.01, [2]),
        (stats.gamma(3), 0.0, []),
        (stats.uniform(0.1, 0.6), float(np.float32(0.7)) + 1e-7, []),
        (stats.uniform(1e7, 1), 1e7 + 2, [2]),
        (stats.poisson(3), 1.5, [2]),
        (stats.binom(5, 0.5), 6, [2]),
        (stats.bernoulli(0.5, loc=0.1), float(np.float32(0.1)), []),
        (stats.vonmises(2, 3), 4.0, []),
    ],
)
def test_draws_outside_a_claimed_support_are_counted(distribution, value, expected):
    specification = read_claim(ParameterSpace(["x"], lambda _: ()), {"x": distribution})
    draws = specification.draws(np.random.default_rng(0), 200)["x"].reshape(2, 100)
    draws[:, 7] = value
    assert [record.count for record in find_impossible_draws(specification, {"x": draws})] == expected


@pytest.mark.parametrize(
    ("value", "expected"), [([0.5, 0.6, -0.1], [2]), ([0.3, 0.3, 0.3], [2]), ([0.0, 0.4, 0.6], [])]
)
def test_float32_draws_outside_the_models_support_are_counted(value, expected):
    with pm.Model() as model:
        pm.Dirichlet("p", [2, 3, 4])
    draws = np.random.default_rng(0).dirichlet([2, 3, 4], (2, 100)).astype(np.float32).astype(float)
    draws[:, 7] = value
    records = find_impossible_draws(ClaimSpecification(), {"p": draws}, CompiledModel(model))
    assert [record.count for record in records] == expected
