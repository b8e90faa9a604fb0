"""Maximisation on a support boundary that is known only through where the density is zero.

The boundary is located by bisection and its normal by finite differences. The supporting hyperplane method
(Veinott 1967) with a quadratic model of the log density then finds a maximum on planar faces or at a vertex, and
Newton's method within the face finds one on a single curved face.
"""

from dataclasses import dataclass
from math import ceil, log2
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ...closed_form.validation import EPS, Array
from ..core.model import LogDensity
from ..numerics.newton import compute_inverse_root, estimate_derivatives, refine_newton, search_line, shift_points
from ..numerics.quadratic_program import solve_quadratic_program
from .widths import rescale_basis
from .work import CountingDensity

MAX_BOUNDARY_DIMENSION = 64  # the work is cubic in the dimension for each face
_EXCLUDED_DROP = 1e3  # a point this far below in log density is outside, so a large finite penalty is a boundary too
_CONTACT_DISTANCES = 10.0 ** np.arange(-9, 0)  # in widths: how far from a boundary a stalled Newton run may be
_CLEARANCE = 10  # the ratio between two lengths of which one must be clearly the smaller
_CUTS_PER_DIMENSION, _EXTRA_CUTS = 4, 20  # a vertex needs one hyperplane per dimension; some more turn out inactive

_RAY_LENGTHS = 4.0 ** np.arange(-25, 9)  # in units of the given scales, from rounding error upwards
_APPROACH_FRACTIONS = 2.0 ** np.arange(-30, 0)  # of the way from a boundary point to another feasible point
_CENTRING_ROUNDS = 4  # each moves the point away from the faces that limited the rays of the round before
_OBLIQUE_RAY_COUNT = 16  # at a vertex, no axis need point into the support
_MIN_DEFINITE_CURVATURE = 1e-6  # in widths; less is the rounding error of a singular Hessian

_BISECTION_BATCH = 512  # points in one call, up to which its overhead dominates
_MAX_SECTIONS = 32
_NORMAL_STEP = 1e-3  # of the distance from the interior point
_NORMAL_BRACKET = 30  # in steps: the face may be inclined by up to 88° to the ray
_HESSIAN_OFFSET = 1e-2  # of the distance to the interior point: room for central differences
_DIFFERENCE_STEP = 1e-5  # in widths: the cube root of machine precision, the best step of a central difference
_MIN_ROOT = 0.1  # limits the step along a linear direction to 1e4 widths
_STEP_TOLERANCE = 1e-9  # in widths
_POSITION_FLOATS = 1e4  # the error of a hyperplane one width from where it was measured, in floating-point numbers
_MAX_FACE_STEP = 1e-7  # in widths: the accuracy that differences of the log density allow within a face
_SAME_FACE_COSINE = 0.9  # normals within 25° may belong to one curved face
_MIN_VERTEX_ANGLE = 1e-2  # in radians: far above the angle between hyperplanes that converge on one curved face
_MAX_FACE_ITERATIONS = 10
_MIN_ROUND_GAIN = 1e-2  # in log density: a move of more than a tenth of a width
_MAX_ROUNDS = 8  # each can follow a curved face through about 45°


class BoundaryMaximum(NamedTuple):
    point: Array
    log_density: float
    step: Array  # the estimated error of `point`, in the continuous coordinates
    has_converged: bool
    is_strict: bool  # whether the log density falls along every feasible direction


def is_on_boundary(density: LogDensity, point: Array, basis: Array, *, jacobian: bool = True) -> bool:
    """Whether the support ends within a tenth of a width of `point` along the gradient or an ascending axis."""
    value, gradient = density.log_density_and_gradient(point[None], jacobian=jacobian)
    whitened = np.nan_to_num(gradient[0]) @ basis
    if not 0 < (norm := np.linalg.norm(whitened)) < np.inf:
        return False
    axes = np.diag(np.sign(np.nan_to_num(gradient[0])) * np.abs(basis).max(axis=1))
    offsets = _CONTACT_DISTANCES[:, None, None] * np.vstack([basis @ whitened / norm, axes])
    return bool(np.any(density.log_density(shift_points(point, offsets), jacobian=jacobian) < value - _EXCLUDED_DROP))


def find_interior_point(
    density: LogDensity, point: Array, log_density: float, scales: Array, feasible: Array, *, jacobian: bool = True
) -> tuple[Array, Array]:
    """A point well inside the region where the log density is at most 1 below that at `point`, and a basis there.

    The point is moved repeatedly to the mean of the ends of rays within that region. `scales` (continuous_count,)
    need only be within a few orders of magnitude of the widths.

    Args:
        log_density: The known value at `point`. On a boundary, a second evaluation may round to the other side.
        feasible: Points of the support, of shape (n, coordinate_count). The first move is toward their mean, since at
            a narrow vertex no ray may enter the support.
    """
    dimension = len(scales)
    level = log_density - 1
    oblique = np.random.default_rng(0).standard_normal((_OBLIQUE_RAY_COUNT, dimension))  # fixed generic directions
    directions = np.vstack([np.eye(dimension), -np.eye(dimension), oblique, -oblique])
    widths = scales
    approach = shift_points(point, _APPROACH_FRACTIONS[:, None] * (feasible.mean(axis=0) - point)[:dimension])
    inside_count = np.logical_and.accumulate(density.log_density(approach, jacobian=jacobian) >= level + 0.5).sum()
    point = approach[inside_count - 1] if inside_count else point
    for _ in range(_CENTRING_ROUNDS):
        rays = directions * widths
        values = density.log_density(shift_points(point, _RAY_LENGTHS[:, None, None] * rays), jacobian=jacobian)
        is_inside = np.logical_and.accumulate(values >= level, axis=0)
        lengths = np.where(is_inside, _RAY_LENGTHS[:, None], 0).max(axis=0)
        ends = lengths[:, None] * rays
        # The mean can leave a region that is not convex. Half of one ray cannot.
        options = shift_points(point, np.stack([ends.mean(axis=0), ends[np.argmax(lengths)] / 2, 0 * scales]))
        point = options[np.argmax(density.log_density(options, jacobian=jacobian) >= level)]
        chords = np.maximum(lengths[:dimension], lengths[dimension : 2 * dimension])
        widths = np.where(chords > 0, chords * widths, widths)
    basis = np.diag(widths)
    hessians = estimate_derivatives(density, point[None], basis[None], _NORMAL_STEP, jacobian=jacobian).negative_hessian
    if np.linalg.eigvalsh(hessians[0])[0] > _MIN_DEFINITE_CURVATURE:
        basis = basis @ compute_inverse_root(hessians, _MIN_DEFINITE_CURVATURE**0.5)[0]
    return point, rescale_basis(density, point, density.log_density(point).item(), basis)


@dataclass(frozen=True)
class _WhitenedDensity:
    """The log density of u, where the point is origin + basis @ u and `origin` is inside the support."""

    density: LogDensity
    origin: Array
    basis: Array
    jacobian: bool
    floor: float  # a point with a lower log density is outside

    def convert_to_points(self, u: Array) -> Array:
        return shift_points(self.origin, u @ self.basis.T)

    def log_density(self, u: Array, *, jacobian: bool = True) -> Array:
        return self.density.log_density(self.convert_to_points(u), jacobian=self.jacobian)

    def log_density_and_gradient(self, u: Array, *, jacobian: bool = True) -> tuple[Array, Array]:
        values, gradients = self.density.log_density_and_gradient(self.convert_to_points(u), jacobian=self.jacobian)
        return values, gradients @ self.basis

    def contains(self, u: Array) -> Array:
        return self.log_density(u) > self.floor

    def locate_boundary(self, inside: Array, outside: Array) -> tuple[Array, Array]:
        """The last point of the support on each segment, to full precision, and its log density.

        The log density is -inf if the segment does not lead from inside to outside. Both ends have shape (n, k).
        """
        values, outer_values = self.log_density(np.stack([inside, outside]))
        is_bracket = (values > self.floor) & (outer_values <= self.floor)
        section_count = int(np.clip(_BISECTION_BATCH // len(inside), 2, _MAX_SECTIONS))
        rows, step = np.arange(len(inside)), outside - inside
        for _ in range(ceil(-log2(EPS) / log2(section_count))):
            step = step / section_count
            trials = inside + np.arange(section_count)[:, None, None] * step
            trial_values = np.vstack([values, self.log_density(trials[1:])])
            first_outside = np.argmin(np.vstack([trial_values > self.floor, np.zeros_like(is_bracket)]), axis=0)
            last_inside = np.maximum(first_outside - 1, 0)
            inside, values = trials[last_inside, rows], trial_values[last_inside, rows]
        return inside, np.where(is_bracket, values, -np.inf)

    def estimate_normal(self, u: Array, step: float) -> tuple[Array, float] | None:
        """The outward unit normal at the boundary point `u`, from where rays parallel to `u` leave the support.

        Also returns the largest second difference of those crossings, which is rounding error on a planar face.
        """
        ray = u / np.linalg.norm(u)
        lateral = linalg.null_space(ray[None]).T
        centres, bracket = u + step * np.vstack([lateral, -lateral]), _NORMAL_BRACKET * step * ray
        crossings, values = self.locate_boundary(centres - bracket, centres + bracket)
        if not np.isfinite(values).all():
            return None
        above, below = np.split(crossings @ ray, 2)
        normal = ray - (above - below) / (2 * step) @ lateral
        return normal / np.linalg.norm(normal), float(np.abs(above + below - 2 * (u @ ray)).max())


@dataclass(frozen=True)
class _FaceDensity:
    """The log density on one smooth face, as a function of coordinates y in its tangent plane at `contact`."""

    whitened: _WhitenedDensity
    contact: Array
    normal: Array
    tangents: Array  # (k - 1, k)

    def project(self, y: Array) -> tuple[Array, Array]:
        """The boundary points above or below y (n, k - 1) along the normal, and their log densities."""
        centres = self.contact + y @ self.tangents
        brackets = (np.linalg.norm(y, axis=1, keepdims=True) / 2 + _NORMAL_STEP) * self.normal
        return self.whitened.locate_boundary(centres - brackets, centres + brackets)

    def log_density(self, y: Array, *, jacobian: bool = True) -> Array:
        return self.project(y.reshape(-1, y.shape[-1]))[1].reshape(y.shape[:-1])

    def log_density_and_gradient(self, y: Array, *, jacobian: bool = True) -> tuple[Array, Array]:
        steps = _DIFFERENCE_STEP * np.eye(y.shape[-1])
        values = self.log_density(y[..., None, :] + np.vstack([0 * steps[0], steps, -steps]))
        above, below = np.split(values[..., 1:], 2, axis=-1)
        return values[..., 0], (above - below) / (2 * _DIFFERENCE_STEP)


def _is_definite(negative_hessian: Array, tangents: Array) -> bool:
    """Whether the log density is strictly concave within the span of the columns of `tangents`."""
    return bool(np.all(np.linalg.eigvalsh(tangents.T @ negative_hessian @ tangents) > _MIN_DEFINITE_CURVATURE))


class _HyperplaneSearch:
    """The supporting hyperplane method, in the coordinates of a `_WhitenedDensity`."""

    def __init__(self, whitened: _WhitenedDensity, start: Array, noise: float, spacing: float) -> None:
        self._whitened, self._noise, self._spacing = whitened, noise, spacing
        self._tolerance = _STEP_TOLERANCE + _POSITION_FLOATS * spacing
        self.best, self.best_value = start, whitened.log_density(start).item()
        self.contacts, self.normals = np.empty((2, 0, len(start)))  # one row for each hyperplane
        self.is_curved = np.empty(0, dtype=bool)

    def _add_hyperplane(self, contact: Array, value: float, gap: float) -> bool:
        """Measure the face at `contact`. The step stays below `gap`, since another face may be that near."""
        if not np.linalg.norm(contact) > 0:  # the interior point is itself on the boundary, so no ray leads there
            return False
        step = max(
            min(_NORMAL_STEP * float(np.linalg.norm(contact)), gap / _CLEARANCE), _POSITION_FLOATS * self._spacing
        )
        estimate_normal = self._whitened.estimate_normal
        estimate = estimate_normal(contact, step) or estimate_normal(contact, step / _NORMAL_BRACKET)
        if estimate is None:
            return False
        normal, second_difference = estimate
        # On a smooth face the second difference falls with the square of the step. Beside an edge it vanishes.
        if second_difference > _POSITION_FLOATS * self._spacing:
            finer = estimate_normal(contact, step / _NORMAL_BRACKET)
            if finer and _CLEARANCE * _NORMAL_BRACKET**2 * max(finer[1], self._spacing) < second_difference:
                normal, second_difference = finer
        self.is_curved = np.append(self.is_curved, second_difference > _POSITION_FLOATS * self._spacing)
        self.contacts, self.normals = np.vstack([self.contacts, contact]), np.vstack([self.normals, normal])
        if value > self.best_value:
            self.best, self.best_value = contact, value
        return True

    def _touches_faces(self, normals: Array) -> bool:
        """Whether crossing any one of these hyperplanes at the best point leaves the support."""
        crossings = (2 * np.eye(len(normals)) - 1) @ np.linalg.pinv(normals).T
        return (
            not len(normals) or not self._whitened.contains(self.best + _CLEARANCE * self._tolerance * crossings).any()
        )

    def run(self, density: CountingDensity, *, stop_at_curved_face: bool) -> BoundaryMaximum | None:
        """The maximum, or None if hyperplanes do not determine it. `best` is then the highest point seen."""
        whitened, dimension = self._whitened, len(self.best)
        for _ in range(_CUTS_PER_DIMENSION * dimension + _EXTRA_CUTS):
            inner = (1 - _HESSIAN_OFFSET) * self.best
            model = estimate_derivatives(whitened, inner[None], np.eye(dimension)[None], _DIFFERENCE_STEP)
            gradient = whitened.log_density_and_gradient(self.best)[1]
            if density.is_exhausted() or model.log_density[0] <= whitened.floor or not np.isfinite(gradient).all():
                return None
            root = compute_inverse_root(model.negative_hessian, _MIN_ROOT)[0]
            slacks = np.vecdot(self.normals, self.contacts - self.best)
            step, is_active = solve_quadratic_program(gradient, root, self.normals, slacks)
            target = self.best + step
            if not whitened.contains(target):
                (contact,), (value,) = whitened.locate_boundary(np.zeros((1, dimension)), target[None])
                if (gap := float(np.linalg.norm(target - contact))) > self._tolerance:
                    if not self._add_hyperplane(contact, value, gap) or (stop_at_curved_face and self.is_curved[-1]):
                        return None
                    continue
                target = contact
            allowance = self._noise + self._tolerance * float(np.linalg.norm(gradient))
            if (value := whitened.log_density(target).item()) >= self.best_value - allowance:
                self.best, self.best_value = target, value
            else:
                (point,), (value,) = search_line(
                    whitened, self.best[None], step[None], np.array([self.best_value]), 0, jacobian=True
                )
                if value <= self.best_value + allowance:
                    return None
                self.best, self.best_value = point, value
            if np.linalg.norm(step) <= 2 * self._tolerance:
                return self._create_result(self.normals[is_active], gradient, model.negative_hessian[0])
        return None

    def _create_result(self, normals: Array, gradient: Array, negative_hessian: Array) -> BoundaryMaximum | None:
        if not self._touches_faces(normals):
            return None
        # Along a curved face, hyperplanes give the position only to the square root of the tolerance.
        if np.any(normals @ self.normals[self.is_curved].T > _SAME_FACE_COSINE) and (
            np.linalg.matrix_rank(normals, tol=_MIN_VERTEX_ANGLE) < len(gradient)
        ):
            return None
        is_binding = np.linalg.lstsq(normals.T, gradient)[0] > _MAX_FACE_STEP  # a positive Lagrange multiplier
        tangents = linalg.null_space(normals[is_binding]) if is_binding.any() else np.eye(len(gradient))
        error = 2 * self._tolerance * np.linalg.norm(self._whitened.basis, axis=1)
        point = self._whitened.convert_to_points(self.best)
        return BoundaryMaximum(point, self.best_value, error, True, _is_definite(negative_hessian, tangents))


def _maximize_on_face(whitened: _WhitenedDensity, contact: Array, normal: Array, noise: float) -> BoundaryMaximum:
    """Newton's method within the face through `contact`."""
    face = _FaceDensity(whitened, contact, normal, linalg.null_space(normal[None]).T)
    identity = np.eye(len(normal) - 1)
    y, step, negative_hessian = refine_newton(
        face, 0 * identity[0], identity, noise, jacobian=True, max_iterations=_MAX_FACE_ITERATIONS
    )
    (u,), (value,) = face.project(y[None])
    is_smooth = np.isfinite(face.log_density_and_gradient(y)[1]).all()
    points_outward = whitened.log_density_and_gradient(u)[1] @ normal > 0
    # At an edge the differences see a curvature of the order of 1 / step.
    is_strict = _is_definite(negative_hessian, identity) and np.abs(negative_hessian).max() < 1 / _NORMAL_STEP
    has_converged = bool(is_smooth and points_outward and is_strict and np.linalg.norm(step) < _MAX_FACE_STEP)
    error = (np.linalg.norm(step) + noise / _DIFFERENCE_STEP) * np.linalg.norm(whitened.basis, axis=1)
    return BoundaryMaximum(whitened.convert_to_points(u), value, error, has_converged, has_converged)


def maximize_on_boundary(
    density: CountingDensity, start: Array, scales: Array, noise: float, feasible: Array, *, jacobian: bool = True
) -> BoundaryMaximum:
    """A local maximum subject to staying inside the support, or the highest point reached within the work limit.

    Args:
        start: A point with positive density, of shape (coordinate_count,). It needs two or more continuous coordinates.
        scales: Approximate widths, of shape (continuous_count,).
        noise: The rounding error of the log density.
        feasible: A few other points of the support, of shape (n, coordinate_count).
    """
    dimension = len(scales)
    best = BoundaryMaximum(start, density.log_density(start, jacobian=jacobian).item(), scales, False, False)
    if best.log_density == -np.inf:  # `start` is on the boundary, and has been rounded to its other side
        return best
    for _ in range(_MAX_ROUNDS):
        previous_value = best.log_density
        origin, basis = find_interior_point(density, best.point, best.log_density, scales, feasible, jacobian=jacobian)
        feasible = np.vstack([feasible, origin])
        scales = np.linalg.norm(basis, axis=1)
        if not (scales.all() and np.linalg.cond(basis / scales[:, None]) < 1 / EPS):
            break
        whitened = _WhitenedDensity(density, origin, basis, jacobian, previous_value - _EXCLUDED_DROP)
        spacing = EPS * (1 + float(np.max(np.abs(np.linalg.inv(basis)) @ np.abs(origin[:dimension]))))
        search = _HyperplaneSearch(whitened, np.zeros(dimension), noise, spacing)
        for stop_at_curved_face in (True, False):
            result = search.run(density, stop_at_curved_face=stop_at_curved_face)
            if search.best_value > best.log_density:
                best = BoundaryMaximum(whitened.convert_to_points(search.best), search.best_value, scales, False, False)
            if result is None and search.is_curved.any() and not density.is_exhausted():
                highest = np.argmax(np.where(search.is_curved, whitened.log_density(search.contacts), -np.inf))
                result = _maximize_on_face(whitened, search.contacts[highest], search.normals[highest], noise)
            if result is None:
                break
            if result.has_converged and result.log_density >= best.log_density - _MAX_FACE_STEP - noise:
                return result
            if result.log_density > best.log_density:
                best = result._replace(step=scales)
            if best.log_density > max(search.best_value, previous_value) + _MIN_ROUND_GAIN:
                break  # the face led away from this interior point
        if best.log_density <= previous_value + noise or density.is_exhausted():
            break
    return best
