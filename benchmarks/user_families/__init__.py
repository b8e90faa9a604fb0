"""Families of user-style PyMC models, with posterior summaries computed by NumPy and SciPy alone."""

from . import (  # noqa: F401 (importing a group registers its families)
    angles,
    chains,
    change_points,
    clutter,
    conjugate,
    events,
    heavy_tails,
    hierarchies,
    regions,
    regressions,
    signals,
    spikes,
)
from .problem import FAMILIES, Problem, Truth
from .variants import VARIANTS, generate_problem

__all__ = ["FAMILIES", "VARIANTS", "Problem", "Truth", "generate_problem"]
