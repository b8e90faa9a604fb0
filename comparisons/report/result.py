"""What `compare` returns."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.check import compute_verdict, list_decisive_checks
from ..core.verdict import Verdict
from .base_result import BaseResult
from .comparison import create_headline, create_notes, create_table
from .layout import Layout
from .records import create_dataframe, create_record, to_json_numbers
from .result_record import ResultRecord

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Result(BaseResult, ResultRecord):
    """The verdict on a claim. Its attributes are those of `ResultRecord`."""

    @cached_property
    def verdict(self) -> Verdict:
        return compute_verdict(self.checks)

    @property
    def resolution(self) -> float:
        """The smallest error, in posterior sd, that every claim's sharpest check could have seen."""
        resolutions = [
            np.nan_to_num(row.resolution, nan=np.inf, posinf=np.inf).max() for row in list_decisive_checks(self.checks)
        ]
        return float(max(resolutions, default=np.inf))

    @cached_property
    def idata(self) -> Any:
        """The draws as an ArviZ DataTree, or None if nothing was sampled."""
        from arviz_base import from_dict

        groups = {"posterior": dict(self.draws)}
        if self.diverging is not None:
            groups["sample_stats"] = {"diverging": self.diverging}
        return from_dict(groups, dims=dict(self.dims), coords=dict(self.coords)) if self.draws else None

    def layout(self) -> Layout:
        headline = create_headline(self.resolution, self.seed, self.draws, self.sampler)
        return Layout(self.verdict, headline, [create_table(self.checks)], create_notes(self.checks))

    def to_dataframe(self) -> pd.DataFrame:
        """One line for each element of each check."""
        return create_dataframe(self.checks)

    def to_dict(self) -> dict[str, Any]:
        """As in the command line's JSON."""
        return {
            "verdict": str(self.verdict),
            "resolution": to_json_numbers(self.resolution),
            "seed": self.seed,
            "margin": self.margin,
            "tolerance": self.tolerance,
            "checks": [create_record(check) for check in self.checks],
        }

    @property
    def plottable(self) -> bool:
        """Whether there are draws, a claimed density or estimates of a vector to show."""
        return bool(self.draws or self.curves) or any(
            row.estimator != "posterior" and row.claimed.size > 1 for row in self.checks
        )

    def plot(self, kind: str | None = None, *, var_names: str | Sequence[str] | None = None) -> Figure:
        """A Matplotlib figure: "density", "convergence", "loss" or "elements"; by default, all that apply."""
        from .plots import plot_result

        return plot_result(self, kind, var_names)
