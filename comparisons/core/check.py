"""One row of a result, and how rows combine into a verdict."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...closed_form.validation import Array
from .estimate import Basis, Support
from .verdict import Cause, Verdict, combine_verdicts


class ClaimKey(NamedTuple):
    """What is claimed. For the estimator "posterior", `aspect` says which part of it."""

    variable: str
    estimator: str
    aspect: str = ""

    def __str__(self) -> str:
        return f"{self.variable} {self.aspect or self.estimator.upper()}".strip()


DENSITY = ClaimKey("", "posterior", "density")
LOG_EVIDENCE = ClaimKey("", "posterior", "log evidence")


@dataclass(frozen=True)
class Check:
    """One claim against one method. The arrays have the shape of `claimed`.

    Attributes:
        error, resolution: Claimed minus found, and the smallest error that the check could have seen. These and the
            next two are in posterior sd, or for the log evidence in nats.
        uncertainty: The greatest error of `found`, as far as `basis` shows.
        tolerance: The error up to which the claim counts as right.
        basis: What the verdict rests on. None if the method gave no result.
        worst: The flat index of the element that decided the verdict.
        required: If false, the row can refute the claim, but agreement does not depend on it.
        of_supplied_draws: Whether the user's draws are under test in this row.
        overruled: Whether the draws disagreed, and a stronger method showed that they were wrong.
        scale: The posterior sd of each element, where it has one.
        labels: Names of the elements, where they are not positions in a variable.
    """

    key: ClaimKey
    method: str
    verdict: Verdict
    claimed: Array
    found: Array
    error: Array
    resolution: Array
    uncertainty: Array
    tolerance: Array
    basis: Basis | None = None
    worst: int = 0
    cause: Cause | None = None
    reason: str = ""
    hint: str = ""
    required: bool = True
    of_supplied_draws: bool = False
    overruled: bool = False
    scale: Array | None = None
    labels: Sequence[str] = ()
    diagnostics: Mapping[str, Array] = field(default_factory=dict)

    @property
    def variable(self) -> str:
        return self.key.variable

    @property
    def estimator(self) -> str:
        return self.key.estimator

    @property
    def is_sampled(self) -> bool:
        return self.basis is not None and self.basis.support is Support.SAMPLED

    def get_element_name(self, flat_index: int) -> str:
        """Such as "theta[2]"."""
        if self.labels:
            return self.labels[flat_index]
        index = np.unravel_index(flat_index, self.claimed.shape)
        return self.variable + (f"[{', '.join(map(str, index))}]" if index else "")

    def get_worst(self, values: Array) -> float:
        return float(np.ravel(values)[self.worst])


def convert_to_sd(amount: Array, scale: Array) -> Array:
    """amount / scale, where an amount of 0 is 0 even for a scale of 0."""
    return np.where(amount == 0, 0, amount / scale)


def group_by_claim(checks: Iterable[Check]) -> list[list[Check]]:
    """The rows that bear on each claim. Supplied draws are a claim of their own."""
    groups: dict[tuple[ClaimKey, bool], list[Check]] = {}
    for check in checks:
        groups.setdefault((check.key, check.of_supplied_draws), []).append(check)
    return list(groups.values())


def select_decisive_check(rows: Sequence[Check]) -> Check:
    """A refutation, or else the sharpest confirmation, or else the row with the most informative reason."""
    for verdict in (Verdict.DISAGREE, Verdict.AGREE):
        if matching := [row for row in rows if row.verdict is verdict]:
            return min(matching, key=lambda row: (row.is_sampled, row.resolution.max()))
    return min(rows, key=lambda row: (row.cause is not Cause.UNDEFINED, not row.is_sampled))


def list_decisive_checks(checks: Iterable[Check]) -> list[Check]:
    """The row that decides each claim on which the verdict depends."""
    rows = map(select_decisive_check, group_by_claim(checks))
    return [row for row in rows if row.required or row.verdict is Verdict.DISAGREE]


def compute_verdict(checks: Iterable[Check]) -> Verdict:
    return combine_verdicts(row.verdict for row in list_decisive_checks(checks))
