"""The protocol of a kind of claim. A claim asks queries and runs tests; `verification.decision` gives the verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...closed_form.validation import EPS, Array
from ..core.check import ClaimKey
from ..core.estimate import Basis, Estimate, Unavailable
from ..core.sampler import Chains
from ..core.settings import Settings
from ..core.space import ParameterSpace
from ..reference.posterior import Reference
from .sample_tests import BonferroniTest, DrawSet, SampleTestResult
from .specification import ClaimSpecification

NO_VALUE = np.array(np.nan)  # of a claim, such as a density, that is not a number


@dataclass(frozen=True)
class Comparison:
    """A claimed value beside a method's answer.

    Attributes:
        labels: Names of the elements, where they are not positions in a variable.
        machine_epsilon: That of the type in which the claim was given.
        magnitude: The size, in sd, of the numbers that were rounded to that type. By default, that of `claimed`.
        is_numeric: If false, `claimed` and the answer only encode an error, and are not reported.
        if_confirmed, if_refuted: A note for the row.
    """

    key: ClaimKey
    claimed: Array
    answer: Estimate | Unavailable
    labels: Sequence[str] = ()
    machine_epsilon: float = EPS
    magnitude: float | None = None
    is_numeric: bool = True
    if_confirmed: str = ""
    if_refuted: str = ""
    diagnostics: Mapping[str, Array] | None = None


@dataclass(frozen=True)
class ClaimContext:
    """What a claim is built from. With `of_supplied_draws`, the user's draws are under test, and not the claim."""

    specification: ClaimSpecification
    space: ParameterSpace
    settings: Settings
    rng: np.random.Generator
    of_supplied_draws: bool = False


class Claim(Protocol):
    """One or more rows that are checked together. The defaults are those of a claim that draws cannot test."""

    @property
    def values(self) -> Mapping[ClaimKey, Array]:
        """Each key gets at least one row."""

    @property
    def is_always_sampled(self) -> bool:
        """Whether a sampled row is shown even where a deterministic method has decided."""
        return False

    @property
    def draw_count_factor(self) -> float:
        """The draws that confirming it takes, relative to a median."""
        return 1.0

    def compare(self, reference: Reference) -> list[Comparison]: ...

    def count_draw_tests(self) -> int:
        """The number of quantities that `test_draws` tests, for the Bonferroni correction."""
        return 0

    def test_draws(self, draws: DrawSet, test: BonferroniTest) -> list[SampleTestResult]:
        return []

    def compare_after_sampling(self, reference: Reference, chains: Chains, draws: DrawSet) -> list[Comparison]:
        """Comparisons that use draws as start points. Each replaces any earlier one of its key and method."""
        return []


def encode_error(error: float, uncertainty: float, method: str, basis: Basis) -> Estimate:
    """The answer for a claim of 0 that is off by `error` sd."""
    uncertainties = np.array([uncertainty])
    return Estimate(np.array([-error]), uncertainties, uncertainties, np.ones(1), method, basis)
