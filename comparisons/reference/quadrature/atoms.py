"""Summaries of weighted values, which treat each node of a grid as a point mass."""

import numpy as np

from ....closed_form.validation import Array
from ...core.estimate import IQR_PER_SD

SAME_VALUE_TOLERANCE = 1e-12  # relative; two values of a discrete element that are closer differ by rounding only
_MIN_MASS = 1e-300


def merge_atoms(values: Array, masses: Array) -> tuple[Array, Array]:
    """The distinct values that have mass, in increasing order, and the total mass of each."""
    has_mass = masses > _MIN_MASS
    distinct_values, inverse = np.unique(values[has_mass], return_inverse=True)
    return distinct_values, np.bincount(inverse, masses[has_mass])


def approximate_cdf(values: Array, masses: Array) -> tuple[Array, Array]:
    """The knots and probabilities of a piecewise linear distribution function, accurate to about 1%."""
    knots, atoms = merge_atoms(values, masses)
    return knots, (np.cumsum(atoms) - atoms / 2) / atoms.sum()


def compute_median_and_spread(knots: Array, probabilities: Array) -> tuple[float, float]:
    """The median and IQR / 1.349 of a piecewise linear distribution function."""
    lower, median, upper = np.interp([0.25, 0.5, 0.75], probabilities, knots)
    return float(median), float(upper - lower) / IQR_PER_SD


def compute_median_and_gap(values: Array, masses: Array) -> tuple[float, float]:
    """The median of a discrete distribution, and its distance from the nearest other value, or 0 if there is none."""
    distinct_values, atoms = merge_atoms(values, masses)
    median = distinct_values[np.searchsorted(np.cumsum(atoms), atoms.sum() / 2)]
    distances = np.abs(values - median)
    distances = distances[distances > SAME_VALUE_TOLERANCE * abs(median)]
    return float(median), float(distances.min()) if distances.size else 0.0
