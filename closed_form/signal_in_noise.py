"""A signal in noise: x = s + w, with s ~ N(0, R_s) and w ~ N(0, R_w), so ŝ = R_s (R_s + R_w)⁻¹ x."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from . import inputs, validation
from .gaussian_linear import LOG_2PI, Fit
from .records import Estimates, GaussianPosterior
from .validation import Array, InputError


def posterior(
    data: ArrayLike, *, signal_cov: ArrayLike, noise_cov: ArrayLike, batch_axis: int | None = None
) -> GaussianPosterior:
    """The posterior of `signal`: the linear model with H = I.

    >>> posterior([2, 4], signal_cov=[1, 3], noise_cov=1).mmse["signal"]
    array([1., 3.])
    """
    x = inputs.signal_data(data, batch_axis)
    n = x.shape[-1]
    signal, singular = validation.covariance("signal_cov", signal_cov, n)
    noise = inputs.noise_cov(noise_cov, n)
    if signal.ndim == noise.ndim == 1:
        return _independent(x.copy(), signal, noise, singular, batch_axis)
    return Fit(inputs.Linear(np.eye(n), x, np.zeros(n), signal, singular), noise).posterior("signal", batch_axis)


def _independent(x: Array, signal: Array, noise: Array, singular: bool, batch_axis: int | None) -> GaussianPosterior:
    """Diagonal covariances shrink each sample on its own, and need no matrix."""
    shrinkage = signal / (signal + noise)
    mean, variance = shrinkage * x, shrinkage * noise

    def log_normal(error: Array, var: Array) -> Array:
        return -np.sum(error**2 / var + np.log(var) + LOG_2PI, axis=-1) / 2

    def sample(rng: np.random.Generator, size: int) -> Estimates:
        return {"signal": rng.normal(mean, np.sqrt(variance), (size, len(mean)))}

    def cov() -> Array:
        validation.require_dense_fits("cov", len(variance))
        return np.diag(variance)

    axis = batch_axis or 0
    return GaussianPosterior(
        "signal",
        np.moveaxis(mean, 0, axis),
        np.moveaxis(np.broadcast_to(np.sqrt(variance), mean.shape), 0, axis),
        cov=cov,
        bayes_mse=float(variance.sum()),
        log_evidence=lambda: log_normal(x, signal + noise),
        logpdf=None if singular else lambda signal: log_normal(np.asarray(signal) - mean, variance),
        sample=sample,
        batched=batch_axis is not None,
    )


@dataclass(frozen=True)
class Eigenbasis:
    """U with R_s = U diag(signal_variances) Uᵀ and R_w = U diag(noise_variances) Uᵀ, least shrunk first."""

    basis: Array
    signal_variances: Array
    noise_variances: Array

    @property
    def shrinkage(self) -> Array:
        """λ_s / (λ_s + λ_w): the share of each direction's variance that is signal."""
        return self.signal_variances / (self.signal_variances + self.noise_variances)

    def estimate(self, data: ArrayLike) -> Array:
        """Rotate, shrink, rotate back."""
        x = validation.vector("data", data, len(self.basis))
        return self.basis @ (self.shrinkage * (self.basis.T @ x))


def shared_eigenbasis(*, signal_cov: ArrayLike, noise_cov: ArrayLike) -> Eigenbasis:
    """The orthogonal basis that diagonalises both covariances. It exists exactly when they commute."""
    size = max(
        max(validation.finite(name, cov).shape, default=1)
        for name, cov in (("signal_cov", signal_cov), ("noise_cov", noise_cov))
    )
    validation.require_dense_fits("The eigenbasis", size)
    signal, noise = (
        np.diag(cov) if cov.ndim == 1 else cov
        for cov in (
            validation.covariance("signal_cov", signal_cov, size)[0],
            inputs.noise_cov(noise_cov, size),
        )
    )
    scaled = [matrix / (np.abs(matrix).max() or 1) for matrix in (signal, noise)]
    # Either matrix alone may have repeated eigenvalues; a mix with an irrational weight separates them.
    _, basis = linalg.eigh(scaled[0] + scaled[1] * np.e / np.pi)
    for matrix in scaled:
        rotated = basis.T @ matrix @ basis
        if np.abs(rotated - np.diag(np.diag(rotated))).max() > 1e-8:
            raise InputError("signal_cov and noise_cov do not commute, so they share no eigenbasis; use posterior()")
    signal_variances, noise_variances = (np.sum(basis * (m @ basis), axis=0) for m in (signal, noise))
    order = np.argsort(-signal_variances / noise_variances, kind="stable")
    return Eigenbasis(basis[:, order], np.maximum(signal_variances[order], 0), noise_variances[order])
