"""How sharp a comparison is, and how much work it may do."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...closed_form import validation as valid
from . import session

FALSE_ALARM_RATE = 1e-3
MARGIN = 0.1
TOLERANCE = 1e-6
MAX_DRAWS = 256_000
FINEST_TOLERANCE = 1e-9  # sd; no method has to resolve more, whatever the tolerance
IMPLIED_TOLERANCE = 1e-3  # sd, for what only follows from another claim, which carries the sharpness
_MIN_DRAWS_PER_CHAIN = 100  # R-hat and the ESS are unreliable on fewer


@dataclass(frozen=True)
class Settings:
    """The arguments of `compare`.

    Attributes:
        follows_precision: Whether `tolerance` is the default, which widens to the precision of the claim and the model.
    """

    margin: float
    tolerance: float
    seed: int
    sampling: Literal["always", "if needed", "never"]
    chains: int = 4
    max_draws: int = MAX_DRAWS
    false_alarm_rate: float = FALSE_ALARM_RATE
    follows_precision: bool = True


def read_seed(seed: int | None) -> int:
    return session.runner.seed if seed is None else valid.integer("seed", seed, 0)


def read_settings(
    margin: float, tolerance: float | None, seed: int | None, sample: bool, chains: int = 4, max_draws: int = MAX_DRAWS
) -> Settings:
    if not isinstance(sample, bool | np.bool_):
        raise valid.InputError(f"sample must be True or False, not {sample!r}")
    given_tolerance = TOLERANCE if tolerance is None else valid.scalar("tolerance", tolerance)
    chains = valid.integer("chains", chains, 2)
    return Settings(
        margin=valid.positive_scalar("margin", margin),
        tolerance=valid.non_negative("tolerance", np.asarray(given_tolerance)).item(),
        seed=read_seed(seed),
        sampling="always" if sample else "never",
        chains=chains,
        max_draws=valid.integer("max_draws", max_draws, _MIN_DRAWS_PER_CHAIN * chains),
        follows_precision=tolerance is None,
    )
