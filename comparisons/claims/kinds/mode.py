"""A claimed joint mode (MAP)."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ....closed_form.validation import Array
from ...core.check import ClaimKey
from ...core.estimate import Basis, Estimate, JointModeQuery, ReferencePosterior, Support, Unavailable, select_elements
from ...core.reasons import ReasonCode
from ...core.sampler import Chains
from ...core.settings import FINEST_TOLERANCE, IMPLIED_TOLERANCE
from ...core.space import wrap_angle
from ...modes.block_search import BlockProblem
from ...modes.map_optimizer import Optimum
from ...reference.optimization import ModePosterior, carries_mode, has_missed_maximum, refine_draws
from ...reference.posterior import Reference
from ..claim import Claim, ClaimContext, Comparison
from ..sample_tests import DrawSet

_SAMPLED = Basis(Support.SAMPLED, ": the best draw, refined on the model's density")


def split_answer(answer: Estimate | Unavailable, claimed: Mapping[str, Array]) -> dict[str, Estimate | Unavailable]:
    """An answer for the concatenated variables of `claimed`, by variable."""
    if isinstance(answer, Unavailable):
        return dict.fromkeys(claimed, answer)
    stops = np.cumsum([value.size for value in claimed.values()])
    return {
        name: select_elements(answer, slice(stop - claimed[name].size, stop))
        for name, stop in zip(claimed, stops, strict=True)
    }


@dataclass(frozen=True)
class ModeClaim(Claim):
    claimed: Mapping[str, Array]
    angles: Mapping[str, float]
    tolerance: float
    margin: float

    @property
    def values(self) -> Mapping[ClaimKey, Array]:
        return {ClaimKey(name, "map"): value for name, value in self.claimed.items()}

    @property
    def is_always_sampled(self) -> bool:
        return True

    def _ask(self, reference: Reference, posterior: ReferencePosterior) -> dict[str, Estimate | Unavailable]:
        """A nonlinear Deterministic beside all free variables, as `pm.find_MAP` returns it, may be its value there."""
        nonlinear = {name for name in self.claimed if not carries_mode(reference.problem, name)}
        is_complete = self.claimed.keys() >= reference.problem.model.free.keys()
        claimed = {
            name: wrap_angle(value, self.angles[name]) if name in self.angles else value
            for name, value in self.claimed.items()
            if is_complete or name not in nonlinear
        }
        answers = split_answer(posterior.estimate(JointModeQuery(claimed, self.tolerance)), claimed) if claimed else {}
        for name, answer in answers.items():
            if isinstance(answer, Estimate) and name in nonlinear:
                answers[name] = replace(answer, cannot_refute=ReasonCode.NONLINEAR_MODE())
            elif isinstance(answer, Estimate) and name in self.angles:
                answers[name] = replace(answer, value=wrap_angle(answer.value, self.claimed[name].ravel() - np.pi))
        unavailable = Unavailable(ReasonCode.NONLINEAR_MODE(), "optimisation")
        return {name: answers.get(name, unavailable) for name in self.claimed}

    def compare(self, reference: Reference) -> list[Comparison]:
        answers = self._ask(reference, reference)
        return [Comparison(key, value, answers[key.variable]) for key, value in self.values.items()]

    def compare_after_sampling(self, reference: Reference, chains: Chains, draws: DrawSet) -> list[Comparison]:
        """The best draws are refined. They also give the scale, and may lead the optimiser to a higher maximum."""
        problem, from_draws = reference.problem, dict[BlockProblem, list[Optimum]]()

        def get_sampled_optima(part: BlockProblem) -> list[Optimum]:
            if part not in from_draws:
                from_draws[part] = refine_draws(problem, part, chains.points)
            return from_draws[part]

        def get_all_optima(part: BlockProblem) -> list[Optimum]:
            return [*reference.get_optima(part), *get_sampled_optima(part)]

        def get_scale(name: str) -> Array:
            return reference.get_scale(name) if name in self.angles else draws.get_scale(name)

        answers = self._ask(reference, ModePosterior(problem, get_sampled_optima, get_scale))
        others = [part for part in from_draws if not part.block.is_gaussian]
        has_missed = any(has_missed_maximum(part, from_draws[part], reference.get_optima(part)) for part in others)
        comparisons = []
        for key, value in self.values.items():
            answer = answers[key.variable]
            if isinstance(answer, Unavailable):
                continue
            # Refinement is as sharp as a deterministic check, but a sampled row need only reach the margin.
            answer = replace(
                answer, method="sampled", basis=_SAMPLED, refutation_basis=None, rounding=self.margin * answer.scale
            )
            if has_missed:
                answer = replace(
                    answer, cannot_confirm=ReasonCode.MISSED_MAXIMUM(), cannot_refute=ReasonCode.MISSED_MAXIMUM()
                )
            comparisons.append(
                Comparison(key, value, answer, diagnostics={"marginal_mode": draws.summaries[key.variable].mode})
            )
        if any(reference.get_computed_scale(name) is None for name in self.claimed) or any(
            p.partition is None and not p.block.is_concave for p in others
        ):
            answers = self._ask(reference, ModePosterior(problem, get_all_optima, get_scale))
            comparisons += [Comparison(key, value, answers[key.variable]) for key, value in self.values.items()]
        return comparisons


def create_mode_claims(context: ClaimContext) -> Iterator[Claim]:
    specification, settings = context.specification, context.settings
    if claimed := specification.estimates["map"]:
        is_implied = all(("map", name) in specification.implied for name in claimed)
        tolerance = max(settings.tolerance, IMPLIED_TOLERANCE if is_implied else FINEST_TOLERANCE)
        yield ModeClaim(claimed, context.space.angles, tolerance, settings.margin)
