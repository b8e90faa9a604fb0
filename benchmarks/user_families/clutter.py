"""Measurements that are either of the target or of a broad background (Minka 2001). The slip trusts them all."""

import itertools
from functools import partial

import numpy as np
import pymc as pm
from scipy import special, stats

from .numerics import compute_normal_logpdf, compute_normal_pdf, find_vector_modes, integrate_density, select_modes
from .problem import Problem, Units, draw_log_uniform, draw_size, register_family
from .summaries import summarize_density, summarize_discrete, summarize_marginal, summarize_mixture


def draw_measurements(rng: np.random.Generator, clutter_rate: float, clutter_sd: float, shape: tuple) -> np.ndarray:
    """Draw rows from N(target, 1) or, with probability `clutter_rate`, from N(0, clutter_sd²)."""
    data = rng.normal(0, clutter_sd / 2, shape[1:]) + rng.normal(size=shape)
    is_clutter = rng.random(shape[0]) < clutter_rate
    data[is_clutter] = rng.normal(0, clutter_sd, shape)[is_clutter]
    return data


def build_edges(data: np.ndarray, prior_sd: float) -> np.ndarray:
    """Return edges on ±10 prior sd, at most 4 noise sd apart near a measurement."""
    near_data = 4 * np.unique(np.round(data / 4)[:, None] + np.arange(-2, 3))
    return np.union1d(near_data, prior_sd * np.array([-10, -5, 5, 10]))


@register_family
def generate_clutter_scalar(rng: np.random.Generator, units: Units) -> Problem:
    rate, clutter_sd = rng.uniform(0.2, 0.7), draw_log_uniform(rng, 3, 300)
    data = draw_measurements(rng, rate, clutter_sd, (draw_size(rng, 5, 20),))

    def compute_log_density(x):
        likelihoods = (1 - rate) * compute_normal_pdf(data, x[:, None]) + rate * compute_normal_pdf(data, 0, clutter_sd)
        return compute_normal_logpdf(x, 0, clutter_sd) + np.log(likelihoods).sum(axis=1)

    def define_model(x):
        components = [pm.Normal.dist(x, units.scale), pm.Normal.dist(units.offset, units.scale * clutter_sd)]
        pm.Mixture("y", [1 - rate, rate], components, observed=units.convert(data))

    truth = summarize_density(compute_log_density, build_edges(data, clutter_sd))
    return Problem(
        {"x": partial(pm.Normal, mu=units.offset, sigma=units.scale * clutter_sd)},
        define_model,
        {"x": truth.add_slips(mmse=data.sum() / (data.size + clutter_sd**-2)).convert(units)},
    )


@register_family
def generate_clutter_plane(rng: np.random.Generator, units: Units) -> Problem:
    """A position in the plane, with the likelihood written as a Potential."""
    rate, clutter_sd = rng.uniform(0.2, 0.6), draw_log_uniform(rng, 3, 12)
    data = draw_measurements(rng, rate, clutter_sd, (draw_size(rng, 3, 6), 2))
    background = rate * compute_normal_pdf(data, 0, clutter_sd).prod(axis=1)

    def compute_log_density(east, north):
        likelihood = 1.0
        for point, clutter in zip(data, background, strict=True):
            likelihood *= (1 - rate) * compute_normal_pdf(east, point[0]) * compute_normal_pdf(
                north, point[1]
            ) + clutter
        return (
            compute_normal_logpdf(east, 0, clutter_sd)
            + compute_normal_logpdf(north, 0, clutter_sd)
            + np.log(likelihood)
        )

    def define_model(east, north):
        target = pm.logp(pm.Normal.dist(pm.math.stack([east, north]), units.scale), units.convert(data)).sum(axis=1)
        clutter = np.log(background / units.scale**2)
        pm.Potential("likelihood", pm.math.logaddexp(np.log(1 - rate) + target, clutter).sum())

    marginals = integrate_density(compute_log_density, *(build_edges(column, clutter_sd) for column in data.T))
    grid = np.meshgrid(*(marginal.nodes[::3] for marginal in marginals), indexing="ij", sparse=True)
    values = compute_log_density(*grid)
    highest = [axis.ravel()[i] for axis, i in zip(grid, np.unravel_index(values.argmax(), values.shape), strict=True)]
    modes = find_vector_modes(lambda x: compute_log_density(x[..., 0], x[..., 1]), [highest, *data])
    prior = partial(pm.Normal, mu=units.offset, sigma=units.scale * clutter_sd)
    truths = {
        name: summarize_marginal(marginals[axis]).add_map(*(None if mode is None else mode[axis] for mode in modes))
        for axis, name in enumerate(["east", "north"])
    }
    return Problem(
        {"east": prior, "north": prior}, define_model, {name: t.convert(units) for name, t in truths.items()}
    )


@register_family
def generate_outlier_labels(rng: np.random.Generator, units: Units) -> Problem:
    """A mean, and a Bernoulli label that widens the noise of each measurement. Solved by enumerating the labels."""
    size = draw_size(rng, 4, 9)
    rate, outlier_sd, prior_sd = rng.uniform(0.1, 0.4), rng.uniform(4, 20), rng.uniform(3, 10)
    data = rng.normal(rng.normal(0, prior_sd), np.where(rng.random(size) < rate, outlier_sd, 1))
    labels = np.array(list(itertools.product([0, 1], repeat=size)))
    noise_sds = np.where(labels, outlier_sd, 1)
    sds = (prior_sd**-2 + (noise_sds**-2).sum(axis=1)) ** -0.5
    means = sds**2 * (data / noise_sds**2).sum(axis=1)
    log_terms = stats.bernoulli.logpmf(labels, rate) + compute_normal_logpdf(data, means[:, None], noise_sds)
    log_profile = log_terms.sum(axis=1) + compute_normal_logpdf(means, 0, prior_sd)
    weights = special.softmax(log_profile + np.log(sds))
    best, second = select_modes(range(len(labels)), log_profile)
    is_outlier = summarize_discrete(np.stack([weights @ (1 - labels), weights @ labels], axis=-1))
    mean = summarize_mixture(weights, stats.norm, loc=means, scale=sds).add_slips(mmse=means[0])
    if best is not None:
        is_outlier, mean = is_outlier.add_map(labels[best], labels[second]), mean.add_map(means[best], means[second])

    def define_model(mean, is_outlier):
        sd = pm.math.switch(is_outlier, units.scale * outlier_sd, units.scale)
        pm.Normal("y", mean, sd, observed=units.convert(data))

    return Problem(
        {
            "mean": partial(pm.Normal, mu=units.offset, sigma=units.scale * prior_sd),
            "is_outlier": partial(pm.Bernoulli, p=rate, shape=size),
        },
        define_model,
        {"mean": mean.convert(units), "is_outlier": is_outlier},
    )
