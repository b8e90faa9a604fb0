"""Probabilities of events, claimed as the means of indicator Deterministics."""

from dataclasses import replace
from functools import partial

import numpy as np
import pymc as pm
from scipy import stats

from .numerics import integrate_density, solve_linear_model
from .problem import Problem, Units, draw_log_uniform, draw_size, register_family
from .summaries import summarize_distribution, summarize_event, summarize_gaussian


@register_family
def generate_event_interval(rng: np.random.Generator, units: Units) -> Problem:
    """The first element of a Gaussian vector lies in a short interval, or is above that interval's center."""
    size, prior_sd = draw_size(rng, 1, 3, 10), rng.uniform(0.5, 3)
    design = rng.normal(size=(size + 2, size))
    data = design @ rng.normal(0, prior_sd, size) + rng.normal(size=size + 2)
    posterior = solve_linear_model(design, data, prior_sd)
    first = stats.norm(posterior.mean[0], posterior.sd[0])
    center, radius = first.ppf(rng.uniform(0.03, 0.97)), posterior.sd[0] * draw_log_uniform(rng, 0.01, 1)

    def define_model(x):
        pm.Deterministic("is_near", abs(x[0] - units.convert(center)) < units.scale * radius)
        pm.Deterministic("is_above", pm.math.switch(x[0] > units.convert(center), 1.0, 0.0))
        observed = units.scale * data + units.offset * design.sum(axis=1)
        pm.Normal("y", pm.math.dot(design, x), units.scale, observed=observed)

    return Problem(
        {"x": partial(pm.Normal, mu=units.offset, sigma=units.scale * prior_sd, shape=size)},
        define_model,
        {
            "is_near": summarize_event(first.cdf(center + radius) - first.cdf(center - radius)),
            "is_above": summarize_event(first.sf(center)),
            "x": replace(summarize_gaussian(posterior.mean, posterior.sd), mmae=None, map=None).convert(units),
        },
    )


@register_family
def generate_event_comparison(rng: np.random.Generator, units: Units) -> Problem:
    """An A/B test: the probability that one conversion rate exceeds the other."""
    trials = rng.integers(10, 400, 2)
    successes = rng.binomial(trials, rng.uniform(0.05, 0.6) * np.array([1, rng.uniform(0.9, 1.2)]))
    control, treatment = (stats.beta(2 + k, 2 + n - k) for n, k in zip(trials, successes, strict=True))
    (marginal,) = integrate_density(control.logpdf, np.linspace(0, 1, 41))

    def define_model(control, treatment):
        pm.Deterministic("is_better", treatment > control)
        pm.Binomial("successes", trials, pm.math.stack([control, treatment]), observed=successes)

    prior = partial(pm.Beta, alpha=2, beta=2)
    truths = {
        "is_better": summarize_event(marginal.masses @ treatment.sf(marginal.nodes)),
        "treatment": summarize_distribution(treatment),
    }
    return Problem({"control": prior, "treatment": prior}, define_model, truths, has_units=False)


@register_family
def generate_event_tail(rng: np.random.Generator, units: Units) -> Problem:
    """A failure rate exceeds a limit, with a probability from 1e-4 to 0.3."""
    shape, prior_rate = rng.uniform(1, 4), rng.uniform(0.5, 3)
    lifetimes = rng.exponential(size=draw_size(rng, 3, 12))
    posterior = stats.gamma(shape + lifetimes.size, scale=1 / (prior_rate + lifetimes.sum()))
    probability = draw_log_uniform(rng, 1e-4, 0.3)

    def define_model(rate):
        pm.Deterministic("exceeds_limit", (rate > posterior.isf(probability) / units.scale).astype("float64"))
        pm.Exponential("lifetimes", rate, observed=units.scale * lifetimes)

    return Problem(
        {"rate": partial(pm.Gamma, alpha=shape, beta=units.scale * prior_rate)},
        define_model,
        {
            "exceeds_limit": summarize_event(probability),
            "rate": summarize_distribution(posterior).rescale(1 / units.scale),
        },
    )
