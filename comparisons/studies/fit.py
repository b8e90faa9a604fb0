"""One simulation of a calibration: fit the data, and rank the truth among the draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...closed_form import Posterior
from ...closed_form.validation import Array, InputError
from ..claims.parsing.arguments import read_claim
from ..claims.parsing.draws import SuppliedDraws
from ..core.model import Model
from ..core.sampler import SamplerError
from ..numerics.summaries import compute_ess
from .estimates import contains_nonfinite
from .model_factory import Data, ModelFactory
from .ranks import compute_fractional_ranks
from .simulation import Simulation
from .trial import sample_reference_posterior
from .user_functions import DataFunction, UserFunctionError

# 100 possible ranks resolve an ECDF ten times more finely than the default bound.
_RANKED_DRAW_COUNT = 99
# Below this, the estimate of the effective sample size is itself unreliable.
_MIN_ESS = 10
# Each further attempt of the reference sampler multiplies the number of draws.
_MAX_ATTEMPTS, _DRAW_GROWTH = 3, 4


class FitFailure(NamedTuple):
    reason: str


class _FitError(Exception):
    """One fit failed. In contrast to InputError, it does not end the calibration."""


class DrawSource(Protocol):
    def draw(self, model: Model, data: Data, seed: Sequence[int], rng: np.random.Generator) -> Array:
        """Nearly independent constrained vectors, of shape (draw, element)."""


def thin_chains(chains: Array, max_count: int) -> Array | None:
    """Thin (chain, draw, element) to half its least effective sample size. None if that size is too small."""
    ess = float(compute_ess(np.moveaxis(chains, 2, 0)).min())
    if not ess >= _MIN_ESS:  # also for NaN
        return None
    draws = chains.reshape(-1, chains.shape[2])
    count = int(min(max_count, ess / 2, len(draws)))
    return draws[np.linspace(0, len(draws) - 1, count).astype(int)]


def _require_draws(draws: Array | None) -> Array:
    if draws is None:
        raise _FitError(f"an effective sample size under {_MIN_ESS}")
    return draws


@dataclass(frozen=True)
class ReferenceSampler:
    factory: ModelFactory
    chains: int
    draws: int
    tune: int

    def draw(self, model: Model, data: Data, seed: Sequence[int], rng: np.random.Generator) -> Array:
        for attempt in range(_MAX_ATTEMPTS):
            try:
                chains = sample_reference_posterior(
                    model,
                    self.factory.prior_points,
                    seed,
                    chains=self.chains,
                    draws=self.draws * _DRAW_GROWTH**attempt,
                    tune=self.tune,
                    attempt=attempt,
                )
            except (SamplerError, InputError) as error:
                raise _FitError(str(error)) from error
            if (draws := thin_chains(chains, _RANKED_DRAW_COUNT)) is not None:
                break
        return _require_draws(draws)


@dataclass(frozen=True)
class UserSampler:
    function: DataFunction

    def draw(self, model: Model, data: Data, seed: Sequence[int], rng: np.random.Generator) -> Array:
        returned = self.function(data | {"rng": rng})
        shapes = {name: model.get_shape(name) for name in model.free}
        try:
            chains = SuppliedDraws(returned, "sampler's result").chains_of(shapes, model.space)
        except InputError as error:
            if contains_nonfinite(returned):
                raise _FitError("sampler returned NaN or infinity") from error
            raise
        return _require_draws(thin_chains(model.flatten(chains), _RANKED_DRAW_COUNT))


def _has_invalid_parameters(claim: Any) -> bool:
    """SciPy accepts invalid parameters, and returns NaN from all methods."""
    if isinstance(claim, Posterior):
        return contains_nonfinite(claim.mmae)
    if isinstance(claim, Mapping):
        return any(map(_has_invalid_parameters, claim.values()))
    return callable(getattr(claim, "median", None)) and contains_nonfinite(claim.median())


@dataclass(frozen=True)
class UserPosterior:
    function: DataFunction

    def draw(self, model: Model, data: Data, seed: Sequence[int], rng: np.random.Generator) -> Array:
        returned = self.function(data | {"rng": rng})
        try:
            draws = read_claim(model.space, returned).draws(rng, _RANKED_DRAW_COUNT)
        except InputError as error:
            if _has_invalid_parameters(returned):
                raise _FitError(str(error)) from error
            raise
        if missing := [name for name in model.free if name not in draws]:
            raise InputError(f"posterior's result has no distribution for {missing[0]}")
        return model.flatten(draws)


@dataclass(frozen=True)
class RankTask:
    """Maps a numbered simulation to the ranks of the free variables' elements and of the log likelihood."""

    factory: ModelFactory
    source: DrawSource
    seed: int

    def __call__(self, item: tuple[int, Simulation]) -> Array | FitFailure:
        index, (truth, data) = item
        rng = np.random.default_rng([self.seed, index])
        try:
            model = self.factory.get_model(data)
        except InputError as error:
            return FitFailure(str(error))
        try:
            draws = self.source.draw(model, data, [self.seed, index], rng)
        except (_FitError, UserFunctionError) as error:
            return FitFailure(str(error))
        values = np.vstack([model.flatten(truth), draws])
        values = np.column_stack([values, model.only(likelihood=True).log_density_constrained(values)])
        return compute_fractional_ranks(values[0], values[1:], rng)
