"""A discrete block with small treewidth, such as a Markov chain, solved by sum-product elimination."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from ...closed_form.validation import EPS, Array
from ..core.estimate import (
    MIN_SCALE_PER_RANGE,
    Basis,
    Estimate,
    LogEvidenceQuery,
    MarginalQuery,
    Query,
    Statistic,
    Support,
    Unavailable,
)
from ..modes.block_search import BlockProblem, FactorGraph
from ..modes.problem import Problem
from ..numerics import elimination
from .method import NO_METHOD, Targets, evaluate_targets
from .quadrature.distributions import DiscreteDistribution

_METHOD = "elimination"
_BASIS = Basis(Support.PROVED, ": sum-product elimination over all states")
_MAX_ENUMERATED_STATES = 4096  # a smaller block is enumerated, which serves every function of it


@dataclass(frozen=True)
class EliminationPosterior:
    """Answers for the elements that depend on a single coordinate."""

    problem: Problem
    part: BlockProblem
    graph: FactorGraph

    @cached_property
    def _marginals(self) -> list[Array]:
        return elimination.compute_marginals(*self.graph)

    @property
    def _error(self) -> float:
        """Of any probability: that of the log density, and of one operation on it for each variable."""
        return self.part.search.noise + 4 * EPS * len(self.graph.sizes)

    def estimate(self, query: Query) -> Estimate | Unavailable:
        if isinstance(query, LogEvidenceQuery):
            mode, density = self.part.search.modes[0], self.part.density
            log_ratio = elimination.compute_log_sum(*self.graph, (mode.point - density.limits[0]).astype(int))
            error = np.array([self._error])
            return Estimate(np.array([mode.log_density + log_ratio]), error, error, np.ones(1), _METHOD, _BASIS)
        if not isinstance(query, MarginalQuery) or query.elements is None:
            return NO_METHOD
        dependence = self.problem.analysis.get_dependence(query.variable)[
            np.ix_(self.part.block.coordinates, query.elements)
        ]
        if dependence.sum(axis=0).max() > 1:
            return NO_METHOD
        lower, upper = self.part.density.limits
        states = np.minimum(lower + np.arange(self.graph.sizes.max())[:, None], upper)
        values = evaluate_targets(self.problem, self.part, {query.variable: query.elements}, states)
        results = []
        for index, coordinate in enumerate(dependence.argmax(axis=0)):
            masses = self._marginals[coordinate]
            results.append(self._summarize(query, index, values[: len(masses), index], masses))
        if None in results:
            return NO_METHOD
        value, uncertainty, scale = (np.stack(field, axis=-1) for field in zip(*results, strict=True))
        return Estimate(value, uncertainty, uncertainty, scale, _METHOD, _BASIS)

    def _summarize(self, query: MarginalQuery, index: int, values: Array, masses: Array) -> tuple | None:
        """The statistic of one element, its uncertainty and the element's scale."""
        if not np.isfinite(values).all():
            return None
        distribution, mean = DiscreteDistribution(values, masses, self._error), masses @ values
        sd = np.sqrt(masses @ (values - mean) ** 2)
        result: tuple[Array | float, Array | float]
        match query.statistic:
            case Statistic.MEAN:
                result = mean, 2 * self._error * (masses @ np.abs(values - mean)) + 4 * EPS * np.abs(values).max()
            case Statistic.SD:
                result = sd, 2 * self._error * sd + 4 * EPS * np.abs(values).max()
            case Statistic.MEDIAN:
                result = distribution.find_median(query.values[index])
            case Statistic.WINDOW_CENTRE | Statistic.ROUGH_WINDOW_CENTRE:
                result = distribution.find_window_centre(np.asarray(query.radius)[index], query.values[index])
            case Statistic.CDF:
                result = distribution.compute_cdf(query.values[:, index])
            case _:
                return None
        return *result, max(sd, MIN_SCALE_PER_RANGE * np.ptp(values))


def fit_elimination(problem: Problem, part: BlockProblem, targets: Targets) -> EliminationPosterior | Unavailable:
    if part.factor_graph is None or prod(part.factor_graph.sizes.tolist()) <= _MAX_ENUMERATED_STATES:
        return NO_METHOD
    return EliminationPosterior(problem, part, part.factor_graph)
