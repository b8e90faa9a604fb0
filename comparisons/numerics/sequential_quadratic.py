"""Maximisation of a piecewise smooth function with kinks and walls, by sequential quadratic programming.

Each kink t = max(pieces) near the iterate is *lifted*: t becomes an unknown with the constraints t ≥ piece. That is an
equivalent smooth problem if a greater t never helps (Nocedal and Wright, Numerical Optimization, sections 12.0 and
18.1 to 18.4). The Karush-Kuhn-Tucker conditions of that problem certify a maximum, also at a degenerate vertex.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from ...closed_form.validation import EPS, Array
from ..core.structure import EpigraphForm
from .newton import compute_inverse_root
from .quadratic_program import solve_nonnegative_least_squares, solve_quadratic_program

_MAX_ITERATIONS = 60  # a concave piecewise quadratic function takes under 10
_MAX_OPERATIONS = 2e10  # mostly in matrix factorisations: a few seconds
_ELEMENT_OPERATIONS = 20  # of one element of one node in NumPy, relative to an operation in a factorisation
_ROWS_PER_DIMENSION, _EXTRA_ROWS = 4, 60  # nearest constraints in a subproblem; a vertex needs one per dimension
_STEP_LENGTHS = 0.5 ** np.arange(24)
_PENALTY_PER_MULTIPLIER = 2.0  # above 1, the merit function is exact
# Distances, slopes and curvatures are in units of the given scales.
_DIFFERENCE_STEP = 1e-6  # of the gradient; the Hessian's error only slows convergence
_PROXIMAL_WEIGHT = 1e-5  # the curvature of a linear direction: it keeps 11 digits in the subproblem
_MAX_DISTANCE = 1e10  # a constraint beyond it is constant up to rounding error, and has no normal
_LOCAL_STEP = 1e-5  # a shorter step is taken whole, since its gain may be below rounding error
_STEP_TOLERANCE = 1e-9  # three digits below the default tolerance of a check
_MIN_MULTIPLIER = 1e-7  # of a binding constraint: 100 times the accepted residual
_MIN_CURVATURE = 1e-5  # less is the error of the Hessian
_RANK_TOLERANCE = 1e-10  # of unit normals: far above their rounding error
_ROUNDING_SPACINGS = 4  # floating-point numbers by which the evaluation of a constraint may err
_WALL_MARGINS = (1, 16, 256, 4096)  # in rounding errors, by which the results are inside the walls


class CertifiedMaximum(NamedTuple):
    candidates: Array  # (m, k): the maximum, moved ever further inside its walls, by multiples of rounding error
    error: Array  # (k,)
    is_strict: bool  # whether the function falls along every feasible direction


class _Subproblem(NamedTuple):
    """Maximise gᵀp - pᵀ H p / 2 subject to s + N p ≥ 0, where p holds the scaled step and the lifted kinks' changes."""

    gradient: Array
    negative_hessian: Array
    normals: Array  # of unit length
    slacks: Array
    rows: Array  # the index of each constraint among the outputs; the bounds of the arguments follow them
    norms: Array  # by which each constraint was divided
    is_wall: Array


def _select_rows(owners: Array, values: Array, slopes: Array, count: int) -> tuple[Array, Array]:
    """The `count` constraints that are nearest to becoming active, and the kinks that they belong to."""
    rows = 1 + np.flatnonzero((slopes[1:] > 0) & np.isfinite(values[1:]))
    rows = rows[np.argsort(values[rows] / slopes[rows], kind="stable")[:count]]
    return rows, np.unique(owners[rows][owners[rows] >= 0])


def _create_subproblem(form: EpigraphForm, point: Array, x: Array, scales: Array, weights: Array) -> _Subproblem | None:
    """The local model at `x`, with the Hessian of the Lagrangian for the multipliers `weights`. None if not finite."""
    dimension, (lower, upper), owners = len(x), form.bounds, form.owners
    steps = np.maximum(_DIFFERENCE_STEP * scales, EPS**0.75 * np.abs(x)) * np.where(upper - x < x - lower, -1, 1)
    stencil = np.vstack([x, x + np.diag(steps)])
    gradients = form.differentiate(point, stencil, weights[None], np.empty(0, dtype=int))
    hessian = (gradients[0] - gradients[1:]) * scales * (scales / steps)[:, None]
    outputs = form.evaluate(point, stencil, is_frozen=True)
    values, slopes = outputs[0], np.linalg.norm((outputs[1:] - outputs[0]) * (scales / steps)[:, None], axis=0)
    nearest, lifted = _select_rows(owners, values, slopes, _ROWS_PER_DIMENSION * dimension + _EXTRA_ROWS)
    while True:  # each pass lifts fewer kinks
        is_kept = (owners[nearest] < 0) | np.isin(owners[nearest], lifted)
        rows = np.union1d(np.append(0, nearest[is_kept]), np.flatnonzero(np.isin(owners, lifted) & (values == 0)))
        jacobian = form.differentiate(point, x[None], 1.0 * (rows[:, None] == np.arange(len(owners))), lifted)
        is_helpful = ((jacobian[:, dimension:] > 0) & (owners[rows, None] != lifted)).any(axis=0)
        if not is_helpful.any():
            break
        lifted = lifted[~is_helpful]
    if not (np.isfinite(jacobian).all() and np.isfinite(hessian).all()):
        return None
    kink_scales = np.where(owners[rows, None] == lifted, np.nan_to_num(slopes[rows, None]), 0).max(axis=0)
    jacobian *= np.concatenate([scales, kink_scales])
    distances = np.concatenate([x - lower, upper - x]) / np.tile(scales, 2)
    axes = np.eye(dimension, jacobian.shape[1])
    normals = np.vstack([jacobian[1:], np.vstack([axes, -axes])[np.isfinite(distances)]])
    slacks = np.concatenate([values[rows[1:]], distances[np.isfinite(distances)]])
    norms = np.linalg.norm(normals, axis=1)
    is_wall = np.append(owners[rows[1:]] < 0, np.ones(np.isfinite(distances).sum(), dtype=bool))
    hessian = np.pad((hessian + hessian.T) / 2, (0, len(lifted)))
    kept = np.flatnonzero(np.abs(slacks) < _MAX_DISTANCE * norms)
    normals, slacks, rows = (
        normals[kept] / norms[kept, None],
        slacks[kept] / norms[kept],
        rows[1 + kept[kept < len(rows) - 1]],
    )
    return _Subproblem(jacobian[0], hessian, normals, slacks, rows, norms[kept], is_wall[kept])


def _solve_subproblem(problem: _Subproblem, dimension: int) -> tuple[Array, Array]:
    """The step and the multipliers, with the Hessian made positive definite."""
    size = len(problem.gradient)
    curvatures, directions = np.linalg.eigh(problem.negative_hessian[:dimension, :dimension])
    hessian = np.pad(directions * np.abs(curvatures) @ directions.T, (0, size - dimension))
    hessian += _PROXIMAL_WEIGHT * np.eye(size)
    root = compute_inverse_root(hessian[None], EPS**0.5)[0]
    step, is_active = solve_quadratic_program(problem.gradient, root, -problem.normals, problem.slacks)
    multipliers = np.zeros(len(is_active))
    if is_active.any():  # the null-space method restores the digits that the proximal weight cancels
        normals = problem.normals[is_active]
        tangents, inverse = linalg.null_space(normals, _RANK_TOLERANCE), np.linalg.pinv(normals, _RANK_TOLERANCE)
        step = -inverse @ problem.slacks[is_active]
        step += tangents @ np.linalg.solve(
            tangents.T @ hessian @ tangents, (problem.gradient - hessian @ step) @ tangents
        )
        multipliers[is_active] = np.maximum((hessian @ step - problem.gradient) @ inverse, 0)
    return step, multipliers


def _certify_maximum(problem: _Subproblem, tolerance: float) -> bool | None:
    """Whether the maximum is strict, or None unless g + Nᵀλ = 0 for some λ ≥ 0 on the active constraints.

    The Hessian must also be negative semidefinite along the constraints with λ > 0.
    """
    normals = problem.normals[problem.slacks < tolerance]
    multipliers, residual = np.empty(0), np.linalg.norm(problem.gradient)
    if len(normals):
        multipliers = solve_nonnegative_least_squares(normals.T, -problem.gradient)
        residual = np.linalg.norm(problem.gradient + multipliers @ normals)
    # Beside a singularity such as a Euclidean norm's, the step is short only because the curvature is unbounded.
    if residual > tolerance / _MIN_CURVATURE**0.5 or np.any(problem.slacks < -tolerance):
        return None
    binding = normals[multipliers > _MIN_MULTIPLIER]
    tangents = linalg.null_space(binding, _RANK_TOLERANCE) if len(binding) else np.eye(len(problem.gradient))
    least = np.linalg.eigvalsh(tangents.T @ problem.negative_hessian @ tangents).min(initial=np.inf)
    return None if least < -_MIN_CURVATURE else bool(least > _MIN_CURVATURE)


def _compute_inward_direction(problem: _Subproblem, tolerance: float) -> Array:
    """The shortest p that increases the slack of each active wall by at least 1, and decreases no active slack."""
    is_active, size = problem.slacks < tolerance, len(problem.gradient)
    return solve_quadratic_program(
        np.zeros(size), np.eye(size), -problem.normals[is_active], -1.0 * problem.is_wall[is_active]
    )[0]


def maximize_piecewise(form: EpigraphForm, point: Array, start: Array, scales: Array) -> CertifiedMaximum | None:
    """A local maximum of the form's objective within its walls and bounds, or None if none is certified.

    Steps are chosen on the merit function f - μ Σ max(-slack, 0) over the walls, with μ above every multiplier.

    Args:
        point: Holds the model's other coordinates. Shape (coordinate,).
        start: The arguments at which to start, of shape (k,).
        scales: The approximate widths of the maximum in each argument, of shape (k,).
    """
    x, dimension, operation_count = start, len(start), 0.0
    is_wall = np.append(False, form.owners[1:] < 0)
    weights, penalty = np.eye(1, len(is_wall))[0], 0.0
    for _ in range(_MAX_ITERATIONS):
        row_count = min(len(is_wall), 2 * (_ROWS_PER_DIMENSION * dimension + _EXTRA_ROWS))
        operation_count += (row_count + dimension) ** 3
        operation_count += _ELEMENT_OPERATIONS * form.operation_count * (row_count + 3 * dimension)
        if operation_count > _MAX_OPERATIONS or not (problem := _create_subproblem(form, point, x, scales, weights)):
            return None
        step, multipliers = _solve_subproblem(problem, dimension)
        rounding = _ROUNDING_SPACINGS * EPS * (1 + float(np.max(np.abs(x) / scales)))
        length, tolerance = np.abs(step).max(), _STEP_TOLERANCE + dimension * rounding
        step = scales * step[:dimension]
        if not np.isfinite(length):
            return None
        if (
            length < tolerance
            and (is_strict := _certify_maximum(problem, 2 * tolerance * len(problem.gradient) ** 0.5)) is not None
        ):
            inward = rounding * scales * _compute_inward_direction(problem, tolerance)[:dimension]
            candidates = x + step + np.outer(_WALL_MARGINS, inward)
            return CertifiedMaximum(candidates, np.abs(step), is_strict)
        weights = np.eye(1, len(is_wall))[0]
        weights[problem.rows] = (multipliers / problem.norms)[: len(problem.rows)]
        penalty = max(penalty / 2, _PENALTY_PER_MULTIPLIER * weights[is_wall].max(initial=0))
        trials = np.clip(x + np.append(_STEP_LENGTHS, 0)[:, None] * step, *form.bounds)
        outputs = form.evaluate(point, trials)
        violations = np.maximum(-outputs[:, is_wall], 0)
        merits = np.nan_to_num(outputs[:, 0] - penalty * violations.sum(axis=1), nan=-np.inf, neginf=-np.inf)
        is_unmodelled = ~np.isin(np.flatnonzero(is_wall), problem.rows)
        merits[(violations > violations[-1])[:, is_unmodelled].any(axis=1)] = -np.inf
        best = 0 if length < _LOCAL_STEP and np.isfinite(merits[0]) else int(np.argmax(merits))
        if np.array_equal(trials[best], x):
            return None
        x = trials[best]
    return None
