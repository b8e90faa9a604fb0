"""Seeded problems, and the variants of a problem under which no verdict may change."""

import zlib
from dataclasses import replace
from functools import partial

import numpy as np
import pymc as pm
from scipy import stats

from .problem import FAMILIES, Problem, Units, draw_log_uniform
from .summaries import summarize_distribution

VARIANTS = ("plain", "extended", "reordered", "rescaled")
RANDOM_STREAMS = ("problem", "units", "other units", "claims", "checker", "other checker")


def create_rng(family: str, seed: int, index: int, stream: str) -> np.random.Generator:
    """Return a generator that does not depend on which other families or problems are run."""
    return np.random.default_rng([seed, zlib.crc32(family.encode()), index, RANDOM_STREAMS.index(stream)])


def draw_units(rng: np.random.Generator) -> Units:
    """Draw scales from 1e-3 to 1e3, and an offset of 0.1 to 1,000 times the scale."""
    scale, input_scale = draw_log_uniform(rng, 1e-3, 1e3, 2)
    return Units(scale, scale * rng.choice([-1, 1]) * draw_log_uniform(rng, 0.1, 1e3), input_scale)


def add_independent_variable(problem: Problem) -> Problem:
    """Add a Gamma(3, rate 2) variable on which nothing depends. Its mode is 1."""
    has_map = any(truth.map is not None for truth in problem.truths.values())
    truth = summarize_distribution(stats.gamma(3, scale=1 / 2)).add_map(1.0 if has_map else None)
    return replace(
        problem,
        priors={"independent": partial(pm.Gamma, alpha=3, beta=2)} | problem.priors,
        define_model=lambda independent, **variables: problem.define_model(**variables),
        truths=problem.truths | {"independent": truth},
    )


def generate_problem(family: str, seed: int, index: int, variant: str = "plain") -> Problem | None:
    """Return problem `index` of `family`, or None where `variant` would equal the plain problem."""
    units = draw_units(create_rng(family, seed, index, "other units" if variant == "rescaled" else "units"))
    problem = FAMILIES[family](create_rng(family, seed, index, "problem"), units)
    match variant:
        case "plain":
            return problem
        case "extended":
            return add_independent_variable(problem)
        case "reordered":
            return replace(problem, priors=dict(reversed(problem.priors.items()))) if len(problem.priors) > 1 else None
        case "rescaled":
            return problem if problem.has_units else None
    raise ValueError(f"variant must be one of {VARIANTS}, got {variant!r}")
