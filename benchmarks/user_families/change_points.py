"""A discrete change point between two segments. The slips condition on the most probable change point."""

from functools import partial

import numpy as np
import pymc as pm
from scipy import special, stats

from .numerics import select_modes
from .problem import Problem, Truth, Units, draw_size, register_family
from .summaries import select_element, summarize_discrete, summarize_mixture


def compute_segment_statistics(data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lengths and sums of both segments for the change points 1 to n - 1, each of shape (n - 1, 2)."""
    lengths, sums = np.arange(1, data.size), np.cumsum(data)[:-1]
    return np.column_stack([lengths, data.size - lengths]), np.column_stack([sums, data.sum() - sums])


def summarize_segments(log_evidence, log_profile, modes, family, **parameters) -> tuple[Truth, Truth, Truth]:
    """Summarise the change point and both segments' parameters, from arrays of shape (change points, 2)."""
    weights = special.softmax(log_evidence.sum(axis=1))
    change, segments = summarize_discrete(weights, first_value=1), summarize_mixture(weights, family, **parameters)
    best, second = select_modes(range(len(weights)), log_profile.sum(axis=1))
    if best is not None:
        change, segments = change.add_map(best + 1, second + 1), segments.add_map(modes[best], modes[second])
    segments = segments.add_slips(mmse=family.mean(**parameters)[weights.argmax()])
    return change, select_element(segments, 0), select_element(segments, 1)


@register_family
def generate_rate_change(rng: np.random.Generator, units: Units) -> Problem:
    length, shape, prior_rate = draw_size(rng, 15, 60), rng.uniform(1.5, 3), rng.uniform(0.3, 1)
    times = np.arange(length)
    counts = rng.poisson(np.where(times < rng.integers(3, length - 2), *rng.gamma(shape, 1 / prior_rate, 2)))
    lengths, sums = compute_segment_statistics(counts)
    shapes, rates = shape + sums, prior_rate + lengths
    modes = (shapes - 1) / rates
    log_evidence, log_profile = special.gammaln(shapes) - shapes * np.log(rates), (shapes - 1) * (np.log(modes) - 1)
    change, early, late = summarize_segments(log_evidence, log_profile, modes, stats.gamma, a=shapes, scale=1 / rates)

    def define_model(change, early, late):
        pm.Poisson("counts", units.scale * pm.math.switch(times < change, early, late), observed=counts)

    prior = partial(pm.Gamma, alpha=shape, beta=units.scale * prior_rate)
    return Problem(
        {"change": partial(pm.DiscreteUniform, lower=1, upper=length - 1), "early": prior, "late": prior},
        define_model,
        {"change": change, "early": early.rescale(1 / units.scale), "late": late.rescale(1 / units.scale)},
    )


@register_family
def generate_level_change(rng: np.random.Generator, units: Units) -> Problem:
    length, prior_sd = draw_size(rng, 12, 40), rng.uniform(1, 3)
    times = np.arange(length)
    data = rng.normal(np.where(times < rng.integers(3, length - 2), *rng.normal(0, prior_sd, 2)))
    lengths, sums = compute_segment_statistics(data)
    sds = (lengths + prior_sd**-2) ** -0.5
    means = sums * sds**2
    log_profile = sums * means / 2
    change, early, late = summarize_segments(
        log_profile + np.log(sds), log_profile, means, stats.norm, loc=means, scale=sds
    )

    def define_model(change, early, late):
        pm.Normal("y", pm.math.switch(times < change, early, late), units.scale, observed=units.convert(data))

    prior = partial(pm.Normal, mu=units.offset, sigma=units.scale * prior_sd)
    return Problem(
        {"change": partial(pm.DiscreteUniform, lower=1, upper=length - 1), "early": prior, "late": prior},
        define_model,
        {"change": change, "early": early.convert(units), "late": late.convert(units)},
    )
