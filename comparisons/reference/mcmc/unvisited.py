"""What the chains did not visit: a thin spike of the density, or a rare region in which a quantity is large.

The graph gives functions at whose roots such features lie. Through each of some draws runs a line across a root, and
the posterior on that line is integrated with nodes that crowd towards the root. The mean of these conditional
expectations estimates the posterior expectation (Rao-Blackwellisation; Gelfand and Smith 1990), also of a region that
no draw is in.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from ....closed_form.validation import Array
from ...core.sampler import Chains
from ...core.structure import ArrayFunctions
from ...modes.problem import Problem
from ...numerics.newton import shift_points

_MAX_FITTED_DRAWS = 1000  # from which the directions and the visited shares are measured
_LINE_COUNT = 24  # for each function
_FUNCTION_COUNT_RANGE = (2, 64)
_MAX_WORK = 3e8  # operations on all lines together: a fraction of a second
# Positions in sd of the draws: the bulk in steps that resolve a Gaussian, and then the tails geometrically.
_TAIL_POSITIONS = 6 * 1.5 ** np.arange(1, 9)
_POSITIONS = np.concatenate([-_TAIL_POSITIONS[::-1], np.linspace(-6, 6, 25), _TAIL_POSITIONS])
_ROOT_DISTANCES = 10.0 ** np.arange(-9, 0.1, 1 / 3)
_ROOT_OFFSETS = np.concatenate([-_ROOT_DISTANCES, _ROOT_DISTANCES])
_SLAB_WIDTHS = 10.0 ** -np.arange(1, 8)  # in sd of the function
_LINE_ERROR_FACTOR = 3  # the mean over a few lines can understate a rare region
_MAX_UNSEEN_COUNT = 10  # the expected draws in an event that has none: the rule of three, at an efficiency of 0.3
MIN_RELEVANT_SHIFT = 0.01  # sd by which a region must move a mean or a probability for the chains to have to visit it
MIN_VISIT_RATIO = 0.1  # of a region's predicted share of the draws, since the prediction can be off by several times


class _Lines(NamedTuple):
    """Lines across the roots of one function. The mean of a function g is about Σ weights × g(points).

    Attributes:
        points: Shape (line, node, coordinate).
        weights, values: The quadrature weights, and the function at `points`. Shape (line, node).
        draw_values: The function at the draws.
    """

    points: Array
    weights: Array
    values: Array
    draw_values: Array


def _thin(array: Array, count: int) -> Array:
    return array[np.unique(np.linspace(0, len(array) - 1, count).astype(int))]


def _select_draws(chains: Chains) -> Array:
    """Evenly spaced draws of all chains. Shape (n, coordinate)."""
    return _thin(chains.points.reshape(-1, chains.points.shape[-1]), _MAX_FITTED_DRAWS)


def _find_nearest_roots(evaluate: Callable[[Array, Array], Array], line_count: int) -> Array:
    """On each line, the position of the root that is nearest to its draw, or 0 if there is none.

    Args:
        evaluate: Maps positions and the indices of their lines to the function's values.
    """
    lines = np.arange(line_count)
    signs = np.sign(evaluate(_POSITIONS, lines[:, None]))
    distances = np.where(signs[:, :-1] * signs[:, 1:] <= 0, np.abs(_POSITIONS[:-1] + _POSITIONS[1:]), np.inf)
    nearest = distances.argmin(axis=1)
    bracket = _POSITIONS[nearest], _POSITIONS[nearest + 1]
    result = elementwise.find_root(evaluate, bracket, args=(lines,), tolerances={"xatol": _ROOT_DISTANCES[0]})
    return np.where(result.success, result.x, 0)


def _create_lines(problem: Problem, functions: ArrayFunctions, draws: Array) -> Iterator[_Lines]:
    """Each function's lines run along the covariance of the draws with it, which crosses an affine root squarely."""
    model = problem.model
    if not (model.continuous_count and (arrays := functions(draws))):
        return
    all_values = np.hstack([each.reshape(len(draws), -1) for each in arrays])
    line_work = _LINE_COUNT * (2 * len(_POSITIONS) + len(_ROOT_OFFSETS)) * 2 * model.operation_count
    indices = np.flatnonzero(all_values.std(axis=0) > 0)
    if not indices.size:
        return
    indices = _thin(indices, int(np.clip(_MAX_WORK / line_work, *_FUNCTION_COUNT_RANGE)))
    deviations = (draws - draws.mean(axis=0))[:, : model.continuous_count]
    orthonormal = np.linalg.qr(deviations).Q
    fitted = orthonormal @ (orthonormal.T @ (all_values - all_values.mean(axis=0))[:, indices])
    directions = (fitted / fitted.std(axis=0)).T @ deviations / len(draws)
    origins = _thin(draws, _LINE_COUNT)

    def evaluate_on_lines(index: int, direction: Array, positions: Array, lines: Array) -> Array:
        positions, lines = np.broadcast_arrays(positions, lines)
        points = shift_points(origins[lines.ravel()], positions.reshape(-1, 1) * direction)
        values = np.hstack([each.reshape(len(points), -1) for each in functions(points)])
        return values[:, index].reshape(positions.shape)

    for index, direction in zip(indices.tolist(), directions, strict=True):
        evaluate = partial(evaluate_on_lines, index, direction)
        roots = _find_nearest_roots(evaluate, len(origins))
        positions = np.sort(np.hstack([np.tile(_POSITIONS, (len(roots), 1)), roots[:, None] + _ROOT_OFFSETS]))
        points = shift_points(origins[:, None], positions[:, :, None] * direction)
        log_weights = model.log_density(points) + np.log(np.gradient(positions, axis=1))
        weights = np.nan_to_num(special.softmax(log_weights, axis=1)) / len(origins)
        values = evaluate(positions, np.arange(len(origins))[:, None])
        yield _Lines(points, weights, values, all_values[:, index])


def has_missed_spike(problem: Problem, functions: ArrayFunctions, chains: Chains) -> bool:
    """Whether a thin slab around a root of `functions` matters, and has far fewer draws than its mass predicts.

    A mode's Gaussian approximation understates the mass of such a slab where it is curved or has oblique edges.
    """
    for lines in _create_lines(problem, functions, _select_draws(chains)):
        sd = lines.draw_values.std()
        predicted = (np.abs(lines.values.ravel()) < sd * _SLAB_WIDTHS[:, None]) @ lines.weights.ravel()
        visited = np.mean(np.abs(lines.draw_values) < sd * _SLAB_WIDTHS[:, None], axis=1)
        is_relevant = predicted * max(abs(lines.draw_values.mean()) / sd, 1) > MIN_RELEVANT_SHIFT
        if np.any(is_relevant & (visited < MIN_VISIT_RATIO * predicted)):
            return True
    return False


def estimate_unseen_moments(problem: Problem, name: str, values: Array, chains: Chains) -> Array:
    """Upper estimates of E e and E e², where e is a quantity's distance beyond the range of its draws `values`.

    A line crosses one threshold. An event that needs several, or a discrete state, gets the greatest probability at
    which the draws could have missed it. Shape (2, element).
    """
    values = values.reshape(chains.diverging.size, -1)
    least, greatest, moments = values.min(axis=0), values.max(axis=0), np.zeros((2, values.shape[1]))

    def compute_powers(reached: Array) -> Array:
        excess = np.nan_to_num(np.abs(reached - np.clip(reached, least, greatest)), posinf=np.inf)
        return np.stack([excess, excess**2])

    draws = _select_draws(chains)
    if bounds := problem.analysis.bound_rare_values(name, draws):
        moments = _MAX_UNSEEN_COUNT / len(values) * np.maximum(*map(compute_powers, bounds)).mean(axis=1)
    for lines in _create_lines(problem, problem.analysis.get_quantity_root_functions(name), draws):
        if (has_mass := lines.weights > 0).any():
            reached = problem.model.evaluate_quantities(lines.points[has_mass], [name])[name]
            powers = compute_powers(reached.reshape(len(reached), -1))
            moments = np.fmax(moments, _LINE_ERROR_FACTOR * lines.weights[has_mass] @ powers)
    return moments
