"""The MMUE of a two-dimensional posterior: the centre of the disc that holds the most probability."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import optimize

from ....closed_form.validation import Array

_SEARCH_ORDER, _MEDIUM_ORDER, _FINE_ORDER = 16, 32, 48  # radial nodes of the polar rule
_ANGLES_PER_RADIAL_NODE = 4
_MIN_MASS = 1e-300  # keeps the logarithm finite for a disc outside the support
# In units of the scales. Minimising finds the basin, and the gradient's root then gives digits that the value lacks.
_MINIMISER_OPTIONS = {"gtol": 1e-4, "maxiter": 50}
_ROOT_OPTIONS = {"xtol": 1e-11, "maxfev": 60}
_DIFFERENCE_STEP = 1e-3
_GRADIENT_ROUNDING = 1e-13
_TIE_TOLERANCE = 1e-10  # in the logarithm of the mass
_ORDER_SAFETY_FACTOR = 4  # at first-order convergence, the fine rule's error is twice its change from the medium one


class _Disc(NamedTuple):
    centre: Array
    loss: float  # -log mass, up to a constant
    residual: float  # the distance to the stationary point, in scales


def _integrate_disc(density: Callable[[Array], Array], centre: Array, radius: float, order: int) -> tuple[float, Array]:
    """The mean density on a disc, and its gradient in `centre`.

    The rule is Gauss-Legendre in the radius and trapezoidal in the angle. By the divergence theorem, the gradient is
    the integral of the density times the outward normal over the circle.
    """
    angle_count = _ANGLES_PER_RADIAL_NODE * order
    angles = 2 * np.pi * (np.arange(angle_count) + 0.5) / angle_count
    normals = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    nodes, weights = legendre.leggauss(order)
    radii = np.append((nodes + 1) / 2, 1)
    points = centre + radius * radii[:, None, None] * normals
    densities = density(points.reshape(-1, 2)).reshape(order + 1, angle_count)
    mean_density = (weights * radii[:-1]) @ densities[:-1].mean(axis=1)
    return float(mean_density), 2 * densities[-1] @ normals / (angle_count * radius)


def _optimise_disc(density: Callable[[Array], Array], start: Array, radius: float, scales: Array, order: int) -> _Disc:
    def compute_loss(offset: Array) -> tuple[float, Array]:
        mass, gradient = _integrate_disc(density, start + scales * offset, radius, order)
        return -np.log(mass + _MIN_MASS), -gradient * scales / (mass + _MIN_MASS)

    def compute_gradient(offset: Array) -> Array:
        return compute_loss(offset)[1]

    offset = optimize.minimize(compute_loss, np.zeros(2), jac=True, options=_MINIMISER_OPTIONS).x
    offset = optimize.root(compute_gradient, offset, options=_ROOT_OPTIONS).x
    steps = _DIFFERENCE_STEP * np.eye(2)
    differences = np.array([compute_gradient(offset + step) - compute_gradient(offset - step) for step in steps])
    hessian = differences / (2 * _DIFFERENCE_STEP)
    least_eigenvalue = np.linalg.eigvalsh((hessian + hessian.T) / 2)[0]
    loss, gradient = compute_loss(offset)
    residual = (np.linalg.norm(gradient) + _GRADIENT_ROUNDING) / least_eigenvalue if least_eigenvalue > 0 else np.inf
    return _Disc(start + scales * offset, loss, residual)


def find_best_disc(
    log_density: Callable[[Array], Array], radius: float, starts: Array, scales: Array, near: Array
) -> tuple[Array, Array]:
    """The c that maximises P(‖θ - c‖ ≤ radius), and its uncertainty. Both have shape (2,).

    The uncertainty includes the change from one rule to a finer one, which is large if the circle crosses a jump.

    Args:
        log_density: Maps values of θ, of shape (n, 2), to an unnormalised log density of shape (n,).
        starts: Centres from which to search, such as the modes. Shape (start_count, 2).
        scales: The posterior scale of each coordinate. Shape (2,).
        near: Among tied centres, the one nearest to this is returned. Shape (2,).
    """
    offset = log_density(starts).max()

    def compute_density(points: Array) -> Array:
        return np.exp(log_density(points) - offset)

    discs = [_optimise_disc(compute_density, start, radius, scales, _SEARCH_ORDER) for start in starts]
    least_loss = min(disc.loss for disc in discs)
    tied_centres = [disc.centre for disc in discs if disc.loss <= least_loss + _TIE_TOLERANCE]
    nearest = min(tied_centres, key=lambda centre: np.abs((centre - near) / scales).max())
    medium = _optimise_disc(compute_density, nearest, radius, scales, _MEDIUM_ORDER)
    fine = _optimise_disc(compute_density, medium.centre, radius, scales, _FINE_ORDER)
    change = np.abs((fine.centre - medium.centre) / scales).max()
    return fine.centre, (_ORDER_SAFETY_FACTOR * change + fine.residual) * scales
