"""Divergence of the mass along curves that no ray follows: ridges and funnels.

One coordinate is moved in strides while others are integrated out by Laplace's method (Tierney and Kadane 1986). This
*profile* gives the marginal mass per stride. It is followed until rounding error ends it, and the integral diverges if
the mass per stride is constant or growing there.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ...closed_form.validation import Array
from ..core.model import LogDensity
from ..numerics.newton import (
    compute_log_volume,
    estimate_derivatives,
    is_resolvable,
    maximize_batch,
    shift_points,
)
from .mode import Mode
from .widths import rescale_basis

_MAX_DIMENSION = 200  # each stride factorises several Hessians
_STRIDE = 4.0  # in the logarithm of a scale or of a distance
_MAX_STRIDES = 16  # a factor of 6e27
_NEWTON_ITERATIONS = 8  # for one stride, which starts from the previous maximum and basis
_MIN_FLOATS = 1e3  # across the peak in the other coordinates, for Newton's method to find it
_MAX_FINAL_DROP = 10.0  # of log mass in the last stride; more than the rounding error of that stride explains
_GROWTH_TOLERANCE = 0.05  # the relative difference of two increments of log mass that follow one power law
_SUPPORT_STRIDES = 25  # beyond the end of a profile, where the density must still be positive

_MAX_SCALE_COUNT = 6  # coordinates that are tested as the scale of a funnel
_MIN_CONTRACTION = 1e-2  # of the log volume in one stride into a funnel

_MAX_REGULAR_CONDITION = 1e3  # of the basis of a mode that is not tested for a ridge
_MIN_REGULAR_CURVATURE = 0.25  # in that basis, where a Gaussian has 1
_MAX_RIDGE_CURVATURE = 0.05  # in conditional widths: the curvature along a ridge, at the accuracy of a mode
_MAX_RIDGE_COUNT = 3  # coordinates along which a ridge is followed
_DIFFERENCE_STEP = 1e-3  # in widths: over a longer step the bend of a ridge appears as curvature


class _Criteria(NamedTuple):
    float_count: float  # across the peak, for a log mass to be accurate to well within `tolerance`
    tolerance: float  # the largest fall of log mass in one stride that counts as constant
    max_drop: float  # of log mass below that of the mode, at which a profile is abandoned
    must_contract: bool


# A Gamma(0.001) prior loses 0.004 in a stride. Informative data put the funnel far below the mode.
_FUNNEL = _Criteria(float_count=1e7, tolerance=1e-3, max_drop=1e4, must_contract=True)
# Only the last resolvable strides distinguish a flat prior from a very wide one.
_RIDGE = _Criteria(float_count=_MIN_FLOATS, tolerance=1e-2, max_drop=50.0, must_contract=False)


@dataclass
class _Profiles:
    """n profiles from one origin, and the state of each at its current stride."""

    density: LogDensity
    origin: Array
    coordinates: Array  # (n,): the index of the coordinate that is moved
    units: Array  # (n,): the signed unit of its displacement
    is_geometric: Array  # (n,): whether the displacement is unit × exp(t), or else unit × t, at t = stride × _STRIDE
    bases: Array  # (n, continuous_count, k): they span the coordinates that are integrated out

    def __post_init__(self) -> None:
        self.points = np.tile(self.origin, (len(self.coordinates), 1))
        self.strides = np.zeros(len(self.coordinates), dtype=int)

    def create_points(self, indices: Array, strides: Array) -> Array:
        t, coordinates, points = _STRIDE * strides, self.coordinates[indices], self.points[indices]
        displacements = self.units[indices] * np.where(self.is_geometric[indices], np.exp(t), t)
        points[np.arange(len(indices)), coordinates] = self.origin[coordinates] + displacements
        return points

    def advance(self, indices: Array, stride_change: int, float_count: float) -> tuple[Array, Array, Array]:
        """Move the selected profiles. Returns log mass per unit of t, log volume and whether the peak is resolvable."""
        self.strides[indices] += stride_change
        starts = self.create_points(indices, self.strides[indices])
        points, values, bases = maximize_batch(
            self.density, starts, self.bases[indices], max_iterations=_NEWTON_ITERATIONS
        )
        self.points[indices], self.bases[indices] = points, bases
        log_volumes = compute_log_volume(bases)
        log_lengths = np.log(np.abs(self.units[indices])) + _STRIDE * self.strides[indices]
        log_masses = values + log_volumes + np.where(self.is_geometric[indices], log_lengths, 0)
        return log_masses, log_volumes, is_resolvable(self.density, points, values, float_count)


def _follow_to_end(profiles: _Profiles, criteria: _Criteria, log_masses: Array, reference: float) -> Array:
    """Advance to the limit of resolution or of strides. Returns the indices of the profiles that keep their mass.

    `log_masses` holds the values at the origin, or NaN, and `reference` is the log mass of the mode.
    """
    active, log_volumes = np.arange(len(log_masses)), compute_log_volume(profiles.bases)
    has_mass = np.zeros(len(active), dtype=bool)
    for stride in range(1, _MAX_STRIDES + 1):
        new_masses, new_volumes, is_resolved = profiles.advance(active, 1, _MIN_FLOATS)
        is_kept = new_masses > reference - criteria.max_drop
        if criteria.must_contract:
            is_kept &= (new_volumes < log_volumes[active] - _MIN_CONTRACTION) | ~is_resolved
        has_ended = ~is_resolved | (stride == _MAX_STRIDES)
        has_mass[active] = is_kept & has_ended & (new_masses > log_masses[active] - _MAX_FINAL_DROP)
        log_masses[active], log_volumes[active] = new_masses, new_volumes
        active = active[is_kept & ~has_ended]
        if not active.size:
            break
    return np.flatnonzero(has_mass)


def _diverges_at_end(profiles: _Profiles, criteria: _Criteria, active: Array) -> bool:
    """Step back from the end of each active profile to its last three accurate strides, and test their masses.

    Measuring from the end makes the result independent of the origin, which is arbitrary where the mass is constant.
    """
    if active.size:
        beyond = profiles.create_points(active, profiles.strides[active] + _SUPPORT_STRIDES)
        active = active[profiles.is_geometric[active] | (profiles.density.log_density(beyond) > -np.inf)]
    log_masses, log_volumes = np.full((2, len(profiles.coordinates), 3), np.nan)  # the outermost stride is first
    for _ in range(_MAX_STRIDES):
        active = active[~profiles.is_geometric[active] | (profiles.strides[active] > 1)]
        if not active.size:
            break
        new_masses, new_volumes, is_accurate = profiles.advance(active, -1, criteria.float_count)
        log_masses[active] = np.column_stack([log_masses[active, 1:], np.where(is_accurate, new_masses, np.nan)])
        log_volumes[active] = np.column_stack([log_volumes[active, 1:], new_volumes])
        active = active[np.isnan(log_masses[active]).any(axis=1)]
    outer, inner = -np.diff(log_masses).T
    is_power_law = np.abs(outer - inner) < criteria.tolerance + _GROWTH_TOLERANCE * np.maximum(outer, 0)
    is_divergent = is_power_law & (outer > -criteria.tolerance)
    if criteria.must_contract:
        is_divergent &= (np.diff(log_volumes) > _MIN_CONTRACTION).all(axis=1)
    return bool(is_divergent.any())


def _select_scale_coordinates(density: LogDensity, mode: Mode) -> Array:
    """The coordinates on which the curvature in the other coordinates depends most."""
    dimension = density.continuous_count
    if dimension <= _MAX_SCALE_COUNT:
        return np.arange(dimension)
    axes = np.eye(dimension)
    probes = _DIFFERENCE_STEP * (1 - axes) * mode.scales * np.cos(np.arange(dimension))
    offsets = np.stack([[sign * _STRIDE * axes + side * probes for sign in (1, -1)] for side in (1, -1)])
    above, below = density.log_density_and_gradient(shift_points(mode.point, offsets))[1]
    raised, lowered = np.abs(above - below)
    # The logarithm of a scale changes the curvature of each of its effects by up to exp(4 × _STRIDE).
    log_ratios = np.minimum(np.nan_to_num(np.abs(np.log(raised / lowered)), posinf=0), 4 * _STRIDE)
    scores = np.sum((1 - axes) * log_ratios, axis=1)
    is_preferred = density.is_transformed & (scores > _MIN_CONTRACTION)
    # Up to half of the selection are transformed coordinates, which is how most models declare a scale.
    ranking = np.argsort(-scores, kind="stable")
    preferred = ranking[is_preferred[ranking]][: _MAX_SCALE_COUNT // 2]
    return np.array(list(dict.fromkeys([*preferred, *ranking]))[:_MAX_SCALE_COUNT])


def has_divergent_funnel(density: LogDensity, mode: Mode) -> bool:
    """Whether the marginal mass per decade of some scale fails to decay as the scale tends to zero.

    Group effects contract with their scale, so a prior of 1 / scale diverges along no straight line.
    """
    if not 1 < density.continuous_count <= _MAX_DIMENSION:
        return False
    coordinates = np.repeat(_select_scale_coordinates(density, mode), 2)
    count = len(coordinates)
    bases = np.stack([np.delete(np.diag(mode.scales), j, axis=1) for j in coordinates])
    profiles = _Profiles(density, mode.point, coordinates, np.resize([1.0, -1.0], count), np.zeros(count, bool), bases)
    log_masses = np.full(count, np.nan)
    is_accurate = is_resolvable(density, mode.point[None], np.array([mode.log_density]), _FUNNEL.float_count)[0]
    if not (mode.is_stationary and is_accurate):
        # The widths of the mode may be wrong, or the first stride may be the last: it needs values to compare with.
        log_masses = profiles.advance(np.arange(count), 0, _MIN_FLOATS)[0]
    reference = mode.log_density + float(compute_log_volume(mode.basis))
    return _diverges_at_end(profiles, _FUNNEL, _follow_to_end(profiles, _FUNNEL, log_masses, reference))


def _compute_eigensystem(density: LogDensity, point: Array, basis: Array) -> tuple[Array, Array]:
    model = estimate_derivatives(density, point[None], basis[None], _DIFFERENCE_STEP)
    return np.linalg.eigh(model.negative_hessian[0])


def has_divergent_ridge(density: LogDensity, mode: Mode) -> bool:
    """Whether the mode lies on a straight or curved ridge along which the mass per decade of distance fails to decay.

    A ridge of several dimensions is followed within a slice that holds all but one of them fixed.
    """
    dimension = density.continuous_count
    if not 1 < dimension <= _MAX_DIMENSION:
        return False
    is_conditioned = mode.is_stationary and mode.condition < _MAX_REGULAR_CONDITION
    if is_conditioned and _compute_eigensystem(density, mode.point, mode.basis)[0][0] > _MIN_REGULAR_CURVATURE:
        return False
    axes = rescale_basis(density, mode.point, mode.log_density, np.diag(mode.scales))
    curvatures, directions = _compute_eigensystem(density, mode.point, axes)
    tangents = directions[:, curvatures < _MAX_RIDGE_CURVATURE * min(curvatures[-1], 1)]
    if not 0 < tangents.shape[1] < dimension:
        return False
    weights = np.linalg.norm(tangents, axis=1)
    coordinates = np.repeat(np.argsort(-weights, kind="stable")[:_MAX_RIDGE_COUNT], 2)
    bases = []
    for j in coordinates:
        # Column pivoting selects the coordinates that parametrise the ridge together with coordinate j.
        remaining = tangents @ linalg.null_space(tangents[j, None])
        pivots = linalg.qr(remaining.T, mode="r", pivoting=True)[1] if remaining.size else []
        fixed = list(dict.fromkeys([j, *pivots]))[: tangents.shape[1]]
        bases.append(np.delete(axes, fixed, axis=1))
    is_geometric = ~density.is_transformed[coordinates]
    units = np.resize([1.0, -1.0], len(coordinates)) * np.where(is_geometric, np.diag(axes)[coordinates], 1)
    profiles = _Profiles(density, mode.point, coordinates, units, is_geometric, np.stack(bases))
    log_masses = profiles.advance(np.arange(len(coordinates)), 0, _MIN_FLOATS)[0]
    reference = float(np.median(log_masses))
    return _diverges_at_end(profiles, _RIDGE, _follow_to_end(profiles, _RIDGE, log_masses, reference))
