"""What a result shows, as plain strings, before it becomes text or HTML."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..core.verdict import Verdict


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""

    def is_numeric(self, column: int) -> bool:
        return column > 0 and all(
            row[column][:1] in "0123456789-+" or row[column].startswith("inf") for row in self.rows
        )

    def without_empty_columns(self) -> Table:
        kept = [i for i in range(len(self.columns)) if any(row[i] for row in self.rows)]
        return Table([self.columns[i] for i in kept], [[row[i] for i in kept] for row in self.rows], self.title)


@dataclass(frozen=True)
class Layout:
    verdict: Verdict
    headline: str
    tables: Sequence[Table] = ()
    notes: Sequence[str] = ()
