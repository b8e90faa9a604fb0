"""Interval bounds and factor tables against the model's own log density."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from .analysis_helpers import add_potential, describe_model

DATA = np.array([0.3, -1.2, 0.8, 2.0])
TRANSITIONS = np.array([[0.7, 0.3, 0], [0.1, 0.6, 0.3], [0.2, 0.2, 0.6]])
CONTINUOUS_MODELS = {
    "spike": lambda: pm.NormalMixture("x", w=[0.1, 0.9], mu=[1, 0], sigma=[0.01, 1]),
    "Student t": lambda: pm.StudentT("y", 3, mu=pm.Normal("x"), sigma=pm.HalfCauchy("sd", 1), observed=DATA),
    "tone": lambda: pm.Normal("y", pm.Normal("x") * pt.sin(pm.Uniform("f", 0, 3) * np.arange(4)), observed=DATA),
    "gamma shape": lambda: pm.Gamma("y", pm.Exponential("x", 1), 2, observed=np.abs(DATA)),
    "beta-binomial": lambda: pm.Binomial("y", 7, pm.Beta("x", 0.5, 2), observed=3),
    "moving support": lambda: pm.Uniform("y", 0, pm.Exponential("x", 1), observed=0.5),
    "clip with an unknown bound": add_potential(lambda x: pt.clip(x[0], x[1], 0.0), 2),
    "truncated": lambda: pm.TruncatedNormal("y", pm.Normal("x"), 1, lower=-2, observed=DATA),
}


def create_assessor(define):
    model, block = describe_model(define)
    return model, model.analyze_graph().create_cell_assessor(block)


@pytest.mark.parametrize("define", CONTINUOUS_MODELS.values(), ids=CONTINUOUS_MODELS)
def test_bounds_contain_the_log_density_in_random_parallelograms(define):
    (model, assess), rng = create_assessor(define), np.random.default_rng(0)
    cell_count, dimension = 200, model.coordinate_count
    centres = rng.normal(0, 1.5, (cell_count, 1, dimension))
    edges = 10 ** rng.uniform(-4, 0.5, (cell_count, 1, 1)) * rng.normal(size=(cell_count, dimension, dimension))
    assessment = assess(centres + np.array(list(product((-1, 1), repeat=dimension))) @ edges)
    points = centres + rng.uniform(-1, 1, (50, dimension)) @ edges
    for bound, jacobian in ((assessment.max_log_density, True), (assessment.max_log_density_without_jacobian, False)):
        highest = model.log_density(points, jacobian=jacobian).max(axis=1)
        assert np.all((bound >= highest) | np.isclose(bound, highest, rtol=1e-9))
        assert np.nanmedian(bound - highest) < 1


@pytest.mark.parametrize(
    ("potential", "flag"),
    [
        (lambda x: pt.switch(x > 1, 2, 0), "has_jump"),
        (lambda x: abs(x - 1), "has_branch"),
        (lambda x: 5 * pt.exp(-1e8 * (x - 1) ** 2), "is_steep"),
    ],
)
def test_only_the_cell_that_holds_a_feature_is_flagged(potential, flag):
    _, assess = create_assessor(add_potential(potential))
    assessment = assess(np.array([[-1, 0.5], [0.5, 1.7], [1.7, 3]])[..., None])
    assert getattr(assessment, flag).tolist() == [False, True, False]


def define_markov_chain():
    state = pm.Categorical("state0", [0.5, 0.2, 0.3])
    for index, value in enumerate(DATA, start=1):
        state = pm.Categorical(f"state{index}", pt.as_tensor(TRANSITIONS)[state])
        pm.Normal(f"y{index}", state - 1.0, observed=value)


def define_ring():
    spins = 2 * pm.Bernoulli("x", 0.3, shape=5) - 1
    pm.Potential("coupling", 0.7 * spins * pt.roll(spins, 1))


def define_unequal_ranges():
    total = pm.DiscreteUniform("a", -2, 1) * pm.Binomial("b", 2, 0.4) + pm.DiscreteUniform("c", 3, 7)
    pm.Normal("y", total, observed=4.2)


@pytest.mark.parametrize(
    ("define", "scope_size"), [(define_markov_chain, 2), (define_ring, 2), (define_unequal_ranges, 3)]
)
def test_factors_sum_to_the_log_density_up_to_a_constant(define, scope_size):
    model, block = describe_model(define)
    lower, upper = model.limits
    factors = model.analyze_graph().tabulate_factors(block, lower, model.limits)
    offsets = np.array(list(np.ndindex(*(upper - lower + 1).astype(int))))
    total = sum(table[tuple(offsets[:, variables].T)] for variables, table in factors)
    expected = model.log_density(lower + offsets)
    assert_allclose(total - total.max(), expected - expected.max(), atol=1e-10)
    assert max(len(factor.variables) for factor in factors) == scope_size


@pytest.mark.parametrize(
    "define",
    [lambda: pm.Poisson("x", 3), lambda: pm.Normal("y", pm.Bernoulli("x", 0.5, shape=30).sum(), observed=3)],
    ids=["unbounded range", "term of 30 variables"],
)
def test_oversized_factors_are_not_tabulated(define):
    model, block = describe_model(define)
    assert model.analyze_graph().tabulate_factors(block, model.limits[0], model.limits) is None
