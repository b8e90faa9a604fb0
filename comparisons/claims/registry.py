"""The registry of the kinds of claim."""

from collections.abc import Callable, Iterable

from .claim import Claim, ClaimContext
from .kinds.absence import create_absence_claims
from .kinds.density import create_density_claims
from .kinds.distribution import create_distribution_claims
from .kinds.modal_ball import create_modal_ball_claims
from .kinds.mode import create_mode_claims
from .kinds.summary import create_summary_claims

CLAIM_FACTORIES: tuple[Callable[[ClaimContext], Iterable[Claim]], ...] = (
    create_summary_claims,
    create_mode_claims,
    create_modal_ball_claims,
    create_absence_claims,
    create_distribution_claims,
    create_density_claims,
)


def create_claims(context: ClaimContext) -> list[Claim]:
    return [claim for factory in CLAIM_FACTORIES for claim in factory(context)]
