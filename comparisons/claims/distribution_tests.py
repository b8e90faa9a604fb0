"""Tests a set of chains against a claimed distribution: its quantiles, tails, spread and correlations.

The claim is represented by many independent draws. Every statistic is the mean of a bounded function, so it has a
standard error whatever the tails.
"""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from ...closed_form.validation import Array
from ..core.check import ClaimKey
from ..core.estimate import IQR_PER_SD
from ..core.space import list_element_names, wrap_angle
from ..numerics.summaries import compute_ess
from .sample_tests import CONFIDENCE, BonferroniTest, SampleTestResult
from .specification import ClaimedDistribution

# The tested quantiles, as normal scores z. Agreement bounds the error of each by margin / weight: by the margin from
# 16% to 84%, and by twice the margin at 2.3% and 97.7%, which takes no more draws. The outer four can only refute.
_SCORES = np.array([0, -1, 1, -2, 2, -2.5, 2.5, -3, 3])
_BOUND_WEIGHTS = np.array([1, 1, 1, 0.5, 0.5, 0, 0, 0, 0])
_SPREAD_SCORE = 1.5  # P(|z| ≤ 1.5) is the central interval that is most sensitive to a change of scale
_TAIL_ESS_FACTOR = 0.5  # a chain visits a far tail in clusters, and too seldom to measure their length

_MIN_REFERENCE_COUNT, _MAX_REFERENCE_COUNT = 20_000, 200_000
_MAX_REFERENCE_VALUES = 2e7  # draws times elements
_UNSEEN_COUNT = 12  # an event with this expected count is absent from the reference draws with probability 6e-6
_DISCRETE_TIE_FRACTION = 0.9
_TIE_TOLERANCE = 1e-13  # relative; two computations of one discrete value may differ in the last digits

_MAX_SCORE = 3.0
_MAX_PAIR_COUNT = 200  # of the correlations that differ most
_MIN_EIGENVALUE = 1e-4  # of the scores' covariance, which is singular for a constrained variable


class _Statistics(NamedTuple):
    """Tested quantities, one entry each. `claimed`, `found` and the intervals about `found` are in the same units."""

    labels: list[str]
    claimed: Array
    found: Array
    scale: Array  # the change of the quantity for an error of one sd
    acceptance: Array  # (2, n): a claimed value outside this interval is flagged
    confidence: Array  # (2, n): at CONFIDENCE standard errors
    weights: Array  # as in _BOUND_WEIGHTS
    ess: Array


def compute_binomial_interval(proportions: Array, counts: Array, z: Array | float) -> Array:
    """The Clopper-Pearson (1934) interval for a probability, with the tail probability Φ(-z) on each side.

    Args:
        proportions: The observed fractions of successes. Shape (n,).
        counts: The effective numbers of trials, which need not be whole.

    Returns:
        The lower and upper ends. Shape (2, n).
    """
    successes, failures, level = proportions * counts, (1 - proportions) * counts, special.ndtr(-z)
    lower = np.where(successes > 0, special.betaincinv(successes, failures + 1, level), 0)
    upper = np.where(failures > 0, special.betainccinv(successes + 1, failures, level), 1)
    return np.array([lower, upper])


def _compute_normal_density(z: Array | float) -> Array:
    return np.exp(-np.square(z) / 2) / np.sqrt(2 * np.pi)


def _summarise_statistics(subject: ClaimKey, statistics: _Statistics, tolerance: float) -> SampleTestResult:
    claimed, found, scale, weights = statistics.claimed, statistics.found, statistics.scale, statistics.weights
    lower, upper = statistics.acceptance + np.array([[-1], [1]]) * tolerance * scale
    resolution = np.maximum(upper - found, found - lower) / scale
    is_fully_bounded = weights == 1
    return SampleTestResult(
        subject,
        claimed,
        found,
        scale,
        flags=np.select([claimed > upper, claimed < lower], [1.0, -1.0], 0.0),
        resolution=np.minimum(resolution, resolution[is_fully_bounded].max()),
        bound=weights * np.abs(statistics.confidence - claimed).max(axis=0) / scale,
        standard_error=weights * np.ptp(statistics.confidence, axis=0) / (2 * CONFIDENCE * scale),
        labels=statistics.labels,
        diagnostics={"ess": statistics.ess},
    )


def _concatenate_statistics(parts: list[_Statistics]) -> _Statistics:
    labels, *arrays = zip(*parts, strict=True)
    return _Statistics([label for part in labels for label in part], *(np.hstack(array) for array in arrays))


class DistributionTest:
    """A test of draws against one claimed distribution.

    Attributes:
        scale: The claim's sd of each element: min(standard deviation, IQR / 1.349), or the former if it is discrete.
        discrete: Which elements take repeated values under the claim.
    """

    def __init__(self, law: ClaimedDistribution, rng: np.random.Generator) -> None:
        self.law = law
        example = law.sample(rng, 2)
        self._labels = [label for name in law.names for label in list_element_names(name, example[name].shape[1:])]
        count = int(np.clip(_MAX_REFERENCE_VALUES // len(self._labels), _MIN_REFERENCE_COUNT, _MAX_REFERENCE_COUNT))
        self._reference = self._stack_elements(law.sample(rng, count), leading_count=1)
        self._sorted = np.sort(self._reference, axis=1)
        self.discrete = np.mean(np.diff(self._sorted) == 0, axis=1) > _DISCRETE_TIE_FRACTION
        sd, iqr = self._sorted.std(axis=1), self._sorted[:, 3 * count // 4] - self._sorted[:, count // 4]
        self.scale = np.where(self.discrete, sd, np.minimum(sd, iqr / IQR_PER_SD))

    @property
    def quantity_count(self) -> int:
        """The number of tests for the Bonferroni correction. Every pair counts, since the worst are selected."""
        size = len(self._labels)
        return (len(_SCORES) + 1) * size + (size * (size + 1) // 2 if self.law.joint else 0)

    def test_draws(self, draws: Mapping[str, Array], rule: BonferroniTest) -> list[SampleTestResult]:
        """The result for the marginals and, if the claim is joint, that for the correlations.

        Args:
            draws: For each of `law.names`, an array of shape (chain, draw, ...).
        """
        values = self._stack_elements(draws, leading_count=2)
        if self.law.angle_lower is not None:
            values = wrap_angle(values, self.law.angle_lower)
        parts = [self._test_marginal(index, series, rule) for index, series in enumerate(values)]
        groups = {"marginal": _concatenate_statistics(parts)}
        if self.law.joint:
            groups["correlation"] = _concatenate_statistics(list(self._test_correlations(values, rule)))
        name = ", ".join(self.law.names)
        return [
            _summarise_statistics(ClaimKey(name, "posterior", aspect), statistics, rule.settings.tolerance)
            for aspect, statistics in groups.items()
        ]

    def _stack_elements(self, values: Mapping[str, Array], leading_count: int) -> Array:
        """Shape (element, *leading axes)."""
        pieces = [values[name].reshape(*values[name].shape[:leading_count], -1) for name in self.law.names]
        return np.ascontiguousarray(np.moveaxis(np.concatenate(pieces, axis=-1), -1, 0), dtype=float)

    def _test_marginal(self, index: int, series: Array, rule: BonferroniTest) -> _Statistics:
        """Binomial tests of the probability below each quantile of the claim, and of that of a central interval.

        A shift of one sd changes a normal's probability below the score z by φ(z), and a relative change of its scale
        changes that of |z| ≤ s by 2 s φ(s). These are the units of the errors.
        """
        label, reference = self._labels[index], self._sorted[index]
        scores = np.append(_SCORES, [-_SPREAD_SCORE, _SPREAD_SCORE])
        quantiles = reference[(special.ndtr(scores) * len(reference)).astype(int)]
        thresholds = quantiles + _TIE_TOLERANCE * np.abs(quantiles) if self.discrete[index] else quantiles
        below = np.searchsorted(reference, thresholds, "right") / len(reference)
        is_below = series <= thresholds[:, None, None]

        claimed = np.append(below[:-2], below[-1] - below[-2])
        indicators = np.concatenate([is_below[:-2], [is_below[-1] & ~is_below[-2]]]).astype(float)
        found = indicators.mean(axis=(1, 2))
        labels = [f"P({label} ≤ {quantile:.6g})" for quantile in quantiles[:-2]]
        labels.append(f"P({quantiles[-2]:.6g} < {label} ≤ {quantiles[-1]:.6g})")
        # An atom can put a quantile's probability nearer the median than its score.
        scale = _compute_normal_density(np.minimum(np.abs(_SCORES), np.abs(special.ndtri(below[:-2]))))
        scale = np.append(scale, 2 * _SPREAD_SCORE * _compute_normal_density(_SPREAD_SCORE))
        weights = np.append(_BOUND_WEIGHTS, 1)

        # An event that the draws seldom show says little about its own autocorrelation.
        ess = compute_ess(indicators)
        is_informative = (found * (1 - found) > claimed * (1 - claimed) / 4) & (weights > 0)
        least_ess = np.min(ess, where=is_informative, initial=series.size)
        ess = np.where(is_informative, ess, np.minimum(ess, least_ess))
        counts = np.where(weights > 0, 1, _TAIL_ESS_FACTOR) / (1 / ess + 1 / len(reference))

        acceptance = compute_binomial_interval(found, counts, rule.threshold(ess))
        acceptance += np.array([[-1], [1]]) * _UNSEEN_COUNT / len(reference)
        confidence = compute_binomial_interval(found, counts, CONFIDENCE)
        return _Statistics(labels, claimed, found, scale, acceptance, confidence, weights, ess)

    def _compute_normal_scores(self, values: Array) -> Array:
        """Φ⁻¹ of the mid-rank of `values` (element, ...) among the reference draws, clipped to ±_MAX_SCORE."""
        scores = np.empty_like(values)
        for row, reference, series in zip(scores, self._sorted, values, strict=True):
            order = np.argsort(series, axis=None)  # a search for sorted values is many times faster
            ordered = series.ravel()[order]
            tolerance = _TIE_TOLERANCE * np.abs(ordered)
            below = np.searchsorted(reference, ordered - tolerance, "left")
            not_above = np.searchsorted(reference, ordered + tolerance, "right")
            row.ravel()[order] = special.ndtri((below + not_above) / (2 * len(reference)))
        return np.clip(scores, -_MAX_SCORE, _MAX_SCORE)

    @cached_property
    def _whitening(self) -> tuple[Array, Array]:
        """The matrix that whitens the claim's normal scores, and whitened scores that were not used to fit it."""
        fitted, held_out = np.array_split(self._compute_normal_scores(self._reference), 2, axis=1)
        eigenvalues, eigenvectors = np.linalg.eigh(np.cov(fitted))
        matrix = (eigenvectors / np.sqrt(np.maximum(eigenvalues, _MIN_EIGENVALUE))) @ eigenvectors.T
        return matrix, np.clip(matrix @ held_out, -_MAX_SCORE, _MAX_SCORE)

    def _test_correlations(self, values: Array, rule: BonferroniTest) -> Iterator[_Statistics]:
        """z tests of the second moments of whitened normal scores.

        After whitening, a correlation of 0.95 in place of 0.99 is as large an error as one of 0.5 in place of 0.
        """
        matrix, reference = self._whitening
        scores = self._compute_normal_scores(values)
        least_ess = float(compute_ess(scores).min())
        whitened = np.clip(np.tensordot(matrix, scores, 1), -_MAX_SCORE, _MAX_SCORE)
        flat = whitened.reshape(len(whitened), -1)
        differences = np.abs(flat @ flat.T / flat.shape[1] - reference @ reference.T / reference.shape[1])
        rows, columns = np.triu_indices(len(whitened))
        z_scores = differences[rows, columns] / np.where(rows == columns, np.sqrt(2), 1)
        for pair in np.argsort(-z_scores, kind="stable")[:_MAX_PAIR_COUNT]:
            i, j = rows[pair], columns[pair]
            if i == j:  # a variance changes by twice the relative change of the sd
                label, scale = f"whitened variance of {self._labels[i]}", 2.0
            else:
                label, scale = f"whitened covariance of {self._labels[i]} and {self._labels[j]}", 1.0
            yield _test_mean(label, whitened[i] * whitened[j], reference[i] * reference[j], scale, least_ess, rule)


def _test_mean(
    label: str, series: Array, reference: Array, scale: float, least_ess: float, rule: BonferroniTest
) -> _Statistics:
    """A two-sample z test of the mean of `series` (chain, draw) against that of independent `reference` values."""
    claimed, found, reference_sd, series_sd = reference.mean(), series.mean(), reference.std(), series.std()
    ess = np.array([compute_ess(series) if series_sd > reference_sd / 2 else least_ess])
    sd = max(reference_sd, series_sd)  # draws that miss a rare event understate it
    centred = reference[:_MIN_REFERENCE_COUNT] - claimed
    skewness = np.mean(centred * centred * centred) / sd**3 if sd > 0 else 0.0
    signed_errors = np.array([[-1], [1]]) * sd * np.sqrt(1 / ess + 1 / reference.size)
    return _Statistics(
        [label],
        np.array([claimed]),
        np.array([found]),
        np.array([scale]),
        acceptance=found + rule.threshold(ess, skewness) * signed_errors,
        confidence=found + CONFIDENCE * signed_errors,
        weights=np.ones(1),
        ess=ess,
    )
