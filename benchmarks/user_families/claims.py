"""Right and wrong claims about a problem. A claim is one estimator of one variable, or the MAP of all of them."""

from dataclasses import dataclass

import numpy as np

from .problem import Problem, Truth

MAX_CLAIMS_PER_CALL = 3
MIN_ERROR_RATIO, MAX_ERROR_RATIO = 3, 30  # of a wrong claim's error to the stated resolution
DEFAULT_RESOLUTION = 0.1  # the default margin, used where the right claim was not confirmed
SLIP_PROBABILITY = 0.3


@dataclass(frozen=True)
class Claim:
    """`variable` is None for the MAP. A claim is right unless it has a `shift` or `is_slip`.

    `shift` is (variable, flat index, signed distance in units of the scale), so it applies in any units.
    """

    estimator: str
    variable: str | None = None
    shift: tuple[str, int, float] | None = None
    is_slip: bool = False

    def get_true_values(self, problem: Problem) -> dict[str, np.ndarray]:
        names = problem.truths if self.variable is None else [self.variable]
        values = {name: getattr(problem.truths[name], self.estimator) for name in names}
        return {name: np.array(value) for name, value in values.items() if value is not None}

    def compute_values(self, problem: Problem) -> dict[str, np.ndarray]:
        values = self.get_true_values(problem)
        if self.is_slip:
            return {name: np.array(problem.truths[name].slips.get(self.estimator, v)) for name, v in values.items()}
        if self.shift is not None:
            name, index, distance = self.shift
            step = distance * np.ravel(problem.truths[name].scale)[index]
            values[name].flat[index] += round(step) if is_integer(values[name]) else step
        return values

    def compute_errors(self, problem: Problem) -> dict[str, np.ndarray]:
        values = self.compute_values(problem)
        return {name: compute_error(value, problem.truths[name], self.estimator) for name, value in values.items()}


def is_integer(value: np.ndarray) -> bool:
    return np.issubdtype(value.dtype, np.integer)


def compute_error(value: np.ndarray, truth: Truth, estimator: str) -> np.ndarray:
    """Return |value - truth| in units of the scale, on the circle for an angle."""
    difference = np.asarray(value, dtype=float) - getattr(truth, estimator)
    if truth.period is not None:
        difference = difference - truth.period * np.round(difference / truth.period)
    return np.abs(difference) / truth.scale


def draw_right_claims(problem: Problem, rng: np.random.Generator) -> list[Claim]:
    """Draw up to MAX_CLAIMS_PER_CALL claims. The MAP is among them wherever the problem has one."""
    joint = [Claim("map")] if Claim("map").get_true_values(problem) else []
    marginal = [Claim(estimator, name) for name in problem.truths for estimator in ("mmse", "mmae")]
    marginal = [claim for claim in marginal if claim.get_true_values(problem)]
    return joint + [marginal[i] for i in rng.permutation(len(marginal))[: MAX_CLAIMS_PER_CALL - len(joint)]]


def draw_wrong_claim(
    problem: Problem, right: Claim, resolutions: dict[str, np.ndarray], rng: np.random.Generator
) -> Claim:
    """Move one element of `right` by 3 to 30 times its resolution, or substitute a slip that is at least as wrong.

    `resolutions` holds what the checker stated for `right`, by variable. An integer moves by a whole number, and
    stays in its support where it can.
    """
    values = right.get_true_values(problem)
    resolutions = {
        name: np.broadcast_to(
            np.where(np.isfinite(resolutions[name]), resolutions[name], DEFAULT_RESOLUTION), value.shape
        )
        for name, value in values.items()
    }
    slip = Claim(right.estimator, right.variable, is_slip=True)
    errors = slip.compute_errors(problem)
    is_resolvable = any(np.any(errors[name] >= MIN_ERROR_RATIO * resolutions[name]) for name in values)
    if rng.random() < SLIP_PROBABILITY and is_resolvable:
        return slip
    name = list(values)[rng.integers(len(values))]
    index = int(rng.integers(values[name].size))
    ratio = np.exp(rng.uniform(np.log(MIN_ERROR_RATIO), np.log(MAX_ERROR_RATIO)))
    distance, sign = ratio * resolutions[name].flat[index], rng.choice([-1, 1])
    if is_integer(values[name]):
        truth = problem.truths[name]
        scale = np.ravel(truth.scale)[index]
        step = max(1, np.ceil(distance * scale))
        if not truth.support[0] <= values[name].flat[index] + sign * step <= truth.support[1]:
            sign = -sign
        distance = step / scale
    return Claim(right.estimator, right.variable, shift=(name, index, float(sign * distance)))
