"""Whether a moment of a variable is infinite, because of a tail of the posterior or a pole of the variable."""

from collections.abc import Callable

import numpy as np

from ...closed_form.validation import Array
from ..core.structure import ArrayFunctions
from ..numerics.newton import MAX_PROBED_AXES, shift_points
from .block_search import BlockProblem
from .directed_search import find_roots
from .integrability import has_infinite_moment
from .problem import Problem

_POLE_DISTANCES = np.array([1e-4, 1e-7])  # in widths of the mode: near enough for the leading power to dominate
_MAX_POLE_DECAY = 0.02  # of the integral per unit of log distance, between those distances; a convergent one falls
_GROWTH_RADII = 2.0 ** np.arange(24)  # in widths; a polynomial does not overflow within them
_SCALE_OFFSETS = np.arange(1.0, 31, 1.5)  # of the logarithm of a scale, which can follow a coordinate over those radii
_MAX_GROWTH_WORK = 5e8  # operations


def _has_pole(part: BlockProblem, functions: ArrayFunctions, evaluate: Callable[[Array], Array], order: int) -> bool:
    """Whether δ |g|^order p, at the distance δ from a root of `functions`, fails to vanish as δ does."""
    density, mode = part.density, part.search.modes[0]
    roots = find_roots(lambda points: functions(density.embed(points)), mode, density.operation_count)
    if not len(roots):
        return False
    directions = np.vstack([mode.basis.sum(axis=1), -mode.basis.sum(axis=1), mode.basis[:, 0]])
    points = shift_points(roots[:, None], _POLE_DISTANCES[:, None, None, None] * directions)
    flat = points.reshape(-1, density.coordinate_count)
    log_terms = order * np.log(np.abs(evaluate(flat))) + density.log_density(flat)[:, None]
    far, near = log_terms.reshape(2, -1) + np.log(_POLE_DISTANCES)[:, None]
    return bool(np.any(np.isfinite(far) & (near >= far - _MAX_POLE_DECAY)))


def _outgrows_scale_mixture(part: BlockProblem, evaluate: Callable[[Array], Array], order: int) -> bool:
    """Whether |g|^order p is largest where an exponential g overflows, once one other coordinate has moved.

    Along its own axis the tail of a mean is Gaussian. With its scale free it is Student's t, and E exp(mean) = ∞.
    """
    density, mode = part.density, part.search.modes[0]
    dimension = min(density.continuous_count, MAX_PROBED_AXES)
    axes = np.vstack([np.eye(dimension, len(mode.scales)), -np.eye(dimension, len(mode.scales))])
    rays = _GROWTH_RADII[:, None] * (axes * mode.scales)[:, None]
    values = np.abs(evaluate(shift_points(mode.point, rays.reshape(-1, len(mode.scales))))).max(axis=1)
    log_factors = order * np.log(values).reshape(len(axes), -1)
    last = np.count_nonzero(np.logical_and.accumulate(log_factors < np.inf, axis=1), axis=1) - 1
    overflowing = np.flatnonzero((last > 0) & (last < len(_GROWTH_RADII) - 1))
    shifts = (_SCALE_OFFSETS[:, None, None] * axes).reshape(-1, len(mode.scales))
    max_count = max(1, int(_MAX_GROWTH_WORK / (2 * len(shifts) * density.operation_count)))
    bulk = mode.log_density + log_factors[:, 0].max()
    for ray in overflowing[:max_count]:
        points = shift_points(mode.point, rays[ray, last[ray] - 1 : last[ray] + 1, None] + shifts)
        factors = np.abs(evaluate(points.reshape(-1, density.coordinate_count))).max(axis=1).reshape(2, -1)
        terms = density.log_density(points) + order * np.log(factors)
        before, end = np.where(terms < np.inf, terms, -np.inf).max(axis=1)
        if end > max(before, bulk):
            return True
    return False


def is_moment_infinite(problem: Problem, name: str, order: int) -> bool:
    """Whether E|g|^order is found to be infinite for an element g of the variable. False proves nothing."""
    properties = problem.analysis.describe_quantity(name)
    if np.isfinite([properties.lower, properties.upper]).all():
        return False
    poles = problem.analysis.get_pole_functions(name)
    is_used = problem.analysis.get_dependence(name).any(axis=1)
    for part in problem.parts:
        if not (part.density.continuous_count and is_used[part.block.coordinates].any()):
            continue

        def evaluate(points: Array, part: BlockProblem = part) -> Array:
            return problem.model.evaluate_quantities(part.density.embed(points), [name])[name].reshape(len(points), -1)

        if has_infinite_moment(part.density, part.search.modes[0], evaluate, order).any():
            return True
        if name not in problem.model.free and _outgrows_scale_mixture(part, evaluate, order):
            return True
        if poles is not None and _has_pole(part, poles, evaluate, order):
            return True
    return False
