"""Why a check cannot decide. Control flow reads the code or its cause, and only reports read the text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, unique
from typing import Any

from .verdict import Cause


@unique
class ReasonCode(Enum):
    """Each has a cause and a message template. Calling a code with the template's values gives a `Reason`."""

    # The posterior or the estimator does not exist.
    IMPROPER = Cause.UNDEFINED, "the posterior is improper: its density does not integrate"
    NO_MEAN = Cause.UNDEFINED, "the mean does not exist: the posterior has too much mass in a tail or beside a pole"
    NO_VARIANCE = Cause.UNDEFINED, "the variance is infinite"
    HEAVY_TAILS = Cause.UNDEFINED, "the tails are too heavy for draws to estimate a {moment}, which may not exist"
    NAN_VALUES = Cause.UNDEFINED, "the variable is NaN on part of the posterior"
    CONSTANT_LOSS = Cause.UNDEFINED, "the expected loss is constant around the claim, to within rounding error"
    UNBOUNDED_DENSITY = Cause.UNDEFINED, "the joint density is unbounded, so it has no single maximum"
    NO_FINITE_MAXIMUM = Cause.UNDEFINED, "the density has no maximum at a finite point"
    NONLINEAR_MODE = (
        Cause.UNDEFINED,
        "a mode does not carry over to a nonlinear Deterministic; claim the MAP of the free variables",
    )

    # No method applies.
    NO_METHOD = Cause.UNCHECKABLE, "no deterministic method applies to this posterior; it needs sampling"
    NO_EVIDENCE_METHOD = (
        Cause.UNCHECKABLE,
        "no method integrates this posterior, so the evidence is checked through the density; pass logpdf too",
    )
    NO_ABSENCE_METHOD = Cause.UNCHECKABLE, "the claim is that there is no {moment}, and no method could decide that"
    UNMATCHED_DENSITY = Cause.UNCHECKABLE, "the claimed density is not a function of the model's free variables"
    BALL_DIMENSION = Cause.UNCHECKABLE, "the ball has {dimension} dimensions, and draws can locate at most {limit}"
    NEEDS_MODEL = Cause.UNCHECKABLE, "draws alone cannot check this; pass the model too"
    NUMERICAL_CLAIM = Cause.UNCHECKABLE, "this value was derived numerically from the claim, so it cannot refute it"

    # A method applies, but is not precise enough.
    ROUNDING_NOISE = (
        Cause.IMPRECISE,
        "the model's log density has a rounding error of {noise:.2g}; centre or rescale it",
    )
    COARSE_ESTIMATE = Cause.IMPRECISE, "{method} resolved it only to {resolution:.2g} sd"
    COARSE_PRECISION = Cause.IMPRECISE, "{source} alone allows an error of {allowance:.2g} sd, above margin={margin:g}"
    NO_SCALE = Cause.IMPRECISE, "{method} found no positive, finite posterior sd in which to measure the error"
    CONFLICT = Cause.IMPRECISE, "{method} and the draws contradict each other, and neither has a proved error bound"
    NOT_REPLICATED = Cause.IMPRECISE, "rejected in one sampling round, and not replicated in a second; {advice}"
    ABOVE_MARGIN = Cause.IMPRECISE, "the error may be up to {bound:.2g} sd, above the margin of {margin:g}; {advice}"
    LOW_ESS = Cause.IMPRECISE, "{name} has an effective sample size of only {ess:.0f}"
    POSSIBLY_HEAVY_TAILS = Cause.IMPRECISE, "the tails may be too heavy for a {moment} to have a standard error"
    UNSEEN_VALUES = Cause.IMPRECISE, "an event too rare for the draws to measure may give {name} a large value"
    CONSTANT_DRAWS = (
        Cause.IMPRECISE,
        "all {count:,} draws of {name} are equal, which bounds the probability of another value only by {bound:.1g}",
    )
    TOO_FEW_DRAWS = (
        Cause.IMPRECISE,
        "{chains} chains of {length} draws are too few; about {needed:,.0f} independent draws are needed",
    )

    # The optimiser failed.
    NOT_CONVERGED = (
        Cause.OPTIMISER,
        "the maximum found is on a ridge or a non-differentiable point, and no known point is higher than the claim",
    )
    CLAIM_IS_HIGHER = Cause.OPTIMISER, "the claim is a higher maximum than any found without it, so there may be others"
    UNSATURATED_SEARCH = (
        Cause.OPTIMISER,
        "the search for the global maximum did not saturate, so a higher maximum may exist",
    )
    NULL_SET = (
        Cause.OPTIMISER,
        "the density may be higher on a set of measure zero, as under an L0 penalty, where no search finds it",
    )

    # The sampler failed.
    SAMPLER_ERROR = Cause.SAMPLER, "{message}"
    WORK_LIMIT = (
        Cause.SAMPLER,
        "{sampler} reached the work limit of {limit:,.0f} evaluations; reparameterise, or raise max_draws",
    )
    DIVERGENCES = Cause.SAMPLER, "{count:,} of {total:,} transitions diverged; reparameterise the model"
    LARGE_ENERGY_ERRORS = Cause.SAMPLER, "{rate:.1%} of transitions nearly diverged; reparameterise the model"
    NON_FINITE_DRAWS = Cause.SAMPLER, "some draws of {name} are not finite"
    HIGH_R_HAT = Cause.SAMPLER, "the chains do not agree on {name}: R-hat is {r_hat:.4g}"
    MISSED_MODE = Cause.SAMPLER, "the posterior has a mode that the chains did not visit in proportion to its mass"
    MISSED_MAXIMUM = Cause.SAMPLER, "no draw led to the highest known maximum"
    OVERRULED = Cause.SAMPLER, "the draws disagree, but the {method} check confirms the formula"

    def __call__(self, **values: Any) -> Reason:
        return Reason(self, values)


@dataclass(frozen=True)
class Reason:
    code: ReasonCode
    values: Mapping[str, Any] = field(default_factory=dict)

    @property
    def cause(self) -> Cause:
        return self.code.value[0]

    @property
    def text(self) -> str:
        """The message. A value named "advice" is appended if the template has no place for it."""
        template = self.code.value[1]
        if "advice" in self.values and "{advice}" not in template:
            template += "; {advice}"
        return template.format_map(self.values)

    def with_advice(self, advice: str) -> Reason:
        return Reason(self.code, {**self.values, "advice": advice})
