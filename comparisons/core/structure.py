"""What the analysis of a model's graph proves, and the protocol through which the methods ask for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ...closed_form.validation import Array


@dataclass(frozen=True, eq=False)
class Block:
    """Coordinates that are independent of all others under the posterior. A true `is_...` flag is proved.

    Attributes:
        coordinates: Their indices in a point, increasing.
        constrained_indices: The indices of their values in a constrained vector.
        is_gaussian: They are continuous, and the log density is a polynomial of degree 2 in them.
        is_concave: They are continuous, and the log density is concave in them or in their constrained values.
        is_concave_in_each_state: The same holds for the continuous ones, given any values of the discrete ones.
        has_features: The density has an operation that can produce a spike, gap or oscillation.
        has_jumps: The density may be discontinuous.
        is_analysed: The analysis knows every operation of the density.
        has_null_sets: The density may differ on a set of measure zero, which the other flags ignore, and a MAP cannot.
    """

    coordinates: Array
    constrained_indices: Array
    is_gaussian: bool
    is_concave: bool
    is_concave_in_each_state: bool
    has_features: bool
    has_jumps: bool
    is_analysed: bool
    has_null_sets: bool


@dataclass(frozen=True, eq=False)
class QuantityProperties:
    """Of the flattened elements of a free variable or Deterministic.

    Attributes:
        is_affine: In the unconstrained coordinates.
        is_affine_in_variables: In the free variables as the model declares them.
        is_discrete: Piecewise constant in the continuous coordinates.
        lower, upper: Bounds over the whole parameter space.
        is_piecewise: Whether any element can be constant on a region without being constant everywhere.
        has_features, is_analysed: As for a `Block`.
    """

    is_affine: Array
    is_affine_in_variables: Array
    is_discrete: Array
    lower: Array
    upper: Array
    is_piecewise: bool
    has_features: bool
    is_analysed: bool


class CellAssessment(NamedTuple):
    """What interval arithmetic shows about each of a batch of cells.

    Attributes:
        max_log_density, max_log_density_without_jacobian: Upper bounds in the cell.
        is_steep: A smooth operation varies over more length scales than one quadrature panel resolves.
        has_jump: The cell may hold a discontinuity.
        has_branch: The cell may hold a point at which a smooth function selects another formula, as in abs.
    """

    max_log_density: Array
    max_log_density_without_jacobian: Array
    is_steep: Array
    has_jump: Array
    has_branch: Array


class Factor(NamedTuple):
    """A term of a discrete log density. `table` has one axis for each of `variables`, which index the block."""

    variables: tuple[int, ...]
    table: Array


type CellAssessor = Callable[[Array], CellAssessment]  # takes the cells' corners, of shape (cell, corner, coordinate)
type ArrayFunctions = Callable[[Array], list[Array]]  # maps points (n, coordinate) to several arrays (n, ...)


class EpigraphForm(Protocol):
    """A block's log density, without the Jacobian, as a function of k *arguments*: its continuous unknowns.

    A *kink* is the greatest of several pieces, as in abs and max. A *wall* is an inequality outside which the density
    is zero. Output 0 is the log density without its walls. The others are slacks, which are non-negative in the
    support: one for each wall, and kink - piece for each piece. `point` holds the model's other coordinates.

    Attributes:
        is_constrained: Whether the arguments are the constrained values, and not the coordinates.
        bounds: The least and greatest value of each argument. Shape (2, k).
        owners: For each output the index of its kink, or -1.
        operation_count: The cost of one evaluation, in elements.
    """

    is_constrained: bool
    bounds: Array
    owners: Array
    operation_count: int

    def evaluate(self, point: Array, arguments: Array, *, is_frozen: bool = False) -> Array:
        """The outputs (n, output) at `arguments` (n, k). If `is_frozen`, all use the pieces of arguments[0]."""

    def differentiate(self, point: Array, arguments: Array, weights: Array, lifted: Array) -> Array:
        """The gradients of Σ weights × outputs, on the pieces of arguments[0]. Shape (n, k + len(lifted)).

        Args:
            arguments, weights: Of shapes (n or 1, k) and (n or 1, output).
            lifted: The indices of the kinks that count as independent variables, after the arguments.
        """


class GraphAnalysis(Protocol):
    """Points here have all coordinates of the model."""

    @property
    def independent_blocks(self) -> Sequence[Array]:
        """The coordinates of each of the smallest blocks."""

    def describe_block(self, coordinates: Array) -> Block:
        """`coordinates` is a union of `independent_blocks`."""

    def describe_quantity(self, name: str) -> QuantityProperties: ...

    def get_dependence(self, name: str) -> Array:
        """Which elements of a quantity depend on each coordinate. Shape (coordinate, element)."""

    def create_cell_assessor(self, block: Block, names: Sequence[str] = ()) -> CellAssessor:
        """Assesses the block's density and the named quantities on cells that are parallelograms."""

    def get_root_functions(self, block: Block) -> ArrayFunctions:
        """Functions at whose roots the block's density may have a spike or a jump."""

    def has_kinks_or_walls(self, block: Block) -> bool:
        """As `EpigraphForm` defines them, among the operations that the analysis knows."""

    def get_epigraph_form(self, block: Block) -> EpigraphForm | None:
        """None if the block's density has no kink and no wall, or if the model has an unknown operation."""

    def get_residual_functions(self, block: Block) -> ArrayFunctions:
        """The sign-changing bases of the density's powers and absolute values, without their scales."""

    def get_quantity_root_functions(self, name: str) -> ArrayFunctions:
        """Functions at whose roots a quantity may have a spike, a jump or a change of formula."""

    def bound_rare_values(self, name: str, points: Array) -> tuple[Array, Array] | None:
        """Bounds on a quantity at some of `points`, if an event occurred that occurs at none. Shape (m, element).

        None if the quantity has no event, or an unknown operation.
        """

    def get_phase_functions(self, block: Block) -> ArrayFunctions:
        """The arguments of the periodic functions in the block's density."""

    def get_pole_functions(self, name: str) -> ArrayFunctions | None:
        """Functions at whose roots a quantity may have a pole, or None if it has no pole."""

    def tabulate_factors(self, block: Block, anchor: Array, limits: Array) -> list[Factor] | None:
        """A discrete block's log density, up to a constant, or None if its terms are too large to tabulate.

        Args:
            anchor: A point that holds the other coordinates.
            limits: The least and greatest value of each coordinate of the block. Shape (2, coordinate).
        """
