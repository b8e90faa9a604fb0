"""A point inside a narrow support, from the walls in the model's graph."""

import numpy as np
from scipy import optimize

from ...closed_form.validation import Array
from ..core.model import Model
from ..core.structure import EpigraphForm

_MAX_ITERATIONS = 30  # linear walls need one for each fourfold distance
_MAX_ROWS = 2000  # the most violated constraints that one linear program holds
_MAX_JACOBIAN_WORK = 1e9  # rows × operations: a few seconds for all iterations
_MAX_CLEARANCE = 1.0  # the distance from the walls that suffices in an unbounded support
_RADIUS_FACTOR = 4.0  # by which the trust region grows or shrinks
_STEP_LENGTHS = 0.5 ** np.arange(12)


def maximize_clearance(form: EpigraphForm, point: Array, start: Array) -> Array:
    """Arguments of shape (k,) that are far inside all walls and bounds, or else that violate them little.

    Each step p maximises r subject to (s + Jp) / |J| ≥ r for the slacks s and their gradients J, within a trust
    region. For linear walls that is the Chebyshev centre (Boyd and Vandenberghe, Convex Optimization, section 8.5.1).
    """
    x, walls, radius = start, np.flatnonzero(form.owners < 0)[1:], 1 + np.abs(start).max()
    row_count = int(min(_MAX_ROWS, _MAX_JACOBIAN_WORK / _MAX_ITERATIONS / form.operation_count + 2 * len(x)))
    is_bounded, identity = np.isfinite(form.bounds).ravel(), np.eye(len(x))

    def list_slacks(arguments: Array, rows: Array) -> Array:
        to_bounds = np.hstack([arguments - form.bounds[0], form.bounds[1] - arguments])[:, is_bounded]
        return np.hstack([form.evaluate(point, arguments)[:, rows], to_bounds])

    for _ in range(_MAX_ITERATIONS if len(walls) else 0):
        rows = walls[np.argsort(form.evaluate(point, x[None])[0, walls], kind="stable")[:row_count]]
        weights = 1.0 * (rows[:, None] == np.arange(len(form.owners)))
        jacobian = form.differentiate(point, x[None], weights, np.empty(0, dtype=int))
        jacobian = np.vstack([jacobian, np.vstack([identity, -identity])[is_bounded]])
        slacks, norms = list_slacks(x[None], rows)[0], np.linalg.norm(jacobian, axis=1)
        if not (is_usable := np.isfinite(slacks + norms) & (norms > 0)).any():
            break
        slacks, jacobian, norms = slacks[is_usable], jacobian[is_usable], norms[is_usable]
        solution = optimize.linprog(
            -np.eye(len(x) + 1)[-1],
            np.column_stack([-jacobian / norms[:, None], np.ones(len(norms))]),
            slacks / norms,
            bounds=[(-radius, radius)] * len(x) + [(None, _MAX_CLEARANCE)],
        )
        clearance = np.min(slacks / norms)
        if not solution.success or clearance >= max(solution.x[-1], 0) / 2 > 0:
            break
        trials = x + _STEP_LENGTHS[:, None] * solution.x[:-1]
        clearances = np.nan_to_num(np.min(list_slacks(trials, rows)[:, is_usable] / norms, axis=1), nan=-np.inf)
        best = int(np.argmax(clearances))
        x = trials[best] if clearances[best] > clearance else x
        radius *= _RADIUS_FACTOR if best == 0 and clearances[best] > clearance else 1 / _RADIUS_FACTOR
    return x


def move_inside_walls(model: Model, points: Array) -> Array:
    """For each of `points` (n, coordinate_count), the result of `maximize_clearance`. None of them without walls."""
    analysis, dimension = model.analyze_graph(), model.continuous_count
    form = analysis.get_epigraph_form(analysis.describe_block(np.arange(model.coordinate_count)))
    if form is None:
        return points[:0]
    moved = model.constrain(points).copy() if form.is_constrained else points.copy()
    for point, row in zip(points, moved, strict=True):
        row[:dimension] = maximize_clearance(form, point, row[:dimension])
    moved = model.unconstrain(moved) if form.is_constrained else moved
    return moved[np.isfinite(moved).all(axis=1)]
