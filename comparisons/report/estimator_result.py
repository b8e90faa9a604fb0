"""The result of `check_estimator` and `rank_estimators`, and its layout."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..core.verdict import Verdict
from .base_result import BaseResult
from .comparison import format_error
from .layout import Layout, Table
from .result import Result

if TYPE_CHECKING:
    import pandas as pd

_MAX_PRINTED_VALUES = 2000  # a larger data set is shown as the expression that retrieves it
_NEGLIGIBLE_EXCESS = 1e-9  # relative to the risk: the rounding error of an optimal estimator


class Risk(NamedTuple):
    """The mean loss of an estimator, and its paired excess over the optimal one, with their standard errors."""

    estimator: str
    loss: str
    risk: float
    risk_se: float
    excess: float
    excess_se: float


class Bias(NamedTuple):
    estimator: str
    element: str
    bias: float
    bias_se: float


@dataclass(frozen=True)
class Counterexample:
    """A data set on which an estimator failed or could not be checked."""

    data: Mapping[str, Any]
    origin: str  # "simulated", "extreme", "constructed" or "supplied"
    reason: str
    result: Result | None  # None if there was no estimate, or no valid posterior, to compare


@dataclass(frozen=True, repr=False, eq=False)
class EstimatorResult(BaseResult):
    """The verdict over all data sets, and the Bayes risks from the plain simulations.

    Attributes:
        checked, planned: The numbers of distinct data sets that were checked, and that were to be checked.
        simulations: The number of plain simulations from which the risks are estimated.
        resolution: The largest over the data sets, in posterior sd.
        stopped: Why the study ended early, if it did.
    """

    claimed: Sequence[str]
    failures: Sequence[Counterexample]
    undecided: Sequence[Counterexample]
    checked: int
    planned: int
    resolution: float
    risks: Sequence[Risk]
    biases: Sequence[Bias]
    simulations: int
    epsilon: float
    seed: int
    stopped: str = ""
    notes: Sequence[str] = ()

    @property
    def verdict(self) -> Verdict:
        if self.failures:
            return Verdict.DISAGREE
        is_complete = self.claimed and self.checked and not (self.undecided or self.stopped)
        return Verdict.AGREE if is_complete else Verdict.INCONCLUSIVE

    def layout(self) -> Layout:
        tables, notes = _describe_first_counterexample(self)
        if self.risks:
            tables.append(_build_risk_table(self))
        if self.stopped:
            notes.append(f"Stopped early: {self.stopped}, after {self.checked:,} of {self.planned:,} data sets.")
        headline = "a ranking: nothing was claimed"
        if self.claimed:
            headline = f"{', '.join(self.claimed)} on {self.checked:,} distinct data sets"
        if 0 < self.resolution < np.inf:
            headline += f", resolution {format_error(self.resolution)} sd"
        return Layout(self.verdict, f"{headline}, seed {self.seed}", tables, [*notes, *self.notes])

    def to_dataframe(self) -> pd.DataFrame:
        """The risks: one row for each estimator and loss, lowest risk first."""
        import pandas as pd

        return pd.DataFrame(self.risks, columns=list(Risk._fields))


def _format_as_code(data: Mapping[str, Any]) -> str:
    """A Python expression that evaluates to `data` without rounding."""
    entries = []
    for name, value in data.items():
        literal = repr(np.asarray(value).tolist())
        entries.append(f"{name!r}: np.array({literal})" if np.ndim(value) else f"{name!r}: {literal}")
    return "{" + ", ".join(entries) + "}"


def _format_with_error(value: float, standard_error: float) -> str:
    return f"{value:.4g} ± {standard_error:.2g}" if np.isfinite(value) else "undefined"


def _describe_first_counterexample(result: EstimatorResult) -> tuple[list[Table], list[str]]:
    attribute, label = ("failures", "Wrong") if result.failures else ("undecided", "Undecided")
    if not (counterexamples := getattr(result, attribute)):
        return [], []
    first = counterexamples[0]
    is_large = sum(np.size(value) for value in first.data.values()) > _MAX_PRINTED_VALUES
    notes = [
        f"{label} on {len(counterexamples):,} of {result.checked:,} data sets. The first ({first.origin}):",
        f"data = result.{attribute}[0].data" if is_large else f"data = {_format_as_code(first.data)}",
    ]
    if first.reason:
        notes.append(first.reason)
    if first.result is None:
        return [], notes
    layout = first.result.layout()
    tables = [Table(table.columns, table.rows, "On the data set below") for table in layout.tables]
    return tables, [*notes, *layout.notes]


def _build_risk_table(result: EstimatorResult) -> Table:
    def format_largest_bias(estimator: str) -> str:
        biases = [row for row in result.biases if row.estimator == estimator]
        largest = max(biases, key=lambda row: abs(row.bias) / (row.bias_se or np.inf))
        return f"{_format_with_error(largest.bias, largest.bias_se)} in {largest.element}"

    rows = [
        [
            f"{row.loss} (ε = {result.epsilon:g})" if row.loss == "uniform" else row.loss,
            row.estimator,
            _format_with_error(row.risk, row.risk_se),
            "0"
            if abs(row.excess) < _NEGLIGIBLE_EXCESS * abs(row.risk)
            else _format_with_error(row.excess, row.excess_se),
            format_largest_bias(row.estimator) if row.loss == "squared" else "",
        ]
        for row in result.risks
    ]
    title = f"Bayes risk ± standard error, from {result.simulations:,} plain simulations"
    return Table(("loss", "estimator", "risk", "paired excess over the optimum", "bias"), rows, title)
