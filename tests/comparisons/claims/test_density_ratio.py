"""`compare_densities` on posteriors whose density and mode are known in closed form."""

from functools import cache

import numpy as np
import pymc as pm
import pytest
from bayesverify.closed_form import Posterior
from bayesverify.comparisons.backend.model import CompiledModel
from bayesverify.comparisons.claims.density_ratio import compare_densities
from bayesverify.comparisons.claims.parsing.arguments import read_claim
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

TOLERANCE = 1e-6
MEAN, SD = 3.0, 0.1


def compute_ratio(model, centre, scales, claim=None, seed=0, **arguments):
    """`centre` and `scales` describe the posterior in the unconstrained coordinates."""
    specification = read_claim(model.space, claim, **arguments)
    centres = np.array([centre], dtype=float)
    bases = np.diag(np.array(scales, dtype=float))[None]
    return compare_densities(
        model, specification, centres, bases, centres[:0], 1e-15, TOLERANCE, np.random.default_rng(seed)
    )


def compile_model(distribution, *parameters, **keywords):
    with pm.Model() as model:
        distribution("x", *parameters, **keywords)
    return CompiledModel(model)


@cache
def compile_normal(size):
    return compile_model(pm.Normal, MEAN, SD, shape=size)


def compute_normal_ratio(size, claim=None, **arguments):
    return compute_ratio(compile_normal(size), [MEAN] * size, [SD] * size, claim, **arguments)


def compute_log_normal(x, mean=MEAN, sd=SD):
    return -np.sum((x - mean) ** 2, axis=-1) / (2 * sd**2)


def is_confirmed(ratio):
    return ratio.error < TOLERANCE and ratio.rounding < TOLERANCE


def is_refuted(ratio):
    return ratio.error > TOLERANCE + ratio.rounding


@pytest.mark.parametrize("size", [1, 2, 12, 300])
def test_the_constant_is_the_log_normaliser(size):
    ratio = compute_normal_ratio(size, logpdf=lambda x: compute_log_normal(x))
    assert is_confirmed(ratio)
    assert ratio.log_constant == pytest.approx(-size * np.log(SD * np.sqrt(2 * np.pi)), abs=1e-9)


def test_thousands_of_points_are_compared():
    assert compute_normal_ratio(1, {"x": stats.norm([MEAN], SD)}).point_count > 2000


@settings(max_examples=10)
@given(st.floats(-5, -1), st.integers(0, 1000))
def test_the_error_of_a_shifted_claim_is_its_shift_in_sd(log_shift, seed):
    shift = 10**log_shift
    ratio = compute_normal_ratio(1, {"x": stats.norm([MEAN + shift * SD], SD)}, seed=seed)
    assert ratio.error == pytest.approx(shift, rel=0.15)


@pytest.mark.parametrize(("size", "index", "sign"), [(1, 0, 1), (20, 0, -1), (20, 19, 1), (300, 177, -1)])
def test_a_truncated_tail_of_any_coordinate_is_refuted(size, index, sign):
    ratio = compute_normal_ratio(
        size, logpdf=lambda x: compute_log_normal(x) if sign * (x[index] - MEAN) < 4.5 * SD else -np.inf
    )
    assert ratio.error == np.inf and ratio.claim_is_zero


@pytest.mark.parametrize("size", [1, 20])
def test_a_truncation_with_negligible_mass_is_confirmed(size):
    assert is_confirmed(
        compute_normal_ratio(size, logpdf=lambda x: compute_log_normal(x) if x[0] < MEAN + 7.5 * SD else -np.inf)
    )


def test_an_error_in_a_small_part_of_the_bulk_is_refuted():
    def logpdf(x):
        is_inside = np.all(x[3:6] > MEAN + 0.8 * SD)  # 1% of the mass, on no axis
        return compute_log_normal(x) + (0.5 if is_inside else 0)

    assert is_refuted(compute_normal_ratio(8, logpdf=logpdf))


@pytest.mark.parametrize(
    ("other_mean", "other_sd"),
    [
        ([-MEAN], SD),
        ([MEAN + 20 * SD], SD / 30),
        ([MEAN - 4321 * SD], SD),
        ([MEAN + 370 * SD, MEAN - 85 * SD], SD),
        ([MEAN, MEAN, -MEAN, MEAN], SD),
        ([9, -2, 14, 3, 5], SD),
    ],
)
def test_a_second_mode_of_the_claim_is_refuted(other_mean, other_sd):
    def logpdf(x):
        return np.logaddexp(compute_log_normal(x), compute_log_normal(x, np.array(other_mean), other_sd))

    assert is_refuted(compute_normal_ratio(len(other_mean), logpdf=logpdf))


def test_a_formula_is_read_on_the_declared_support():
    model = compile_model(pm.Exponential, 3)
    assert is_confirmed(compute_ratio(model, [-np.log(3)], [1], logpdf=lambda x: -3 * x))
    posterior = Posterior(mmse={"x": 1 / 3}, mmae={}, map={}, sd={}, logpdf=lambda x: np.log(3) - 3 * x)
    assert is_confirmed(compute_ratio(model, [-np.log(3)], [1], posterior))


@pytest.mark.parametrize(
    ("distribution", "parameters", "mode", "logpdf"),
    [
        (pm.Geometric, [0.3], 1, lambda x: x * np.log(0.7)),
        (pm.DiscreteUniform, [2, 9], 4, lambda x: 0.0),
        (pm.Bernoulli, [0.2], 0, lambda x: x * np.log(0.25)),
    ],
)
def test_a_discrete_formula_is_read_within_the_declared_limits(distribution, parameters, mode, logpdf):
    assert is_confirmed(compute_ratio(compile_model(distribution, *parameters), [mode], [], logpdf=logpdf))


def test_a_formula_that_ignores_a_potential_is_refuted():
    with pm.Model() as model:
        pm.Potential("constraint", pm.math.switch(pm.Normal("x") > -2, 0, -np.inf))
    ratio = compute_ratio(CompiledModel(model), [0], [1], logpdf=lambda x: -(x**2) / 2)
    assert is_refuted(ratio) and ratio.model_is_zero


def test_a_scipy_distribution_with_mass_outside_the_support_is_refuted():
    model = compile_model(pm.TruncatedNormal, 0, 1, lower=-4)
    assert is_refuted(compute_ratio(model, [np.log(4)], [0.25], {"x": stats.norm()}))
    assert is_confirmed(compute_ratio(model, [np.log(4)], [0.25], {"x": stats.truncnorm(-4, np.inf)}))


@pytest.mark.parametrize("shape", [0.5, 0.1])
def test_rounding_beside_a_pole_is_not_an_error(shape):
    with pm.Model() as model:
        x = pm.Uniform("x", 2, 5)
        pm.Potential("poles", (shape - 1) * pm.math.log((x - 2) * (5 - x)))
    ratio = compute_ratio(CompiledModel(model), [0], [np.sqrt(2 / shape)], {"x": stats.beta(shape, shape, 2, 3)})
    assert ratio.error < TOLERANCE + ratio.rounding < 1e-3


def test_an_interaction_between_discrete_variables_is_refuted():
    model = compile_model(pm.Bernoulli, 0.2, shape=10)

    def logpdf(x, interaction):
        return x.sum() * special.logit(0.2) + interaction * x[2] * x[7]

    assert is_confirmed(compute_ratio(model, [0] * 10, [], logpdf=lambda x: logpdf(x, 0)))
    assert is_refuted(compute_ratio(model, [0] * 10, [], logpdf=lambda x: logpdf(x, 0.1)))
