"""Generalised linear models, a Gaussian process and an autoregression."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pymc as pm
from scipy import special, stats

from .numerics import build_sinh_edges, compute_normal_logpdf, integrate_density, refine_mode
from .problem import Problem, Truth, Units, draw_log_uniform, draw_size, register_family
from .summaries import NORMAL_IQR, summarize_density, summarize_gaussian, summarize_marginal

IMPORTANCE_POINT_COUNT = 2**13


def solve_two_coefficients(log_likelihood: Callable, prior_sd: float) -> list[Truth]:
    """Summarise an intercept and a slope with N(0, prior_sd²) priors and a concave `log_likelihood` of both."""

    def compute_log_density(intercept, slope):
        return log_likelihood(intercept, slope) - (intercept**2 + slope**2) / (2 * prior_sd**2)

    mode, covariance = refine_mode(lambda x: compute_log_density(x[..., 0], x[..., 1]), np.zeros(2))
    sds = np.sqrt(np.diag(covariance))
    edges = [build_sinh_edges(center, 2 * sd, 9 * prior_sd) for center, sd in zip(mode, sds, strict=True)]
    marginals = integrate_density(compute_log_density, *edges)
    return [
        summarize_marginal(marginal).add_map(center).add_slips(mmse=center)
        for marginal, center in zip(marginals, mode, strict=True)
    ]


@register_family
def generate_dose_response(rng: np.random.Generator, units: Units) -> Problem:
    """Binomial logistic regression."""
    doses, prior_sd = np.linspace(-1.5, 1.5, draw_size(rng, 4, 7)) + rng.normal(0, 0.3), rng.uniform(1.5, 4)
    trials = rng.integers(3, 20, doses.size)
    deaths = rng.binomial(trials, special.expit(rng.normal(0, 0.7) + rng.normal(1, 0.7) * doses))

    def compute_log_likelihood(intercept, slope):
        terms = (n * np.log(1 + np.exp(intercept) * np.exp(slope * x)) for n, x in zip(trials, doses, strict=True))
        return intercept * deaths.sum() + slope * (deaths @ doses) - sum(terms)

    def define_model(intercept, slope):
        pm.Binomial("deaths", trials, logit_p=intercept + slope * (units.input_scale * doses), observed=deaths)

    intercept, slope = solve_two_coefficients(compute_log_likelihood, prior_sd)
    return Problem(
        {
            "intercept": partial(pm.Normal, sigma=prior_sd),
            "slope": partial(pm.Normal, sigma=prior_sd / units.input_scale),
        },
        define_model,
        {"intercept": intercept, "slope": slope.rescale(1 / units.input_scale)},
    )


@register_family
def generate_poisson_regression(rng: np.random.Generator, units: Units) -> Problem:
    size, prior_sd = draw_size(rng, 8, 30), rng.uniform(1, 3)
    covariate, exposures = rng.uniform(-1, 1.5, size), rng.uniform(0.5, 3, size)
    counts = rng.poisson(exposures * np.exp(rng.normal(0.3, 0.7) + rng.normal(0, 0.6) * covariate))

    def compute_log_likelihood(intercept, slope):
        expected_total = np.exp(intercept) * (np.exp(slope[..., None] * covariate) @ exposures)
        return intercept * counts.sum() + slope * (counts @ covariate) - expected_total

    def define_model(intercept, slope):
        rates = pm.math.exp(intercept + slope * (units.input_scale * covariate))
        pm.Poisson("counts", units.scale * exposures * rates, observed=counts)

    intercept, slope = solve_two_coefficients(compute_log_likelihood, prior_sd)
    return Problem(
        {
            "intercept": partial(pm.Normal, mu=-np.log(units.scale), sigma=prior_sd),
            "slope": partial(pm.Normal, sigma=prior_sd / units.input_scale),
        },
        define_model,
        {"intercept": intercept.rescale(1, -np.log(units.scale)), "slope": slope.rescale(1 / units.input_scale)},
    )


@register_family
def generate_one_bit_measurements(rng: np.random.Generator, units: Units) -> Problem:
    """A probit model: each bit tells whether a noisy level exceeds a threshold."""
    prior_sd = rng.uniform(1, 4)
    thresholds = rng.normal(0, prior_sd, draw_size(rng, 5, 25))
    bits = (rng.normal(0, prior_sd) + rng.normal(size=thresholds.size) > thresholds).astype(int)

    def compute_log_density(level):
        margins = (2 * bits - 1) * (level[:, None] - thresholds)
        return compute_normal_logpdf(level, 0, prior_sd) + special.log_ndtr(margins).sum(axis=1)

    def define_model(level):
        pm.Bernoulli("bits", pm.math.invprobit((level - units.convert(thresholds)) / units.scale), observed=bits)

    return Problem(
        {"level": partial(pm.Normal, mu=units.offset, sigma=units.scale * prior_sd)},
        define_model,
        {"level": summarize_density(compute_log_density, prior_sd * np.linspace(-10, 10, 41)).convert(units)},
    )


@register_family
def generate_logistic_map(rng: np.random.Generator, units: Units) -> Problem:
    """Ridge logistic regression, of which only the MAP is claimed.

    The scale comes from importance sampling, so unlike the other truths it is accurate only to a few percent.
    """
    size, row_count, prior_sd = draw_size(rng, 4, 12), 80, rng.uniform(0.5, 1.5)
    design = rng.normal(size=(row_count, size))
    labels = rng.binomial(1, special.expit(design @ rng.normal(0, 1.5 / np.sqrt(size), size)))

    def compute_log_density(weights):
        logits = weights @ design.T
        return logits @ labels - np.log(1 + np.exp(logits)).sum(axis=-1) - (weights**2).sum(axis=-1) / (2 * prior_sd**2)

    mode, covariance = refine_mode(compute_log_density, np.zeros(size))
    proposal = stats.multivariate_t(mode, 1.2 * covariance, df=10)
    points = proposal.rvs(IMPORTANCE_POINT_COUNT, random_state=rng)
    weights = special.softmax(compute_log_density(points) - proposal.logpdf(points))
    lower, upper = np.quantile(points, [0.25, 0.75], axis=0, weights=weights, method="inverted_cdf")
    scale = np.minimum(np.sqrt(weights @ (points - weights @ points) ** 2), (upper - lower) / NORMAL_IQR)
    return Problem(
        {"weights": partial(pm.Normal, sigma=prior_sd / units.input_scale, shape=size)},
        lambda weights: pm.Bernoulli(
            "labels", logit_p=pm.math.dot(units.input_scale * design, weights), observed=labels
        ),
        {"weights": Truth(scale, map=mode).rescale(1 / units.input_scale)},
    )


@register_family
def generate_gaussian_process(rng: np.random.Generator, units: Units) -> Problem:
    """Function values under a Matérn 3/2 prior, written as a multivariate normal."""
    size, amplitude, length_scale = draw_size(rng, 6, 25), draw_log_uniform(rng, 0.5, 5), rng.uniform(1, 4)
    inputs = np.cumsum(rng.uniform(0.3, 1.5, size))
    distances = np.sqrt(3) * np.abs(np.subtract.outer(inputs, inputs)) / length_scale
    prior = amplitude**2 * (1 + distances) * np.exp(-distances)
    data = np.linalg.cholesky(prior + np.eye(size)) @ rng.normal(size=size)
    gain = np.linalg.solve(prior + np.eye(size), prior)  # also the posterior covariance, as the noise variance is 1
    return Problem(
        {"f": partial(pm.MvNormal, mu=np.full(size, units.offset), cov=units.scale**2 * prior)},
        lambda f: pm.Normal("y", f, units.scale, observed=units.convert(data)),
        {"f": summarize_gaussian(gain @ data, np.sqrt(np.diag(gain))).add_slips(mmse=data).convert(units)},
    )


@register_family
def generate_autoregression(rng: np.random.Generator, units: Units) -> Problem:
    """A stationary AR(1) coefficient. The slip is least squares, which omits the density of the first value."""
    length, coefficient = draw_size(rng, 10, 50), rng.uniform(-0.6, 0.95)
    series = [rng.normal() / np.sqrt(1 - coefficient**2)]
    for noise in rng.normal(size=length - 1):
        series.append(coefficient * series[-1] + noise)
    data = np.array(series)

    def compute_log_density(rho):
        squares = (1 - rho**2) * data[0] ** 2 + ((data[1:] - rho[:, None] * data[:-1]) ** 2).sum(axis=1)
        return (np.log(1 - rho**2) - squares) / 2

    def define_model(rho):
        pm.Normal("first", 0, units.scale / pm.math.sqrt(1 - rho**2), observed=units.scale * data[0])
        pm.Normal("later", rho * (units.scale * data[:-1]), units.scale, observed=units.scale * data[1:])

    graded = 1 - 0.5 ** np.arange(36)  # the density has a square-root singularity at ±1
    truth = summarize_density(compute_log_density, np.append(-graded, graded))
    least_squares = data[1:] @ data[:-1] / (data[:-1] @ data[:-1])
    return Problem(
        {"rho": partial(pm.Uniform, lower=-1, upper=1)},
        define_model,
        {"rho": truth.add_slips(mmse=least_squares, map=least_squares)},
    )
