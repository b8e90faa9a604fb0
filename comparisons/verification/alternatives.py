"""Other estimators that a wrong claim may be by mistake. Each is computed only if those before it did not match."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...closed_form.validation import Array, InputError
from ..claims.sample_tests import DrawSet
from ..core.check import ClaimKey
from ..core.estimate import Estimate, MarginalQuery, Statistic
from ..modes.map_optimizer import MapOptimizer
from ..modes.problem import create_problem
from ..numerics.newton import estimate_derivatives, refine_newton, shift_points
from ..reference.posterior import Reference

_MAX_UNKNOWNS = 200  # each alternative repeats the mode search, which is cubic in their number
_MAX_PLANAR_BLOCKS = 2  # the prior and the likelihood repeat the quadrature of each, which can take a second
_MATCH_TOLERANCE = 1e-4  # sd
_SAMPLED_MATCH_ERRORS = 5  # standard errors of independent draws
_MAX_MARGINAL_MODE_ELEMENTS = 4
_MAX_MARGINAL_MODE_DISTANCE = 10  # sd from the heaviest mode; a stationary point further off is a lesser peak
_MODE_WINDOW = 3e-3  # sd; the best window of this radius is centred within 1e-5 sd of a smooth marginal mode
_PARABOLA_STEP = 1e-2  # sd between the three points through which the marginal density is interpolated
_HESSIAN_STEP, _JACOBIAN_STEP = 1e-3, 1e-4  # in widths of the mode


class Alternative(NamedTuple):
    description: str
    value: Array
    tolerance: float = _MATCH_TOLERANCE


def _approximate_marginal_mode(reference: Reference, name: str, near: Array) -> Array | None:
    """For a free scalar, by Laplace's method, which has no error where the others are Gaussian given this one."""
    model, search = reference.problem.model, reference.problem.search
    variable, mode = model.free[name], search.modes[0]
    scale = reference.get_scale(name)
    if np.abs(near - model.constrain(mode.point)[variable.constrained]) > _MAX_MARGINAL_MODE_DISTANCE * scale:
        return None
    values = near + _PARABOLA_STEP * scale * np.array([-1, 0, 1])
    constrained = np.tile(model.constrain(mode.point), (len(values), 1))
    constrained[:, variable.constrained] = values[:, None]
    others = np.delete(np.diag(mode.scales), variable.coordinates, axis=1)
    step = np.outer([1, -1], np.where(others.any(axis=1), 0, _JACOBIAN_STEP * mode.scales))
    log_marginals = []
    for start in model.unconstrain_or_nan(constrained):
        if np.isnan(start[0]):
            return None
        point = refine_newton(model, start, others, search.noise, jacobian=True).point
        quadratic = estimate_derivatives(model, point[None], others[None], _HESSIAN_STEP)
        derivative = np.abs(np.subtract(*model.constrain(shift_points(point, step))[:, variable.constrained])).item()
        log_marginals.append(
            quadratic.log_density[0] - np.linalg.slogdet(quadratic.negative_hessian[0])[1] / 2 - np.log(derivative)
        )
    left, middle, right = log_marginals
    return np.array([values[1] + (values[2] - values[1]) * (right - left) / (2 * (2 * middle - left - right))])


def _find_marginal_mode(reference: Reference, name: str, near: Array) -> Array | None:
    model = reference.problem.model
    if (scale := reference.get_computed_scale(name)) is not None:
        mean = reference.estimate(MarginalQuery(Statistic.MEAN, name))
        # A grid that has not converged is as large as the limits allow, and would locate no mode well enough.
        is_coarse = isinstance(mean, Estimate) and np.any(mean.uncertainty > _MATCH_TOLERANCE * scale)
        if is_coarse or near.size > _MAX_MARGINAL_MODE_ELEMENTS:
            return None
        answer = reference.estimate(MarginalQuery(Statistic.WINDOW_CENTRE, name, near, _MODE_WINDOW * scale))
        return answer.value if isinstance(answer, Estimate) else None
    is_continuous_scalar = name in model.free and near.size == 1 and model.coordinate_count == model.continuous_count
    return _approximate_marginal_mode(reference, name, near) if is_continuous_scalar else None


def _list_maxima(reference: Reference, name: str, description: str) -> Iterator[Alternative]:
    """The joint mode, then those that differ from it by a lower maximum in one block."""
    problem = reference.problem
    ranked = [sorted(reference.get_optima(part), key=lambda optimum: -optimum.log_density) for part in problem.parts]
    if not all(ranked):
        return
    best = [optima[0].point for optima in ranked]
    choices = [(description, best)]
    choices += [
        ("a lower local mode", [*best[:i], each.point, *best[i + 1 :]])
        for i, optima in enumerate(ranked)
        for each in optima[1:]
    ]
    for text, points in choices:
        yield Alternative(text, problem.model.evaluate_quantities(problem.combine_points(points), [name])[name])


def _list_estimators(reference: Reference, name: str, near: Array, distribution: str) -> Iterator[Alternative]:
    for statistic in (Statistic.MEAN, Statistic.MEDIAN):
        if isinstance(answer := reference.estimate(MarginalQuery(statistic, name, near)), Estimate):
            yield Alternative(f"the {distribution} {statistic.name.lower()}", answer.value)
    yield from _list_maxima(reference, name, f"the {distribution} mode")


def _list_computed_alternatives(reference: Reference, key: ClaimKey, near: Array) -> Iterator[Alternative]:
    problem, model, name = reference.problem, reference.problem.model, key.variable
    yield from _list_estimators(reference, name, near, "posterior")
    is_joint_mode = key.estimator == "map" and model.coordinate_count > 1
    if is_joint_mode and (mode := _find_marginal_mode(reference, name, near)) is not None:
        yield Alternative("the marginal mode; the MAP is the joint mode of all free variables", mode)
    if model.is_transformed.any():
        points = [
            MapOptimizer(part.density, part.search, jacobian=True).refine(part.search.modes[0].point).point
            for part in problem.parts
        ]
        description = "the mode in the sampler's transformed space, Jacobian included; the MAP has no Jacobian"
        yield Alternative(description, model.evaluate_quantities(problem.combine_points(points), [name])[name])
    if sum(bool(part.partition) and part.density.continuous_count > 1 for part in problem.parts) > _MAX_PLANAR_BLOCKS:
        return
    try:
        prior = Reference(create_problem(model.only(prior=True), problem.seed), [name])
        if prior.obstacle is None:
            yield from _list_estimators(prior, name, near, "prior")
        if model.observed:
            likelihood = Reference(create_problem(model.only(likelihood=True), problem.seed, problem.starts), [name])
            yield from _list_maxima(likelihood, name, "the maximum-likelihood estimate, which ignores the prior")
    except InputError:  # one of the two has no density on its own
        return


def list_alternatives(reference: Reference, key: ClaimKey, near: Array, draws: DrawSet | None) -> Iterator[Alternative]:
    """Candidates for what the claimed value `near` is."""
    name = key.variable
    if reference.problem.model.coordinate_count <= _MAX_UNKNOWNS:
        yield from _list_computed_alternatives(reference, key, near)
    if draws is not None and reference.get_computed_scale(name) is None:
        summary = draws.summaries[name]
        tolerance = _SAMPLED_MATCH_ERRORS / np.sqrt(summary.count)
        yield Alternative("the posterior mean, as far as the draws show", summary.mean, tolerance)
        yield Alternative("the posterior median, as far as the draws show", summary.median, tolerance)
