"""A density's modes, each with the Gaussian that approximates it, in unconstrained coordinates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...closed_form.validation import EPS, Array
from ..numerics.newton import compute_log_volume, shift_points

_DISCRETE_DISTANCE = 10  # in widths, for each discrete coordinate that differs: outside the bulk of a Gaussian

INTERIOR_OFFSET = 1 / 8  # in widths: off a mode that lies on a boundary, yet within 0.01 nats of a Gaussian peak


@dataclass(frozen=True)
class Mode:
    """A local maximum of the log density, Jacobian included.

    Attributes:
        point: Shape (coordinate_count,).
        log_density: The value at `point`.
        basis: Shape (continuous_count, continuous_count). point + basis @ N(0, I) approximates the density nearby.
        is_degenerate: Whether it lies where a scale tends to zero. It then counts for the MAP, but has no mass.
        hit_count: The number of local searches that ended here.
        is_stationary: Whether the optimality conditions of a strict local maximum were verified.
    """

    point: Array
    log_density: float
    basis: Array
    is_degenerate: bool = False
    hit_count: int = 1
    is_stationary: bool = False

    @cached_property
    def log_mass(self) -> float:
        """Laplace's approximation of the log mass, without the term continuous_count × log(2π) / 2."""
        return -np.inf if self.is_degenerate else self.log_density + float(compute_log_volume(self.basis))

    @cached_property
    def scales(self) -> Array:
        """The marginal sd of each continuous coordinate under the Gaussian approximation."""
        return np.hypot.reduce(self.basis, axis=1, initial=0)  # squares underflow at a degenerate scale

    @cached_property
    def _is_diagonal(self) -> bool:
        return bool(np.count_nonzero(self.basis) == np.count_nonzero(np.diag(self.basis)))

    @cached_property
    def condition(self) -> float:
        """The ratio of the widest to the narrowest direction, with each coordinate in units of its own scale."""
        return 1.0 if self._is_diagonal else float(np.linalg.cond(self.basis / self.scales[:, None]))

    @cached_property
    def _inverse_basis(self) -> Array:
        if self._is_diagonal:
            return np.diag(1 / np.diag(self.basis))
        return np.linalg.pinv(self.basis / self.scales[:, None], rtol=EPS) / self.scales

    def distance(self, points: Array) -> Array:
        """The Mahalanobis distance of `points` (..., coordinate_count), plus 10 for each differing discrete value."""
        differing_count = np.count_nonzero((points != self.point)[..., len(self.basis) :], axis=-1)
        return np.linalg.norm(self.whiten(points), axis=-1) + _DISCRETE_DISTANCE * differing_count

    def whiten(self, points: Array) -> Array:
        """The u with point + basis @ u = points in the continuous coordinates. Shape (..., continuous_count)."""
        return (points - self.point)[..., : len(self.basis)] @ self._inverse_basis.T

    def draw_points(self, rng: np.random.Generator, count: int, spread: float | Array = 1.0) -> Array:
        """Draws from the Gaussian approximation with its sd multiplied by `spread`, a number or of shape (count, 1)."""
        return shift_points(self.point, spread * rng.standard_normal((count, len(self.basis))) @ self.basis.T)


@dataclass(frozen=True)
class ModeSearchResult:
    """The modes that a search found.

    Attributes:
        modes: In descending order of mass.
        starts: Points with positive density, from the prior where it is proper. Shape (n, coordinate_count).
        noise: The rounding error of the log density near the first mode.
        start_count: The number of dispersed start points that the search used.
        is_saturated: Whether more start points are unlikely to lead to a higher maximum.
    """

    modes: tuple[Mode, ...]
    starts: Array
    noise: float
    start_count: int
    is_saturated: bool

    def draw_points(self, rng: np.random.Generator, count: int) -> Array:
        """Draws from the modes' Gaussian approximations, each in proportion to its mass."""
        weights = np.exp(
            [mode.log_mass - self.modes[0].log_mass if index else 0 for index, mode in enumerate(self.modes)]
        )
        counts = rng.multinomial(count, np.nan_to_num(weights) / np.nansum(weights))
        return np.vstack([mode.draw_points(rng, each) for mode, each in zip(self.modes, counts, strict=True)])

    def find_nearest(self, point: Array) -> Mode:
        """The mode from which `point` has the least `distance`."""
        if len(self.modes) == 1:
            return self.modes[0]
        return self.modes[int(np.argmin([mode.distance(point) for mode in self.modes]))]
