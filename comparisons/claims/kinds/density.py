"""A claimed joint density and a claimed log evidence.

log p(θ, data) - log q(θ) is constant if and only if q is proportional to the posterior. The constant is then the log
evidence minus the log of the integral of q.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ....closed_form.validation import EPS, Array
from ...core.check import DENSITY, LOG_EVIDENCE, ClaimKey
from ...core.estimate import Basis, Estimate, LogEvidenceQuery, Support, Unavailable
from ...core.reasons import ReasonCode
from ...modes.problem import Stream
from ...reference.posterior import Reference
from ..claim import NO_VALUE, Claim, ClaimContext, Comparison, encode_error
from ..density_ratio import DensityRatio, compare_densities
from ..specification import ClaimSpecification

_METHOD = "density ratio"
_EVIDENCE_ERROR_PER_NOISE = 16  # the claim's own sum of terms is rounded about as much as the model's, several times
_MASS_ERROR_PER_ROUNDING = 4
_UNMATCHED = Unavailable(ReasonCode.UNMATCHED_DENSITY())


def _describe_difference(ratio: DensityRatio) -> str:
    if ratio.claim_is_nan:
        return f"the claimed density is NaN at {ratio.location}, where the model's is positive"
    if ratio.claim_is_zero or ratio.model_is_zero:
        difference = f"Only {'the claimed' if ratio.claim_is_zero else "the model's"} density is zero"
    else:
        difference = "They differ most"
    return f"the claimed density is not proportional to the model's. {difference} at {ratio.location}"


@dataclass(frozen=True)
class DensityClaim(Claim):
    specification: ClaimSpecification
    has_density: bool
    tolerance: float

    @property
    def values(self) -> Mapping[ClaimKey, Array]:
        values = {DENSITY: NO_VALUE} if self.has_density else {}
        if self.specification.log_evidence is not None:
            values[LOG_EVIDENCE] = np.array(self.specification.log_evidence)
        return values

    def compare(self, reference: Reference) -> list[Comparison]:
        problem, integral = reference.problem, reference.estimate(LogEvidenceQuery())
        comparisons, ratio = [], None
        if self.specification.logpdf is not None:
            centres, bases = (
                np.array([getattr(mode, name) for mode in problem.search.modes]) for name in ("point", "basis")
            )
            rng = problem.create_generator(Stream.PROBES)
            ratio = compare_densities(
                problem.model, self.specification, centres, bases, problem.starts, problem.noise, self.tolerance, rng
            )
            comparisons.append(self._compare_density(ratio, integral))
        elif self.has_density:
            comparisons.append(Comparison(DENSITY, NO_VALUE, _UNMATCHED))
        if self.specification.log_evidence is not None:
            is_proportional = ratio is not None and ratio.error <= self.tolerance + ratio.rounding
            comparisons += self._compare_evidence(reference, integral, ratio if is_proportional else None)
        return comparisons

    def _compare_density(self, ratio: DensityRatio, integral: Estimate | Unavailable) -> Comparison:
        error, rounding, if_refuted, if_confirmed = ratio.error, ratio.rounding, _describe_difference(ratio), ""
        if error <= self.tolerance + rounding and isinstance(integral, Estimate):
            log_mass = integral.value.item() - ratio.log_constant
            mass_rounding = integral.uncertainty.item() + _MASS_ERROR_PER_ROUNDING * rounding
            if abs(log_mass) > self.tolerance + mass_rounding:
                if self.specification.normalised:
                    error = log_mass
                    if_refuted = f"the claim has the model's shape, but a mass of {np.exp(log_mass):.9g} on its support"
                if_confirmed = f"confirmed up to a constant: log ∫ exp(logpdf) is {log_mass:.6g}, not 0"
        estimate = encode_error(error, rounding, _METHOD, _get_basis(ratio))
        return Comparison(
            DENSITY, np.zeros(()), estimate, is_numeric=False, if_confirmed=if_confirmed, if_refuted=if_refuted
        )

    def _compare_evidence(
        self, reference: Reference, integral: Estimate | Unavailable, ratio: DensityRatio | None
    ) -> list[Comparison]:
        """Against the integral, and against the ratio to a proportional density, which the evidence must normalise."""
        claimed, problem = self.values[LOG_EVIDENCE], reference.problem
        floor = _EVIDENCE_ERROR_PER_NOISE * (problem.noise + EPS * abs(claimed))
        floor += problem.model.estimate_constant_rounding() if ratio is None else ratio.constant_rounding
        comparisons = []
        if isinstance(integral, Estimate):
            integral = replace(integral, uncertainty=integral.uncertainty + floor, rounding=integral.rounding + floor)
            comparisons.append(Comparison(LOG_EVIDENCE, claimed, integral))
        if ratio is None:
            return comparisons or [Comparison(LOG_EVIDENCE, claimed, Unavailable(ReasonCode.NO_EVIDENCE_METHOD()))]

        uncertainty = np.array([floor + ratio.constant_rounding + ratio.error])
        estimate = Estimate(
            np.array([ratio.log_constant]), uncertainty, uncertainty, np.ones(1), _METHOD, _get_basis(ratio)
        )
        note = "it is wrong, or the density is not normalised"
        if (
            isinstance(integral, Estimate)
            and (integral.uncertainty <= np.maximum(self.tolerance, integral.rounding)).all()
        ):
            if abs(integral.value - estimate.value) <= integral.uncertainty + uncertainty + self.tolerance:
                return comparisons  # the density is normalised, so the ratio adds nothing
            note = "the density is not normalised, although log_evidence says that it is"
        return [*comparisons, Comparison(LOG_EVIDENCE, claimed, estimate, if_refuted=note)]


def _get_basis(ratio: DensityRatio) -> Basis:
    return Basis(Support.ESTIMATED, f" from {ratio.point_count:,} points")


def create_density_claims(context: ClaimContext) -> Iterator[Claim]:
    specification = context.specification
    has_density = specification.logpdf is not None or specification.has_unmatched_density
    if context.of_supplied_draws and specification.laws:  # the draws are tested against the distribution itself
        has_density = False
    if has_density or specification.log_evidence is not None:
        yield DensityClaim(specification, has_density, context.settings.tolerance)
