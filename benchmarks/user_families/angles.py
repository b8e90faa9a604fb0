"""Directions, phases and bearings."""

from dataclasses import replace
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special

from .numerics import build_sinh_edges, compute_normal_logpdf, integrate_density
from .problem import Problem, Truth, Units, draw_log_uniform, draw_size, register_family
from .summaries import QUARTILES, build_truth, summarize_density, summarize_marginal


def summarize_direction(resultant: complex) -> Truth:
    """Summarise a von Mises posterior by its mode, with the scale measured on the circle around that mode.

    Its mean and median depend on whether the loss is taken on the line or on the circle, so neither is claimed.
    """
    (marginal,) = integrate_density(lambda angle: abs(resultant) * np.cos(angle), np.linspace(-np.pi, np.pi, 17))
    return Truth(summarize_marginal(marginal).scale, map=np.angle(resultant), period=2 * np.pi)


@register_family
def generate_mean_direction(rng: np.random.Generator, units: Units) -> Problem:
    """The conjugate von Mises model, often near ±π. The slip averages the angles as numbers."""
    direction = np.pi + rng.normal(0, 1)
    prior_mean, prior_kappa, kappa = rng.vonmises(direction, 1), rng.uniform(0.2, 2), draw_log_uniform(rng, 0.5, 20)
    data = rng.vonmises(direction, kappa, draw_size(rng, 3, 12))
    resultant = prior_kappa * np.exp(1j * prior_mean) + kappa * np.exp(1j * data).sum()
    return Problem(
        {"direction": partial(pm.VonMises, mu=prior_mean, kappa=prior_kappa)},
        lambda direction: pm.VonMises("angles", direction, kappa, observed=data),
        {"direction": summarize_direction(resultant).add_slips(map=data.mean())},
        has_units=False,
    )


@register_family
def generate_carrier_phase(rng: np.random.Generator, units: Units) -> Problem:
    """A phase with a uniform prior on [0, 2π]. Its MAP is claimed, and the mean of its cosine."""
    size, amplitude = draw_size(rng, 4, 16), draw_log_uniform(rng, 0.4, 3)
    samples = amplitude * np.exp(1j * rng.uniform(0, 2 * np.pi)) + rng.normal(size=size) + 1j * rng.normal(size=size)
    resultant = amplitude * samples.sum()
    kappa, mode = abs(resultant), np.angle(resultant) % (2 * np.pi)

    def compute_log_density(phase):
        return kappa * np.cos(phase - mode)

    def define_model(phase):
        in_phase = pm.Deterministic("in_phase", pm.math.cos(phase))
        pm.Normal("i", units.scale * amplitude * in_phase, units.scale, observed=units.scale * samples.real)
        pm.Normal("q", units.scale * amplitude * pm.math.sin(phase), units.scale, observed=units.scale * samples.imag)

    # The cosine decreases on [0, π], so its quantiles follow from those of the phase reflected into that interval.
    (reflected,) = integrate_density(
        lambda phase: np.logaddexp(compute_log_density(phase), compute_log_density(-phase)), np.linspace(0, np.pi, 17)
    )
    quartiles, densities = np.transpose([reflected.compute_quantile(1 - probability) for probability in QUARTILES])
    mean = np.cos(mode) * special.i1e(kappa) / special.i0e(kappa)
    sd = np.sqrt(reflected.masses @ (np.cos(reflected.nodes) - mean) ** 2)
    in_phase = build_truth(mean, sd, np.cos(quartiles), densities[1] / np.sin(quartiles[1]))
    phase = summarize_density(compute_log_density, np.linspace(0, 2 * np.pi, 33))
    return Problem(
        {"phase": partial(pm.Uniform, lower=0, upper=2 * np.pi)},
        define_model,
        {"phase": replace(phase, mmse=None, mmae=None), "in_phase": in_phase.add_slips(mmse=np.cos(mode))},
    )


@register_family
def generate_bearings(rng: np.random.Generator, units: Units) -> Problem:
    """A position on a line, from the noisy bearings of sensors beside it."""
    size, prior_sd, kappa = draw_size(rng, 2, 5), rng.uniform(2, 6), draw_log_uniform(rng, 3, 200)
    along, across = rng.normal(0, 3, size), rng.uniform(0.5, 3, size) * rng.choice([-1, 1], size)
    data = rng.vonmises(np.arctan2(across, rng.normal(0, prior_sd) - along), kappa)

    def compute_log_density(x):
        lag = x[:, None] - along
        cosines = (lag * np.cos(data) + across * np.sin(data)) / np.sqrt(lag**2 + across**2)
        return compute_normal_logpdf(x, 0, prior_sd) + kappa * cosines.sum(axis=1)

    def define_model(x):
        pm.VonMises("bearings", pt.arctan2(units.scale * across, x - units.convert(along)), kappa, observed=data)

    edges = np.union1d(build_sinh_edges(0, 10, 15 * prior_sd), np.arange(-12, 13))
    return Problem(
        {"x": partial(pm.Normal, mu=units.offset, sigma=units.scale * prior_sd)},
        define_model,
        {"x": summarize_density(compute_log_density, edges).convert(units)},
    )
