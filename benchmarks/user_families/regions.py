"""Constraints, excluded regions and steps in the density. The slips ignore the constraint."""

from functools import partial

import numpy as np
import pymc as pm
from scipy import special, stats

from .numerics import compute_normal_logpdf, integrate_density, select_modes
from .problem import Problem, Units, draw_log_uniform, draw_size, register_family
from .summaries import summarize_distribution, summarize_marginal

STANDARD_EDGES = np.linspace(-12, 12, 13)  # of a standard normal variable


def draw_gaussian_problem(rng: np.random.Generator, size: int | None = None) -> tuple:
    """Return the prior sd, data ~ N(x, 1), and the mean and sd of x given the data without any constraint."""
    prior_sd = rng.uniform(1, 5)
    data = rng.normal(0, prior_sd, size)
    gain = prior_sd**2 / (1 + prior_sd**2)
    return prior_sd, data, gain * data, np.sqrt(gain)


@register_family
def generate_cutout_interval(rng: np.random.Generator, units: Units) -> Problem:
    """An open interval is excluded, so the mode can be on its boundary."""
    prior_sd, data, mean, sd = draw_gaussian_problem(rng)
    center, radius = mean + rng.normal(0, 0.8), draw_log_uniform(rng, 0.01, 1.5)
    ends = center + radius * np.array([-1, 1])
    (marginal,) = integrate_density(
        lambda x: np.where(np.abs(x - center) < radius, -np.inf, compute_normal_logpdf(x, mean, sd)),
        np.append(mean + sd * STANDARD_EDGES, ends),
    )
    modes = select_modes(ends, compute_normal_logpdf(ends, mean, sd)) if abs(mean - center) < radius else (mean,)

    def define_model(x):
        is_excluded = abs(x - units.convert(center)) < units.scale * radius
        pm.Potential("cutout", pm.math.switch(is_excluded, -np.inf, 0))
        pm.Normal("y", x, units.scale, observed=units.convert(data))

    return Problem(
        {"x": partial(pm.Normal, mu=units.offset, sigma=units.scale * prior_sd)},
        define_model,
        {"x": summarize_marginal(marginal).add_map(*modes).add_slips(mmse=mean, mmae=mean).convert(units)},
    )


@register_family
def generate_cutout_disc(rng: np.random.Generator, units: Units) -> Problem:
    """A position in the plane lies outside an open disc."""
    prior_sd, data, mean, sd = draw_gaussian_problem(rng, 2)
    center, radius = mean + rng.normal(0, 0.7, 2), draw_log_uniform(rng, 0.1, 1.5)
    distance = np.linalg.norm(mean - center)
    mode = mean if distance >= radius else center + (mean - center) * radius / distance

    def summarize_axis(axis):
        other = 1 - axis

        def compute_log_density(x):
            half_chord = np.sqrt(np.maximum(radius**2 - (x - center[axis]) ** 2, 0))
            below = special.ndtr((center[other] - half_chord - mean[other]) / sd)
            above = special.ndtr((mean[other] - center[other] - half_chord) / sd)
            return compute_normal_logpdf(x, mean[axis], sd) + np.log(below + above)

        graded = radius * (1 - np.append(0.5 ** np.arange(30), 0))  # the chord has a square-root singularity
        edges = np.concatenate([mean[axis] + sd * STANDARD_EDGES, center[axis] - graded, center[axis] + graded])
        truth = summarize_marginal(*integrate_density(compute_log_density, edges))
        return truth.add_map(mode[axis], mean[axis]).add_slips(mmse=mean[axis]).convert(units)

    def define_model(east, north):
        squared_distance = (east - units.convert(center[0])) ** 2 + (north - units.convert(center[1])) ** 2
        pm.Potential("cutout", pm.math.switch(squared_distance < (units.scale * radius) ** 2, -np.inf, 0))
        pm.Normal("y", pm.math.stack([east, north]), units.scale, observed=units.convert(data))

    prior = partial(pm.Normal, mu=units.offset, sigma=units.scale * prior_sd)
    return Problem(
        {"east": prior, "north": prior}, define_model, {"east": summarize_axis(0), "north": summarize_axis(1)}
    )


@register_family
def generate_ordered_pair(rng: np.random.Generator, units: Units) -> Problem:
    """Two means with low <= high. Where the data contradict the order, the mode pools them."""
    prior_sd, first, _, sd = draw_gaussian_problem(rng)
    data = np.array([first, first + rng.normal(0.3, 1.5)])
    means = sd**2 * data
    mode = means if means[0] <= means[1] else np.full(2, means.mean())

    def summarize_axis(axis, sign):
        (marginal,) = integrate_density(
            lambda x: compute_normal_logpdf(x, means[axis], sd) + special.log_ndtr(sign * (x - means[1 - axis]) / sd),
            mode[axis] + sd * STANDARD_EDGES,
        )
        return summarize_marginal(marginal).add_map(mode[axis], means[axis]).add_slips(mmse=means[axis]).convert(units)

    def define_model(low, high):
        pm.Potential("order", pm.math.switch(low <= high, 0, -np.inf))
        pm.Normal("y", pm.math.stack([low, high]), units.scale, observed=units.convert(data))

    prior = partial(pm.Normal, mu=units.offset, sigma=units.scale * prior_sd)
    return Problem(
        {"low": prior, "high": prior}, define_model, {"low": summarize_axis(0, -1), "high": summarize_axis(1, 1)}
    )


@register_family
def generate_step_penalty(rng: np.random.Generator, units: Units) -> Problem:
    """The log density drops by a finite penalty above a threshold."""
    prior_sd, data, mean, sd = draw_gaussian_problem(rng)
    threshold, penalty = mean + rng.normal(-0.3, 1), draw_log_uniform(rng, 0.2, 8)

    def compute_log_density(x):
        return compute_normal_logpdf(x, mean, sd) - np.where(x > threshold, penalty, 0)

    def define_model(x):
        pm.Potential("penalty", pm.math.switch(x > units.convert(threshold), -penalty, 0))
        pm.Normal("y", x, units.scale, observed=units.convert(data))

    candidates = np.array([mean, threshold])
    truth = summarize_marginal(
        *integrate_density(compute_log_density, np.append(mean + sd * STANDARD_EDGES, threshold))
    )
    truth = truth.add_map(*select_modes(candidates, compute_log_density(candidates))).add_slips(mmse=mean)
    return Problem(
        {"x": partial(pm.Normal, mu=units.offset, sigma=units.scale * prior_sd)},
        define_model,
        {"x": truth.convert(units)},
    )


@register_family
def generate_nonnegative_vector(rng: np.random.Generator, units: Units) -> Problem:
    """Half-normal intensities in Gaussian noise. Elements of the mode can be 0."""
    size, prior_sd = draw_size(rng, 1, 4, 16), rng.uniform(1, 4)
    data = np.abs(rng.normal(0, prior_sd, size)) + rng.normal(size=size)
    gain = prior_sd**2 / (1 + prior_sd**2)
    mean, sd = gain * data, np.sqrt(gain)
    truth = summarize_distribution(stats.truncnorm(-mean / sd, np.inf, mean, sd))
    return Problem(
        {"x": partial(pm.HalfNormal, sigma=units.scale * prior_sd, shape=size)},
        lambda x: pm.Normal("y", units.offset + x, units.scale, observed=units.convert(data)),
        {"x": truth.add_map(np.maximum(mean, 0), mean).add_slips(mmse=np.maximum(mean, 0)).rescale(units.scale)},
    )
