"""Groups that share hyperparameters, solved as mixtures over the nodes of one hyperparameter."""

from functools import partial

import numpy as np
import pymc as pm
from scipy import special, stats

from .numerics import build_positive_edges, compute_normal_logpdf, find_scalar_modes, integrate_density
from .problem import Problem, Truth, Units, draw_log_uniform, draw_size, register_family
from .summaries import summarize_marginal, summarize_mixture


def solve_normal_hierarchy(data, noise_sds, mean_sd, log_prior, units: Units) -> dict[str, Truth]:
    """Summarise data ~ N(theta, noise_sds²), theta ~ N(mu, tau²), mu ~ N(0, mean_sd²) (Gelman et al., BDA3, 5.4)."""

    def condition_on_tau(tau):
        variances = noise_sds**2 + tau[:, None] ** 2
        mu_variance = 1 / (mean_sd**-2 + (1 / variances).sum(axis=1))
        return variances, mu_variance * (data / variances).sum(axis=1), mu_variance

    def compute_log_density(tau):
        variances, mu_mean, mu_variance = condition_on_tau(tau)
        log_likelihood = compute_normal_logpdf(data, mu_mean[:, None], np.sqrt(variances)).sum(axis=1)
        return log_prior(tau) + log_likelihood + compute_normal_logpdf(mu_mean, 0, mean_sd) + np.log(mu_variance) / 2

    (marginal,) = integrate_density(compute_log_density, build_positive_edges(0.05, 1e6))
    variances, mu_mean, mu_variance = condition_on_tau(marginal.nodes)
    shrinkage = noise_sds**2 / variances
    means = data + shrinkage * (mu_mean[:, None] - data)
    sds = np.sqrt(shrinkage * marginal.nodes[:, None] ** 2 + shrinkage**2 * mu_variance[:, None])
    theta = summarize_mixture(marginal.masses, stats.norm, loc=means, scale=sds)
    return {
        "mu": summarize_mixture(marginal.masses, stats.norm, loc=mu_mean, scale=np.sqrt(mu_variance)).convert(units),
        "tau": summarize_marginal(marginal).rescale(units.scale),
        "theta": theta.add_slips(mmse=means[np.searchsorted(marginal.nodes, marginal.masses @ marginal.nodes)]).convert(
            units
        ),
    }


def draw_groups(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Return the data, their noise sds, the prior sd of mu and the prior scale of tau."""
    noise_sds, mean_sd, tau_scale = rng.uniform(0.6, 1.6, size), rng.uniform(2, 8), rng.uniform(1, 3)
    data = rng.normal(rng.normal(0, mean_sd), np.hypot(noise_sds, tau_scale * draw_log_uniform(rng, 0.2, 1.5)))
    return data, noise_sds, mean_sd, tau_scale


@register_family
def generate_centered_hierarchy(rng: np.random.Generator, units: Units) -> Problem:
    """The density is unbounded as tau tends to 0, so there is no MAP."""
    data, noise_sds, mean_sd, tau_scale = draw_groups(rng, draw_size(rng, 5, 12))

    def define_model(mu, tau):
        theta = pm.Normal("theta", mu, tau, shape=data.size)
        pm.Normal("y", theta, units.scale * noise_sds, observed=units.convert(data))

    return Problem(
        {
            "mu": partial(pm.Normal, mu=units.offset, sigma=units.scale * mean_sd),
            "tau": partial(pm.HalfCauchy, beta=units.scale * tau_scale),
        },
        define_model,
        solve_normal_hierarchy(data, noise_sds, mean_sd, stats.halfcauchy(scale=tau_scale).logpdf, units),
    )


@register_family
def generate_noncentered_hierarchy(rng: np.random.Generator, units: Units) -> Problem:
    data, noise_sds, mean_sd, tau_scale = draw_groups(rng, draw_size(rng, 6, 28))

    def define_model(mu, tau, z):
        theta = pm.Deterministic("theta", mu + tau * z)
        pm.Normal("y", theta, units.scale * noise_sds, observed=units.convert(data))

    return Problem(
        {
            "mu": partial(pm.Normal, mu=units.offset, sigma=units.scale * mean_sd),
            "tau": partial(pm.HalfNormal, sigma=units.scale * tau_scale),
            "z": partial(pm.Normal, shape=data.size),
        },
        define_model,
        solve_normal_hierarchy(data, noise_sds, mean_sd, stats.halfnorm(scale=tau_scale).logpdf, units),
    )


@register_family
def generate_pump_failures(rng: np.random.Generator, units: Units) -> Problem:
    """Poisson rates with a gamma prior whose rate `beta` is unknown (Gaver and O'Muircheartaigh 1987)."""
    size, shape, hyper_shape = draw_size(rng, 4, 10, 24), rng.uniform(1.3, 3), rng.uniform(1.5, 4)
    exposures = draw_log_uniform(rng, 0.5, 20, size)
    counts = rng.poisson(exposures * rng.gamma(shape, 1 / hyper_shape, size))
    shapes = shape + counts

    def compute_log_density(beta, exponents):
        """With `exponents` = shapes the rates are integrated out, and with shapes - 1 they are maximised."""
        return (hyper_shape - 1 + size * shape) * np.log(beta) - beta - np.log(beta[:, None] + exposures) @ exponents

    def define_model(beta):
        rates = pm.Gamma("rates", alpha=shape, beta=beta, shape=size)
        pm.Poisson("counts", rates * (units.scale * exposures), observed=counts)

    (marginal,) = integrate_density(partial(compute_log_density, exponents=shapes), build_positive_edges(0.01, 300))
    mode, _ = find_scalar_modes(partial(compute_log_density, exponents=shapes - 1), marginal.nodes)
    rates = summarize_mixture(marginal.masses, stats.gamma, a=shapes, scale=1 / (marginal.nodes[:, None] + exposures))
    rates = rates.add_map((shapes - 1) / (mode + exposures)).add_slips(mmse=shapes / (mode + exposures))
    return Problem(
        {"beta": partial(pm.Gamma, alpha=hyper_shape, beta=1 / units.scale)},
        define_model,
        {
            "beta": summarize_marginal(marginal).add_map(mode).rescale(units.scale),
            "rates": rates.rescale(1 / units.scale),
        },
    )


@register_family
def generate_pooled_proportions(rng: np.random.Generator, units: Units) -> Problem:
    """Binomial proportions with a beta prior of unknown mean and known concentration."""
    size, concentration = draw_size(rng, 3, 10), rng.uniform(5, 30)
    trials, true_mean = rng.integers(8, 60, size), rng.uniform(0.25, 0.75)
    successes = rng.binomial(trials, rng.beta(concentration * true_mean, concentration * (1 - true_mean), size))

    def compute_shapes(mean):
        return concentration * mean[:, None] + successes, concentration * (1 - mean[:, None]) + trials - successes

    def compute_log_density(mean):
        log_normalizer = special.betaln(concentration * mean, concentration * (1 - mean))
        return np.log(mean * (1 - mean)) + special.betaln(*compute_shapes(mean)).sum(axis=1) - size * log_normalizer

    def define_model(mean):
        proportions = pm.Beta("proportions", concentration * mean, concentration * (1 - mean), shape=size)
        pm.Binomial("successes", trials, proportions, observed=successes)

    (marginal,) = integrate_density(compute_log_density, np.linspace(0, 1, 9))
    alpha, beta = compute_shapes(marginal.nodes)
    proportions = summarize_mixture(marginal.masses, stats.beta, a=alpha, b=beta).add_slips(mmse=successes / trials)
    truths = {"mean": summarize_marginal(marginal), "proportions": proportions}
    return Problem({"mean": partial(pm.Beta, alpha=2, beta=2)}, define_model, truths, has_units=False)
