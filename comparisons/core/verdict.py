"""The three verdicts, and the causes that explain the two that are not a pass."""

from collections.abc import Iterable
from enum import StrEnum


class Verdict(StrEnum):
    """Truthy only for "agree", so that `assert result.verdict` cannot pass by accident."""

    AGREE = "agree"
    DISAGREE = "disagree"
    INCONCLUSIVE = "inconclusive"

    def __bool__(self) -> bool:
        return self is Verdict.AGREE


class Cause(StrEnum):
    FORMULA = "formula wrong"
    SAMPLER = "sampler failed"
    OPTIMISER = "optimiser failed"
    IMPRECISE = "too imprecise"
    UNDEFINED = "does not exist or is not unique"
    UNCHECKABLE = "not checkable"


def combine_verdicts(verdicts: Iterable[Verdict]) -> Verdict:
    """One refutation decides. Agreement needs at least one verdict, and all to agree."""
    distinct = set(verdicts)
    if Verdict.DISAGREE in distinct:
        return Verdict.DISAGREE
    return Verdict.AGREE if distinct == {Verdict.AGREE} else Verdict.INCONCLUSIVE
