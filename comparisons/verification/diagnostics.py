"""Whether a set of draws is valid evidence."""

import numpy as np

from ..claims.sample_tests import DrawSet
from ..core.estimate import Support
from ..core.reasons import Reason, ReasonCode
from ..core.sampler import Chains
from ..modes.problem import Problem
from ..reference.mcmc.sampler import SamplerPlan, has_missed_mode
from ..reference.mcmc.unvisited import has_missed_spike

_MAX_R_HAT = 1.02  # 1.01 is usual for one quantity, but hundreds of right ones would exceed it by chance
_MIN_ESS = 100  # below this the standard error is itself too uncertain
_MAX_DIVERGENCE_RATE = 5e-4  # a region that more transitions fail to enter can shift a mean by a margin
# With small steps. A healthy skewed posterior reaches ten times this with the usual ones.
_MAX_LARGE_ENERGY_ERROR_RATE = 2.5e-3


def diagnose_draws(draws: DrawSet) -> Reason | None:
    """What can be seen from the draws alone."""
    for name, summary in draws.summaries.items():
        if not np.isfinite(summary.sd).all():
            return ReasonCode.NON_FINITE_DRAWS(name=name)
        if not np.all(summary.r_hat <= _MAX_R_HAT):  # true for NaN too
            return ReasonCode.HIGH_R_HAT(name=name, r_hat=summary.r_hat.max())
        if summary.ess.min() < _MIN_ESS:
            return ReasonCode.LOW_ESS(name=name, ess=summary.ess.min())
    return None


def diagnose_round(problem: Problem, plan: SamplerPlan, chains: Chains, draws: DrawSet) -> Reason | None:
    """Why a round of our own sampler is invalid, or None if it is valid."""
    if chains.diverging.mean() > _MAX_DIVERGENCE_RATE:
        return ReasonCode.DIVERGENCES(count=chains.diverging.sum(), total=chains.diverging.size)
    # A posterior of high curvature can turn the chains back without any divergence.
    if plan.target_accept_index and chains.large_energy_error_rate > _MAX_LARGE_ENERGY_ERROR_RATE:
        return ReasonCode.LARGE_ENERGY_ERRORS(rate=chains.large_energy_error_rate)
    if reason := diagnose_draws(draws):
        return reason
    for part in problem.parts:
        may_hide_spike = part.block.has_features and part.coverage.support < Support.BOUNDED
        if has_missed_mode(part, chains) or (
            may_hide_spike and has_missed_spike(problem, problem.analysis.get_root_functions(part.block), chains)
        ):
            return ReasonCode.MISSED_MODE()
    return None
