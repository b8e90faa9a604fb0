"""Textbook conjugate models that are not among the built-in ones."""

from functools import partial

import numpy as np
import pymc as pm
from scipy import stats

from .problem import Problem, Units, draw_log_uniform, draw_size, register_family
from .summaries import summarize_discrete, summarize_distribution


@register_family
def generate_unknown_variance(rng: np.random.Generator, units: Units) -> Problem:
    """An inverse gamma posterior. With two measurements its variance can be infinite."""
    shape, prior_scale = rng.uniform(0.6, 3), rng.uniform(0.5, 3)
    data = rng.normal(size=draw_size(rng, 2, 15))
    alpha, beta = shape + data.size / 2, prior_scale + data @ data / 2
    truth = summarize_distribution(stats.invgamma(alpha, scale=beta)).add_map(beta / (alpha + 1), beta / alpha)
    return Problem(
        {"variance": partial(pm.InverseGamma, alpha=shape, beta=units.scale**2 * prior_scale)},
        lambda variance: pm.Normal("y", units.offset, pm.math.sqrt(variance), observed=units.convert(data)),
        {"variance": truth.add_slips(mmse=beta / alpha).rescale(units.scale**2)},
    )


@register_family
def generate_normal_gamma(rng: np.random.Generator, units: Units) -> Problem:
    """Group means with a common unknown precision, which also scales their prior."""
    size, replicate_count = draw_size(rng, 1, 4, 15), 4
    shape, rate, prior_count = rng.uniform(1, 4), rng.uniform(1, 4), draw_log_uniform(rng, 0.05, 2)
    data = rng.normal(rng.normal(0, prior_count**-0.5, size), size=(replicate_count, size))
    count = prior_count + replicate_count
    center = data.sum(axis=0) / count
    alpha, beta = shape + data.size / 2, rate + ((data**2).sum() - count * center @ center) / 2
    means = summarize_distribution(stats.t(2 * alpha, center, np.sqrt(beta / (alpha * count)))).add_map(center)
    precision = summarize_distribution(stats.gamma(alpha, scale=1 / beta))
    precision = precision.add_map((alpha - 1 + size / 2) / beta, slip=(alpha - 1) / beta)

    def define_model(precision):
        means = pm.Normal("means", units.offset, tau=prior_count * precision, shape=size)
        pm.Normal("y", means, tau=precision, observed=units.convert(data))

    return Problem(
        {"precision": partial(pm.Gamma, alpha=shape, beta=units.scale**2 * rate)},
        define_model,
        {"means": means.convert(units), "precision": precision.rescale(units.scale**-2)},
    )


@register_family
def generate_censored_lifetimes(rng: np.random.Generator, units: Units) -> Problem:
    """Right-censored exponential lifetimes. The slip counts the censored ones as failures."""
    shape, prior_rate, limit = rng.uniform(1.2, 4), rng.uniform(0.5, 3), rng.uniform(0.5, 2)
    data = np.minimum(rng.exponential(size=draw_size(rng, 6, 20)), limit)
    alpha, beta = shape + np.count_nonzero(data < limit), prior_rate + data.sum()
    truth = summarize_distribution(stats.gamma(alpha, scale=1 / beta)).add_map((alpha - 1) / beta)

    def define_model(rate):
        pm.Censored("y", pm.Exponential.dist(rate), lower=None, upper=units.scale * limit, observed=units.scale * data)

    return Problem(
        {"rate": partial(pm.Gamma, alpha=shape, beta=units.scale * prior_rate)},
        define_model,
        {"rate": truth.add_slips(mmse=(shape + data.size) / beta).rescale(1 / units.scale)},
    )


@register_family
def generate_geometric_trials(rng: np.random.Generator, units: Units) -> Problem:
    prior_alpha, prior_beta = rng.uniform(0.5, 3), rng.uniform(1.2, 4)
    data = rng.geometric(draw_log_uniform(rng, 1e-3, 0.7), draw_size(rng, 3, 12))
    alpha, beta = prior_alpha + data.size, prior_beta + (data - 1).sum()
    truth = summarize_distribution(stats.beta(alpha, beta)).add_map((alpha - 1) / (alpha + beta - 2))
    return Problem(
        {"p": partial(pm.Beta, alpha=prior_alpha, beta=prior_beta)},
        lambda p: pm.Geometric("trials", p, observed=data),
        {"p": truth.add_slips(mmse=alpha / (alpha + beta + data.size))},
        has_units=False,
    )


@register_family
def generate_lognormal_gain(rng: np.random.Generator, units: Units) -> Problem:
    """A log-normal posterior. The slips take its median for its mean and its mode."""
    prior_sd, noise_sd = rng.uniform(0.5, 2), rng.uniform(0.3, 1.5)
    logs = rng.normal(rng.normal(0, prior_sd), noise_sd, draw_size(rng, 1, 6))
    variance = 1 / (prior_sd**-2 + logs.size / noise_sd**2)
    median = np.exp(variance * logs.sum() / noise_sd**2)
    truth = summarize_distribution(stats.lognorm(np.sqrt(variance), scale=median))
    return Problem(
        {"gain": partial(pm.LogNormal, mu=np.log(units.scale), sigma=prior_sd)},
        lambda gain: pm.LogNormal("y", pm.math.log(gain), noise_sd, observed=units.scale * np.exp(logs)),
        {"gain": truth.add_map(median * np.exp(-variance), median).add_slips(mmse=median).rescale(units.scale)},
    )


@register_family
def generate_thinned_count(rng: np.random.Generator, units: Units) -> Problem:
    """A Poisson number of particles, each detected with a known probability. The undetected ones are Poisson."""
    rate, efficiency = draw_log_uniform(rng, 3, 300), rng.uniform(0.1, 0.8)
    detected, missed_rate = rng.poisson(rate * efficiency), rate * (1 - efficiency)
    probabilities = stats.poisson.pmf(np.arange(int(missed_rate + 12 * np.sqrt(missed_rate)) + 30), missed_rate)
    truth = summarize_discrete(probabilities / probabilities.sum(), first_value=detected)
    return Problem(
        {"count": partial(pm.Poisson, mu=rate)},
        lambda count: pm.Binomial("detected", count, efficiency, observed=detected),
        {"count": truth.add_map(detected + int(missed_rate)).add_slips(mmse=detected / efficiency)},
        has_units=False,
    )
