"""Funnels and curved ridges. The path of a search or a chain in one depends on the seed, so most tests use several."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from bayesverify.comparisons import Cause, compare
from bayesverify.comparisons.backend.model import CompiledModel
from bayesverify.comparisons.modes.integrability import has_infinite_mass
from bayesverify.comparisons.modes.search import find_modes
from bayesverify.comparisons.modes.starts import draw_dispersed_points, filter_feasible_points
from scipy import special, stats

SEEDS = range(6)
EIGHT = np.array([-4.0, 3, 0.5, 6, -2, 1, -7, 4])


def create_log_uniform_scale():
    scale = pm.HalfFlat("scale")
    pm.Potential("prior", -pt.log(scale) - scale**2 / 50)
    return scale


def create_scale_from_logarithm(log_scale):
    return pm.Deterministic("scale", pt.exp(log_scale))


# Each scale's prior, and the log density of u = log scale.
PRIORS = {
    "half-normal": (lambda: pm.HalfNormal("scale", 5), lambda u: u - np.exp(2 * u) / 50),
    "gamma": (lambda: pm.Gamma("scale", 0.3, 0.3), lambda u: 0.3 * (u - np.exp(u))),
    "log-laplace": (lambda: create_scale_from_logarithm(pm.Laplace("u", 0, 0.5)), lambda u: -2 * np.abs(u)),
    "log-normal": (lambda: create_scale_from_logarithm(pm.Normal("u", 0, 3)), lambda u: -(u**2) / 18),
    "1/scale": (create_log_uniform_scale, None),
    "flat log": (lambda: create_scale_from_logarithm(pm.Flat("u")), None),
}


def build_hierarchy(prior, y, centre=0.0, *, centred=True):
    with pm.Model() as model:
        scale = PRIORS[prior][0]()
        mean = pm.Normal("mean", 3, 2) if centre == "free" else centre
        shape = len(y)
        effects = pm.Normal("x", mean, scale, shape=shape) if centred else mean + scale * pm.Normal("z", shape=shape)
        pm.Normal("y", effects, 1, observed=np.add(y, 3 if centre == "free" else centre))
    return model


def compute_mean_scale(prior, y):
    """The scale has a one-dimensional marginal once the effects are integrated out."""
    u = np.linspace(-200, 40, 240_001)
    likelihood = stats.norm.logpdf(np.array(y)[:, None], 0, np.hypot(np.exp(u), 1)).sum(axis=0)
    return special.softmax(likelihood + PRIORS[prior][1](u)) @ np.exp(u)


@pytest.mark.parametrize(
    ("prior", "centre", "centred"),
    [("half-normal", 0, False), ("half-normal", 0, True), ("gamma", 7.3, True), ("log-normal", 7.3, True)],
)
def test_mean_of_group_scale_is_decided(prior, centre, centred):
    model, expected = build_hierarchy(prior, EIGHT, centre, centred=centred), compute_mean_scale(prior, EIGHT)
    for seed in SEEDS[:3]:
        compare(model, mmse={"scale": expected}, seed=seed).assert_agrees()
    assert compare(model, mmse={"scale": expected + 0.2}).verdict == "disagree"


@pytest.mark.parametrize("centre", [0, 7.3])
def test_funnel_with_no_mass_at_small_scales_is_decided_without_sampling(centre):
    model, expected = build_hierarchy("log-normal", [12], centre), compute_mean_scale("log-normal", [12])
    for seed in SEEDS:
        compare(model, mmse={"scale": expected}, sample=False, seed=seed).assert_agrees()


@pytest.mark.parametrize(
    ("prior", "y", "centre"), [("half-normal", 1, 0), ("gamma", 1, 0), ("gamma", 9, 0), ("log-laplace", 1, 7.3)]
)
def test_funnel_with_mass_at_small_scales_is_proper_and_its_mean_is_not_refuted(prior, y, centre):
    """The density is confirmed only if the posterior counts as proper."""

    def compute_logpdf(values):
        x, scale = values["x"][0], values["scale"] if "scale" in values else np.exp(values["u"])
        log_prior = PRIORS[prior][1](np.log(scale)) - (0 if "u" in values else np.log(scale))
        return log_prior + stats.norm.logpdf(x, centre, scale) + stats.norm.logpdf(y + centre, x)

    model, expected = build_hierarchy(prior, [y], centre), compute_mean_scale(prior, [y])
    assert compare(model, logpdf=compute_logpdf, sample=False).verdict == "agree"
    for seed in SEEDS:
        (check,) = compare(model, mmse={"scale": expected}, sample=False, seed=seed).checks
        assert check.verdict != "disagree" and check.cause is not Cause.UNDEFINED


@pytest.mark.parametrize("prior", ["1/scale", "flat log"])
@pytest.mark.parametrize(("y", "centre"), [([1], 7.3), ([9], 0), (EIGHT, 0), (EIGHT, "free")])
def test_a_group_scale_that_is_flat_in_its_logarithm_is_improper(prior, y, centre):
    """With informative data the chains never reach small scales, and would confirm the mean of the rest."""
    model = build_hierarchy(prior, y, centre)
    for seed in SEEDS:
        result = compare(model, mmse={"scale": 4.0}, seed=seed)
        assert {check.cause for check in result.checks} == {Cause.UNDEFINED}


def test_cancellation_at_large_concentration_does_not_make_posterior_improper():
    counts = np.array([0, 0, 1, 2, 2, 4, 5, 9, 6, 3])
    with pm.Model() as model:
        concentration = pm.Pareto("concentration", 1.5, 1)
        rates = pm.Beta("rates", 0.2 * concentration, 0.8 * concentration, shape=10)
        pm.Binomial("y", 20, rates, observed=counts)
    compiled = CompiledModel(model)
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        with np.errstate(all="ignore"):
            search = find_modes(
                compiled, filter_feasible_points(compiled, draw_dispersed_points(compiled, rng), rng), rng
            )
        assert not has_infinite_mass(compiled, search.modes[0])


@pytest.mark.parametrize("value", [0, 1])
def test_unbounded_joint_density_has_no_map(value):
    model = build_hierarchy("half-normal", [1, 2, 0])
    for seed in SEEDS:
        result = compare(model, map={"x": np.full(3, value), "scale": value}, sample=False, seed=seed)
        assert {check.cause for check in result.checks} == {Cause.UNDEFINED}


def test_divergent_sampler_does_not_refute_mean_of_neals_funnel():
    """The log density at x = 0 is -v² / 18 - 9 v / 2, which is highest at v = -40.5."""
    with pm.Model() as model:
        pm.Normal("x", 0, pt.exp(pm.Normal("log_scale", 0, 3) / 2), shape=9)
    assert compare(model, mmse={"log_scale": 0}, max_draws=20_000).verdict != "disagree"
    assert compare(model, map={"log_scale": 0, "x": np.zeros(9)}, sample=False).verdict == "disagree"


def test_high_curvature_posterior_is_not_rejected():
    """On this seed two consecutive sampling rounds miss the last 2 sd of the tail, with a good R-hat."""
    with pm.Model() as model:
        pm.Normal("b", pm.Normal("a", 1, 1) ** 2, 0.02)
    assert compare(model, mmse={"b": 2}, seed=1, max_draws=22_000).verdict != "disagree"
    assert compare(model, map={"a": 1, "b": 1}, sample=False).verdict == "agree"
