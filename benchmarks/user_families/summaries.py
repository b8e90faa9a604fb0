"""Posterior summaries of distributions, mixtures, tables and densities, accurate to 1e-8 of the scale."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from scipy.optimize import elementwise

from .numerics import Marginal, find_scalar_modes, integrate_density
from .problem import Truth

TRUTH_ACCURACY = 1e-8  # in units of the posterior scale
QUARTILES = np.array([0.25, 0.5, 0.75])
NORMAL_IQR = 1.349
MIN_MEDIAN_DENSITY = 1e-3  # times the scale; a lower density amplifies the error of the CDF beyond TRUTH_ACCURACY
MIN_DISCRETE_SCALE = 1e-6  # of the range, as docs/verdicts.md defines the scale
MEDIAN_TIE_TOLERANCE = 1e-9  # a discrete CDF this close to 1/2 has two medians
NEGLIGIBLE_WEIGHT = 1e-30


def build_truth(mean: ArrayLike, sd: ArrayLike, quartiles: ArrayLike, median_density: ArrayLike) -> Truth:
    lower, median, upper = quartiles
    scale = np.fmin(sd, (upper - lower) / NORMAL_IQR)
    return Truth(
        scale,
        sd=sd if np.all(np.isfinite(sd)) else None,
        mmse=mean if np.all(np.isfinite(mean)) else None,
        mmae=median if np.all(median_density * scale > MIN_MEDIAN_DENSITY) else None,
    )


def summarize_distribution(distribution: stats.distributions.rv_frozen) -> Truth:
    quartiles = [distribution.ppf(probability) for probability in QUARTILES]
    return build_truth(distribution.mean(), distribution.std(), quartiles, distribution.pdf(quartiles[1]))


def summarize_gaussian(mean: ArrayLike, sd: ArrayLike) -> Truth:
    """Summarise a variable of a jointly Gaussian posterior, whose joint mode is its mean."""
    return summarize_distribution(stats.norm(mean, sd)).add_map(mean)


def summarize_mixture(weights: np.ndarray, family: stats.rv_continuous, **parameters: ArrayLike) -> Truth:
    """Summarise a mixture of `family(**parameters)` over the first axis.

    Parameters have the shape (components,) or (components, elements). `weights` broadcasts to it from the left.
    """
    shape = np.broadcast_shapes(*map(np.shape, parameters.values()))
    weights = weights.reshape(shape[0], -1)
    is_kept = weights.max(axis=1) > NEGLIGIBLE_WEIGHT
    columns = {name: np.broadcast_to(value, shape).reshape(shape[0], -1)[is_kept] for name, value in parameters.items()}
    means, variances = family.stats(**columns)
    weights = np.broadcast_to(weights[is_kept], means.shape)
    mean = (weights * means).sum(axis=0)
    sd = np.sqrt((weights * (variances + (means - mean) ** 2)).sum(axis=0))

    def compute_residual(x: np.ndarray, probability: np.ndarray, element: np.ndarray) -> np.ndarray:
        element = element.astype(int)
        cdf = family.cdf(x, **{name: value[:, element] for name, value in columns.items()})
        return (weights[:, element] * cdf).sum(axis=0) - probability

    bracket = (mean - 2 * sd, mean + 2 * sd)  # contains the quartiles, by Cantelli's inequality
    roots = elementwise.find_root(
        compute_residual, bracket, args=(QUARTILES[:, None], np.arange(mean.size)), tolerances={"fatol": 1e-14}
    )
    if not roots.success.all():
        raise ArithmeticError(f"the quartiles of a mixture did not converge: status={roots.status}")
    density = (weights * family.pdf(roots.x[1], **columns)).sum(axis=0)
    mean, sd, density = (value.reshape(shape[1:]) for value in (mean, sd, density))
    return build_truth(mean, sd, roots.x.reshape(3, *shape[1:]), density)


def summarize_marginal(marginal: Marginal) -> Truth:
    mean = marginal.masses @ marginal.nodes
    sd = np.sqrt(marginal.masses @ (marginal.nodes - mean) ** 2)
    quartiles, densities = zip(*map(marginal.compute_quantile, QUARTILES), strict=True)
    return build_truth(mean, sd, quartiles, densities[1])


def summarize_density(log_density: Callable, edges: ArrayLike) -> Truth:
    """Summarise a scalar posterior on the range of `edges`. The MAP's slip is the second highest maximum."""
    (marginal,) = integrate_density(log_density, edges)
    modes = find_scalar_modes(log_density, np.union1d(marginal.nodes, marginal.edges[[0, -1]]))
    return summarize_marginal(marginal).add_map(*modes)


def summarize_discrete(probabilities: np.ndarray, first_value: int = 0) -> Truth:
    """Summarise integers from `first_value`, whose `probabilities` are on the last axis."""
    values = first_value + np.arange(probabilities.shape[-1])
    mean = probabilities @ values
    sd = np.sqrt((probabilities * (values - mean[..., None]) ** 2).sum(axis=-1))
    cdf = probabilities.cumsum(axis=-1)
    return Truth(
        np.maximum(sd, MIN_DISCRETE_SCALE * np.ptp(values)),
        sd=sd,
        mmse=mean,
        mmae=values[np.argmax(cdf > 0.5, axis=-1)] if np.all(np.abs(cdf - 0.5) > MEDIAN_TIE_TOLERANCE) else None,
        support=(values[0], values[-1]),
    )


def summarize_binary(probability: ArrayLike) -> Truth:
    return summarize_discrete(np.stack([1 - probability, probability], axis=-1))


def summarize_event(probability: ArrayLike) -> Truth:
    """Summarise an indicator, of which users claim the mean alone. The slip rounds the probability to 0 or 1."""
    return replace(summarize_binary(probability), mmae=None).add_slips(mmse=np.round(probability))


def select_element(truth: Truth, index: int) -> Truth:
    """Return the summaries of one element of a vector, for a model that declares it as a scalar."""
    fields = {name: getattr(truth, name) for name in ("scale", "sd", "mmse", "mmae", "map")}
    return replace(
        truth,
        slips={name: value[index] for name, value in truth.slips.items()},
        **{name: value[index] for name, value in fields.items() if value is not None},
    )
