"""Priors with a narrow component. The slips use the slab alone."""

import itertools
from functools import partial

import numpy as np
import pymc as pm
from scipy import special, stats

from .numerics import (
    compute_normal_logpdf,
    compute_normal_pdf,
    find_scalar_modes,
    find_vector_modes,
    select_modes,
    solve_linear_model,
)
from .problem import Problem, Truth, Units, draw_log_uniform, draw_size, register_family
from .summaries import select_element, summarize_discrete, summarize_mixture


def draw_spike_prior(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw the weights and sds of the spike and the slab, for a noise sd of 1."""
    weight = rng.uniform(0.1, 0.9)
    return np.array([weight, 1 - weight]), np.array([draw_log_uniform(rng, 1e-3, 0.2), rng.uniform(1.5, 5)])


def update_components(centers, sds, data) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the log evidence, mean and sd of each component given data ~ N(x, 1), of shape (2, elements)."""
    centers, sds = centers[:, None], sds[:, None]
    gain = sds**2 / (1 + sds**2)
    log_evidence = compute_normal_logpdf(data, centers, np.hypot(1, sds))
    return np.broadcast_arrays(log_evidence, centers + gain * (data - centers), np.sqrt(gain))


def solve_independent_spikes(weights, centers, sds, data) -> Truth:
    log_evidence, means, posterior_sds = update_components(centers, sds, data)
    posterior_weights = special.softmax(np.log(weights)[:, None] + log_evidence, axis=0)

    def find_mode(weight: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> float | None:
        grid = np.unique(mean + sd * np.linspace(-8, 8, 64)[:, None])
        return find_scalar_modes(lambda x: np.log(compute_normal_pdf(x[:, None], mean, sd) @ weight), grid)[0]

    modes = list(map(find_mode, posterior_weights.T, means.T, posterior_sds.T, strict=True))
    truth = summarize_mixture(posterior_weights, stats.norm, loc=means, scale=posterior_sds)
    return truth.add_map(None if None in modes else np.array(modes)).add_slips(
        mmse=means[1], mmae=means[1], map=means[1]
    )


@register_family
def generate_spike_scalar(rng: np.random.Generator, units: Units) -> Problem:
    weights, sds = draw_spike_prior(rng)
    data = rng.normal(0, 2, 1)
    return Problem(
        {"x": partial(pm.NormalMixture, w=weights, mu=units.convert([0, 0]), sigma=units.scale * sds)},
        lambda x: pm.Normal("y", x, units.scale, observed=units.convert(data[0])),
        {"x": select_element(solve_independent_spikes(weights, np.zeros(2), sds, data), 0).convert(units)},
    )


@register_family
def generate_spike_potential(rng: np.random.Generator, units: Units) -> Problem:
    """A spike away from the slab's center, written by hand as a Potential on a flat prior."""
    weights, sds = draw_spike_prior(rng)
    centers = np.array([rng.normal(0, 2), 0])
    data = centers[0] + rng.normal(0, 1.5, 1)

    def define_model(x):
        spike, slab = (
            np.log(weight) + pm.logp(pm.Normal.dist(units.convert(center), units.scale * sd), x)
            for weight, center, sd in zip(weights, centers, sds, strict=True)
        )
        pm.Potential("prior", pm.math.logaddexp(spike, slab))
        pm.Normal("y", x, units.scale, observed=units.convert(data[0]))

    truth = select_element(solve_independent_spikes(weights, centers, sds, data), 0)
    return Problem({"x": pm.Flat}, define_model, {"x": truth.convert(units)})


@register_family
def generate_spike_per_coordinate(rng: np.random.Generator, units: Units) -> Problem:
    size = draw_size(rng, 2, 8, 30)
    weights, sds = draw_spike_prior(rng)
    data = rng.normal(0, np.hypot(1, rng.choice(sds, size, p=weights)))
    return Problem(
        {"x": partial(pm.NormalMixture, w=weights, mu=units.convert([0, 0]), sigma=units.scale * sds, shape=size)},
        lambda x: pm.Normal("y", x, units.scale, observed=units.convert(data)),
        {"x": solve_independent_spikes(weights, np.zeros(2), sds, data).convert(units)},
    )


@register_family
def generate_spike_joint(rng: np.random.Generator, units: Units) -> Problem:
    """A whole vector is either near zero or drawn from the slab."""
    size = draw_size(rng, 2, 5)
    weights, sds = draw_spike_prior(rng)
    data = rng.normal(0, 1.7, size)
    log_evidence, means, posterior_sds = update_components(np.zeros(2), sds, data)
    posterior_weights = special.softmax(np.log(weights) + log_evidence.sum(axis=1))

    def compute_log_density(x):
        return np.log(compute_normal_pdf(x[..., None, :], means, posterior_sds).prod(axis=-1) @ posterior_weights)

    def declare_signal(name):
        center = units.convert(np.zeros(size))
        return pm.Mixture(
            name, weights, [pm.MvNormal.dist(center, (units.scale * sd) ** 2 * np.eye(size)) for sd in sds]
        )

    truth = summarize_mixture(posterior_weights, stats.norm, loc=means, scale=posterior_sds)
    truth = truth.add_map(*find_vector_modes(compute_log_density, means)).add_slips(mmse=means[1], mmae=means[1])
    return Problem(
        {"x": declare_signal},
        lambda x: pm.Normal("y", x, units.scale, observed=units.convert(data)),
        {"x": truth.convert(units)},
    )


@register_family
def generate_variable_selection(rng: np.random.Generator, units: Units) -> Problem:
    """Regression on `included * beta`, solved by enumerating the subsets."""
    size, row_count = draw_size(rng, 2, 5), 12
    probability, prior_sd = rng.uniform(0.2, 0.7), rng.uniform(0.5, 2)
    design = rng.normal(size=(row_count, size)) + 0.5 * rng.normal(size=(row_count, 1))
    data = design @ (rng.binomial(1, probability, size) * rng.normal(0, prior_sd, size)) + rng.normal(size=row_count)
    subsets = np.array(list(itertools.product([0, 1], repeat=size)))
    posterior = solve_linear_model(design * subsets[:, None, :], data, prior_sd)
    log_prior = stats.bernoulli.logpmf(subsets, probability).sum(axis=1)
    weights = special.softmax(log_prior + posterior.log_evidence)
    best, second = select_modes(range(len(subsets)), log_prior + posterior.log_profile)
    included = summarize_discrete(np.stack([weights @ (1 - subsets), weights @ subsets], axis=-1))
    beta = summarize_mixture(weights, stats.norm, loc=posterior.mean, scale=posterior.sd).add_slips(
        mmse=posterior.mean[-1]
    )
    if best is not None:
        included = included.add_map(subsets[best], subsets[second])
        beta = beta.add_map(posterior.mean[best], posterior.mean[second])
    beta_unit = units.scale / units.input_scale

    def define_model(included, beta):
        mean = units.offset + pm.math.dot(units.input_scale * design, included * beta)
        pm.Normal("y", mean, units.scale, observed=units.convert(data))

    return Problem(
        {
            "included": partial(pm.Bernoulli, p=probability, shape=size),
            "beta": partial(pm.Normal, mu=0, sigma=beta_unit * prior_sd, shape=size),
        },
        define_model,
        {"included": included, "beta": beta.rescale(beta_unit)},
    )
