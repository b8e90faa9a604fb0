"""The questions that claims ask about a posterior, and the answers that methods give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum, auto
from typing import NamedTuple, Protocol

import numpy as np

from ...closed_form.validation import Array
from .reasons import Reason

IQR_PER_SD = 1.3489795003921634  # of a normal distribution
NO_METHOD_NAME = "none"
MIN_SCALE_PER_RANGE = 1e-6  # the sd of an almost certain discrete value is below any rounding error


class Support(IntEnum):
    """What a result rests on, weakest first. Precedence between methods follows this, and never a method's name."""

    SAMPLED = auto()  # a standard error
    ESTIMATED = auto()  # an error estimate from finitely many points
    BOUNDED = auto()  # the same, and the graph shows that no feature lies between the points
    PROVED = auto()  # the method holds for this graph, up to measured rounding error

    @property
    def label(self) -> str:
        return "estimated" if self is Support.BOUNDED else self.name.lower()


class Basis(NamedTuple):
    support: Support
    detail: str  # continues the label, as in "estimated" + " from 504 points"

    def __str__(self) -> str:
        return self.support.label + self.detail


@dataclass(frozen=True)
class Estimate:
    """An answer for each of some flattened elements. Where an estimator has ties, `value` is the nearest to the claim.

    Attributes:
        uncertainty: The greatest error of `value`, as far as `basis` shows.
        rounding: The uncertainty that floating-point arithmetic alone explains.
        scale: The "posterior sd", the unit of every error and tolerance. See `compute_scale`.
        imprecision: Why the uncertainty is large, where that is known.
        cannot_confirm, cannot_refute: Why the estimate supports only the other verdict.
        refutation_basis: What a refutation rests on, if that is more than `basis`.
    """

    value: Array
    uncertainty: Array
    rounding: Array
    scale: Array
    method: str
    basis: Basis
    imprecision: Reason | None = None
    cannot_confirm: Reason | None = None
    cannot_refute: Reason | None = None
    refutation_basis: Basis | None = None


@dataclass(frozen=True)
class Unavailable:
    """A method's answer when it has no estimate. `method` is "none" if no method got as far as trying."""

    reason: Reason
    method: str = NO_METHOD_NAME


EXISTENCE_METHOD = "survey"  # the name, in JSON format 1, of the tests for an improper posterior or a missing moment


class Statistic(Enum):
    MEAN = auto()
    SD = auto()
    MEDIAN = auto()
    WINDOW_CENTRE = auto()  # the c that maximises P(|θ - c| ≤ radius)
    ROUGH_WINDOW_CENTRE = auto()  # the same to within about 1% of that probability, at a fraction of the cost
    CDF = auto()
    CIRCULAR_MEAN = auto()
    CIRCULAR_MEDIAN = auto()


@dataclass(frozen=True)
class MarginalQuery:
    """A statistic of the marginal distribution of each element of a variable.

    Attributes:
        values: For the CDF its arguments, of shape (n, element). Otherwise the claim, which decides between ties.
        elements: The flat indices that are asked for. None means all.
    """

    statistic: Statistic
    variable: str
    values: Array = field(default_factory=lambda: np.zeros(1))
    radius: Array | float = 0.0
    elements: Array | None = None

    def select(self, elements: Array, element_count: int) -> MarginalQuery:
        values = np.broadcast_to(self.values, (*self.values.shape[:-1], element_count))[..., elements]
        return replace(
            self, values=values, radius=np.broadcast_to(self.radius, element_count)[elements], elements=elements
        )


@dataclass(frozen=True)
class CovarianceQuery:
    variable: str


@dataclass(frozen=True)
class LogEvidenceQuery:
    pass


@dataclass(frozen=True)
class JointModeQuery:
    """The variables of `claimed` at the joint mode, concatenated. Within `tolerance` sd, a claim is at the mode."""

    claimed: Mapping[str, Array]
    tolerance: float


@dataclass(frozen=True)
class ModalBallQuery:
    """The centre of the Euclidean ball, over all elements of `claimed` together, with the most probability."""

    claimed: Mapping[str, Array]
    radius: float


type Query = MarginalQuery | CovarianceQuery | LogEvidenceQuery | JointModeQuery | ModalBallQuery


class ReferencePosterior(Protocol):
    def estimate(self, query: Query) -> Estimate | Unavailable: ...


def compute_scale(sd: Array, iqr: Array, is_discrete: Array | bool) -> Array:
    """The "posterior sd": min(sd, IQR / 1.349), or the sd where the distribution is discrete or its IQR is 0."""
    return np.where(is_discrete | (iqr == 0), sd, np.minimum(sd, iqr / IQR_PER_SD))


def select_elements(estimate: Estimate, elements: Array | slice) -> Estimate:
    arrays = {name: getattr(estimate, name)[..., elements] for name in ("value", "uncertainty", "rounding", "scale")}
    return replace(estimate, **arrays)


def concatenate_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """One estimate along the last axis. It has the weakest basis among them, and every restriction."""
    weakest = min(estimates, key=lambda estimate: estimate.basis.support)
    if len(estimates) == 1:
        return weakest
    fields = {
        name: np.concatenate([getattr(estimate, name) for estimate in estimates], axis=-1)
        for name in ("value", "uncertainty", "rounding", "scale")
    } | {
        name: next(filter(None, (getattr(estimate, name) for estimate in estimates)), None)
        for name in ("imprecision", "cannot_confirm", "cannot_refute", "refutation_basis")
    }
    return replace(weakest, **fields)  # type: ignore[arg-type]
