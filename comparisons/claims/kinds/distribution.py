"""A claimed distribution of some variables: its marginals, and the dependence between its elements."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from ....closed_form.validation import EPS, Array
from ...core.check import ClaimKey
from ...core.estimate import Basis, CovarianceQuery, Estimate, MarginalQuery, Statistic, Support
from ...reference.method import NO_METHOD
from ...reference.posterior import Reference
from ..claim import NO_VALUE, Claim, ClaimContext, Comparison
from ..distribution_tests import DistributionTest
from ..sample_tests import BonferroniTest, DrawSet, SampleTestResult
from ..specification import ClaimedDistribution, Marginal

# The claim's quantiles at which the two distribution functions are compared: normal scores from -4.5 to 4.5, so the
# tails beyond hold 3e-6 each.
_PROBABILITIES = special.ndtr(np.linspace(-4.5, 4.5, 19))
_MAX_UNIT_SCORE = 2.0  # beyond this normal score, errors of probability keep the unit that they have there
_QUANTILE_ULPS = 8  # by which the claim's quantile function may be off
_DRAW_COUNT_FACTOR = 1.5  # the 16% and 84% quantiles need this many times the draws of the median


def _compare_marginal(key: ClaimKey, marginal: Marginal, reference: Reference) -> Comparison:
    """The unit of error is the change of probability that a shift of one sd causes in a normal distribution."""
    values = marginal.quantile(_PROBABILITIES[:, None])
    if marginal.discrete:
        values = np.vstack([values, values - 1])
    answer = reference.estimate(MarginalQuery(Statistic.CDF, key.variable, values))
    if not isinstance(answer, Estimate):
        return Comparison(key, NO_VALUE, answer)

    claimed, step = marginal.cdf(values), _QUANTILE_ULPS * EPS * np.abs(values)
    rounding = 0.0 if marginal.discrete else marginal.cdf(values + step) - marginal.cdf(values - step)
    scores = np.minimum(np.abs(special.ndtri(claimed)), _MAX_UNIT_SCORE)
    detail = f" from {len(_PROBABILITIES)} quantiles, whose probabilities are {answer.basis}"
    estimate = Estimate(
        answer.value.ravel(),
        (answer.uncertainty + rounding).ravel(),
        (answer.rounding + 2 * rounding).ravel(),
        (np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi)).ravel(),
        answer.method,
        Basis(min(answer.basis.support, Support.BOUNDED), detail),
    )
    indices = [f"[{index}]" for index in range(values.shape[1])] if values.shape[1] > 1 else [""]
    labels = [
        f"P({key.variable}{index} ≤ {value:.6g})" for row in values for index, value in zip(indices, row, strict=True)
    ]
    magnitude = float(np.max(np.abs(values[len(_PROBABILITIES) // 2]) / answer.scale))
    return Comparison(key, claimed.ravel(), estimate, labels, marginal.machine_epsilon, magnitude)


@dataclass(frozen=True)
class DistributionClaim(Claim):
    law: ClaimedDistribution
    marginal: Marginal | None
    rng: np.random.Generator

    @property
    def values(self) -> Mapping[ClaimKey, Array]:
        aspects = ("marginal", "correlation") if self.law.joint else ("marginal",)
        return {ClaimKey(", ".join(self.law.names), "posterior", aspect): NO_VALUE for aspect in aspects}

    @property
    def draw_count_factor(self) -> float:
        return _DRAW_COUNT_FACTOR

    @cached_property
    def draw_test(self) -> DistributionTest:
        return DistributionTest(self.law, self.rng)

    def compare(self, reference: Reference) -> list[Comparison]:
        key, *correlation_keys = self.values
        marginal, covariance = self.marginal, self.law.normal_cov
        comparisons = [
            Comparison(key, NO_VALUE, NO_METHOD) if marginal is None else _compare_marginal(key, marginal, reference)
        ]
        for key in correlation_keys:
            answer = NO_METHOD if covariance is None else reference.estimate(CovarianceQuery(key.variable))
            comparison = Comparison(key, NO_VALUE if covariance is None else covariance, answer)
            comparisons.append(replace(comparison, machine_epsilon=comparisons[0].machine_epsilon))
        return comparisons

    def count_draw_tests(self) -> int:
        return self.draw_test.quantity_count

    def test_draws(self, draws: DrawSet, test: BonferroniTest) -> list[SampleTestResult]:
        return self.draw_test.test_draws(draws.values, test)


def create_distribution_claims(context: ClaimContext) -> Iterator[Claim]:
    """A distribution that is also the claimed joint density needs no row of its own, unless draws are under test."""
    specification = context.specification
    for law in specification.laws:
        if context.of_supplied_draws or not law.covered_by_density:
            marginal = specification.marginals.get(law.names[0]) if len(law.names) == 1 else None
            yield DistributionClaim(law, marginal, context.rng)
