"""Inputs that several built-in models share."""

import numpy as np
from scipy import linalg, stats

from ...closed_form.validation import Array

_CHIRP_RATE = 1.7  # far from a simple fraction of π, so that the sequence does not repeat
_EXTRA_DEGREES_OF_FREEDOM = 3  # keeps a Wishart matrix away from singularity


def create_fixed_noise(count: int) -> Array:
    """Numbers in [-1, 1] that resemble noise, and do not depend on the version of a random generator."""
    return np.round(np.sin(np.arange(1, count + 1) ** 2 * _CHIRP_RATE), 2)


def create_ar1_correlation(size: int, correlation: float) -> Array:
    """The matrix with the entries correlation^|i - j|."""
    return linalg.toeplitz(correlation ** np.arange(size))


def create_parabola_inputs() -> dict[str, Array]:
    """The `design` and `data` of 12 noisy points on 1 + 2t - t²."""
    time = np.linspace(-1, 1, 12)
    data = 1 + 2 * time - time**2 + 0.6 * create_fixed_noise(len(time))
    return {"design": np.vander(time, 3, increasing=True), "data": data}


def draw_covariance(rng: np.random.Generator, size: int) -> Array:
    """A Wishart matrix whose mean is the identity, times a log-uniform factor from 0.1 to 10."""
    degrees = size + _EXTRA_DEGREES_OF_FREEDOM
    return stats.wishart.rvs(degrees, np.eye(size) / degrees, random_state=rng) * 10 ** rng.uniform(-1, 1)
