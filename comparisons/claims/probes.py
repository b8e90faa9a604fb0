"""The points at which a claimed density is compared with the model's.

A claimed density is a black box, so each function covers one way in which it can be wrong: in the bulk, in one
coordinate's tail, at a reflected or distant mode, or at other discrete values.
"""

from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np

from ...closed_form.validation import EPS, Array
from ..core.model import LogDensity

MAX_SCAN_DIMENSION = 2  # a grid in more dimensions is too coarse to add to the random points

# In sd. A normal tail beyond 5 sd has less mass than the default tolerance; 8 sd is for heavier tails.
_TAIL_RADII = np.outer([-1, 1], [2, 3, 4, 5, 8]).ravel()
_MIN_TAIL_GROUPS = 16
_MAX_TAIL_VALUES = 200_000  # points times coordinates; up to 141 coordinates, each has tail points of its own
_MIN_RADIUS = 0.3  # of the distant points, which thus also cover the inside of the bulk

# Formulas cancel catastrophically at extreme arguments, such as gammaln(a + n) - gammaln(a) at a = 1e30.
_MAX_RADIUS = 1e6  # sd
_MAX_LOG_OFFSET = 16.0  # of a transformed coordinate, beyond its tail points: a factor of 1e7
_MAX_GRID_RADIUS = 1e3  # sd, for a grid of two dimensions, whose spacing grows with its extent

_NEIGHBOUR_OFFSETS = np.arange(-64, 65)
_MAX_DISCRETE_OFFSET = 1e4
_REFLECTION_FACTORS = (-1.5, -4.0)
_MAX_REFLECTED_COORDINATES = 32


@dataclass(frozen=True)
class GaussianApproximation:
    """The posterior near one mode: `centre + basis @ N(0, I)` in the continuous coordinates.

    Attributes:
        centre: A point. Shape (coordinate_count,).
        basis: Shape (continuous_count, continuous_count).
    """

    centre: Array
    basis: Array

    @cached_property
    def scales(self) -> Array:
        """The sd of each continuous coordinate."""
        return np.hypot.reduce(self.basis, axis=1, initial=0)  # a sum of squares could underflow

    @cached_property
    def _is_diagonal(self) -> bool:
        return bool(np.count_nonzero(self.basis) == np.count_nonzero(np.diag(self.basis)))

    @cached_property
    def _unit_basis(self) -> Array:
        return self.basis / self.scales[:, None]

    @cached_property
    def _inverse_unit_basis(self) -> Array:
        try:
            return np.linalg.inv(self._unit_basis)
        except np.linalg.LinAlgError:
            return np.linalg.pinv(self._unit_basis, rtol=EPS)

    @cached_property
    def condition_number(self) -> float:
        """Of `basis`, with each coordinate in units of its own sd."""
        return 1.0 if self._is_diagonal else float(np.linalg.cond(self._unit_basis))

    def shift(self, offsets: Array) -> Array:
        """The points at `offsets` (n, continuous_count) from `centre`, with its discrete values."""
        points = np.tile(self.centre, (len(offsets), 1))
        points[:, : len(self.basis)] += offsets
        return points

    def draw_offsets(self, count: int, rng: np.random.Generator) -> Array:
        normal = rng.standard_normal((count, len(self.basis)))
        return normal * self.scales if self._is_diagonal else normal @ self.basis.T

    def compute_distances(self, points: Array) -> Array:
        """The Mahalanobis distance of each point from `centre`, in the continuous coordinates."""
        standardised = (points - self.centre)[:, : len(self.basis)] / self.scales
        return np.linalg.norm(standardised if self._is_diagonal else standardised @ self._inverse_unit_basis.T, axis=1)


def compute_offset_limits(density: LogDensity, gaussian: GaussianApproximation) -> Array:
    """The largest offset from the centre at which each continuous coordinate is probed."""
    limits = _MAX_RADIUS * gaussian.scales
    transformed_limits = np.minimum(limits, _TAIL_RADII.max() * gaussian.scales + _MAX_LOG_OFFSET)
    return np.where(density.is_transformed, transformed_limits, limits)


def make_tail_points(gaussian: GaussianApproximation) -> tuple[Array, Array]:
    """Points in both tails of every continuous coordinate.

    The coordinates J of one group are set r sd from the centre, and the others to their conditional mean: the offset
    is r Σ[:, J] Σ[J, J]⁻¹ σ[J]. A group is one coordinate, unless there are too many coordinates for that.

    Returns:
        The points, and for each the log weight that gives it the mass of one coordinate's tail at r sd, relative to
        a typical draw: (m - 1) r² / 2 - (d - 1) / 2, where m r² is its squared Mahalanobis distance.
    """
    dimension = len(gaussian.basis)
    group_count = min(dimension, max(_MIN_TAIL_GROUPS, _MAX_TAIL_VALUES // (len(_TAIL_RADII) * dimension)))
    group_size = ceil(dimension / group_count)
    groups = np.arange(group_size * group_count).reshape(group_size, group_count).T % dimension
    rows = gaussian.basis[groups] / gaussian.scales[groups][..., None]
    coefficients = np.linalg.pinv(rows @ rows.mT, hermitian=True).sum(axis=2)
    directions = np.einsum("gj,gjk->gk", coefficients, rows)
    offsets = _TAIL_RADII[:, None, None] * (directions @ gaussian.basis.T)
    log_weights = np.outer(_TAIL_RADII**2, np.sum(directions**2, axis=1) - 1) / 2 - (dimension - 1) / 2
    return gaussian.shift(offsets.reshape(-1, dimension)), log_weights.ravel()


def make_distant_points(
    density: LogDensity, gaussian: GaussianApproximation, count: int, rng: np.random.Generator
) -> Array:
    """Draws from the Gaussian approximation, widened by factors that are log-uniform up to `_MAX_RADIUS`."""
    offsets = np.geomspace(_MIN_RADIUS, _MAX_RADIUS, count)[:, None] * gaussian.draw_offsets(count, rng)
    return _shift_within_limits(density, gaussian, offsets)


def make_scan_points(density: LogDensity, gaussian: GaussianApproximation, count: int) -> Array:
    """A grid of about `count` points over one or two continuous coordinates.

    The nodes of an axis are sinh(t) sd from the centre for equally spaced t, so the spacing is proportional to the
    distance: about 1.5% of it for 2,000 points in one dimension.
    """
    dimension = len(gaussian.basis)
    extent = np.arcsinh(_MAX_RADIUS if dimension == 1 else _MAX_GRID_RADIUS)
    nodes = np.sinh(np.linspace(-extent, extent, round(count ** (1 / dimension))))
    grid = np.stack(np.meshgrid(*[nodes] * dimension), axis=-1).reshape(-1, dimension)
    offsets = grid @ gaussian.basis.T
    return gaussian.shift(offsets[np.all(np.abs(offsets) <= compute_offset_limits(density, gaussian), axis=1)])


def _shift_within_limits(density: LogDensity, gaussian: GaussianApproximation, offsets: Array) -> Array:
    limits = compute_offset_limits(density, gaussian)
    return gaussian.shift(np.clip(offsets, -limits, limits))


def make_discrete_points(
    density: LogDensity, gaussian: GaussianApproximation, count: int, rng: np.random.Generator
) -> Array:
    """Points with other discrete values: each coordinate's neighbours, and `count` random changes of several."""
    first = density.continuous_count
    lower, upper = density.limits[:, first:]
    centre = gaussian.centre[first:]

    states = []
    for index, value in enumerate(centre):
        neighbours = np.unique(np.clip(value + _NEIGHBOUR_OFFSETS, lower[index], upper[index]))
        nearest = np.argsort(np.abs(neighbours - value), kind="stable")[: max(3, 2 * count // len(centre))]
        changed = np.tile(centre, (len(nearest), 1))
        changed[:, index] = neighbours[nearest]
        states.append(changed)

    # The number of changed coordinates and the size of each change are both log-uniform.
    change_probability = np.geomspace(1 / len(centre), 1, count)[:, None]
    extent = np.arcsinh(np.minimum(upper - lower, _MAX_DISCRETE_OFFSET) + 0.5)
    offsets = np.round(np.sinh(extent * rng.uniform(-1, 1, (count, len(centre)))))
    offsets = np.where(rng.random(offsets.shape) < change_probability, offsets, 0)
    states.append(np.clip(centre + offsets, lower, upper))

    stacked = np.vstack(states) if first else np.unique(np.vstack(states), axis=0)
    points = gaussian.shift(gaussian.draw_offsets(len(stacked), rng))
    points[:, first:] = stacked
    return points


def reflect_about_zero(vectors: Array, continuous_count: int) -> Array:
    """Copies of `vectors` (n, size) with the continuous entries negated, all together and singly, or reversed.

    A formula that loses a sign or the order of its arguments has a second mode at one of these.
    """
    size = vectors.shape[1]
    single = np.eye(min(continuous_count, _MAX_REFLECTED_COORDINATES), size, dtype=bool)
    negated = np.where(np.vstack([single, np.arange(size) < continuous_count])[:, None], -vectors, vectors)
    reversed_order = np.hstack([vectors[:, :continuous_count][:, ::-1], vectors[:, continuous_count:]])
    return np.vstack([*negated, reversed_order])


def reflect_about_centre(vectors: Array, centre: Array, continuous_count: int) -> Array:
    """Enlarged reflections of constrained `vectors` (n, size) about `centre`. They cross a nearby support boundary."""
    offsets = np.where(np.arange(len(centre)) < continuous_count, vectors - centre, 0)
    return np.vstack([centre + factor * offsets for factor in _REFLECTION_FACTORS])
