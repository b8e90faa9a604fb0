"""Finds supplied draws that have zero density. A statistical test would miss a few of them, but one is a fault."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...closed_form.validation import Array
from ..core.model import Model
from ..core.space import list_element_names, wrap_angle
from .specification import ClaimSpecification, Marginal

# Relative. Draws that were stored in float32, or printed to six digits, can be this far outside the support.
_ROUNDING = 1e-5
_MAX_INSET = 0.01  # the largest fraction of its distance to the mean by which rounding may have moved a draw


@dataclass(frozen=True)
class ImpossibleDraws:
    """Draws with zero density under the claim or under the model.

    Attributes:
        names: The claimed variable, or all free variables of the model.
        count, draw_count: The number of impossible draws, and of all draws.
        example: The values of the first impossible draw, as text.
    """

    source: Literal["claim", "model"]
    names: tuple[str, ...]
    count: int
    draw_count: int
    example: str


def _is_outside_marginal(marginal: Marginal, values: Array) -> Array:
    """Which of `values` (n, element) have zero density, and no probability within their rounding error."""
    is_outside = ~(marginal.logpdf(values) > -np.inf)
    suspects = is_outside.any(axis=1)
    if suspects.any():
        iqr = np.diff(marginal.quantile(np.array([[0.25], [0.75]])), axis=0)
        steps = _ROUNDING * (np.abs(values[suspects]) + iqr)
        if not marginal.discrete:  # far from zero, a step must stay small beside the width
            steps = np.minimum(steps, _MAX_INSET * iqr)
        below, above = values[suspects] - steps, values[suspects] + steps
        has_density = (marginal.logpdf(below) > -np.inf) | (marginal.logpdf(above) > -np.inf)
        is_outside[suspects] &= ~(has_density | (marginal.cdf(above) > marginal.cdf(below)))
    return is_outside


def _has_model_density(model: Model, vectors: Array) -> Array:
    """Whether each constrained vector is, up to rounding, the image of a point with positive density."""
    points = model.unconstrain(vectors)
    discrete = points[:, model.continuous_count :]
    exists = np.isfinite(points).all(axis=1) & (discrete == np.round(discrete)).all(axis=1)
    if exists.any():
        is_possible = model.log_density(points[exists], jacobian=False) > -np.inf
        if vectors.shape[1] > model.coordinate_count:  # such as a simplex, onto which `unconstrain` projects
            distances = np.abs(model.constrain(points[exists]) - vectors[exists])
            is_possible &= distances.max(axis=1) <= _ROUNDING * np.abs(vectors[exists]).sum(axis=1)
        exists[exists] = is_possible
    return exists


def _is_outside_model(model: Model, vectors: Array) -> Array:
    """Which constrained vectors have zero density, also when moved by their rounding error towards the mean."""
    is_outside = ~_has_model_density(model, vectors)
    continuous = slice(vectors.shape[1] - (model.coordinate_count - model.continuous_count))
    if is_outside.any() and model.continuous_count:
        inside = vectors if is_outside.all() else vectors[~is_outside]
        mean, sd = inside[:, continuous].mean(axis=0), inside[:, continuous].std(axis=0)
        inset = min(_ROUNDING * (1 + np.max(np.abs(mean) / sd, where=sd > 0, initial=0)), _MAX_INSET)
        moved = vectors[is_outside]
        moved[:, continuous] += inset * (mean - moved[:, continuous])
        is_outside[is_outside] = ~_has_model_density(model, moved)
    return is_outside


@np.errstate(all="ignore")
def find_impossible_draws(
    specification: ClaimSpecification, draws: Mapping[str, Array], model: Model | None = None
) -> list[ImpossibleDraws]:
    """One record for each claimed marginal, and for the model, under which some draws are impossible.

    Args:
        draws: Arrays of shape (chain, draw, ...). The model is consulted only if they include all its free variables.
    """
    flat = {name: values.reshape(-1, *values.shape[2:]) for name, values in draws.items()}
    angles = {law.names[0]: law.angle_lower for law in specification.laws if law.angle_lower is not None}
    records = []
    for name in (name for name in specification.marginals if name in flat):
        values = flat[name].reshape(len(flat[name]), -1)
        wrapped = wrap_angle(values, angles[name]) if name in angles else values
        is_outside = _is_outside_marginal(specification.marginals[name], wrapped)
        if is_outside.any():
            draw, element = np.argwhere(is_outside)[0]
            example = f"{list_element_names(name, flat[name].shape[1:])[element]} = {values[draw, element]:.6g}"
            records.append(ImpossibleDraws("claim", (name,), int(is_outside.any(axis=1).sum()), len(values), example))
    if model is not None and set(model.free) <= set(flat):
        wrapped_angles = {name: wrap_angle(flat[name], low) for name, low in model.space.angles.items() if name in flat}
        is_outside = _is_outside_model(model, model.flatten(flat | wrapped_angles))
        if is_outside.any():
            with np.printoptions(threshold=6, edgeitems=2, precision=6):
                example = ", ".join(f"{name} = {np.array(flat[name][is_outside.argmax()])}" for name in model.free)
            records.append(ImpossibleDraws("model", tuple(model.free), int(is_outside.sum()), len(is_outside), example))
    return records
