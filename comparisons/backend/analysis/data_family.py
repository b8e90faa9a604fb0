"""One analysis for all data sets of a model whose values have the same signs.

A study fits one model to thousands of data sets. If the log density is concave for any data within some bounds, that
proof serves all of them, and a data set's own analysis is needed only for questions about its numbers.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ....closed_form.validation import Array
from ...core.structure import (
    ArrayFunctions,
    Block,
    CellAssessor,
    EpigraphForm,
    Factor,
    GraphAnalysis,
    QuantityProperties,
)
from .expression import Node, Op


def get_sign_bounds(values: Array) -> tuple[float, float]:
    """The widest bounds that keep `values` finite, and non-negative if they all are."""
    largest = float(np.finfo(float).max)
    return 0.0 if (values >= 0).all() else -largest, largest


def create_unknown_data(values: Array) -> Node:
    """A constant of which only the shape and `get_sign_bounds` are known."""
    lower, upper = (np.full(values.shape, bound) for bound in get_sign_bounds(values))
    return Node(Op.OPAQUE, (), values, lower, upper, is_piecewise=True, has_atoms=True, is_opaque=True)


class ConcaveFamilyAnalysis:
    """Implements `GraphAnalysis` for one data set.

    Args:
        family: The analysis with unknown data, which has proved that the whole log density is concave.
        analyze_data: Creates the analysis with this data set's own values.
        free_names: The free variables, whose properties do not depend on the data's values.
    """

    def __init__(
        self, family: GraphAnalysis, analyze_data: Callable[[], GraphAnalysis], free_names: Sequence[str]
    ) -> None:
        self._family, self._analyze_data, self._free_names = family, analyze_data, free_names

    @cached_property
    def _own(self) -> GraphAnalysis:
        return self._analyze_data()

    def _select(self, name: str) -> GraphAnalysis:
        return self._family if name in self._free_names else self._own

    @property
    def independent_blocks(self) -> Sequence[Array]:
        return self._family.independent_blocks

    def describe_block(self, coordinates: Array) -> Block:
        block = self._family.describe_block(coordinates)
        return replace(block, is_analysed=True) if block.is_concave else self._own.describe_block(coordinates)

    def describe_quantity(self, name: str) -> QuantityProperties:
        return self._select(name).describe_quantity(name)

    def get_dependence(self, name: str) -> Array:
        return self._select(name).get_dependence(name)

    def get_pole_functions(self, name: str) -> ArrayFunctions | None:
        return self._select(name).get_pole_functions(name)

    def create_cell_assessor(self, block: Block, names: Sequence[str] = ()) -> CellAssessor:
        return self._own.create_cell_assessor(block, names)

    def get_root_functions(self, block: Block) -> ArrayFunctions:
        return self._own.get_root_functions(block)

    def get_quantity_root_functions(self, name: str) -> ArrayFunctions:
        return self._select(name).get_quantity_root_functions(name)

    def bound_rare_values(self, name: str, points: Array) -> tuple[Array, Array] | None:
        return self._select(name).bound_rare_values(name, points)

    def has_kinks_or_walls(self, block: Block) -> bool:
        return self._family.has_kinks_or_walls(block)

    def get_epigraph_form(self, block: Block) -> EpigraphForm | None:
        return self._own.get_epigraph_form(block) if self.has_kinks_or_walls(block) else None

    def get_residual_functions(self, block: Block) -> ArrayFunctions:
        return self._own.get_residual_functions(block)

    def get_phase_functions(self, block: Block) -> ArrayFunctions:
        return self._own.get_phase_functions(block)

    def tabulate_factors(self, block: Block, anchor: Array, limits: Array) -> list[Factor] | None:
        return self._own.tabulate_factors(block, anchor, limits)
