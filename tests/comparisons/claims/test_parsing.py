"""`read_claim` and `read_estimates`, on parameter spaces that are written by hand."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from bayesverify.closed_form import Posterior
from bayesverify.comparisons import InputError
from bayesverify.comparisons.claims.parsing.arguments import get_machine_epsilon, read_claim, read_estimates
from bayesverify.comparisons.core.space import ParameterSpace
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

SITES, ARMS = ["z", "b", "m"], ["p", "q", "r"]
TABLE = np.arange(9.0).reshape(3, 3)
FLOAT32_EPSILON = 2.0**-23


def make_space(shapes, free=None, **fields):
    return ParameterSpace(list(shapes), shapes.__getitem__, list(shapes) if free is None else free, **fields)


def make_posterior(**fields):
    return Posterior(**{"mmse": {}, "mmae": {}, "map": {}, "sd": {}} | fields)


SCALAR = make_space({"x": ()})
LABELLED = make_space(
    {"vector": (3,), "table": (3, 3)},
    dims={"vector": ["site"], "table": ["site", "arm"]},
    labels={"vector": [SITES], "table": [SITES, ARMS]},
)


def read_labelled(name, value):
    return read_estimates("mmse", {name: value}, LABELLED)[name]


@given(st.permutations(SITES), st.permutations(ARMS), st.booleans())
def test_labelled_values_are_matched_in_any_order(sites, arms, transpose):
    frame = pd.DataFrame(TABLE, SITES, ARMS).loc[sites, arms]
    named = xr.DataArray(frame.to_numpy(), {"site": sites, "arm": arms}, ("site", "arm"))
    for value in (frame, named, named.rename(site="row", arm="column")):
        assert np.array_equal(read_labelled("table", value.T if transpose else value), TABLE)
    for column in (frame["p"], frame[["p"]]):
        assert np.array_equal(read_labelled("vector", column), TABLE[:, 0])


@pytest.mark.parametrize(
    "value", [pd.Series([0.0, 3, 6]), xr.DataArray([0.0, 3, 6]), xr.DataArray([0.0, 3, 6], {"site": [0, 1, 2]})]
)
def test_unlabelled_values_are_read_by_position(value):
    assert np.array_equal(read_labelled("vector", value), [0, 3, 6])


@pytest.mark.parametrize(
    ("name", "value", "offender"),
    [
        ("vector", pd.Series([0, 1, 2], ["Z", "b", "m"]), "'Z'"),
        ("vector", pd.Series([0, 1, 2], ["z", "z", "m"]), "'b'"),
        ("vector", pd.DataFrame({"mean": [0, 1, 2]}, ["z", "b", "other"]), "'other'"),
        ("vector", xr.DataArray([0, 1, 2], {"arm": ARMS}), "'p'"),
        ("table", pd.DataFrame(TABLE, SITES, ["p", "q", "s"]), "'s'"),
        ("table", xr.DataArray(TABLE, dims=("row", "column")), "'row'"),
    ],
)
def test_mismatched_labels_are_named_in_an_error(name, value, offender):
    with pytest.raises(InputError, match=offender):
        read_labelled(name, value)


def test_a_posterior_keeps_its_labels():
    posterior = make_posterior(mmse={"vector": pd.Series({"m": 6, "b": 3, "z": 0})})
    assert np.array_equal(read_claim(LABELLED, posterior).estimates["mmse"]["vector"], [0, 3, 6])


def test_a_complex_claim_has_both_parts():
    space = make_space({"h": (2, 2)}, complex_names=["h"])
    assert read_estimates("mmse", {"h": [1 + 2j, 3 - 4j]}, space)["h"].tolist() == [[1, 2], [3, -4]]
    assert read_estimates("mmse", {"h": [1, 3]}, space)["h"].tolist() == [[1, 0], [3, 0]]
    posterior = make_posterior(mmse={"h": [1 + 2j, 3j]})
    assert read_claim(space, posterior).estimates["mmse"]["h"].tolist() == [[1, 2], [0, 3]]


def test_a_complex_claim_for_a_real_variable_is_rejected():
    with pytest.raises(InputError, match="mmse"):
        read_claim(SCALAR, make_posterior(mmse={"x": 1 + 2j}))


FIND_MAP_SPACE = make_space({"rate": (), "wait": ()}, ["rate"], transformed_names={"rate_log__": "rate"})


def test_the_deterministics_of_a_find_map_result_are_claims():
    specification = read_claim(FIND_MAP_SPACE, map={"rate_log__": np.log(2), "rate": 2.0, "wait": 0.5})
    assert specification.estimates["map"] == {"rate": 2, "wait": 0.5}
    assert specification.implied == set()


def test_a_deterministic_in_a_handwritten_map_is_required():
    assert read_claim(FIND_MAP_SPACE, map={"rate": 2.0, "wait": 0.5}).implied == set()


@pytest.mark.parametrize("arguments", [{"map": {"rate_log__": 0.7}}, {"mmse": {"rate_log__": 0.7, "rate": 2}}])
def test_a_transformed_value_that_repeats_no_claim_is_rejected(arguments):
    with pytest.raises(InputError, match="rate_log__"):
        read_claim(FIND_MAP_SPACE, **arguments)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (1, 2.0**-52),
        (np.ones(2, np.longdouble), 2.0**-52),
        (np.float16(1), 2.0**-10),
        ([1.0, np.float32(2)], FLOAT32_EPSILON),
        (np.complex64(1j), FLOAT32_EPSILON),
        (pd.Series([1, 2], dtype="float32"), FLOAT32_EPSILON),
        (pd.DataFrame({"a": np.ones(2), "b": np.ones(2, np.float32)}), FLOAT32_EPSILON),
        (xr.DataArray(np.ones(2, np.float32)), FLOAT32_EPSILON),
    ],
)
def test_the_machine_epsilon_is_that_of_the_narrowest_type(value, expected):
    assert get_machine_epsilon(value) == expected


def test_the_machine_epsilon_is_recorded_for_each_claim():
    single = {"x": np.float32(1)}
    specification = read_claim(SCALAR, make_posterior(mmse=single, map=single, sd=single), map={"x": 1.0}, mmae=single)
    assert specification.machine_epsilon == dict.fromkeys([("mmse", "x"), ("mmae", "x"), ("sd", "x")], FLOAT32_EPSILON)


@pytest.mark.parametrize(
    "arguments",
    [
        {"logpdf": lambda x: np.float32(-x)},
        {"claim": {"x": stats.norm(np.float32(1), 2)}},
        {"claim": {"x": stats.Normal(mu=np.float32(1), sigma=np.float32(2))}},
        {"claim": make_posterior(logpdf=lambda x: -x.astype(np.float32))},
    ],
)
def test_the_machine_epsilon_of_a_density_is_recorded(arguments):
    specification = read_claim(SCALAR, **arguments)
    specification.logpdf({"x": np.ones(3)})
    assert specification.density_epsilon == FLOAT32_EPSILON


def test_every_part_of_a_posterior_is_required():
    posterior = make_posterior(sd={"x": 2}, log_evidence=-3.0, logpdf=stats.norm.logpdf, marginals={"x": stats.norm()})
    specification = read_claim(SCALAR, posterior)
    assert specification.implied == set()
    assert (specification.sd, specification.log_evidence) == ({"x": 2}, -3)
    assert specification.logpdf({"x": np.zeros(2)}) == pytest.approx([-np.log(2 * np.pi) / 2] * 2)
    assert [(law.names, law.covered_by_density) for law in specification.laws] == [(("x",), False)]


def test_an_infinite_sd_is_claimed_not_to_exist():
    assert read_claim(SCALAR, make_posterior(sd={"x": np.inf})).absent == {("sd", "x")}


def test_what_draws_cannot_check_is_implied_without_a_model():
    posterior = make_posterior(mmse={"x": 0}, map={"x": 0}, sd={"x": 1}, log_evidence=-3.0, logpdf=stats.norm.logpdf)
    implied = read_claim(make_space({"x": ()}, free=[]), posterior).implied
    assert implied == {("map", "x"), ("density", ""), ("log evidence", "")}


def test_a_density_of_other_variables_is_reported():
    posterior = make_posterior(mmse={"wait": 1}, logpdf=lambda wait: -wait)
    specification = read_claim(FIND_MAP_SPACE, posterior)
    assert specification.has_unmatched_density and specification.logpdf is None


def compute_from_mapping(values: Mapping[str, float]):
    return -values["x"]


def compute_with_undefined_annotation(x: Undefined):  # noqa: F821
    return -x


@pytest.mark.parametrize(
    "logpdf",
    [
        lambda x: -x,
        lambda *, x: -x,
        lambda x, /: -x,
        lambda value, factor=1: -factor * value,
        lambda point: -point["x"],
        lambda **values: -values["x"],
        np.negative,
        compute_from_mapping,
        compute_with_undefined_annotation,
    ],
)
def test_each_calling_convention_of_a_logpdf(logpdf):
    assert read_claim(SCALAR, logpdf=logpdf).logpdf({"x": np.array([1.0, 2.0])}).tolist() == [-1, -2]


def test_a_failing_logpdf_is_called_once_and_reported():
    calls = []

    def logpdf(x):
        calls.append(x)
        raise ValueError("singular matrix")

    with pytest.raises(InputError, match="singular matrix"):
        read_claim(SCALAR, logpdf=logpdf).logpdf({"x": np.ones(3)})
    assert calls == [1]


def test_a_logpdf_is_nan_where_it_is_undefined():
    values = read_claim(SCALAR, logpdf=lambda x: math.log(x)).logpdf({"x": np.array([1.0, -1.0])})
    np.testing.assert_array_equal(values, [0, np.nan])


class ForeignDistribution:
    def icdf(self, probability):
        raise NotImplementedError


class IncompleteDistribution:
    def rvs(self, size, random_state):
        return np.zeros(size)

    def ppf(self, probability):
        return 0.0


@pytest.mark.parametrize(
    "distribution", [ForeignDistribution(), IncompleteDistribution(), stats.gamma, stats.gamma(-1)]
)
def test_an_unusable_distribution_is_rejected(distribution):
    with pytest.raises(InputError, match=r"claim\['x'\]"):
        read_claim(SCALAR, {"x": distribution})


def test_a_common_family_implies_its_estimators():
    specification = read_claim(SCALAR, {"x": stats.gamma(5, scale=0.2)})
    found = [specification.estimates[estimator]["x"] for estimator in ("mmse", "mmae", "map")]
    assert found == pytest.approx([1, special.gammaincinv(5, 0.5) / 5, 0.8], abs=1e-6)
    assert specification.numerical == {("map", "x")}


@pytest.mark.parametrize(
    "distribution",
    [
        stats.truncate(stats.Normal(mu=500, sigma=0.01), lb=0),
        stats.Mixture([stats.Normal(mu=1, sigma=0.001), stats.Normal(mu=0, sigma=1)], weights=[0.01, 0.99]),
        stats.exponweib(2, 3),
    ],
)
def test_a_numerically_derived_estimator_cannot_refute(distribution):
    specification = read_claim(SCALAR, {"x": distribution})
    assert specification.implied == specification.numerical != set()


@pytest.mark.parametrize(
    ("distribution", "values"),
    [(stats.bernoulli(0.3, loc=0.25), [0.25, 1.25]), (stats.rv_discrete(values=([1, 1.5], [0.7, 0.3])), [1, 1.5])],
)
def test_discrete_draws_keep_their_fractional_values(distribution, values):
    draws = read_claim(SCALAR, {"x": distribution}).draws(np.random.default_rng(0), 4000)["x"]
    assert np.unique(draws).tolist() == values
    assert np.mean(draws == values[1]) == pytest.approx(0.3, abs=0.04)


def test_a_distribution_that_draws_a_tuple_keeps_its_pairs():
    specification = read_claim(make_space({"v": (2,)}), {"v": stats.normal_inverse_gamma(-7, 2, 5, 4)})
    draws = specification.draws(np.random.default_rng(0), 4000)["v"]
    assert draws.mean(axis=0) == pytest.approx([-7, 1], abs=0.06)
    x, variance = draws[:3].T
    expected = stats.norm.logpdf(x, -7, np.sqrt(variance / 2)) + stats.invgamma.logpdf(variance, 5, scale=4)
    assert specification.logpdf({"v": draws[:3]}) == pytest.approx(expected)


def compute_von_mises_density(x, centre, kappa):
    return np.exp(kappa * (np.cos(x - centre) - 1)) / (2 * np.pi * special.i0e(kappa))


def compute_wrapped_cauchy_density(x, centre, scale):
    return np.sinh(scale) / (np.cosh(scale) - np.cos(x - centre)) / (2 * np.pi)


@pytest.mark.parametrize(
    ("make_distribution", "compute_density", "parameter"),
    [
        (lambda centre, kappa: stats.vonmises(kappa, centre), compute_von_mises_density, 2),
        (lambda centre, kappa: stats.vonmises(kappa=kappa, loc=centre), compute_von_mises_density, 55),
        (stats.cauchy, compute_wrapped_cauchy_density, 0.5),
    ],
)
@settings(max_examples=5)
@given(centre=st.floats(-9, 9), lower=st.sampled_from([-np.pi, 0.0]))
def test_the_distribution_of_an_angle_is_wrapped(make_distribution, compute_density, parameter, centre, lower):
    space = make_space({"x": (), "other": ()}, angles={"x": lower})
    specification = read_claim(space, {"x": make_distribution(centre, parameter)})
    marginal, probabilities = specification.marginals["x"], np.array([0.1, 0.5, 0.8])
    quantiles = marginal.quantile(probabilities[:, None])
    integrals = [integrate.quad(compute_density, lower, end, (centre, parameter))[0] for end in quantiles[:, 0]]
    assert integrals == pytest.approx(probabilities, abs=1e-7)
    assert np.exp(marginal.logpdf(quantiles)) == pytest.approx(compute_density(quantiles, centre, parameter), rel=1e-6)
    draws = specification.draws(np.random.default_rng(0), 4000)["x"]
    assert np.mean((lower <= draws) & (draws <= quantiles), axis=1) == pytest.approx(probabilities, abs=0.04)
