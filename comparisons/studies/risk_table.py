"""The risks and biases of all estimators of a study, from its plain simulations."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...closed_form.records import Estimates
from ...closed_form.validation import Array
from ..core.space import ParameterSpace, list_element_names
from ..report.estimator_result import Bias, Risk
from .model_factory import Data
from .risk import STANDARD_LOSS_NAMES, Loss, create_standard_losses, estimate_biases, estimate_risks
from .trial import Trial
from .user_functions import call_user_function

type Shapes = Mapping[str, tuple[int, ...]]


class RiskSample(NamedTuple):
    """One plain simulation, with the optimal estimates by loss."""

    truth: Data
    trial: Trial
    optimal: Mapping[str, Estimates]


def _stack_values(rows: Iterable[Mapping[str, Any]], shapes: Shapes) -> Array:
    """Shape (row, element), with NaN for a variable that a row lacks."""
    missing = {name: np.full(shape, np.nan) for name, shape in shapes.items()}
    return np.array(
        [np.concatenate([np.ravel(row.get(name, missing[name])) for name in shapes]) for row in rows], float
    )


def _vectorize_loss(name: str, function: Callable[..., float], shapes: Shapes) -> Loss:
    """`function` takes one estimate and one truth, as dicts."""
    boundaries = np.cumsum([prod(shape) for shape in shapes.values()])[:-1]

    def unflatten(flat: Array) -> Estimates:
        parts = zip(shapes.items(), np.split(flat.copy(), boundaries), strict=True)
        return {variable: part.reshape(shape)[()] for (variable, shape), part in parts}

    def compute_losses(estimates: Array, truths: Array) -> Array:
        pairs = zip(map(unflatten, estimates), map(unflatten, truths), strict=True)
        return np.array([np.sum(call_user_function(f"losses[{name!r}]", function, *pair)) for pair in pairs])

    return compute_losses


def compute_risk_table(
    samples: Sequence[RiskSample],
    variables_by_estimator: Mapping[str, Sequence[str]],
    space: ParameterSpace,
    epsilon: float,
    user_losses: Mapping[str, Callable[..., float]],
) -> tuple[list[Risk], list[Bias], list[str]]:
    """Return the risks, ordered by loss and then by value; the biases; and a note for each estimator without them."""
    if len(samples) < 2:  # no standard error exists
        return [], [], []
    risks, biases, notes = [], [], []
    for estimator, names in variables_by_estimator.items():
        # The mean over only the successful simulations would be biased.
        if errors := [sample.trial.errors[estimator] for sample in samples if estimator in sample.trial.errors]:
            notes.append(f"No risk for {estimator}: it failed on {len(errors):,} simulations ({errors[0]}).")
            continue
        shapes = {name: space.shape(name) for name in names}
        estimates = _stack_values((sample.trial.estimates[estimator] for sample in samples), shapes)
        truths = _stack_values((sample.truth for sample in samples), shapes)
        optimal = {
            loss: _stack_values((sample.optimal.get(loss, {}) for sample in samples), shapes)
            for loss in STANDARD_LOSS_NAMES
        }
        losses = create_standard_losses(epsilon)
        losses |= {name: _vectorize_loss(name, function, shapes) for name, function in user_losses.items()}
        elements = [element for name, shape in shapes.items() for element in list_element_names(name, shape)]
        risks += estimate_risks(estimator, estimates, truths, optimal, losses)
        biases += estimate_biases(estimator, estimates, truths, elements)
    loss_order = [*STANDARD_LOSS_NAMES, *user_losses]
    return sorted(risks, key=lambda row: (loss_order.index(row.loss), row.risk)), biases, notes
