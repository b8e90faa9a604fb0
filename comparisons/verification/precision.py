"""The default tolerance follows the precision of what is checked: a float32 claim or model, or `pm.gp`'s jitter."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...closed_form.validation import EPS, InputError
from ..claims.claim import Claim, Comparison
from ..claims.specification import ClaimSpecification
from ..core.check import ClaimKey
from ..core.estimate import Estimate
from ..core.model import Model
from ..modes.problem import Problem, Stream, create_problem
from ..reference.posterior import Reference
from .decision import Allowance

_ROUNDING_ULPS = 4  # of the largest element: a correctly rounded value has ½, and a short computation a few more
# Doubling the jitter moves an estimate about as far as removing it, but less where the jitter dominates an eigenvalue.
_JITTER_FACTOR = 3
_DATA_ROUNDING_FACTOR = 8  # one random perturbation may happen to move an estimate little


def _name_type(machine_epsilon: float) -> str:
    return "float16" if machine_epsilon >= np.finfo(np.float16).eps else "float32"


def compute_rounding_allowance(
    comparison: Comparison, specification: ClaimSpecification, model_epsilon: float
) -> Allowance:
    """The error that rounding the claim, or the model's numbers, to a narrow type explains."""
    key, answer = comparison.key, comparison.answer
    claim_epsilon = max(comparison.machine_epsilon, specification.get_machine_epsilon(key))
    epsilon = max(claim_epsilon, model_epsilon)
    if epsilon <= EPS or not isinstance(answer, Estimate):
        return Allowance()
    magnitude = comparison.magnitude
    if magnitude is None:  # from the answer, so that a claim cannot widen its own tolerance
        magnitude = (
            float(np.max(np.abs(answer.value) / answer.scale, where=answer.scale > 0, initial=0))
            if comparison.is_numeric
            else 0
        )
    source = f"the {'claim' if claim_epsilon >= model_epsilon else 'model'}'s {_name_type(epsilon)}"
    return Allowance(_ROUNDING_ULPS * epsilon * (1 + magnitude), source)


def _list_perturbed_models(problem: Problem) -> Iterator[tuple[Model, float, str]]:
    """Each with the factor from its effect to the allowance, and the source of the imprecision."""
    model = problem.model
    if (with_jitter := model.with_doubled_jitter()) is not None:
        yield with_jitter, _JITTER_FACTOR, "the jitter that pm.gp adds to its covariance"
    if model.machine_epsilon > EPS:
        rng = problem.create_generator(Stream.PERTURBATION)
        data = {
            name: values * (1 + model.machine_epsilon * rng.choice([-1.0, 1.0], values.shape))
            for name, values in model.observed.items()
            if values.dtype.kind == "f"
        }
        yield model.with_data(data), _DATA_ROUNDING_FACTOR, f"the model's {_name_type(model.machine_epsilon)}"


def measure_sensitivity(
    reference: Reference, refuted: Sequence[tuple[Claim, Sequence[Comparison]]]
) -> Mapping[ClaimKey, Allowance]:
    """How far the model's own imprecision moves each answer, measured by solving a perturbed model."""
    allowances: dict[ClaimKey, Allowance] = {}
    for model, factor, source in _list_perturbed_models(reference.problem):
        try:
            perturbed = Reference(create_problem(model, reference.problem.seed), reference.names)
        except InputError:  # the perturbed data lie outside the support
            continue
        for claim, comparisons in refuted:
            moved = {each.key: each.answer for each in claim.compare(perturbed)}
            for comparison in comparisons:
                before, after = comparison.answer, moved.get(comparison.key)
                if isinstance(before, Estimate) and isinstance(after, Estimate):
                    error = factor * float(np.max(np.abs(after.value - before.value) / before.scale))
                    if np.isfinite(error):
                        allowances[comparison.key] = max(
                            allowances.get(comparison.key, Allowance()), Allowance(error, source)
                        )
    return allowances
