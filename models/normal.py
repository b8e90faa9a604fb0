"""Gaussian variables whose covariance is a vector of variances or a matrix."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..closed_form.validation import EPS, Array


def normal(name: str, mean: Any, cov: Array, *, scale: Any = None, observed: Array | None = None) -> Any:
    """N(mean, cov), or N(mean, scale² cov)."""
    root: Any = np.sqrt(cov) if cov.ndim == 1 else np.linalg.cholesky(cov)
    if scale is not None:
        root = scale * root
    if cov.ndim == 1:
        return pm.Normal(name, mean, root, shape=len(cov), observed=observed)
    return pm.MvNormal(name, mean, chol=root, shape=len(cov), observed=observed)


def normal_prior(name: str, mean: Array, cov: Array, singular: bool) -> Any:
    """A singular covariance has no density, so the variable is then an affine image of white noise."""
    if not singular:
        return normal(name, mean, cov)
    white = pm.Normal(f"{name}_white", shape=len(mean))
    if cov.ndim == 1:
        return pm.Deterministic(name, mean + np.sqrt(cov) * white)
    sd = np.sqrt(np.diag(cov))
    units = np.where(sd > 0, sd, 1)
    vectors, values, _ = np.linalg.svd(cov / np.outer(units, units), hermitian=True)
    root = sd[:, None] * vectors * np.sqrt(np.where(values > len(cov) * EPS * values[0], values, 0))
    return pm.Deterministic(name, mean + pt.dot(root, white))
