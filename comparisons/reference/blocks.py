"""The reduction to independent blocks: each element is computed on the few blocks on which it depends."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress

import numpy as np

from ...closed_form.validation import Array
from ..core.estimate import (
    MIN_SCALE_PER_RANGE,
    CovarianceQuery,
    Estimate,
    LogEvidenceQuery,
    MarginalQuery,
    Query,
    ReferencePosterior,
    Unavailable,
    concatenate_estimates,
    select_elements,
)
from ..modes.block_search import MAX_GRID_DIMENSION, BlockProblem
from ..modes.problem import MAX_BLOCK_COUNT, MAX_BLOCK_WORK, Problem
from .method import NO_METHOD
from .methods import METHODS

type _Coordinates = tuple[int, ...]


class _SolvedBlock:
    """One union of blocks. Each method is fitted when the methods before it have no answer."""

    def __init__(self, problem: Problem, coordinates: _Coordinates) -> None:
        self._problem, self._coordinates = problem, coordinates
        self.targets: dict[str, Array] = {}
        self._posteriors: list[ReferencePosterior | Unavailable] = []

    @cached_property
    def part(self) -> BlockProblem:
        return self._problem.restrict(np.array(self._coordinates))

    def _iterate_posteriors(self) -> Iterator[ReferencePosterior]:
        for index, method in enumerate(METHODS):
            if index == len(self._posteriors):
                self._posteriors.append(method(self._problem, self.part, self.targets))
            if not isinstance(posterior := self._posteriors[index], Unavailable):
                yield posterior

    def estimate(self, query: Query) -> Estimate | Unavailable:
        answers = (posterior.estimate(query) for posterior in self._iterate_posteriors())
        return next((answer for answer in answers if answer is not NO_METHOD), NO_METHOD)


class BlockPosterior:
    """Implements `ReferencePosterior` for marginal queries on the variables `names`, covariances and the evidence."""

    def __init__(self, problem: Problem, names: Sequence[str]) -> None:
        self._problem = problem
        self._blocks: dict[_Coordinates, _SolvedBlock] = {}
        self._max_block_count = max(1, min(MAX_BLOCK_COUNT, MAX_BLOCK_WORK / problem.model.operation_count))
        self._part_coordinates = {tuple(part.block.coordinates.tolist()) for part in problem.parts}
        self._groups = {name: self._group_elements(name) for name in names}
        for name, groups in self._groups.items():
            for coordinates, elements in groups.items():
                self._get_block(coordinates).targets[name] = elements

    def _get_block(self, coordinates: _Coordinates) -> _SolvedBlock:
        if coordinates not in self._blocks:
            self._blocks[coordinates] = _SolvedBlock(self._problem, coordinates)
        return self._blocks[coordinates]

    def _is_solvable(self, coordinates: _Coordinates) -> bool:
        """Every part is offered to the methods. Another union costs a search of its own, so it must fit on a grid."""
        continuous_count = bisect_left(coordinates, self._problem.model.continuous_count)
        return continuous_count <= MAX_GRID_DIMENSION or coordinates in self._part_coordinates

    def _group_elements(self, name: str) -> dict[_Coordinates, Array]:
        """The elements of a variable by the coordinates on which they are computed. Empty if that costs too much."""
        analysis, first = self._problem.analysis, self._problem.parts[0].block
        is_affine = analysis.describe_quantity(name).is_affine
        gaussian = tuple(first.coordinates.tolist()) if first.is_gaussian else ()
        if len(gaussian) == self._problem.model.coordinate_count and is_affine.all():
            return {gaussian: np.arange(len(is_affine))}
        dependence, blocks = analysis.get_dependence(name), analysis.independent_blocks
        is_gaussian = is_affine & ~np.delete(dependence, list(gaussian), axis=0).any(axis=0) & bool(gaussian)
        groups = {gaussian: np.flatnonzero(is_gaussian)} if is_gaussian.any() else {}
        others = np.flatnonzero(~is_gaussian)
        if not others.size:
            return groups
        if len(blocks) == 1:
            coordinates = tuple(blocks[0].tolist())
            return {coordinates: np.arange(len(is_affine))} if self._is_solvable(coordinates) else {}
        uses_block = np.array([dependence[np.ix_(block, others)].any(axis=0) for block in blocks])
        uses_block[uses_block.any(axis=1).argmax()] |= ~uses_block.any(axis=0)  # a constant element joins another's
        patterns, pattern_indices = np.unique(uses_block.T, axis=0, return_inverse=True)
        if len(patterns) > self._max_block_count:
            return {}
        for index, pattern in enumerate(patterns):
            coordinates = tuple(np.sort(np.concatenate(list(compress(blocks, pattern)))).tolist())
            if not self._is_solvable(coordinates):
                return {}
            groups[coordinates] = np.union1d(groups.get(coordinates, others[:0]), others[pattern_indices == index])
        return groups

    def is_gaussian(self, name: str) -> bool:
        """Whether the variable is an affine function of a Gaussian block."""
        first = self._problem.parts[0].block
        is_in_first_part = list(self._groups[name]) == [tuple(first.coordinates.tolist())]
        return (
            first.is_gaussian
            and is_in_first_part
            and bool(self._problem.analysis.describe_quantity(name).is_affine.all())
        )

    def integrate_part(self, part: BlockProblem) -> Estimate | Unavailable:
        """The log of the integral of a part's density."""
        return self._get_block(tuple(part.block.coordinates.tolist())).estimate(LogEvidenceQuery())

    def estimate(self, query: Query) -> Estimate | Unavailable:
        match query:
            case MarginalQuery():
                return self._estimate_marginals(query)
            case CovarianceQuery() if self.is_gaussian(query.variable):
                return self._blocks[next(iter(self._groups[query.variable]))].estimate(query)
            case LogEvidenceQuery():
                return self._estimate_log_evidence()
        return NO_METHOD

    def _estimate_marginals(self, query: MarginalQuery) -> Estimate | Unavailable:
        groups, properties = self._groups[query.variable], self._problem.analysis.describe_quantity(query.variable)
        estimates = []
        for coordinates, elements in groups.items():
            answer = self._blocks[coordinates].estimate(query.select(elements, len(properties.lower)))
            if isinstance(answer, Unavailable):
                return answer
            estimates.append(answer)
        if not estimates:
            return NO_METHOD
        estimate = concatenate_estimates(estimates)
        if len(estimates) > 1:
            estimate = select_elements(estimate, np.argsort(np.concatenate(list(groups.values()))))
        if estimate.scale.all():
            return estimate
        # An element that does not vary has no sd. Its errors are relative to its range, or else to its value.
        value_range = properties.upper - properties.lower
        fallback = np.where(value_range > 0, MIN_SCALE_PER_RANGE * value_range, np.abs(properties.upper))
        fallback = np.where(np.isfinite(fallback) & (fallback > 0), fallback, np.where(value_range > 0, 0, 1))
        return replace(estimate, scale=np.where(estimate.scale > 0, estimate.scale, fallback))

    def _estimate_log_evidence(self) -> Estimate | Unavailable:
        """log Z = log p(a) + Σ (log ∫ p_b - log p_b(a)) over the blocks b, for any point a."""
        problem, unions = self._problem, []
        for part in problem.parts:
            if part.block.is_gaussian or len(problem.analysis.independent_blocks) == 1:
                unions.append(tuple(part.block.coordinates.tolist()))
            else:
                blocks = problem.analysis.independent_blocks
                unions += [tuple(block.tolist()) for block in blocks if block[0] in part.block.coordinates]
        if len(unions) > self._max_block_count or not all(map(self._is_solvable, unions)):
            return NO_METHOD
        point, estimates = problem.search.modes[0].point, []
        total = problem.model.log_density(point)
        for coordinates in unions:
            block = self._get_block(coordinates)
            if isinstance(answer := block.estimate(LogEvidenceQuery()), Unavailable) or len(unions) == 1:
                return answer
            estimates.append(answer)
            total = total + answer.value - block.part.density.log_density(point[list(coordinates)])
        combined = concatenate_estimates(estimates)
        uncertainty, rounding = (
            each.sum(keepdims=True) + len(unions) * problem.noise for each in (combined.uncertainty, combined.rounding)
        )
        return replace(combined, value=total, uncertainty=uncertainty, rounding=rounding, scale=np.ones(1))
