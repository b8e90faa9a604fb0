"""Frequencies, delays and decay rates of signals in white noise. The MAP's slip is the second highest peak."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pymc as pm
from scipy import stats

from .numerics import find_scalar_modes, integrate_density, solve_linear_model
from .problem import Problem, Truth, Units, draw_log_uniform, draw_size, register_family
from .summaries import select_element, summarize_density, summarize_marginal, summarize_mixture

MIN_FREQUENCY, MAX_FREQUENCY = 0.02, 0.48  # cycles per sample


def solve_separable_model(
    build_design: Callable, data: np.ndarray, prior_sd: float, edges: np.ndarray
) -> tuple[Truth, Truth]:
    """Summarise t and w in data ~ N(build_design(t) @ w, I), with t uniform on `edges` and w ~ N(0, prior_sd² I)."""

    def solve(parameter):
        return solve_linear_model(build_design(parameter), data, prior_sd)

    (marginal,) = integrate_density(lambda parameter: solve(parameter).log_evidence, edges)
    modes = find_scalar_modes(lambda parameter: solve(parameter).log_profile, np.union1d(marginal.nodes[::2], edges))
    conditional = solve(marginal.nodes)
    weights = summarize_mixture(marginal.masses, stats.norm, loc=conditional.mean, scale=conditional.sd)
    weight_modes = (None if mode is None else solve(np.array([mode])).mean[0] for mode in modes)
    return summarize_marginal(marginal).add_map(*modes), weights.add_map(*weight_modes)


@register_family
def generate_tone_frequency(rng: np.random.Generator, units: Units) -> Problem:
    """A tone of known amplitude and phase."""
    times = np.arange(draw_size(rng, 16, 64))
    amplitude, phase = draw_log_uniform(rng, 0.5, 3), rng.uniform(0, 2 * np.pi)
    data = amplitude * np.cos(2 * np.pi * rng.uniform(0.05, 0.45) * times + phase) + rng.normal(size=times.size)

    def compute_log_density(frequency):
        return -0.5 * ((data - amplitude * np.cos(2 * np.pi * frequency[:, None] * times + phase)) ** 2).sum(axis=1)

    def define_model(frequency):
        tone = units.scale * amplitude * pm.math.cos(2 * np.pi * frequency * (units.input_scale * times) + phase)
        pm.Normal("y", units.offset + tone, units.scale, observed=units.convert(data))

    truth = summarize_density(compute_log_density, np.linspace(MIN_FREQUENCY, MAX_FREQUENCY, 2 * times.size))
    return Problem(
        {
            "frequency": partial(
                pm.Uniform, lower=MIN_FREQUENCY / units.input_scale, upper=MAX_FREQUENCY / units.input_scale
            )
        },
        define_model,
        {"frequency": truth.rescale(1 / units.input_scale)},
    )


@register_family
def generate_tone_amplitudes(rng: np.random.Generator, units: Units) -> Problem:
    """A tone with unknown in-phase and quadrature amplitudes."""
    times, prior_sd = np.arange(draw_size(rng, 16, 40)), rng.uniform(0.7, 2.5)

    def build_design(frequency):
        phases = 2 * np.pi * np.multiply.outer(frequency, times)
        return np.stack([np.cos(phases), np.sin(phases)], axis=-1)

    def define_model(frequency, amplitudes):
        phases = 2 * np.pi * frequency * (units.input_scale * times)
        tone = amplitudes[0] * pm.math.cos(phases) + amplitudes[1] * pm.math.sin(phases)
        pm.Normal("y", tone, units.scale, observed=units.scale * data)

    data = build_design(rng.uniform(0.05, 0.45)) @ rng.normal(0, prior_sd, 2) + rng.normal(size=times.size)
    edges = np.linspace(MIN_FREQUENCY, MAX_FREQUENCY, 2 * times.size)
    frequency, amplitudes = solve_separable_model(build_design, data, prior_sd, edges)
    return Problem(
        {
            "frequency": partial(
                pm.Uniform, lower=MIN_FREQUENCY / units.input_scale, upper=MAX_FREQUENCY / units.input_scale
            ),
            "amplitudes": partial(pm.Normal, mu=0, sigma=units.scale * prior_sd, shape=2),
        },
        define_model,
        {"frequency": frequency.rescale(1 / units.input_scale), "amplitudes": amplitudes.rescale(units.scale)},
    )


@register_family
def generate_pulse_delay(rng: np.random.Generator, units: Units) -> Problem:
    """The delay of a Gaussian pulse on a carrier, whose cycles give side peaks."""
    times = np.arange(draw_size(rng, 24, 60))
    amplitude, width, carrier = draw_log_uniform(rng, 1.5, 6), rng.uniform(1.5, 4), rng.uniform(0.5, 2)

    def compute_pulse(lag, math=np):
        return amplitude * math.exp(-0.5 * (lag / width) ** 2) * math.cos(carrier * lag)

    def define_model(delay):
        pulse = compute_pulse((units.convert(times) - delay) / units.scale, pm.math)
        pm.Normal("y", units.input_scale * pulse, units.input_scale, observed=units.input_scale * data)

    data = compute_pulse(times - rng.uniform(2, times[-1] - 2)) + rng.normal(size=times.size)
    truth = summarize_density(
        lambda delay: -0.5 * ((data - compute_pulse(times - delay[:, None])) ** 2).sum(axis=1), times * 1.0
    )
    return Problem(
        {"delay": partial(pm.Uniform, lower=units.offset, upper=units.convert(times[-1]))},
        define_model,
        {"delay": truth.convert(units)},
    )


@register_family
def generate_echo_delay_and_gain(rng: np.random.Generator, units: Units) -> Problem:
    times = np.arange(draw_size(rng, 20, 50))
    width, prior_sd = rng.uniform(1, 3), rng.uniform(2, 6)

    def build_design(delay):
        return np.exp(-0.5 * (np.subtract.outer(delay, times) / width) ** 2)[..., None]

    def define_model(delay, gain):
        echo = gain * pm.math.exp(-0.5 * ((units.convert(times) - delay) / (units.scale * width)) ** 2)
        pm.Normal("y", echo, units.input_scale, observed=units.input_scale * data)

    data = build_design(rng.uniform(2, times[-1] - 2)) @ rng.normal(0, prior_sd, 1) + rng.normal(size=times.size)
    delay, gain = solve_separable_model(build_design, data, prior_sd, times * 1.0)
    return Problem(
        {
            "delay": partial(pm.Uniform, lower=units.offset, upper=units.convert(times[-1])),
            "gain": partial(pm.Normal, mu=0, sigma=units.input_scale * prior_sd),
        },
        define_model,
        {"delay": delay.convert(units), "gain": select_element(gain, 0).rescale(units.input_scale)},
    )


@register_family
def generate_exponential_decay(rng: np.random.Generator, units: Units) -> Problem:
    """A decay rate, with an unknown amplitude and baseline."""
    times, prior_sd = np.linspace(0, 4, draw_size(rng, 10, 25)), rng.uniform(5, 20)

    def build_design(rate):
        decay = np.exp(-np.multiply.outer(rate, times))
        return np.stack([decay, np.ones_like(decay)], axis=-1)

    def define_model(rate, amplitude, baseline):
        mean = baseline + amplitude * pm.math.exp(-rate * (units.input_scale * times))
        pm.Normal("y", mean, units.scale, observed=units.convert(data))

    data = build_design(rng.uniform(0.5, 2)) @ (prior_sd * np.array([rng.uniform(0.5, 2), rng.normal()]))
    data += rng.normal(size=times.size)
    rate, weights = solve_separable_model(build_design, data, prior_sd, np.geomspace(0.1, 5, 30))
    return Problem(
        {
            "rate": partial(pm.Uniform, lower=0.1 / units.input_scale, upper=5 / units.input_scale),
            "amplitude": partial(pm.Normal, mu=0, sigma=units.scale * prior_sd),
            "baseline": partial(pm.Normal, mu=units.offset, sigma=units.scale * prior_sd),
        },
        define_model,
        {
            "rate": rate.rescale(1 / units.input_scale),
            "amplitude": select_element(weights, 0).rescale(units.scale),
            "baseline": select_element(weights, 1).convert(units),
        },
    )
