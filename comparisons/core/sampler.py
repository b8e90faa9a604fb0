"""The records of a Markov chain run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...closed_form.validation import Array
from .reasons import Reason


class SamplerError(RuntimeError):
    def __init__(self, reason: Reason) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return self.reason.text


class NutsOptions(NamedTuple):
    """One NUTS run in the coordinates u, where a point is centre + basis @ u. A 1-D `basis` is a diagonal matrix."""

    centre: Array
    basis: Array
    starts: Array  # u for each chain
    seeds: Sequence[int]
    draws: int
    tune: int
    target_accept: float
    max_tree_depth: int
    max_evaluations: float  # of the gradient, over all chains


@dataclass(frozen=True)
class Chains:
    """The draws of one run.

    Attributes:
        points: Shape (chain, draw, coordinate).
        diverging: Shape (chain, draw).
        evaluation_count: Of the log density, or for Metropolis its sweeps, tuning included.
        large_energy_error_rate: The share of transitions that nearly diverged.
        work: The counted operations of the run. `draw_chains` fills it in.
    """

    points: Array
    diverging: Array
    evaluation_count: int
    sampler: str
    large_energy_error_rate: float = 0.0
    work: float = 0.0
