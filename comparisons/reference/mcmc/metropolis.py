"""Metropolis-Hastings for what NUTS cannot sample: discrete variables, jumps, separated modes, or no gradient.

All chains move in one batch. A sweep applies several kernels, each of which leaves the posterior invariant (Tierney,
1994): one move of each discrete coordinate, random-walk steps, and independent proposals from the known modes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ....closed_form.validation import Array
from ...core.model import LogDensity, Model
from ...core.sampler import Chains
from ...modes.mode import Mode
from ...numerics.newton import shift_points

_MAX_WALK_STEPS = 12  # per sweep; fewer dimensions take two each
_INDEPENDENT_STEPS = 4  # per sweep, for each block of the proposal
_WALK_ACCEPT_RATE, _DISCRETE_ACCEPT_RATE = 0.3, 0.35  # between the optima for one dimension and for many
_LOG_STEP_RANGE = (-3, 30)  # of a discrete move's mean length
_EXTRA_DEGREES_OF_FREEDOM = 4  # of the proposal's Student t, beyond its dimension: heavy tails, yet a fair fit
_UNIFORM_WEIGHT = 0.3  # of the proposal is spread evenly over the modes, since their Laplace masses can be far off
_PROPOSAL_BATCH_SWEEPS = 64
_MIN_STEP_COST = 200_000  # operations: the proposal, the acceptance test and the call of a small log density

_GAIN, _GAIN_DELAY, _GAIN_EXPONENT = 3, 10, 0.6  # of the adaptation; it decays slowly enough to cross many decades


class ModeMixture:
    """A mixture of Student t distributions, one at each mode, over the given `coordinates` of a point."""

    def __init__(self, modes: Sequence[Mode], coordinates: Array) -> None:
        self.coordinates, self._modes = coordinates, modes
        self._dimension = len(modes[0].basis)
        self._degrees_of_freedom = self._dimension + _EXTRA_DEGREES_OF_FREEDOM
        log_masses = np.array([mode.log_mass for mode in modes])
        self._weights = (1 - _UNIFORM_WEIGHT) * special.softmax(log_masses) + _UNIFORM_WEIGHT / len(modes)
        self._log_peaks = np.log(self._weights) - log_masses + [mode.log_density for mode in modes]
        self._centres = np.array([mode.point for mode in modes])
        self._bases = np.array([mode.basis for mode in modes])
        self._whiteners = np.linalg.inv(self._bases)

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        chosen = rng.choice(len(self._modes), count, p=self._weights)
        u = rng.standard_normal((count, self._dimension))
        u *= np.sqrt(self._degrees_of_freedom / rng.chisquare(self._degrees_of_freedom, (count, 1)))
        for index, basis in enumerate(self._bases):  # a basis for each draw would take count × dimension² of memory
            u[chosen == index] = u[chosen == index] @ basis.T
        return shift_points(self._centres[chosen], u)

    def compute_log_density(self, points: Array) -> Array:
        """Up to a constant. A mode contributes only to the points that have its discrete values."""
        offsets = points - self._centres[:, None]
        squares = np.square(offsets[..., : self._dimension] @ self._whiteners.mT).sum(axis=-1)
        terms = -(self._degrees_of_freedom + self._dimension) / 2 * np.log1p(squares / self._degrees_of_freedom)
        terms = np.where(offsets[..., self._dimension :].any(axis=-1), -np.inf, terms + self._log_peaks[:, None])
        return np.logaddexp.reduce(terms, axis=0)


class _State:
    """The chains' current points, and the Metropolis-Hastings test."""

    def __init__(self, density: LogDensity, starts: Array, rng: np.random.Generator) -> None:
        self._density, self._rng = density, rng
        self.points, self.log_densities = starts.copy(), density.log_density(starts)

    def attempt(
        self, proposals: Array, log_hastings_ratio: Array | float = 0.0, log_densities: Array | None = None
    ) -> Array:
        """Move the chains whose proposals are accepted, and return which those are."""
        if log_densities is None:
            is_allowed = ((proposals >= self._density.limits[0]) & (proposals <= self._density.limits[1])).all(axis=1)
            evaluated = self._density.log_density(np.where(is_allowed[:, None], proposals, self.points))
            log_densities = np.where(is_allowed, evaluated, -np.inf)
        is_accepted = (
            -self._rng.standard_exponential(len(proposals)) < log_densities - self.log_densities + log_hastings_ratio
        )
        self.points[is_accepted], self.log_densities[is_accepted] = proposals[is_accepted], log_densities[is_accepted]
        return is_accepted


def _propose_discrete(points: Array, index: int, limits: Array, mean_steps: Array, rng: np.random.Generator) -> Array:
    """A symmetric geometric step. In a finite range it wraps around, and half the time goes to any value."""
    proposals, (lower, upper) = points.copy(), limits[:, index]
    steps = rng.choice([-1, 1], len(points)) * rng.geometric(1 / (1 + mean_steps))
    if (value_count := upper - lower + 1) < np.inf:
        steps = np.where(rng.random(len(points)) < 0.5, rng.integers(0, int(value_count), len(points)), steps)
        proposals[:, index] = lower + (points[:, index] - lower + steps) % value_count
    else:
        proposals[:, index] += steps
    return proposals


class _Proposals(NamedTuple):
    """Independent proposals for several sweeps. Each array has the leading axes (sweep, step, chain)."""

    values: Array
    log_proposal_densities: Array
    log_densities: Array | None  # known in advance only if a proposal replaces the whole point


def _draw_proposals(
    density: LogDensity, mixture: ModeMixture, chain_count: int, rng: np.random.Generator
) -> _Proposals:
    shape = (_PROPOSAL_BATCH_SWEEPS, _INDEPENDENT_STEPS, chain_count)
    values = mixture.draw(rng, int(np.prod(shape)))
    is_whole_point = len(mixture.coordinates) == density.coordinate_count
    log_densities = density.log_density(values).reshape(shape) if is_whole_point else None
    return _Proposals(values.reshape(*shape, -1), mixture.compute_log_density(values).reshape(shape), log_densities)


def _attempt_independent(state: _State, mixture: ModeMixture, proposals: _Proposals, sweep: int) -> None:
    current = mixture.compute_log_density(state.points[:, mixture.coordinates])
    for step in range(_INDEPENDENT_STEPS if proposals.log_densities is not None else 1):
        points, proposed = state.points.copy(), proposals.log_proposal_densities[sweep, step]
        points[:, mixture.coordinates] = proposals.values[sweep, step]
        known = None if proposals.log_densities is None else proposals.log_densities[sweep, step]
        current = np.where(state.attempt(points, current - proposed, known), proposed, current)


def estimate_sweep_cost(model: Model, mixtures: Sequence[ModeMixture], chain_count: int) -> float:
    """The work of one sweep in one chain, in operations.

    Proposals of whole points are evaluated in advance, many sweeps at a time, so they share one call.
    """
    step_count = model.coordinate_count - model.continuous_count + min(2 * model.continuous_count, _MAX_WALK_STEPS)
    is_in_advance = any(len(mixture.coordinates) == model.coordinate_count for mixture in mixtures)
    further_cost = is_in_advance * (_INDEPENDENT_STEPS - 1) * model.operation_count
    return (step_count + len(mixtures)) * estimate_evaluation_cost(model, chain_count) + further_cost


def estimate_evaluation_cost(model: Model, chain_count: int) -> float:
    """The work of one step in one chain, in operations."""
    return model.operation_count + max(model.call_cost, _MIN_STEP_COST) / chain_count


def sample_metropolis(
    density: LogDensity,
    basis: Array,
    mixtures: Sequence[ModeMixture],
    starts: Array,
    rng: np.random.Generator,
    *,
    draws: int,
    tune: int,
) -> Chains:
    """One chain from each of `starts`. Step sizes adapt by Robbins-Monro during `tune` sweeps, and are then fixed.

    Args:
        basis: Shapes the random-walk steps. Shape (continuous_count, continuous_count).
        mixtures: Independent proposals, each for one independent block.
    """
    dimension, chain_count = density.continuous_count, len(starts)
    state, walk_steps = _State(density, starts, rng), min(2 * dimension, _MAX_WALK_STEPS)
    discrete_log_steps = np.zeros((density.coordinate_count - dimension, chain_count))
    walk_log_steps = np.full(chain_count, -np.log(max(dimension, 1)) / 2)
    points = np.empty((chain_count, draws, density.coordinate_count))
    for sweep in range(tune + draws):
        gain = _GAIN / (_GAIN_DELAY + sweep) ** _GAIN_EXPONENT if sweep < tune else 0
        for index, log_steps in enumerate(discrete_log_steps, start=dimension):
            is_accepted = state.attempt(_propose_discrete(state.points, index, density.limits, np.exp(log_steps), rng))
            log_steps[:] = np.clip(log_steps + gain * (is_accepted - _DISCRETE_ACCEPT_RATE), *_LOG_STEP_RANGE)
        for _ in range(walk_steps):
            steps = np.exp(walk_log_steps)[:, None] * rng.standard_normal((chain_count, dimension)) @ basis.T
            walk_log_steps += gain * (state.attempt(shift_points(state.points, steps)) - _WALK_ACCEPT_RATE) / walk_steps
        if sweep % _PROPOSAL_BATCH_SWEEPS == 0:
            batches = [_draw_proposals(density, mixture, chain_count, rng) for mixture in mixtures]
        for mixture, proposals in zip(mixtures, batches, strict=True):
            _attempt_independent(state, mixture, proposals, sweep % _PROPOSAL_BATCH_SWEEPS)
        if sweep >= tune:
            points[:, sweep - tune] = state.points
    return Chains(points, np.zeros((chain_count, draws), dtype=bool), (tune + draws) * chain_count, "Metropolis")
