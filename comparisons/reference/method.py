"""The protocol of a method that solves one independent block. `methods.METHODS` lists them."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from ...closed_form.validation import Array
from ..core.estimate import ReferencePosterior, Unavailable
from ..core.reasons import ReasonCode
from ..modes.block_search import BlockProblem
from ..modes.problem import Problem

type Targets = Mapping[str, Array]  # for each variable, the flat indices of the elements that will be asked about

NO_METHOD = Unavailable(ReasonCode.NO_METHOD())


class ReferenceMethod(Protocol):
    def __call__(self, problem: Problem, part: BlockProblem, targets: Targets) -> ReferencePosterior | Unavailable:
        """Fit the posterior of `part`. The elements in `targets` depend on no other coordinates.

        The result is asked a `MarginalQuery` on those elements, or a `LogEvidenceQuery` on `part.density`.
        """


def evaluate_targets(problem: Problem, part: BlockProblem, targets: Targets, points: Array) -> Array:
    """The elements of `targets`, concatenated, at points of the block. Shape (n, element)."""
    values = problem.model.evaluate_quantities(part.density.embed(points), list(targets))
    return np.hstack([values[name].reshape(len(points), -1)[:, elements] for name, elements in targets.items()])
