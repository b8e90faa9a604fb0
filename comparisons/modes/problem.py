"""A model with its analysis and its modes: what every reference method starts from.

The search runs in each independent block. `Coverage` records why its list of modes is believed to be complete.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np
from scipy import linalg

from ...closed_form.validation import Array
from ..core.estimate import Support
from ..core.model import Model
from ..core.structure import Block, GraphAnalysis
from .block_search import BlockProblem, extend_block, search_block
from .mode import Mode, ModeSearchResult
from .search import extrapolate_points, find_modes
from .starts import draw_dispersed_points, filter_feasible_points

# Each block is searched, and later integrated, through the whole graph, so the cost grows with both factors.
MAX_BLOCK_COUNT = 64
MAX_BLOCK_WORK = 4e6  # blocks × operations per point; each block takes a few thousand points
_MAX_JOINT_MODES = 64
_MAX_DESCRIBED_BLOCKS = 1000  # describing one takes about a millisecond


class Stream(Enum):
    """Separate random streams, so that running one method never changes the result of another."""

    SEARCH = auto()
    GAUSSIAN = auto()
    OPTIMIZER = auto()
    SCALE = auto()
    PROBES = auto()
    SAMPLER = auto()
    CLAIM = auto()
    PERTURBATION = auto()


def create_generator(seed: Sequence[int], stream: Stream, index: int = 0) -> np.random.Generator:
    return np.random.default_rng([*seed, stream.value, index])


@dataclass(frozen=True, eq=False)
class Problem:
    """The model, its analysis and the modes of its blocks. New modes give a new `Problem`.

    Attributes:
        starts: Dispersed points with positive density, best first.
        parts: Independent blocks that hold each coordinate once. All Gaussian blocks form one part, as do all other
            concave ones, since each of those has a single mode.
    """

    model: Model
    analysis: GraphAnalysis
    seed: tuple[int, ...]
    starts: Array
    parts: tuple[BlockProblem, ...]

    def create_generator(self, stream: Stream, index: int = 0) -> np.random.Generator:
        return create_generator(self.seed, stream, index)

    @property
    def noise(self) -> float:
        """The rounding error of the log density in the bulk."""
        return max(part.search.noise for part in self.parts)

    def combine_points(self, points: Sequence[Array]) -> Array:
        """Points of the model from points of each part, which have the same leading axes."""
        combined = np.empty((*points[0].shape[:-1], self.model.coordinate_count))
        for part, values in zip(self.parts, points, strict=True):
            combined[..., part.block.coordinates] = values
        return combined

    def _combine_modes(self, modes: Sequence[Mode]) -> Mode:
        point = self.combine_points([mode.point for mode in modes])
        continuous = np.concatenate(
            [part.block.coordinates[: len(m.basis)] for part, m in zip(self.parts, modes, strict=True)]
        )
        order = np.argsort(continuous)
        basis = linalg.block_diag(*(mode.basis for mode in modes))[np.ix_(order, order)]
        return Mode(point, self.model.log_density(point).item(), basis, any(mode.is_degenerate for mode in modes))

    @cached_property
    def search(self) -> ModeSearchResult:
        """Modes of the whole model: the heaviest, and those that differ from it in one part."""
        if len(self.parts) == 1:
            return self.parts[0].search
        best = [part.search.modes[0] for part in self.parts]
        others = [(index, mode) for index, part in enumerate(self.parts) for mode in part.search.modes[1:]]
        others.sort(key=lambda pair: best[pair[0]].log_mass - pair[1].log_mass)
        choices = [best, *([*best[:index], mode, *best[index + 1 :]] for index, mode in others[:_MAX_JOINT_MODES])]
        return replace(
            self.parts[0].search, modes=tuple(map(self._combine_modes, choices)), starts=self.starts, noise=self.noise
        )

    def restrict(self, coordinates: Array) -> BlockProblem:
        """The problem on a union of independent blocks, which is searched anew unless it is one of `parts`."""
        for part in self.parts:
            if np.array_equal(part.block.coordinates, coordinates):
                return part
        known = np.vstack([*(mode.point for mode in self.search.modes), self.starts])
        rng = self.create_generator(Stream.SEARCH, 1 + int(coordinates[0]))
        return search_block(self.model, self.analysis, self.analysis.describe_block(coordinates), known[0], known, rng)

    def extend(self, constrained: Array) -> Problem:
        """Search also from the given constrained vectors and beyond them. The same problem if that finds no mode.

        A right mean that looks wrong lies between the known modes and one that was missed.
        """
        parts = []
        for part in self.parts:
            if part.coverage.support < Support.BOUNDED:
                points = extrapolate_points(part.density, part.search, constrained[:, part.block.constrained_indices])
                part = extend_block(part, self.analysis, points)
            parts.append(part)
        is_unchanged = all(new is old for new, old in zip(parts, self.parts, strict=True))
        return self if is_unchanged else replace(self, parts=tuple(parts))


def _group_blocks(model: Model, analysis: GraphAnalysis) -> list[Block]:
    whole = analysis.describe_block(np.arange(model.coordinate_count))
    if whole.is_gaussian or len(analysis.independent_blocks) == 1:
        return [whole]
    if len(analysis.independent_blocks) > _MAX_DESCRIBED_BLOCKS:
        return [whole]
    blocks = [analysis.describe_block(coordinates) for coordinates in analysis.independent_blocks]
    others = [[block] for block in blocks if not block.is_concave]
    if len(others) > min(MAX_BLOCK_COUNT, MAX_BLOCK_WORK / model.operation_count):
        others = [[block for (block,) in others]]
    gaussian = [block for block in blocks if block.is_gaussian]
    concave = [block for block in blocks if block.is_concave and not block.is_gaussian]
    return [_merge_blocks(group) for group in (gaussian, concave, *others) if group]


def _merge_blocks(blocks: Sequence[Block]) -> Block:
    return Block(
        np.sort(np.concatenate([block.coordinates for block in blocks])),
        np.sort(np.concatenate([block.constrained_indices for block in blocks])),
        is_gaussian=all(block.is_gaussian for block in blocks),
        is_concave=all(block.is_concave for block in blocks),
        is_concave_in_each_state=False,  # not needed of a concave part, and too many states in any other
        has_features=any(block.has_features for block in blocks),
        has_jumps=any(block.has_jumps for block in blocks),
        is_analysed=all(block.is_analysed for block in blocks),
        has_null_sets=any(block.has_null_sets for block in blocks),
    )


def create_problem(model: Model, seed: Sequence[int], prior_points: Array | None = None) -> Problem:
    """Analyse the model and search for its modes, from the model alone.

    Args:
        prior_points: Draws from the prior, which saves drawing them again when one model meets many data sets.

    Raises:
        InputError: If no point with positive density is found.
    """
    rng, analysis = create_generator(seed, Stream.SEARCH), model.analyze_graph()
    starts = filter_feasible_points(
        model, draw_dispersed_points(model, rng) if prior_points is None else prior_points, rng
    )
    blocks = _group_blocks(model, analysis)
    anchor = starts[0]
    if len(blocks) > 1:  # far from their modes, the other blocks would add rounding error to each block's density
        anchor = find_modes(model, starts[:1], rng, is_unimodal=True).modes[0].point
    parts = []
    for block in blocks:
        parts.append(search_block(model, analysis, block, anchor, starts, rng))
        anchor = parts[-1].density.embed(parts[-1].search.modes[0].point)
    return Problem(model, analysis, tuple(seed), starts, tuple(parts))
