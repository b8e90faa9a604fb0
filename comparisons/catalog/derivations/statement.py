"""A statement is a function from a random generator to inequalities that must hold."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...core.settings import read_seed
from ...core.verdict import Verdict, combine_verdicts
from ...report.base_result import BaseResult
from ...report.layout import Layout, Table
from ..case import get_source

ROUNDING_TOLERANCE = 1e-9  # relative; allows for inverting matrices of moderate condition
_CRITICAL_Z = 5.5  # standard errors: chance alone exceeds this once in 25 million

type StatementCheck = Callable[[np.random.Generator], Iterable[Inequality]]


class Inequality(NamedTuple):
    """One row of a statement's result: `value` must be in `relation`, "≤" or ">", to `bound`."""

    label: str
    value: float
    relation: str
    bound: float
    verdict: Verdict
    method: str = "numerical"
    note: str = ""


def decide_verdict(holds: bool, *, is_conclusive: bool = True) -> Verdict:
    if not is_conclusive:
        return Verdict.INCONCLUSIVE
    return Verdict.AGREE if holds else Verdict.DISAGREE


def check_below(label: str, value: ArrayLike, bound: float, method: str = "numerical") -> Inequality:
    largest = float(np.asarray(value).max())
    return Inequality(label, largest, "≤", bound, decide_verdict(largest <= bound), method)


def check_above(label: str, value: ArrayLike, bound: float, method: str = "numerical") -> Inequality:
    least = float(np.asarray(value).min())
    return Inequality(label, least, ">", bound, decide_verdict(least > bound), method)


def compute_relative_difference(left: ArrayLike, right: ArrayLike) -> float:
    return float(np.abs(np.subtract(left, right)).max() / np.abs(right).max())


def check_equal(label: str, left: ArrayLike, right: ArrayLike, bound: float = ROUNDING_TOLERANCE) -> Inequality:
    return check_below(f"{label} (relative difference)", compute_relative_difference(left, right), bound)


def _compute_z_scores(samples: np.ndarray) -> np.ndarray:
    return samples.mean(axis=0) / samples.std(axis=0, ddof=1) * np.sqrt(len(samples))


def check_zero_mean(label: str, samples: np.ndarray) -> Inequality:
    return check_below(f"{label} (|z|)", np.abs(_compute_z_scores(samples)), _CRITICAL_Z, "sampled")


def check_positive_mean(label: str, samples: np.ndarray) -> Inequality:
    """Inconclusive if the mean of `samples` does not differ significantly from 0."""
    z = float(_compute_z_scores(samples).min())
    verdict = decide_verdict(z > _CRITICAL_Z, is_conclusive=abs(z) > _CRITICAL_Z)
    return Inequality(f"{label} (z)", z, ">", _CRITICAL_Z, verdict, "sampled")


@dataclass(frozen=True, repr=False)
class StatementResult(BaseResult):
    inequalities: Sequence[Inequality]
    description: str
    seed: int

    @property
    def verdict(self) -> Verdict:
        return combine_verdicts(inequality.verdict for inequality in self.inequalities)

    def layout(self) -> Layout:
        rows = [[m.label, f"{m.value:.2g}", f"{m.relation} {m.bound:.2g}", str(m.verdict)] for m in self.inequalities]
        notes = [inequality.note for inequality in self.inequalities if inequality.note]
        return Layout(self.verdict, "", [Table(("", "measured", "must be", "verdict"), rows, self.description)], notes)

    def to_dict(self) -> dict[str, Any]:
        checks = [
            inequality._asdict()
            | {"estimator": "posterior", "value": inequality.value if np.isfinite(inequality.value) else None}
            for inequality in self.inequalities
        ]
        return {
            "verdict": str(self.verdict),
            "statement": self.description,
            "seed": self.seed,
            "checks": checks,
        }


@dataclass(frozen=True)
class Statement:
    """A statement of the theory. Its description is the docstring of `check`, and its group is that function's module.

    Attributes:
        name: The name on the command line. It also selects the random stream, so changing it changes the inputs.
        formulas: For the report, as lines of TeX.
    """

    name: str
    check: StatementCheck
    formulas: Sequence[str]
    figures: Sequence[Any] = ()

    @property
    def group(self) -> str:
        return self.check.__module__.rpartition(".")[2]

    @property
    def description(self) -> str:
        return " ".join((inspect.getdoc(self.check) or "").split())

    def get_sources(self) -> dict[str, str]:
        return {"The check": "def " + get_source(self.check).partition("\ndef ")[2]}

    def run(self, seed: int | None = None) -> StatementResult:
        seed = read_seed(seed)
        rng = np.random.default_rng([seed, *self.name.encode()])
        return StatementResult(list(self.check(rng)), self.description, seed)


def define_statement(name: str, *formulas: str) -> Callable[[StatementCheck], Statement]:
    """A decorator that turns a check into a `Statement`."""
    return lambda check: Statement(name, check, formulas)
