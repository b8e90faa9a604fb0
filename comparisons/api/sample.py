"""`sample_posterior`: draws from a model, with no claim and no diagnosis."""

from math import prod
from typing import Any

from ...closed_form import validation as valid
from ...closed_form.validation import Array, InputError
from ..backend.model import CompiledModel, build_model
from ..core.settings import read_seed
from ..modes.problem import create_problem
from ..numerics.threads import limit_blas_threads
from ..reference.mcmc.memory import describe_memory_shortfall
from ..reference.mcmc.sampler import DEFAULT_TUNE, MIN_TUNE, draw_chains, plan_first_round


def sample_posterior(
    model: Any, *, draws: int = 1000, chains: int = 4, tune: int = DEFAULT_TUNE, seed: int | None = None
) -> dict[str, Array]:
    """Fresh draws of every free variable and Deterministic, of shape (chain, draw, ...), with no diagnosis.

    A model that differs from an earlier one only in its numbers is not compiled again, so a function that rebuilds the
    model can follow a slider.
    """
    draws, chains = valid.integer("draws", draws, 1), valid.integer("chains", chains, 1)
    tune, compiled = valid.integer("tune", tune, MIN_TUNE), CompiledModel(build_model(model))
    if shortfall := describe_memory_shortfall(chains * draws, sum(prod(compiled.get_shape(n)) for n in compiled.names)):
        raise InputError(f"draws would not fit in memory: {shortfall}")
    with limit_blas_threads():
        problem = create_problem(compiled, [read_seed(seed)])
        if any(part.is_improper for part in problem.parts):
            raise InputError("model has an improper posterior, which cannot be sampled")
        points = draw_chains(problem, plan_first_round(problem), chains, draws, tune=tune).points
        return compiled.evaluate_quantities(points, compiled.names)
