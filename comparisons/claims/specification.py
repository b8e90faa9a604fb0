"""The records that hold a parsed claim."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...closed_form.records import Estimates, Sampler
from ...closed_form.validation import EPS, Array
from ..core.check import ClaimKey

ESTIMATORS = ("mmse", "mmae", "map", "mmue")
DENSITY_KEY = ("density", "")
LOG_EVIDENCE_KEY = ("log evidence", "")

# Maps the free variables, each with one leading axis of length n, to n log densities.
type ClaimedLogDensity = Callable[[Mapping[str, Any]], Array]


@dataclass(frozen=True)
class Marginal:
    """The distribution of each element of a variable.

    Each function maps an array of shape (..., element_count) or (..., 1) to one of shape (..., element_count).

    Attributes:
        machine_epsilon: That of the distribution's parameters.
    """

    cdf: Callable[[Array], Array]
    quantile: Callable[[Array], Array]
    logpdf: Callable[[Array], Array]
    discrete: bool
    machine_epsilon: float = EPS


@dataclass(frozen=True)
class ClaimedDistribution:
    """Variables whose distribution is claimed.

    Attributes:
        sample: `sample(rng, size)` returns independent draws of each of `names`.
        joint: Whether the dependence between several elements is claimed, besides their marginals.
        covered_by_density: Whether a check of `ClaimSpecification.logpdf` checks this distribution too.
        normal_cov: The covariance matrix, if the distribution is multivariate normal.
        angle_lower: If the values are angles, the lower end of the interval of length 2π that holds `sample`'s draws.
    """

    names: tuple[str, ...]
    sample: Sampler
    joint: bool
    covered_by_density: bool = False
    normal_cov: Array | None = None
    angle_lower: float | None = None


@dataclass
class ClaimSpecification:
    """Everything that is claimed about one posterior.

    A *key* is (estimator or aspect, variable), such as ("mmse", "rate"), ("sd", "rate") or ("log evidence", "").

    Attributes:
        estimates: For each of `ESTIMATORS`, the claimed value of each variable.
        implied: The keys of claims that need no confirmation for agreement, such as the mean of a SciPy distribution.
        numerical: The keys in `implied` whose values come from a numerical method. They cannot refute the claim.
        absent: The keys of the estimators and sds that are claimed not to exist.
        machine_epsilon: For each key whose value was given in a type narrower than float64, that type's epsilon.
        epsilon: The radius of the MMUE's ball.
        marginals: Each of these variables is in one of `laws` too.
        logpdf: The joint log density of the free variables.
        normalised: Whether `logpdf` is claimed to integrate to 1.
        has_own_support: Whether `logpdf` is -inf outside the claim's support, as that of a SciPy distribution is.
            Otherwise it is a formula, which is read only on the model's declared support.
        vectorized: Whether `logpdf` evaluates a batch in one call of the user's function, or needs one call a point.
        has_unmatched_density: Whether a `Posterior` states a density of variables other than the model's free
            variables, which cannot be compared with the model's density.
        density_epsilon: The machine epsilon of the values or the parameters of `logpdf`. That of a user's function is
            known only from its values, so read it after `logpdf` has been evaluated.
    """

    estimates: dict[str, Estimates] = field(default_factory=lambda: {name: {} for name in ESTIMATORS})
    implied: set[tuple[str, str]] = field(default_factory=set)
    numerical: set[tuple[str, str]] = field(default_factory=set)
    absent: set[tuple[str, str]] = field(default_factory=set)
    machine_epsilon: dict[tuple[str, str], float] = field(default_factory=dict)
    epsilon: float | None = None
    sd: Estimates = field(default_factory=dict)
    marginals: dict[str, Marginal] = field(default_factory=dict)
    laws: list[ClaimedDistribution] = field(default_factory=list)
    logpdf: ClaimedLogDensity | None = None
    normalised: bool = False
    has_own_support: bool = False
    vectorized: bool = False
    has_unmatched_density: bool = False
    density_epsilon: float = EPS
    log_evidence: float | None = None

    @property
    def names(self) -> list[str]:
        """The variables that the claim names, without repeats."""
        groups = [
            *self.estimates.values(),
            self.sd,
            sorted(name for _, name in self.absent),
            *(law.names for law in self.laws),
        ]
        return list(dict.fromkeys(name for group in groups for name in group))

    def is_required(self, key: ClaimKey) -> bool:
        return (key.aspect or key.estimator, key.variable) not in self.implied

    def can_refute(self, key: ClaimKey) -> bool:
        return (key.aspect or key.estimator, key.variable) not in self.numerical

    def get_machine_epsilon(self, key: ClaimKey) -> float:
        return self.machine_epsilon.get((key.aspect or key.estimator, key.variable), EPS)

    def set_machine_epsilon(self, key: tuple[str, str], machine_epsilon: float) -> None:
        """Replace the entry of `key`. A float64 value has none."""
        self.machine_epsilon.pop(key, None)
        if machine_epsilon > EPS:
            self.machine_epsilon[key] = machine_epsilon

    def draws(self, rng: np.random.Generator, count: int) -> Estimates:
        """`count` independent draws of each variable in `laws`. The first law that has a variable supplies it."""
        draws: Estimates = {}
        for law in self.laws:
            if not set(law.names) <= set(draws):
                draws = law.sample(rng, count) | draws
        return draws
