"""A claimed mean (MMSE), median (MMAE) or sd of each element of a variable."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ....closed_form.validation import Array
from ...core.check import ClaimKey
from ...core.estimate import Estimate, MarginalQuery, Statistic
from ...core.space import wrap_angle
from ...reference.posterior import Reference
from ..claim import Claim, ClaimContext, Comparison
from ..sample_tests import BonferroniTest, DrawSet, SampleTestResult, run_mean_test, run_median_test, run_sd_test

_DRAW_TESTS = {Statistic.MEAN: run_mean_test, Statistic.MEDIAN: run_median_test, Statistic.SD: run_sd_test}
_CIRCULAR = {Statistic.MEAN: Statistic.CIRCULAR_MEAN, Statistic.MEDIAN: Statistic.CIRCULAR_MEDIAN}
_CIRCULAR_NOTE = "read on the circle, as the circular {}"
_NOTED_DIFFERENCE = 1e-7  # sd between the linear and the circular estimator, below which they are the same
_SD_DRAW_COUNT_FACTOR = 1.3  # squared deviations have about half the effective sample size under NUTS


@dataclass(frozen=True)
class SummaryClaim(Claim):
    """For an angle, the mean or median may be that on the model's interval or that on the circle."""

    key: ClaimKey
    statistic: Statistic
    claimed: Array
    is_angle: bool

    @property
    def values(self) -> Mapping[ClaimKey, Array]:
        return {self.key: self.claimed}

    @property
    def is_always_sampled(self) -> bool:
        return self.statistic is not Statistic.SD

    @property
    def draw_count_factor(self) -> float:
        return _SD_DRAW_COUNT_FACTOR if self.statistic is Statistic.SD else 1.0

    def _unwrap(self, angles: Array) -> Array:
        """The same angles, within π of the claim."""
        return wrap_angle(angles, self.claimed.ravel() - np.pi)

    def _measure_error(self, values: Array) -> float:
        return float(np.abs(self._unwrap(values) - self.claimed.ravel()).max())

    def compare(self, reference: Reference) -> list[Comparison]:
        name, flat = self.key.variable, self.claimed.ravel()
        answer, note = reference.estimate(MarginalQuery(self.statistic, name, flat)), ""
        if isinstance(answer, Estimate) and self.statistic is Statistic.SD:
            answer = replace(answer, scale=np.maximum(answer.value, answer.scale))  # the error of an sd is relative
        elif isinstance(answer, Estimate) and self.is_angle:
            circular = reference.estimate(MarginalQuery(_CIRCULAR[self.statistic], name, flat))
            if isinstance(circular, Estimate) and np.isfinite(circular.uncertainty).all():
                gain = self._measure_error(answer.value) - self._measure_error(circular.value)
                if gain > _NOTED_DIFFERENCE * circular.scale.min():
                    answer, note = circular, _CIRCULAR_NOTE.format(self.statistic.name.lower())
            answer = replace(answer, value=self._unwrap(answer.value))
        return [Comparison(self.key, self.claimed, answer, if_confirmed=note, if_refuted=note)]

    def count_draw_tests(self) -> int:
        return self.claimed.size

    def test_draws(self, draws: DrawSet, test: BonferroniTest) -> list[SampleTestResult]:
        run_test, name = _DRAW_TESTS[self.statistic], self.key.variable
        if not self.is_angle:
            return [run_test(self.key, self.claimed, draws, test)]
        angles = draws.values[name].reshape(*draws.values[name].shape[:2], -1)
        summary = draws.summaries[name]
        linear = summary.mean if self.statistic is Statistic.MEAN else summary.median
        shifted = DrawSet({name: angles + self._unwrap(linear) - linear}, draws.known_scales)
        on_interval = run_test(self.key, self.claimed, shifted, test)

        # The circular median is the median of the angles cut opposite to it. At the circular mean c, E sin(θ - c) = 0.
        resultant = np.exp(1j * angles).mean(axis=(0, 1))
        centre = self._unwrap(np.angle(resultant))
        values = wrap_angle(angles, centre - np.pi)
        scale = DrawSet({name: values}).get_scale(name)
        if self.statistic is Statistic.MEAN:
            values = centre + np.sin(angles - centre) / np.abs(resultant)
        else:
            values = wrap_angle(angles, np.median(values, axis=(0, 1)) - np.pi)
        on_circle = run_test(self.key, self.claimed, DrawSet({name: values}, {name: scale}), test)
        # The reading that the draws do not reject, or else the nearer one. Each is tested at the full level.
        chosen = min(
            (on_interval, on_circle), key=lambda result: (result.flags.any(), self._measure_error(result.found))
        )
        return [chosen]


def create_summary_claims(context: ClaimContext) -> Iterator[Claim]:
    specification, angles = context.specification, context.space.angles
    for estimator, statistic in (("mmse", Statistic.MEAN), ("mmae", Statistic.MEDIAN)):
        for name, value in specification.estimates[estimator].items():
            yield SummaryClaim(ClaimKey(name, estimator), statistic, value, name in angles)
    for name, value in specification.sd.items():
        yield SummaryClaim(ClaimKey(name, "posterior", "sd"), Statistic.SD, value, is_angle=False)
