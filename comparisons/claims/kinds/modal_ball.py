"""A claimed MMUE: the centre of the Euclidean ball of a given radius that has the most probability."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ....closed_form.validation import Array
from ...core.check import ClaimKey
from ...core.estimate import ModalBallQuery, Unavailable
from ...core.reasons import ReasonCode
from ...core.space import list_element_names
from ...numerics.summaries import compute_ess
from ...reference.posterior import Reference
from ..claim import Claim, ClaimContext, Comparison
from ..sample_tests import CONFIDENCE, BonferroniTest, DrawSet, SampleTestResult
from .mode import split_answer

_MAX_SAMPLED_DIMENSION = 16  # beyond this a ball holds almost all draws or almost none
# Rival centres along each axis, in margins. If the first two hold fewer draws, the best centre is within one margin.
_RIVAL_STEPS = np.array([2, -2, 1, -1, 5, -5])
_RIVAL_DRAW_COUNT = 32  # further rival centres, at evenly spaced draws, which find another mode


@dataclass(frozen=True)
class ModalBallClaim(Claim):
    claimed: Mapping[str, Array]
    radius: float

    @property
    def values(self) -> Mapping[ClaimKey, Array]:
        return {ClaimKey(name, "mmue"): value for name, value in self.claimed.items()}

    @property
    def _dimension(self) -> int:
        return sum(value.size for value in self.claimed.values())

    def compare(self, reference: Reference) -> list[Comparison]:
        answer = reference.estimate(ModalBallQuery(self.claimed, self.radius))
        if isinstance(answer, Unavailable) and self._dimension > _MAX_SAMPLED_DIMENSION:
            answer = Unavailable(ReasonCode.BALL_DIMENSION(dimension=self._dimension, limit=_MAX_SAMPLED_DIMENSION))
        answers = split_answer(answer, self.claimed)
        return [Comparison(key, value, answers[key.variable]) for key, value in self.values.items()]

    def count_draw_tests(self) -> int:
        if self._dimension > _MAX_SAMPLED_DIMENSION:
            return 0
        return len(_RIVAL_STEPS) * self._dimension + _RIVAL_DRAW_COUNT + 1

    def test_draws(self, draws: DrawSet, test: BonferroniTest) -> list[SampleTestResult]:
        """Paired z tests of whether a ball about a rival centre holds more draws. Each variable gets the same row."""
        centre = np.concatenate([value.ravel() for value in self.claimed.values()])
        scale, margin = np.concatenate([draws.get_scale(name) for name in self.claimed]), test.settings.margin
        values = [draws.values[name] for name in self.claimed]
        offsets = np.concatenate([each.reshape(*each.shape[:2], -1) for each in values], axis=2) - centre
        squared_distances = np.sum(offsets**2, axis=2)
        is_inside = squared_distances <= self.radius**2

        def test_rival(shift: Array) -> tuple[float, float, float]:
            """The rival's gain in probability, the standard error of that, and the threshold for their ratio."""
            is_inside_rival = squared_distances - 2 * offsets @ shift + shift @ shift <= self.radius**2
            gains = is_inside_rival.astype(float) - is_inside
            ess = compute_ess(gains)
            return gains.mean(), float(max(gains.std(), 1 / np.sqrt(ess)) / np.sqrt(ess)), float(test.threshold(ess))

        shifts = (margin * _RIVAL_STEPS[:, None, None] * np.diag(scale)).reshape(-1, len(centre))
        shifts = np.vstack([shifts, offsets.reshape(-1, len(centre))[:: max(is_inside.size // _RIVAL_DRAW_COUNT, 1)]])
        gains, errors, thresholds = np.transpose([test_rival(shift) for shift in shifts])
        best = int(np.argmax(gains - thresholds * errors))
        is_beaten = gains[best] > thresholds[best] * errors[best]
        enclosing = slice(2 * len(centre))
        is_enclosed = np.all(gains[enclosing] + CONFIDENCE * errors[enclosing] < 0)
        relative_error = np.max(errors[enclosing] / np.maximum(np.abs(gains[enclosing]), errors[enclosing]))
        labels = [label for name, value in self.claimed.items() for label in list_element_names(name, value.shape)]
        return [
            SampleTestResult(
                key,
                centre,
                centre + shifts[best] if is_beaten else centre,
                scale,
                flags=np.full(len(centre), float(is_beaten)),
                resolution=np.full(len(centre), margin),
                bound=np.full(len(centre), margin / 2 if is_enclosed else 2 * margin),
                standard_error=np.full(len(centre), margin * relative_error),
                labels=labels,
            )
            for key in self.values
        ]


def create_modal_ball_claims(context: ClaimContext) -> Iterator[Claim]:
    specification = context.specification
    if specification.epsilon is not None:
        yield ModalBallClaim(specification.estimates["mmue"], specification.epsilon)
