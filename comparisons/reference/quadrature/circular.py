"""The median of an angle θ: the c that minimises the expected arc length L(c) = E |wrap(θ - c)|.

L'(c) = 2 P(c - π < θ ≤ c, modulo 2π) - 1. Source: Mardia and Jupp, Directional Statistics (2000), chapter 3.
"""

from functools import partial

import numpy as np
from scipy import integrate
from scipy.optimize import elementwise

from ....closed_form.validation import Array
from ...core.space import wrap_angle
from .distributions import (
    MAX_TIE_ERROR,
    ContinuousDistribution,
    DiscreteDistribution,
    Distribution,
    find_enclosing_radius,
)

_PERIOD = 2 * np.pi
_MAX_TURN_COUNT = 16  # on each side of the median; any mass beyond counts as error
_NEGLIGIBLE_PROBABILITY = 1e-14
_SCAN_POINT_COUNT = 32  # equally spaced angles, and as many quantiles, between which minima are bracketed
_ROOT_TOLERANCE = 1e-14
_LOSS_TOLERANCE = 1e-10  # of the difference in loss between two local minima
_MAX_SUBDIVISION_COUNT = 60  # of that integral: enough for a few kinks


def _compute_arc_losses(angles: Array, masses: Array, centres: Array) -> Array:
    """L at each of `centres` for point masses at `angles`, from running sums over three turns."""
    angles, centres = wrap_angle(angles), wrap_angle(centres)
    order = np.argsort(angles)
    angles, masses = np.add.outer([-_PERIOD, 0, _PERIOD], angles[order]).ravel(), np.tile(masses[order], 3)
    mass_sums, moment_sums = (np.append(0, np.cumsum(terms)) for terms in (masses, masses * angles))
    lower = np.searchsorted(angles, centres - np.pi)
    middle, upper = np.searchsorted(angles, centres), lower + len(order)
    below = centres * (mass_sums[middle] - mass_sums[lower]) - (moment_sums[middle] - moment_sums[lower])
    above = (moment_sums[upper] - moment_sums[middle]) - centres * (mass_sums[upper] - mass_sums[middle])
    return below + above


def _find_discrete_minima(distribution: DiscreteDistribution, near: float) -> tuple[Array, float]:
    """The tied minimisers and the error of their losses. L is piecewise linear, with its minima at values of θ."""
    candidates = np.append(distribution.values, near)
    losses = _compute_arc_losses(distribution.values, distribution.masses, candidates)
    error = np.pi * distribution.error
    return candidates[losses <= losses.min() + error], error


def _compute_slopes(distribution: ContinuousDistribution, centres: Array) -> tuple[Array, Array]:
    """L' at each of `centres`, and its error."""
    extent = np.interp(
        [_NEGLIGIBLE_PROBABILITY, 1 - _NEGLIGIBLE_PROBABILITY], distribution.probabilities, distribution.knots
    )
    turn_count = min(np.ceil(np.abs(extent - distribution.centre).max() / _PERIOD), _MAX_TURN_COUNT)
    offsets = np.pi * np.arange(-2 * turn_count - 1, 2 * turn_count + 2)
    ends = np.add.outer(wrap_angle(centres.ravel(), distribution.centre - np.pi), offsets)
    probabilities, errors = (array.reshape(ends.shape) for array in distribution.compute_cdf(ends.ravel()))
    half_turn_masses = np.diff(probabilities)
    slopes = half_turn_masses[:, ::2].sum(axis=1) - half_turn_masses[:, 1::2].sum(axis=1)
    omitted_mass = probabilities[:, 0] + 1 - probabilities[:, -1]
    return slopes.reshape(centres.shape), (2 * errors.sum(axis=1) + omitted_mass).reshape(centres.shape)


def _find_continuous_minima(distribution: ContinuousDistribution) -> tuple[Array, float]:
    """The tied minimisers, of which there are none if L is constant, and the error of their losses."""
    fractions = (np.arange(_SCAN_POINT_COUNT) + 0.5) / _SCAN_POINT_COUNT
    quantiles = np.interp(fractions, distribution.probabilities, distribution.knots)
    scan = np.unique(wrap_angle(np.concatenate([_PERIOD * fractions, quantiles, quantiles + np.pi])))
    slopes, errors = _compute_slopes(distribution, scan)
    has_sign = np.abs(slopes) > errors
    if not has_sign.any():
        return np.empty(0), np.inf
    scan, slopes = scan[has_sign], slopes[has_sign]
    is_bracket = (slopes < 0) & (np.roll(slopes, -1) > 0)
    minima = elementwise.find_root(
        lambda centres: _compute_slopes(distribution, centres)[0],
        (scan[is_bracket], np.append(scan[1:], scan[0] + _PERIOD)[is_bracket]),
        tolerances={"xatol": _ROOT_TOLERANCE},
    ).x
    if len(minima) <= 1:
        return minima, 0.0
    widths = np.diff(minima)
    differences = integrate.cubature(
        lambda fraction: widths * _compute_slopes(distribution, minima[:-1] + fraction * widths)[0],
        [0],
        [1],
        rtol=0,
        atol=_LOSS_TOLERANCE,
        max_subdivisions=_MAX_SUBDIVISION_COUNT,
    )
    losses = np.append(0, np.cumsum(differences.estimate))
    error = float(differences.error.sum() + widths.sum() * errors.mean())
    return minima[losses <= losses.min() + error], error


def find_circular_median(distribution: Distribution, near: float) -> tuple[float, float]:
    """The minimiser of L that is nearest to `near`, on the turn that contains `near`, and its uncertainty."""
    if isinstance(distribution, DiscreteDistribution):
        minima, loss_error = _find_discrete_minima(distribution, near)
    else:
        minima, loss_error = _find_continuous_minima(distribution)
    if not minima.size:
        return near, np.inf
    minima = wrap_angle(minima, near - np.pi)
    best = float(minima[np.abs(minima - near).argmin()])
    uncertainty = float(np.abs(wrap_angle(minima - best)).max()) if loss_error > MAX_TIE_ERROR else 0.0
    if isinstance(distribution, ContinuousDistribution):
        radius = find_enclosing_radius(partial(_compute_slopes, distribution), best, min(distribution.spread, 1))
        uncertainty = max(uncertainty, radius)
    return best, uncertainty
