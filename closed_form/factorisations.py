"""Square roots of covariances and least squares, with no explicit inverse and no jitter."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from .validation import EPS, Array

_HOUSEHOLDER_WORK = 2e7  # rows x columns² below which the most accurate method is also instant
_SMALL_SOLVE = 2**16


@dataclass(frozen=True)
class Root:
    """F with F Fᵀ = a covariance. `factor` is F's diagonal where the covariance is diagonal.

    The methods act on the last axis, so leading axes may hold many vectors.
    """

    factor: Array
    singular: bool = False

    @classmethod
    def of(cls, cov: Array, singular: bool = False) -> Root:
        if cov.ndim == 1:
            return cls(np.sqrt(cov), singular)
        if not singular:
            return cls(linalg.cholesky(cov, lower=True, check_finite=False))
        sd = np.sqrt(np.diag(cov))
        units = np.where(sd > 0, sd, 1)
        values, vectors = linalg.eigh(cov / units / units[:, None])
        values[values < len(cov) * EPS * values[-1]] = 0
        kept = values >= min(values[-1], np.finfo(float).tiny)
        return cls(sd[:, None] * vectors[:, kept] * np.sqrt(values[kept]), True)

    @property
    def diagonal(self) -> bool:
        return self.factor.ndim == 1

    @property
    def log_det(self) -> float:
        """log |F|, half the log determinant of the covariance."""
        return float(np.log(self.factor if self.diagonal else np.diag(self.factor)).sum())

    def rows(self, index: Array | slice = slice(None)) -> Array:
        """Rows of F as a dense matrix."""
        if not self.diagonal:
            return self.factor[index]
        columns = np.arange(len(self.factor))
        return (columns[index, None] == columns) * self.factor

    def colour(self, u: Array) -> Array:
        """F u"""
        return u * self.factor if self.diagonal else u @ self.factor.T

    def whiten(self, x: Array) -> Array:
        """F⁻¹ x"""
        if self.diagonal:
            return x / self.factor
        flat = x.reshape(-1, x.shape[-1])
        return linalg.solve_triangular(self.factor, flat.T, lower=True, check_finite=False).T.reshape(x.shape)


def solve_upper(upper: Array, vectors: Array, *, transposed: bool = False) -> Array:
    """R⁻¹ v, or R⁻ᵀ v, for each v along the last axis."""
    if max(upper.size, vectors.size) <= _SMALL_SOLVE:
        # SciPy has its own BLAS threads, which once woken spin and slow NumPy's large products threefold.
        # On an upper triangular matrix, NumPy's general solver is plain back substitution.
        if transposed:
            return np.linalg.solve(upper.T[::-1, ::-1], vectors.T[::-1])[::-1].T
        return np.linalg.solve(upper, vectors.T).T
    return linalg.solve_triangular(upper, vectors.T, trans=int(transposed), check_finite=False).T


def householder(matrix: Array, *, ridge: bool) -> tuple[Array, Array]:
    """Q and R with `matrix` = Q R and RᵀR = matrixᵀ matrix, plus the identity with `ridge`."""
    rows, columns = matrix.shape
    stacked = np.vstack([matrix, np.eye(columns)]) if ridge else matrix
    # Householder's method needs the heavy rows first when their weights differ by many orders.
    weights = np.maximum(stacked.max(axis=1), -stacked.min(axis=1))
    order = np.argsort(-weights, kind="stable")
    q, r = linalg.qr(stacked[order], mode="economic", overwrite_a=True, check_finite=False)
    return q[np.argsort(order)[:rows]], r


def gram_factor(matrix: Array, *, ridge: bool) -> Array | None:
    """The R of `householder` from the Gram matrix, many times faster, or None where that would cost digits.

    One Cholesky factorisation squares the condition number. Above 10, a second one on the nearly
    orthonormal `matrix` R⁻¹ wins the digits back, which holds up to about 1e7.
    """
    rows, columns = matrix.shape
    if rows * columns**2 < _HOUSEHOLDER_WORK:
        return None
    extra = np.eye(columns) * ridge
    try:
        first = np.linalg.cholesky(matrix.T @ matrix + extra, upper=True)
    except np.linalg.LinAlgError:
        return None
    condition = np.linalg.cond(first / np.linalg.norm(first, axis=0))
    if not condition < 1e6:
        return None
    if condition < 10:
        return first
    gram, preconditioner = np.zeros((columns, columns)), solve_upper(first, np.eye(columns), transposed=True)
    for block in [extra, *np.array_split(matrix, -(-matrix.size // 2**20))]:
        orthonormal = block @ preconditioner
        gram += orthonormal.T @ orthonormal
    return np.linalg.cholesky(gram, upper=True) @ first
