"""The result of one case of the command, as plain data, so that the parent process never imports PyMC."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..core.verdict import Verdict
from .layout import Layout

BUILT_IN, DERIVATIONS = "<built-in>", "<derivations>"
JSON_FORMAT = 1
# In order of severity. The most severe status of a run sets its exit code.
EXIT_CODES = {"invalid": 2, "crashed": 4, "disagree": 1, "inconclusive": 3, "agree": 0}


class CaseEntry(NamedTuple):
    """A case, by the file that lists it and its index in that file's CASES."""

    source: str
    case_index: int
    name: str
    group: str
    description: str


@dataclass(frozen=True)
class CaseOutcome:
    """`record` is the case's part of the JSON file. The fields after it are for the HTML report."""

    entry: CaseEntry
    status: str  # a verdict, "crashed" or "invalid"
    layout: Layout
    record: Mapping[str, Any]
    formulas: Sequence[tuple[str, str | None]] = ()  # TeX, and its image if it could be typeset
    sources: Mapping[str, str] = field(default_factory=dict)
    figures: Sequence[str] = ()

    @classmethod
    def from_error(cls, entry: CaseEntry, status: str, message: str) -> CaseOutcome:
        record = {"verdict": str(Verdict.INCONCLUSIVE), "error": message, "checks": []}
        return cls(entry, status, Layout(Verdict.INCONCLUSIVE, "", notes=[message]), record)


def sort_by_severity(outcomes: Sequence[CaseOutcome]) -> list[CaseOutcome]:
    return sorted(outcomes, key=lambda outcome: list(EXIT_CODES).index(outcome.status))


def format_status_counts(outcomes: Sequence[CaseOutcome]) -> str:
    counts = {status: sum(outcome.status == status for outcome in outcomes) for status in reversed(EXIT_CODES)}
    return ", ".join(f"{count} {status}" for status, count in counts.items() if count)
