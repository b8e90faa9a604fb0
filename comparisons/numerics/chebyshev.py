"""Interpolation and Clenshaw-Curtis quadrature on one panel, [-1, 1].

Each matrix multiplies function values at `NODES` from the right. The nodes include both ends, so a jump cannot lie
between two adjacent panels. Source: Trefethen, Approximation Theory and Approximation Practice (2013), chapter 19.
"""

import numpy as np
from numpy.polynomial import chebyshev

from ...closed_form.validation import Array

DEGREE = 20
NODE_COUNT = DEGREE + 1
NODES = chebyshev.chebpts2(NODE_COUNT)
TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(NODES, DEGREE)).T
TO_INTEGRAL_COEFFICIENTS = chebyshev.chebint(TO_COEFFICIENTS, lbnd=-1, axis=1)
TO_DERIVATIVE_COEFFICIENTS = chebyshev.chebder(TO_COEFFICIENTS, axis=1)
TO_INTEGRAL_VALUES = TO_INTEGRAL_COEFFICIENTS @ chebyshev.chebvander(NODES, DEGREE + 1).T
TO_DERIVATIVE_VALUES = TO_DERIVATIVE_COEFFICIENTS @ chebyshev.chebvander(NODES, DEGREE - 1).T
WEIGHTS = TO_INTEGRAL_VALUES[:, -1]

# Aliasing partly cancels the last coefficients of a function that is not smooth. With these two values, the estimate
# exceeds the quadrature error of a jump, kink or cusp |s - c|^a, for a ≥ 0.1, at every position c.
_ERROR_COEFFICIENT_COUNT = 4
_ERROR_SAFETY_FACTOR = 4
_TO_ERROR_TERMS = _ERROR_SAFETY_FACTOR * TO_COEFFICIENTS[:, -_ERROR_COEFFICIENT_COUNT:]
_ORDERS = np.arange(DEGREE + 2)


def split_panels(values: Array) -> Array:
    """Reshape (..., panel_count * NODE_COUNT) to (..., panel_count, NODE_COUNT)."""
    return values.reshape(*values.shape[:-1], -1, NODE_COUNT)


def estimate_panel_errors(values: Array) -> Array:
    """The error of each panel's interpolant and of its integral, from the last Chebyshev coefficients.

    `values` has shape (..., NODE_COUNT), and the result has shape (...).
    """
    return np.abs(values @ _TO_ERROR_TERMS).sum(axis=-1)


def evaluate_basis(positions: Array) -> Array:
    """T_k(s) = cos(k arccos s) for k = 0, ..., DEGREE + 1. Shape (len(positions), DEGREE + 2)."""
    return np.cos(np.arccos(positions)[:, None] * _ORDERS)
