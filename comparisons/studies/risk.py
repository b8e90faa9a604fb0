"""Monte Carlo estimates of Bayes risk and bias. Estimates and truths have shape (simulation, element)."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ...closed_form.validation import Array
from ..report.estimator_result import Bias, Risk

type Loss = Callable[[Array, Array], Array]  # (estimates, truths) to one loss for each simulation

STANDARD_LOSS_NAMES = ("squared", "absolute", "uniform")


def create_standard_losses(epsilon: float) -> dict[str, Loss]:
    """For the error e: ‖e‖₂², ‖e‖₁, and the indicator of ‖e‖₂ > `epsilon`."""
    return {
        "squared": lambda estimates, truths: np.sum((estimates - truths) ** 2, axis=1),
        "absolute": lambda estimates, truths: np.sum(np.abs(estimates - truths), axis=1),
        "uniform": lambda estimates, truths: np.where(np.linalg.norm(estimates - truths, axis=1) > epsilon, 1.0, 0.0),
    }


def _estimate_mean(values: Array) -> tuple[Array, Array]:
    """The mean over the first axis, and its standard error."""
    return values.mean(axis=0), values.std(axis=0, ddof=1) / np.sqrt(len(values))


def estimate_risks(
    estimator: str, estimates: Array, truths: Array, optimal: Mapping[str, Array], losses: Mapping[str, Loss]
) -> list[Risk]:
    """The mean of each loss, and the mean of its difference from the optimal estimator's on the same simulations.

    Args:
        optimal: The optimal estimates for each standard loss. Another loss is compared with the best of these.
    """
    rows = []
    for name, loss in losses.items():
        values = loss(estimates, truths)
        baselines = [optimal[name]] if name in optimal else list(optimal.values())
        baseline_values = min(
            (loss(baseline, truths) for baseline in baselines),
            key=lambda candidate: np.nan_to_num(candidate.mean(), nan=np.inf),
        )
        statistics = (*_estimate_mean(values), *_estimate_mean(values - baseline_values))
        rows.append(Risk(estimator, name, *map(float, statistics)))
    return rows


def estimate_biases(estimator: str, estimates: Array, truths: Array, element_names: Sequence[str]) -> list[Bias]:
    """The mean of estimate - truth for each element."""
    rows = zip(element_names, *_estimate_mean(estimates - truths), strict=True)
    return [Bias(estimator, element, float(mean), float(error)) for element, mean, error in rows]
