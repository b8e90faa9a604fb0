"""Check the rewritten log density against the graph that PyMC builds for the same model.

Every method, the samplers included, evaluates the rewritten graph, so none of them could reveal a wrong rewrite.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import clone_replace

from ...closed_form.validation import EPS, Array, InputError
from ..core.model import Model
from .errors import EvaluationError, InvalidPointError
from .interpreter import Program
from .lifting import freeze_leaf, is_circular, lower_labelled
from .rewrites import get_wide_dtype, rebuild, stabilise, widen

# Far above rounding error, and far below the effect of a missing or a wrong term.
_RELATIVE_TOLERANCE = 1e-6
_ROUNDING_ULPS = 1_000
# How a perturbation of thousands of ulps moves the log density bounds the rounding of an ill-conditioned graph.
_PERTURBATION = 1e-12
_SENSITIVITY_FACTOR = 100


def _build_reference(model: pm.Model, *, jacobian: bool, is_stabilised: bool) -> Program:
    """(*the value variables of `model.free_RVs`) -> `model.logp()`."""
    values = {rv.name: model.rvs_to_values[rv] for rv in model.free_RVs}
    outputs = lower_labelled([model.logp(jacobian=jacobian)], values)
    if not is_stabilised:
        return Program(list(values.values()), outputs)
    wide_values = {v: pt.tensor(dtype=get_wide_dtype(v.dtype), shape=v.type.shape) for v in values.values()}
    outputs = widen(rebuild(outputs, leaf=freeze_leaf), wide_values)
    return Program(list(wide_values.values()), stabilise(clone_replace(outputs)))


def _evaluate_reference(reference: Program, values: Mapping[str, Any]) -> float:
    try:
        (value,) = reference(*values.values())
    except InvalidPointError:
        return -np.inf
    return float(value) if np.isfinite(value) else -np.inf


def require_same_log_density(model: pm.Model, compiled: Model, points: Array) -> None:
    """Raise InputError unless `compiled` has the log density of `model` at `points`, of shape (n, coordinate_count).

    PyMC's graph is first evaluated as it is, which is fast. A difference counts only if it remains in 64 bits and
    after the stabilising rewrites, which PyMC also applies when it compiles the graph.
    """
    # A circular variable has other coordinates here than in PyMC, so it is compared by its value.
    angle_names = [rv.name for rv in model.free_RVs if is_circular(model.rvs_to_transforms.get(rv))]
    jacobian = not angle_names

    def get_values(point: Array) -> dict[str, Any]:
        values = {}
        for rv in model.free_RVs:
            variable = compiled.free[rv.name]
            value = point[variable.coordinates].reshape(variable.coordinate_shape)
            values[rv.name] = value.astype(np.int64) if variable.discrete else value
        return values | (compiled.evaluate_quantities(point, angle_names) if angle_names else {})

    reference = _build_reference(model, jacobian=jacobian, is_stabilised=False)
    stabilised = None
    for point in points:
        try:
            actual, values = float(compiled.log_density(point, jacobian=jacobian)), get_values(point)
        except EvaluationError:
            continue  # raised again if a check needs such a point
        tolerance = _RELATIVE_TOLERANCE * (1 + abs(actual)) if np.isfinite(actual) else 0.0
        if np.isclose(actual, _evaluate_reference(reference, values), rtol=0, atol=tolerance):
            continue
        stabilised = stabilised or _build_reference(model, jacobian=jacobian, is_stabilised=True)
        expected = _evaluate_reference(stabilised, values)
        if np.isfinite(actual) and np.isfinite(expected):
            perturbed = point.copy()
            perturbed[: compiled.continuous_count] *= 1 + _PERTURBATION
            tolerance += _SENSITIVITY_FACTOR * abs(_evaluate_reference(stabilised, get_values(perturbed)) - expected)
            tolerance += _ROUNDING_ULPS * EPS * compiled.largest_term(point)
        if actual != expected and not abs(actual - expected) <= tolerance:
            raise InputError(
                f"model is not supported: at a test point its log density evaluates to {actual:.10g}, "
                f"but model.logp() gives {expected:.10g}"
            )
