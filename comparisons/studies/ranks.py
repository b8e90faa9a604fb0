"""Rank statistics of simulation-based calibration.

If the draws follow the posterior, the rank of the true value among them is uniform (Talts et al. 2018, "Validating
Bayesian inference algorithms with simulation-based calibration").
"""

import math

import numpy as np
from scipy import stats

from ...closed_form.validation import Array
from ..core.verdict import Verdict
from ..report.calibration_result import UniformityCheck

# The 99% normal quantile times 1/2, the largest sd of an ECDF value of one observation.
_CONFIDENCE_RADIUS = 2.33 / 2
_TESTS_PER_QUANTITY = 2  # on the ranks and on the folded ranks
_TIE_RTOL = 1e-15  # values that differ only by rounding
_COUNT_STEP = 50  # the default number of simulations is rounded up to a multiple of this
# A shift also moves the folded ranks, so it is reported even if it is somewhat the smaller deviation.
_SHIFT_PREFERENCE = 0.8


def compute_fractional_ranks(truth: Array, draws: Array, rng: np.random.Generator) -> Array:
    """(below + U·(tied + 1)) / (draws + 1) with U uniform: uniform on (0, 1) for any number of draws and ties.

    Args:
        truth: Shape (quantity,).
        draws: Shape (draw, quantity).
    """
    is_tied = np.isclose(draws, truth, rtol=_TIE_RTOL, atol=0)
    below_count = np.count_nonzero((draws < truth) & ~is_tied, axis=0)
    tied_count = np.count_nonzero(is_tied, axis=0)
    return (below_count + rng.random(len(truth)) * (tied_count + 1)) / (len(draws) + 1)


def compute_ecdf_gap(ranks: Array, simulation_count: int) -> float:
    """Kolmogorov's distance to the uniform distribution. If failed fits have no rank, a lower bound on it."""
    ordered, preceding_count = np.sort(ranks), np.arange(len(ranks))
    above = (preceding_count + 1) / simulation_count - ordered
    below = ordered - (preceding_count + simulation_count - len(ranks)) / simulation_count
    return float(max(above.max(initial=0), below.max(initial=0)))


def compute_resolution(simulation_count: int, quantity_count: int, false_alarm_rate: float) -> float:
    """The smallest significant gap d, from the Dvoretzky-Kiefer-Wolfowitz inequality P(gap > d) ≤ 2 exp(-2 n d²)."""
    if not simulation_count:
        return math.inf
    level = false_alarm_rate / (_TESTS_PER_QUANTITY * quantity_count)
    return math.sqrt(math.log(2 / level) / (2 * simulation_count))


def compute_simulation_count(quantity_count: int, bound: float, false_alarm_rate: float) -> int:
    """The number of simulations at which a gap that is not significant is below `bound` with 99% confidence."""
    count = ((compute_resolution(1, quantity_count, false_alarm_rate) + _CONFIDENCE_RADIUS) / bound) ** 2
    return math.ceil(count / _COUNT_STEP) * _COUNT_STEP


def check_uniformity(
    name: str, ranks: Array, simulation_count: int, quantity_count: int, bound: float, false_alarm_rate: float
) -> UniformityCheck:
    """Kolmogorov's test on `ranks`, which detects a shift, and on |2·ranks - 1|, which detects a wrong spread.

    `ranks` lacks an entry for each failed fit, which counts against both refutation and agreement.
    """
    folded = np.abs(2 * ranks - 1)
    gap, folded_gap = compute_ecdf_gap(ranks, simulation_count), compute_ecdf_gap(folded, simulation_count)
    tail_probability = float(stats.kstwo.sf(max(gap, folded_gap), simulation_count))
    p_value = min(1.0, _TESTS_PER_QUANTITY * quantity_count * tail_probability)
    if p_value < false_alarm_rate:
        if abs(ranks.mean() - 0.5) > _SHIFT_PREFERENCE * abs(folded.mean() - 0.5):
            shape = "draws too high" if ranks.mean() < 0.5 else "draws too low"
        else:
            shape = "draws too narrow" if folded.mean() > 0.5 else "draws too wide"
        return UniformityCheck(name, gap, p_value, shape, Verdict.DISAGREE)
    failed_fraction = 1 - len(ranks) / simulation_count
    largest_gap = gap + failed_fraction + _CONFIDENCE_RADIUS / math.sqrt(simulation_count)
    return UniformityCheck(name, gap, p_value, "", Verdict.AGREE if largest_gap <= bound else Verdict.INCONCLUSIVE)
