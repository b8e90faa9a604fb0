"""The Gaussian linear model: x = H θ + w, with θ ~ N(μ, R_θ) and w ~ N(0, R_w).

With R_θ = F Fᵀ and R_w = L Lᵀ, write θ = μ + F u, A = L⁻¹ H F and r = L⁻¹ (x - H μ). Then r = A u + white
noise with u ~ N(0, I), which holds for a singular R_θ too, and the posterior of u is

    information form    mean (AᵀA + I)⁻¹ Aᵀ r      covariance (AᵀA + I)⁻¹
    gain form           mean Aᵀ (A Aᵀ + I)⁻¹ r     covariance I - Aᵀ (A Aᵀ + I)⁻¹ A

A flat prior has F = I and no "+ I", which is generalised least squares.
"""

from collections.abc import Callable
from types import EllipsisType
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import inputs, validation
from .factorisations import Root, gram_factor, householder, solve_upper
from .records import Estimates, GaussianPosterior
from .validation import Array, InputError

type Form = Literal["auto", "gain", "information"]

LOG_2PI = float(np.log(2 * np.pi))


class _Solution(NamedTuple):
    upper: Array  # triangular factor of the matrix that the form inverts
    mean: Callable[[Array], Array]  # of u, given r
    variance: Array
    cov: Callable[[], Array]
    errors: Callable[[np.random.Generator, int], Array]  # draws of u minus its mean


def _information_form(A: Array, prior: Root, *, flat: bool) -> _Solution:
    def by_qr(r: Array) -> Array:
        u = solve_upper(upper, r @ q)
        if r.ndim == 1:  # one refinement, whose residual has extra digits where the platform has them
            residual = (r - np.einsum("ij,j->i", A, u, dtype=np.longdouble)).astype(float)
            u += solve_upper(upper, residual @ q - (not flat) * solve_upper(upper, u, transposed=True))
        return u

    def normal_equations(right_side: Array) -> Array:
        return solve_upper(upper, solve_upper(upper, right_side, transposed=True))

    def by_gram(r: Array) -> Array:
        u = normal_equations(r @ A)
        return u + normal_equations((r - u @ A.T) @ A - (not flat) * u)  # the second pass restores QR's accuracy

    if (factor := gram_factor(A, ridge=not flat)) is None:
        (q, upper), mean = householder(A, ridge=not flat), by_qr
        if flat:
            validation.require_full_rank(upper)
    else:
        upper, mean = factor, by_gram
    root = solve_upper(upper, prior.rows(), transposed=True)  # F R⁻¹
    return _Solution(
        upper,
        mean,
        np.einsum("ij,ij->i", root, root),
        lambda: root @ root.T,
        lambda rng, size: solve_upper(upper, rng.standard_normal((size, len(upper)))),
    )


def _gain_form(A: Array, prior: Root) -> _Solution:
    upper = gram_factor(A.T, ridge=True)
    if upper is None:
        q, upper = householder(A.T, ridge=True)
    else:
        q = solve_upper(upper, A.T, transposed=True)  # Aᵀ R⁻¹
    explained = prior.colour(q.T).T
    prior_variance = prior.factor**2 if prior.diagonal else np.sum(prior.factor**2, axis=1)
    variance = prior_variance - np.einsum("ij,ij->i", explained, explained)

    def joseph_root(index: Array | slice) -> Array:
        """Rows of [F (I - K A), F K], K the gain: a root of the covariance that needs no cancellation."""
        left_over = prior.rows(index) - explained[index] @ q.T
        return np.hstack([left_over, solve_upper(upper, explained[index])])

    cancelled = np.flatnonzero(variance < 1e-3 * prior_variance)
    for block in np.array_split(cancelled, len(cancelled) // 256 + 1):
        variance[block] = np.sum(joseph_root(block) ** 2, axis=1)

    def cov() -> Array:
        validation.require_dense_fits("cov", len(variance))
        if cancelled.size:
            root = joseph_root(slice(None))
            return root @ root.T
        return prior.colour(prior.rows()) - explained @ explained.T

    def gain_times(vectors: Array) -> Array:
        return solve_upper(upper, vectors, transposed=True) @ q.T

    def errors(rng: np.random.Generator, size: int) -> Array:
        u = rng.standard_normal((size, A.shape[1]))
        return u - gain_times(u @ A.T + rng.standard_normal((size, len(A))))

    return _Solution(upper, gain_times, variance, cov, errors)


def _blocks(data: Array) -> list[slice | EllipsisType]:
    """Indices that take a batch in pieces. Fresh memory for a copy of it all can cost more than the solution."""
    if data.ndim == 1:
        return [...]
    vectors = max(256, 2**17 // data.shape[1])
    return [slice(start, start + vectors) for start in range(0, len(data), vectors)]


class Fit:
    """The solved model, on checked inputs. The signal-in-noise and regression models build on it."""

    def __init__(self, given: inputs.Linear, noise_cov: Array, form: Form = "auto") -> None:
        H, x, mu = given.design, given.data, given.prior_mean
        self.flat = given.prior_cov is None
        if form not in ("auto", "gain", "information"):
            raise InputError(f"form must be 'auto', 'gain' or 'information', not {form!r}")
        if form == "gain" and self.flat:
            raise InputError("form='gain' needs prior_cov: a flat prior has only the information form")
        if self.flat and len(H) < H.shape[1]:
            validation.require_full_rank(H)
        self.noise = Root.of(noise_cov)
        self.prior = Root.of(np.ones(len(mu)) if given.prior_cov is None else given.prior_cov, given.singular_prior)

        A = self.noise.whiten(H.T).T
        if not self.prior.diagonal:
            A = A @ self.prior.factor
        elif not self.flat:
            A *= self.prior.factor
        self.A = A

        if form == "gain" or (form == "auto" and len(A) < A.shape[1]):
            self.solution = _gain_form(A, self.prior)
        else:
            validation.require_dense_fits("The information form", A.shape[1])
            self.solution = _information_form(A, self.prior, flat=self.flat)

        self.mean = np.empty((*x.shape[:-1], len(mu)))
        # (x - Hμ)ᵀ (H R_θ Hᵀ + R_w)⁻¹ (x - Hμ); under a flat prior, the residual sum of squares.
        self.misfit = np.empty(x.shape[:-1])
        expected = H @ mu if mu.any() else None
        for block in _blocks(x):
            r = self.noise.whiten(x[block] if expected is None else x[block] - expected)
            u = self.solution.mean(r)
            self.mean[block], self.misfit[block] = mu + self.prior.colour(u), self._energy(u, r)
        # log |AᵀA + I| = log |A Aᵀ + I|, so either form's factor gives it.
        self.log_det_upper = float(np.log(np.abs(np.diag(self.solution.upper))).sum())

    def _energy(self, u: Array, r: Array | float) -> Array:
        residual = u @ self.A.T
        residual -= r
        return np.vecdot(residual, residual) + (not self.flat) * np.vecdot(u, u)

    def mahalanobis(self, theta: ArrayLike) -> Array:
        """(θ - mean)ᵀ covariance⁻¹ (θ - mean)"""
        return self._energy(self.prior.whiten(np.asarray(theta) - self.mean), 0.0)

    def log_normaliser(self) -> float:
        """log of the posterior density at its mode."""
        return self.log_det_upper - self.prior.log_det - self.mean.shape[-1] * LOG_2PI / 2

    def log_evidence_at_zero_misfit(self) -> float:
        return -self.log_det_upper - self.noise.log_det - len(self.A) * LOG_2PI / 2

    def errors(self, rng: np.random.Generator, size: int) -> Array:
        """Posterior draws of θ - mean."""
        return self.prior.colour(self.solution.errors(rng, size))

    def posterior(self, name: str, batch_axis: int | None) -> GaussianPosterior:
        def logpdf(**values: ArrayLike) -> Array:
            return self.log_normaliser() - self.mahalanobis(values[name]) / 2

        def sample(rng: np.random.Generator, size: int) -> Estimates:
            return {name: self.mean + self.errors(rng, size)}

        mean, sd = self.mean.copy(), np.sqrt(self.solution.variance)
        if batch_axis is not None:
            mean, sd = (np.moveaxis(a, 0, batch_axis) for a in (mean, np.broadcast_to(sd, mean.shape)))
        return GaussianPosterior(
            name,
            mean,
            sd,
            cov=self.solution.cov,
            bayes_mse=float(self.solution.variance.sum()),
            log_evidence=None if self.flat else lambda: self.log_evidence_at_zero_misfit() - self.misfit / 2,
            logpdf=None if self.prior.singular else logpdf,
            sample=sample,
            batched=batch_axis is not None,
        )


def posterior(
    design: ArrayLike,
    data: ArrayLike,
    *,
    noise_cov: ArrayLike,
    prior_mean: ArrayLike | None = None,
    prior_cov: ArrayLike | None = None,
    batch_axis: int | None = None,
    form: Form = "auto",
) -> GaussianPosterior:
    """The posterior of `theta`.

    Args:
        design: H, of shape (n, p).
        data: x, of shape (n,), or many of them along `batch_axis`, which share one factorisation.
        noise_cov: R_w: a variance, n variances or a positive definite matrix.
        prior_mean: μ, zero by default.
        prior_cov: R_θ, which may be singular. Without it the prior is flat.
        form: "auto" takes the gain form when n < p and the information form otherwise.

    >>> posterior([[1, 2, 2]], [9], noise_cov=1, prior_cov=1).mmse["theta"]
    array([0.9, 1.8, 1.8])
    """
    given = inputs.linear(design, data, prior_mean, prior_cov, batch_axis)
    return Fit(given, inputs.noise_cov(noise_cov, len(given.design)), form).posterior("theta", batch_axis)


def lmmse_matrix(cross_cov: ArrayLike, data_cov: ArrayLike) -> Array:
    """B = C_θx C_xx⁻¹, so that E θ + B (x - E x) is the best affine estimator, whatever the distribution.

    Args:
        cross_cov: C_θx = Cov(θ, x), of shape (p, n).
        data_cov: C_xx = Cov(x), positive definite.
    """
    cross = np.atleast_2d(validation.finite("cross_cov", cross_cov))
    if cross.ndim != 2:
        raise InputError(f"cross_cov must be a matrix, not shape {cross.shape}")
    root = Root.of(validation.covariance("data_cov", data_cov, cross.shape[1], definite=True)[0])
    half = root.whiten(cross)
    return half / root.factor if root.diagonal else solve_upper(root.factor.T, half)
