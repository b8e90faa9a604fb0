"""Strictly concave quadratic programs with linear inequality constraints."""

from contextlib import suppress

import numpy as np
from scipy import optimize

from ...closed_form.validation import EPS, Array

_MAX_NNLS_SLOPE = 1e-12  # relative to the target, for unit columns: a larger slope is no rounding error
_NNLS_ITERATIONS_PER_CONSTRAINT = 100  # SciPy's default of 3 is too few for almost parallel faces


def solve_nonnegative_least_squares(matrix: Array, target: Array) -> Array:
    """The x ≥ 0 of shape (m,) that minimises |matrix @ x - target|, for a `matrix` (k, m) with columns of order 1.

    With linearly dependent columns SciPy's `nnls` can return a point that violates the optimality conditions. The
    slower bounded-variable method (Stark and Parker 1995) then solves the problem.
    """
    iteration_limit = _NNLS_ITERATIONS_PER_CONSTRAINT * matrix.shape[1]
    with suppress(RuntimeError):  # the iteration limit
        x = optimize.nnls(matrix, target, maxiter=iteration_limit)[0]
        slopes = (target - matrix @ x) @ matrix
        if np.where(x > 0, np.abs(slopes), slopes).max() <= _MAX_NNLS_SLOPE * np.linalg.norm(target):
            return x
    return optimize.lsq_linear(matrix, target, (0, np.inf), method="bvls", tol=EPS).x


def solve_quadratic_program(gradient: Array, root: Array, normals: Array, slacks: Array) -> tuple[Array, Array]:
    """Maximise gᵀp - pᵀ (W Wᵀ)⁻¹ p / 2 subject to N p ≤ s. Returns p and which constraints are active.

    With p = W z this is the projection of Wᵀg on a polyhedron, whose active set follows from non-negative least
    squares (Lawson and Hanson, Solving Least Squares Problems, chapter 23).

    Args:
        gradient: g, of shape (k,).
        root: W, of shape (k, k).
        normals: N, of shape (m, k).
        slacks: s, of shape (m,).
    """
    target, rows = gradient @ root, normals @ root
    violations = rows @ target - slacks
    if not np.any(violations > 0):
        return root @ target, np.zeros(len(normals), dtype=bool)
    norms = np.linalg.norm(rows, axis=1)
    system = np.vstack([-rows.T, violations / np.max(violations / norms)]) / norms
    is_active = solve_nonnegative_least_squares(system, np.eye(len(system))[-1]) > 0
    return root @ (target - np.linalg.lstsq(rows[is_active], violations[is_active])[0]), is_active
