"""The claim that a mean, sd or mode does not exist. A closed form says so with NaN, and so does a fault in one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ....closed_form.validation import Array
from ...core.check import ClaimKey
from ...core.estimate import Basis, Estimate, MarginalQuery, Statistic, Support, Unavailable
from ...core.reasons import ReasonCode
from ...core.verdict import Cause
from ...reference.posterior import Reference
from ..claim import NO_VALUE, Claim, ClaimContext, Comparison, encode_error

_MOMENTS = {"mmse": (Statistic.MEAN, "mean"), "sd": (Statistic.SD, "variance")}
_FROM_DECAY = Basis(Support.ESTIMATED, " from the rate at which the density changes far out")


@dataclass(frozen=True)
class AbsenceClaim(Claim):
    estimator: str
    variable: str

    @property
    def values(self) -> Mapping[ClaimKey, Array]:
        label = self.estimator if self.estimator == "sd" else self.estimator.upper()
        return {ClaimKey(self.variable, "posterior", f"no {label}"): NO_VALUE}

    def _decide_existence(self, reference: Reference) -> Estimate | Unavailable:
        """An error that is infinite if the estimator exists, and otherwise 0."""
        if self.estimator == "map":
            heights = [
                max((each.log_density for each in reference.get_optima(part)), default=np.nan)
                for part in reference.problem.parts
            ]
            return encode_error(np.inf if np.isfinite(heights).all() else 0, 0, "optimisation", _FROM_DECAY)
        statistic, moment = _MOMENTS[self.estimator]
        answer = reference.estimate(MarginalQuery(statistic, self.variable))
        if isinstance(answer, Estimate):
            return encode_error(np.inf, 0, answer.method, answer.basis)
        if answer.reason.cause is Cause.UNDEFINED:
            return encode_error(0, 0, answer.method, _FROM_DECAY)
        return Unavailable(ReasonCode.NO_ABSENCE_METHOD(moment=moment))

    def compare(self, reference: Reference) -> list[Comparison]:
        (key,) = self.values
        note = "the claim is NaN or infinite, but this quantity exists"
        return [Comparison(key, np.zeros(()), self._decide_existence(reference), is_numeric=False, if_refuted=note)]


def create_absence_claims(context: ClaimContext) -> Iterator[Claim]:
    for estimator, variable in sorted(context.specification.absent):
        yield AbsenceClaim(estimator, variable)
