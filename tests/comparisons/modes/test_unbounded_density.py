"""A local mode is no MAP where the density is unbounded, or has its supremum at infinity."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from bayesverify.comparisons import compare
from bayesverify.comparisons.backend.model import CompiledModel
from bayesverify.comparisons.core.verdict import Cause
from bayesverify.comparisons.modes.map_optimizer import MapOptimizer
from bayesverify.comparisons.modes.problem import create_problem
from scipy import optimize, special, stats

RNG = np.random.default_rng(2)
CLUSTERS = np.concatenate([RNG.normal(-3, 1, 15), RNG.normal(3, 1, 15)])
DESIGN = RNG.normal(size=(20, 4)) + RNG.normal(size=(20, 1))


def check_mode(define, *arguments):
    with pm.Model() as model:
        mode = define(*arguments)
    return compare(model, map=mode, sample=False, seed=0)


def assert_is_undefined(result):
    assert result.verdict == "inconclusive" and {check.cause for check in result.checks} == {Cause.UNDEFINED}, result


def define_gamma_offset(shape):
    observed = np.array([15, 16, 14])
    pm.Normal("y", pm.Gamma("t", shape, 1) + pm.Normal("z", shape=3), 1, observed=observed)
    t = optimize.brentq(lambda t: (shape - 1) / t - 1 + 1.5 * (15 - t), 5, 20)
    return {"t": t, "z": (observed - t) / 2}


def define_beta_offset(shape):
    observed = np.array([29, 30, 31])
    pm.Normal("y", 100 * pm.Beta("p", 1, shape) + pm.Normal("z", shape=3), 1, observed=observed)
    p = optimize.brentq(lambda p: (1 - shape) / (1 - p) + 150 * (30 - 100 * p), 0.1, 0.5, xtol=1e-15)
    return {"p": p, "z": (observed - 100 * p) / 2}


def define_mixture(least_sd):
    means, sds = pm.Uniform("mu", [-10, 0], [0, 10]), pm.Uniform("s", least_sd, 10, shape=2)
    pm.NormalMixture("y", w=[0.5, 0.5], mu=means, sigma=sds, observed=CLUSTERS)
    mu, s = np.array([-3.0, 3]), np.ones(2)
    for _ in range(500):  # expectation maximisation
        weights = special.softmax(stats.norm.logpdf(CLUSTERS[:, None], mu, s), axis=1)
        mu = CLUSTERS @ weights / weights.sum(axis=0)
        s = np.sqrt((weights * (CLUSTERS[:, None] - mu) ** 2).sum(axis=0) / weights.sum(axis=0))
    return {"mu": mu, "s": s}


def define_hierarchy(shape):
    """The data are so precise that no search descends the funnel, in which the density is ∝ tau^(shape - 6)."""
    observed = np.array([-20.0, -10, 0, 10, 20])
    tau = pm.Gamma("tau", shape, 0.3)
    pm.Normal("y", pm.Normal("theta", pm.Flat("mu"), tau, shape=5), 0.1, observed=observed)
    mode = optimize.brentq(lambda t: (shape - 6) / t - 0.3 + t * (observed @ observed) / (t**2 + 0.01) ** 2, 2, 99)
    return {"tau": mode, "mu": 0, "theta": observed * mode**2 / (mode**2 + 0.01)}


def define_single_observation_group():
    """The first group has one observation, so its sd can tend to zero."""
    groups, observed = np.array([0, 1, 1, 1]), np.array([5.0, 1, 2, 3])
    pm.Normal("y", pm.Normal("mu", 0, 0.1, shape=2)[groups], pm.HalfNormal("s", 5, shape=2)[groups], observed=observed)
    return {"mu": [0, 0], "s": [4, 2]}


@pytest.mark.parametrize(
    ("define", "argument"),
    [
        (define_gamma_offset, 0.5),
        (define_gamma_offset, 0.95),
        (define_beta_offset, 0.5),
        (define_mixture, 0),
        (define_hierarchy, 2),
    ],
)
def test_local_mode_of_an_unbounded_density_is_undefined(define, argument):
    assert_is_undefined(check_mode(define, argument))


def test_group_with_one_observation_has_no_mode():
    assert_is_undefined(check_mode(define_single_observation_group))


@pytest.mark.parametrize(
    ("define", "argument"),
    [
        (define_gamma_offset, 1),
        (define_gamma_offset, 2),
        (define_beta_offset, 1),
        (define_mixture, 0.3),
        (define_hierarchy, 6),
    ],
)
def test_mode_of_a_bounded_density_agrees(define, argument):
    result = check_mode(define, argument)
    assert result.verdict == "agree", result


@pytest.mark.parametrize("length", [1, 1e3, 1e5])
def test_complete_separation_has_no_mode(length):
    direction = np.array([1, -1, 0.5, 2])
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=DESIGN @ pm.Flat("b", shape=4), observed=DESIGN @ direction > 0)
    assert_is_undefined(compare(model, map={"b": length * direction}, sample=False, seed=0))


@pytest.mark.parametrize("length", [20, 1e3])
def test_quasi_complete_separation_has_no_mode(length):
    """The likelihood rises along (1, -1, 0), and has a finite maximum across that direction."""
    design = np.array([[1, 1, 0]] * 3 + [[0, 0, 1]] * 3 + [[1, 0, 0]] * 2)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=design @ pm.Flat("b", shape=3), observed=[1, 1, 0, 1, 1, 0, 1, 1])
    assert_is_undefined(
        compare(model, map={"b": np.log(2) * np.array([0, 1, 1]) + [length, -length, 0]}, sample=False, seed=0)
    )


def test_rise_toward_a_finite_bound_is_not_a_pole():
    """The narrow mode limits the range of the line search, so from a distant start it ends while still rising."""
    with pm.Model() as model:
        x = pm.Uniform("x", 0, 1)
        pm.Potential("density", pt.logaddexp(100 - ((x - 0.3) / 1e-5) ** 2 / 2, 1000 * (x - 1)))
    problem = create_problem(CompiledModel(model), [0])
    with np.errstate(all="ignore"):
        optima = MapOptimizer(problem.model, problem.search).refine_all(np.linspace(8, 13, 11)[:, None])
    assert max(optimum.log_density for optimum in optima) == pytest.approx(0, abs=0.5)


@pytest.mark.parametrize(("shape", "expected"), [(0.5, "inconclusive"), (2, "agree")])
def test_pole_of_a_variable_without_a_transform_is_found(shape, expected):
    """A gamma prior with a shape under 1 is unbounded at 0. The claim is the interior local maximum."""
    data = np.array([15.0, 16, 14])
    with pm.Model() as model:
        level = pm.Gamma("level", shape, 1, default_transform=None)
        pm.Normal("y", level + pm.Normal("offsets", shape=3), 1, observed=data)
    mode = np.roots([-1.5, 1.5 * data.mean() - 1, shape - 1]).max()
    assert compare(model, map={"level": mode, "offsets": (data - mode) / 2}, sample=False).verdict == expected
