"""The data of a comparison, which the plots read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...closed_form.validation import Array
from ..core.check import Check


@dataclass(frozen=True, repr=False, eq=False)
class ResultRecord:
    """The rows of a comparison, and the draws of its last sampling round.

    Attributes:
        checks: One row for each claim and method.
        draws: Arrays of shape (chain, draw, ...) by variable name; empty if nothing was sampled.
        observed: The model's data by name.
        curves: For scalar variables with a claimed density, that density as (grid, density).
        bands: The claimed sd of each variable, where there is one.
    """

    checks: Sequence[Check]
    seed: int
    margin: float
    tolerance: float
    draws: Mapping[str, Array] = field(default_factory=dict)
    sampler: str = ""
    diverging: Array | None = None
    observed: Mapping[str, Array] = field(default_factory=dict)
    curves: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)
    bands: Mapping[str, Array] = field(default_factory=dict)
    epsilon: float | None = None
    dims: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)
