"""Heavy-tailed likelihoods and priors."""

from functools import partial

import numpy as np
import pymc as pm
from scipy import stats

from .numerics import (
    build_positive_edges,
    build_sinh_edges,
    compute_nodes,
    compute_normal_logpdf,
    compute_weights,
    find_vector_modes,
    integrate_density,
)
from .problem import Problem, Units, draw_log_uniform, draw_size, register_family
from .summaries import summarize_density, summarize_marginal, summarize_mixture


@register_family
def generate_cauchy_location(rng: np.random.Generator, units: Units) -> Problem:
    """A Cauchy prior and a few Cauchy measurements: polynomial tails, and often several modes."""
    prior_scale = draw_log_uniform(rng, 1, 20)
    data = rng.normal(0, prior_scale) + rng.standard_cauchy(draw_size(rng, 2, 7))

    def compute_log_density(x):
        return -np.log(1 + (x / prior_scale) ** 2) - np.log(1 + (data - x[:, None]) ** 2).sum(axis=1)

    truth = summarize_density(compute_log_density, np.append(build_sinh_edges(np.median(data), 1, 1e9), [0, *data]))
    return Problem(
        {"x": partial(pm.Cauchy, alpha=units.offset, beta=units.scale * prior_scale)},
        lambda x: pm.Cauchy("y", x, units.scale, observed=units.convert(data)),
        {"x": truth.add_slips(mmse=data.mean(), mmae=np.median(data)).convert(units)},
    )


@register_family
def generate_prior_data_conflict(rng: np.random.Generator, units: Units) -> Problem:
    """A narrow Student t prior, and a Gaussian measurement far from it."""
    degrees, prior_scale, data = (
        rng.uniform(1, 5),
        draw_log_uniform(rng, 0.03, 1),
        rng.uniform(1, 7) * rng.choice([-1, 1]),
    )

    def compute_log_density(x):
        return compute_normal_logpdf(x, data) - (degrees + 1) / 2 * np.log(1 + (x / prior_scale) ** 2 / degrees)

    return Problem(
        {"x": partial(pm.StudentT, nu=degrees, mu=units.offset, sigma=units.scale * prior_scale)},
        lambda x: pm.Normal("y", x, units.scale, observed=units.convert(data)),
        {"x": summarize_density(compute_log_density, build_sinh_edges(0, prior_scale, 20)).convert(units)},
    )


@register_family
def generate_laplace_noise(rng: np.random.Generator, units: Units) -> Problem:
    """The log density is not differentiable at the measurements, and the mode is usually one of them."""
    prior_sd = rng.uniform(1, 6)
    data = rng.laplace(rng.normal(0, prior_sd), size=draw_size(rng, 4, 11))

    def compute_log_density(x):
        residuals = data - x[:, None]
        return compute_normal_logpdf(x, 0, prior_sd) - (residuals * np.sign(residuals.real)).sum(axis=1)

    truth = summarize_density(compute_log_density, np.append(build_sinh_edges(np.median(data), 1, 60), data))
    return Problem(
        {"x": partial(pm.Normal, mu=units.offset, sigma=units.scale * prior_sd)},
        lambda x: pm.Laplace("y", x, units.scale, observed=units.convert(data)),
        {"x": truth.add_slips(mmae=np.median(data)).convert(units)},
    )


@register_family
def generate_student_location_scale(rng: np.random.Generator, units: Units) -> Problem:
    degrees, prior_sd, log_sd = rng.uniform(3, 7), rng.uniform(3, 10), 0.5
    data = rng.normal(0, prior_sd) + rng.standard_t(degrees, draw_size(rng, 6, 14))

    def compute_log_density(location, log_scale):
        """The density of the location and the scale itself, as a function of the scale's logarithm."""
        inverse_variance = np.exp(-2 * log_scale) / degrees
        product = np.prod([1 + (value - location) ** 2 * inverse_variance for value in data], axis=0)
        log_prior = (
            compute_normal_logpdf(location, 0, prior_sd) + compute_normal_logpdf(log_scale, 0, log_sd) - log_scale
        )
        return log_prior - data.size * log_scale - (degrees + 1) / 2 * np.log(product)

    marginals = integrate_density(
        lambda location, scale: compute_log_density(location, np.log(scale)),
        build_sinh_edges(np.median(data), 0.7, 12 * prior_sd),
        np.geomspace(0.01, 300, 14),
    )
    starts = [[value, 0] for value in np.quantile(data, [0.2, 0.5, 0.8])]
    mode, _ = find_vector_modes(lambda x: compute_log_density(x[..., 0], x[..., 1]), starts)
    location, scale = map(summarize_marginal, marginals)
    return Problem(
        {
            "location": partial(pm.Normal, mu=units.offset, sigma=units.scale * prior_sd),
            "scale": partial(pm.LogNormal, mu=np.log(units.scale), sigma=log_sd),
        },
        lambda location, scale: pm.StudentT("y", nu=degrees, mu=location, sigma=scale, observed=units.convert(data)),
        {
            "location": location.add_map(mode[0]).add_slips(mmse=data.mean()).convert(units),
            "scale": scale.add_map(np.exp(mode[1])).rescale(units.scale),
        },
    )


@register_family
def generate_horseshoe(rng: np.random.Generator, units: Units) -> Problem:
    """Non-centered horseshoe priors with a known global scale (Carvalho, Polson and Scott 2010)."""
    size, global_scale = draw_size(rng, 1, 6), draw_log_uniform(rng, 0.2, 2)
    data = rng.normal(size=size) + rng.choice([0, 4], size) * rng.normal(size=size)
    edges = build_positive_edges(1e-9, 1e8)
    prior_sds = compute_nodes(edges)[:, None]
    weights = compute_weights(edges)[:, None] * stats.halfcauchy.pdf(prior_sds, scale=global_scale)
    weights = weights * stats.norm.pdf(data, 0, np.hypot(1, prior_sds))
    gain = prior_sds**2 / (1 + prior_sds**2)
    truth = summarize_mixture(weights / weights.sum(axis=0), stats.norm, loc=gain * data, scale=np.sqrt(gain))

    def define_model(local_scales, z):
        theta = pm.Deterministic("theta", units.scale * global_scale * local_scales * z)
        pm.Normal("y", units.offset + theta, units.scale, observed=units.convert(data))

    return Problem(
        {"local_scales": partial(pm.HalfCauchy, beta=1, shape=size), "z": partial(pm.Normal, shape=size)},
        define_model,
        {"theta": truth.add_slips(mmse=data * global_scale**2 / (1 + global_scale**2)).rescale(units.scale)},
    )
