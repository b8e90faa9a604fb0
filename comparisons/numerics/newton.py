"""Newton's method on a batch of points, in bases that adapt to the scales of the density.

A *basis* is a matrix whose columns are directions in the continuous coordinates. It has fewer columns than rows when
some coordinates are held fixed. A basis B *whitens* a maximum if Bᵀ H B = I, where H is the negative Hessian.
"""

from collections.abc import Callable
from enum import IntEnum, auto
from typing import NamedTuple, Protocol

import numpy as np

from ...closed_form.validation import EPS, Array
from ..core.model import LogDensity
from .rounding import SUM_ROUNDING, VALUE_ROUNDING

# Multiples of the Newton step that a line search tries. The full step comes first, so that it wins ties.
_STEP_LENGTHS = np.array([1, 0.5, 2, *4.0 ** np.arange(-12, 0), *4.0 ** np.arange(1, 6)])
_MAX_ITERATIONS = 200  # enough to follow a curved ridge; a regular maximum takes under 20
_MIN_DIFFERENCE_FLOATS = 1e3  # floating-point numbers across a difference step, for three correct digits
_MAX_FINITE = 1e300  # stands for infinity in a matrix that LAPACK must factorise
_MAX_CORRELATION = 1e6  # bounds the off-diagonal of an indefinite Hessian whose diagonal is near zero
_MIN_SERIES_DIMENSION = 200  # from here on an eigendecomposition dominates the cost of an iteration
_MAX_SERIES_DEVIATION = 1e-7  # from the identity, so that the second-order term of the series is rounding error
MAX_PROBED_AXES = 256  # probing every axis takes memory quadratic in the dimension

_SEARCH_DIFFERENCE_STEP = 1e-2  # in widths: large enough to average over rounding error
# Over a whole width, differences average the jumps of a piecewise linear density's gradient into a usable Hessian.
_ROUGH_DIFFERENCE_STEP = 1.0
_MAX_SMOOTH_ASYMMETRY = 3e-3  # 60 times what a whitened third derivative of 1 causes over _SEARCH_DIFFERENCE_STEP
_MIN_GAIN_RATIO = 0.25  # of the actual to the predicted gain, the usual threshold of trust-region methods
_ROUGH_ITERATIONS = 5  # that miss both limits, after which a run takes the density for non-differentiable
_MIN_ROUGH_GAIN = 0.015  # per dimension: such a run converges only linearly, and a typical draw is 0.5 lower
_SEARCH_MIN_ROOT = 1e-3  # a basis grows at most 1,000-fold in one iteration
_MAX_BASIS_ENTRY = 1e150  # its square is finite
_MIN_GAIN = 1e-3  # of log density in one iteration: the gain of a step of 0.05 widths
_MAX_STALLED_ITERATIONS = 4  # lets a basis that is 1e12 times too small grow to size
_MAX_WHITENING_ERROR = 0.5  # row sum of |Bᵀ H B - I|; below 1, H is positive definite (Gershgorin)
_MAX_STATIONARY_GRADIENT = 0.1  # whitened; twice the step that gains _MIN_GAIN
_STEP_PER_NOISE = 30  # keeps the rounding error of a difference quotient under a few percent

MIN_PEAK_FLOATS = 64  # a peak that spans fewer floating-point numbers has no measurable width
DEGENERATE_DISTANCE = 10.0  # in the logarithm of a scale: a factor of 20,000
_DEGENERATE_MASS_LOSS = 5.0  # in log mass; more than the error of Laplace's approximation away from a maximum
_DEGENERATE_WIDTH_RATIO = 1e-12  # for a scale without a transform, whose logarithm is not a coordinate
_SHARP_CURVATURE = 1e4  # whitened: the width fell 100-fold in one iteration

_REFINE_DIFFERENCE_STEP = 1e-4  # in widths: the Hessian's truncation error is about its square
_REFINE_MIN_ROOT = 1e-5  # a direction with less whitened curvature than its square counts as constant
_REFINE_STEP_TOLERANCE = 1e-10  # in widths: four digits below the default tolerance of a check
_REFINE_STALLED_ITERATIONS = 3  # gradients still improve the point after log densities cease to differ
_MIN_GRADIENT_ONLY_DIMENSION = 20  # from here on three gradients cost much less than one Hessian


class Objective(Protocol):
    """The part of `LogDensity` that a Newton step needs."""

    def log_density(self, points: Array, *, jacobian: bool = True) -> Array: ...

    def log_density_and_gradient(self, points: Array, *, jacobian: bool = True) -> tuple[Array, Array]: ...


class QuadraticModel(NamedTuple):
    """The second-order expansion of a log density at n points, in the units of bases with k columns."""

    log_density: Array  # (n,)
    gradient: Array  # (n, k)
    negative_hessian: Array  # (n, k, k)
    asymmetry: Array  # (n,): the largest deviation of the gradient from a linear function over the difference step


class Termination(IntEnum):
    """Why a run of Newton's method ended."""

    STATIONARY = auto()  # the gradient vanishes and the Hessian is negative definite
    STALLED = auto()  # no step gains: a non-differentiable point, a support boundary or a constant region
    DEGENERATE = auto()  # the log density rises while a scale, and the mass, tend to zero
    WORK_LIMIT = auto()


class Iterates(NamedTuple):
    """The state of n runs."""

    points: Array  # (n, coordinate_count)
    log_densities: Array  # (n,)
    bases: Array  # (n, continuous_count, k)

    def assign(self, indices: Array, source: Iterates, source_indices: Array) -> None:
        for target_array, source_array in zip(self, source, strict=True):
            target_array[indices] = source_array[source_indices]


class BatchResult(NamedTuple):
    """`best` equals `last`, except that a degenerate run has its iterate of greatest mass there."""

    best: Iterates
    last: Iterates
    terminations: Array


class NewtonResult(NamedTuple):
    point: Array
    last_step: Array  # in the continuous coordinates; it estimates the remaining error
    negative_hessian: Array  # in the units of the basis


def shift_points(points: Array, offsets: Array) -> Array:
    """Add `offsets` (..., continuous_count) to the continuous coordinates of `points`, with broadcasting."""
    padding = points.shape[-1] - offsets.shape[-1]
    if padding:
        offsets = np.concatenate([offsets, np.zeros((*offsets.shape[:-1], padding))], axis=-1)
    return points + offsets


def estimate_derivatives(
    density: Objective, points: Array, basis: Array, step: float | Array, *, jacobian: bool = True
) -> QuadraticModel:
    """Central differences of the gradient: row j of the Hessian is Bᵀ (g(x + h bⱼ) - g(x - h bⱼ)) / 2h.

    Next to a support boundary the difference is one-sided. If both sides have zero density, the curvature is 1 / h².

    Args:
        points: x, of shape (n, coordinate_count).
        basis: B for each point, of shape (n, continuous_count, k).
        step: h, for all points or for each. It is increased where it spans too few floating-point numbers.
    """
    dimension, column_count = basis.shape[1:]
    spacing = EPS * np.abs(points[:, :dimension]) / np.maximum(np.abs(basis).max(axis=2), 1 / _MAX_FINITE)
    h = np.maximum(step, _MIN_DIFFERENCE_FLOATS * np.where(basis.any(axis=2), spacing, 0).max(axis=1))[:, None, None]
    offsets = h * basis.swapaxes(1, 2)
    offsets = np.concatenate([np.zeros((len(points), 1, dimension)), offsets, -offsets], axis=1)
    values, gradients = density.log_density_and_gradient(shift_points(points[:, None], offsets), jacobian=jacobian)
    del offsets  # as large as two Hessians
    gradients = gradients @ basis
    is_finite = np.isfinite(gradients).all(axis=2, keepdims=True)
    centre = np.where(is_finite[:, :1], gradients[:, :1], 0)
    gradients = np.where(is_finite, gradients, centre)
    above, below = gradients[:, 1 : column_count + 1], gradients[:, column_count + 1 :]
    side_count = np.count_nonzero(is_finite[:, 1:].reshape(len(points), 2, column_count, 1), axis=1)
    rows = np.where(side_count > 0, (below - above) / (h * np.maximum(side_count, 1)), np.eye(column_count) / h**2)
    negative_hessian = np.nan_to_num((rows + rows.swapaxes(1, 2)) / 2, posinf=_MAX_FINITE, neginf=-_MAX_FINITE)
    asymmetry = np.abs(above + below - 2 * centre).max(axis=(1, 2)) / 2
    return QuadraticModel(values[:, 0], centre[:, 0], negative_hessian, asymmetry)


def compute_inverse_root(matrices: Array, floor: float) -> Array:
    """W with W Wᵀ = |H|⁻¹ for each symmetric H in `matrices` (n, k, k).

    |H| has the absolute eigenvalues of H, after scaling H to a unit diagonal, so that W Wᵀ g is an ascent direction
    also at a saddle point (Nocedal and Wright, Numerical Optimization, section 3.4). Diagonal entries and eigenvalues
    are raised to at least `floor`².
    """
    diagonal = np.sqrt(np.maximum(np.abs(np.diagonal(matrices, axis1=1, axis2=2)), floor**2))
    scaled = np.clip(matrices / diagonal[:, :, None] / diagonal[:, None, :], -_MAX_CORRELATION, _MAX_CORRELATION)
    identity = np.eye(scaled.shape[1])
    if len(identity) > _MIN_SERIES_DIMENSION and np.abs(scaled - identity).sum(axis=2).max() < _MAX_SERIES_DEVIATION:
        return (identity - (scaled - identity) / 2) / diagonal[:, :, None]
    values, vectors = np.linalg.eigh(scaled)
    root = (vectors / np.sqrt(np.maximum(np.abs(values), floor**2))[:, None]) @ vectors.swapaxes(1, 2)
    return root / diagonal[:, :, None]


def compute_log_volume(bases: Array) -> Array:
    """log det(Bᵀ B) / 2 for each basis B: the log volume of the parallelepiped that its columns span."""
    square = bases if bases.shape[-1] == bases.shape[-2] else np.linalg.qr(bases, mode="r")
    return np.linalg.slogdet(square)[1]


def is_resolvable(
    density: LogDensity, points: Array, log_densities: Array, float_count: float = MIN_PEAK_FLOATS
) -> Array:
    """Whether the peak at each point is wider than `float_count` floating-point numbers along each axis. Shape (n,).

    It is if the log density falls by less than 1 over that distance on at least one side.
    """
    dimension = density.continuous_count
    offsets = float_count * np.spacing(points[:, None, :dimension]) * np.eye(min(dimension, MAX_PROBED_AXES), dimension)
    nearby = density.log_density(shift_points(points[:, None], np.stack([offsets, -offsets]))).max(axis=0)
    threshold = log_densities - 1 - SUM_ROUNDING * np.abs(log_densities)
    return np.all(nearby >= threshold[:, None], axis=1)


def search_line(
    density: Objective, points: Array, steps: Array, log_densities: Array, noise: float, *, jacobian: bool
) -> tuple[Array, Array]:
    """The highest of several multiples of each step, and its log density. Values within `noise` count as equal.

    A point stays where it is if every multiple is lower. Shapes: `points` (n, coordinate_count), `steps`
    (n, continuous_count) and `log_densities` (n,), the values at `points`.
    """
    trials = shift_points(points[:, None], _STEP_LENGTHS[:, None] * steps[:, None])
    trials = np.where(np.isfinite(trials), trials, points[:, None])
    values = density.log_density(trials, jacobian=jacobian)
    best = np.where(values[:, 0] >= values.max(axis=1) - noise, 0, values.argmax(axis=1))
    rows = np.arange(len(points))
    is_accepted = values[rows, best] >= log_densities - noise
    return (
        np.where(is_accepted[:, None], trials[rows, best], points),
        np.where(is_accepted, values[rows, best], log_densities),
    )


class _NewtonStep(NamedTuple):
    model: QuadraticModel  # at the points before the step
    root: Array  # whitens `model.negative_hessian`
    move: Array  # the full step, in the units of the bases
    points: Array
    log_densities: Array


def _take_newton_step(
    density: Objective, points: Array, bases: Array, *, step: float | Array, floor: float, noise: float, jacobian: bool
) -> _NewtonStep:
    """x + t B |H|⁻¹ g for each point x, with the multiple t from a line search."""
    model = estimate_derivatives(density, points, bases, step, jacobian=jacobian)
    root = compute_inverse_root(model.negative_hessian, floor)
    move = np.matvec(root, np.vecmat(model.gradient, root))
    moved = search_line(density, points, np.matvec(bases, move), model.log_density, noise, jacobian=jacobian)
    return _NewtonStep(model, root, move, *moved)


class _MassTracker:
    """The iterate of greatest mass of each run, by which a degenerate scale is recognised.

    The density of a hierarchical model grows without bound as a group scale tends to zero, while the mass there,
    density × volume of the whitening basis, vanishes.
    """

    def __init__(self, density: LogDensity, initial: Iterates) -> None:
        self._density = density
        self.heaviest = Iterates(*(array.copy() for array in initial))
        self._log_masses = np.full(len(initial.points), -np.inf)

    def update(self, runs: Array, current: Iterates, negative_hessian: Array) -> Array:
        """Record the `current` iterates of the runs with indices `runs`. Returns which of them are degenerate."""
        density, saved_masses = self._density, self._log_masses[runs]
        log_masses = current.log_densities + compute_log_volume(current.bases)
        is_lighter = log_masses < saved_masses - _DEGENERATE_MASS_LOSS
        distances = np.abs(current.points - self.heaviest.points[runs])[:, : density.continuous_count]
        saved_widths = np.abs(self.heaviest.bases[runs]).max(axis=2)
        has_collapsed = np.abs(current.bases).max(axis=2) < _DEGENERATE_WIDTH_RATIO * saved_widths
        is_far = density.is_transformed & (distances > DEGENERATE_DISTANCE)
        is_degenerate = is_lighter & (is_far | has_collapsed).any(axis=1)
        # A width cannot shrink below the floating-point spacing, so from there on the mass appears to grow.
        is_sharp = np.abs(negative_hessian).max(axis=(1, 2)) > _SHARP_CURVATURE
        needs_test = (saved_masses > -np.inf) & ~is_degenerate & (is_lighter | is_sharp)
        if needs_test.any():
            points, log_densities = current.points[needs_test], current.log_densities[needs_test]
            is_degenerate[needs_test] = ~is_resolvable(density, points, log_densities)
        is_heavier = (log_masses > saved_masses) & ~is_degenerate
        self.heaviest.assign(runs[is_heavier], current, is_heavier)
        self._log_masses[runs[is_heavier]] = log_masses[is_heavier]
        return is_degenerate


def run_newton_batch(
    density: LogDensity,
    starts: Array,
    basis: Array,
    *,
    max_iterations: int = _MAX_ITERATIONS,
    should_stop: Callable[[], bool] = lambda: False,
) -> BatchResult:
    """Ascend from each start to within a small part of a width of a local maximum, whitening the basis on the way.

    Args:
        starts: Shape (n, coordinate_count). The discrete coordinates stay fixed.
        basis: The initial basis, of shape (continuous_count, k) or (n, continuous_count, k).
        should_stop: Called after each iteration. If it returns True, all remaining runs end.
    """
    run_count = len(starts)
    bases = np.broadcast_to(basis, (run_count, *basis.shape[-2:])).copy()
    last = Iterates(starts.copy(), np.full(run_count, -np.inf), bases)
    tracker = _MassTracker(density, last)
    terminations = np.full(run_count, Termination.WORK_LIMIT)
    stall_counts, rough_counts = np.zeros((2, run_count), dtype=int)
    active = np.arange(run_count)
    for _ in range(max_iterations):
        points, is_rough = last.points[active], rough_counts[active] >= _ROUGH_ITERATIONS
        difference_steps = np.where(is_rough, _ROUGH_DIFFERENCE_STEP, _SEARCH_DIFFERENCE_STEP)
        step = _take_newton_step(
            density, points, bases[active], step=difference_steps, floor=_SEARCH_MIN_ROOT, noise=0, jacobian=True
        )
        model, whitening = step.model, bases[active] @ step.root
        is_finite = (np.abs(whitening) < _MAX_BASIS_ENTRY).all(axis=(1, 2))
        bases[active[is_finite]] = whitening[is_finite]
        last.points[active], last.log_densities[active] = step.points, step.log_densities

        is_degenerate = tracker.update(
            active, Iterates(points, model.log_density, bases[active]), model.negative_hessian
        )
        predicted_gains = np.vecdot(model.gradient, step.move) / 2
        has_underperformed = step.log_densities - model.log_density < _MIN_GAIN_RATIO * predicted_gains
        rough_counts[active[has_underperformed & (model.asymmetry > _MAX_SMOOTH_ASYMMETRY)]] += 1
        min_gains = np.where(is_rough, _MIN_ROUGH_GAIN * bases.shape[2], _MIN_GAIN)
        has_gained = step.log_densities - model.log_density > min_gains + VALUE_ROUNDING * np.abs(model.log_density)
        stall_counts[active] = np.where(has_gained, 0, stall_counts[active] + 1)
        whitening_error = np.abs(model.negative_hessian - np.eye(bases.shape[2])).sum(axis=2).max(axis=1)
        is_settled = ~has_gained & (whitening_error < _MAX_WHITENING_ERROR)
        has_ended = is_settled | (stall_counts[active] >= _MAX_STALLED_ITERATIONS)
        is_stationary = is_settled & ~is_rough & (np.abs(model.gradient).max(axis=1) < _MAX_STATIONARY_GRADIENT)
        terminations[active[has_ended]] = Termination.STALLED
        terminations[active[is_stationary]] = Termination.STATIONARY
        terminations[active[is_degenerate]] = Termination.DEGENERATE
        active = active[~has_ended & ~is_degenerate]
        if not active.size or should_stop():
            break
    best = Iterates(*(array.copy() for array in last))
    is_degenerate = terminations == Termination.DEGENERATE
    best.assign(is_degenerate, tracker.heaviest, is_degenerate)
    return BatchResult(best, last, terminations)


def maximize_batch(
    density: LogDensity, starts: Array, basis: Array, *, max_iterations: int = _MAX_ITERATIONS
) -> Iterates:
    """The points, log densities and whitening bases of the maxima that `run_newton_batch` finds."""
    return run_newton_batch(density, starts, basis, max_iterations=max_iterations).best


def _refine_without_hessian(
    density: Objective, start: Array, basis: Array, noise: float, *, jacobian: bool
) -> NewtonResult | None:
    """Three steps x + B Bᵀ g, which converge if the log density is quadratic and B whitens it. Otherwise None."""
    point = start
    for _ in range(3):
        move = density.log_density_and_gradient(point[None], jacobian=jacobian)[1][0] @ basis
        if np.abs(move).max() < _REFINE_STEP_TOLERANCE + noise:
            return NewtonResult(point, basis @ move, np.eye(len(move)))
        point = shift_points(point, basis @ np.nan_to_num(move))
    return None


def refine_newton(
    density: Objective,
    start: Array,
    basis: Array,
    noise: float,
    *,
    jacobian: bool,
    max_iterations: int = _MAX_ITERATIONS,
) -> NewtonResult:
    """Newton's method from one point to the limit of floating-point precision, in a fixed basis.

    Args:
        start: Shape (coordinate_count,).
        basis: Shape (continuous_count, k). It should approximately whiten the maximum.
        noise: The rounding error of the log density.
    """
    if basis.shape[1] > _MIN_GRADIENT_ONLY_DIMENSION and (
        result := _refine_without_hessian(density, start, basis, noise, jacobian=jacobian)
    ):
        return result
    points, stall_count = start[None], 0
    difference_step = max(_REFINE_DIFFERENCE_STEP, _STEP_PER_NOISE * noise)
    for _ in range(max_iterations):
        step = _take_newton_step(
            density, points, basis[None], step=difference_step, floor=_REFINE_MIN_ROOT, noise=noise, jacobian=jacobian
        )
        points, gain = step.points, step.log_densities[0] - step.model.log_density[0]
        stall_count = 0 if gain > noise else stall_count + 1
        has_converged = np.abs(step.move).max() < _REFINE_STEP_TOLERANCE
        if has_converged or stall_count >= _REFINE_STALLED_ITERATIONS or not abs(gain) < _MAX_FINITE:
            break
    return NewtonResult(points[0], basis @ step.move[0], step.model.negative_hessian[0])
