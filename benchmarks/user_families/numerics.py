"""Quadrature, maximisation and Gaussian algebra for the truths.

Derivatives are taken by the complex step, f'(x) = Im f(x + ih) / h (Squire and Trapp 1998), so a log density that is
maximised must accept complex arguments.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike
from scipy import optimize

NODE_COUNT = 24  # per panel
PANEL_TOLERANCE = 1e-12  # of the total mass; four digits below the accuracy required of a truth
MAX_REFINEMENTS = 40
COMPLEX_STEP = 1e-40
TIE_TOLERANCE = 1e-6  # nats; maxima that are closer in log density do not give a unique mode
REFINED_MAXIMUM_COUNT = 5

NODES, WEIGHTS = legendre.leggauss(NODE_COUNT)
TO_COEFFICIENTS = np.linalg.inv(legendre.legvander(NODES, NODE_COUNT - 1))


def compute_normal_logpdf(x: ArrayLike, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0) -> np.ndarray:
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))


def compute_normal_pdf(x: ArrayLike, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0) -> np.ndarray:
    return np.exp(compute_normal_logpdf(x, mean, sd))


def compute_nodes(edges: np.ndarray) -> np.ndarray:
    return (edges[:-1, None] + np.diff(edges)[:, None] * (NODES + 1) / 2).ravel()


def compute_weights(edges: np.ndarray) -> np.ndarray:
    return (np.diff(edges)[:, None] * WEIGHTS / 2).ravel()


def build_positive_edges(low: float, high: float) -> np.ndarray:
    """Return 0, then edges from `low` to `high` with a ratio of at most 2."""
    return np.append(0.0, np.geomspace(low, high, 2 + int(np.log2(high / low))))


def build_sinh_edges(center: float, width: float, radius: float) -> np.ndarray:
    """Return edges on center ± radius that are about `width` apart at the center and geometric in the tails."""
    limit = np.arcsinh(radius / width)
    return center + width * np.sinh(np.linspace(-limit, limit, 2 * int(np.ceil(limit)) + 1))


@dataclass(frozen=True)
class Marginal:
    """A normalised density on Gauss-Legendre panels: `masses` is the density times the weight at each node."""

    edges: np.ndarray
    masses: np.ndarray

    @property
    def nodes(self) -> np.ndarray:
        return compute_nodes(self.edges)

    def compute_quantile(self, probability: float) -> tuple[float, float]:
        """Return the quantile and the density there, from the integral of its panel's interpolating polynomial."""
        masses = self.masses.reshape(-1, NODE_COUNT)
        cumulative = np.append(0.0, np.cumsum(masses.sum(axis=1)))
        panel = np.searchsorted(cumulative, probability) - 1
        density = legendre.Legendre(TO_COEFFICIENTS @ (masses[panel] / WEIGHTS))
        cdf = density.integ(lbnd=-1, k=cumulative[panel])
        limit = 1 + 1e-6  # rounding can put a quantile that is on an edge outside its panel
        root = optimize.brentq(lambda x: cdf(x) - probability, -limit, limit, xtol=1e-15)
        half_width = (self.edges[panel + 1] - self.edges[panel]) / 2
        return self.edges[panel] + half_width * (root + 1), density(root) / half_width


def integrate_density(log_density: Callable, *axis_edges: ArrayLike) -> list[Marginal]:
    """Return the marginals of an unnormalised density on a product of panels.

    `log_density` takes one broadcastable array for each axis. A panel is bisected until its last two Legendre
    coefficients are below PANEL_TOLERANCE. The initial `axis_edges` must put some nodes on every peak.
    """
    edges = [np.unique(axis) for axis in axis_edges]
    for _ in range(MAX_REFINEMENTS):
        values = log_density(*np.ix_(*map(compute_nodes, edges)))
        masses = np.exp(values - values.max())
        for weights in np.ix_(*map(compute_weights, edges)):
            masses *= weights
        masses /= masses.sum()
        panels = [
            np.moveaxis(masses, axis, 0).reshape(len(edges[axis]) - 1, NODE_COUNT, -1) for axis in range(len(edges))
        ]
        errors = [np.abs((TO_COEFFICIENTS[-2:] / WEIGHTS) @ panel).sum(axis=(1, 2)) for panel in panels]
        if all(error.max() < PANEL_TOLERANCE for error in errors):
            return [Marginal(axis, panel.sum(axis=2).ravel()) for axis, panel in zip(edges, panels, strict=True)]
        edges = [
            np.union1d(axis, ((axis[:-1] + axis[1:]) / 2)[error >= PANEL_TOLERANCE])
            for axis, error in zip(edges, errors, strict=True)
        ]
    raise ArithmeticError(f"quadrature did not converge in MAX_REFINEMENTS={MAX_REFINEMENTS} bisections")


def select_modes(points: ArrayLike, log_densities: ArrayLike) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the highest and the second highest of distinct `points`. Both are None for a tie."""
    first, *others = np.argsort(log_densities)[::-1]
    if not others:
        return points[first], None
    if log_densities[first] - log_densities[others[0]] < TIE_TOLERANCE:
        return None, None
    return points[first], points[others[0]]


def find_scalar_modes(log_density: Callable, grid: np.ndarray) -> tuple[float | None, float | None]:
    """Return the two highest local maxima on [grid[0], grid[-1]], as `select_modes` does. `grid` separates them."""

    def compute_slope(x: ArrayLike) -> np.ndarray:
        return log_density(np.atleast_1d(x) + 1j * COMPLEX_STEP).imag / COMPLEX_STEP

    is_rising = compute_slope(grid) > 0
    brackets = np.flatnonzero(is_rising[:-1] & ~is_rising[1:])
    brackets = brackets[np.argsort(log_density(grid[brackets]))[-REFINED_MAXIMUM_COUNT:]]
    maxima = [
        optimize.brentq(lambda x: compute_slope(x)[0], *grid[i : i + 2], xtol=1e-15, maxiter=500) for i in brackets
    ]
    if not is_rising[0]:
        maxima.append(grid[0])
    if is_rising[-1]:
        maxima.append(grid[-1])
    return select_modes(maxima, log_density(np.array(maxima)))


def refine_mode(log_density: Callable, start: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the smooth local maximum reached from `start`, and the inverse of the negative Hessian there.

    `log_density` maps points of shape (..., d) to (...). BFGS approaches the maximum and Newton steps refine it.
    """
    identity = np.eye(len(start))
    difference_step = 1e-7  # the Hessian's error slows Newton's method, but does not move its fixed point

    def compute_gradient(x: np.ndarray) -> np.ndarray:
        return log_density(x[..., None, :] + 1j * COMPLEX_STEP * identity).imag / COMPLEX_STEP

    point = optimize.minimize(lambda x: -log_density(x), start, jac=lambda x: -compute_gradient(x)).x
    for _ in range(MAX_REFINEMENTS):
        gradient = compute_gradient(point)
        covariance = np.linalg.inv((gradient - compute_gradient(point + difference_step * identity)) / difference_step)
        step = covariance @ gradient
        point = point + step
        if np.all(np.abs(step) < 1e-10 * np.sqrt(np.diag(covariance))):
            return point, covariance
    raise ArithmeticError(f"Newton's method did not converge from start={start}")


def find_vector_modes(log_density: Callable, starts: ArrayLike) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Return the two highest local maxima reached from the rows of `starts`, as `select_modes` does."""
    maxima: list[np.ndarray] = []
    for start in starts:
        point, _ = refine_mode(log_density, start)
        if not any(np.allclose(point, other, rtol=0, atol=1e-7) for other in maxima):
            maxima.append(point)
    return select_modes(maxima, log_density(np.array(maxima)))


class LinearPosterior(NamedTuple):
    """`log_evidence` integrates the coefficients out, and `log_profile` maximises over them."""

    mean: np.ndarray
    covariance: np.ndarray
    log_evidence: np.ndarray
    log_profile: np.ndarray

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt(np.diagonal(self.covariance, axis1=-2, axis2=-1))


def solve_linear_model(design: np.ndarray, data: np.ndarray, prior_sd: float) -> LinearPosterior:
    """Solve data ~ N(design @ w, I) with w ~ N(0, prior_sd² I), for `design` of shape (..., n, p).

    The two log densities omit terms that do not depend on `design`.
    """
    precision = design.mT @ design + np.eye(design.shape[-1]) / prior_sd**2
    covariance = np.linalg.inv(precision)
    projection = np.matvec(design.mT, data)
    mean = np.matvec(covariance, projection)
    log_profile = (projection * mean).sum(axis=-1) / 2
    return LinearPosterior(mean, covariance, log_profile - np.linalg.slogdet(precision)[1] / 2, log_profile)
