"""The result of `calibrate`, and its layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...closed_form.validation import Array, InputError
from ..core.verdict import Verdict, combine_verdicts
from .base_result import BaseResult
from .layout import Layout, Table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

# Limits that keep the output on one screen.
_MAX_ROWS = 12
_MAX_PANELS = 9
_MAX_FAILURE_REASONS = 3


class UniformityCheck(NamedTuple):
    quantity: str
    distance: float  # the largest gap between the rank ECDF and the diagonal
    p_value: float  # Bonferroni-corrected for all quantities
    shape: str  # how the draws deviate, if they do
    verdict: Verdict


@dataclass(frozen=True, repr=False, eq=False)
class Calibration(BaseResult):
    """The verdict of a calibration.

    Attributes:
        ranks: For each test quantity, the truth's fractional rank in each fit that succeeded.
        failed: The number of failed fits, by reason. They count against agreement.
        simulations, planned, needed: The numbers of simulations that ran, that were to run, and that `bound` needs.
        resolution: The smallest gap between rank ECDF and diagonal that would have been significant.
        bound: "Agree" means that each gap is below this with 99% confidence.
        stopped: Why the study ended early, if it did.
    """

    checks: Sequence[UniformityCheck]
    ranks: Mapping[str, Array]
    failed: Mapping[str, int]
    simulations: int
    planned: int
    needed: int
    resolution: float
    bound: float
    seed: int
    stopped: str = ""
    notes: Sequence[str] = ()

    @property
    def verdict(self) -> Verdict:
        verdicts = [check.verdict for check in self.checks]
        return combine_verdicts([*verdicts, Verdict.INCONCLUSIVE] if self.stopped else verdicts)

    @property
    def p_value(self) -> float:
        """Of the least uniform quantity, corrected for the number of quantities."""
        return min((check.p_value for check in self.checks), default=np.nan)

    def layout(self) -> Layout:
        headline = (
            f"p = {self.p_value:.2g}, resolution {self.resolution:.2g}, bound {self.bound:g}, "
            f"{self.simulations:,} simulations, seed {self.seed}"
        )
        return Layout(self.verdict, headline, [self._build_table()] if self.checks else [], self._build_notes())

    def to_dataframe(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.checks, columns=list(UniformityCheck._fields))

    def plot(self) -> Figure:
        """ArviZ's plot of each rank ECDF minus the diagonal, for the least uniform quantities."""
        from .ranks import plot_ranks

        if not self.checks:
            raise InputError("there is nothing to plot: no fit succeeded")
        checks = self._sort_checks()[:_MAX_PANELS]
        ranks = {f"{check.quantity}: {check.shape or check.verdict}": self.ranks[check.quantity] for check in checks}
        return plot_ranks(ranks, self.resolution, max(check.distance for check in checks))

    def _sort_checks(self) -> list[UniformityCheck]:
        """The least uniform first."""
        return sorted(self.checks, key=lambda check: (check.verdict is Verdict.AGREE, check.p_value, -check.distance))

    def _build_table(self) -> Table:
        rows = [
            [check.quantity, f"{check.distance:.3f}", f"{check.p_value:.2g}", str(check.verdict), check.shape]
            for check in self._sort_checks()[:_MAX_ROWS]
        ]
        title = f"The least uniform of {len(self.checks)} quantities" if len(self.checks) > _MAX_ROWS else ""
        return Table(("", "ECDF gap", "p-value", "verdict", " "), rows, title).without_empty_columns()

    def _build_notes(self) -> list[str]:
        notes = []
        if failure_count := sum(self.failed.values()):
            notes.append(f"{failure_count:,} of {self.simulations:,} fits failed, and count against agreement:")
            notes += [f"  {count:,} x {reason}" for reason, count in list(self.failed.items())[:_MAX_FAILURE_REASONS]]
        if self.stopped:
            notes.append(f"Stopped early: {self.stopped}, after {self.simulations:,} of {self.planned:,} simulations.")
        elif self.verdict is Verdict.INCONCLUSIVE and self.simulations < self.needed:
            notes.append(
                f"Too few simulations to hold the ECDF within {self.bound:g}: about {self.needed:,} are needed."
            )
        return [*notes, *self.notes]
